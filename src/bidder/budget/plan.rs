//! A campaign's limits at one moment, and how much more they allow.

use std::time::Duration;

use super::account::Account;
use super::units::{LedgerTime, Nanos, UnixMs};
use crate::bidder::auction::Reason;
use crate::bidder::campaigns::{Campaign, Pacing};

/// Held money may come back at any time. A budget that is spent changes only with the day, an edit or a lower bill.
const RETRY_WHEN_HELD: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// What the rules need to know of a campaign.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub day: i64,
    pub until_midnight: Duration,
    pub total: Limit,
    pub daily: Limit,
}

/// The total budget, or today's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limit {
    pub budget: Option<Nanos>,
    /// If it is paced: the time left to spend it in, counting only the hours in which the campaign may bid.
    pub spread_over: Option<Duration>,
}

/// Why there is no lease, and when to ask again.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    pub reason: Reason,
    pub retry_in: Duration,
}

impl Plan {
    pub fn of(campaign: &Campaign, now: UnixMs) -> Self {
        let budget = campaign.budget();
        let day = campaign.zone().day_of(now.0);
        let midnight_ms = campaign.zone().day_bounds(day).end;
        let limit = |micros: Option<i64>, end_ms: Option<i64>| {
            let end_ms = end_ms.filter(|_| micros.is_some() && budget.pacing == Pacing::Even);
            let spread_over = end_ms.map(|end_ms| Duration::from_millis(campaign.biddable_ms(now.0, end_ms) as u64));
            Limit { budget: micros.map(Nanos::from_micros), spread_over }
        };
        Self {
            day,
            until_midnight: Duration::from_millis((midnight_ms - now.0) as u64),
            total: limit(budget.total_micros, campaign.end_ms()),
            daily: limit(budget.daily_micros, Some(midnight_ms)),
        }
    }

    /// Lowers the total and the daily budget to these, where they are lower.
    pub fn lower_to(&mut self, budgets: [Option<Nanos>; 2]) {
        for (limit, budget) in [&mut self.total, &mut self.daily].into_iter().zip(budgets) {
            limit.budget = limit.budget.into_iter().chain(budget).min();
        }
    }

    /// What is not yet spent, of the tighter of the two budgets.
    pub fn unspent(&self, total: &Account, today: &Account) -> Nanos {
        self.least(total, today, Account::spent)
    }

    /// What is neither spent nor held.
    pub fn room(&self, total: &Account, today: &Account) -> Nanos {
        self.least(total, today, |account| account.spent() + account.held)
    }

    fn least(&self, total: &Account, today: &Account, used: impl Fn(&Account) -> Nanos) -> Nanos {
        let left = |limit: Limit, account| limit.budget.map(|budget| budget - used(account));
        left(self.total, total).into_iter().chain(left(self.daily, today)).min().expect("a campaign has a budget")
    }

    /// Nanos a second, if the campaign is paced.
    pub(super) fn rate(&self, total: &Account, today: &Account) -> Option<f64> {
        let rate = |limit: Limit, account: &Account| {
            Some((limit.budget? - account.spent()).as_f64() / limit.spread_over?.as_secs_f64().max(1.0))
        };
        rate(self.total, total).into_iter().chain(rate(self.daily, today)).reduce(f64::min)
    }

    /// How much of what is `wanted` may be leased for bids of `price`: at least one bid's worth, or a refusal.
    pub fn allow(
        &self,
        total: &mut Account,
        today: &Account,
        price: Nanos,
        wanted: Nanos,
        now: LedgerTime,
    ) -> Result<Nanos, Refusal> {
        let refusal = |reason, retry_in: Duration| Refusal {
            reason,
            retry_in: retry_in.min(LONGEST_RETRY).min(self.until_midnight),
        };
        if self.unspent(total, today) < price {
            return Err(refusal(Reason::BudgetSpent, LONGEST_RETRY));
        }
        let room = self.room(total, today);
        if room < price {
            return Err(refusal(Reason::Held, RETRY_WHEN_HELD));
        }
        let amount = wanted.clamp(price, room);
        let Some(rate) = self.rate(total, today) else { return Ok(amount) };
        match total.pace.allow(rate, price, amount, total.held, now) {
            Ok(allowed) => Ok(amount.min(allowed)),
            Err(wait) => Err(refusal(Reason::Pacing, wait)),
        }
    }
}
