//! Upgrading from data that the real 0.1.0 wrote.
//!
//! That release is built once from the repository's history, under `target/`. `RELEASED_BIDLOOP` can name a ready
//! binary instead.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::{Bidloop, Process, Redis, bidloop, wait_for, wait_until};
use crate::{SECRET, Shared, Trading, budget_for, campaign, refusal_on};

const RELEASE: &str = "b0d928c5a089c801a24d6e812e5354a33ae5a674";

static RELEASED: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    if let Some(ready) = std::env::var_os("RELEASED_BIDLOOP") {
        return Some(ready.into());
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(RELEASE);
    let binary = folder.join("target/debug/bidloop");
    if binary.exists() {
        return Some(binary);
    }
    let run = |folder: &Path, words: &[&str]| {
        Command::new(words[0]).args(&words[1..]).current_dir(folder).output().is_ok_and(|it| it.status.success())
    };
    std::fs::create_dir_all(&folder).unwrap();
    let archive = format!("--output={}/source.tar", folder.display());
    if !run(Path::new(env!("CARGO_MANIFEST_DIR")), &["git", "archive", &archive, RELEASE]) {
        assert!(std::env::var_os("CI").is_none(), "CI needs the commit {RELEASE}; fetch the whole history");
        // Written directly, because the harness hides what a passing test prints.
        std::io::stderr().write_all(b"skipped: the upgrade tests need the repository's history\n").unwrap();
        return None;
    }
    let unoptimised = r#"--config=profile.dev.package."*".opt-level=0"#;
    let build = [env!("CARGO"), "build", "--locked", "--features=postgres", "--target-dir=target", unoptimised];
    assert!(run(&folder, &["tar", "xf", "source.tar"]) && run(&folder, &build), "0.1.0 does not build in {folder:?}");
    Some(binary)
});

fn campaigns(bids: u32) -> String {
    json!({"campaigns": [budget_for(bids), campaign("paused", 9.0, json!({}))]}).to_string()
}

fn serve_old(program: &Path, bids: u32, flags: &[&str]) -> Bidloop {
    let server = Bidloop::start_program(program, &[("campaigns.json", &campaigns(bids))], flags);
    server.wait_until_ready();
    server.call("campaigns/pause", json!(["paused"]));
    server
}

fn take_bids<const N: usize>(server: &Bidloop) -> [Value; N] {
    [(); N].map(|()| wait_for("a bid", || server.bid(json!({}))))
}

/// Runs the old release again on a server's folder.
fn run_old(program: &Path, server: &Bidloop, flags: &[&str]) -> Process {
    let mut command = Command::new(program);
    command.current_dir(server.folder.path());
    command.args(["serve", "--listen=127.0.0.1:0", "--private=127.0.0.1:0", "--rpc=127.0.0.1:0"]).args(flags);
    Process::start(command)
}

fn money(server: &Bidloop) -> [i64; 2] {
    ["spent_micros", "held_micros"].map(|name| server.figure("c", name))
}

/// Bids a budget of four on the old release, and upgrades while one is still out.
fn upgrade_keeps_everything(program: &Path, flags: &[&str], is_killed: bool, emptied: Option<&Redis>) {
    let mut server = serve_old(program, 4, flags);
    let [billed, won, open, lost] = take_bids(&server);
    for (bid, url) in [(&billed, "nurl"), (&billed, "burl"), (&won, "nurl"), (&lost, "lurl")] {
        assert_eq!(server.notify(bid, url, "2.5"), 204);
    }
    let report = server.call("campaigns/report", json!([]));
    if is_killed {
        server.process.kill();
    } else {
        server.stop();
    }
    if let Some(redis) = emptied {
        redis.cli(&["FLUSHALL"]);
    }

    for _ in 0..2 {
        server.restart();
        // The loss frees nothing any more, so its money is held too.
        assert_eq!((money(&server), server.bid(json!({}))), ([5000, 5000], None));
        let upgraded = server.call("campaigns/report", json!([]));
        for (name, figure) in report["total"].as_object().unwrap() {
            assert_eq!(&upgraded["total"][name], figure, "{name}");
        }
    }
    assert_eq!(server.call("campaigns/spend", json!(["paused"]))["state"], "paused");
    assert_eq!([&billed, &won, &open].map(|bid| server.notify(bid, "burl", "2.5")), [204; 3]);
    assert_eq!(money(&server), [7500, 2500]);
    let database = flags.iter().filter(|flag| flag.starts_with("--database"));
    let export = bidloop(server.folder.path()).args(["export", "--losses"]).args(database).output().unwrap();
    assert_eq!(String::from_utf8(export.stdout).unwrap().lines().count(), 1 + 6);

    server.stop();
    let mut old = run_old(program, &server, flags);
    assert!(!old.wait().success() && old.log().contains("a newer schema"), "{}", old.log());
}

#[test]
fn a_ledger_in_sqlite_keeps_every_notice_spend_pause_hold_and_token() {
    let Some(program) = &*RELEASED else { return };
    upgrade_keeps_everything(program, &[], false, None);
    upgrade_keeps_everything(program, &[], true, None);
    let redis = Redis::start();
    upgrade_keeps_everything(program, &["--redis", &redis.url()], true, Some(&redis));
}

#[test]
fn a_ledger_in_postgresql_keeps_every_notice_spend_pause_hold_and_token() {
    let Some(program) = &*RELEASED else { return };
    for is_killed in [false, true] {
        let Shared { redis, postgres } = Shared::start();
        let flags = ["--redis", &redis.url(), &format!("--database={}", postgres.url())];
        upgrade_keeps_everything(program, &flags, is_killed, is_killed.then_some(&redis));
        assert_eq!(postgres.sql("SELECT sum(spend_nanos) FROM notices"), "7500000");
    }
}

/// Starts the upgrade under strace, which may kill it. Gives the trace of its main thread, which opens the ledger.
fn trace_upgrade(server: &Bidloop, flags: &[&str], options: &[&str]) -> String {
    let mut command = Command::new("strace");
    // With -D the server is the child.
    command.current_dir(server.folder.path()).args(["-D", "-o", "trace", "-e", "trace=sendto,fsync"]).args(options);
    command.args([env!("CARGO_BIN_EXE_bidloop"), "serve"]);
    command.args(["--listen=127.0.0.1:0", "--private=127.0.0.1:0", "--rpc=127.0.0.1:0"]).args(flags);
    let mut process = Process::start(command);
    wait_until("the upgrade to end", || process.has_exited() || process.log().contains("Try: curl"));
    process.kill();
    let read = || std::fs::read_to_string(server.folder.path().join("trace")).ok();
    wait_for("the trace to end", || read().filter(|trace| trace.contains("killed by SIGKILL")))
}

#[test]
fn an_upgrade_that_is_killed_after_any_commit_loses_nothing_and_counts_nothing_twice() {
    let Some(program) = &*RELEASED else { return };
    let Shared { redis, postgres } = Shared::start();
    let flags = ["--redis", &redis.url(), "--database", &postgres.url()];
    let mut server = serve_old(program, 3, &flags[..2]);
    let [billed, won, open] = take_bids(&server);
    assert_eq!([server.notify(&billed, "burl", "2.5"), server.notify(&won, "nurl", "2.5")], [204; 2]);
    server.stop();

    let [data, saved] = ["bidloop-data", "saved"].map(|name| server.folder.path().join(name));
    let copy =
        |from: &Path, to: &Path| assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
    let copy_keys = "for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', ARGV[1]) end";
    copy(&data, &saved);
    redis.cli(&["EVAL", copy_keys, "0", "1"]);
    let go_back = || {
        std::fs::remove_dir_all(&data).unwrap();
        copy(&saved, &data);
        redis.cli(&["FLUSHDB"]);
        redis.cli(&["-n", "1", "EVAL", copy_keys, "0", "0"]);
        postgres.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    };

    // SQLite has written a commit when it syncs, and PostgreSQL has made one when the next message is sent.
    let trace = trace_upgrade(&server, &flags, &[]);
    let calls = |name| (1..).zip(trace.lines().filter(move |line| line.starts_with(name)));
    let mut moments = Vec::from_iter(calls("fsync").map(|(number, _)| ("fsync", number)));
    let commits = Vec::from_iter(calls("sendto").filter(|(_, line)| line.contains("COMMIT\\0")));
    moments.extend(commits.iter().map(|(number, _)| ("sendto", number + 1)));
    assert!(commits.len() >= 5 && moments.len() >= 8, "{trace}");

    for (call, number) in moments {
        go_back();
        trace_upgrade(&server, &flags, &["-e", &format!("inject={call}:signal=KILL:when={number}")]);
        server.restart_with(&flags);
        assert_eq!((money(&server), server.bid(json!({}))), ([5000, 2500], None), "{call} {number}");
        assert_eq!(server.notify(&open, "burl", "2.5"), 204);
        let total = &server.call("campaigns/report", json!([]))["total"];
        assert_eq!([&total["bids"], &total["wins"], &total["spent_micros"]], [3, 3, 7500], "{call} {number}");
        server.process.kill();
    }
}

#[test]
fn notices_that_were_still_in_the_journal_reach_the_ledger() {
    let Some(program) = &*RELEASED else { return };
    let Shared { redis, mut postgres } = Shared::start();
    let mut server = serve_old(program, 2, &["--redis", &redis.url(), "--database", &postgres.url()]);
    let [first, second] = take_bids(&server);
    assert_eq!(server.notify(&first, "nurl", "2.5"), 204);
    server.call("campaigns/report", json!([]));
    postgres.stop();
    assert_eq!([&first, &second].map(|bid| server.notify(bid, "burl", "2.5")), [204; 2]);
    server.process.kill();
    assert!(refusal_on(&server, &["--redis", &redis.url()]).contains("give --database"));

    server.restart();
    server.wait_until_unready("PostgreSQL");
    postgres.restart();
    server.wait_until_ready();
    assert_eq!(money(&server), [5000, 0]);
    assert_eq!(postgres.sql("SELECT count(*), sum(spend_nanos) FROM notices"), "3|5000000");
}

#[test]
fn two_folders_without_postgresql_are_each_added_once_and_redis_covers_the_one_that_is_missing() {
    let Some(program) = &*RELEASED else { return };
    let Shared { redis, postgres } = Shared::start();
    let flags = ["--redis", &redis.url(), SECRET];
    let [mut first, mut second] = [(); 2].map(|()| serve_old(program, 4, &flags));
    let [own, split] = take_bids(&first);
    let [other, open] = take_bids(&second);
    assert_eq!([first.notify(&own, "burl", "2.5"), first.notify(&split, "nurl", "2.5")], [204; 2]);
    assert_eq!([&split, &other].map(|bid| second.notify(bid, "burl", "2.5")), [204; 2]);
    second.call("campaigns/report", json!([]));
    first.stop();
    assert!(refusal_on(&first, &flags).contains("stop all old instances"));
    second.stop();

    first.restart_with(&["--database", &postgres.url()]);
    assert_eq!((first.figure("c", "spent_micros"), first.bid(json!({}))), (7500, None));
    second.restart_with(&["--database", &postgres.url()]);
    for _ in 0..2 {
        assert_eq!(money(&first), [7500, 2500]);
        assert_eq!(second.call("campaigns/report", json!([]))["total"]["spent_micros"], 7500);
        second.restart();
    }
    assert_eq!((first.notify(&open, "nurl", "2.5"), money(&second)), (204, [10_000, 0]));
}

#[test]
fn sums_whose_notices_retention_has_deleted_are_kept_through_the_upgrade_and_a_move_to_postgresql() {
    let Some(program) = &*RELEASED else { return };
    let Shared { redis, postgres } = Shared::start();
    let flags = ["--redis", &redis.url(), "--retention=1"];
    let mut server = serve_old(program, 1000, &flags);
    take_bids::<2>(&server).iter().for_each(|bid| assert_eq!(server.notify(bid, "nurl", "2"), 204));
    server.stop();
    // One of the two is made years old, and the old release then adds it to its totals and deletes it.
    let ledger = rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap();
    let age = "UPDATE notices SET id = '60000000' || substr(id, 9), bid = '60000000' || substr(bid, 9), time = 0,
               day = 18641 WHERE id = (SELECT min(id) FROM notices)";
    ledger.execute_batch(age).unwrap();
    for table in ["totals", "notices"] {
        let _old = run_old(program, &server, &flags);
        let count = format!("SELECT count(*) FROM {table}");
        wait_until(table, || ledger.query_row(&count, [], |row| row.get(0)) == Ok(1));
    }
    redis.cli(&["FLUSHALL"]);

    for flags in [&[][..], &["--database", &postgres.url()]] {
        server.restart_with(flags);
        assert_eq!(server.figure("c", "spent_micros"), 4000);
        assert_eq!(server.call("campaigns/report", json!([{"to": "2021-12-31"}]))["total"]["spent_micros"], 2000);
        let detailed = json!({"by": ["creative", "site", "hour"]});
        let facts = crate::reports::rows(&server, detailed, "creative site hour spent_micros");
        assert_eq!(facts, json!([[null, null, null, 2000], ["c-ad", null, null, 2000]]));
    }
}

#[test]
fn a_budget_that_a_reload_lowered_binds_an_instance_that_is_upgraded_on_the_old_file() {
    let Some(program) = &*RELEASED else { return };
    let Shared { redis, postgres } = Shared::start();
    let flags = ["--redis", &redis.url(), "--database", &postgres.url(), SECRET];
    let [mut reloaded, mut stale] = [(); 2].map(|()| serve_old(program, 1000, &flags));
    std::fs::write(reloaded.folder.path().join("campaigns.json"), campaigns(2)).unwrap();
    reloaded.call("campaigns/reload", json!([]));
    reloaded.stop();
    stale.stop();
    stale.restart();
    assert_eq!((stale.figure("c", "total_budget_micros"), stale.all_bids().len()), (5000, 2));
}
