//! Clicks and conversions.

use serde_json::{Value, json};

use crate::support::{Bidloop, http, wait_until};
use crate::{Shared, Trading, campaign, request, serve, serve_file};

pub const KEY: &str = "--convert-key=the-key";
const LANDING: &str = "https://shop.example/?c=";

/// A campaign whose banner is only its click URL.
pub fn clickable(id: &str, changes: Value) -> Value {
    let mut campaign = campaign(id, 2.5, changes);
    campaign["creatives"][0]["adm"] = "{{click_url}}".into();
    campaign["creatives"][0]["landing"] = format!("{LANDING}{{{{click_id}}}}").into();
    campaign
}

fn token_in(markup: &str) -> &str {
    let (_, rest) = markup.split_once("/click?t=").unwrap();
    rest.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).next().unwrap()
}

pub fn token(bid: &Value) -> String {
    token_in(bid["adm"].as_str().unwrap()).into()
}

/// Where the click leads.
#[track_caller]
pub fn click(server: &Bidloop, token: &str) -> String {
    let reply = http::get(server.public, &format!("/click?t={token}"));
    assert_eq!(reply.status, 302, "{}", reply.text());
    reply.header("location").unwrap().into()
}

pub fn convert(server: &Bidloop, token: &str, rest: &str) -> u16 {
    http::get(server.public, &format!("/convert?click={token}&key=the-key{rest}")).status
}

/// Clicks, conversions and their value.
fn earned(server: &Bidloop) -> [i64; 3] {
    let total = &server.call("campaigns/report", json!([]))["total"];
    ["clicks", "conversions", "conversion_value_micros"].map(|key| total[key].as_i64().unwrap())
}

/// The same token with another signature.
fn forged(token: &str) -> String {
    let at = token.len() - 4;
    format!("{}{}{}", &token[..at], if &token[at..=at] == "A" { "B" } else { "A" }, &token[at + 1..])
}

#[test]
fn a_click_counts_once_for_each_bid_and_a_conversion_once_for_each_event() {
    let mut server = serve(&[clickable("c", json!({}))], &[KEY]);
    let [first, second] = [(); 2].map(|()| token(&server.bid(json!({})).unwrap()));
    for _ in 0..2 {
        assert_eq!(click(&server, &first), format!("{LANDING}{first}"));
        for rest in ["", "&event=a&value=19.99", "&event=b&value=0.01"] {
            assert_eq!(convert(&server, &first, rest), 200);
        }
        assert_eq!(earned(&server), [1, 3, 20_000_000]);
        server.restart();
        server.wait_until_ready();
    }
    let checked = http::Client::connect(server.public).unwrap().request("HEAD", &format!("/click?t={second}"), &[], "");
    assert_eq!(checked.unwrap().status, 302);
    let rehearsal = token(&server.bid(json!({"test": 1})).unwrap());
    click(&server, &rehearsal);
    assert_eq!(convert(&server, &rehearsal, "&value=5"), 200);
    assert_eq!(earned(&server), [1, 3, 20_000_000]);
    click(&server, &second);
    assert_eq!(earned(&server), [2, 3, 20_000_000]);
}

#[test]
fn a_click_token_names_no_user_reports_no_bill_and_leads_only_to_the_landing() {
    let mut capped = clickable("c", json!({"cap": {"impressions": 9, "seconds": 60}}));
    capped["creatives"][0]["landing"] = "https://shop.example/été".into();
    let server = serve(&[capped], &[KEY]);
    let bid_for = |user: &str| server.bid(json!({"id": user, "user": {"id": user}})).unwrap();
    let [bid, other] = [bid_for("u"), bid_for(&"u".repeat(60))];
    let token = token(&bid);
    assert!(crate::clicks::token(&other).len() <= token.len() + 2 && token.len() < 100, "{token}");
    assert!(other["burl"].as_str().unwrap().len() > bid["burl"].as_str().unwrap().len() + 100);

    for path in ["win", "bill", "loss", "vast"] {
        assert_eq!(http::get(server.public, &format!("/{path}?t={token}&price=1")).status, 403);
    }
    let (_, notice) = bid["burl"].as_str().unwrap().split_once("?t=").unwrap();
    for damaged in [notice.split('&').next().unwrap(), &token[..20], ""] {
        assert_eq!(http::get(server.public, &format!("/click?t={damaged}")).status, 404);
    }
    let elsewhere = format!("{}&url=https://other.example&landing=https://other.example", forged(&token));
    assert_eq!(click(&server, &elsewhere), "https://shop.example/%C3%A9t%C3%A9");
    assert_eq!(earned(&server), [0, 0, 0]);
    assert_eq!(server.figure("c", "spent_micros"), 0);
}

#[test]
fn a_conversion_without_the_key_or_with_a_bad_part_is_refused_with_its_cause() {
    let server = serve(&[clickable("c", json!({}))], &[KEY]);
    let token = token(&server.bid(json!({})).unwrap());
    for (query, status, cause) in [
        (format!("click={token}"), 401, "--convert-key"),
        (format!("click={token}&key=other"), 401, "--convert-key"),
        ("key=the-key&click=%7Bclick_id%7D".into(), 400, "`click`"),
        (format!("key=the-key&click={}", forged(&token)), 404, "no such click"),
        (format!("key=the-key&click={token}&value=19,99"), 400, "`value`"),
        (format!("key=the-key&click={token}&value=-1"), 400, "`value`"),
        (format!("key=the-key&click={token}&value=1e12"), 400, "`value`"),
        (format!("key=the-key&click={token}&event=%00"), 400, "`event`"),
        (format!("key=the-key&click={token}&event=%ff"), 400, "`event`"),
    ] {
        let ask = || Some(http::get(server.public, &format!("/convert?{query}"))).filter(|reply| reply.status != 503);
        let reply = crate::support::wait_for("an answer", ask);
        assert!(reply.status == status && reply.text().contains(cause), "{query}: {} {}", reply.status, reply.text());
    }
    assert_eq!(earned(&server), [0, 0, 0]);
    let closed = serve(&[], &[]);
    assert_eq!(convert(&closed, &token, ""), 403);
}

#[test]
fn a_click_redirects_and_a_stored_one_converts_after_its_key_has_gone() {
    let mut server = serve(&[clickable("c", json!({}))], &[KEY]);
    let [stored, unstored] = [(); 2].map(|()| token(&server.bid(json!({"site": {"domain": "a.example"}})).unwrap()));
    click(&server, &stored);
    assert_eq!(earned(&server), [1, 0, 0]);
    server.stop();
    // As some hours after the secret was changed.
    let data = server.folder.path().join("bidloop-data");
    std::fs::write(data.join("secret"), "another secret for tests only").unwrap();
    let ledger = rusqlite::Connection::open(data.join("events.db")).unwrap();
    ledger.execute("UPDATE ledger SET state = json_remove(state, '$.keys')", []).unwrap();
    drop(ledger);
    server.restart();
    server.wait_until_ready();

    assert_eq!(click(&server, &unstored), format!("{LANDING}{unstored}"));
    assert_eq!(convert(&server, &stored, "&value=3"), 200);
    assert_eq!(earned(&server), [1, 1, 3_000_000]);
    let row = &server.call("campaigns/report", json!([{"by": ["site"]}]))["rows"][0];
    assert_eq!((&row["site"], &row["conversions"]), (&json!("a.example"), &json!(1)));
}

#[test]
fn while_the_ledger_is_away_a_click_redirects_and_counts_later() {
    let mut shared = Shared::start();
    let server = shared.serve(&[clickable("c", json!({}))], &[KEY]);
    let token = token(&server.bid(json!({})).unwrap());
    shared.postgres.stop();
    server.wait_until_unready("PostgreSQL");
    assert_eq!(click(&server, &token), format!("{LANDING}{token}"));
    assert_eq!(convert(&server, &token, "&value=2"), 503);
    shared.postgres.restart();
    server.wait_until_ready();
    wait_until("the conversion to be taken", || convert(&server, &token, "&value=2") == 200);
    assert_eq!(earned(&server), [1, 1, 2_000_000]);
}

#[test]
fn vast_and_native_ads_are_clicked_like_banners_also_when_vast_is_served_by_url() {
    let landing = "https://shop.example/";
    let vast = "<VAST version=\"3.0\"><Ad><InLine><Creatives><Creative><Linear><Duration>00:00:15</Duration>\
                <VideoClicks><ClickThrough><![CDATA[{{click_url}}]]></ClickThrough></VideoClicks><MediaFiles>\
                <MediaFile type=\"video/mp4\">https://a.example/a.mp4</MediaFile></MediaFiles></Linear></Creative>\
                </Creatives></InLine></Ad></VAST>";
    let creatives = json!([
        {"id": "video", "video": {"w": 640, "h": 480}, "adm": vast, "landing": landing},
        {"id": "native", "native": {"title": "Shop", "link": "{{click_url}}"}, "landing": landing},
    ]);
    let native = json!({"ver": "1.2", "assets": [{"id": 1, "title": {"len": 90}}]}).to_string();
    let imps = json!([{"id": "1", "video": {"mimes": ["video/mp4"]}}, {"id": "2", "native": {"request": native}}]);
    for profile in [json!({}), json!({"vast_by_url": true})] {
        let server =
            serve_file(&crate::file_with(profile, &[campaign("c", 2.5, json!({"creatives": creatives}))]), &[]);
        for bid in server.bids(&request(json!({"imp": imps}))) {
            let fetch = || http::get(server.public, &crate::exchange::notice_path(&bid["nurl"], "")).text();
            let markup = bid["adm"].as_str().map_or_else(fetch, String::from);
            assert_eq!(click(&server, token_in(&markup)), landing);
        }
        let rows = &server.call("campaigns/report", json!([{"by": ["creative"]}]))["rows"];
        let clicks = Vec::from_iter(rows.as_array().unwrap().iter().map(|row| json!([row["creative"], row["clicks"]])));
        assert_eq!(clicks, [json!(["native", 1]), json!(["video", 1])]);
    }
}
