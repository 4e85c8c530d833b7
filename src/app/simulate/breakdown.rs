//! The exchange's own count by everything that the server's reports tell apart, to check those against.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::offer::{Offer, number, text};
use crate::text::time::{format_rfc3339, now_ms};

/// Every time zone's hours and days begin on a quarter of an hour.
const QUARTER_MS: i64 = 15 * 60_000;
/// How far the server's clock may be from ours.
const MARGIN_MS: i64 = 1000;

/// As the request and the bid state them. What they leave out is `None`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Facts {
    /// The start of the quarter of an hour, in UTC.
    time: String,
    campaign: String,
    creative: String,
    exchange: Option<String>,
    deal: Option<String>,
    site: Option<String>,
    country: Option<String>,
    devicetype: Option<u32>,
}

impl Facts {
    pub fn of(offer: &Offer, exchange: &str, asked_ms: i64) -> Self {
        let known = |text: String| Some(text).filter(|text| !text.is_empty());
        let request = offer.request;
        let site = known(text(&request["app"]["bundle"])).or(known(text(&request["site"]["domain"])));
        Self {
            time: format_rfc3339(asked_ms - asked_ms % QUARTER_MS),
            campaign: offer.text("cid").into(),
            creative: offer.text("crid").into(),
            exchange: known(exchange.into()),
            deal: known(offer.text("dealid").into()),
            site: site.map(|site| site.to_ascii_lowercase()),
            country: known(text(&request["device"]["geo"]["country"])),
            devicetype: Some(number(&request["device"]["devicetype"]) as u32).filter(|kind| *kind > 0),
        }
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    pub bids: i64,
    /// Those that the server was told of.
    pub wins: i64,
    pub impressions: i64,
    /// In the response's currency.
    pub spent_nanos: i64,
    pub clicks: i64,
    pub conversions: i64,
    pub conversion_value_micros: i64,
}

#[derive(Default)]
pub struct Breakdown(BTreeMap<Facts, Figures>);

impl Breakdown {
    pub fn add(&mut self, facts: Facts, figures: Figures) {
        let sum = self.0.entry(facts).or_default();
        sum.bids += figures.bids;
        sum.wins += figures.wins;
        sum.impressions += figures.impressions;
        sum.spent_nanos += figures.spent_nanos;
        sum.clicks += figures.clicks;
        sum.conversions += figures.conversions;
        sum.conversion_value_micros += figures.conversion_value_micros;
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Breakdown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Row<'a> {
            #[serde(flatten)]
            facts: &'a Facts,
            #[serde(flatten)]
            figures: &'a Figures,
        }
        serializer.collect_seq(self.0.iter().map(|(facts, figures)| Row { facts, figures }))
    }
}

/// Waits out the turn of a quarter of an hour, when the server might count a bid in another hour than we do.
pub fn wait_out_the_turn() {
    // A request that is sent now may take a while to be answered.
    let before_ms = 3 * MARGIN_MS;
    let since_closing_ms = (now_ms() + before_ms) % QUARTER_MS;
    let left_ms = before_ms + MARGIN_MS - since_closing_ms;
    if left_ms > 0 {
        std::thread::sleep(Duration::from_millis(left_ms as u64));
    }
}
