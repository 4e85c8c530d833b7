//! Ad pods, floors that depend on an ad's length, and impressions that count as several.

use bidloop::bidder::auction::Auction;
use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::fixtures::*;

/// A campaign with a video of each of these lengths.
fn spot(id: &str, advertiser: &str, cpm: f64, lengths: &[u32]) -> Value {
    let video = |seconds: &u32| {
        let video = json!({"mimes": ["video/mp4"], "duration": seconds, "protocol": 3});
        json!({"id": format!("{id}{seconds}"), "video": video, "adm": "<VAST version=\"3.0\"></VAST>"})
    };
    let creatives = Vec::from_iter(lengths.iter().map(video));
    campaign(json!({"id": id, "adomain": [advertiser], "cpm": cpm, "deals": ["d"], "creatives": creatives}))
}

fn spots() -> Value {
    file_of([
        spot("cars", "cars.example", 20.0, &[30]),
        spot("vans", "www.cars.example", 19.0, &[15]),
        spot("tea", "tea.example", 12.0, &[30, 15]),
        spot("gum", "gum.example", 6.0, &[6]),
    ])
}

fn slots(videos: &[Value]) -> Value {
    let imp = |(n, video): (usize, &Value)| json!({"id": n + 1, "video": with(video.clone(), json!({"mimes": ["video/mp4"]}))});
    request(json!({"imp": Vec::from_iter(videos.iter().enumerate().map(imp))}))
}

/// Each bid, as `impression:creative`.
#[track_caller]
fn placed(request: &Value) -> String {
    let name = |bid: &Value| format!("{}:{}", bid["impid"].as_str().unwrap(), bid["crid"].as_str().unwrap());
    match answer(&spots(), request) {
        Ok(response) => Vec::from_iter(bids(&response).iter().map(name)).join(" "),
        Err(reason) => reason.name().into(),
    }
}

#[test]
fn a_structured_pod_gets_each_advertiser_once_and_another_pod_starts_afresh() {
    let [first, second] = ["a", "b"].map(|pod| json!({"podid": pod}));
    let request = slots(&[first.clone(), first.clone(), second, first.clone(), first]);
    assert_eq!(placed(&request), "1:cars30 2:tea30 3:cars30 4:gum6");
}

#[test]
fn slots_with_a_sequence_are_one_pod_and_slots_without_are_not() {
    assert_eq!(placed(&slots(&[json!({"sequence": 1}), json!({"sequence": 2})])), "1:cars30 2:tea30");
    assert_eq!(placed(&slots(&[json!({}), json!({})])), "1:cars30 2:cars30");
}

#[test]
fn a_dynamic_pod_is_filled_within_its_seconds_and_its_count() {
    for (video, expected) in [
        (json!({"poddur": 120}), "1:cars30 1:tea30 1:gum6"),
        (json!({"poddur": 120, "maxseq": 2}), "1:cars30 1:tea30"),
        (json!({"poddur": 51}), "1:cars30 1:tea15 1:gum6"),
        (json!({"poddur": 50}), "1:cars30 1:tea15"),
        (json!({"poddur": 20}), "1:vans15"),
        (json!({"poddur": 60, "rqddurs": [15]}), "1:vans15 1:tea15"),
        (json!({"poddur": 5}), "pod"),
    ] {
        assert_eq!(placed(&slots(std::slice::from_ref(&video))), expected, "{video}");
    }
}

#[test]
fn a_hybrid_pod_shares_its_advertisers_between_slots_deals_and_the_open_auction() {
    let request = slots(&[json!({"podid": "a"}), json!({"podid": "a", "poddur": 60})]);
    assert_eq!(placed(&request), "1:cars30 2:tea30 2:gum6");
    let with_deal = with(request, json!({"imp.1.pmp.deals": [{"id": "d", "bidfloor": 10}]}));
    let response = answer(&spots(), &with_deal).unwrap();
    assert_eq!(Vec::from_iter(bids(&response).iter().map(|bid| bid["dealid"].as_str())), [None, Some("d"), None]);
}

#[test]
fn a_floor_by_the_second_or_by_length_picks_the_creative_that_can_pay_it() {
    for (video, expected) in [
        (json!({"mincpmpersec": 0.666}), "1:cars30"),
        (json!({"mincpmpersec": 0.667}), "1:vans15"),
        (json!({"mincpmpersec": 0.8, "poddur": 90}), "1:vans15 1:tea15 1:gum6"),
        (json!({"mincpmpersec": 2}), "floor"),
        (json!({"durfloors": [{"mindur": 15, "bidfloor": 21}]}), "1:gum6"),
        (json!({"durfloors": [{"maxdur": 30, "bidfloor": 1}, {"mindur": 30, "bidfloor": 21}]}), "1:vans15"),
    ] {
        assert_eq!(placed(&slots(std::slice::from_ref(&video))), expected, "{video}");
    }
}

#[test]
fn the_first_floor_that_exists_governs_from_the_deals_to_the_impressions() {
    let on_deal = |deal: Value| json!({"private_auction": 1, "deals": [with(deal, json!({"id": "d"}))]});
    let unknown_length = json!({"creatives.0.video.duration": "REMOVE"});
    expect_outcomes(
        &spot("tea", "tea.example", 12.0, &[30]),
        &slots(&[json!({"mincpmpersec": 1})]),
        json!([
            [{}, {}, "floor"],
            [{}, {"imp.0.pmp": on_deal(json!({"bidfloor": 12}))}, "bid"],
            [{}, {"imp.0.pmp": on_deal(json!({}))}, "floor"],
            [{}, {"imp.0.pmp": on_deal(json!({"mincpmpersec": 0.4, "bidfloor": 50}))}, "bid"],
            [{}, {"imp.0.pmp": on_deal(json!({"mincpmpersec": 0.41, "bidfloor": 1}))}, "floor"],
            [{}, {"imp.0.video.mincpmpersec": 0.4, "imp.0.bidfloor": 50}, "bid"],
            [{}, {"imp.0.video.mincpmpersec": 0.4, "imp.0.bidfloorcur": "EUR"}, "floor"],
            [{}, {"imp.0.video.mincpmpersec": null, "imp.0.video.durfloors": [{"maxdur": 6, "bidfloor": 1}], "imp.0.bidfloor": 13}, "floor"],
            [unknown_length, {}, "duration_floor"],
            [unknown_length, {"imp.0.video.mincpmpersec": null, "imp.0.video.poddur": 60}, "duration"],
        ]),
    );
}

#[test]
fn a_multiplier_leaves_the_price_a_cpm_and_multiplies_the_cost() {
    let (file, request) = (file(json!({})), request(json!({"imp.0.qty.multiplier": 30.3})));
    let bid = bid(&file, &request);
    assert_eq!(bid["price"], 2.5);
    assert!(bid["burl"].as_str().unwrap().ends_with("&price=${AUCTION_PRICE}&qty=${AUCTION_MULTIPLIER}"), "{bid}");

    let (book, body, notices) = (book(&file), request.to_string(), notices());
    let request = Request::parse(body.as_bytes()).unwrap();
    let auction = Auction::new(&book, &request, &notices, NOW_MS);
    let candidate = auction.markets().flatten().next().unwrap();
    assert_eq!(candidate.cost_nanos(), 75_750_000);
    let cost = |stated| candidate.multiplier().stated(stated).times(2_000_000);
    assert_eq!(["10", "31", "", "${AUCTION_MULTIPLIER}"].map(cost), [20_000_000, 60_600_000, 60_600_000, 60_600_000]);
}
