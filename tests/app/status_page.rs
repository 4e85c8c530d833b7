//! The status page, in a real browser.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::{Bidloop, Redis, http};
use crate::{CAMPAIGNS, REQUEST, assert_says, simulate};

fn campaign_file(ids: impl IntoIterator<Item = String>) -> String {
    let campaigns = Value::from_iter(ids.into_iter().map(|id| {
        json!({
            "id": id, "adomain": ["a.example"], "cpm": 2, "budget": {"total": 10},
            "creatives": [{"id": id, "banner": {"w": 300, "h": 250}, "adm": "ad"}],
        })
    }));
    json!({"campaigns": campaigns}).to_string()
}

fn start(campaigns: &str, flags: &[&str]) -> Bidloop {
    let server = Bidloop::start(&[("campaigns.json", campaigns)], flags);
    server.wait_until_ready();
    server
}

fn starts_above_zero(text: &str) -> bool {
    text.starts_with(|first| ('1'..='9').contains(&first))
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
fn it_shows_live_traffic_and_spend_and_fits_a_phone() {
    let server = start(CAMPAIGNS, &[]);
    let browser = Browser::open(server.private);
    browser.wait_for_text("#requests", "0 a second");
    assert_says(&browser.text("#reasons-empty"), &["bidloop simulate"]);

    let exchange = simulate(&server, &["--requests", "100000", "--rate", "200"]);
    for figure in ["#requests", "#bids", "#notices", "#dispatching", "#pipelining span", "#committing span"] {
        browser.wait_for(figure, starts_above_zero);
    }
    browser.wait_for("#latency-legend", |text| text.contains("s") && !text.contains('–'));
    browser.wait_for("#campaigns tr:last-child .number", starts_above_zero);
    browser.wait_for_text("#reasons", "No creative has a size on offer.");
    assert_eq!(browser.evaluate("document.querySelector('#rate-chart path[data-tone]').getBBox().height > 0"), true);
    drop(exchange);
    browser.wait_for("#requests", |text| text == "0 a second");

    let phone = json!({"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": true});
    browser.command("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": phone}));
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);
    assert_eq!(browser.errors(), Vec::<Value>::new());
}

#[test]
fn it_pauses_resumes_and_explains_and_campaign_text_stays_text() {
    const ID: &str = "<img/src=x><b>&amp;'\"";
    let server = start(&campaign_file([ID.into()]), &[]);
    let browser = Browser::open(server.private);
    browser.wait_for("#campaigns b", |text| text == ID);
    browser.click("#example");
    browser.wait_for_text("#winners", &format!("{ID} bids a CPM of 2.00 on impression 1 with {ID}."));

    browser.click("#campaigns button");
    browser.wait_for_text("#campaigns .badge", "paused");
    assert_eq!(server.call("campaigns/spend", json!([ID]))["paused"], true);
    browser.click("#explain .main");
    browser.wait_for_text("#verdicts", "The campaign is paused.");
    assert_eq!(browser.text("#winners, #verdicts b, #campaigns button"), format!("Resume\nNo bid.\n{ID}"));

    browser.click("#campaigns button");
    browser.wait_for_text("#campaigns .badge", "active");
    assert_eq!(server.call("campaigns/spend", json!([ID]))["paused"], false);
    browser.type_into("#request", &REQUEST.replace("300", "301").replace([' ', '\n'], ""));
    browser.click("#explain .main");
    browser.wait_for_text("#verdicts", "No creative has a size on offer.");
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0);
    assert_eq!(browser.errors(), Vec::<Value>::new());

    browser.type_into("#request", "{");
    browser.click("#explain .main");
    browser.wait_for("#explain-fault", |text| !text.is_empty());
    assert_eq!(browser.text("#explanation"), "");
}

#[test]
fn it_pages_and_searches_many_campaigns() {
    let server = start(&campaign_file((0..2000).map(|number| format!("c{number:04}"))), &[]);
    let browser = Browser::open(server.private);
    browser.wait_for_text("#campaigns-pager", "1–10 of 2,000");
    let first_page = browser.text("#campaigns b");
    assert_eq!(first_page.lines().count(), 10);
    browser.click("#campaigns-pager [aria-label='Next page']");
    browser.wait_for_text("#campaigns-pager", "11–20 of 2,000");
    assert!(browser.text("#campaigns b").lines().all(|id| !first_page.contains(id)));
    browser.type_into("#campaigns-pager input", "1999");
    browser.wait_for("#campaigns b", |text| text == "c1999");
    browser.type_into("#campaigns-pager input", "absent");
    browser.wait_for_text("#campaigns-empty", "“absent”");
}

#[test]
fn it_asks_for_the_token_and_remembers_it() {
    let server = start(CAMPAIGNS, &["--private-token", "open-sesame-0123456789"]);
    let browser = Browser::open(server.private);
    browser.wait_for_text("#sign-in", "--private-token");
    assert_eq!(browser.text("main, #wrong-token"), "");
    browser.type_into("#token", "wrong’\n");
    browser.wait_for_text("#wrong-token", "not the token");
    browser.type_into("#token", "open-sesame-0123456789\n");
    browser.wait_for_text("#campaigns", "shoes");
    browser.command("refresh", json!({}));
    browser.wait_for_text("#campaigns", "shoes");
    browser.click("[aria-label='Pause shoes']");
    browser.wait_for_text("#campaigns", "paused");
}

#[test]
fn it_says_when_redis_or_the_server_is_gone_and_recovers() {
    let mut redis = Redis::start();
    let mut server = Bidloop::start(&[], &["--redis", &redis.url()]);
    let browser = Browser::open(server.private);
    browser.wait_for_text("#campaigns-empty", "bidloop init");
    browser.wait_for_text("#health", "Live");
    redis.process.kill();
    browser.wait_for_text("#trouble", "Redis");
    server.process.kill();
    browser.wait_for_text("#trouble", "The server is not answering. These figures are old");
    redis.restart();
    server.restart();
    browser.wait_for_text("#health", "Live");
    assert_eq!(browser.text("#trouble"), "");
}

#[test]
#[cfg(feature = "postgres")]
fn it_says_when_rows_are_refused() {
    let mut postgres = crate::support::postgres::Postgres::start();
    let server = start(CAMPAIGNS, &["--database", &postgres.url(), "--journal-limit", "1"]);
    postgres.stop();
    let browser = Browser::open(server.private);
    browser.wait_for_text("#health", "Live");
    let call = json!([{"unit": "u", "field": "f", "value": "x".repeat(50_000)}]).to_string();
    assert!((0..100).any(|_| http::post(server.private, "/log/write.json", &*call).status == 503));
    browser.wait_for_text("#trouble", "Rows are being refused");
    assert_eq!(browser.text("#health"), "Impaired");
}
