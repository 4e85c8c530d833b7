//! Where campaigns stand in the ledger, over all instances. Reading that blocks.

use std::time::Duration;

use crate::bidder::auction::Reason;
use crate::bidder::budget::{Account, AccountId, Nanos, Plan, UnixMs};
use crate::bidder::campaigns::{Campaign, Pacing};
use crate::bidder::ledger::{self, Head};
use crate::bidder::{Bidder, Error};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(in crate::bidder) struct Standing {
    pub plan: Plan,
    pub total: Account,
    pub today: Account,
    /// Why the ledger would refuse a lease for one bid at the campaign's CPM, if it would.
    pub refusal: Option<Reason>,
}

impl Bidder {
    /// It fails rather than give figures that may be too low.
    pub(in crate::bidder) fn standings(&self, campaigns: &[&Campaign]) -> Result<(Vec<Standing>, Head), Error> {
        let ledger = &self.0.ledger;
        if let Some((Reason::LedgerUnavailable, cause)) = ledger.obstacle() {
            return Err(Error::Unavailable(cause));
        }
        let now = ledger.now().unix;
        let ids = |campaign: &Campaign| AccountId::pair(campaign.id(), campaign.zone().day_of(now.0));
        let (mut accounts, head) = ledger.read(Some(TIMEOUT), |transaction| {
            let accounts = ledger::read_accounts(transaction, campaigns.iter().flat_map(|it| ids(it)).collect())?;
            Ok((accounts, Head::read(transaction)?))
        })?;
        let standings = campaigns.iter().map(|campaign| {
            let plan = Plan::of(campaign, now);
            let [mut total, today] = ids(campaign).map(|id| accounts.remove(&id).unwrap_or_default());
            let price = campaign.cpm_micros().into();
            let refusal = plan.allow(&mut total, &today, price, price, head.clock).err().map(|refusal| refusal.reason);
            Standing { plan, total, today, refusal }
        });
        Ok((standings.collect(), head))
    }
}

impl Standing {
    /// What a straight line through today's biddable hours would have spent by now, if the campaign is paced.
    pub fn pace_today(&self, campaign: &Campaign, now: UnixMs) -> Option<Nanos> {
        let day = campaign.zone().day_bounds(self.plan.day);
        let line = |budget: Option<Nanos>, end_ms: Option<i64>| {
            let whole = campaign.biddable_ms(day.start, end_ms?).max(1);
            Some(Nanos(budget?.0.max(0) * i128::from(campaign.biddable_ms(day.start, now.0)) / i128::from(whole)))
        };
        let left_at_midnight = self.plan.total.budget.map(|total| total - self.total.spent() + self.today.spent());
        let lines = [line(self.plan.daily.budget, Some(day.end)), line(left_at_midnight, campaign.end_ms())];
        lines.into_iter().flatten().min().filter(|_| campaign.budget().pacing == Pacing::Even)
    }
}
