//! What an exchange says became of a bid, and what that costs.

use super::{Claim, LATEST_NOTICE_MS};
use crate::bidder::openrtb::parse_micros;

/// Which of a bid's three URLs was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The auction was won.
    Win,
    /// The ad was shown, and the charge is due.
    Bill,
    /// The auction was lost.
    Loss,
}

impl Kind {
    /// All three, each at the position of its number.
    pub const ALL: [Self; 3] = [Self::Win, Self::Bill, Self::Loss];

    pub(in crate::bidder) fn is_charged(self, charges_wins: bool) -> bool {
        self == Self::Bill || (self == Self::Win && charges_wins)
    }

    /// As in its URL and in the ledger.
    pub fn name(self) -> &'static str {
        ["win", "bill", "loss"][self as usize]
    }
}

/// A notice whose claim has been verified.
#[derive(Clone, Copy, Debug)]
pub struct Notice<'a> {
    /// Its URL.
    pub kind: Kind,
    /// What its token says.
    pub claim: Claim<'a>,
    /// The clearing CPM, as the exchange wrote it.
    pub price: &'a str,
    /// Why the bid lost, as the exchange wrote it.
    pub reason: &'a str,
}

impl Notice<'_> {
    /// Whether the creative is only being reviewed.
    pub fn is_audit(&self) -> bool {
        self.price.trim().eq_ignore_ascii_case("audit")
    }

    /// Whether it comes after its window, when its money may have been spent again.
    pub fn is_late(&self, now_ms: i64) -> bool {
        now_ms > self.window_end_ms()
    }

    /// Whether it can no longer be told from a repeat, and must be refused.
    pub fn is_too_old(&self, now_ms: i64) -> bool {
        now_ms > self.window_end_ms() + LATEST_NOTICE_MS
    }

    fn window_end_ms(&self) -> i64 {
        self.claim.time_ms + i64::from(self.claim.window_s) * 1000
    }

    /// The clearing price in the campaign file's currency, at most the bid. `None` if it cannot be read.
    pub fn stated_nanos(&self) -> Option<i64> {
        parse_micros(self.price.trim()).map(|micros| self.claim.rate.to_book(micros).min(self.claim.cost_nanos))
    }
}
