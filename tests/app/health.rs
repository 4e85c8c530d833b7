//! Each cause of trouble has one name in `/readyz`, the log, the metrics and `server/health`.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::postgres::Postgres;
use crate::support::{Bidloop, Redis, http, wait_for, wait_until};
use crate::{CAMPAIGNS, REQUEST, assert_says, output_of, patient_request};

const FILES: &[(&str, &str)] = &[("campaigns.json", CAMPAIGNS)];

fn trouble(server: &Bidloop, cause: &str) -> Option<Value> {
    let health = server.call("server/health", json!([]));
    health["troubles"].as_array().unwrap().iter().find(|trouble| trouble["cause"] == cause).cloned()
}

fn has_sample(server: &Bidloop, sample: &str) -> bool {
    http::get(server.private, "/metrics?campaigns=no").text().lines().any(|line| line == sample)
}

fn count_in_log(server: &Bidloop, text: &str) -> usize {
    server.process.log().matches(text).count()
}

/// Waits until the operators' port and the log name the cause, with `detail` in its message.
#[track_caller]
pub fn assert_reported(server: &Bidloop, cause: &str, stops_bids: bool, detail: &str) {
    let has_detail = |trouble: &Value| trouble["message"].as_str().unwrap().contains(detail);
    let found = wait_for(cause, || trouble(server, cause).filter(has_detail));
    assert_eq!(found["stops_bids"], stops_bids);
    assert!(has_sample(server, &format!(r#"bidloop_trouble{{cause="{cause}"}} 1"#)));
    wait_until("the log's line", || count_in_log(server, &format!(" {cause}: ")) > 0);
}

/// Also checks what exchanges see.
#[track_caller]
fn assert_begins(server: &Bidloop, cause: &str, stops_bids: bool, detail: &str) {
    assert_reported(server, cause, stops_bids, detail);
    let readiness = http::get(server.public, "/readyz");
    assert!(readiness.text().lines().any(|line| line.split(':').next() == Some(cause)), "{}", readiness.text());
    assert_eq!(http::get(server.public, "/healthz").status, 200);
    if stops_bids {
        assert_eq!(readiness.status, 503);
        assert_eq!(server.call("server/health", json!([]))["ready"], false);
        assert!(has_sample(server, "bidloop_ready 0"));
        assert_eq!(http::post(server.public, "/bid", patient_request()).status, 204);
    }
}

#[track_caller]
fn assert_ends(server: &Bidloop, cause: &str) {
    wait_until("the trouble to end", || trouble(server, cause).is_none());
    assert!(has_sample(server, &format!(r#"bidloop_trouble{{cause="{cause}"}} 0"#)));
    wait_until("a line of its end for each line of its beginning", || {
        count_in_log(server, &format!("trouble_over: {cause} ")) == count_in_log(server, &format!(" {cause}: "))
    });
}

#[track_caller]
fn assert_bids(server: &Bidloop) {
    wait_until("a bid", || http::post(server.public, "/bid", patient_request()).status == 200);
    wait_until("readiness", || http::get(server.public, "/readyz").status == 200);
    wait_until("its gauge", || has_sample(server, "bidloop_ready 1"));
}

fn write_row(server: &Bidloop, value: &str) -> u16 {
    let row = json!([{"unit": "a", "field": "b", "value": value}]);
    http::post(server.private, "/log/write.json", row.to_string()).status
}

#[test]
fn an_instance_is_ready_from_its_first_campaign_until_it_drains() {
    let server = Bidloop::start(&[], &["--drain-delay=3600"]);
    assert_begins(&server, "no_campaigns", true, "bidloop init");
    fs::write(server.folder.path().join("campaigns.json"), CAMPAIGNS).unwrap();
    server.process.signal("HUP");
    assert_ends(&server, "no_campaigns");
    assert_eq!(count_in_log(&server, " no_campaigns: "), 1);
    assert_bids(&server);
    wait_until("a clean bill", || server.call("server/health", json!([])) == json!({"ready": true, "troubles": []}));
    server.process.signal("TERM");
    assert_begins(&server, "draining", true, "will stop");
}

#[test]
fn a_failed_reload_is_named_until_one_succeeds_and_shows_exchanges_nothing_of_the_file() {
    let files = [FILES[0], ("functions/a/one.lua", "return 1")];
    let server = Bidloop::start(&files, &[]);
    for (path, _) in files {
        fs::write(server.folder.path().join(path), "{ broken").unwrap();
    }
    server.process.signal("HUP");
    assert_begins(&server, "campaigns_not_reloaded", false, "campaigns.json");
    assert_begins(&server, "functions_not_reloaded", false, "one.lua");
    assert_bids(&server);
    assert!(!http::get(server.public, "/readyz").text().contains("campaigns.json"));
    for (path, contents) in files {
        fs::write(server.folder.path().join(path), contents).unwrap();
    }
    server.process.signal("HUP");
    assert_ends(&server, "campaigns_not_reloaded");
    assert_ends(&server, "functions_not_reloaded");
}

#[test]
fn each_failure_of_redis_has_its_own_name_and_other_campaigns_go_on_bidding() {
    let mut redis = Redis::start();
    let server = Bidloop::start(FILES, &["--redis", &redis.url()]);
    let cases: [(&str, &str, &[&str], &[&str]); 3] = [
        ("redis_full", "maxmemory", &["config", "set", "maxmemory", "1"], &["config", "set", "maxmemory", "0"]),
        (
            "redis_read_only",
            "replicas",
            &["config", "set", "min-replicas-to-write", "1"],
            &["config", "set", "min-replicas-to-write", "0"],
        ),
        (
            "redis_misconfigured",
            "NOPERM",
            &["acl", "setuser", "default", "resetkeys"],
            &["acl", "setuser", "default", "~*"],
        ),
    ];
    for (cause, detail, harm, cure) in cases {
        assert_eq!(redis.cli(harm), "OK");
        wait_until(cause, || {
            http::post(server.private, "/users/put.json", r#"["ann", ["runners"]]"#);
            trouble(&server, cause).is_some()
        });
        assert_begins(&server, cause, false, detail);
        assert_bids(&server);
        assert_eq!(redis.cli(cure), "OK");
    }
    redis.process.kill();
    assert_begins(&server, "redis_away", false, "Redis at");
    assert_bids(&server);
    redis.restart();
    for cause in ["redis_away", "redis_full", "redis_read_only", "redis_misconfigured"] {
        assert_ends(&server, cause);
    }
}

#[test]
fn a_lua_function_that_never_ends_is_named_and_stops_no_campaign_that_needs_no_user() {
    let redis = Redis::start_with(&["--busy-reply-threshold", "500"]);
    let files = [FILES[0], ("functions/a/spin.lua", "while true do end")];
    let server = Bidloop::start(&files, &["--redis", &redis.url()]);
    assert_bids(&server);
    let mut caller = http::Client::connect(server.private).unwrap();
    caller.send("POST /a/spin.json HTTP/1.1\r\nhost: localhost\r\ncontent-length: 2\r\n\r\n[]").unwrap();
    wait_until("the script to run", || redis.cli(&["ping"]).contains("BUSY"));
    // The starter's campaigns that need the user are tried first, and must leave time for the rest.
    wait_until("a bid within the usual tmax", || http::post(server.public, "/bid", REQUEST).status == 200);
    assert_begins(&server, "redis_busy", false, "BUSY");
    assert_bids(&server);
    assert_eq!(redis.cli(&["script", "kill"]), "OK");
    assert_ends(&server, "redis_busy");
}

#[test]
fn a_redis_of_another_ledger_stops_bids_until_it_is_given_up() {
    let redis = Redis::start();
    let server = Bidloop::start(FILES, &["--redis", &redis.url()]);
    redis.cli(&["set", "bidloop:ledger:2", "another"]);
    assert_begins(&server, "ledger_conflict", true, "another ledger");
    redis.cli(&["del", "bidloop:ledger:2"]);
    assert_ends(&server, "ledger_conflict");
    assert_bids(&server);
}

#[test]
fn postgresql_away_a_full_journal_and_lost_commits_are_each_named() {
    let mut postgres = Postgres::start();
    let server = Bidloop::start(FILES, &["--database", &postgres.url(), "--journal-limit=1"]);
    assert_bids(&server);

    postgres.stop();
    assert_begins(&server, "ledger_unavailable", true, "PostgreSQL");
    wait_until("the journal to fill", || write_row(&server, &"x".repeat(20_000)) == 503);
    assert_begins(&server, "journal_full", false, "--journal-limit");
    postgres.restart();
    assert_ends(&server, "ledger_unavailable");
    assert_ends(&server, "journal_full");

    postgres.sql("UPDATE instances SET round = 0");
    assert_begins(&server, "ledger_halted", true, "ledger/resume");
    server.call("ledger/resume", json!([]));
    assert_ends(&server, "ledger_halted");
    assert_bids(&server);
}

#[test]
fn a_full_disk_and_a_deleted_database_are_named_beside_the_ledger_that_they_stop() {
    // A limit on the size of files stands in for the disk. The log goes through a pipe, which has no size.
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("bidloop");
    let script = format!("#!/bin/bash\ntrap '' XFSZ\nexec {} \"$@\" 2> >(cat)", env!("CARGO_BIN_EXE_bidloop"));
    fs::write(&program, script).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let redis = Redis::start();
    let server = Bidloop::start_program(&program, FILES, &["--redis", &redis.url()]);
    let limit_files = |bytes: &str| {
        output_of(Command::new("prlimit").args([format!("--fsize={bytes}:"), format!("--pid={}", server.process.id())]))
    };
    assert_bids(&server);

    limit_files("1");
    assert_begins(&server, "disk_full", false, "free space");
    assert_begins(&server, "ledger_unavailable", true, "free space");
    assert_eq!(write_row(&server, "x"), 503);
    limit_files("unlimited");
    assert_ends(&server, "disk_full");
    assert_ends(&server, "ledger_unavailable");
    assert_bids(&server);

    fs::remove_file(server.folder.path().join("bidloop-data/events.db")).unwrap();
    assert_begins(&server, "database_damaged", false, "deleted");
    assert_begins(&server, "ledger_unavailable", true, "deleted");
}

#[test]
fn what_is_turned_away_is_counted_by_cause_and_exchange() {
    let server = Bidloop::start(FILES, &["--bid-key=acme=k1", "--bid-key=zeta=k2", "--convert-key=k3"]);
    server.wait_until_ready();
    let many_impressions = json!({"id": "1", "imp": vec![json!({"id": "1"}); 257]}).to_string();
    let calls: [(&str, &[u8], u16); 11] = [
        ("/bid?key=made-up", REQUEST.as_bytes(), 401),
        ("/bid", REQUEST.as_bytes(), 401),
        ("/bid?key=k1", b"{", 400),
        ("/bid?key=k2", b"{", 400),
        ("/bid?key=k1", b"{}", 400),
        ("/bid?key=k1", b"\x1f\x8b\x08 cut short", 400),
        ("/bid?key=k2", many_impressions.as_bytes(), 400),
        ("/win?t=made-up", b"", 403),
        ("/convert?key=made-up", b"", 401),
        ("/convert?key=k3&click=made-up", b"", 400),
        ("/bid?key=k1", REQUEST.as_bytes(), 0),
    ];
    for (target, body, refusal) in calls {
        let status = http::post(server.public, target, body).status;
        assert_eq!(if status < 400 { 0 } else { status }, refusal, "{target}");
    }
    assert_eq!(http::get(server.public, "/click?t=made-up").status, 404);
    let mut client = http::Client::connect(server.public).unwrap();
    client.send("POST /bid?key=k1 HTTP/1.1\r\nhost: a\r\ncontent-length: 9999999\r\n\r\n").unwrap();
    assert_eq!(client.read_reply().unwrap().status, 413);
    TcpStream::connect(server.public).unwrap().write_all(b"\x16\x03\x01 a client's hello\r\n\r\n").unwrap();

    let expected = [
        ("click", "forged", "unknown", 1),
        ("conversion", "malformed", "unknown", 1),
        ("conversion", "wrong_key", "unknown", 1),
        ("notice", "forged", "unknown", 1),
        ("request", "bad_gzip", "acme", 1),
        ("request", "bad_http", "unknown", 1),
        ("request", "not_json", "acme", 1),
        ("request", "not_json", "zeta", 1),
        ("request", "not_openrtb", "acme", 1),
        ("request", "too_large", "unknown", 1),
        ("request", "too_large", "zeta", 1),
        ("request", "wrong_key", "unknown", 2),
    ];
    let samples = expected.map(|(what, cause, exchange, count)| {
        format!(r#"bidloop_rejected_total{{what="{what}",cause="{cause}",exchange="{exchange}"}} {count}"#)
    });
    wait_until("the last count", || has_sample(&server, &samples[5]));
    let metrics = http::get(server.private, "/metrics?campaigns=no").text();
    assert_eq!(Vec::from_iter(metrics.lines().filter(|line| line.starts_with("bidloop_rejected_total"))), samples);
    let meanings = http::get(server.private, "/status/files/rejections.json").text();
    assert_says(&meanings, &expected.map(|(_, cause, ..)| cause));
}

#[test]
fn the_manual_explains_every_cause() {
    let server = Bidloop::start(&[], &[]);
    let manual = fs::read_to_string(format!("{}/docs/reference/operations.md", crate::PROJECT)).unwrap();
    let metrics = http::get(server.private, "/metrics?campaigns=no").text();
    let troubles = metrics.lines().filter_map(|line| line.strip_prefix("bidloop_trouble{")?.split('"').nth(1));
    let rejections = http::get(server.private, "/status/files/rejections.json").json();
    let causes = Vec::from_iter(troubles.chain(rejections.as_object().unwrap().keys().map(String::as_str)));
    assert!(causes.len() > 20);
    for cause in causes {
        assert!(manual.contains(&format!("| `{cause}` |")), "{cause} is not in docs/reference/operations.md");
    }
}
