//! Why a campaign is not delivering, and the values that clash in an explanation.

use serde_json::{Value, json};

use crate::support::{Bidloop, http};
use crate::{Shared, Trading, budget_for, campaign, file, request, serve};

fn why(server: &Bidloop, id: &str) -> Value {
    server.call("campaigns/why", json!([id]))
}

fn from(country: &str) -> Value {
    json!({"device": {"geo": {"country": country}}})
}

#[test]
fn every_request_to_a_quiet_server_counts_under_its_reason_and_rivals_are_named() {
    let only = |countries: Value| json!({"target": {"country": countries}});
    let server =
        serve(&[campaign("dear", 3.0, only(json!(["CAN"]))), campaign("c", 2.0, only(json!(["USA", "CAN"])))], &[]);
    let idle = why(&server, "c");
    assert_eq!([&idle["sampled"], &idle["reasons"], &idle["since"]], [&json!(0), &json!({}), &Value::Null]);

    for country in ["DEU", "DEU", "DEU", "FRA", "CAN", "CAN", "USA"] {
        server.bid(from(country));
    }
    assert_eq!(http::post(server.public, "/bid", "not a request").status, 400);
    let found = why(&server, "c");
    assert_eq!([&found["sampled"], &found["would_bid"]], [7, 1]);
    assert_eq!(found["reasons"], json!({"country": 4, "outbid": 2}));
    assert_eq!(found["rivals"], json!([{"campaign": "dear", "count": 2}]));
    assert_eq!(found["details"][0]["wants"], r#"target.country: ["USA","CAN"]"#);
    assert_eq!(found["details"][0]["has"], json!([{"value": "DEU", "count": 3}, {"value": "FRA", "count": 1}]));

    // An edit shows at once, without new traffic. A rival that cannot bid is none.
    server.call("campaigns/update", json!(["c", {"target": {"country": ["USA", "CAN", "DEU"]}}]));
    server.call("campaigns/pause", json!(["dear"]));
    assert_eq!(why(&server, "c")["reasons"], json!({"country": 1}));
    assert_eq!(why(&server, "dear")["reasons"], json!({"country": 5, "paused": 2}));
}

#[test]
fn reasons_cover_segments_caps_and_money_and_asking_moves_none() {
    let campaigns = [
        campaign("runners", 9.0, json!({"target": {"segment": ["runners"]}})),
        campaign("capped", 8.0, json!({"cap": {"impressions": 1, "seconds": 600}})),
        campaign("paced", 7.0, json!({"budget": {"total": 1}, "end": "2100-01-01T00:00:00Z"})),
        budget_for(1),
    ];
    let server = serve(&campaigns, &[]);
    server.call("users/put", json!(["ann", ["runners"]]));
    assert_eq!(server.winner(json!({"user": {"id": "ann"}})), "runners");
    assert_eq!(server.notify(&server.bid(json!({"user": {"id": "bob"}})).unwrap(), "nurl", "8"), 204);
    let mut anonymous = 1;
    while let Some(bid) = server.bid(json!({})) {
        assert_eq!(server.notify(&bid, "nurl", &bid["price"].to_string()), 204);
        anonymous += 1;
    }

    let reasons = |id| why(&server, id)["reasons"].clone();
    assert_eq!(reasons("runners"), json!({"segment": 1, "no_user_id": anonymous}));
    assert_eq!(reasons("capped"), json!({"outbid": 1, "cap_reached": 1, "no_user_id": anonymous}));
    assert_eq!(reasons("paced"), json!({"pacing": anonymous + 2}));
    assert_eq!(reasons("c"), json!({"budget_spent": anonymous + 2}));
    assert_eq!(server.metric("bidloop_bids_total"), f64::from(anonymous + 1));
    assert!(!why(&server, "runners").to_string().contains("bob"));

    server.call("users/forget", json!(["bob"]));
    assert_eq!(why(&server, "runners")["sampled"], 0);
}

#[test]
fn a_sampled_request_is_judged_for_the_exchange_that_sent_it() {
    let keys = ["--bid-key=north=the-key-of-the-north", "--bid-key=south=the-key-of-the-south"];
    let server = serve(&[campaign("c", 2.0, json!({"target": {"exchange": ["north"]}}))], &keys);
    for name in ["north", "south", "south"] {
        http::post(server.public, &format!("/bid?key=the-key-of-the-{name}"), request(json!({})).to_string());
    }
    assert_eq!(why(&server, "c")["details"][0]["has"], json!([{"value": "south", "count": 2}]));
}

#[test]
fn a_campaign_is_on_course_if_its_recent_rate_would_spend_its_budget() {
    let end = crate::support::time::format_rfc3339(crate::support::time::now_ms() + 3_600_000);
    let flight = |id, cpm, total| campaign(id, cpm, json!({"budget": {"total": total, "pacing": "asap"}, "end": end}));
    let server = serve(&[flight("busy", 1000.0, 5), flight("idle", 1.0, 5)], &[]);
    assert_eq!(server.notify(&server.bid(json!({})).unwrap(), "nurl", "1000"), 204);

    // Both campaigns are made ten minutes older.
    let database = rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap();
    database.execute("UPDATE changes SET time = time - 600000", []).unwrap();
    let busy = &why(&server, "busy")["delivery"];
    assert_eq!([&busy["on_course"], &busy["period"]], [&json!(true), &json!("flight")], "{busy}");
    assert_eq!([&busy["spent_micros"], &busy["projected_micros"]], [1_000_000, 5_000_000]);
    let idle = &why(&server, "idle")["delivery"];
    assert_eq!(idle["on_course"], false);
    assert_eq!(idle["summary"], "At its recent rate it will spend 0% of the flight's budget.");
    server.call("campaigns/pause", json!(["busy"]));
    assert_eq!(why(&server, "busy")["delivery"]["on_course"], false);
}

#[test]
fn each_instance_has_its_own_sample_and_all_know_the_spend() {
    let shared = Shared::start();
    let campaigns = [campaign("c", 2.0, json!({"budget": {"daily": 10, "pacing": "asap"}}))];
    let [first, second] = [(); 2].map(|()| shared.serve(&campaigns, &[]));
    assert_eq!(first.notify(&first.bid(json!({})).unwrap(), "nurl", "2"), 204);
    for (server, sampled) in [(&first, 1), (&second, 0)] {
        let found = why(server, "c");
        assert_eq!([&found["sampled"], &found["delivery"]["spent_micros"]], [sampled, 2000], "{found}");
    }
}

#[test]
fn an_explanation_gives_the_currency_and_the_values_that_clash() {
    let banner = |w, attr: Value| json!({"creatives": [{"id": "a", "banner": {"w": w, "h": 250}, "attr": attr, "adm": "<b>A</b>"}]});
    let campaigns = [
        campaign("first", 9.0, json!({})),
        campaign("outbid", 8.0, json!({})),
        campaign("floor", 1.5, json!({})),
        campaign("size", 7.0, banner(970, json!([]))),
        campaign("blocked_attribute", 7.0, banner(300, json!([6]))),
        campaign("region", 7.0, json!({"target": {"region": ["TX"]}})),
        campaign("site", 7.0, json!({"exclude": {"site": {"file": "sites.csv"}}})),
        campaign("blocked_advertiser", 7.0, json!({"adomain": ["b.example"]})),
    ];
    let server =
        Bidloop::start(&[("campaigns.json", &file(&campaigns)), ("sites.csv", "news.example\nz.example")], &[]);
    server.wait_until_ready();
    let imp = json!({"id": "1", "bidfloor": 2, "bidfloorcur": "EUR", "banner": {"w": 300, "h": 250, "battr": [6, 7]}});
    let request = request(json!({"imp": [imp], "site": {"domain": "news.example"}, "badv": ["b.example"]}));
    let explained = server.call("bidder/explain", json!([request]));
    assert_eq!(explained["currency"], "USD");
    let verdict = |id| explained["campaigns"].as_array().unwrap().iter().find(|verdict| verdict["id"] == id).unwrap();
    for (reason, wants, has) in [
        ("floor", "cpm: 1.5 USD", "floor 2 EUR"),
        ("size", "970x250", "300x250"),
        ("blocked_attribute", "attr 6", "banner.battr: [6,7]"),
        ("region", r#"target.region: ["TX"]"#, "(none)"),
        ("site", "exclude.site: [news.example, z.example]", "news.example"),
        ("blocked_advertiser", r#"adomain: ["b.example"]"#, r#"badv: ["b.example"]"#),
    ] {
        for verdict in [verdict(reason), &verdict(reason)["markets"][0]] {
            assert_eq!([&verdict["reason"], &verdict["wants"], &verdict["has"]], [reason, wants, has]);
        }
    }
    assert_eq!([&verdict("outbid")["reason"], &verdict("outbid")["rival"]], ["outbid", "first"]);
}

#[test]
fn a_person_with_curl_reads_why_a_request_is_bad_and_an_exchange_gets_no_body() {
    let server = serve(&[], &[]);
    let mut client = http::Client::connect(server.public).unwrap();
    for (agent, is_shown) in [("curl/8.5.0", true), ("Wget/1.21", true), ("Go-http-client/1.1", false)] {
        let reply = client.request("POST", "/bid", &[("user-agent", agent)], r#"{"id": "r"}"#).unwrap();
        let cause = reply.header("x-bidloop-error").unwrap();
        assert!(reply.status == 400 && cause.contains("imp"), "{cause}");
        assert_eq!(reply.text().trim_end(), if is_shown { cause } else { "" });
    }
}
