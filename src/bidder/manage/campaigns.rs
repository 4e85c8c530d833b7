//! One campaign with its spend and state, and pausing it. These block, so they are for the blocking pool.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::accounts::Standing;
use crate::bidder::auction::Reason;
use crate::bidder::budget::{Nanos, UnixMs};
use crate::bidder::campaigns::{Book, Campaign, Pacing};
use crate::bidder::ledger::{self, Head, Snapshot};
use crate::bidder::{Bidder, Error};
use crate::text::time::{DAY_MS, format_date, format_rfc3339};

/// Whether a campaign bids now. A list that is sorted by state has this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It bids.
    Active,
    /// It is spreading its budget over the time that is left, and waits.
    Pacing,
    /// The rest of its budget is set aside for bids that may yet win.
    Held,
    /// Its budget is gone.
    Spent,
    /// Somebody has paused it.
    Paused,
    /// Its flight has not begun.
    Scheduled,
    /// Its flight is over.
    Ended,
    /// The ledger cannot be read.
    Unknown,
}

impl State {
    pub(super) fn of(snapshot: &Snapshot, campaign: &Campaign, standing: Option<&Standing>, now: UnixMs) -> Self {
        match standing.map(|standing| standing.refusal) {
            _ if snapshot.is_paused(campaign) => Self::Paused,
            _ if campaign.end_ms().is_some_and(|end_ms| end_ms <= now.0) => Self::Ended,
            _ if !campaign.is_in_flight(now.0) => Self::Scheduled,
            None => Self::Unknown,
            Some(Some(Reason::BudgetSpent)) => Self::Spent,
            Some(Some(Reason::Held)) => Self::Held,
            Some(Some(_)) => Self::Pacing,
            Some(None) => Self::Active,
        }
    }
}

impl Bidder {
    /// One campaign as [`Bidder::list`] shows it. It fails rather than give a figure that may be too low.
    pub fn spend(&self, id: &str) -> Result<Value, Error> {
        let snapshot = self.0.ledger.current_snapshot(false);
        let campaign = find(&snapshot.book, id)?;
        let (standings, head) = self.standings(&[campaign])?;
        let mut described = self.describe(&snapshot, campaign, Some((&standings[0], &head)));
        described["currency"] = snapshot.book.currency().as_str().into();
        Ok(described)
    }

    pub(super) fn describe(
        &self,
        snapshot: &Snapshot,
        campaign: &Campaign,
        known: Option<(&Standing, &Head)>,
    ) -> Value {
        let budget = campaign.budget();
        let now = self.0.ledger.now().unix;
        let standing = known.map(|(standing, _)| standing);
        let state = State::of(snapshot, campaign, standing, now);
        let held = known.filter(|_| state == State::Held);
        json!({
            "id": campaign.id(),
            "name": campaign.name(),
            "advertiser": campaign.advertiser(),
            "note": campaign.note(),
            "state": state,
            "paused": snapshot.is_paused(campaign),
            "cpm_micros": campaign.cpm_micros(),
            "start": campaign.start_ms().map(format_rfc3339),
            "end": campaign.end_ms().map(format_rfc3339),
            "pacing": if budget.pacing == Pacing::Even { "even" } else { "asap" },
            "total_budget_micros": budget.total_micros,
            "daily_budget_micros": budget.daily_micros,
            "day": standing.map(|standing| format_date(standing.plan.day * DAY_MS)),
            "spent_micros": standing.map(|standing| standing.total.spent().micros()),
            "spent_today_micros": standing.map(|standing| standing.today.spent().micros()),
            "pace_today_micros": standing.and_then(|standing| standing.pace_today(campaign, now)).map(Nanos::micros),
            "held_micros": standing.map(|standing| standing.total.held.micros()),
            "held": held.map(|(standing, head)| self.describe_held(&snapshot.book, campaign, standing, head)),
            "wins": standing.map(|standing| standing.total.tally.wins),
            "impressions": standing.map(|standing| standing.total.tally.bills),
        })
    }

    /// Pauses a campaign on every instance, or resumes it. It is in the ledger when this returns.
    pub fn pause(&self, id: &str, paused: bool) -> Result<Value, Error> {
        find(&self.0.ledger.current_snapshot(false).book, id)?;
        self.0.ledger.change(|transaction, head| ledger::campaigns::pause(transaction, head, id, paused))?;
        Ok(json!({"id": id, "paused": paused}))
    }
}

pub(super) fn find<'b>(book: &'b Book, id: &str) -> Result<&'b Campaign, Error> {
    book.campaign(id).ok_or_else(|| Error::no_campaign(id, book.campaigns().iter().map(Campaign::id)))
}
