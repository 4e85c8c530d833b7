//! The private Redis of `bidloop serve`, and the example.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Bidloop, Process, Redis, bidloop, example, free_port, http, wait_for, wait_until};

/// Runs a command on the private Redis in this data folder.
fn cli(data: &Path, words: &[&str]) -> String {
    let mut command = Command::new("redis-cli");
    let output = command.current_dir(data.join("redis")).args(["-s", "redis.sock"]).args(words).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn process_id(data: &Path) -> String {
    let id = || cli(data, &["info", "server"]).lines().find_map(|line| Some(line.strip_prefix("process_id:")?.into()));
    wait_for("the private Redis to answer", id)
}

fn is_running(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn read(data: &Path, key: &str) -> String {
    wait_for("the data to load", || Some(cli(data, &["get", key])).filter(|value| !value.starts_with("LOADING")))
}

/// Starts `serve`, which must fail, and returns what it said.
fn refusal(prepare: impl FnOnce(&mut Command, &Path) -> &'static str) -> String {
    let folder = TempDir::new().unwrap();
    let mut command = bidloop(folder.path());
    command.args(["serve", "--listen=127.0.0.1:0", "--private=127.0.0.1:0", "--rpc=127.0.0.1:0"]);
    let words = prepare(&mut command, folder.path());
    let mut process = Process::start(command);
    assert!(!process.wait().success() && process.log().contains(words), "{}", process.log());
    process.log()
}

#[test]
fn the_private_redis_starts_and_ends_with_the_server_and_keeps_its_data() {
    let mut server = Bidloop::start(&[], &[]);
    let data = server.folder.path().join("bidloop-data");
    assert_eq!(cli(&data, &["config", "get", "port"]), "port\n0");
    assert_eq!(fs::metadata(data.join("redis/redis.sock")).unwrap().permissions().mode() & 0o777, 0o600);
    let id = process_id(&data);
    cli(&data, &["set", "k", "kept"]);
    server.process.signal("TERM");
    assert!(server.process.wait().success() && !is_running(&id));

    server.restart();
    let id = process_id(&data);
    assert_eq!(read(&data, "k"), "kept");
    server.process.kill();
    wait_until("Redis to end after kill -9", || !is_running(&id));
}

#[test]
fn a_restart_right_after_kill_9_waits_for_the_last_redis() {
    let mut server = Bidloop::start(&[], &[]);
    let data = server.folder.path().join("bidloop-data");
    for round in ["1", "2", "3"] {
        let id = process_id(&data);
        wait_until("the write", || cli(&data, &["set", "k", round]) == "OK");
        server.restart();
        assert!(process_id(&data) != id && read(&data, "k") == round);
    }
}

#[test]
fn a_private_redis_that_dies_is_started_again_however_long_its_path() {
    let folder = format!("{} %41?@/{}", "d".repeat(100), "e".repeat(100));
    let server = Bidloop::start(&[], &["--data", &folder]);
    let data = server.folder.path().join(folder);
    let id = process_id(&data);
    cli(&data, &["shutdown"]);
    wait_until("another Redis", || process_id(&data) != id);
    wait_until("the server to connect to it", || cli(&data, &["client", "list"]).lines().count() == 2);
    assert!(server.process.log().contains("redis_ended"));
}

#[test]
fn a_missing_redis_server_is_named_with_the_command_that_installs_it() {
    refusal(|command, folder| {
        command.env("PATH", folder);
        "apt-get install redis-server"
    });
}

#[test]
fn valkey_is_tried_next_and_a_failed_start_quotes_its_log() {
    refusal(|command, folder| {
        let mut folders = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect::<Vec<_>>().into_iter();
        let program = folders.find_map(|folder| Some(folder.join("redis-server")).filter(|path| path.exists()));
        symlink(program.unwrap(), folder.join("valkey-server")).unwrap();
        // It cannot put its socket where a folder is.
        fs::create_dir_all(folder.join("bidloop-data/redis/redis.sock")).unwrap();
        command.env("PATH", folder);
        "Unix socket"
    });
}

#[test]
fn serve_takes_a_password_beside_the_url_and_refuses_a_wrong_one() {
    let redis = Redis::start_with(&["--requirepass", "right"]);
    let log = refusal(|command, _| {
        command.args(["--redis", &redis.url()]).env("BIDLOOP_REDIS_PASSWORD", "hunter2");
        "check user and password"
    });
    assert!(!log.contains("hunter2"));
    let server = Bidloop::start(&[], &["--redis", &redis.url(), "--redis-password", "right"]);
    assert!(!server.folder.path().join("bidloop-data/redis").exists());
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
