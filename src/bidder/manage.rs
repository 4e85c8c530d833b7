//! What operators ask of the bidder. Results are JSON values, ready to be served as functions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::auction::Reason;
use super::campaigns::{Book, Campaign, Pacing};
use super::money::ledger::Tally;
use super::money::{Account, Obstacle};
use super::{Bidder, Error, User};
use crate::engine::before;
use crate::engine::time::{DAY_MS, format_date, format_rfc3339, parse_date};

const USUAL_PAGE: usize = 100;
const LONGEST_PAGE: usize = 10_000;
const MOST_REPORT_ROWS: usize = 200_000;
const MOST_USER_ID_BYTES: usize = 256;
const MOST_SEGMENT_BYTES: usize = 64 << 10;
pub(super) const REDIS_PATIENCE: Duration = Duration::from_secs(2);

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
    pub(super) fn of<'b>(&self, book: &'b Book) -> Result<(Vec<&'b Campaign>, usize, Option<usize>), Error> {
        let limit = Some(self.limit.unwrap_or(USUAL_PAGE)).filter(|limit| (1..=LONGEST_PAGE).contains(limit));
        let limit = limit.ok_or_else(|| Error::Invalid(format!("`limit` is from 1 to {LONGEST_PAGE}")))?;
        let matching = || book.campaigns().iter().filter(|campaign| campaign.id().contains(&self.search));
        let (count, next) = (matching().count(), self.offset.saturating_add(limit));
        Ok((matching().skip(self.offset).take(limit).collect(), count, (next < count).then_some(next)))
    }
}

/// What to report on. Days are on the campaign file's clock.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Days {
    /// The first day, such as `2027-01-31`. Without it, the ledger's first.
    pub from: Option<String>,
    /// The last day.
    pub to: Option<String>,
    /// Only this campaign.
    pub campaign: Option<String>,
}

impl Days {
    /// The days, counted from 1970.
    pub fn range(&self) -> Result<std::ops::RangeInclusive<i64>, Error> {
        let day = |date: &Option<String>, otherwise| match date {
            None => Ok(otherwise),
            Some(date) => parse_date(date)
                .map(|ms| ms / DAY_MS)
                .ok_or_else(|| Error::Invalid(format!("{date:?} is not a date; write it as 2027-01-31"))),
        };
        let range = day(&self.from, 0)?..=day(&self.to, i32::MAX.into())?;
        if range.is_empty() {
            Err(Error::Invalid("the first day is after the last; swap them".into()))
        } else {
            Ok(range)
        }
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

    pub(super) async fn accounts(&self, book: &Book, campaigns: &[&Campaign]) -> Result<Vec<Account>, Error> {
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
        before(Instant::now() + REDIS_PATIENCE, applied).await;
        Ok(json!({"id": id, "paused": paused}))
    }

    /// Bids, wins, impressions and spend by day and campaign, from the ledger. It blocks.
    pub fn report(&self, days: &Days) -> Result<Value, Error> {
        let (treasury, range) = (&self.0.treasury, days.range()?);
        treasury.write_bid_counts();
        let mut report = treasury.ledger().report(range)?;
        if let Some(only) = &days.campaign {
            report.values_mut().for_each(|tallies| tallies.retain(|campaign, _| campaign == only));
        }
        if report.values().map(BTreeMap::len).sum::<usize>() > MOST_REPORT_ROWS {
            let cure = "narrow it with `from`, `to` or `campaign`";
            return Err(Error::Invalid(format!("the report has over {MOST_REPORT_ROWS} rows; {cure}")));
        }
        let (mut rows, mut sum) = (Vec::new(), Tally::default());
        for (day, tallies) in report {
            for (campaign, tally) in tallies {
                let mut row = figures(&tally);
                (row["day"], row["campaign"]) = (format_date(day * DAY_MS).into(), campaign.into());
                rows.push(row);
                sum.add(tally);
            }
        }
        let mut described = json!({
            "covers": if treasury.ledger().is_shared() { "all instances" } else { "this instance only" },
            "currency": treasury.edition().book.currency().as_str(),
            "total": figures(&sum),
        });
        // `json!` would copy them.
        described["rows"] = rows.into();
        Ok(described)
    }

    /// Replaces a user's segments.
    pub async fn put_user(&self, id: &str, segments: &[String]) -> Result<(), Error> {
        if let Some(name) = segments.iter().find(|name| name.contains(',')) {
            return Err(Error::Invalid(format!("the segment {name:?} has a comma; give each segment by itself")));
        }
        let list = segments.join(",");
        if list.len() > MOST_SEGMENT_BYTES {
            return Err(Error::Invalid(format!("a user's segments may take {MOST_SEGMENT_BYTES} bytes; give fewer")));
        }
        self.0.users.put(checked_user_id(id)?, &list).await
    }

    /// A user's segments, and how many impressions count against each campaign's cap.
    pub async fn get_user(&self, id: &str) -> Result<Value, Error> {
        let record = self.0.users.look_up(checked_user_id(id)?, Instant::now() + REDIS_PATIENCE).await?;
        let (user, mut impressions) = (User::new(Some(id), Some(record.fields())), BTreeMap::<_, u32>::new());
        for campaign in user.impressions(self.0.treasury.now().unix_ms) {
            *impressions.entry(String::from_utf8_lossy(campaign)).or_default() += 1;
        }
        Ok(json!({"id": id, "segments": Vec::from_iter(user.segments()), "impressions": impressions}))
    }

    /// Deletes all that is stored about a user, and says whether there was anything.
    pub async fn forget_user(&self, id: &str) -> Result<bool, Error> {
        self.0.users.forget(checked_user_id(id)?).await
    }
}

fn find<'b>(book: &'b Book, id: &str) -> Result<&'b Campaign, Error> {
    book.campaign(id)
        .ok_or_else(|| Error::Invalid(format!("there is no campaign {id:?}; campaigns/list shows the ids")))
}

fn checked_user_id(id: &str) -> Result<&str, Error> {
    let id = Some(id).filter(|id| (1..=MOST_USER_ID_BYTES).contains(&id.len()));
    id.ok_or_else(|| Error::Invalid(format!("a user id has from 1 to {MOST_USER_ID_BYTES} bytes")))
}

fn figures(tally: &Tally) -> Value {
    json!({
        "bids": tally.bids,
        "wins": tally.wins,
        "impressions": tally.bills,
        "spent_micros": micros(tally.spent_nanos),
        "billed_micros": micros(tally.billed_nanos),
        "unbilled_wins": tally.wins - tally.bills,
        "unbilled_micros": micros(tally.unbilled_nanos),
        // An impression's cost in nanos is its CPM in micros.
        "average_cpm_micros": (tally.billed_nanos + tally.unbilled_nanos).checked_div(tally.wins.into()),
        "estimated": tally.estimated,
        "late": tally.late,
    })
}

/// Rounded down.
fn micros(nanos: i128) -> i64 {
    (nanos / 1000) as i64
}
