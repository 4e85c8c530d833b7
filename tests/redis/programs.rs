//! `bidloop serve` with a Redis of the user's, and the example.

use std::net::{SocketAddr, TcpStream};

use serde_json::json;

use crate::support::{Bidloop, Process, Redis, example, free_port, http, refusal_to_serve, wait_until};

#[test]
fn serve_takes_a_password_beside_the_url_and_refuses_a_wrong_one() {
    let redis = Redis::start_with(&["--requirepass", "right"]);
    let log = refusal_to_serve(&[], &["--redis", &redis.url(), "--redis-password", "hunter2"]);
    assert!(log.contains("check user and password") && !log.contains("hunter2"), "{log}");
    let server = Bidloop::start(&[], &["--redis", &redis.url(), "--redis-password", "right"]);
    assert!(!server.folder.path().join("bidloop-data/redis").exists());
}

#[test]
fn serve_refuses_a_redis_that_is_too_old_or_runs_no_scripts_and_says_what_it_lacks() {
    // Without HELLO, it looks like a version before 6.0.
    let old = Redis::start_with(&["--rename-command", "HELLO", ""]);
    assert!(refusal_to_serve(&[], &["--redis", &old.url()]).contains("Redis 7.0 or later is needed"));
    for command in ["eval", "evalsha"] {
        let redis = Redis::start();
        redis.cli(&["acl", "setuser", "default", &format!("-{command}")]);
        let log = refusal_to_serve(&[], &["--redis", &redis.url()]);
        assert!(log.contains(&format!("'{command}'")) && log.contains("allow the user"), "{log}");
    }
}

#[test]
fn serve_bids_and_runs_functions_without_any_dangerous_command() {
    let redis = Redis::start();
    redis.cli(&["acl", "setuser", "app", "on", ">secret", "~*", "+@all", "-@dangerous"]);
    let files = [
        ("campaigns.json", include_str!("../../src/app/starter/campaigns.json")),
        ("functions/counters/sum.lua", include_str!("../../src/app/starter/functions/counters/sum.lua")),
    ];
    let server = Bidloop::start(&files, &["--redis", &redis.url().replace("://", "://app:secret@")]);
    let request = include_str!("../../src/app/starter/request.json");
    wait_until("a bid", || http::post(server.public, "/bid", request).status == 200);
    assert_eq!(server.call("counters/sum", json!(["a", "b"])), 0);
    server.call("users/put", json!(["ann", ["runners"]]));
    server.call("users/forget", json!(["ann"]));
    assert_eq!(redis.cli(&["acl", "log"]), "");
}

#[test]
fn serve_starts_on_a_full_redis_and_its_log_names_the_cause() {
    let redis = Redis::start_with(&["--maxmemory", "1"]);
    let server = Bidloop::start(&[], &["--redis", &redis.url()]);
    wait_until("the cause in the log", || {
        server.process.log().lines().any(|line| line.contains("redis_refusing") && line.contains("'maxmemory'"))
    });
}

#[test]
fn the_kv_example_serves_keys_from_redis() {
    let (redis, address) = (Redis::start(), SocketAddr::from(([127, 0, 0, 1], free_port())));
    redis.cli(&["set", "a key", "a value"]);
    let mut command = example("kv");
    command.args([address.port(), redis.port].map(|port| port.to_string()));
    let _kv = Process::start(command);
    wait_until("the example to listen", || TcpStream::connect(address).is_ok());
    let (found, missing) = (http::get(address, "/kv/a%20key"), http::get(address, "/kv/other"));
    assert_eq!((found.status, found.text(), missing.status), (200, "a value".into(), 404));
}
