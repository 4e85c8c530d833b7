//! What reaches standard error, and what never does.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;

use crate::start_up::refusal_of;
use crate::support::http::{self, Client};
use crate::support::{Bidloop, Redis, end_with_parent, free_port, send_signal, wait_for, wait_until};
use crate::{CAMPAIGNS, REQUEST, run, serve};

/// Part of every secret in these tests.
const MARK: &str = "hush";

#[track_caller]
fn events(log: &str) -> Vec<Value> {
    let lines = log.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")));
    let is_whole = |event: &Value| ["time", "level", "event", "message"].iter().all(|key| event[key].is_string());
    lines.inspect(|event| assert!(is_whole(event), "{event}")).collect()
}

#[test]
fn json_logs_are_one_object_a_line() {
    let folder = TempDir::new().unwrap();
    let (out, errors) = (folder.path().join("out"), folder.path().join("errors"));
    let mut command = serve(folder.path());
    command.args(["--log-format", "json"]).stdin(Stdio::null());
    command.stdout(File::create(&out).unwrap()).stderr(File::create(&errors).unwrap());
    let mut server = end_with_parent(&mut command).spawn().unwrap();
    wait_until("the greeting", || fs::read_to_string(&out).unwrap().contains("Try: curl"));
    send_signal(&server, "TERM");
    assert!(server.wait().unwrap().success());
    assert!(events(&fs::read_to_string(errors).unwrap()).iter().any(|event| event["event"] == "stopping"));
}

#[test]
fn a_log_that_nobody_reads_keeps_the_server_neither_from_serving_nor_from_stopping() {
    let (_unread, mut full) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(&[0; 4096]).is_ok() {}
    full.set_nonblocking(false).unwrap();

    let folder = TempDir::new().unwrap();
    let out = folder.path().join("out");
    let mut command = serve(folder.path());
    command.stdin(Stdio::null()).stdout(File::create(&out).unwrap()).stderr(OwnedFd::from(full));
    let mut server = end_with_parent(&mut command).spawn().unwrap();
    wait_until("the greeting", || fs::read_to_string(&out).unwrap().contains("Try: curl"));
    send_signal(&server, "TERM");
    assert!(wait_for("the server to end", || server.try_wait().unwrap()).success());
}

#[test]
fn a_failure_to_start_is_json_too() {
    let ended = run(serve(TempDir::new().unwrap().path()).args(["--log-format=json", "--workers=\"0\""]));
    let [event] = &events(&ended.errors)[..] else { panic!("{ended:?}") };
    assert_eq!((ended.status, event["level"].as_str()), (Some(1), Some("error")));
    crate::assert_says(event["message"].as_str().unwrap(), &["--workers \"0\""]);
}

#[test]
fn secrets_reach_neither_logs_nor_metrics() {
    let mut redis = Redis::start_with(&["--requirepass", "hush-redis"]);
    let flags = [
        format!("--redis=redis://:hush-redis@127.0.0.1:{}", redis.port),
        "--secret=hush-secret-0123456789abcdef0123456789".into(),
        "--bid-key=acme=hush-key-0123456789".into(),
        "--private-token=hush-token-0123456789".into(),
    ];
    let mut server = Bidloop::start(&[("campaigns.json", CAMPAIGNS)], &flags.each_ref().map(String::as_str));
    server.wait_until_ready();
    assert_ne!(http::post(server.public, "/bid?key=hush-key-0123456789", REQUEST).status, 401);
    assert_eq!(http::post(server.public, "/bid?key=hush-key-0123456789", "{").status, 400);
    assert_eq!(http::post(server.public, "/bid?key=hush-wrong", REQUEST).status, 401);
    let before = server.process.log().len();
    redis.process.kill();
    wait_until("the loss of Redis to be logged", || server.process.log()[before..].contains("redis"));

    let token = [("authorization", "Bearer hush-token-0123456789")];
    let metrics = Client::connect(server.private).unwrap().request("GET", "/metrics", &token, "").unwrap();
    assert!(metrics.status == 200 && !metrics.text().contains(MARK));
    server.process.signal("TERM");
    server.process.wait();
    assert!(!server.process.log().contains(MARK));
}

#[test]
fn secrets_stay_out_of_start_up_errors() {
    let redis = Redis::start_with(&["--requirepass", "another"]);
    for flag in [
        format!("--redis=redis://:hush@127.0.0.1:{}", redis.port),
        "--redis=redis://user:hush@127.0.0.1:port".into(),
        format!("--redis=redsi://:hush@127.0.0.1:{}", free_port()),
        "--database=postgres://user:hush@127.0.0.1:port/db".into(),
        "--bid-key=hush-with-no-name".into(),
    ] {
        let said = refusal_of(&[&flag]);
        assert!(!said.is_empty() && !said.contains(MARK), "{said}");
    }
}
