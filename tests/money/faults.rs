//! Traffic on real processes that are killed meanwhile. In the end the exchange, the ledger and Redis agree.

use serde_json::json;

use crate::exchange::{Exchange, Owed, Plan};
use crate::support::cluster::{Cluster, SentinelGroup};
use crate::support::postgres::Postgres;
use crate::support::{Bidloop, Redis, bidloop, http, wait_for, wait_until};
use crate::{SECRET, Trading, campaign, serve};

const MONEY_KEY: &str = "bidloop:{money}:1:state";

#[track_caller]
fn assert_redis_agrees(servers: &[Bidloop], owed: Owed) {
    wait_until("Redis to have all wins", || servers.iter().all(|server| server.figure("c", "wins") >= owed.wins));
    servers.iter().for_each(|server| assert!(server.figure("c", "held_micros") >= 0));
    let figures = ["wins", "spent_micros"].map(|name| servers[0].figure("c", name));
    assert_eq!(figures, [owed.wins, owed.nanos / 1000]);
}

fn start_exchange(servers: &[Bidloop]) -> Exchange {
    let exchange = Exchange::start(Plan::new(servers.iter().map(|server| server.public)));
    exchange.limit_bids(0);
    exchange.wait_for_bids(150);
    exchange
}

#[test]
fn three_instances_through_kills_and_redis_losses_spend_the_budget_and_agree_with_the_exchange() {
    const BUDGET: i64 = 1_200_000_000;
    let (mut redis, postgres) = (Redis::start(), Postgres::start());
    let campaigns = [campaign("c", 2.5, json!({"budget": {"total": BUDGET as f64 / 1e9}}))];
    let flags = ["--redis", &redis.url(), "--database", &postgres.url(), SECRET, "--notice-window=10"];
    let mut servers = [(); 3].map(|()| serve(&campaigns, &flags));
    let exchange = start_exchange(&servers);

    servers[0].restart();
    exchange.wait_for_bids(100);
    redis.cli(&["SAVE"]);
    exchange.wait_for_bids(100);
    // With data that is a hundred bids old.
    redis.restart();
    exchange.wait_for_bids(100);
    std::fs::remove_file(redis.folder.path().join("dump.rdb")).unwrap();
    redis.restart();
    exchange.wait_for_bids(100);
    servers[1].process.kill();
    servers[2].process.kill();
    redis.restart();
    servers[1..].iter_mut().for_each(Bidloop::restart);
    exchange.limit_bids(u64::MAX);
    wait_until("99% to be spent", || exchange.owed()["c"].nanos >= BUDGET / 100 * 99);

    let owed = exchange.finish()["c"];
    assert!(owed.nanos <= BUDGET);
    assert_redis_agrees(&servers, owed);
    let charges = "SELECT DISTINCT ON (bid) cost_nanos FROM notices WHERE kind <> 'loss' ORDER BY bid, kind";
    let ledger = postgres.sql(&format!("SELECT count(*), sum(cost_nanos) FROM ({charges}) AS charges"));
    assert_eq!(ledger, format!("{}|{}", owed.wins, owed.nanos));
    let report = servers[0].call("campaigns/report", json!([]));
    assert_eq!(
        (&report["covers"], &report["total"]["spent_micros"]),
        (&json!("all instances"), &json!(owed.nanos / 1000))
    );
    let elsewhere = tempfile::tempdir().unwrap();
    let csv = bidloop(elsewhere.path()).args(["export", "--database", &postgres.url()]).output().unwrap().stdout;
    let spend = |line: &str| line.split(',').nth(15).unwrap().replace('.', "").parse::<i64>().unwrap();
    assert_eq!(String::from_utf8(csv).unwrap().lines().skip(1).map(spend).sum::<i64>(), owed.nanos);
}

#[test]
fn bidding_goes_on_while_postgresql_is_away_even_after_a_restart() {
    let (redis, mut postgres) = (Redis::start(), Postgres::start());
    let mut servers =
        [serve(&[campaign("c", 2.5, json!({}))], &["--redis", &redis.url(), "--database", &postgres.url()])];
    let exchange = start_exchange(&servers);
    postgres.stop();
    servers[0].restart();
    exchange.wait_for_bids(100);
    // But an empty Redis cannot be rebuilt without it.
    redis.cli(&["FLUSHALL"]);
    wait_until("/readyz to fail", || http::get(servers[0].public, "/readyz").text().contains("rebuilt"));
    postgres.restart();
    exchange.wait_for_bids(100);
    assert_redis_agrees(&servers, exchange.finish()["c"]);
}

#[test]
fn bids_are_counted_while_the_device_log_fills_the_journal() {
    let mut postgres = Postgres::start();
    let server = serve(&[campaign("c", 2.5, json!({}))], &["--database", &postgres.url(), "--journal-limit=2"]);
    postgres.stop();
    for bytes in [50_000, 1] {
        let row = json!([{"unit": "u", "field": "f", "value": "v".repeat(bytes)}]).to_string();
        wait_until("a full journal", || http::post(server.private, "/log/write.json", row.clone()).status == 503);
    }
    server.bid(json!({})).unwrap();
    let report = || http::post(server.private, "/campaigns/report.json", "[]");
    assert_eq!(report().status, 503);
    postgres.restart();
    let report = wait_for("a report", || Some(report()).filter(|reply| reply.status == 200));
    assert_eq!(report.json()["total"]["bids"], 1);
}

#[test]
fn money_and_caps_work_on_a_cluster_while_their_slot_moves_and_its_primary_dies() {
    let mut cluster = Cluster::with_replicas(3);
    let campaigns = [campaign("c", 2.5, json!({"cap": {"impressions": 100, "seconds": 3600}}))];
    let servers = [(); 2].map(|()| serve(&campaigns, &["--redis", &cluster.url_of_all(), SECRET]));
    let exchange = start_exchange(&servers);
    let moving = cluster.begin_move(cluster.slot_of(MONEY_KEY), (cluster.owner_of(MONEY_KEY) + 1) % 3);
    moving.carry(&[MONEY_KEY]);
    let reply = http::post(servers[0].private, "/campaigns/spend.json", r#"["c"]"#);
    assert_eq!(reply.status, 503, "half of the state must not be taken for all of it");
    moving.finish();
    exchange.wait_for_bids(150);
    cluster.kill_primary_of(MONEY_KEY);
    cluster.owner_of(MONEY_KEY);
    exchange.wait_for_bids(150);
    assert_redis_agrees(&servers, exchange.finish()["c"]);
    let counted = |user| servers[0].call("users/get", json!([format!("user-{user}")]))["impressions"]["c"].as_i64();
    assert!((0..200).filter_map(counted).sum::<i64>() > 0);
}

#[test]
fn what_a_sentinel_failover_loses_is_restored_from_the_ledger() {
    let mut group = SentinelGroup::start(1);
    let servers = [(); 2].map(|()| serve(&[campaign("c", 2.5, json!({}))], &["--redis", &group.url(), SECRET]));
    let exchange = start_exchange(&servers);
    // The replica is cut off, and cannot come back.
    group.servers[1].cli(&["CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong"]);
    group.servers[0].cli(&["CLIENT", "KILL", "TYPE", "replica"]);
    exchange.wait_for_bids(100);
    group.kill_primary();
    wait_until("the failover", || group.primary() == 1);
    exchange.wait_for_bids(150);
    assert_redis_agrees(&servers, exchange.finish()["c"]);
}
