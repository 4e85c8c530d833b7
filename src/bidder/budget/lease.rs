//! A lease as the ledger keeps it: how much it holds, and until when.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::units::{LedgerTime, MAX_TICK, Nanos};

/// The longest `tmax` that is honoured, and so the longest between a draw and its bid reaching the exchange.
pub const MAX_TMAX: Duration = Duration::from_secs(10);
/// For what the ledger's clock may gain on real time, and a bid's way through the network.
const MARGIN: Duration = MAX_TICK.saturating_add(Duration::from_secs(1));

/// Chosen by the instance that asks, so that it can close a lease whose grant it never heard of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeaseId(pub u64);

/// Names a bid across all instances. As text it is 28 hexadecimal digits, which sort by `due_s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BidId {
    /// About the Unix second at which its window ends. It keeps the notices in order of time.
    pub due_s: u32,
    pub lease: LeaseId,
    /// How many bids had drawn on that lease before.
    pub index: u16,
}

impl BidId {
    pub fn to_bytes(self) -> [u8; 14] {
        let number = u128::from(self.due_s) << 80 | u128::from(self.lease.0) << 16 | u128::from(self.index);
        *number.to_be_bytes().last_chunk().expect("14 of 16 bytes")
    }

    pub fn to_hex(self) -> [u8; 28] {
        let mut hex = [0; 28];
        for (pair, byte) in hex.chunks_exact_mut(2).zip(self.to_bytes()) {
            pair.copy_from_slice(&[byte >> 4, byte & 15]);
        }
        // A loop of its own, and no table, so that the compiler can vectorise it.
        for digit in &mut hex {
            *digit += if *digit < 10 { b'0' } else { b'a' - 10 };
        }
        hex
    }

    pub fn from_hex(hex: &str) -> Option<Self> {
        let number = u128::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 28)?;
        Some(Self { due_s: (number >> 80) as u32, lease: LeaseId((number >> 16) as u64), index: number as u16 })
    }
}

impl fmt::Display for BidId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(str::from_utf8(&self.to_hex()).expect("ASCII digits"))
    }
}

/// The way that notices come: a digest of an exchange's name and the public URL that it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Route(pub i64);

impl Route {
    /// For leases that need no proof that notices can come.
    pub const TRUSTED: Self = Self(0);
}

/// How the bids of a lease are settled. Bids share a lease only if these are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Terms {
    pub route: Route,
    /// The seconds within which every win and bill is promised.
    pub window_s: u32,
    /// The seconds within which every bid that wins has a notice, if the exchange promises that sooner.
    pub win_within_s: Option<u32>,
}

impl Terms {
    /// For how long a bid of which nothing is heard keeps its money.
    pub fn silence(self) -> Duration {
        Duration::from_secs(self.win_within_s.unwrap_or(self.window_s).into())
    }
}

/// A part of one campaign's budget, set aside for one instance's bids on one day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub campaign: String,
    pub day: i64,
    pub terms: Terms,
    /// What was granted; once it is closed, what was drawn.
    pub amount: Nanos,
    /// When the last of its bids has reached the exchange.
    pub ends: LedgerTime,
    /// Of the bid that it was asked for, which pacing takes to be typical.
    pub price: Nanos,
    pub bids: u16,
    /// The full prices of its bids that have a win or a bill, and of those with a final loss.
    pub won: Nanos,
    pub lost: Nanos,
    pub charged: Nanos,
    pub is_paced: bool,
    /// Whether its instance has finished drawing.
    pub is_closed: bool,
    /// Whether every bid that will win has done so.
    pub is_decided: bool,
    /// A bit for each bid that has had a notice, as hexadecimal digits.
    heard: String,
}

impl Lease {
    pub fn new(campaign: String, day: i64, terms: Terms, amount: Nanos, ends: LedgerTime) -> Self {
        Self {
            campaign,
            day,
            terms,
            amount,
            ends,
            price: amount.max(Nanos(1)),
            bids: 0,
            won: Nanos::ZERO,
            lost: Nanos::ZERO,
            charged: Nanos::ZERO,
            is_paced: false,
            is_closed: false,
            is_decided: false,
            heard: String::new(),
        }
    }

    /// What its bids may yet cost. A win below its bid frees nothing, because its bill may be higher.
    pub fn held(&self) -> Nanos {
        let at_stake = if self.is_decided { self.won } else { self.amount - self.lost };
        (at_stake - self.charged).max(Nanos::ZERO)
    }

    /// When it is next to be looked at: to be decided, and after that to be released.
    pub fn due(&self) -> LedgerTime {
        let wait = if self.is_decided { Duration::from_secs(self.terms.window_s.into()) } else { self.terms.silence() };
        // Steady clocks differ in speed, though by less than a thousandth.
        self.ends + wait + wait / 1000 + MARGIN
    }

    /// Notes that a bid has had a notice, and says whether it is the first.
    pub(super) fn hear(&mut self, index: u16) -> bool {
        let position = usize::from(index / 4);
        while self.heard.len() <= position {
            self.heard.push('0');
        }
        let before = char::from(self.heard.as_bytes()[position]).to_digit(16).unwrap_or(15);
        let after = before | 1 << (index % 4);
        self.heard.replace_range(position..=position, &"0123456789abcdef"[after as usize..][..1]);
        after != before
    }
}
