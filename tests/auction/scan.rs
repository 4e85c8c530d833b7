//! The index must find exactly what a walk through the whole file finds.

use bidloop::bidder::auction::Auction;
use bidloop::bidder::openrtb::Request;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::samples::fits;
use crate::validator::{is_under, list, number, text, words};

const SIZES: [(u32, u32); 4] = [(300, 250), (728, 90), (600, 500), (320, 50)];
const KEYS: [&str; 8] = ["country", "domain", "bundle", "devicetype", "os", "language", "hour", "segment"];

/// A few values are common and many are rare, so that the index holds both dense and sparse sets.
fn skewed(random: &mut Rng) -> u32 {
    if random.u8(..4) > 0 { random.u32(..3) } else { random.u32(..60) }
}

fn value(key: &str, random: &mut Rng) -> Value {
    let n = skewed(random);
    match key {
        "country" => json!(["USA", "DEU", "JPN", "BRA"][n as usize % 4]),
        "language" => json!(["en", "de", "ja"][n as usize % 3]),
        "devicetype" => json!(1 + n % 7),
        "hour" => json!((8 + n) % 24),
        "domain" | "adomain" => json!(format!("{}d{n}.example", if random.bool() { "sub." } else { "" })),
        "cat" => json!(format!("IAB{}{}", 1 + n, if random.bool() { "-1" } else { "" })),
        _ => json!(format!("{key}{n}")),
    }
}

fn values(key: &str, count: std::ops::RangeInclusive<usize>, random: &mut Rng) -> Value {
    (0..random.usize(count)).map(|_| value(key, random)).collect()
}

fn random_campaign(number: usize, random: &mut Rng) -> Value {
    let creative = |n| match (random.u8(..5), random.choice(SIZES).unwrap()) {
        (0, (w, h)) => {
            let seconds = random.u32(5..40);
            let video = json!({"w": w, "h": h, "mimes": "video/mp4", "duration": seconds, "protocol": 3, "bitrate": 9});
            json!({"id": n, "video": video, "adm": "<VAST/>"})
        }
        (_, (w, h)) => json!({"id": n, "banner": {"w": w, "h": h}, "attr": [random.u32(1..9)], "adm": "<img>"}),
    };
    let creatives = Vec::from_iter((0..1 + number % 2).map(creative));
    let mut campaign = campaign(json!({
        "id": format!("c{number}"), "cpm": f64::from(random.u32(1..500)) / 100.0, "creatives": creatives,
        "adomain": values("adomain", 1..=2, random), "cat": values("cat", 0..=2, random),
        "deals": values("deal", 0..=2, random), "bundle": value("app", random),
    }));
    campaign["deals_only"] = json!(campaign["deals"] != json!([]) && random.u8(..4) == 0);
    for (side, key) in KEYS.iter().flat_map(|key| [("target", key), ("exclude", key)]) {
        if random.u8(..8) == 0 {
            campaign[side][key] = values(key, 1..=3, random);
        }
    }
    match random.u8(..12) {
        0 => campaign["cap"] = json!({"impressions": 1, "seconds": 1}),
        1 => campaign["end"] = json!("2027-01-01T00:00:00Z"),
        _ => {}
    }
    campaign
}

fn random_request(random: &mut Rng) -> Value {
    let imps = Vec::from_iter((0..random.u8(1..=2)).map(|n| {
        let mut formats = Vec::from_iter(random.choose_multiple(SIZES, 2).iter().map(|(w, h)| json!({"w": w, "h": h})));
        formats.extend((random.u8(..4) == 0).then(|| json!({"wratio": 6, "hratio": 5, "wmin": 400})));
        let deal = |_| {
            let admitted = values("adomain", 0..=1, random);
            json!({"id": value("deal", random), "bidfloor": random.u8(..5), "wadomain": admitted})
        };
        let deals = Vec::from_iter((0..n + 1).map(deal));
        json!({
            "id": n.to_string(), "bidfloor": f64::from(random.u32(..400)) / 100.0,
            "banner": {"format": formats, "battr": [random.u32(1..9)]},
            "video": random.bool().then(|| json!({"mimes": ["video/mp4"], "maxduration": 20})),
            "pmp": random.bool().then(|| json!({"private_auction": random.u8(..2), "deals": deals})),
        })
    }));
    let in_app = random.bool();
    json!({
        "id": "r", "imp": imps, "user": {"id": "u"}, "regs": {"coppa": u8::from(random.u8(..5) == 0)},
        "site": (!in_app).then(|| json!({"domain": value("domain", random)})),
        "app": in_app.then(|| json!({"bundle": value("bundle", random)})),
        "device": (random.u8(..8) > 0).then(|| json!({
            "geo": {"country": value("country", random)}, "devicetype": value("devicetype", random),
            "os": value("os", random), "language": value("language", random),
        })),
        "badv": values("adomain", 0..=2, random), "bcat": values("cat", 0..=2, random),
        "bapp": values("app", 0..=1, random),
    })
}

fn needs_user(campaign: &Value) -> bool {
    [&campaign["cap"], &campaign["target"]["segment"], &campaign["exclude"]["segment"]].iter().any(|it| !it.is_null())
}

/// Everything but segments.
fn is_targeted(campaign: &Value, request: &Value) -> bool {
    let device = &request["device"];
    let facts = [
        &device["geo"]["country"],
        &request["site"]["domain"],
        &request["app"]["bundle"],
        &device["devicetype"],
        &device["os"],
        &device["language"],
        &json!(8),
    ];
    let all_match = KEYS.iter().zip(facts).all(|(key, fact)| {
        let lists = |side: &str| words(&campaign[side][key]).iter().any(|it| is_under(&text(fact).to_lowercase(), it));
        (campaign["target"][key].is_null() || lists("target")) && !lists("exclude")
    });
    all_match && campaign["end"].is_null() && (request["regs"]["coppa"] == 0 || !needs_user(campaign))
}

fn is_in_segments(campaign: &Value, segments: &[String]) -> bool {
    let lists = |side: &str| words(&campaign[side]["segment"]).iter().any(|segment| segments.contains(segment));
    (campaign["target"]["segment"].is_null() || lists("target")) && !lists("exclude")
}

#[test]
fn the_indexed_auction_and_its_explanation_equal_a_plain_scan() {
    let (mut random, mut compared) = (Rng::with_seed(6), 0);
    // The last two reach into a second and a third block of the index.
    for (size, requests) in [(1, 100), (12, 200), (150, 100), (1025, 12), (2200, 12)] {
        let file = file_of((0..size).map(|number| random_campaign(number, &mut random)));
        let (book, notices, mut by_price) = (book(&file), notices(), list(&file["campaigns"]));
        by_price.sort_by(|a, b| number(&b["cpm"]).total_cmp(&number(&a["cpm"])));
        for _ in 0..requests {
            let (request, segments) = (random_request(&mut random), words(&values("segment", 0..=4, &mut random)));
            let targeted = Vec::from_iter(by_price.iter().filter(|campaign| is_targeted(campaign, &request)));
            let (mut scanned, mut user_matters) = (Vec::new(), false);
            for imp in list(&request["imp"]) {
                for on_deals in [true, false].into_iter().filter(|on_deals| !on_deals || imp["pmp"].is_object()) {
                    let mut fitting =
                        Vec::from_iter(targeted.iter().filter(|it| fits(&file, &request, imp, on_deals, it)));
                    user_matters |= fitting.iter().any(|campaign| needs_user(campaign));
                    fitting.retain(|campaign| is_in_segments(campaign, &segments));
                    scanned.push(Vec::from_iter(fitting.iter().map(|campaign| campaign["id"].as_str().unwrap())));
                }
            }

            let body = request.to_string();
            let parsed = Request::parse(body.as_bytes()).unwrap();
            let mut auction = Auction::new(&book, &parsed, &notices, NOW_MS);
            assert_eq!(auction.needs_user(), user_matters, "{request}");
            auction.set_segments(segments.join(","));
            let indexed = auction.markets().map(|market| Vec::from_iter(market.map(|it| it.campaign().id())));
            assert_eq!(Vec::from_iter(indexed), scanned, "{request}");
            let explained = auction.markets().map(|market| {
                Vec::from_iter(book.campaigns().iter().filter(|it| market.explain(it).is_ok()).map(|it| it.id()))
            });
            assert_eq!(Vec::from_iter(explained), scanned, "{request}");
            compared += scanned.concat().len();
        }
    }
    assert!(compared > 2000, "only {compared} candidates turned up, which proves little");
}
