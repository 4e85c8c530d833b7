//! Segments, frequency caps and privacy.

use serde_json::{Value, json};

use crate::support::proxy::Proxy;
use crate::support::{Redis, http, wait_until};
use crate::{Trading, campaign, request, serve, serve_file};

/// Vendors 10 to 12 have consent for purposes 1 to 4, but the publisher bars purpose 4 to vendor 10.
const CONSENT: &str = "CQlH_MAQlH_MAAKABBENCWFoAPIAAEJAAAYgF5wAoAFAAYAvMADAAoAQgACAAoJABgAWABgA.IF5wAoAFAAaAvMAA";

fn user(id: &str) -> Value {
    json!({"user": {"id": id}})
}

fn capped(impressions: u32, seconds: u32) -> [Value; 2] {
    [
        campaign("capped", 2.0, json!({"cap": {"impressions": impressions, "seconds": seconds}})),
        campaign("all", 1.0, json!({})),
    ]
}

#[test]
fn segments_are_put_read_and_forgotten() {
    let server = serve(&[campaign("runners", 2.0, json!({"target": {"segment": ["run"]}}))], &[]);
    let id = "a} {b\r\n";
    for segments in [json!(["swim", "run"]), json!("swim, run"), json!({"segments": ["swim", "run"]})] {
        server.call("users/put", json!([id, segments]));
        assert_eq!(server.call("users/get", json!([id]))["segments"], json!(["swim", "run"]));
        assert_eq!([server.winner(user(id)), server.winner(user("bob"))], ["runners", ""]);
        assert_eq!([(); 2].map(|()| server.call("users/forget", json!([id]))), [true, false]);
        assert_eq!(server.winner(user(id)), "");
    }
    for arguments in
        [json!(["", ["a"]]), json!(["u".repeat(257), ["a"]]), json!(["u", ["a,b"]]), json!(["u", ["s".repeat(65_537)]])]
    {
        assert_eq!(http::post(server.private, "/users/put.json", arguments.to_string()).status, 400);
    }
}

#[test]
fn a_cap_counts_each_won_bid_once_and_for_its_user_only() {
    let server = serve(&capped(2, 3600), &[]);
    let seen = || server.call("users/get", json!(["ann"]))["impressions"]["capped"].as_i64().unwrap_or(0);
    server.notify(&server.bid(user("ann")).unwrap(), "lurl", "");
    for count in 1..=2 {
        let bid = server.bid(user("ann")).unwrap();
        assert_eq!(bid["cid"], "capped");
        assert_eq!(["nurl", "nurl", "burl"].map(|url| server.notify(&bid, url, "1")), [204; 3]);
        wait_until("the impression to count", || seen() == count);
    }
    assert_eq!(
        [server.winner(user("ann")), server.winner(user("bob")), server.winner(json!({}))],
        ["all", "capped", "all"]
    );
}

#[test]
fn one_request_with_many_impressions_does_not_pass_a_cap() {
    let server = serve(&capped(2, 3600), &[]);
    let imps = ["1", "2", "3"].map(|id| json!({"id": id, "banner": {"w": 300, "h": 250}}));
    let bids = server.bids(&request(json!({"imp": imps, "user": {"id": "ann"}})));
    assert_eq!(Vec::from_iter(bids.iter().map(|bid| &bid["cid"])), ["capped", "capped", "all"]);
}

#[test]
fn expired_impressions_leave_redis_and_segments_stay() {
    let redis = Redis::start();
    let server = serve(&capped(1, 1), &["--redis", &redis.url()]);
    assert_eq!(["ann", "bob"].map(|id| server.notify(&server.bid(user(id)).unwrap(), "nurl", "1")), [204; 2]);
    redis.cli(&["HSET", "bidloop:user:{ann}", "segments", "run"]);
    wait_until("both to be counted", || redis.cli(&["INFO", "commandstats"]).contains("cmdstat_hdel"));
    wait_until("the sweep", || redis.cli(&["EXISTS", "bidloop:user:{bob}", "bidloop:cap-expiries:1"]) == "0");
    wait_until("the segments to be alone", || redis.cli(&["HGETALL", "bidloop:user:{ann}"]) == "segments\nrun");
    assert_eq!(server.winner(user("ann")), "capped");
}

#[test]
fn a_user_whom_the_sweep_fails_to_prune_is_swept_later() {
    let redis = Redis::start();
    let expired = format!("\x01\x01\x01\x01{}\x06capped", "0".repeat(28));
    redis.cli(&["HSET", "bidloop:user:{ann}", "caps:1", &expired]);
    redis.cli(&["ZADD", "bidloop:cap-expiries:1", "1", "ann"]);
    redis.cli(&[
        "ACL",
        "SETUSER",
        "default",
        "resetkeys",
        "~bidloop:{money}:*",
        "~bidloop:ledger:*",
        "~bidloop:cap-expiries:*",
    ]);
    let _server = serve(&capped(1, 1), &["--redis", &redis.url()]);
    wait_until("the pruning to fail", || redis.cli(&["ACL", "LOG"]).contains("bidloop:user:{ann}"));
    redis.cli(&["ACL", "SETUSER", "default", "allkeys"]);
    wait_until("the sweep", || redis.cli(&["EXISTS", "bidloop:user:{ann}", "bidloop:cap-expiries:1"]) == "0");
}

#[test]
fn a_change_that_may_have_been_made_is_not_answered_as_busy() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port);
    let server = serve(&capped(1, 1), &["--redis", &proxy.redis_url()]);
    let put = || http::post(server.private, "/users/put.json", r#"["ann", ["run"]]"#).status;
    proxy.hold_replies(true);
    assert_eq!((put(), &*redis.cli(&["HGET", "bidloop:user:{ann}", "segments"])), (500, "run"));
    proxy.refuse(true);
    proxy.cut();
    wait_until("a change that was never sent to be refused as busy", || put() == 503);
}

#[test]
fn a_win_that_comes_while_redis_is_away_is_charged_and_capped_on_its_return() {
    let mut redis = Redis::start();
    let server = serve(&capped(1, 3600), &["--redis", &redis.url()]);
    let bid = server.bid(user("ann")).unwrap();
    redis.process.kill();
    assert_eq!(server.notify(&bid, "nurl", "1"), 204);
    redis.restart();
    wait_until("the cap to bind", || server.winner(user("ann")) == "all");
    assert_eq!(server.figure("capped", "spent_micros"), 1000);
}

#[test]
fn a_private_user_is_not_looked_up_stored_logged_or_put_into_a_url() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port);
    let server = serve(&capped(5, 3600), &["--redis", &proxy.redis_url()]);
    let win = |id: &str, signal: Value| {
        let bid = server.bid(crate::merged(user(id), signal)).unwrap();
        server.notify(&bid, "nurl", "1");
        bid
    };
    let url_length = |bid: &Value| bid["nurl"].as_str().unwrap().len();
    let (private, anonymous) = ("private-person".repeat(4), win("", json!({})));
    for signal in [
        json!({"regs": {"coppa": 1}}),
        json!({"regs": {"gdpr": 1}}),
        json!({"user": {"id": private, "consent": CONSENT}}),
        json!({"regs": {"us_privacy": "1YYN"}}),
        json!({"device": {"lmt": 1}}),
        json!({"device": {"dnt": 1}}),
    ] {
        let bid = win(&private, signal.clone());
        assert!(bid["cid"] == "all" && url_length(&bid) <= url_length(&anonymous) + 4, "{signal}");
        server.call("bidder/explain", json!([request(crate::merged(user(&private), signal))]));
    }
    assert_eq!(win("willing-person", json!({}))["cid"], "capped");
    assert!(proxy.requests().contains("willing-person") && !proxy.requests().contains("private-person"));

    let read = |name: &str| std::fs::read(server.folder.path().join("bidloop-data").join(name)).unwrap();
    let kept = String::from_utf8_lossy(&[read("events.db"), read("events.db-wal")].concat()).into_owned()
        + &server.process.log();
    assert!(kept.contains("capped-ad") && !kept.contains("-person"));
}

#[test]
fn a_user_who_consents_to_caps_but_not_to_segments_is_capped_under_an_extended_id() {
    let [capped, all] = capped(1, 3600);
    let runners = campaign("runners", 3.0, json!({"target": {"segment": ["run"]}}));
    let file = json!({"tcf": {"vendor": 10}, "eids": ["ids.example"], "campaigns": [runners, capped, all]});
    let server = serve_file(&file.to_string(), &[]);
    server.call("users/put", json!(["ids.example:ann", ["run"]]));
    let eids = json!([{"source": "ids.example", "uids": [{"id": "ann"}]}]);
    assert_eq!(server.winner(json!({"user": {"eids": eids}})), "runners");

    let in_europe = json!({"regs": {"gdpr": 1}, "user": {"eids": eids, "consent": CONSENT}});
    let bid = server.bid(in_europe.clone()).unwrap();
    assert_eq!(bid["cid"], "capped");
    server.notify(&bid, "nurl", "1");
    server.notify(&bid, "burl", "1");
    wait_until("the impression to count", || server.winner(in_europe.clone()) == "all");
}
