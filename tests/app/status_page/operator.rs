//! The server's view: the diagram, the charts, rejections and Explain.

use serde_json::{Value, json};

use super::{assert_fits_a_phone, campaign, file_of, start, starts_above_zero};
use crate::browser::Browser;
use crate::support::http;
use crate::{CAMPAIGNS, REQUEST, assert_says, simulate};

#[test]
fn every_arrow_of_the_diagram_moves_with_live_traffic() {
    let server = start(CAMPAIGNS, &[]);
    let browser = Browser::open_view(server.private, "#server");
    browser.wait_for_text("#traffic", "0/s");

    let exchange = simulate(&server, &["--requests", "100000", "--rate", "200"]);
    for tile in 1..=3 {
        browser.wait_for(&format!("#traffic > :nth-child({tile}) .figure"), starts_above_zero);
    }
    for figure in
        ["#workers", "#business", "#redis-io", "#dispatching", "#commanding", "#pipelining", "#recording", "#settling"]
    {
        browser.wait_for(figure, starts_above_zero);
    }
    for figure in ["#accepting", "#batching", "#committing"] {
        browser.wait_for(figure, |text| {
            server.call("log/write", json!([{"unit": "u", "field": "f", "value": 1}]));
            starts_above_zero(text)
        });
    }
    browser.wait_for("#latency-legend", |text| text.contains("s") && !text.contains('–'));
    browser.wait_for_text("#reasons", "No creative has a size on offer.");
    assert_eq!(browser.evaluate("document.querySelector('#rate-chart path[data-tone]').getBBox().height > 0"), true);
    drop(exchange);
    browser.wait_for("#traffic > :first-child .figure", |text| text == "0/s");
    assert_fits_a_phone(&browser);
    assert_eq!(browser.errors(), Vec::<Value>::new());
}

#[test]
fn rejected_requests_and_notices_are_shown_by_cause_and_exchange() {
    let server = start(CAMPAIGNS, &["--bid-key", "adx=0123456789abcdef"]);
    let browser = Browser::open_view(server.private, "#server");
    browser.wait_for_text("#health", "Live");
    browser.wait_for("#health", |word| {
        http::post(server.public, "/bid?key=wrong", REQUEST);
        http::post(server.public, "/bid?key=0123456789abcdef", "{");
        http::get(server.public, "/win?t=forged");
        word == "Impaired"
    });
    assert_says(&browser.text("#trouble"), &["being rejected"]);
    browser.wait_for("#rejections b", |names| {
        let has = |what, from| names.lines().any(|name| name.starts_with(what) && name.ends_with(from));
        has("request", "from adx") && has("request", "from unknown") && has("notice", "from unknown")
    });
    assert_says(&browser.text("#rejections :nth-child(3):is(span)"), &["key"]);
}

#[test]
fn explain_names_the_currency_and_the_values_and_withdraws_a_stale_verdict() {
    let elsewhere = campaign("kiwi", json!({"target": {"country": ["NZL"]}}));
    let server = start(&file_of([campaign("shoes", json!({})), elsewhere]), &[]);
    let browser = Browser::open_view(server.private, "#server");
    browser.click("#example");
    browser.wait_for_text("#winners", "shoes bids a CPM of $2.00 on impression 1 with shoes.");
    assert_says(&browser.text("#verdicts"), &["NZL", "USA"]);

    browser.tab_to("#request");
    browser.press(&["x"]);
    assert_eq!(browser.text("#explanation"), "");
    browser.click("#explain .main");
    browser.wait_for("#explain-fault", |text| !text.is_empty());
    browser.type_into("#request", &REQUEST.replace("300", "301").replace([' ', '\n'], ""));
    assert_eq!(browser.text("#explain-fault"), "");
    browser.click("#explain .main");
    browser.wait_for_text("#winners", "No bid.");
    assert_says(&browser.text("#verdicts"), &["No creative has a size on offer.", "301"]);
}

#[test]
fn explain_judges_a_request_as_sent_by_the_chosen_exchange() {
    let campaigns = file_of([campaign("shoes", json!({"target": {"exchange": ["west"]}}))]);
    let server = start(&campaigns, &["--bid-key=east=0123456789abcdef,west=fedcba9876543210"]);
    let browser = Browser::open_view(server.private, "#server");
    browser.wait_for_text("#explain-from", "east");
    browser.click("#example");
    browser.wait_for_text("#winners", "No bid.");
    browser.choose("#explain-exchange", "west");
    assert_eq!(browser.text("#explanation"), "");
    browser.click("#explain .main");
    browser.wait_for_text("#winners", "shoes bids");
    assert!(!http::get(server.private, "/status/instance/about.json").text().contains("0123"));
}
