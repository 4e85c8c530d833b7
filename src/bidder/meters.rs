//! The bidder's counters. Any thread counts.

use std::ops::RangeInclusive;

use super::auction::Reason;
use super::budget::Kind;
use super::exchanges::Price;
use crate::telemetry::metrics::Counter;

/// The loss reasons that OpenRTB defines. An exchange's own are counted together.
const LOSS_REASONS: [RangeInclusive<u32>; 3] = [0..=11, 100..=105, 200..=215];

/// What became of a notice, a click or a conversion.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Recorded,
    Late,
    Test,
    Forged,
    TooOld,
    Failed,
}

impl Outcome {
    /// Each at the position of its number.
    const NAMES: [&str; 6] = ["recorded", "late", "test", "forged", "too_old", "failed"];
}

pub(super) struct Meters {
    pub(super) bids: Counter,
    pub(super) lease_waits: Counter,
    no_bids: Vec<Counter>,
    notices: [[Counter; Outcome::NAMES.len()]; Kind::ALL.len()],
    clicks: [Counter; Outcome::NAMES.len()],
    conversions: [Counter; Outcome::NAMES.len()],
    losses: Vec<(u32, Counter)>,
    other_losses: Counter,
    unreadable_prices: [(Price, Counter); 2],
}

impl Meters {
    pub(super) fn new() -> Self {
        let no_bids = |reason: &Reason| {
            Counter::new("bidloop_no_bids_total", "Bid requests answered without a bid.", &[("reason", reason.name())])
        };
        let notices = |kind: Kind, outcome| {
            Counter::new("bidloop_notices_total", "Notices received.", &[("kind", kind.name()), ("outcome", outcome)])
        };
        let by_outcome = |name, help| Outcome::NAMES.map(|outcome| Counter::new(name, help, &[("outcome", outcome)]));
        let losses = |reason: &str| Counter::new("bidloop_losses_total", "Loss notices.", &[("reason", reason)]);
        let unreadable = |price: Price| {
            let labels = [("cause", price.fault().unwrap_or_default())];
            (
                price,
                Counter::new(
                    "bidloop_unreadable_prices_total",
                    "Notices charged as the bid, for a fault in their price.",
                    &labels,
                ),
            )
        };
        Self {
            unreadable_prices: [Price::BadSignature, Price::WrongUnit].map(unreadable),
            bids: Counter::new("bidloop_bids_total", "Bids made.", &[]),
            lease_waits: Counter::new("bidloop_lease_waits_total", "Times that a bid waited for the ledger.", &[]),
            no_bids: Reason::ALL.iter().map(no_bids).collect(),
            notices: Kind::ALL.map(|kind| Outcome::NAMES.map(|outcome| notices(kind, outcome))),
            clicks: by_outcome("bidloop_clicks_total", "Calls of /click, with repeats."),
            conversions: by_outcome("bidloop_conversions_total", "Calls of /convert, with repeats."),
            losses: LOSS_REASONS.into_iter().flatten().map(|code| (code, losses(&code.to_string()))).collect(),
            other_losses: losses("other"),
        }
    }

    pub(super) fn no_bid(&self, reason: Reason) {
        self.no_bids[reason as usize].add(1);
    }

    pub(super) fn notice(&self, kind: Kind, outcome: Outcome) {
        self.notices[kind as usize][outcome as usize].add(1);
    }

    pub(super) fn click(&self, outcome: Outcome) {
        self.clicks[outcome as usize].add(1);
    }

    pub(super) fn conversion(&self, outcome: Outcome) {
        self.conversions[outcome as usize].add(1);
    }

    pub(super) fn unreadable_price(&self, price: Price) {
        if let Some((_, counter)) = self.unreadable_prices.iter().find(|(fault, _)| *fault == price) {
            counter.add(1);
        }
    }

    pub(super) fn loss(&self, reason: Option<u32>) {
        let known = self.losses.iter().find(|(code, _)| Some(*code) == reason);
        known.map_or(self.other_losses, |(_, counter)| *counter).add(1);
    }
}
