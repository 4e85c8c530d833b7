//! Whole requests: some written for these tests, and the published ones of many exchanges where those are at hand.

use std::collections::BTreeSet;

use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support;
use crate::validator::{Pairing, list, number, text, validate};

/// Each sample's name and contents.
pub fn samples() -> Vec<(String, Vec<u8>)> {
    [own_samples(), published_samples()].concat()
}

fn own_samples() -> Vec<(String, Vec<u8>)> {
    let lines = (1..).zip(include_str!("own_requests.jsonl").lines());
    lines.map(|(number, line)| (format!("own_requests.jsonl:{number}"), line.into())).collect()
}

/// None if they are absent.
fn published_samples() -> Vec<(String, Vec<u8>)> {
    let sources = support::shared("openrtb/requests").into_iter().flat_map(|folder| folder.read_dir().unwrap());
    let paths = sources.flat_map(|source| source.unwrap().path().read_dir().unwrap()).map(|file| file.unwrap().path());
    let read =
        |path: std::path::PathBuf| (path.file_name().unwrap().to_str().unwrap().into(), std::fs::read(path).unwrap());
    Vec::from_iter(BTreeSet::from_iter(paths.map(read)))
}

/// A campaign for each media type, in the sizes and on the deals that the samples offer.
fn file_for_every_media_type() -> Value {
    let sizes = [(300, 250), (728, 90), (320, 50), (468, 60), (300, 300), (100, 123), (1080, 1920)];
    let banners = sizes.map(
        |(w, h)| json!({"id": format!("{w}x{h}"), "banner": {"w": w, "h": h, "mimes": "image/jpeg"}, "adm": "<img>"}),
    );
    let stream = |kind: &str, duration, protocol| {
        let mimes = json!(["video/mp4", "video/x-wmv", "audio/mpeg"]);
        let ad = json!({"mimes": mimes, "duration": duration, "protocol": protocol, "bitrate": 500});
        let ad = if kind == "video" { with(ad, json!({"w": 640, "h": 480})) } else { ad };
        json!({"id": format!("{duration}s-{protocol}"), kind: ad, "adm": "<VAST/>"})
    };
    let images = [("icon", 64, 64), ("icon", 80, 80), ("main", 1200, 627)].map(|(kind, w, h)| {
        json!({"type": kind, "url": format!("https://cdn.example/{w}.png"), "w": w, "h": h, "mime": "image/png"})
    });
    let data = json!({"sponsored": "Acme", "desc": ["Good in all weathers", "Good"], "rating": 4.5, "ctatext": "Buy"});
    let native = json!({"title": "Shoes", "link": "https://shoes.example/", "images": images, "data": data});
    let deals = ["1452f.eadb4.7aaa", "OX-yum-ZOfr38", "AB-Agency1-0001", "deal-2", "some-id"];
    let campaigns = [
        ("banner", 3.0, json!(banners)),
        ("video", 6.0, json!([stream("video", 30, 2), stream("video", 15, 4)])),
        ("audio", 7.0, json!([stream("audio", 15, 9)])),
        ("native", 5.0, json!([{"id": "n", "native": native}])),
    ];
    file_of(campaigns.map(|(id, cpm, creatives)| {
        campaign(json!({"id": id, "cpm": cpm, "cat": ["IAB18-5"], "deals": deals, "creatives": creatives}))
    }))
}

#[test]
fn every_sample_is_read_except_the_two_that_are_not_openrtb_2() {
    for (name, body) in samples() {
        let is_openrtb_2 = !["c1xbad.json", "openrtb1_req.json"].contains(&name.as_str());
        assert_eq!(Request::parse(&body).is_ok(), is_openrtb_2, "{name}");
    }
    assert!(matches!(published_samples().len(), 0 | 57));
}

#[test]
fn every_sample_that_fits_gets_a_valid_bid_from_the_dearest_campaign_and_no_other_gets_any() {
    let (samples, file) = (samples(), file_for_every_media_type());
    let (book, mut media_types, mut answered) = (book(&file), BTreeSet::new(), 0);
    for (name, body) in &samples {
        let Ok(parsed) = Request::parse(body) else { continue };
        let request: Value = serde_json::from_slice(body).unwrap();
        let mut placed = BTreeSet::new();
        if let Ok(response) = answer_bytes(&book, &parsed, &notices()) {
            let response = serde_json::from_slice(&response).unwrap();
            validate(&file, &request, &response).unwrap_or_else(|fault| panic!("{name}: {fault}\n{response}"));
            placed.extend(
                bids(&response).iter().map(|it| (text(&it["impid"]), it["dealid"].is_string(), text(&it["cid"]))),
            );
            media_types.extend(bids(&response).iter().map(|bid| text(&bid["mtype"])));
            answered += 1;
        }
        let mut due: BTreeSet<(String, bool, String)> = BTreeSet::new();
        for imp in list(&request["imp"]) {
            for on_deals in [true, false] {
                let is_in_pod = imp["video"]["sequence"].is_number();
                let fitting =
                    list(&file["campaigns"]).into_iter().filter(|it| fits(&file, &request, imp, on_deals, it));
                let fitting = fitting.filter(|it| !is_in_pod || due.iter().all(|(.., id)| *id != text(&it["id"])));
                let dearest = fitting.max_by(|a, b| number(&a["cpm"]).total_cmp(&number(&b["cpm"])));
                due.extend(dearest.map(|campaign| (text(&imp["id"]), on_deals, text(&campaign["id"]))));
            }
        }
        assert_eq!(placed, due, "{name}");
    }
    assert!(answered * 10 >= samples.len() * 7 && media_types.len() == 4, "{answered} {media_types:?}");
}

/// Whether the validator would let any of the campaign's creatives bid.
pub fn fits(file: &Value, request: &Value, imp: &Value, on_deals: bool, campaign: &Value) -> bool {
    let deals = if on_deals { list(&imp["pmp"]["deals"]).into_iter().map(Some).collect() } else { vec![None] };
    deals.into_iter().any(|deal| {
        let pair = |creative| Pairing { file, request, imp, deal, campaign, creative };
        list(&campaign["creatives"])
            .into_iter()
            .any(|creative| pair(creative).permits(number(&campaign["cpm"])).is_ok())
    })
}

#[test]
fn the_starter_file_bids_on_the_starter_request_and_on_the_specifications_first_example() {
    let file = serde_json::from_str(STARTER_FILE).unwrap();
    let example = samples().into_iter().filter(|(name, _)| name == "6.2.1-simple-banner.json").map(|(_, body)| body);
    for body in example.chain([STARTER_REQUEST.into()]) {
        let request = with(serde_json::from_slice(&body).unwrap(), json!({"user": "REMOVE"}));
        assert_eq!(bid(&file, &request)["crid"], "shoes-300x250");
    }
}

#[test]
fn the_validator_refuses_a_bid_that_breaks_a_restriction() {
    let (file, open) = (file(json!({"cat": ["IAB7-3"], "creatives.0.attr": [4]})), request(json!({})));
    let response = answer(&file, &open).unwrap();
    let restrictions = json!({
        "id": "other", "cur": ["EUR"], "bseat": ["acme"], "badv": ["shoes.example"], "bcat": ["IAB7"], "wlang": ["de"],
        "imp.0.bidfloor": 2.51, "imp.0.banner.w": 301, "imp.0.banner.battr": [4], "imp.0.banner.btype": [2],
        "imp.0.banner.mimes": ["image/gif"], "imp.0.pmp.private_auction": 1,
    });
    for (path, value) in restrictions.as_object().unwrap() {
        assert!(validate(&file, &request(json!({path: value})), &response).is_err(), "{path}");
    }
}
