//! The index must find exactly what a walk through the whole file finds.

use std::fs;

use bidloop::bidder::auction::{Auction, Step};
use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::Request;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::samples::fits;
use crate::validator::{is_under, list, number, text, words};

const SIZES: [(u32, u32); 4] = [(300, 250), (728, 90), (600, 500), (320, 50)];
const KEYS: &str = "country region city metro zip site domain bundle publisher placement category exchange \
                    devicetype os language hour weekday segment";
/// The hour and the weekday that each zone has at [`NOW_MS`].
const ZONES: [(&str, u32, &str); 3] = [("UTC", 8, "fri"), ("Asia/Tokyo", 17, "fri"), ("Pacific/Honolulu", 22, "thu")];
/// How many list files there are for each key.
const LISTS: usize = 3;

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
        "hour" => json!([8, 17, 22, 3][n as usize % 4]),
        "weekday" => json!(["fri", "thu", "mon"][n as usize % 3]),
        "site" => value(if random.bool() { "domain" } else { "bundle" }, random),
        "domain" | "adomain" => json!(format!("{}d{n}.example", if random.bool() { "sub." } else { "" })),
        "cat" | "category" => json!(format!("IAB{}{}", 1 + n, if random.bool() { "-1" } else { "" })),
        _ => json!(format!("{key}{n}")),
    }
}

fn values(key: &str, count: std::ops::RangeInclusive<usize>, random: &mut Rng) -> Value {
    (0..random.usize(count)).map(|_| value(key, random)).collect()
}

/// Reads `file` from disk, after moving some of its campaigns' lists into files that they share.
///
/// `file` keeps the same values written out, for the scan.
fn book_with_shared_lists(file: &mut Value, random: &mut Rng) -> Book {
    let folder = tempfile::tempdir().unwrap();
    let mut on_disk = file.clone();
    for key in KEYS.split(' ') {
        let lists = [(); LISTS].map(|()| values(key, 1..=4, random));
        for (number, list) in lists.iter().enumerate() {
            fs::write(folder.path().join(format!("{key}{number}.csv")), words(list).join("\n")).unwrap();
        }
        for position in 0..list(&file["campaigns"]).len() {
            for side in ["target", "exclude"] {
                if !file["campaigns"][position][side][key].is_null() && random.bool() {
                    let number = random.usize(..LISTS);
                    file["campaigns"][position][side][key] = lists[number].clone();
                    on_disk["campaigns"][position][side][key] = json!({"file": format!("{key}{number}.csv")});
                }
            }
        }
    }
    let path = folder.path().join("campaigns.json");
    fs::write(&path, on_disk.to_string()).unwrap();
    // Going through the parts holds them to the scan too.
    Book::from_parts(Book::read(&path).unwrap().parts().clone()).unwrap()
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
        "deals": values("deal", 0..=2, random), "bundle": value("app", random), "zone": ZONES[number % 3].0,
    }));
    campaign["deals_only"] = json!(campaign["deals"] != json!([]) && random.u8(..4) == 0);
    for (side, key) in KEYS.split(' ').flat_map(|key| [("target", key), ("exclude", key)]) {
        if random.u8(..16) == 0 {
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
            "id": n.to_string(), "tagid": value("placement", random), "bidfloor": f64::from(random.u32(..400)) / 100.0,
            "banner": {"format": formats, "battr": [random.u32(1..9)]},
            "video": random.bool().then(|| json!({"mimes": ["video/mp4"], "maxduration": 20})),
            "pmp": random.bool().then(|| json!({"private_auction": random.u8(..2), "deals": deals})),
        })
    }));
    let mut venue = json!({"publisher": {"id": value("publisher", random)}, "cat": values("category", 0..=2, random)});
    let (kind, name) = if random.bool() { ("app", "bundle") } else { ("site", "domain") };
    venue[name] = value(name, random);
    let geo = Value::from_iter(["country", "region", "city", "metro", "zip"].map(|key| (key, value(key, random))));
    json!({
        "id": "r", "imp": imps, "user": {"id": "u"}, "regs": {"coppa": u8::from(random.u8(..5) == 0)}, kind: venue,
        "device": (random.u8(..8) > 0).then(|| json!({
            "geo": geo, "devicetype": value("devicetype", random),
            "os": value("os", random), "language": value("language", random),
        })),
        "badv": values("adomain", 0..=2, random), "bcat": values("cat", 0..=2, random),
        "bapp": values("app", 0..=1, random),
    })
}

fn needs_user(campaign: &Value) -> bool {
    [&campaign["cap"], &campaign["target"]["segment"], &campaign["exclude"]["segment"]].iter().any(|it| !it.is_null())
}

/// What the request says about `key`.
fn facts(key: &str, campaign: &Value, request: &Value, imp: &Value, exchange: &str) -> Vec<String> {
    let venue = if request["app"].is_object() { &request["app"] } else { &request["site"] };
    let (_, hour, weekday) = ZONES.iter().find(|zone| campaign["zone"] == zone.0).unwrap();
    match key {
        "country" | "region" | "city" | "metro" | "zip" => words(&request["device"]["geo"][key]),
        "site" => [words(&venue["domain"]), words(&venue["bundle"])].concat(),
        "domain" | "bundle" => words(&venue[key]),
        "publisher" => words(&venue["publisher"]["id"]),
        "category" => words(&venue["cat"]),
        "placement" => words(&imp["tagid"]),
        "exchange" => vec![exchange.into()],
        "hour" => vec![hour.to_string()],
        "weekday" => vec![weekday.to_string()],
        _ => words(&request["device"][key]),
    }
}

/// Whether the values that a campaign lists under `key` cover a request's `fact`.
fn covers(listed: &[String], fact: &str, key: &str, side: &str) -> bool {
    let has = |value: &str| listed.iter().any(|it| it == value);
    match (key, fact, side) {
        ("devicetype", "4" | "5", _) => has(fact) || has("1"),
        ("devicetype", "1", "target") => has("1") || has("4") && has("5"),
        ("devicetype", "1", "exclude") => has("1") || has("4") || has("5"),
        ("category", ..) => has(fact) || has(fact.split('-').next().unwrap()),
        _ => listed.iter().any(|it| is_under(fact, it)),
    }
}

/// Everything but segments.
fn is_targeted(campaign: &Value, request: &Value, imp: &Value, exchange: &str) -> bool {
    let names = |side: &str, key: &str| {
        let listed = words(&campaign[side][key]);
        facts(key, campaign, request, imp, exchange).iter().any(|fact| covers(&listed, fact, key, side))
    };
    let keys =
        |side: &str| campaign[side].as_object().into_iter().flat_map(|it| it.keys()).filter(|it| *it != "segment");
    keys("target").all(|key| names("target", key))
        && !keys("exclude").any(|key| names("exclude", key))
        && campaign["end"].is_null()
        && (request["regs"]["coppa"] == 0 || !needs_user(campaign))
}

fn is_in_segments(campaign: &Value, segments: &[String]) -> bool {
    let lists = |side: &str| words(&campaign[side]["segment"]).iter().any(|segment| segments.contains(segment));
    (campaign["target"]["segment"].is_null() || lists("target")) && !lists("exclude")
}

/// Every campaign that a search offers when none is accepted, and whether it asked for the user.
fn search_with_vetoes<'a>(auction: &'a Auction, segments: &[String]) -> (Vec<&'a str>, bool) {
    let (mut search, mut offered, mut has_asked) = (auction.search(), Vec::new(), false);
    loop {
        match search.step() {
            Step::Offer(candidate) => offered.push(candidate.campaign().id()),
            Step::NeedsUser => {
                assert!(!has_asked, "the user is asked for once");
                has_asked = true;
                search.set_segments(segments.join(","));
            }
            Step::End => return (offered, has_asked),
        }
    }
}

#[test]
fn the_indexed_auction_and_its_explanation_equal_a_plain_scan() {
    let (mut random, mut compared) = (Rng::with_seed(6), 0);
    // The last two reach into a second and a third block of the index.
    for (size, requests) in [(1, 100), (12, 200), (150, 100), (1025, 12), (2200, 12)] {
        let mut file = file_of((0..size).map(|number| random_campaign(number, &mut random)));
        let book = book_with_shared_lists(&mut file, &mut random);
        let notices = notices();
        let mut by_price = list(&file["campaigns"]);
        by_price.sort_by(|a, b| number(&b["cpm"]).total_cmp(&number(&a["cpm"])));
        for _ in 0..requests {
            let (request, segments) = (random_request(&mut random), words(&values("segment", 0..=4, &mut random)));
            let exchange = text(&value("exchange", &mut random));
            let (mut scanned, mut user_matters) = (Vec::new(), false);
            for imp in list(&request["imp"]) {
                let targeted = Vec::from_iter(by_price.iter().filter(|it| is_targeted(it, &request, imp, &exchange)));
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
            let mut auction = Auction::for_exchange(&exchange, &book, &parsed, &notices, NOW_MS);
            assert_eq!(search_with_vetoes(&auction, &segments), (scanned.concat(), user_matters), "{request}");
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
