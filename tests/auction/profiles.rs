//! What an exchange's profile does to a bid, and to the reading of its price.

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::exchanges::{ChargeOn, Price, PriceKey};
use bidloop::bidder::openrtb::Request;
use serde_json::{Value, json};

use crate::fixtures::*;

/// Google's published examples.
pub const PRICE_KEYS: &str =
    "skU7Ax_NL5pPAFyKdkfZjZz2-VhIN8bjj1rVFOaJ_5o=:arO23ykdNqUQ5LEoQ0FVmPkBd7xB5CO89PDZlSjpFxo=";
/// 1900, under those keys.
pub const ENCRYPTED: &str = "YWJjMTIzZGVmNDU2Z2hpN7fhCuPemCAWJRxOgA";

fn at(profile: Value, file: Value) -> Value {
    with(file, json!({"exchanges.default": profile}))
}

/// The response's text, or the reason for none.
fn respond(file: &Value, changes: Value) -> String {
    let body = request(changes).to_string();
    let answer = answer_bytes(&book(file), &Request::parse(body.as_bytes()).unwrap(), &notices());
    answer.map_or_else(|reason| reason.name().into(), |json| String::from_utf8(json).unwrap())
}

#[track_caller]
fn response(file: &Value, changes: Value) -> Value {
    let text = respond(file, changes);
    serde_json::from_str(&text).expect(&text)
}

#[track_caller]
fn first_bid(file: &Value, changes: Value) -> Value {
    bids(&response(file, changes))[0].clone()
}

fn clickable() -> Value {
    let adm = "<a href=\"{{click_url}}\">{{click_id}}</a>";
    file(
        json!({"creatives.0.adm": adm, "creatives.0.landing": "https://shoes.example/", "creatives.0.iurl": "https://i"}),
    )
}

#[test]
fn an_exchange_has_its_own_profile_or_else_the_default_and_any_key_overrides_a_preset() {
    let exchanges = json!({
        "max": {"preset": "applovin", "win_within": 5},
        "other": {"preset": "applovin", "charge_on": "win", "sync_url": "https://x.example/?u={{uid}}"},
        "billless": {"notices": ["nurl"], "charge_on": "bill"},
        "default": {"losses": "final"},
    });
    let book = book(&with(file(json!({})), json!({"exchanges": exchanges})));
    let terms = |name| {
        let exchange = book.exchange(name);
        (exchange.win_within(), exchange.losses_are_final(), exchange.charge_on())
    };
    assert_eq!(terms("max"), (Some(5), false, Some(ChargeOn::Bill)));
    assert_eq!(terms("other"), (None, false, Some(ChargeOn::Win)));
    assert_eq!(terms("billless"), (None, false, Some(ChargeOn::Win)));
    assert_eq!([terms(""), terms("unknown")], [(None, true, None); 2]);
    assert_eq!(book.exchange("other").sync_url(), Some("https://x.example/?u={{uid}}"));
}

#[test]
fn no_preset_frees_money_early_since_no_exchanges_pages_promise_that() {
    for preset in ["openrtb", "google", "openx", "index", "applovin", "unity", "bidswitch", "xandr", "prebid"] {
        let book = book(&at(json!({"preset": preset}), file(json!({}))));
        assert_eq!((book.exchange("").win_within(), book.exchange("").losses_are_final()), (None, false), "{preset}");
    }
}

#[test]
fn a_profile_that_cannot_work_is_a_fault_that_names_the_cure() {
    for (profile, phrase) in [
        (json!({"preset": "gogle"}), "\"google\""),
        (json!({"max_byte": 1}), "did you mean \"max_bytes\""),
        (json!({"notices": ["lurl"]}), "no notice would ever be charged"),
        (json!({"preset": "google", "win_within": 10}), "remove \"win_within\""),
        (json!({"vast_by_url": true, "notices": ["nurl"]}), "add \"burl\""),
        (json!({"preset": "xandr"}), "needs your seat"),
        (json!({"price": {"macro": "\"}"}}), "macro alone"),
        (json!({"price": {"unit": "micros"}}), "impression_micros"),
        (json!({"sync_url": "https://x.example/"}), "{{uid}}"),
        (json!({"bid_ext": [1]}), "an object"),
    ] {
        let file = at(profile, with(file(json!({})), json!({"seat": "REMOVE"})));
        let faults = Book::parse(file.to_string().as_bytes()).unwrap_err().to_string();
        assert!(faults.contains(phrase), "{faults}");
    }
}

#[test]
fn an_encrypted_price_is_believed_only_with_its_signature() {
    let book = book(&at(json!({"preset": "google"}), file(json!({}))));
    let key = PriceKey::parse(PRICE_KEYS).unwrap();
    let read = |text: &str| book.exchange("").read_price(text, Some(&key), 3_000_000);
    assert_eq!(read("YWJjMTIzZGVmNDU2Z2hpN7fhCuPemCce_6msaw"), Price::Stated(100_000));
    assert_eq!(read("YWJjMTIzZGVmNDU2Z2hpN7fhCuPemC32prpWWw"), Price::Stated(2_700_000));
    for padding in ["", "==", ".."] {
        assert_eq!(read(&format!("{ENCRYPTED}{padding}")), Price::Stated(1_900_000));
    }
    for position in 0..ENCRYPTED.len() {
        let mut damaged = ENCRYPTED.to_owned();
        damaged.replace_range(position..=position, "Q");
        assert_eq!(read(&damaged), Price::BadSignature, "{damaged}");
    }
    assert_eq!(["0", "1900", &ENCRYPTED[1..]].map(read), [Price::BadSignature; 3]);
    assert_eq!(["", "%%WINNING_PRICE%%", "${AUCTION_PRICE}"].map(read), [Price::Unstated; 3]);
    assert_eq!(book.exchange("").read_price(ENCRYPTED, None, 3_000_000), Price::BadSignature);

    let standard_alphabet = "sIxwz7yw62yrfoLGt12lIHKuYrK/S5kLuApI2BQe7Ac=:v3fsVcMBMMHYzRhi7SpM0sdqwzvAxM6KPTu9OtVod5I=";
    let key = PriceKey::parse(standard_alphabet).unwrap();
    let price = book.exchange("").read_price("SjpvRwAB4kB7jEpgW5IA8p73ew9ic6VZpFsPnA==", Some(&key), 800_000_000_000);
    assert_eq!(price, Price::Stated(709_959_680_000));
    assert!([&PRICE_KEYS[..44], &PRICE_KEYS[4..], "a:b"].iter().all(|keys| PriceKey::parse(keys).is_err()));
}

#[test]
fn a_price_in_the_wrong_unit_is_told_from_a_true_one_either_way() {
    let key = PriceKey::parse(PRICE_KEYS).unwrap();
    let read = |unit, text, key| {
        book(&at(json!({"price": {"unit": unit}}), file(json!({})))).exchange("").read_price(text, key, 2_500_000)
    };
    assert_eq!(read("cpm", "1.9", None), Price::Stated(1_900_000));
    assert_eq!(read("cpm", "0.001", None), Price::Stated(1_000));
    assert_eq!(read("impression_micros", "1900", None), Price::Stated(1_900_000));
    assert_eq!(read("cpm", "1900", None), Price::WrongUnit);
    assert_eq!(read("impression_micros", "1.9", None), Price::WrongUnit);
    assert_eq!(read("cpm", ENCRYPTED, Some(&key)), Price::WrongUnit);
}

#[test]
fn a_new_exchange_is_a_profile_and_nothing_else() {
    let profile = json!({
        "seat": "77", "notices": ["burl", "lurl"], "price": {"macro": "[PRICE]", "in_losses": false, "decimals": 1},
        "click": {"macro": "[CLICK]"}, "ext": {"v": 2}, "bid_ext": {"kind": "any", "gone": 1},
        "bid_ext_by_format": {"banner": {"kind": "html", "gone": null}},
    });
    let file = at(profile, with(clickable(), json!({"campaigns.0.cpm": 2.59})));
    let response = response(&file, json!({"wseat": ["77"]}));
    let bid = &bids(&response)[0];
    assert_eq!((&response["ext"], &response["seatbid"][0]["seat"]), (&json!({"v": 2}), &json!("77")));
    assert_eq!((&bid["ext"], &bid["price"], &bid["nurl"]), (&json!({"kind": "html"}), &json!(2.5), &Value::Null));
    assert_eq!(bid["burl"], "https://bidder.example/bill?t=TOKEN&price=[PRICE]");
    assert_eq!(bid["lurl"], "https://bidder.example/loss?t=TOKEN&reason=${AUCTION_LOSS}");
    assert_eq!(bid["adm"], "<a href=\"[CLICK]https://bidder.example/click?t=CLICK\">CLICK</a>");
    assert_eq!(respond(&file, json!({"wseat": ["acme"]})), "seat");
    assert_eq!(respond(&file, json!({"imp.0.bidfloor": 2.51})), "floor");
}

#[test]
fn a_response_keeps_to_max_bids_and_max_bytes_and_a_smaller_ad_takes_a_large_ones_place() {
    let imps = json!({"imp": Vec::from_iter((0..9).map(|id| json!({"id": id, "banner": {"w": 300, "h": 250}})))});
    assert_eq!(bids(&response(&at(json!({"max_bids": 2}), file(json!({}))), imps.clone())).len(), 2);

    let large = campaign(json!({"id": "large", "cpm": 9, "creatives.0.adm": "x".repeat(4000)}));
    let applovin = json!({"preset": "applovin"});
    assert_eq!(respond(&at(applovin.clone(), file_of([large.clone()])), json!({})), "response_full");
    let both = file_of([large, campaign(json!({"creatives.0.adm": "y".repeat(1000)}))]);
    let text = respond(&at(applovin, both), imps);
    assert!(text.len() <= 4000 && !text.contains("large") && text.matches("impid").count() == 2, "{text}");
}

#[test]
fn trying_ad_after_ad_against_max_bytes_is_given_up_before_it_takes_long() {
    let imps = json!({"imp": Vec::from_iter((0..256).map(|id| json!({"id": id, "banner": {"w": 300, "h": 250}})))});
    let large = (0..10).map(|id| campaign(json!({"id": id, "creatives.0.adm": "x".repeat(100_000)})));
    assert_eq!(respond(&at(json!({"max_bytes": 4000}), file_of(large)), imps), "too_much_work");
}

#[test]
fn a_response_takes_no_further_bid_past_a_mebibyte() {
    let imps = json!({"imp": Vec::from_iter((0..256).map(|id| json!({"id": id, "banner": {"w": 300, "h": 250}})))});
    assert_eq!(bids(&response(&file(json!({"creatives.0.adm": "x".repeat(200_000)})), imps)).len(), 6);
}

#[test]
fn a_bid_to_google_has_its_macros_a_billing_id_and_a_feedback_token() {
    let file = at(json!({"preset": "google"}), clickable());
    let bid = first_bid(&file, json!({"imp.0.ext.billing_id": ["11", 22]}));
    assert_eq!(bid["ext"], json!({"billing_id": "11", "event_notification_token": {"payload": "BACK"}}));
    assert_eq!(bid["burl"], "https://bidder.example/bill?t=TOKEN&price=%%WINNING_PRICE%%");
    assert_eq!(bid["adm"], "<a href=\"%%CLICK_URL_UNESC%%https%3A%2F%2Fbidder.example%2Fclick%3Ft%3DCLICK\">CLICK</a>");
    assert!(bid["nurl"].is_null() && bid["lurl"].is_null());

    let file = with(file, json!({"campaigns.0.billing_id": 22, "campaigns.0.deals": "d"}));
    assert_eq!(first_bid(&file, json!({"imp.0.ext.billing_id": ["11", 22]}))["ext"]["billing_id"], "22");
    assert_eq!(respond(&file, json!({"imp.0.ext.billing_id": ["11"]})), "billing_id");
    let on_deal =
        json!({"imp.0.ext.billing_id": ["11"], "imp.0.pmp.deals": [{"id": "d", "ext": {"billing_id": ["22"]}}]});
    assert_eq!(first_bid(&file, on_deal)["dealid"], "d");
}

#[test]
fn google_gets_a_restricted_ad_only_where_it_is_allowed_and_always_declared() {
    let file = at(json!({"preset": "google"}), file(json!({"creatives.0.restricted_category": [33]})));
    let allowing = |categories| json!({"imp.0.ext.allowed_restricted_category": categories});
    assert_eq!(first_bid(&file, allowing(json!([32, 33])))["ext"]["restricted_category"], json!([33]));
    assert_eq!([respond(&file, allowing(json!([32]))), respond(&file, json!({}))], ["excluded_creative"; 2]);
}

#[test]
fn google_knows_each_creative_by_a_crid_of_its_own_and_can_exclude_it_by_that() {
    let campaigns =
        [json!({"cpm": 3}), json!({"id": "socks"}), json!({"id": "hats", "cpm": 1, "creatives.0.id": "h".repeat(65)})];
    let file = at(json!({"preset": "google"}), file_of(campaigns.map(campaign)));
    let mut excluded = Vec::new();
    for _ in 0..3 {
        let crid = first_bid(&file, json!({"imp.0.ext.excluded_creatives": excluded}))["crid"].clone();
        excluded.push(json!({"buyer_creative_id": crid}));
    }
    let crids = Vec::from_iter(excluded.iter().map(|it| it["buyer_creative_id"].as_str().unwrap()));
    assert!(crids[..2] == ["shoes/a", "socks/a"] && crids[2].len() <= 64, "{crids:?}");
    assert_eq!(respond(&file, json!({"imp.0.ext.excluded_creatives": excluded})), "excluded_creative");
}

#[test]
fn a_campaign_that_lacks_what_an_exchange_requires_does_not_bid_there() {
    let unity = |changes| at(json!({"preset": "unity"}), file(changes));
    assert_eq!(respond(&unity(json!({})), json!({})), "exchange_rule");
    let bid = first_bid(&unity(json!({"cat": "IAB1", "adomain": ["www.a.example", "b.example"]})), json!({}));
    assert_eq!((&bid["adomain"], &bid["ext"]), (&json!(["a.example"]), &json!({"crtype": "HTML"})));
    assert_eq!(respond(&at(json!({"preset": "bidswitch"}), file(json!({}))), json!({})), "exchange_rule");
}

#[test]
fn a_click_script_is_added_only_on_request_and_never_where_scripts_are_barred() {
    let file = at(json!({"preset": "bidswitch"}), clickable());
    let macros = |changes| respond(&file, changes).matches("${CLICK_URL:URLENCODE}").count();
    assert_eq!([macros(json!({})), macros(json!({"ext.clktrkrq": 1}))], [0, 1]);
    assert_eq!(respond(&file, json!({"ext.clktrkrq": 1, "imp.0.banner.btype": [3]})), "banner_type");
}

#[test]
fn where_only_the_ad_can_report_its_bill_an_ad_that_cannot_carry_the_tracker_does_not_bid() {
    let native = json!({"creatives.0": {"id": "n", "native": {"title": "Shoes", "link": "https://shoes.example/"}}});
    let native = at(json!({"preset": "openx"}), file(native));
    let asking = |method: u32| {
        let request = json!({"assets": [{"id": 1, "title": {}}], "eventtrackers": [{"event": 1, "methods": [method]}]});
        json!({"imp.0": {"id": "1", "native": {"request": request}}})
    };
    let adm: Value = serde_json::from_str(first_bid(&native, asking(1))["adm"].as_str().unwrap()).unwrap();
    assert_eq!(adm["eventtrackers"][0]["url"], "https://bidder.example/bill?t=SHOWN&price=${AUCTION_PRICE:OXCRYPT}");
    assert_eq!(respond(&native, asking(2)), "exchange_rule");

    let cut_short = json!({"creatives.0": {"id": "v", "video": {"mimes": ["video/mp4"]}, "adm": "<VAST><Ad>"}});
    let video = json!({"imp.0": {"id": "1", "video": {"mimes": ["video/mp4"]}}});
    assert_eq!(respond(&at(json!({"preset": "openx"}), file(cut_short)), video), "exchange_rule");
}

#[test]
fn dsa_is_sent_where_it_is_asked_for_and_a_bid_that_would_be_rejected_is_not_made() {
    let asking = |level: u32, pubrender: Value| json!({"regs.ext.dsa": {"dsarequired": level, "pubrender": pubrender}});
    let (quiet, showing) = (json!({"dsa": {"paid": "A \"B\""}}), json!({"dsa": {"paid": "A", "adrender": true}}));
    expect_outcomes(
        &campaign(json!({})),
        &request(json!({})),
        json!([
            [{}, asking(1, json!(1)), "bid"],
            [{}, asking(2, json!(1)), "dsa"],
            [{}, asking(3, json!(2)), "dsa"],
            [quiet, asking(3, json!(2)), "bid"],
            [quiet, asking(2, Value::Null), "bid"],
            [quiet, asking(2, json!(0)), "dsa"],
            [showing, asking(2, json!(0)), "bid"],
            [showing, asking(2, json!(2)), "dsa"],
        ]),
    );
    let file = file(quiet);
    let expected = json!({"dsa": {"behalf": "A \"B\"", "paid": "A \"B\"", "adrender": 0}});
    assert_eq!(first_bid(&file, asking(1, json!(1)))["ext"], expected);
    assert_eq!(first_bid(&file, json!({}))["ext"], Value::Null);
    assert_eq!(first_bid(&file, asking(1, json!(0)))["ext"], Value::Null, "nobody would show this notice");
}

#[test]
fn a_publisher_who_asks_is_told_whether_a_profile_of_the_user_chose_the_ad() {
    let asking = json!({"regs.ext.dsa": {"dsarequired": 2, "datatopub": 2}});
    for (target, parameters) in [(json!({}), json!([2])), (json!({"segment": "dads"}), json!([1, 2]))] {
        let bid = first_bid(&file(json!({"dsa": {"paid": "A"}, "target": target})), asking.clone());
        assert_eq!(bid["ext"]["dsa"]["transparency"], json!([{"domain": "bidder.example", "dsaparams": parameters}]));
    }
}

#[test]
fn unity_is_told_the_store_page_of_an_advertised_app() {
    for (bundle, url) in [
        ("com.example.shoes", "https://play.google.com/store/apps/details?id=com.example.shoes"),
        ("1234567", "https://apps.apple.com/app/id1234567"),
    ] {
        let file = at(json!({"preset": "unity"}), file(json!({"cat": "IAB1", "bundle": bundle})));
        assert_eq!(first_bid(&file, json!({}))["ext"]["storeurl"], url);
    }
}

#[test]
fn what_an_exchange_will_not_take_is_told_when_the_file_is_read_unless_the_campaign_does_not_buy_there() {
    for (preset, changes, cure) in [
        ("unity", json!({}), "add \"cat\""),
        ("bidswitch", json!({}), "add \"iurl\""),
        ("google", json!({}), "link to {{click_url}}"),
        ("applovin", json!({"creatives.0.adm": "x".repeat(4000)}), "only 4000 bytes"),
    ] {
        let file = with(file(changes), json!({"exchanges.There.preset": preset}));
        let warnings =
            |changes| Vec::from_iter(book(&with(file.clone(), changes)).warnings().iter().map(ToString::to_string));
        let told = warnings(json!({}));
        assert!(matches!(&told[..], [one] if one.contains("\"There\"") && one.contains(cure)), "{told:?}");
        assert_eq!(warnings(json!({"campaigns.0.exclude.exchange": "There"})), [""; 0]);
        assert_eq!(warnings(json!({"campaigns.0.target.exchange": "elsewhere"})), [""; 0]);
        let starter = at(json!({"preset": preset}), serde_json::from_str(STARTER_FILE).unwrap());
        assert!(book(&starter).warnings().is_empty(), "{preset}");
    }
}
