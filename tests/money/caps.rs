//! Frequency caps: reserved with the bid, and counted with the charge.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::proxy::Proxy;
use crate::support::{Bidloop, Redis, http, wait_until};
use crate::{Shared, Trading, campaign, file_with, merged, request, serve, serve_file};

pub fn user(id: &str) -> Value {
    json!({"user": {"id": id}})
}

fn cap(impressions: u32, seconds: u32) -> Value {
    json!({"cap": {"impressions": impressions, "seconds": seconds}})
}

/// A capped campaign, and a cheaper one that bids on everything.
pub fn capped(impressions: u32, seconds: u32) -> [Value; 2] {
    [campaign("capped", 2.0, cap(impressions, seconds)), campaign("all", 1.0, json!({}))]
}

/// The campaign of each bid on a page of so many slots.
fn page(server: &Bidloop, id: &str, slots: usize) -> Vec<String> {
    let imps = Vec::from_iter((0..slots).map(|slot| json!({"id": slot.to_string(), "banner": {"w": 300, "h": 250}})));
    let bids = server.bids(&request(json!({"imp": imps, "user": {"id": id}})));
    bids.iter().map(|bid| bid["cid"].as_str().unwrap().to_owned()).collect()
}

/// The user's impressions and reservations.
fn counts(server: &Bidloop, id: &str) -> Value {
    let known = server.call("users/get", json!([id]));
    json!([known["impressions"], known["reserved"]])
}

fn lose(server: &Bidloop, bid: &Value, reason: u32) {
    let url = bid["lurl"].as_str().unwrap().replace("${AUCTION_LOSS}", &reason.to_string());
    assert_eq!(server.notify(&json!({"lurl": url}), "lurl", ""), 204);
}

/// How many bids the capped campaign makes on 200 requests for one user, of which 20 are under way at a time.
fn capped_bids_in_a_rush(servers: &[Bidloop]) -> usize {
    std::thread::scope(|scope| {
        let ten_requests = |server: &Bidloop| Vec::from_iter((0..10).map(|_| server.winner(user("ann"))));
        let threads = servers.iter().cycle().take(20).map(|server| scope.spawn(move || ten_requests(server)));
        let winners = Vec::from_iter(Vec::from_iter(threads).into_iter().flat_map(|thread| thread.join().unwrap()));
        assert!(winners.iter().all(|winner| !winner.is_empty()), "another campaign bids where the cap is reached");
        winners.iter().filter(|winner| *winner == "capped").count()
    })
}

/// How often the proxy has carried a reservation for this user, or any other command on the user's caps.
fn calls_on_caps(proxy: &Proxy, id: &str) -> usize {
    proxy.requests().matches(&format!("bidloop:caps:2:{{{id}}}")).count()
}

#[test]
fn a_cap_counts_each_won_bid_once_and_for_its_user_only() {
    let server = serve(&capped(2, 3600), &[]);
    for count in 1..=2 {
        let bid = server.bid(user("ann")).unwrap();
        assert_eq!(counts(&server, "ann")[1], json!({"capped": 1}));
        assert_eq!(["nurl", "nurl", "burl"].map(|url| server.notify(&bid, url, "1")), [204; 3]);
        wait_until("the impression to count", || counts(&server, "ann") == json!([{"capped": count}, {}]));
    }
    assert_eq!([user("ann"), user("bob"), json!({})].map(|who| server.winner(who)), ["all", "capped", "all"]);
    assert_eq!(server.call("users/forget", json!(["ann"])), true);
    assert_eq!(server.winner(user("ann")), "capped");
}

#[test]
fn a_cap_of_one_fills_one_of_six_slots_on_a_page() {
    let server = serve(&capped(1, 3600), &[]);
    assert_eq!(page(&server, "ann", 6), ["capped", "all", "all", "all", "all", "all"]);
    assert_eq!(page(&server, "ann", 6), ["all"; 6]);
}

#[test]
fn a_cap_of_one_allows_one_of_200_requests_before_the_first_notice() {
    assert_eq!(capped_bids_in_a_rush(&[serve(&capped(1, 3600), &[])]), 1);
}

#[test]
fn two_instances_share_one_cap() {
    let shared = Shared::start();
    assert_eq!(capped_bids_in_a_rush(&[(); 2].map(|()| shared.serve(&capped(3, 3600), &[]))), 3);
}

#[test]
fn only_a_final_loss_ends_a_reservation_and_none_ends_an_impression() {
    let advisory = serve(&capped(1, 3600), &[]);
    lose(&advisory, &advisory.bid(user("ann")).unwrap(), 102);
    assert_eq!(advisory.winner(user("ann")), "all");

    let server = serve_file(&file_with(json!({"losses": "final"}), &capped(1, 3600)), &[]);
    let first = server.bid(user("ann")).unwrap();
    lose(&server, &first, 0);
    assert_eq!(server.winner(user("ann")), "all", "reason 0 means that the bid won");
    lose(&server, &first, 102);
    wait_until("the reservation to end", || counts(&server, "ann") == json!([{}, {}]));
    let second = server.bid(user("ann")).unwrap();
    assert_eq!(second["cid"], "capped");
    lose(&server, &first, 102);
    assert_eq!(server.winner(user("ann")), "all", "a repeated loss ends no other bid's reservation");
    server.notify(&second, "nurl", "1");
    lose(&server, &second, 102);
    wait_until("the impression to count", || counts(&server, "ann") == json!([{"capped": 1}, {}]));
}

#[test]
fn a_reservation_ends_with_its_window_and_a_charge_lasts_for_the_period() {
    let redis = Redis::start();
    let server = serve(&capped(1, 3600), &["--redis", &redis.url(), "--notice-window", "1"]);
    assert_eq!(server.notify(&server.bid(user("ann")).unwrap(), "nurl", "1"), 204);
    assert_eq!(server.winner(user("bob")), "capped");
    wait_until("the key to expire", || redis.cli(&["KEYS", "*{bob}"]).is_empty());
    assert_eq!(["ann", "bob"].map(|id| server.winner(user(id))), ["all", "capped"]);
    let lifetime: u32 = redis.cli(&["TTL", "bidloop:caps:2:{ann}"]).parse().unwrap();
    assert!((3500..=3600).contains(&lifetime), "{lifetime}");
    assert!(!redis.cli(&["INFO", "commandstats"]).contains("cmdstat_del"), "that would rewrite a private Redis's file");
}

#[test]
fn an_impression_stops_counting_after_the_period() {
    let server = serve(&capped(1, 1), &[]);
    assert_eq!(server.notify(&server.bid(user("ann")).unwrap(), "nurl", "1"), 204);
    wait_until("the cap to lift", || server.winner(user("ann")) == "capped");
}

#[test]
fn a_bid_that_is_not_made_gives_its_reservation_back() {
    let poor = campaign("poor", 2.0, merged(cap(5, 3600), json!({"budget": {"total": 0.002}})));
    let server = serve(&[poor, campaign("capped", 1.0, cap(5, 3600))], &[]);
    assert_eq!(server.winner(merged(user("bob"), json!({"test": 1}))), "poor");
    assert_eq!(page(&server, "ann", 3), ["poor", "capped", "capped"]);
    wait_until("two to come back", || counts(&server, "ann") == json!([{}, {"poor": 1, "capped": 2}]));
    wait_until("the test bid's to come back", || counts(&server, "bob") == json!([{}, {}]));
}

#[test]
fn a_thousand_capped_campaigns_and_256_impressions_cost_two_calls_at_most() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port);
    let mut campaigns = Vec::from_iter((0..1000).map(|number| campaign(&format!("c{number}"), 2.0, cap(1, 3600))));
    campaigns.push(campaign("all", 1.0, json!({})));
    let server = serve(&campaigns, &["--redis", &proxy.redis_url()]);
    for round in 0..5 {
        let calls = calls_on_caps(&proxy, "ann");
        let expected = (256 * round..).map(|number| if number < 1000 { format!("c{number}") } else { "all".into() });
        assert_eq!(page(&server, "ann", 256), Vec::from_iter(expected.take(256)));
        assert!((1..=2).contains(&(calls_on_caps(&proxy, "ann") - calls)), "in round {round}");
    }
}

#[test]
fn a_request_that_meets_no_capped_campaign_makes_one_plain_read() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port);
    let runners = campaign("runners", 3.0, json!({"target": {"segment": ["run"]}}));
    redis.cli(&["HSET", "bidloop:user:{ann}", "segments", "run"]);
    let server = serve(&[runners, campaign("capped", 2.0, cap(1, 60))], &["--redis", &proxy.redis_url()]);
    assert_eq!(page(&server, "ann", 3), ["runners"; 3]);
    assert_eq!(proxy.requests().matches("{ann}").count(), 1);
    assert!(proxy.requests().contains("HMGET\r\n$18\r\nbidloop:user:{ann}"));
}

#[test]
fn without_id_bids_uncapped_only_where_no_id_may_be_used() {
    let mut redis = Redis::start();
    let mut campaigns = capped(1, 3600);
    campaigns[0]["cap"]["without_id"] = json!(true);
    let server = serve(&campaigns, &["--redis", &redis.url()]);
    for nobody in [json!({}), merged(user("ann"), json!({"regs": {"coppa": 1}}))] {
        for _ in 0..2 {
            let bid = server.bid(nobody.clone()).unwrap();
            assert_eq!(bid["cid"], "capped");
            assert_eq!(server.notify(&bid, "nurl", "1"), 204);
        }
    }
    assert_eq!(redis.cli(&["KEYS", "*{ann}"]), "");
    assert_eq!(page(&server, "ann", 2), ["capped", "all"]);
    redis.process.kill();
    wait_until("the loss to be noticed", || server.process.log().contains("redis_unavailable"));
    assert_eq!([user("bob"), json!({})].map(|who| server.winner(who)), ["all", "capped"]);
}

#[test]
fn while_redis_is_away_other_campaigns_bid_without_waiting_and_wins_are_counted_on_its_return() {
    let mut redis = Redis::start();
    let server = serve(&capped(1, 3600), &["--redis", &redis.url()]);
    let bid = server.bid(user("ann")).unwrap();
    redis.process.kill();
    wait_until("the loss to be noticed", || server.process.log().contains("redis_unavailable"));
    assert_eq!(server.notify(&bid, "nurl", "1"), 204);
    // To wait for Redis would take each request three quarters of its `tmax`, and all of them a quarter of an hour.
    let mut answered = 0;
    wait_until("120 answers", || {
        assert_eq!(server.winner(user("bob")), "all");
        answered += 1;
        answered == 120
    });
    redis.restart();
    wait_until("Redis to be back", || http::post(server.private, "/users/get.json", r#"["ann"]"#).status == 200);
    wait_until("the win to count", || counts(&server, "ann")[0] == json!({"capped": 1}));
    assert_eq!(server.figure("capped", "spent_micros"), 1000);
}

#[test]
fn caps_and_segments_work_on_a_cluster_without_dangerous_commands() {
    let cluster = Cluster::start(3);
    for node in &cluster.nodes {
        node.cli(&["ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all", "-@dangerous"]);
    }
    let runners = campaign("runners", 3.0, merged(cap(1, 3600), json!({"target": {"segment": ["run"]}})));
    let url = cluster.url().replace("redis://", "redis://app:secret@");
    let server = serve(&[runners, campaign("all", 1.0, json!({}))], &["--redis", &url]);
    let ids = ["ann", "bob", "cy", "dee", "}odd{", "a b"];
    assert_eq!(server.call("audience/add", json!(["run", ids, 3600]))["changed"], 6);
    for id in ids {
        let bid = server.bid(user(id)).unwrap();
        assert_eq!([bid["cid"].as_str().unwrap(), &server.winner(user(id))], ["runners", "all"]);
        server.notify(&bid, "nurl", "1");
        wait_until("the impression to count", || counts(&server, id) == json!([{"runners": 1}, {}]));
        server.call("users/put", json!([id, ["swim"]]));
        assert_eq!(server.call("users/forget", json!([id])), true);
        assert_eq!(counts(&server, id), json!([{}, {}]));
    }
}

/// Writes one impression of `capped` for a user, as bidloop 0.1 did.
fn write_old_impression(redis: &Redis, id: &str, expiry_s: u64) {
    let script =
        "redis.call('HSET', KEYS[1], 'caps:1', struct.pack('>I4c28Bc0', ARGV[1], string.rep('0', 28), 6, 'capped'))";
    redis.cli(&["EVAL", script, "1", &format!("bidloop:user:{{{id}}}"), &expiry_s.to_string()]);
    redis.cli(&["ZADD", "bidloop:cap-expiries:1", &expiry_s.to_string(), id]);
}

#[test]
fn the_impressions_and_segments_of_version_1_stay_valid_until_they_expire() {
    let redis = Redis::start();
    write_old_impression(&redis, "ann", SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 3600);
    write_old_impression(&redis, "bob", 1);
    redis.cli(&["HSET", "bidloop:user:{bob}", "segments", "run, swim"]);
    let server = serve(&capped(2, 3600), &["--redis", &redis.url()]);
    assert_eq!(page(&server, "ann", 3), ["capped", "all", "all"]);
    assert_eq!(counts(&server, "ann"), json!([{"capped": 1}, {"capped": 1}]));
    assert_eq!(page(&server, "bob", 3), ["capped", "capped", "all"]);
    wait_until("the sweep", || redis.cli(&["ZRANGE", "bidloop:cap-expiries:1", "0", "-1"]) == "ann");
    assert_eq!(redis.cli(&["HGETALL", "bidloop:user:{bob}"]), "segments\nrun, swim");
}

#[test]
fn a_full_redis_refuses_reservations_and_is_still_charged_and_swept() {
    let redis = Redis::start();
    let server = serve(&capped(1, 3600), &["--redis", &redis.url()]);
    let bid = server.bid(user("ann")).unwrap();
    server.call("audience/add", json!(["run", ["cy"]]));
    server.call("audience/add", json!(["run", ["dee"], 1]));
    redis.cli(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(server.winner(user("bob")), "all");
    server.notify(&bid, "nurl", "1");
    wait_until("the impression to count", || counts(&server, "ann") == json!([{"capped": 1}, {}]));
    assert_eq!(server.call("audience/remove", json!(["run", ["cy"]]))["changed"], 1);
    wait_until("the sweep", || {
        redis.cli(&["EXISTS", "bidloop:user:{cy}", "bidloop:user:{dee}", "bidloop:cap-expiries:1"]) == "0"
    });
    let refusal = http::post(server.private, "/audience/add.json", r#"["run", ["cy"]]"#).text();
    assert!(refusal.contains("maxmemory"), "{refusal}");
}

#[test]
fn a_user_whom_the_sweep_fails_to_prune_is_swept_later() {
    let redis = Redis::start();
    write_old_impression(&redis, "ann", 1);
    let others = ["~bidloop:{money}:*", "~bidloop:ledger:*", "~bidloop:cap-expiries:*"];
    redis.cli(&[&["ACL", "SETUSER", "default", "resetkeys"], &others[..]].concat());
    let _server = serve(&capped(1, 1), &["--redis", &redis.url()]);
    wait_until("the pruning to fail", || redis.cli(&["ACL", "LOG"]).contains("bidloop:user:{ann}"));
    redis.cli(&["ACL", "SETUSER", "default", "allkeys"]);
    wait_until("the sweep", || redis.cli(&["EXISTS", "bidloop:user:{ann}", "bidloop:cap-expiries:1"]) == "0");
}
