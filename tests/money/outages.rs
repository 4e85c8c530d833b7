//! When the ledger is away, full, deleted or set back, bidding stops and says why, and no acknowledgement is a lie.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::exchange::notice_path;
use crate::support::postgres::Postgres;
use crate::support::proxy::Proxy;
use crate::support::{Bidloop, Redis, TIMEOUT, http, wait_for, wait_until};
use crate::{SECRET, Shared, Trading, budget_for, file, serve};

#[track_caller]
fn assert_stopped_by(server: &Bidloop, cause: &str) {
    server.wait_until_unready(cause);
    let before = server.no_bids("ledger_unavailable");
    assert_eq!((server.bid(json!({})), server.no_bids("ledger_unavailable")), (None, before + 1.0));
}

#[test]
fn while_postgresql_is_away_no_bid_is_made_and_notices_get_503_and_wait_in_the_journal() {
    let mut shared = Shared::start();
    let mut server = shared.serve(&[budget_for(3)], &[]);
    let bids = server.all_bids();
    shared.postgres.stop();
    assert_stopped_by(&server, "PostgreSQL");
    for (url, price) in [("nurl", "2"), ("burl", ""), ("burl", "1")] {
        assert_eq!(server.notify(&bids[0], url, price), 503);
    }
    assert_eq!(http::post(server.private, "/campaigns/spend.json", r#"["c"]"#).status, 503);
    assert_eq!(server.call("campaigns/list", json!([]))["campaigns"][0]["state"], "unknown");

    server.stop();
    server.restart();
    assert_stopped_by(&server, "PostgreSQL");
    assert_eq!(server.notify(&bids[1], "nurl", "2"), 503);
    shared.postgres.restart();
    server.wait_until_ready();
    assert_eq!([server.figure("c", "spent_micros"), server.figure("c", "held_micros")], [3000, 4500]);
    assert_eq!(shared.postgres.sql("SELECT sum(spend_nanos) FROM notices"), "3000000");
    assert_eq!(server.bid(json!({})), None);
}

#[test]
fn an_acknowledged_notice_and_the_bids_in_flight_outlive_the_disk_of_their_instance() {
    let shared = Shared::start();
    let first = shared.serve(&[budget_for(3)], &[]);
    let bids = first.all_bids();
    assert_eq!(first.notify(&bids[0], "burl", "2.5"), 204);
    drop(first);
    shared.redis.cli(&["FLUSHALL"]);
    let second = shared.serve(&[budget_for(3)], &[]);
    assert_eq!([second.figure("c", "spent_micros"), second.figure("c", "held_micros")], [2500, 5000]);
    assert_eq!((second.bid(json!({})), second.notify(&bids[1], "burl", "2.5")), (None, 204));
}

#[test]
fn an_instance_that_cannot_reach_postgresql_stops_alone() {
    let shared = Shared::start();
    let proxy = Proxy::start(shared.postgres.port);
    let cut_off = shared.serve(&[budget_for(1000)], &["--database", &shared.postgres.url_at(proxy.port)]);
    let other = shared.serve(&[budget_for(1000)], &[]);
    let bid = cut_off.bid(json!({})).unwrap();
    proxy.refuse(true);
    proxy.cut();
    assert_stopped_by(&cut_off, "PostgreSQL");
    wait_for("a bid", || other.bid(json!({})));
    assert_eq!([cut_off.notify(&bid, "nurl", "2"), other.notify(&bid, "nurl", "2")], [503, 204]);
    proxy.refuse(false);
    cut_off.wait_until_ready();
    assert_eq!(cut_off.figure("c", "spent_micros"), 2000);
}

#[test]
fn an_instance_that_is_frozen_with_the_lock_does_not_keep_it() {
    let shared = Shared::start();
    let [frozen, other] = [(); 2].map(|()| shared.serve(&[budget_for(1000)], &[]));
    // A round with a notice then holds the lock for long enough to be caught with it.
    shared.postgres.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2); RETURN NEW; END';
         CREATE TRIGGER slow BEFORE INSERT ON notices FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    let path = notice_path(&wait_for("a bid", || frozen.bid(json!({})))["nurl"], "2");
    let mut client = http::Client::connect(frozen.public).unwrap();
    client.send(format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n")).unwrap();
    let sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait_until("a round to hold the lock", || shared.postgres.sql(sleeping) == "1");
    frozen.process.signal("STOP");
    wait_for("a bid", || other.bid(json!({})));

    frozen.process.signal("CONT");
    wait_until("the notice to be booked", || other.figure("c", "spent_micros") == 2000);
}

#[test]
fn a_database_that_has_lost_commits_stops_every_instance_until_an_operator_resumes_it() {
    let mut shared = Shared::start();
    let server = shared.serve(&[budget_for(1000)], &[]);
    let [data, standby] = ["data", "standby"].map(|name| shared.postgres.folder.path().join(name));
    shared.postgres.stop();
    assert!(Command::new("cp").arg("-a").args([&data, &standby]).status().unwrap().success());
    shared.postgres.restart();
    let bid = wait_for("a bid", || server.bid(json!({})));
    assert_eq!(server.notify(&bid, "nurl", "2"), 204);

    shared.postgres.stop();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&standby, &data).unwrap();
    shared.postgres.restart();
    assert_stopped_by(&server, "bidloop call ledger/resume");
    let newcomer = Bidloop::start(&[], &["--redis", &shared.redis.url(), "--database", &shared.postgres.url(), SECRET]);
    assert_stopped_by(&newcomer, "lost commits");
    assert_eq!(newcomer.notify(&bid, "nurl", "2"), 204);

    assert_eq!(newcomer.call("ledger/resume", json!([])), json!({"was_halted": true}));
    wait_for("a bid", || server.bid(json!({})));
    assert_eq!(server.figure("c", "spent_micros"), 2000);
}

#[test]
fn when_the_clock_jumps_hours_ahead_the_bids_in_flight_are_still_charged() {
    let postgres = Postgres::start();
    // The search path puts this clock before PostgreSQL's own.
    postgres.sql(
        "CREATE TABLE jump AS SELECT interval '0 hours' AS size;
         CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql
             AS 'SELECT pg_catalog.clock_timestamp() + size FROM public.jump';
         ALTER ROLE ALL SET search_path = public, pg_catalog",
    );
    // Each has a secret of its own, so the survivor knows the other's key only from the ledger.
    let [mut gone, survivor] = [(); 2].map(|()| serve(&[budget_for(3)], &["--database", &postgres.url()]));
    let bid = wait_for("a bid", || gone.bid(json!({})));
    gone.stop();
    postgres.sql("UPDATE jump SET size = interval '5 hours'");
    assert_eq!(survivor.figure("c", "held_micros"), 2500);
    assert_eq!([survivor.notify(&bid, "nurl", "2"), survivor.notify(&bid, "burl", "2")], [204; 2]);
    assert_eq!(survivor.figure("c", "spent_micros"), 2000);
}

#[test]
fn an_instance_whose_machine_was_suspended_gives_up_the_leases_that_ran_out_meanwhile() {
    let server = serve(&[budget_for(1_000_000)], &[]);
    let lease_of = |bid: &serde_json::Value| bid["id"].as_str().unwrap()[8..24].to_owned();
    let before = wait_for("a bid", || server.bid(json!({})));
    assert_eq!(server.notify(&before, "nurl", "2"), 204);
    // A suspended machine's steady clock stands still, while other instances advance the ledger's by an hour.
    let ledger = rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap();
    ledger.busy_timeout(TIMEOUT).unwrap();
    let advance = "UPDATE ledger SET state = json_set(state, '$.clock', state ->> 'clock' + 3600000000)";
    ledger.execute_batch(advance).unwrap();
    assert_eq!(server.figure("c", "held_micros"), 0);
    assert_ne!(lease_of(&wait_for("a bid", || server.bid(json!({})))), lease_of(&before));
}

#[test]
fn a_ledger_that_is_always_too_slow_to_bid_on_makes_the_instance_unready() {
    let shared = Shared::start();
    let server = shared.serve(&[budget_for(1000)], &[]);
    shared.postgres.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NEW; END';
         CREATE TRIGGER slow BEFORE UPDATE ON ledger FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    server.wait_until_unready("within a second");
    shared.postgres.sql("DROP TRIGGER slow ON ledger");
    server.wait_until_ready();
}

#[test]
fn when_events_db_is_deleted_notices_get_503_and_readyz_says_so() {
    let server = serve(&[budget_for(1000)], &[]);
    let bid = server.bid(json!({})).unwrap();
    std::fs::remove_file(server.folder.path().join("bidloop-data/events.db")).unwrap();
    assert_eq!(server.notify(&bid, "nurl", "2"), 503);
    assert_stopped_by(&server, "deleted");
}

#[test]
fn on_a_full_disk_notices_get_503_and_readyz_says_so_until_there_is_room() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("bidloop");
    std::fs::write(&program, format!("#!/bin/sh\ntrap '' XFSZ\nexec {} \"$@\"", env!("CARGO_BIN_EXE_bidloop")))
        .unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let redis = Redis::start();
    let files = [("campaigns.json", &*file(&[budget_for(1000)]))];
    let server = Bidloop::start_program(&program, &files, &["--redis", &redis.url()]);
    let limit_files = |bytes: &str| {
        let words = [format!("--fsize={bytes}:"), format!("--pid={}", server.process.id())];
        assert!(Command::new("prlimit").args(words).status().unwrap().success());
    };
    let bid = wait_for("a bid", || server.bid(json!({})));
    limit_files("1");
    assert_eq!(server.notify(&bid, "nurl", "2"), 503);
    assert_stopped_by(&server, "free space");
    limit_files("unlimited");
    server.wait_until_ready();
    assert_eq!(server.figure("c", "spent_micros"), 2000);
}
