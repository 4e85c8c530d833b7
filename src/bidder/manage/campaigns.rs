//! Listing campaigns with their spend, and pausing them. These block, so they are for the blocking pool.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::accounts::Standing;
use crate::bidder::auction::Reason;
use crate::bidder::budget::Nanos;
use crate::bidder::campaigns::{Book, Campaign, Pacing};
use crate::bidder::ledger::{self, Head, Snapshot};
use crate::bidder::{Bidder, Error};
use crate::text::time::{DAY_MS, format_date, format_rfc3339};

const USUAL_PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;

/// Which campaigns to show, in the book's order: highest CPM first.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Page {
    /// Only those whose id contains this.
    pub search: String,
    /// How many to skip.
    pub offset: usize,
    /// How many to show: 100 unless set.
    pub limit: Option<usize>,
}

impl Page {
    /// The page, how many campaigns match, and the next page's offset.
    pub(in crate::bidder) fn of<'b>(&self, book: &'b Book) -> Result<(Vec<&'b Campaign>, usize, Option<usize>), Error> {
        let limit = Some(self.limit.unwrap_or(USUAL_PAGE)).filter(|limit| (1..=MAX_PAGE).contains(limit));
        let limit = limit.ok_or_else(|| Error::Invalid(format!("`limit` is from 1 to {MAX_PAGE}")))?;
        let matching = || book.campaigns().iter().filter(|campaign| campaign.id().contains(&self.search));
        let (count, next) = (matching().count(), self.offset.saturating_add(limit));
        Ok((matching().skip(self.offset).take(limit).collect(), count, (next < count).then_some(next)))
    }
}

/// A page of campaigns. Each is kept as its JSON, which takes a tenth of the memory of a tree.
#[derive(Serialize)]
struct Listing {
    campaigns: Vec<Box<RawValue>>,
    count: usize,
    currency: String,
    next: Option<usize>,
    obstacle: Option<String>,
}

impl Bidder {
    /// A page of campaigns with their budgets, spend and state. While spend is unknown, it is null.
    pub fn list(&self, page: &Page) -> Result<impl Serialize + use<>, Error> {
        let snapshot = self.0.ledger.current_snapshot(false);
        let (campaigns, count, next) = page.of(&snapshot.book)?;
        let known = self.standings(&campaigns);
        let mut described = Vec::new();
        for (position, campaign) in campaigns.iter().enumerate() {
            let standing = known.as_ref().ok().map(|(standings, head)| (&standings[position], head));
            described.push(to_raw_value(&self.describe(&snapshot, campaign, standing))?);
        }
        Ok(Listing {
            campaigns: described,
            count,
            currency: snapshot.book.currency().as_str().to_owned(),
            next,
            obstacle: known.err().map(|error| error.to_string()),
        })
    }

    /// One campaign as [`Bidder::list`] shows it. It fails rather than give a figure that may be too low.
    pub fn spend(&self, id: &str) -> Result<Value, Error> {
        let snapshot = self.0.ledger.current_snapshot(false);
        let campaign = find(&snapshot.book, id)?;
        let (standings, head) = self.standings(&[campaign])?;
        let mut described = self.describe(&snapshot, campaign, Some((&standings[0], &head)));
        described["currency"] = snapshot.book.currency().as_str().into();
        Ok(described)
    }

    fn describe(&self, snapshot: &Snapshot, campaign: &Campaign, known: Option<(&Standing, &Head)>) -> Value {
        let budget = campaign.budget();
        let now = self.0.ledger.now().unix;
        let standing = known.map(|(standing, _)| standing);
        let state = match standing.map(|standing| standing.refusal) {
            _ if snapshot.is_paused(campaign) => "paused",
            _ if campaign.end_ms().is_some_and(|end_ms| end_ms <= now.0) => "ended",
            _ if !campaign.is_in_flight(now.0) => "scheduled",
            None => "unknown",
            Some(Some(Reason::BudgetSpent)) => "spent",
            Some(Some(Reason::Held)) => "held",
            Some(Some(_)) => "pacing",
            Some(None) => "active",
        };
        let held = known.filter(|_| state == "held");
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

fn find<'b>(book: &'b Book, id: &str) -> Result<&'b Campaign, Error> {
    book.campaign(id).ok_or_else(|| Error::no_campaign(id, book.campaigns().iter().map(Campaign::id)))
}
