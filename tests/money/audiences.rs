//! Adding lists of users to a segment, and removing them.

use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::caps::user;
use crate::support::{Bidloop, Redis, bidloop, http, wait_until};
use crate::{Trading, campaign, serve};

fn runners() -> [Value; 1] {
    [campaign("runners", 2.0, json!({"target": {"segment": ["run"]}}))]
}

fn segments(server: &Bidloop, id: &str) -> Value {
    server.call("users/get", json!([id]))["segments"].clone()
}

/// Runs `bidloop audience` on a file with these contents.
fn audience(server: &Bidloop, words: &[&str], contents: &str) -> Output {
    std::fs::write(server.folder.path().join("ids.csv"), contents).unwrap();
    let mut command = bidloop(server.folder.path());
    command.arg("audience").args(words).arg("ids.csv").arg(format!("--rpc={}", server.rpc)).output().unwrap()
}

#[test]
fn a_file_of_ids_joins_and_leaves_one_segment_and_no_other() {
    let redis = Redis::start();
    let server = serve(&runners(), &["--redis", &redis.url()]);
    redis.cli(&["HSET", "bidloop:user:{u1}", "segments", "running, run ,swim"]);
    server.call("users/put", json!(["u2", ["run%", "overrun"]]));
    let ids: String = (0..6000).map(|number| format!("u{number};Name\r\n")).collect();
    let file = format!("\u{feff}User ID;Name\r\n{ids}");

    let added = audience(&server, &["add", "run"], &file);
    assert_eq!(String::from_utf8_lossy(&added.stdout), "run: 5999 added, 1 in it already\n");
    assert!(added.status.success() && added.stderr.is_empty(), "only a terminal gets a progress bar");
    assert_eq!(["u0", "u5999", "u6000"].map(|id| server.winner(user(id))), ["runners", "runners", ""]);
    assert_eq!(segments(&server, "u2"), json!(["run%", "overrun", "run"]));

    let removed = audience(&server, &["remove", "run"], &format!("{file}stranger;Name"));
    assert_eq!(String::from_utf8_lossy(&removed.stdout), "run: 6000 removed, 1 not in it\n");
    assert_eq!(["u1", "u2"].map(|id| segments(&server, id)), [json!(["running", "swim"]), json!(["run%", "overrun"])]);
    assert_eq!(redis.cli(&["KEYS", "bidloop:user:*"]).lines().count(), 2, "users without a segment leave Redis");
}

#[test]
fn a_terminal_shows_the_progress_and_then_the_result() {
    let server = serve(&runners(), &[]);
    let ids: String = (0..10_000).map(|number| format!("u{number}\n")).collect();
    std::fs::write(server.folder.path().join("ids.csv"), ids).unwrap();
    // `script` runs a command on a terminal of its own.
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", r#""$PROGRAM" audience add run ids.csv"#, "/dev/null"]);
    script.env("PROGRAM", env!("CARGO_BIN_EXE_bidloop")).env("BIDLOOP_RPC", server.rpc.to_string());
    let output = script.env("SHELL", "/bin/sh").current_dir(server.folder.path()).output().unwrap();
    let screen = String::from_utf8(output.stdout).unwrap();
    assert!(screen.contains(&format!("\r[{:40}] 5000 of 10000 ids", "#".repeat(20))), "{screen:?}");
    assert!(screen.ends_with("\r\x1b[Krun: 10000 added, 0 in it already\r\n"), "{screen:?}");
}

#[test]
fn a_membership_expires_and_leaves_redis_unless_it_is_renewed() {
    let redis = Redis::start();
    let server = serve(&runners(), &["--redis", &redis.url()]);
    server.call("users/put", json!(["bob", ["swim", "run"]]));
    server.call("audience/add", json!(["run", ["ann", "bob", "cy", "dee"], 1]));
    assert!(audience(&server, &["add", "run", "--days", "30"], "cy").status.success());
    server.call("audience/add", json!(["run", ["dee"]]));
    wait_until("the sweep", || redis.cli(&["ZRANGE", "bidloop:cap-expiries:1", "0", "-1"]) == "cy");
    assert_eq!(["ann", "bob", "cy", "dee"].map(|id| server.winner(user(id))), ["", "", "runners", "runners"]);
    assert_eq!(redis.cli(&["EXISTS", "bidloop:user:{ann}"]), "0");
    assert_eq!(redis.cli(&["HGETALL", "bidloop:user:{bob}"]), "segments\nswim");

    let expiry = server.call("users/get", json!(["cy"]))["expires"]["run"].clone();
    let left_ms =
        crate::support::time::parse_rfc3339(expiry.as_str().unwrap()).unwrap() - crate::support::time::now_ms();
    assert_eq!((left_ms + 3_600_000) / 86_400_000, 30);
    server.call("users/put", json!(["cy", ["swim"]]));
    assert_eq!(segments(&server, "cy"), json!(["swim"]));
}

#[test]
fn an_expired_segment_counts_for_nothing_even_before_the_sweep() {
    let redis = Redis::start();
    let server = serve(&runners(), &["--redis", &redis.url()]);
    redis.cli(&["HSET", "bidloop:user:{ann}", "timed:1", "1:run,4000000000:a:b"]);
    assert_eq!((server.winner(user("ann")), segments(&server, "ann")), (String::new(), json!(["a:b"])));
}

#[test]
fn a_user_with_thousands_of_segments_gets_bids_and_takes_no_more_than_fit() {
    let server = serve(&runners(), &[]);
    server.call("users/put", json!(["ann", Vec::from_iter((0..8191).map(|number| format!("s{number:06}")))]));
    assert_eq!(server.call("audience/add", json!(["run", ["ann"]]))["changed"], 1);
    assert_eq!(server.winner(user("ann")), "runners");
    let refused = audience(&server, &["add", "cyclists"], "ann\nbob\n");
    assert_eq!(String::from_utf8_lossy(&refused.stdout), "cyclists: 1 added, 0 in it already\n");
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("1 not added"));
}

#[test]
fn a_bad_file_or_call_changes_nobody() {
    let server = serve(&runners(), &[]);
    for (words, file, cause) in [
        (["add", "run"], "id\nann\n1.23457E+11\n", "ids.csv, line 3"),
        (["add", "run"], "a\0n\0n\0", "save it as CSV UTF-8"),
        (["add", "run,swim"], "ann", "no comma"),
        (["put", "run"], "ann", "neither `add` nor `remove`"),
    ] {
        let output = audience(&server, &words, file);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{message}");
    }
    for arguments in [json!(["run", ["ann", ""]]), json!(["run", ["ann"], 0]), json!([" ", ["ann"]])] {
        assert_eq!(http::post(server.private, "/audience/add.json", arguments.to_string()).status, 400);
    }
    assert_eq!(segments(&server, "ann"), json!([]));
}
