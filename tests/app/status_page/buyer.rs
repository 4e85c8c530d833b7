//! The list of campaigns, a campaign's own view, and reports.

use serde_json::{Value, json};

use super::{assert_fits_a_phone, bid, campaign, file_of, start, win};
use crate::assert_says;
use crate::browser::{Browser, ENTER, ESCAPE};
use crate::support::time::{DAY_MS, format_rfc3339, now_ms};
use crate::support::wait_until;

const NAMES: &str = "#campaign-rows a";

#[test]
fn the_list_is_searched_sorted_and_filtered_over_all_campaigns() {
    let mut campaigns =
        Vec::from_iter((0..2000).map(|n| campaign(&format!("c{n:04}"), json!({"target": {"country": ["NZL"]}}))));
    campaigns.push(campaign("last1", json!({"name": "Nike Spring", "cpm": 1.5})));
    campaigns.push(campaign("last2", json!({"name": "Été à Zürich", "advertiser": "Straße AG", "cpm": 1})));
    let server = start(&file_of(campaigns), &[]);
    win(&server, "news.example", "1");
    server.call("campaigns/pause", json!(["c1500"]));
    let browser = Browser::open(server.private);
    browser.wait_for_text("#campaigns-pager", "1–20 of 2,002");
    browser.click("#campaigns-pager [aria-label='Next page']");
    browser.wait_for(NAMES, |names| names.starts_with("c0020\n") && names.lines().count() == 20);

    for (column, first) in
        [("spent", "Nike Spring"), ("cpm", "c0000"), ("cpm", "Été à Zürich"), ("wins", "Nike Spring")]
    {
        browser.click(&format!("th [value={column}]"));
        browser.wait_for(NAMES, |names| names.starts_with(first));
    }
    browser.click("th [value=name]");
    browser.wait_for(NAMES, |names| names.starts_with("c0000"));
    browser.click("th [value=name]");
    browser.wait_for(NAMES, |names| names.starts_with("Nike Spring\nÉté à Zürich\nc1999"));

    browser.choose("#state-filter", "paused");
    browser.wait_for(NAMES, |names| names == "c1500");
    browser.choose("#state-filter", "Any state");
    let searches = [
        ("nike", "Nike Spring"),
        ("zurich", "Été à Zürich"),
        ("C1999", "c1999"),
        ("STRASSE ete", "Été à Zürich"),
        ("spring  NÍKE", "Nike Spring"),
        ("Zu\u{308}rich", "Été à Zürich"),
    ];
    for (typed, found) in searches {
        browser.type_into("#campaigns-pager input", typed);
        browser.wait_for(NAMES, |names| names == found);
    }
    browser.type_into("#campaigns-pager input", "absent");
    browser.wait_for_text("#campaigns-empty", "“absent”");
}

#[test]
fn a_double_click_or_a_key_struck_twice_pauses_one_campaign_once() {
    let server = start(&file_of(["a", "b"].map(|id| campaign(id, json!({})))), &[]);
    let browser = Browser::open(server.private);
    // In this order, the first click brings another campaign's button under the pointer.
    browser.click("th [value=state]");
    browser.double_click("[aria-label='Pause a']");
    browser.wait_for_text("#campaign-rows .outcome", "Paused.");
    browser.wait_for("#campaign-rows [aria-disabled=true]", str::is_empty);
    browser.tab_to("[aria-label='Resume a']");
    browser.press(&[ENTER, ENTER]);
    browser.wait_for_text("#campaign-rows .outcome", "Resumed.");
    browser.wait_for("#campaign-rows [aria-disabled=true]", str::is_empty);

    let history = server.call("campaigns/history", json!([]));
    let calls = history["changes"].as_array().unwrap().iter().filter(|change| change["source"] == "call");
    let calls = Value::from_iter(calls.map(|change| json!([change["campaign"], change["change"]])));
    assert_eq!(calls, json!([["a", "resumed"], ["a", "paused"]]));
}

#[test]
fn a_campaigns_view_has_its_spend_against_its_plan_its_sites_and_its_reasons() {
    let midnight_ms = now_ms() / DAY_MS * DAY_MS;
    let flight = json!({
        "cpm": 900, "budget": {"total": 200, "daily": 50, "pacing": "asap"},
        "start": format_rfc3339(midnight_ms - 2 * DAY_MS), "end": format_rfc3339(midnight_ms + 8 * DAY_MS),
    });
    let idle = campaign("idle", json!({"target": {"country": ["NZL"]}}));
    let server = start(&file_of([campaign("shoes", flight), idle, campaign("cheap", json!({}))]), &[]);
    win(&server, "small.example", "250");
    win(&server, "large.example", "500");
    wait_until("a sample", || {
        let is_sampled = server.call("campaigns/why", json!(["cheap"]))["reasons"]["outbid"].as_u64() > Some(0);
        is_sampled || bid(&server, "other.example").is_null()
    });

    let browser = Browser::open_view(server.private, "#campaign?id=shoes");
    browser.wait_for_text("#campaign-tiles", "$0.75");
    browser.click("summary");
    browser.wait_for_text("#days-table", "$20.00\t$0.75\t2");
    assert_eq!(
        browser.text("#days-table").matches("$20.00").count(),
        10,
        "a tenth of the total on each day of the flight"
    );
    assert_eq!(browser.text("#days .columns .planned").split('\n').count(), 10);
    browser.wait_for_text("#top-sites", "large.example\t1\t$0.50\t0\t0\nsmall.example\t1\t$0.25");
    browser.wait_for_text("#top-creatives", "shoes\t2\t$0.75");
    browser.wait_for_text("#campaign-tiles", "0 conversions, worth $0.00");
    assert_says(&browser.text("#held"), &["is set aside", "free again"]);
    assert_fits_a_phone(&browser);

    browser.evaluate("location.hash = '#campaign?id=idle'");
    browser.wait_for_text("#why", "NZL");
    browser.wait_for_text("#top-sites", "nothing to report");
    browser.evaluate("location.hash = '#campaign?id=cheap'");
    browser.wait_for_text("#why", "Outbid by\nshoes");
    assert_eq!(browser.errors(), Vec::<Value>::new());
    browser.evaluate("location.hash = '#campaign?id=shoez'");
    browser.wait_for_text("#campaign-fault", "no campaign");
    assert_eq!(browser.text("#campaign-parts, #trouble"), "");
}

#[test]
fn bid_and_budget_change_only_once_confirmed_and_by_keyboard_alone() {
    let server = start(&file_of([campaign("shoes", json!({}))]), &[]);
    let stored = || server.call("campaigns/get", json!(["shoes"]));
    let browser = Browser::open(server.private);
    browser.wait_for_text(NAMES, "shoes");
    browser.tab_to(NAMES);
    browser.press(&[ENTER]);
    browser.wait_for_text("#campaign-name", "shoes");
    browser.tab_to("#edit-cpm");
    browser.press(&["2", "0", ".", "1", "5", ENTER]);
    browser.wait_for_text("#changes", "$2.00 → $20.15\nThat is 10 times as much.");
    browser.press(&[ESCAPE]);
    browser.wait_for("#confirmation", str::is_empty);
    assert_eq!(stored()["cpm"], 2);

    // Another buyer's change of the total is shown here, and not undone.
    server.call("campaigns/update", json!(["shoes", {"budget": {"total": 30}}]));
    browser.wait_for_text("#campaign-tiles", "of $30.00");
    browser.tab_to("#edit-daily");
    browser.press(&["5", ENTER]);
    browser.wait_for_text("#changes", "no limit → $5.00");
    browser.tab_to("#confirm");
    browser.press(&[ENTER]);
    browser.wait_for_text("#edit-outcome", "Saved.");
    assert_eq!(stored()["cpm"], 20.15);
    assert_eq!(stored()["budget"], json!({"total": 30, "daily": 5, "pacing": "asap"}));
    browser.wait_for_text("#history", "cpm: 2 → 20.15");

    browser.type_into("#edit-total", "1,500\n");
    browser.wait_for_text("#edit-outcome", "Total budget: write digits");
    browser.type_into("#edit-total", "30");
    browser.type_into("#edit-cpm", "0\n");
    browser.click("#confirm");
    browser.wait_for("#edit-outcome", |text| text.starts_with("Not saved.") && text.contains("cpm"));
    assert_eq!(stored()["cpm"], 20.15);
}

#[test]
fn a_report_is_shown_and_downloaded_by_the_chosen_dimensions() {
    let server = start(&file_of([campaign("shoes", json!({"cpm": 500}))]), &[]);
    win(&server, "news.example", "250");
    win(&server, "news.example", "500");
    let browser = Browser::open_view(server.private, "#reports?from=2020-01-01");
    browser.wait_for_text("#report tfoot", "$0.75");
    browser.click("#report-by [value=day]");
    browser.click("#report-by [value=site]");
    browser.wait_for_text("#report tbody", "shoes\tnews.example\t2\t$0.75\t$375.00");
    browser.command("refresh", json!({}));
    browser.wait_for_text("#report tbody", "shoes\tnews.example");

    browser.click("#download");
    let file = browser.download("bidloop-campaign-site-2020-01-01.csv");
    assert_eq!(file, server.call("campaigns/csv", json!([{"by": ["campaign", "site"]}])));
    assert_says(&file, &["shoes,news.example"]);
    assert_fits_a_phone(&browser);
    assert_eq!(browser.errors(), Vec::<Value>::new());

    browser.type_into("#report-campaign", "shoez\n");
    browser.wait_for_text("#report-fault", "did you mean \"shoes\"?");
    assert_eq!(browser.text("#report"), "");
}
