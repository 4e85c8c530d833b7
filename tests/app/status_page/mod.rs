//! The status page, in a real browser.

mod buyer;
mod operator;
mod troubles;

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::{Bidloop, http, wait_for};
use crate::{CAMPAIGNS, REQUEST, assert_says};

/// A campaign that bids on [`REQUEST`], with `keys` in place of the usual ones.
fn campaign(id: &str, keys: Value) -> Value {
    let mut campaign = json!({
        "id": id, "adomain": ["a.example"], "cpm": 2, "budget": {"total": 10, "pacing": "asap"},
        "creatives": [{"id": id, "banner": {"w": 300, "h": 250}, "adm": "ad"}],
    });
    campaign.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    campaign
}

fn file_of(campaigns: impl IntoIterator<Item = Value>) -> String {
    json!({"campaigns": Value::from_iter(campaigns)}).to_string()
}

fn start(campaigns: &str, flags: &[&str]) -> Bidloop {
    let server = Bidloop::start(&[("campaigns.json", campaigns)], flags);
    server.wait_until_ready();
    server
}

/// Gets a bid on [`REQUEST`], as if that came from `site`.
fn bid(server: &Bidloop, site: &str) -> Value {
    let mut request: Value = serde_json::from_str(REQUEST).unwrap();
    request["site"] = json!({"domain": site});
    request["tmax"] = json!(5000);
    let ask = || Some(http::post(server.public, "/bid", request.to_string())).filter(|answer| answer.status == 200);
    wait_for("a bid", ask).json()["seatbid"][0]["bid"][0].take()
}

/// Buys one impression on `site` at this CPM.
fn win(server: &Bidloop, site: &str, cpm: &str) {
    let url = bid(server, site)["nurl"].as_str().unwrap().replace("${AUCTION_PRICE}", cpm);
    let path = url.strip_prefix(&format!("http://{}", server.public)).unwrap();
    assert!(http::get(server.public, path).status < 300);
}

fn starts_above_zero(text: &str) -> bool {
    text.starts_with(|first| ('1'..='9').contains(&first))
}

#[track_caller]
fn assert_fits_a_phone(browser: &Browser) {
    browser.become_a_phone();
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);
}

#[test]
fn the_page_may_load_nothing_from_elsewhere() {
    let server = Bidloop::start(&[], &[]);
    let page = http::get(server.private, "/");
    let policy = page.header("content-security-policy").unwrap();
    assert_says(policy, &["default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for"]);
    assert!(!policy.contains("unsafe") && !policy.contains(['*', ':']), "{policy}");
    assert_eq!(http::get(server.private, "/status/files/absent.js").status, 404);
}

#[test]
fn it_asks_for_the_token_and_remembers_it() {
    let server = start(CAMPAIGNS, &["--private-token", "open-sesame-0123456789"]);
    assert_eq!(http::get(server.private, "/status/instance/about.json").status, 401);
    let browser = Browser::open(server.private);
    browser.wait_for_text("#sign-in", "--private-token");
    assert_eq!(browser.text("main, #wrong-token"), "");
    browser.type_into("#token", "wrong’\n");
    browser.wait_for_text("#wrong-token", "not the token");
    browser.type_into("#token", "open-sesame-0123456789\n");
    browser.wait_for_text("#campaign-rows", "shoes");
    browser.command("refresh", json!({}));
    browser.click("#campaign-rows button");
    browser.wait_for_text("#campaign-rows .badge", "paused");
}

#[test]
fn the_idle_page_says_what_this_is_and_labels_wins_and_held_money() {
    let server = start(&file_of([campaign("shoes", json!({}))]), &[]);
    let browser = Browser::open(server.private);
    browser.wait_for_text("#welcome", &format!("http://{}/bid", server.public));
    assert_says(&browser.text("#welcome"), &["buys ads", "curl -d @request.json", "bidloop simulate"]);
    browser.wait_for_text("#campaigns-table", "Wins in all");
    assert_fits_a_phone(&browser);

    bid(&server, "news.example");
    browser.wait_for("#welcome", str::is_empty);
    browser.wait_for("#campaign-rows .held", |text| text.starts_with('$') && text.ends_with(" held"));
    assert_says(&browser.text("#campaigns-key"), &["set aside for bids that may yet win"]);
}

#[test]
fn what_users_wrote_stays_text_in_every_view() {
    const TEXT: &str = "<img/src=x><b>&amp;'\"#?%+";
    let keys = json!({"name": TEXT, "advertiser": TEXT, "note": TEXT});
    let server = start(&file_of([campaign(TEXT, keys)]), &[]);
    win(&server, "<img/src=x>", "2");
    let browser = Browser::open(server.private);
    browser.wait_for("#campaign-rows a", |text| text == TEXT);
    browser.click("#campaign-rows a");
    browser.wait_for("#campaign-name", |text| text == TEXT);
    browser.wait_for_text("#top-creatives", TEXT);
    browser.click("#creatives-report");
    browser.wait_for_text("#report", TEXT);
    browser.click("nav [href='#server']");
    browser.click("#example");
    browser.wait_for_text("#winners", TEXT);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0);
    assert_eq!(browser.errors(), Vec::<Value>::new());
}
