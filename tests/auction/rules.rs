//! Restrictions, targeting, deals and privacy: each either lets the bid through or names itself.

use bidloop::bidder::auction::{Auction, BidResponse, Market, Reason};
use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::fixtures::*;

#[track_caller]
fn expect(rows: Value) {
    expect_outcomes(&campaign(json!({})), &request(json!({})), rows);
}

#[test]
fn block_and_allow_lists_are_kept() {
    expect(json!([
        [{}, {"wseat": ["other", "acme"]}, "bid"],
        [{}, {"wseat": ["other"]}, "seat"],
        [{}, {"wseat": ["acme"], "bseat": ["acme"]}, "seat"],
        [{}, {"badv": ["SHOES.example"]}, "blocked_advertiser"],
        [{}, {"badv": ["https://www.shoes.example/sale"]}, "blocked_advertiser"],
        [{}, {"badv": ["oes.example", "other.shoes.example"]}, "bid"],
        [{"cat": ["IAB7-3"]}, {"bcat": ["iab7"]}, "blocked_category"],
        [{"cat": ["IAB17", "IAB7-39"]}, {"bcat": ["IAB1", "IAB7-3"]}, "bid"],
        [{}, {"bcat": ["IAB7"], "cattax": 6}, "bid"],
        [{"cat": ["IAB1"]}, {"bcat": ["52"], "cattax": 6}, "blocked_category"],
        [{"cat": ["53"], "cattax": 6}, {"bcat": ["52"], "cattax": 6}, "bid"],
    ]));
    expect(json!([
        [{"cat": ["IAB7-3"]}, {"acat": ["IAB7"]}, "bid"],
        [{"cat": ["IAB7-3", "IAB8"]}, {"acat": ["IAB7"]}, "blocked_category"],
        [{}, {"acat": ["IAB7"]}, "blocked_category"],
        [{"bundle": "com.shoes"}, {"bapp": ["com.shoes"]}, "blocked_app"],
        [{}, {"bapp": ["com.game"], "app.bundle": "com.game"}, "bid"],
        [{"creatives.0.language": "en"}, {"wlang": ["de", "EN"]}, "bid"],
        [{"creatives.0.language": "en"}, {"wlangb": ["de-CH"]}, "creative_language"],
        [{"creatives.0.language": "xx"}, {"wlang": ["de"]}, "bid"],
        [{}, {"wlang": ["de"]}, "creative_language"],
    ]));
}

#[test]
fn a_restriction_that_cannot_be_read_or_accounted_for_stops_the_bid() {
    expect(json!([
        [{}, {"badv": {"domain": "x.example"}}, "unreadable"],
        [{}, {"bcat": [["IAB1"]]}, "unreadable"],
        [{}, {"badv": vec!["x.example"; 10_000]}, "bid"],
        [{}, {"badv": vec!["x.example"; 10_001]}, "unreadable"],
        [{}, {"imp.0.bidfloor": "cheap"}, "unreadable"],
        [{}, {"imp.0.pmp": "private"}, "unreadable"],
        [{}, {"imp.0.banner.battr": ["popup"]}, "invalid_format"],
        [{}, {"imp.0.banner.format": vec![json!({"w": 300, "h": 250}); 1_001]}, "invalid_format"],
        [{}, {"imp.0.qty.multiplier": 14.2}, "bid"],
        [{}, {"imp.0.qty.multiplier": 0}, "multiplier"],
        [{}, {"imp.0.qty.multiplier": 1e6}, "multiplier"],
        [{}, {"imp.0.qty.multiplier": 1}, "bid"],
    ]));
}

#[test]
fn a_target_needs_any_value_of_every_key_and_an_exclusion_any_key() {
    let values = json!({
        "country": ["us", "DEU"], "domain": ["News.example", "oes.example"],
        "devicetype": [2, 4], "os": ["ios", "android"],
        "language": ["en", "de"], "hour": [8, 9], "segment": ["dads", "Runners"],
    });
    for (key, pair) in values.as_object().unwrap() {
        let (target, exclude) = (format!("target.{key}"), format!("exclude.{key}"));
        expect(json!([
            [{&target: pair}, {}, "bid"],
            [{&target: pair[1]}, {}, key],
            [{"target": values, &target: pair[1]}, {}, key],
            [{&exclude: pair}, {}, key],
            [{&exclude: pair[1]}, {}, "bid"],
        ]));
    }
    expect(json!([
        [{"target.bundle": "com.game"}, {"site": null, "app.bundle": "com.game"}, "bid"],
        [{"target.bundle": "com.game"}, {}, "bundle"],
        [{"exclude.bundle": "com.game"}, {"app.bundle": "com.game"}, "bundle"],
        [{"target.domain": "ews.example"}, {}, "domain"],
        [{"exclude.domain": "spam.example"}, {"site.page": "https://a.spam.example:8/x"}, "domain"],
        [{"target.country": "USA"}, {"device": null}, "country"],
        [{"exclude.country": "USA"}, {"device": null}, "bid"],
    ]));
}

#[test]
fn flights_and_hours_follow_the_files_clock() {
    expect(json!([
        [{"start": "2027-01-15T08:00:00Z", "end": "2027-01-15T08:00:01Z"}, {}, "bid"],
        [{"start": "2027-01-15T08:00:01Z"}, {}, "flight"],
        [{"end": "2027-01-15T09:00:00+01:00"}, {}, "flight"],
    ]));
    let outcome =
        |changes| answer(&with(file(changes), json!({"utc_offset": "-09:30"})), &request(json!({}))).map(drop);
    assert_eq!(outcome(json!({"target.hour": 22})), Ok(()));
    assert_eq!(outcome(json!({"target.hour": 8})), Err(Reason::Hour));
    assert_eq!(outcome(json!({"start": "2027-01-15"})), Err(Reason::Flight));
}

#[test]
fn deals_admit_only_whom_they_name() {
    let request = request(json!({"imp.0.pmp": {"private_auction": 1, "deals": [{"id": "d"}]}}));
    let rows = json!([
        [{}, {}, "bid"],
        [{"deals": ["D"]}, {}, "no_deal"],
        [{}, {"imp.0.pmp.deals": []}, "private_auction"],
        [{"deals_only": true}, {"imp.0.pmp": null}, "deals_only"],
        [{}, {"imp.0.pmp.deals.0.wseat": ["other"]}, "deal_terms"],
        [{}, {"imp.0.pmp.deals.0.wseat": ["other"], "imp.0.pmp.private_auction": 0}, "bid"],
        [{}, {"imp.0.pmp.deals.0.wadomain": ["shoes.example"]}, "bid"],
        [{}, {"imp.0.pmp.deals.0.wadomain": ["hats.example"]}, "deal_terms"],
        [{}, {"imp.0.pmp.deals.0.bidfloor": {}}, "deal_terms"],
        [{}, {"imp.0.pmp.deals.0.bidfloor": 2, "imp.0.bidfloor": 9}, "bid"],
        [{}, {"imp.0.bidfloor": 9}, "floor"],
        [{}, {"imp.0.pmp.deals.0.mincpmpersec": 0.1}, "bid"],
        [{}, {"imp.0.pmp.deals.0.bidfloor": 2.4, "imp.0.bidfloorcur": "EUR"}, "bid"],
        [{"deals": ["d", "e"]}, {"imp.0.pmp.deals": [{"id": "d", "bidfloor": 9}, {"id": "e"}]}, "bid"],
    ]);
    expect_outcomes(&campaign(json!({"deals": ["d"]})), &request, rows);
}

#[test]
fn an_impression_gets_one_bid_on_a_deal_and_one_in_the_open_even_if_the_deal_pays_less() {
    let file = file_of([campaign(json!({"id": "cheap", "cpm": 1, "deals": ["d"]})), campaign(json!({"id": "dear"}))]);
    let response = answer(&file, &request(json!({"imp.0.pmp.deals": [{"id": "d"}]}))).unwrap();
    let placed = bids(&response).iter().map(|bid| (bid["cid"].as_str().unwrap(), bid["dealid"].as_str()));
    assert_eq!(Vec::from_iter(placed), [("cheap", Some("d")), ("dear", None)]);
}

#[test]
fn a_fault_in_one_impression_does_not_cost_the_others_their_bids() {
    let banner = json!({"w": 300, "h": 250});
    let imps = json!([
        "junk", {"banner": banner}, {"id": "a", "banner": banner, "bidfloor": []}, {"id": "b", "banner": 7},
        {"id": "c", "banner": banner, "bidfloor": {}}, {"id": "a", "banner": banner},
        {"id": "d", "banner": banner, "video": "none", "native": {"request": "{"}},
    ]);
    let response = answer(&file(json!({})), &request(json!({"imp": imps}))).unwrap();
    assert_eq!(Vec::from_iter(bids(&response).iter().map(|bid| &bid["impid"])), ["a", "d"]);
}

#[test]
fn under_any_privacy_signal_there_is_no_user_id_and_campaigns_that_need_one_do_not_bid() {
    let signals = json!([
        {"regs.coppa": 1}, {"ext.coppa": 1}, {"regs.gdpr": 1}, {"regs.ext.gdpr": "1"}, {"regs.gdpr": [1]},
        {"regs.gdpr": 0, "regs.ext.gdpr": true}, {"regs.gdpr": 1, "user.consent": "CPXxRfAPXxRfA"}, {"regs": "strict"},
        {"device.lmt": 1}, {"device.dnt": 2}, {"device.lmt": 1, "device.dnt": 0}, {"regs.us_privacy": "1YYN"},
        {"regs.ext.us_privacy": "1-Y-"}, {"regs.gpp": "DBABLA~BVVVAAEABCA", "regs.gpp_sid": [7]}, {"regs.ext.gpc": "1"},
    ]);
    for signal in signals.as_array().unwrap() {
        expect(json!([
            [{}, signal, "bid"],
            [{"target.segment": "runners"}, signal, "privacy"],
            [{"exclude.segment": "buyers"}, signal, "privacy"],
            [{"cap": {"impressions": 1, "seconds": 1}}, signal, "privacy"],
        ]));
        let body = with(request(signal.clone()), json!({"user.id": "secret-user"})).to_string();
        let request = Request::parse(body.as_bytes()).unwrap();
        assert!(!format!("{request:?}").contains("secret-user"), "{signal}");
    }
    let harmless = json!({"regs": {"coppa": 0, "gdpr": "0", "us_privacy": "1YNN", "gpp": "DBAA", "gpp_sid": [-1]}});
    expect(json!([
        [{"target.segment": "runners"}, harmless, "bid"],
        [{"target.segment": "runners"}, {"user": null}, "no_user_id"],
    ]));
}

#[test]
fn without_the_users_data_the_next_campaign_bids_and_a_veto_becomes_the_reason() {
    fn crosses_awaits<T: Send>(_: &T) {}
    let campaigns = [json!({"id": "a", "cpm": 9, "target.segment": "runners"}), json!({"id": "b"}), json!({"id": "c"})];
    let (book, body, notices) = (book(&file_of(campaigns.map(campaign))), request(json!({})).to_string(), notices());
    let request = Request::parse(body.as_bytes()).unwrap();
    let auction = Auction::new(&book, &request, &notices, NOW_MS);
    let mut market: Market = auction.markets().next().unwrap();
    let first = market.next().unwrap();
    crosses_awaits(&(&auction, &market, first, auction.search(), BidResponse::new(&auction, &mut Vec::new())));
    assert_eq!([first, market.next().unwrap()].map(|it| it.campaign().id()), ["b", "c"]);
    market.veto(Reason::BudgetSpent);
    assert_eq!((market.next().is_none(), market.reason()), (true, Reason::BudgetSpent));
    assert_eq!(market.explain(book.campaign("a").unwrap()).unwrap_err(), Reason::UserUnavailable);
}

#[test]
fn the_manual_lists_every_reason_with_its_meaning() {
    let manual = include_str!("../../docs/reference/bidder.md");
    for (position, reason) in Reason::ALL.iter().enumerate() {
        assert_eq!(*reason as usize, position);
        assert!(manual.contains(&format!("| `{reason}` | {} |", reason.meaning())), "{reason}");
    }
}
