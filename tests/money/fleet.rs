//! Several instances have one ledger and one set of campaigns, however they are misconfigured.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::postgres::Postgres;
use crate::support::{Bidloop, Process, Redis, bidloop, free_port, refusal_to_serve, wait_for, wait_until};
use crate::{SECRET, Shared, Trading, budget_for, campaign, file, refusal_on, serve};

/// Each campaign's id and CPM.
fn prices(server: &Bidloop) -> Value {
    let list = server.call("campaigns/list", json!([]));
    let price = |it: &Value| (it["id"].as_str().unwrap().to_owned(), it["cpm_micros"].as_i64().unwrap() / 1_000_000);
    Value::from_iter(list["campaigns"].as_array().unwrap().iter().map(price))
}

fn at_prices(prices: &[(&str, u32)]) -> Vec<Value> {
    prices.iter().map(|(id, cpm)| campaign(id, (*cpm).into(), json!({}))).collect()
}

#[test]
fn instances_on_one_database_keep_one_budget_whatever_redis_each_has() {
    let shared = Shared::start();
    let database = ["--database", &shared.postgres.url()];
    let wrong_port = format!("--redis=redis://127.0.0.1:{}", free_port());
    let servers = [
        shared.serve(&[budget_for(30)], &[]),
        serve(&[budget_for(30)], &database),
        Bidloop::start(&[("campaigns.json", &file(&[budget_for(30)]))], &[database[0], database[1], &wrong_port]),
    ];
    let mut bids = Vec::from_iter(servers.iter().map(|server| wait_for("a bid", || server.bid(json!({})))));
    wait_until("the budget to be bid", || {
        bids.extend(servers.iter().flat_map(Trading::all_bids));
        bids.len() >= 30
    });
    for (bid, server) in bids.iter().zip(servers.iter().cycle().skip(1)) {
        assert_eq!(server.notify(bid, "burl", "2.5"), 204);
    }
    assert_eq!(servers.each_ref().map(|server| server.figure("c", "spent_micros")), [75_000; 3]);
    assert_eq!(servers.each_ref().map(|server| server.bid(json!({}))), [None, None, None]);
}

#[test]
fn a_misspelt_variable_is_named_in_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = bidloop(folder.path());
    command.args(["serve", "--listen=127.0.0.1:0", "--private=127.0.0.1:0", "--rpc=127.0.0.1:0"]);
    command.env("BIDLOOP_REDDIS", "redis://127.0.0.1:1");
    let process = Process::start(command);
    wait_until("the warning", || process.log().contains("BIDLOOP_REDDIS is set"));
}

#[test]
fn a_second_ledger_on_one_redis_or_one_data_folder_does_not_start() {
    let shared = Shared::start();
    let mut server = shared.serve(&[budget_for(1)], &[]);
    shared.postgres.sql("CREATE DATABASE other");
    let other = shared.postgres.url().strip_suffix("postgres").unwrap().to_owned() + "other";
    let redis = ["--redis", &shared.redis.url()];
    for flags in [&redis[..], &[redis[0], redis[1], "--database", &other]] {
        assert!(refusal_to_serve(&[], flags).contains("give all instances the same --database"));
    }
    server.stop();
    assert!(refusal_on(&server, &["--database", &other]).contains("does not hold the ledger"));
    assert!(refusal_on(&server, &[]).contains("give --database"));
}

#[test]
fn an_instance_that_finds_another_ledger_in_redis_later_stops_bidding() {
    let redis = Redis::start();
    let server = serve(&[budget_for(1000)], &["--redis", &redis.url()]);
    redis.cli(&["SET", "bidloop:ledger:2", "another"]);
    server.wait_until_unready("belongs to another ledger");
    assert_eq!(server.bid(json!({})), None);
    redis.cli(&["DEL", "bidloop:ledger:2"]);
    wait_for("a bid", || server.bid(json!({})));
}

#[test]
fn a_rolling_change_of_the_secret_voids_no_notice() {
    let shared = Shared::start();
    let [mut first, mut second] = [(); 2].map(|()| shared.serve(&[budget_for(1000)], &[]));
    let [old, older] = [(); 2].map(|()| first.bid(json!({})).unwrap());
    first.restart_with(&["--secret=a new secret for tests only"]);
    let new = wait_for("a bid", || first.bid(json!({})));
    assert_eq!([second.notify(&new, "burl", "1"), first.notify(&old, "burl", "1")], [204; 2]);
    second.restart_with(&["--secret=a new secret for tests only"]);
    assert_eq!((second.notify(&older, "burl", "1"), first.figure("c", "spent_micros")), (204, 3000));
}

#[test]
fn a_file_changes_only_what_has_changed_in_it_and_every_instance_follows() {
    let shared = Shared::start();
    let [first, mut second] = [(); 2].map(|()| shared.serve(&at_prices(&[("a", 1), ("b", 1), ("c", 1)]), &[]));
    first.rewrite(&at_prices(&[("a", 2), ("b", 1), ("d", 1)]));
    first.call("campaigns/reload", json!([]));
    wait_until("the other to follow", || second.bid(json!({})).is_some_and(|bid| bid["price"] == 2));
    second.rewrite(&at_prices(&[("a", 1), ("b", 3), ("c", 1)]));
    second.restart();
    assert_eq!([prices(&first), prices(&second)], [(); 2].map(|()| json!({"a": 2, "b": 3, "d": 1})));

    // A new folder: without a file, and with a file that nobody has applied, which differs from the last in `b`.
    let without_file = Bidloop::start(&[], &["--database", &shared.postgres.url()]);
    assert_eq!(prices(&without_file), json!({"a": 2, "b": 3, "d": 1}));
    let _newcomer = shared.serve(&at_prices(&[("a", 1), ("c", 1)]), &[]);
    assert_eq!(prices(&first), json!({"a": 2, "d": 1}));

    second.call("campaigns/reload", json!([{"whole": true}]));
    assert_eq!(prices(&first), json!({"a": 1, "b": 3, "c": 1}));
    std::fs::write(second.folder.path().join("campaigns.json"), r#"{"campaigns": []}"#).unwrap();
    second.restart();
    assert_eq!(prices(&first), json!({}));
}

#[test]
fn the_first_file_keeps_the_campaigns_that_calls_have_added() {
    let mut server = Bidloop::start(&[], &[]);
    server.wait_until_ready();
    server.call("campaigns/put", json!(at_prices(&[("called", 1)])));
    server.rewrite(&at_prices(&[("filed", 2)]));
    server.restart();
    assert_eq!(prices(&server), json!({"called": 1, "filed": 2}));
}

#[test]
fn while_an_instance_reads_changed_campaigns_it_goes_on_bidding_within_the_new_budgets() {
    let shared = Shared::start();
    let for_one_bid = campaign("first", 10.0, json!({"budget": {"total": 0.01}}));
    let server = shared.serve(&[for_one_bid, campaign("removed", 5.0, json!({})), budget_for(1000)], &[]);
    let first = wait_for("a bid", || server.bid(json!({})));
    // Only a reader of all campaigns wants the row `order`, and that now waits until the sequence moves.
    shared.postgres.sql(
        "BEGIN; SELECT pg_advisory_xact_lock(hashtext(current_schema()), hashtext('bidloop ledger'));
         CREATE SEQUENCE gate;
         CREATE FUNCTION gated(text text) RETURNS text LANGUAGE plpgsql STABLE AS
             'BEGIN WHILE pg_sequence_last_value(''gate'') IS NULL LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN text; END';
         ALTER TABLE campaigns RENAME TO texts;
         CREATE VIEW campaigns AS SELECT id, CASE id WHEN 'order' THEN gated(text) ELSE text END AS text FROM texts;
         DELETE FROM texts WHERE id = 'campaign/removed';
         UPDATE texts SET text = jsonb_set(text::jsonb, '{budget,total}', '0.0075') WHERE id = 'campaign/c';
         UPDATE ledger SET state = jsonb_set(state::jsonb, '{revisions,campaigns}', '99');
         COMMIT",
    );
    let sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait_until("the instance to read", || shared.postgres.sql(sleeping) == "1");
    assert_eq!(server.notify(&first, "nurl", "2"), 204);
    assert_eq!(Vec::from_iter(server.all_bids().iter().map(|bid| bid["cid"].clone())), ["c"; 3]);

    shared.postgres.sql("SELECT nextval('gate')");
    wait_until("the instance to follow", || prices(&server) == json!({"first": 10, "c": 2}));
    assert_eq!(server.figure("c", "total_budget_micros"), 7500);
}

#[test]
fn of_two_reloads_that_overlap_the_file_on_disk_is_left_in_force() {
    let server = serve(&at_prices(&[("first", 1)]), &[]);
    let path = server.folder.path().join("campaigns.json");
    // The older file is a pipe, so the first reload lasts for as long as the test likes.
    std::fs::remove_file(&path).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    std::thread::scope(|scope| {
        scope.spawn(|| server.call("campaigns/reload", json!([])));
        let mut pipe = std::fs::File::create(&path).unwrap();
        std::fs::remove_file(&path).unwrap();
        server.rewrite(&at_prices(&[("newer", 1)]));
        scope.spawn(|| server.call("campaigns/reload", json!([])));
        // Time for the second to overtake the first, if it could.
        std::thread::sleep(std::time::Duration::from_millis(300));
        pipe.write_all(file(&at_prices(&[("older", 1)])).as_bytes()).unwrap();
    });
    assert_eq!(prices(&server), json!({"newer": 1}));
}

#[test]
fn a_database_that_is_given_later_takes_over_spend_leases_pauses_campaigns_and_keys() {
    let postgres = Postgres::start();
    let mut server = serve(&[budget_for(3), campaign("paused", 9.0, json!({}))], &[]);
    server.call("campaigns/pause", json!(["paused"]));
    let bids = server.all_bids();
    assert_eq!(["nurl", "burl"].map(|url| server.notify(&bids[0], url, "2.5")), [204; 2]);
    server.stop();
    std::fs::remove_file(server.folder.path().join("campaigns.json")).unwrap();

    server.restart_with(&["--database", &postgres.url(), SECRET]);
    for _ in 0..2 {
        assert_eq!([server.figure("c", "spent_micros"), server.figure("c", "held_micros")], [2500, 5000]);
        assert_eq!(server.call("campaigns/report", json!([]))["total"]["bids"], 3);
        assert_eq!(server.bid(json!({})), None);
        server.restart();
    }
    assert_eq!(server.notify(&bids[1], "burl", "2.5"), 204);
    assert_eq!(postgres.sql("SELECT count(*), sum(spend_nanos) FROM notices"), "3|5000000");
}

#[test]
fn retention_deletes_old_notices_and_keeps_their_sums() {
    let mut server = serve(&[budget_for(1000)], &["--retention=1"]);
    (0..2).for_each(|_| assert_eq!(server.notify(&server.bid(json!({})).unwrap(), "nurl", "2"), 204));
    server.stop();
    let ledger = rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap();
    let age = "UPDATE notices SET id = '60000000' || substr(id, 9) WHERE id = (SELECT min(id) FROM notices)";
    ledger.execute_batch(age).unwrap();
    server.restart();
    wait_until("the sweep", || ledger.query_row("SELECT count(*) FROM notices", [], |row| row.get(0)) == Ok(1));
    assert_eq!(server.call("campaigns/report", json!([]))["total"]["spent_micros"], 4000);
}
