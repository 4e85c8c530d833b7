//! How each exchange speaks, by its public documents. None of this is read from the bidder's presets, which it tests.

use serde_json::{Value, json};

use super::random::Random;
use super::rules::{self, Rule};

/// What an exchange does with a bid.
pub struct Dialect {
    pub name: &'static str,
    /// The one price macro that it fills.
    pub price_macro: &'static str,
    /// Whether prices are encrypted, and then in micros for one impression.
    pub encrypts: bool,
    pub is_first_price: bool,
    pub win: Option<WinNotice>,
    pub bill: Option<BillNotice>,
    pub loss: Option<LossNotice>,
    /// Whether it fetches VAST from `nurl`.
    pub fetches_vast: bool,
    /// Whether it asks `/ready` before it sends anything.
    pub asks_ready: bool,
    pub gzips: bool,
    /// Adds its own fields to an invented request.
    pub add_fields: fn(&mut Value, &mut Random),
    pub rules: &'static [Rule],
}

#[derive(Clone, Copy, PartialEq)]
pub enum WinNotice {
    /// `nurl` is called for every win, and every win is invoiced.
    Billable,
    /// `nurl` is called at the auction. Some of those ads never show, and are not invoiced.
    AtAuction,
}

#[derive(Clone, Copy, PartialEq)]
pub enum BillNotice {
    Burl,
    /// The ad's own trackers are all that is called.
    Markup,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LossNotice {
    Lurl,
    /// `ext.bid_feedback`, in a later request.
    Feedback,
}

const OPENRTB: Dialect = Dialect {
    name: "openrtb",
    price_macro: "${AUCTION_PRICE}",
    encrypts: false,
    is_first_price: false,
    win: Some(WinNotice::Billable),
    bill: Some(BillNotice::Burl),
    loss: Some(LossNotice::Lurl),
    fetches_vast: false,
    asks_ready: false,
    gzips: false,
    add_fields: |_, _| {},
    rules: &[],
};

pub const ALL: &[Dialect] = &[
    Dialect { add_fields: add_multiplier, ..OPENRTB },
    Dialect {
        name: "google",
        price_macro: "%%WINNING_PRICE%%",
        encrypts: true,
        win: None,
        loss: Some(LossNotice::Feedback),
        add_fields: add_google_fields,
        rules: rules::GOOGLE,
        ..OPENRTB
    },
    Dialect {
        name: "openx",
        price_macro: "${AUCTION_PRICE:OXCRYPT}",
        encrypts: true,
        win: None,
        bill: Some(BillNotice::Markup),
        loss: None,
        rules: rules::OPENX,
        ..OPENRTB
    },
    Dialect { name: "index", win: None, loss: None, rules: rules::INDEX, ..OPENRTB },
    Dialect { name: "applovin", win: Some(WinNotice::AtAuction), gzips: true, rules: rules::APPLOVIN, ..OPENRTB },
    Dialect { name: "unity", gzips: true, rules: rules::UNITY, ..OPENRTB },
    Dialect {
        name: "bidswitch",
        win: None,
        loss: None,
        fetches_vast: true,
        add_fields: add_bidswitch_fields,
        rules: rules::BIDSWITCH,
        ..OPENRTB
    },
    Dialect { name: "xandr", bill: None, asks_ready: true, rules: rules::XANDR, ..OPENRTB },
    Dialect {
        name: "prebid",
        is_first_price: true,
        win: None,
        bill: Some(BillNotice::Markup),
        loss: None,
        rules: rules::PREBID,
        ..OPENRTB
    },
];

/// Now and then the slot is on a screen that several people watch.
fn add_multiplier(request: &mut Value, random: &mut Random) {
    if random.chance(0.02) {
        request["imp"][0]["qty"] = json!({"multiplier": random.within(10..=300) as f64 / 10.0});
    }
}

fn add_google_fields(request: &mut Value, random: &mut Random) {
    for imp in request["imp"].as_array_mut().into_iter().flatten() {
        let accounts = if random.chance(0.5) { json!(["87998475627"]) } else { json!(["12345678901", "87998475627"]) };
        imp["ext"] = json!({"billing_id": accounts, "allowed_restricted_category": [32]});
    }
}

fn add_bidswitch_fields(request: &mut Value, random: &mut Random) {
    request["ext"] = json!({"ssp": "example", "clktrkrq": u8::from(random.chance(0.5))});
    // Its native request is an object, where OpenRTB has a string.
    if let Some(native) = request.pointer_mut("/imp/0/native/request") {
        *native = serde_json::from_str(native.as_str().unwrap_or_default()).unwrap_or_default();
    }
}
