//! Segments and privacy.

use serde_json::{Value, json};

use crate::caps::{capped, user};
use crate::support::proxy::Proxy;
use crate::support::{Redis, http, wait_until};
use crate::{Trading, campaign, request, serve, serve_file};

/// Vendors 10 to 12 have consent for purposes 1 to 4, but the publisher bars purpose 4 to vendor 10.
const CONSENT: &str = "CQlH_MAQlH_MAAKABBENCWFoAPIAAEJAAAYgF5wAoAFAAYAvMADAAoAQgACAAoJABgAWABgA.IF5wAoAFAAaAvMAA";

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
