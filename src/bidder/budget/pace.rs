//! Even pacing: a token bucket of money.
//!
//! The bucket fills at what is left of the budget over the time that is left, and is a few seconds deep. So an error
//! or a lull is spread over the rest of the day, and never made up in a burst. Most bids lose, so a lease takes from
//! the bucket only what it is expected to cost. These are estimates, in nanos: the budget does not depend on them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::units::{LedgerTime, Nanos};

const DEPTH_S: f64 = 4.0;
const MIN_SHARE: f64 = 0.001;
/// The share follows about this many wins, or this many bids where wins are rare.
const MEMORY_WINS: f64 = 200.0;
const MEMORY_BIDS: f64 = 100_000.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// What is in the bucket. A bid may overdraw it.
    credit: f64,
    /// What has been taken from the bucket, and not yet charged.
    prepaid: f64,
    filled: Option<LedgerTime>,
    /// What recently decided leases drew, and what they cost.
    drawn: f64,
    cost: f64,
}

impl Pace {
    /// The part of the money that is bid that comes to be spent. Until leases are decided, it is taken to be all.
    pub fn share(&self, price: Nanos) -> f64 {
        ((self.cost + price.as_f64()) / (self.drawn + price.as_f64())).clamp(MIN_SHARE, 1.0)
    }

    /// How much may be leased now, out of what is `wanted`, or else how long to wait. `rate` is in nanos a second.
    pub(super) fn allow(
        &mut self,
        rate: f64,
        price: Nanos,
        wanted: Nanos,
        held: Nanos,
        now: LedgerTime,
    ) -> Result<Nanos, Duration> {
        let share = self.share(price);
        let depth = (rate * DEPTH_S).max(price.as_f64());
        // Money that is no longer held cannot be charged.
        self.refund(self.prepaid - held.as_f64() * share);
        let inflow = self.filled.map_or(depth, |filled| rate * now.since(filled).as_secs_f64());
        self.credit = (self.credit + inflow).min(depth);
        self.filled = Some(now);

        // Waiting for half a bucket keeps leases from being crumbs.
        let worthwhile = (wanted.as_f64() * share).min(rate * DEPTH_S / 2.0);
        if self.credit < worthwhile {
            return Err(Duration::try_from_secs_f64((worthwhile - self.credit) / rate).unwrap_or(Duration::MAX));
        }
        Ok(Nanos((self.credit / share) as i128).max(price))
    }

    pub(super) fn lease(&mut self, amount: Nanos, price: Nanos) {
        let expected = amount.as_f64() * self.share(price);
        self.credit -= expected;
        self.prepaid += expected;
    }

    /// Takes back a part of a lease that was never drawn.
    pub(super) fn give_back(&mut self, amount: Nanos, price: Nanos) {
        self.refund(amount.as_f64() * self.share(price));
    }

    fn refund(&mut self, expected: f64) {
        let refund = expected.clamp(0.0, self.prepaid);
        self.prepaid -= refund;
        self.credit += refund;
    }

    /// A cost above what was expected comes out of the bucket at once, so a jump in the win rate is no burst either.
    pub(super) fn charge(&mut self, cost: Nanos) {
        self.prepaid -= cost.as_f64();
        if self.prepaid < 0.0 {
            self.credit += self.prepaid;
            self.prepaid = 0.0;
        }
    }

    /// Learns from a decided lease whose bids were of about `price`.
    pub(super) fn learn(&mut self, drawn: Nanos, cost: Nanos, price: Nanos) {
        let memories = (self.cost / MEMORY_WINS).max(self.drawn / MEMORY_BIDS) / price.as_f64();
        let kept = 1.0 / memories.max(1.0);
        self.drawn = self.drawn * kept + drawn.as_f64();
        self.cost = (self.cost * kept + cost.as_f64()).max(0.0);
    }
}
