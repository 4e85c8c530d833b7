//! Listing campaigns with their spend, and pausing them.

use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{REDIS_TIMEOUT, micros};
use crate::bidder::auction::Reason;
use crate::bidder::campaigns::{Book, Campaign, Pacing};
use crate::bidder::money::{Account, Obstacle};
use crate::bidder::{Bidder, Error};
use crate::engine::before;
use crate::text::time::{DAY_MS, format_date, format_rfc3339};

const USUAL_PAGE: usize = 100;
const LONGEST_PAGE: usize = 10_000;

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
        let limit = Some(self.limit.unwrap_or(USUAL_PAGE)).filter(|limit| (1..=LONGEST_PAGE).contains(limit));
        let limit = limit.ok_or_else(|| Error::Invalid(format!("`limit` is from 1 to {LONGEST_PAGE}")))?;
        let matching = || book.campaigns().iter().filter(|campaign| campaign.id().contains(&self.search));
        let (count, next) = (matching().count(), self.offset.saturating_add(limit));
        Ok((matching().skip(self.offset).take(limit).collect(), count, (next < count).then_some(next)))
    }
}

impl Bidder {
    /// A page of campaigns with their budgets, spend and state. While spend is unknown, it is null.
    pub async fn list(&self, page: &Page) -> Result<Value, Error> {
        let edition = self.0.treasury.edition();
        let (campaigns, count, next) = page.of(&edition.book)?;
        let accounts = self.accounts(&edition.book, &campaigns).await;
        let account = |position| accounts.as_ref().ok().map(|accounts: &Vec<_>| &accounts[position]);
        let described =
            campaigns.iter().enumerate().map(|(position, campaign)| self.describe(campaign, account(position)));
        Ok(json!({
            "currency": edition.book.currency().as_str(),
            "count": count,
            "next": next,
            "obstacle": accounts.as_ref().err().map(Error::to_string),
            "campaigns": Vec::from_iter(described),
        }))
    }

    /// One campaign as [`Bidder::list`] shows it. It fails rather than give a figure that may be too low.
    pub async fn spend(&self, id: &str) -> Result<Value, Error> {
        let edition = self.0.treasury.edition();
        let campaign = find(&edition.book, id)?;
        let mut described = self.describe(campaign, self.accounts(&edition.book, &[campaign]).await?.first());
        described["currency"] = edition.book.currency().as_str().into();
        Ok(described)
    }

    pub(in crate::bidder) async fn accounts(
        &self,
        book: &Book,
        campaigns: &[&Campaign],
    ) -> Result<Vec<Account>, Error> {
        if let Some(obstacle) = self.0.treasury.obstacle() {
            return Err(obstacle.text().into());
        }
        // Reading changes nothing, however it fails.
        let read = self.0.treasury.accounts(book, campaigns).await;
        read.map_err(|error| Error::Unavailable(error.to_string()))?.ok_or(Obstacle::CatchingUp.text().into())
    }

    fn describe(&self, campaign: &Campaign, account: Option<&Account>) -> Value {
        let (budget, now_ms) = (campaign.budget(), self.0.treasury.now().unix_ms);
        let refusal = account.map(Account::refusal);
        let is_paused =
            refusal.map_or_else(|| self.0.treasury.is_paused(campaign.id()), |why| why == Some(Reason::Paused));
        let state = match refusal {
            _ if is_paused => "paused",
            _ if campaign.end_ms().is_some_and(|end_ms| end_ms <= now_ms) => "ended",
            _ if !campaign.is_in_flight(now_ms) => "scheduled",
            None => "unknown",
            Some(Some(Reason::BudgetSpent)) => "spent",
            Some(Some(_)) => "pacing",
            Some(None) => "active",
        };
        json!({
            "id": campaign.id(),
            "state": state,
            "paused": is_paused,
            "cpm_micros": campaign.cpm_micros(),
            "start": campaign.start_ms().map(format_rfc3339),
            "end": campaign.end_ms().map(format_rfc3339),
            "pacing": if budget.pacing == Pacing::Even { "even" } else { "asap" },
            "total_budget_micros": budget.total_micros,
            "daily_budget_micros": budget.daily_micros,
            "day": account.map(|account| format_date(account.day * DAY_MS)),
            "spent_micros": account.map(|account| micros(account.spent_nanos())),
            "spent_today_micros": account.map(|account| micros(account.spent_today_nanos())),
            "pace_today_micros": account.and_then(Account::pace_micros),
            "held_micros": account.map(Account::held_micros),
            "wins": account.map(|account| account.wins),
            "impressions": account.map(|account| account.bills),
        })
    }

    /// Pauses a campaign on every instance, or resumes it. It is in the ledger when this returns.
    pub async fn pause(&self, id: &str, paused: bool) -> Result<Value, Error> {
        let treasury = &self.0.treasury;
        find(&treasury.edition().book, id)?;
        // So that it is dated after whatever another instance has just been told.
        if treasury.obstacle().is_none() {
            treasury.next_round().await.ok();
        }
        let applied = treasury.pause(id, paused).await?;
        before(Instant::now() + REDIS_TIMEOUT, applied).await;
        Ok(json!({"id": id, "paused": paused}))
    }
}

fn find<'b>(book: &'b Book, id: &str) -> Result<&'b Campaign, Error> {
    book.campaign(id)
        .ok_or_else(|| Error::Invalid(format!("there is no campaign {id:?}; campaigns/list shows the ids")))
}
