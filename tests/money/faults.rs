//! Traffic on real processes that are killed meanwhile. In the end the exchange and the ledger agree.

use serde_json::json;

use crate::exchange::{Exchange, Owed, Plan};
use crate::support::cluster::Cluster;
use crate::support::postgres::Postgres;
use crate::support::{Bidloop, Redis, bidloop, wait_until};
use crate::{SECRET, Shared, Trading, campaign, file_with, serve, serve_file};

#[track_caller]
fn assert_ledger_agrees(servers: &[Bidloop], owed: Owed) {
    for server in servers {
        assert_eq!(["wins", "spent_micros"].map(|name| server.figure("c", name)), [owed.wins, owed.nanos / 1000]);
    }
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
    let flags = ["--redis", &redis.url(), "--database", &postgres.url(), SECRET, "--notice-window=4"];
    let file = file_with(json!({"losses": "final"}), &campaigns);
    let mut servers = [(); 3].map(|()| serve_file(&file, &flags));
    let exchange = start_exchange(&servers);

    servers[0].restart();
    exchange.wait_for_bids(100);
    redis.restart();
    exchange.wait_for_bids(100);
    servers[1].process.kill();
    servers[2].process.kill();
    redis.restart();
    servers[1..].iter_mut().for_each(Bidloop::restart);
    exchange.limit_bids(u64::MAX);
    wait_until("95% to be spent", || exchange.owed()["c"].nanos >= BUDGET / 100 * 95);

    let owed = exchange.finish()["c"];
    assert!(owed.nanos <= BUDGET);
    assert_ledger_agrees(&servers, owed);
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
fn traffic_through_a_crash_of_postgresql_is_all_booked_once() {
    let mut shared = Shared::start();
    let mut servers = [(); 2].map(|()| shared.serve(&[campaign("c", 2.5, json!({}))], &[]));
    let exchange = start_exchange(&servers);
    exchange.limit_bids(u64::MAX);
    shared.postgres.kill();
    servers[0].restart();
    shared.postgres.restart();
    exchange.wait_for_bids(100);
    assert_ledger_agrees(&servers, exchange.finish()["c"]);
}

#[test]
fn money_and_caps_work_on_a_cluster_while_a_primary_dies() {
    let mut cluster = Cluster::with_replicas(3);
    let campaigns = [campaign("c", 2.5, json!({"cap": {"impressions": 100, "seconds": 3600}}))];
    let servers = [serve(&campaigns, &["--redis", &cluster.url_of_all()])];
    let exchange = start_exchange(&servers);
    cluster.kill_primary_of("bidloop:ledger:2");
    cluster.owner_of("bidloop:ledger:2");
    exchange.wait_for_bids(150);
    assert_ledger_agrees(&servers, exchange.finish()["c"]);
    let counted = |user| servers[0].call("users/get", json!([format!("user-{user}")]))["impressions"]["c"].as_i64();
    assert!((0..200).filter_map(counted).sum::<i64>() > 0);
}
