//! What OpenRTB and each exchange demand of a bid. These checks share no code with the bidder, so they can fail it.

use serde_json::Value;

use super::offer::{Offer, list, micros, number, text, with_id};

/// A demand in words, and whether a bid meets it.
pub type Rule = (&'static str, fn(&Offer) -> bool);

/// The first rule that the bid breaks: of OpenRTB's, and then of the exchange's `own`.
pub fn first_broken(offer: &Offer, own: &[Rule]) -> Option<&'static str> {
    OPENRTB.iter().chain(own).find(|(_, is_kept)| !is_kept(offer)).map(|(demand, _)| *demand)
}

const OPENRTB: &[Rule] = &[
    ("the response has the request's id", |it| text(&it.response["id"]) == text(&it.request["id"]).trim()),
    ("a bid names an impression, in a format that it offers", |it| it.slot().is_object()),
    ("a bid has an id of its own", |it| {
        !it.text("id").is_empty() && it.earlier.iter().all(|b| b["id"] != it.bid["id"])
    }),
    ("a bid has crid and adomain", |it| !it.text("crid").is_empty() && !list(&it.bid["adomain"]).is_empty()),
    ("a bid has markup, or a nurl that serves it", |it| !it.text("adm").is_empty() || !it.text("nurl").is_empty()),
    ("the price meets the floor", |it| it.price_micros() >= floor_micros(it).max(1)),
    ("ext.dsa is sent where it is required", has_dsa_if_required),
    ("the DSA notice is shown by one side", has_one_side_show_dsa),
    ("a pod gets each advertiser once", is_only_ad_of_advertiser_in_pod),
    ("a dynamic pod is kept to maxseq and poddur", fits_dynamic_pod),
];

pub const GOOGLE: &[Rule] = &[
    ("burl has %%WINNING_PRICE%%", |it| it.text("burl").contains("%%WINNING_PRICE%%")),
    ("ext.billing_id is one that was offered", has_offered_billing_id),
    ("crid has at most 64 bytes", |it| it.text("crid").len() <= 64),
    ("the creative is not excluded", |it| {
        list(&it.imp["ext"]["excluded_creatives"]).iter().all(|other| other["buyer_creative_id"] != it.bid["crid"])
    }),
    ("restricted categories are allowed", |it| {
        let allowed = list(&it.imp["ext"]["allowed_restricted_category"]);
        list(&it.bid["ext"]["restricted_category"]).iter().all(|category| allowed.contains(category))
    }),
    ("the feedback token has at most 64 bytes", |it| {
        text(&it.bid["ext"]["event_notification_token"]["payload"]).len() <= 64
    }),
    ("a banner's link to the bidder follows the click macro", |it| {
        it.format() != "banner" || !it.text("adm").contains("/click?t=")
    }),
];

pub const OPENX: &[Rule] = &[("a tracker in adm has ${AUCTION_PRICE:OXCRYPT}", |it| {
    it.trackers().iter().any(|url| url.contains("${AUCTION_PRICE:OXCRYPT}"))
})];

pub const INDEX: &[Rule] = &[
    ("adm or burl has ${AUCTION_PRICE}", |it| price_macros(it, "adm") + price_macros(it, "burl") > 0),
    ("the markup is in adm", |it| !it.text("adm").is_empty()),
    ("native markup is inside a native wrapper", |it| {
        it.format() != "native"
            || serde_json::from_str::<Value>(it.text("adm")).is_ok_and(|adm| adm["native"].is_object())
    }),
    ("adomain has at most 128 characters", |it| list(&it.bid["adomain"]).iter().all(|name| text(name).len() <= 128)),
];

pub const APPLOVIN: &[Rule] = &[
    ("the response has at most 4 KB", |it| it.response_bytes <= 4096),
    ("the markup is in adm", |it| !it.text("adm").is_empty()),
    ("burl has ${AUCTION_PRICE}", |it| price_macros(it, "burl") > 0),
];

pub const UNITY: &[Rule] = &[
    ("the response has cur and seat", |it| it.response["cur"].is_string() && it.seatbid["seat"].is_string()),
    ("a bid has cat and adm", |it| !list(&it.bid["cat"]).is_empty() && !it.text("adm").is_empty()),
    (
        "a bid has one adomain, without www",
        |it| matches!(list(&it.bid["adomain"]), [only] if !text(only).starts_with("www.")),
    ),
    ("a banner or a video has ext.crtype", |it| {
        !matches!(it.format(), "banner" | "video") || it.bid["ext"]["crtype"].is_string()
    }),
    ("a banner has w and h", |it| it.format() != "banner" || number(&it.bid["w"]) * number(&it.bid["h"]) > 0.0),
    ("an ad for an app has ext.storeurl", |it| it.bid["bundle"].is_null() || it.bid["ext"]["storeurl"].is_string()),
    ("a price has at most three decimals", |it| it.price_micros() % 1000 == 0),
];

pub const BIDSWITCH: &[Rule] = &[
    ("the response has ext.protocol", |it| it.response["ext"]["protocol"].is_string()),
    ("a seat has at most two bids", |it| it.earlier.len() < 2),
    ("a banner has iurl", |it| it.format() != "banner" || !it.text("iurl").is_empty()),
    ("VAST comes by URL, not in adm", |it| !it.is_stream() || it.bid["adm"].is_null()),
    ("burl has ${AUCTION_PRICE}", |it| price_macros(it, "burl") > 0),
    ("adm and nurl have the price macro at most once", |it| price_macros(it, "adm") + price_macros(it, "nurl") <= 1),
    ("a banner has the click macro if it is asked for, and no ad has it twice", |it| {
        let macros = it.text("adm").matches("${CLICK_URL:URLENCODE}").count();
        let is_banner = it.format() == "banner";
        let is_asked_for = is_banner && number(&it.request["ext"]["clktrkrq"]) == 1.0;
        (usize::from(is_asked_for)..=usize::from(is_banner)).contains(&macros)
    }),
];

pub const XANDR: &[Rule] = &[
    ("seat is the member's id", |it| it.seatbid["seat"].is_string()),
    ("nurl has the price macro, and at most 2,000 characters", |it| {
        price_macros(it, "nurl") > 0 && it.text("nurl").len() <= 2000
    }),
    ("lurl has no price macro", |it| price_macros(it, "lurl") == 0),
];

pub const PREBID: &[Rule] = &[("a tracker in adm has ${AUCTION_PRICE}, since no notice is sent", |it| {
    it.trackers().iter().any(|url| url.contains("${AUCTION_PRICE}"))
})];

fn price_macros(offer: &Offer, key: &str) -> usize {
    offer.text(key).matches("${AUCTION_PRICE}").count()
}

/// The deal's floor, else the one for the ad's length, else the impression's. Zero if it is in another currency.
fn floor_micros(offer: &Offer) -> i64 {
    let seconds = number(&offer.bid["dur"]);
    let by_length = |terms: &Value| {
        let covers = |range: &&Value| {
            seconds >= number(&range["mindur"]) && (range["maxdur"].is_null() || seconds <= number(&range["maxdur"]))
        };
        let ranges = list(&terms["durfloors"]).iter().filter(covers).map(|range| micros(&range["bidfloor"]));
        ranges.fold(micros(&terms["mincpmpersec"]).saturating_mul(seconds as i64), i64::max)
    };
    let (deal, imp) = (offer.deal(), offer.imp);
    let floors = [
        (by_length(deal), deal),
        (micros(&deal["bidfloor"]), deal),
        (by_length(offer.slot()), imp),
        (micros(&imp["bidfloor"]), imp),
    ];
    let Some((floor, owner)) = floors.into_iter().find(|(floor, _)| *floor > 0) else { return 0 };
    let currency = owner["bidfloorcur"].as_str().unwrap_or("USD");
    if currency.eq_ignore_ascii_case(offer.response["cur"].as_str().unwrap_or("USD")) { floor } else { 0 }
}

fn has_dsa_if_required(offer: &Offer) -> bool {
    let (asked, given) = (&offer.request["regs"]["ext"]["dsa"], &offer.bid["ext"]["dsa"]);
    number(&asked["dsarequired"]) < 2.0 || given["behalf"].is_string() && given["paid"].is_string()
}

fn has_one_side_show_dsa(offer: &Offer) -> bool {
    let given = &offer.bid["ext"]["dsa"];
    match offer.request["regs"]["ext"]["dsa"]["pubrender"].as_u64() {
        _ if given.is_null() => true,
        Some(0) => given["adrender"] == 1,
        Some(2) => given["adrender"] != 1,
        _ => true,
    }
}

fn is_only_ad_of_advertiser_in_pod(offer: &Offer) -> bool {
    let pod = &offer.slot()["podid"];
    let shares_pod = |other: &&Value| {
        let imp = with_id(&offer.request["imp"], &other["impid"]);
        let is_same_imp = other["impid"] == offer.bid["impid"];
        !pod.is_null() && imp[offer.format()]["podid"] == *pod || is_same_imp && offer.is_in_dynamic_pod()
    };
    let mut others = offer.earlier.iter().filter(shares_pod).flat_map(|other| list(&other["adomain"]));
    !others.any(|domain| list(&offer.bid["adomain"]).contains(domain))
}

fn fits_dynamic_pod(offer: &Offer) -> bool {
    if !offer.is_in_dynamic_pod() {
        return true;
    }
    let ads = offer.earlier.iter().filter(|other| other["impid"] == offer.bid["impid"]).chain([offer.bid]);
    let lengths = Vec::from_iter(ads.map(|ad| number(&ad["dur"])));
    let most = number(&offer.slot()["maxseq"]);
    let has_place = most == 0.0 || lengths.len() as f64 <= most;
    has_place && !lengths.contains(&0.0) && lengths.iter().sum::<f64>() <= number(&offer.slot()["poddur"])
}

fn has_offered_billing_id(offer: &Offer) -> bool {
    let on_deal = list(&offer.deal()["ext"]["billing_id"]);
    let offered = if on_deal.is_empty() { list(&offer.imp["ext"]["billing_id"]) } else { on_deal };
    match &offer.bid["ext"]["billing_id"] {
        Value::Null => offered.len() <= 1,
        ours => offered.iter().any(|id| text(id) == text(ours)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The rule that the second of two bids in a pod breaks, once `key` of it is replaced.
    fn verdict(key: &str, value: Value, own: &[Rule], response_bytes: usize) -> Option<&'static str> {
        let imp = json!({"id": "1", "video": {"poddur": 40, "mincpmpersec": 0.1}, "ext": {"billing_id": ["7", "8"]}});
        let request = json!({"id": "r", "imp": [imp], "regs": {"ext": {"dsa": {"dsarequired": 2}}}});
        let bid = |id| {
            let ext = json!({"dsa": {"behalf": id, "paid": id}, "billing_id": "9"});
            let burl = "${AUCTION_PRICE} %%WINNING_PRICE%%";
            json!({"id": id, "impid": "1", "mtype": 2, "dur": 20, "price": 2, "crid": id, "adomain": [id], "adm": id, "burl": burl, "ext": ext})
        };
        let mut response = json!({"id": "r", "seatbid": [{"bid": [bid("a"), bid("b")]}]});
        response["seatbid"][0]["bid"][1][key] = value;
        first_broken(&Offer::all(&request, &response, response_bytes)[1], own)
    }

    #[test]
    fn a_bid_that_breaks_one_rule_is_rejected_by_that_rule() {
        assert_eq!(verdict("price", json!(2), APPLOVIN, 4096), None);
        assert_eq!(verdict("price", json!(2), APPLOVIN, 4097), Some("the response has at most 4 KB"));
        assert_eq!(verdict("price", json!(2), GOOGLE, 0), Some("ext.billing_id is one that was offered"));
        for (key, value, rule) in [
            ("impid", json!("2"), "a bid names an impression, in a format that it offers"),
            ("id", json!("a"), "a bid has an id of its own"),
            ("price", json!(1.999), "the price meets the floor"),
            ("ext", json!({}), "ext.dsa is sent where it is required"),
            ("adomain", json!(["a"]), "a pod gets each advertiser once"),
            ("dur", Value::Null, "a dynamic pod is kept to maxseq and poddur"),
        ] {
            assert_eq!(verdict(key, value, &[], 0), Some(rule));
        }
    }
}
