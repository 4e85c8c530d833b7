//! What a campaign has spent and holds: in all, and on each day.

use serde::{Deserialize, Serialize};

use super::pace::Pace;
use super::units::Nanos;

/// Names an [`Account`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccountId {
    pub campaign: String,
    /// Counted from 1970 in the campaign's zone, or [`AccountId::TOTAL`].
    pub day: i64,
}

impl AccountId {
    /// Stands for all days together.
    pub const TOTAL: i64 = -1;

    /// The two accounts that every bid counts in: the total, and its day.
    pub fn pair(campaign: &str, day: i64) -> [Self; 2] {
        [Self::TOTAL, day].map(|day| Self { campaign: campaign.into(), day })
    }
}

/// One campaign's money, in all or on one day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub tally: Tally,
    /// The sum of what its open leases hold.
    pub held: Nanos,
    /// What is known to have been spent before this ledger began.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier: Nanos,
    /// How much of `earlier` has since been brought into the tally. The rest is in data folders still to be added.
    #[serde(skip_serializing_if = "is_default")]
    pub imported: Nanos,
    /// Kept in the total only.
    #[serde(skip_serializing_if = "is_default")]
    pub pace: Pace,
}

impl Account {
    pub fn spent(&self) -> Nanos {
        self.tally.spent + (self.earlier - self.imported).max(Nanos::ZERO)
    }
}

/// What became of some bids. A bid counts once, however many notices it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub bids: i64,
    /// Bids with a win or a bill.
    pub wins: i64,
    pub bills: i64,
    /// Wins for which no notice has stated a price.
    pub estimated: i64,
    pub late: i64,
    /// Wins for which the exchange asked more than the bid.
    pub above_bid: i64,
    /// The cost of the wins that have a bill, and of the others.
    pub billed: Nanos,
    pub unbilled: Nanos,
    /// The billed cost, and the unbilled where wins are charged.
    pub spent: Nanos,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.add_times(other, 1);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.add_times(other, -1);
    }

    fn add_times(&mut self, other: &Self, times: i64) {
        self.bids += other.bids * times;
        self.wins += other.wins * times;
        self.bills += other.bills * times;
        self.estimated += other.estimated * times;
        self.late += other.late * times;
        self.above_bid += other.above_bid * times;
        self.billed += other.billed * times.into();
        self.unbilled += other.unbilled * times.into();
        self.spent += other.spent * times.into();
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
