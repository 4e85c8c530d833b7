//! The private Redis of `bidloop serve`.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Bidloop, Process, bidloop, http, wait_for, wait_until};

/// A server, and the folder of its Redis.
fn start(files: &[(&str, &str)]) -> (Bidloop, PathBuf) {
    let server = Bidloop::start(files, &[]);
    let folder = server.folder.path().join("bidloop-data/redis");
    (server, folder)
}

/// `serve` in `folder`, on any ports.
fn serve(folder: &Path) -> Command {
    let mut command = bidloop(folder);
    command.args(["serve", "--listen=127.0.0.1:0", "--private=127.0.0.1:0", "--rpc=127.0.0.1:0"]);
    command
}

fn assert_refused(command: Command, words: &str) {
    let mut process = Process::start(command);
    assert!(!process.wait().success() && process.log().contains(words), "{}", process.log());
}

fn redis_cli(folder: &Path, words: &[&str]) -> Command {
    let mut command = Command::new("redis-cli");
    command.current_dir(folder).args(["-s", "redis.sock"]).args(words);
    command
}

fn cli(folder: &Path, words: &[&str]) -> String {
    String::from_utf8_lossy(&redis_cli(folder, words).output().unwrap().stdout).trim().to_owned()
}

fn process_id(folder: &Path) -> String {
    let id =
        || cli(folder, &["info", "server"]).lines().find_map(|line| Some(line.strip_prefix("process_id:")?.into()));
    wait_for("the private Redis to answer", id)
}

fn is_running(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn read(folder: &Path, key: &str) -> String {
    wait_until("the data to load", || cli(folder, &["ping"]) == "PONG");
    cli(folder, &["get", key])
}

fn wait_for_log(server: &Bidloop, event: &str) {
    wait_until(event, || server.process.log().contains(event));
}

fn stop(server: &mut Bidloop) {
    server.process.signal("TERM");
    assert!(server.process.wait().success());
}

/// The files in a folder and in the folders inside it, by name.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() { files.extend(files_in(&path)) } else { files.push(path) }
    }
    files.sort();
    files
}

fn is_on_disk(folder: &Path, text: &str) -> bool {
    // A file may vanish between the listing and the reading.
    files_in(folder).iter().any(|file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(text))
}

/// A stopped server whose Redis has the key `k` in its base file, and the key `l` in the file after it.
fn stopped_with_data() -> (Bidloop, PathBuf) {
    let (mut server, folder) = start(&[]);
    cli(&folder, &["set", "k", "kept"]);
    wait_until("the first rewrite", || {
        let info = cli(&folder, &["info", "persistence"]);
        !info.contains("aof_rewrites:0") && info.contains("aof_rewrite_in_progress:0")
    });
    cli(&folder, &["set", "l", "later"]);
    stop(&mut server);
    (server, folder)
}

fn data_file(folder: &Path, ending: &str) -> PathBuf {
    files_in(&folder.join("appendonlydir")).into_iter().rfind(|file| file.to_str().unwrap().ends_with(ending)).unwrap()
}

fn is_kept_aside(folder: &Path, contents: &[u8]) -> bool {
    let is_aside = |file: &&PathBuf| file.to_str().unwrap().contains("/unreadable-");
    files_in(folder).iter().filter(is_aside).any(|file| fs::read(file).unwrap() == contents)
}

#[test]
fn the_private_redis_starts_and_ends_with_the_server_and_keeps_its_data() {
    let (mut server, folder) = start(&[]);
    assert_eq!(cli(&folder, &["config", "get", "port"]), "port\n0");
    assert_eq!(fs::metadata(folder.join("redis.sock")).unwrap().permissions().mode() & 0o777, 0o600);
    let id = process_id(&folder);
    cli(&folder, &["set", "k", "kept"]);
    stop(&mut server);
    assert!(!is_running(&id));
    server.restart();
    assert_eq!(read(&folder, "k"), "kept");
}

#[test]
fn a_restart_right_after_kill_9_finds_every_write() {
    let (mut server, folder) = start(&[]);
    for round in ["1", "2", "3"] {
        let id = process_id(&folder);
        wait_until("the write", || cli(&folder, &["set", "k", round]) == "OK");
        server.restart();
        assert!(process_id(&folder) != id && read(&folder, "k") == round);
    }
}

#[test]
fn even_a_redis_in_an_endless_script_ends_with_a_killed_server() {
    let (mut server, folder) = start(&[]);
    let id = process_id(&folder);
    let _script = Process::start(redis_cli(&folder, &["eval", "while true do end", "0"]));
    wait_until("the script to run", || cli(&folder, &["ping"]).starts_with("BUSY"));
    server.process.kill();
    wait_until("Redis to end", || !is_running(&id));
    server.restart();
}

#[test]
fn a_function_that_never_ends_is_killed() {
    let (server, folder) = start(&[("functions/bad/spin.lua", "while true do end")]);
    let id = process_id(&folder);
    assert_ne!(http::post(server.private, "/bad/spin.json", "[]").status, 200);
    wait_for_log(&server, "redis_script_killed");
    assert_eq!(process_id(&folder), id);
    server.wait_until_ready();
}

#[test]
fn a_script_that_cannot_be_killed_costs_a_restart_and_only_its_own_writes() {
    let (server, folder) = start(&[]);
    cli(&folder, &["set", "k", "kept"]);
    let script = "redis.call('SET', 'k', 'half done') while true do end";
    let _script = Process::start(redis_cli(&folder, &["eval", script, "0"]));
    wait_for_log(&server, "redis_replaced");
    assert_eq!(read(&folder, "k"), "kept");
    server.wait_until_ready();
}

#[test]
fn a_frozen_redis_is_replaced() {
    let (server, folder) = start(&[]);
    cli(&folder, &["set", "k", "kept"]);
    let id = process_id(&folder);
    assert!(Command::new("sh").args(["-c", "kill -s STOP $0", &id]).status().unwrap().success());
    wait_until("Redis to be killed", || !is_running(&id));
    wait_for_log(&server, "has been silent");
    assert_eq!(read(&folder, "k"), "kept");
    server.wait_until_ready();
}

#[test]
fn a_private_redis_that_dies_is_started_again_however_long_its_path() {
    let data = format!("{} %41?@/{}", "d".repeat(100), "e".repeat(100));
    let server = Bidloop::start(&[], &["--data", &data]);
    let folder = server.folder.path().join(data).join("redis");
    let id = process_id(&folder);
    cli(&folder, &["shutdown"]);
    wait_until("another Redis", || process_id(&folder) != id);
    wait_for_log(&server, "redis_ended");
    wait_for_log(&server, "redis_connected");
}

#[test]
fn a_damaged_end_of_the_file_is_cut_off_and_kept_aside() {
    let (mut server, folder) = stopped_with_data();
    let file = data_file(&folder, ".incr.aof");
    OpenOptions::new().append(true).open(&file).unwrap().write_all(&[0; 4096]).unwrap();
    let damaged = fs::read(&file).unwrap();
    server.restart();
    assert_eq!([read(&folder, "k"), read(&folder, "l")], ["kept", "later"]);
    wait_for_log(&server, "without their last 4096 bytes");
    assert!(is_kept_aside(&folder, &damaged));
}

#[test]
fn a_last_file_that_is_all_zeros_does_not_cost_the_snapshot() {
    let (mut server, folder) = stopped_with_data();
    fs::write(data_file(&folder, ".incr.aof"), [0; 4096]).unwrap();
    server.restart();
    assert_eq!([read(&folder, "k"), read(&folder, "l")], ["kept", ""]);
}

#[test]
fn files_that_cannot_be_mended_are_kept_aside_and_redis_starts_empty() {
    type Damage = fn(&mut Vec<u8>);
    let from_a_later_version: Damage = |bytes| bytes[..9].copy_from_slice(b"REDIS0999");
    let cut_short: Damage = |bytes| bytes.truncate(bytes.len() / 2);
    let zeroed: Damage = |bytes| bytes.fill(0);
    for (ending, damage) in [(".base.rdb", from_a_later_version), (".base.rdb", cut_short), (".manifest", zeroed)] {
        let (mut server, folder) = stopped_with_data();
        let file = data_file(&folder, ending);
        let mut bytes = fs::read(&file).unwrap();
        damage(&mut bytes);
        fs::write(&file, &bytes).unwrap();
        server.restart();
        assert_eq!(read(&folder, "k"), "");
        wait_for_log(&server, "it starts empty");
        assert!(is_kept_aside(&folder, &bytes));
    }
}

#[test]
fn a_failure_that_is_not_the_files_fault_leaves_them_alone() {
    let (mut server, folder) = stopped_with_data();
    // Redis cannot put its socket where a folder is.
    fs::create_dir(folder.join("redis.sock")).unwrap();
    assert_refused(serve(server.folder.path()), "did not start");
    fs::remove_dir(folder.join("redis.sock")).unwrap();
    server.restart();
    assert_eq!(read(&folder, "k"), "kept");
}

#[test]
fn a_locale_that_is_not_installed_does_not_stop_the_start() {
    let folder = TempDir::new().unwrap();
    let mut command = serve(folder.path());
    command.env("LANG", "xx_XX.UTF-8").env("LC_ALL", "xx_XX.UTF-8");
    let mut process = Process::start(command);
    wait_until("the server to start", || process.has_exited() || process.log().contains("is serving"));
    assert!(!process.has_exited());
}

#[test]
fn a_forgotten_user_leaves_the_disk_even_if_the_server_is_killed_first() {
    let (mut server, folder) = start(&[]);
    for (user, is_killed) in [("first-4f7a", false), ("second-9c2e", false), ("third-1b8d", true)] {
        server.call("users/put", json!([user, ["runners"]]));
        wait_until("the id to reach the disk", || is_on_disk(&folder, user));
        server.call("users/forget", json!([user]));
        if is_killed {
            server.process.kill();
            fs::write(folder.join("temp-rewriteaof-bg-1.aof"), user).unwrap();
            server.restart();
        }
        wait_until("the id to leave the disk", || !is_on_disk(&folder, user));
    }
}

#[test]
fn a_forgotten_user_leaves_a_copy_of_unreadable_files_within_a_month() {
    let (mut server, folder) = start(&[]);
    server.call("users/put", json!(["first-4f7a", ["runners"]]));
    stop(&mut server);
    fs::write(data_file(&folder, ".manifest"), [0; 100]).unwrap();
    server.restart();
    let entries = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let [copy] = &Vec::from_iter(entries.filter(|path| path.to_str().unwrap().contains("/unreadable-")))[..] else {
        panic!("one copy is expected");
    };
    assert!(is_on_disk(copy, "first-4f7a"));

    let [younger, unrelated] = ["unreadable-younger", "my-copy"].map(|name| folder.join(name));
    for (path, days) in [(&younger, 26), (&unrelated, 400), (copy, 27)] {
        fs::create_dir_all(path).unwrap();
        File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
    }
    wait_for_log(&server, "redis_copy_deleted");
    stop(&mut server);
    assert!(!is_on_disk(&folder, "first-4f7a"));
    assert!(younger.exists() && unrelated.exists());
}

#[test]
fn a_missing_redis_server_is_named_with_the_command_that_installs_it() {
    let folder = TempDir::new().unwrap();
    let mut command = serve(folder.path());
    command.env("PATH", folder.path());
    assert_refused(command, "apt-get install redis-server");
}

#[test]
fn valkey_is_tried_next_and_a_failed_start_quotes_its_log() {
    let folder = TempDir::new().unwrap();
    let search_path = std::env::var_os("PATH").unwrap();
    let program = std::env::split_paths(&search_path).map(|path| path.join("redis-server")).find(|path| path.exists());
    symlink(program.unwrap(), folder.path().join("valkey-server")).unwrap();
    fs::create_dir_all(folder.path().join("bidloop-data/redis/redis.sock")).unwrap();
    let mut command = serve(folder.path());
    command.env("PATH", folder.path());
    assert_refused(command, "Unix socket");
}
