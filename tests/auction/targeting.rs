//! Targeting by place, site, time and device, as people and exchanges spell them; and rotation by weight.

use std::collections::BTreeMap;

use bidloop::bidder::auction::Auction;
use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::fixtures::*;

#[track_caller]
fn expect(rows: Value) {
    expect_outcomes(&campaign(json!({})), &request(json!({})), rows);
}

#[test]
fn a_place_matches_however_the_exchange_spells_it() {
    expect(json!([
        [{"target.region": "TX"}, {"device.geo.region": "tx"}, "bid"],
        [{"target.region": "TX"}, {"device.geo.region": "US-TX"}, "bid"],
        [{"target.region": "TX"}, {}, "region"],
        [{"target.region": "US-WA"}, {"device.geo.region": "WA"}, "bid"],
        [{"target.region": "US-WA"}, {"device.geo": {"country": "AUS", "region": "WA"}}, "region"],
        [{"exclude.city": "San Antonio"}, {"device.geo.city": "SAN ANTONIO"}, "city"],
        [{"target.metro": 501}, {"device.geo.metro": 501}, "bid"],
        [{"target.zip": "02134"}, {"device.geo.zip": "02134-1234"}, "bid"],
        [{"target.zip": "02134"}, {"device.geo.zip": "02135"}, "zip"],
    ]));
}

#[test]
fn sites_and_apps_stand_in_one_list() {
    let sites = json!({"target.site": [
        "news.example", "com.Acme.Game", "https://apps.apple.com/us/app/acme/id123456?mt=8",
        "https://play.google.com/store/apps/details?id=com.acme.maps&hl=en",
    ]});
    let app = |bundle| json!({"site": "REMOVE", "app.bundle": bundle});
    expect(json!([
        [sites, {}, "bid"], [sites, {"site.domain": "other.example"}, "site"],
        [sites, app("com.acme.game"), "bid"], [sites, app("123456"), "bid"], [sites, app("com.acme.maps"), "bid"],
        [sites, app("com.fake.news.example"), "site"],
        [{"target.site": "example"}, {}, "site"],
        [{"exclude.site": "com.acme.game"}, {"app.bundle": "com.acme.game"}, "site"],
    ]));
}

#[test]
fn a_domain_is_the_same_with_and_without_www_and_a_target_is_never_widened() {
    for key in ["domain", "site"] {
        let excluded = json!({"exclude": {key: "https://www.bad.example/"}});
        let targeted = json!({"target": {key: "https://www.good.example/?from=list"}});
        expect(json!([
            [excluded, {"site.domain": "bad.example"}, key], [excluded, {"site.domain": "m.bad.example"}, key],
            [targeted, {"site.domain": "good.example"}, "bid"], [targeted, {"site.domain": "www.good.example"}, "bid"],
            [targeted, {"site.domain": "blogs.good.example"}, key],
        ]));
    }
}

#[test]
fn publishers_placements_and_categories_are_matched() {
    expect(json!([
        [{"target.publisher": 77}, {"site.publisher.id": "77"}, "bid"], [{"target.publisher": 77}, {}, "publisher"],
        [{"target.placement": "top"}, {"imp.0.tagid": "top"}, "bid"],
        [{"exclude.placement": "top"}, {"imp.0.tagid": "top"}, "placement"],
        [{"target.category": "IAB17"}, {"site.cat": ["IAB1", "IAB17-3"]}, "bid"],
        [{"target.category": "IAB1"}, {"site.cat": ["IAB17"]}, "category"],
        [{"target.exchange": "default"}, {}, "bid"], [{"target.exchange": "adx"}, {}, "exchange"],
    ]));
}

#[test]
fn mobile_covers_phones_and_tablets_and_device_types_have_words() {
    expect(json!([
        [{"target.devicetype": 1}, {"device.devicetype": 4}, "bid"],
        [{"exclude.devicetype": 1}, {"device.devicetype": 5}, "devicetype"],
        [{"target.devicetype": "phone"}, {"device.devicetype": 1}, "devicetype"],
        [{"target.devicetype": ["phone", "Tablet"]}, {"device.devicetype": 1}, "bid"],
        [{"exclude.devicetype": "tablet"}, {"device.devicetype": 1}, "devicetype"],
        [{"target.devicetype": "tv"}, {"device.devicetype": 7}, "bid"], [{"target.devicetype": "desktop"}, {}, "bid"],
        [{"target.os": "android"}, {"device": {"sua": {"platform": {"brand": "Android"}}}}, "bid"],
        [{"exclude.os": "macos"}, {"device": {"sua": {"platform": {"brand": "macOS"}}}}, "os"],
    ]));
}

#[test]
fn hours_and_weekdays_have_ranges_and_follow_the_campaigns_zone() {
    // It is Friday at 08:00 in UTC, and Thursday at 22:00 in Honolulu.
    expect(json!([
        [{"target.hour": "6-8"}, {}, "bid"], [{"target.hour": "06:00-08:00"}, {}, "hour"],
        [{"target.hour": "8:00 - 24:00"}, {}, "bid"], [{"target.hour": "9-7"}, {}, "hour"],
        [{"target.hour": "22-2", "zone": "Pacific/Honolulu"}, {}, "bid"],
        [{"target.weekday": "mon-fri"}, {}, "bid"], [{"exclude.weekday": "Friday"}, {}, "weekday"],
        [{"target.weekday": "fri-mon", "zone": "Pacific/Honolulu"}, {}, "weekday"],
    ]));
}

#[test]
fn creatives_with_a_weight_share_the_impressions_that_they_fit() {
    let creative =
        |id, w, weight: Value| json!({"id": id, "weight": weight, "banner": {"w": w, "h": 250}, "adm": "<b>"});
    let creatives = [
        creative("six", 300, json!(6)),
        creative("wide", 970, json!(50)),
        creative("fallback", 300, json!(null)),
        creative("three", 300, json!(3)),
        creative("one", 300, json!(1)),
    ];
    let book = book(&file(json!({"creatives": creatives})));
    let notices = notices();
    let mut counts = BTreeMap::new();
    for number in 0..5_000 {
        let body = request(json!({"id": number})).to_string();
        let request = Request::parse(body.as_bytes()).unwrap();
        let auction = Auction::new(&book, &request, &notices, NOW_MS);
        let candidate = auction.markets().flatten().next().unwrap();
        *counts.entry(candidate.creative().id().to_owned()).or_insert(0u32) += 1;
    }
    assert_eq!(counts.len(), 3, "{counts:?}");
    for (id, expected) in [("six", 3_000), ("three", 1_500), ("one", 500)] {
        assert!(counts[id].abs_diff(expected) < 120, "{counts:?}");
    }
}

#[test]
fn matching_allocates_nothing() {
    let book = book(&file(json!({
        "zone": "Europe/Berlin", "cat": "IAB2", "creatives.0.weight": 2,
        "target": {
            "country": "US", "region": "US-TX", "zip": "73301", "site": ["news.example", "www.other.example"],
            "placement": "top", "category": "IAB17", "devicetype": "desktop", "os": "ios", "weekday": "mon-fri",
        },
        "exclude": {"hour": "0-5", "domain": "bad.example"},
    })));
    let geo = json!({"country": "USA", "region": "TX", "zip": "73301"});
    let body =
        request(json!({"device.geo": geo, "imp.0.tagid": "top", "site.cat": "IAB17", "bcat": "IAB1"})).to_string();
    let request = Request::parse(body.as_bytes()).unwrap();
    let notices = notices();
    let (candidates, usage) =
        measure_when_warm(|| Auction::new(&book, &request, &notices, NOW_MS).markets().flatten().count());
    assert_eq!((candidates, usage.allocations), (1, 0));
}
