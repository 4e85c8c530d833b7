//! What exchanges say of bids, and what a bid costs given all that has been said.

use serde::{Deserialize, Serialize};

use super::account::Tally;
use super::lease::BidId;
use super::units::Nanos;

/// Which of a bid's three URLs was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

    /// As in its URL and in the ledger.
    pub fn name(self) -> &'static str {
        ["win", "bill", "loss"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// A notice that is to be stored. If it is a loss, it changes no money: see [`Loss`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub bid: BidId,
    pub kind: Kind,
    pub campaign: String,
    pub day: i64,
    pub exchange: String,
    /// What the bid drew from its lease.
    pub drawn: Nanos,
    pub charge: Charge,
    /// How long after the bid it came.
    pub delay_ms: i64,
    /// Whether it comes from an earlier ledger.
    pub is_imported: bool,
}

/// What one notice says that its bid costs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    /// At most what the bid drew.
    pub cost: Nanos,
    /// False for a win where only bills are charged.
    pub is_charged: bool,
    /// Whether the exchange itself stated no price, so that `cost` is the bid, or what the ad's tracker said.
    pub is_estimated: bool,
    pub is_above_bid: bool,
    pub is_late: bool,
}

/// The win and the bill that the ledger has of one bid.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Charges {
    win: Option<Charge>,
    bill: Option<Charge>,
}

impl Charges {
    /// Takes a notice, and says whether it is news. Of each kind the first stands, except that an estimate gives way to
    /// a price, and to a higher estimate.
    pub fn add(&mut self, kind: Kind, charge: Charge) -> bool {
        let known = match kind {
            Kind::Win => &mut self.win,
            Kind::Bill => &mut self.bill,
            Kind::Loss => return false,
        };
        let is_news =
            known.is_none_or(|known| known.is_estimated && (!charge.is_estimated || charge.cost > known.cost));
        if is_news {
            *known = Some(charge);
        }
        is_news
    }

    /// Whether it has a notice of this kind. It never has a loss.
    pub fn has(&self, kind: Kind) -> bool {
        kind == Kind::Win && self.win.is_some() || kind == Kind::Bill && self.bill.is_some()
    }

    /// The bid costs its bill's stated price, else its win's, else its highest estimate.
    pub fn tally(&self) -> Tally {
        let by_rank = || self.bill.into_iter().chain(self.win);
        let stated = by_rank().find(|charge| !charge.is_estimated);
        let highest = by_rank().rev().max_by_key(|charge| charge.cost);
        let Some(decisive) = stated.or(highest) else { return Tally::default() };
        let cost_if = |condition: bool| if condition { decisive.cost } else { Nanos::ZERO };
        Tally {
            bids: 0,
            wins: 1,
            bills: self.bill.is_some().into(),
            estimated: decisive.is_estimated.into(),
            late: decisive.is_late.into(),
            above_bid: decisive.is_above_bid.into(),
            billed: cost_if(self.bill.is_some()),
            unbilled: cost_if(self.bill.is_none()),
            spent: cost_if(by_rank().any(|charge| charge.is_charged)),
        }
    }
}

/// A loss notice. It is not stored, because forgetting it only keeps money held for longer.
#[derive(Clone, Debug)]
pub struct Loss {
    pub bid: BidId,
    pub exchange: String,
    pub drawn: Nanos,
    /// Whether the exchange promises that no win follows, so that the money is free.
    pub is_final: bool,
    /// Whether it came by the notice URL, and so shows that the URL works. Feedback in a bid request does not.
    pub is_by_url: bool,
}

/// How one exchange has behaved, which shows what it could safely be trusted with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// Bids that won, and the longest that the first notice of one took.
    pub wins: i64,
    pub slowest_first_notice_ms: i64,
    /// Losses that were watched, and how many of them a win or a bill followed.
    pub losses: i64,
    pub wins_after_loss: i64,
}
