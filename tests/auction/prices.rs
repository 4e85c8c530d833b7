//! Floors, currencies and rounding.

use bidloop::bidder::auction::{Auction, Candidate};
use bidloop::bidder::campaigns::Rate;
use bidloop::bidder::openrtb::{Request, parse_micros, write_micros};
use serde_json::{Value, json};

use crate::fixtures::*;

fn with_candidate(changes: Value, check: impl Fn(Candidate)) {
    let (book, body, notices) = (book(&file(json!({"deals": "d"}))), request(changes).to_string(), notices());
    let request = Request::parse(body.as_bytes()).unwrap();
    check(Auction::new(&book, &request, &notices, NOW_MS).markets().flatten().next().unwrap());
}

#[test]
fn a_bid_equal_to_the_floor_is_enough_and_a_hair_less_is_not() {
    let rows = json!([
        [{}, {"imp.0.bidfloor": 2.5}, "bid"],
        [{}, {"imp.0.bidfloor": 2.5000001}, "floor"],
        [{"cpm": 1.1}, {"imp.0.bidfloor": 1.1}, "bid"],
        [{}, {"imp.0.bidfloor": 1e300}, "floor"],
        [{}, {"imp.0.bidfloor": -1}, "bid"],
        [{"cpm": 2.16}, {"imp.0.bidfloor": 2, "imp.0.bidfloorcur": "EUR"}, "bid"],
        [{"cpm": 2.159999}, {"imp.0.bidfloor": 2, "imp.0.bidfloorcur": "EUR"}, "floor"],
        [{}, {"imp.0.bidfloor": 2.5, "cur": ["EUR"]}, "floor"],
        [{}, {"imp.0.bidfloor": 0.1, "imp.0.bidfloorcur": "GBP"}, "currency"],
        [{}, {"imp.0.bidfloorcur": "GBP"}, "bid"],
        [{}, {"cur": ["GBP", "pounds"]}, "currency"],
    ]);
    expect_outcomes(&campaign(json!({})), &request(json!({})), rows);
}

#[test]
fn the_response_is_in_the_files_currency_if_allowed_and_else_converted_downwards() {
    let stated = |file: &Value, cur| {
        let response = answer(file, &request(json!({"cur": cur}))).unwrap();
        format!("{} {}", bids(&response)[0]["price"], response["cur"].as_str().unwrap())
    };
    let dollars = file(json!({}));
    assert_eq!(stated(&dollars, json!(["EUR", "USD"])), "2.5 USD");
    assert_eq!(stated(&dollars, json!(["GBP", "EUR"])), "2.314814 EUR");
    assert_eq!(stated(&dollars, json!(["JPY"])), "373.134328 JPY");
    assert_eq!(stated(&with(dollars, json!({"currency": "EUR", "rates": {"USD": 0.8}})), json!(null)), "3.125 USD");
}

#[test]
fn a_lowered_price_never_falls_below_the_floor_nor_rises_above_the_cpm() {
    with_candidate(json!({"cur": "EUR", "imp.0.bidfloor": 1}), |candidate| {
        assert!(candidate.at_price(1_000_000).is_none(), "it would be rounded down to less than a dollar");
        let lowest = candidate.at_price(candidate.floor_micros()).unwrap();
        assert_eq!((lowest.price_micros(), lowest.bid_micros()), (1_000_001, 925_926));
        assert_eq!(candidate.at_price(i64::MAX).unwrap().price_micros(), 2_500_000);
    });
    with_candidate(json!({}), |candidate| assert!(candidate.at_price(0).or(candidate.at_price(-1)).is_none()));
}

#[test]
fn a_fixed_price_deal_is_bid_at_exactly_its_price() {
    let deal = json!({"id": "d", "at": 3, "bidfloor": 100.5, "bidfloorcur": "JPY"});
    with_candidate(json!({"cur": "JPY", "imp.0.pmp.deals": [deal]}), |candidate| {
        assert_eq!((candidate.price_micros(), candidate.bid_micros()), (673_350, 100_500_000));
        assert_eq!(candidate.at_price(2_000_000).unwrap().price_micros(), 673_350);
        assert!(candidate.at_price(673_349).is_none());
    });
}

#[test]
fn a_converted_bid_never_costs_more_than_was_set_aside() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..10_000 {
        let most = 10i64.pow(random.u32(7..16));
        let (rate, amount) = (Rate::from_picos(random.i64(1_000_000..most)).unwrap(), random.i64(0..1 << 40));
        assert!(rate.to_book(rate.from_book(amount)) <= amount && rate.from_book(rate.to_book(amount)) >= amount);
    }
}

#[test]
fn prices_are_read_and_written_exactly() {
    for (text, micros) in
        [("0", 0), ("10", 10_000_000), ("0.000001", 1), ("1.05", 1_050_000), ("9223372036854.775807", i64::MAX)]
    {
        let mut written = Vec::new();
        write_micros(&mut written, micros);
        assert_eq!((parse_micros(text), written), (Some(micros), text.into()));
    }
    assert_eq!(["1.2E-3", ".5", "0.0000005", "1e-99"].map(parse_micros), [1200, 500_000, 1, 0].map(Some));
    assert_eq!(["", ".", "-1", "1,5", "1e", "NaN", "1e99", "${AUCTION_PRICE}"].map(parse_micros), [None; 8]);
}
