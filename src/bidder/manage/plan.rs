//! A campaign's spend by day, beside its plan: what its present budget allows on each day.

use serde_json::{Value, json};

use super::accounts::Standing;
use super::campaigns::find;
use crate::bidder::budget::{Account, AccountId, Nanos};
use crate::bidder::campaigns::Campaign;
use crate::bidder::{Bidder, Error, ledger};
use crate::text::time::{DAY_MS, format_date};

/// How far the days reach to either side of today, or of the flight's nearest day.
const REACH_DAYS: i64 = 30;
/// How many days to come are shown of a flight that has no end.
const OPEN_END_DAYS: i64 = 14;

impl Bidder {
    /// The days of a campaign's flight that are nearest to today, each with its plan and its spend. It blocks.
    pub fn plan(&self, id: &str) -> Result<Value, Error> {
        let snapshot = self.0.ledger.current_snapshot(false);
        let campaign = find(&snapshot.book, id)?;
        let (standings, _) = self.standings(&[campaign])?;
        let standing = &standings[0];
        let today = standing.plan.day;

        let start_day = campaign.start_ms().map(|start_ms| campaign.zone().day_of(start_ms));
        let end_day = campaign.end_ms().map(|end_ms| campaign.zone().day_of(end_ms - 1));
        let nearest = today.max(start_day.unwrap_or(today)).min(end_day.unwrap_or(i64::MAX));
        let flight = start_day.unwrap_or(nearest)..=end_day.unwrap_or(nearest + OPEN_END_DAYS);

        let reach = (nearest - REACH_DAYS).max(0)..=nearest.max(0) + REACH_DAYS;
        let ids = reach.map(|day| AccountId { campaign: id.into(), day }).collect();
        let accounts = self.0.ledger.read(None, |transaction| ledger::read_accounts(transaction, ids))?;
        let accounts = Vec::from_iter(accounts.into_iter().map(|(id, account)| (id.day, account)));

        // A campaign may have won on other days, before its flight was changed or when that has no start.
        let matters = |(day, account): &(i64, Account)| flight.contains(day) || account.tally.wins > 0;
        let first = accounts.iter().position(matters).unwrap_or(0);
        let last = accounts.iter().rposition(matters).unwrap_or(0);
        let days = accounts[first..=last].iter().map(|(day, account)| {
            let has_come = *day <= today;
            json!({
                "day": format_date(day * DAY_MS),
                "planned_micros": planned(campaign, standing, *day).map(Nanos::micros),
                "spent_micros": has_come.then(|| account.spent().micros()),
                "wins": has_come.then_some(account.tally.wins),
            })
        });
        Ok(json!({
            "id": id,
            "currency": snapshot.book.currency().as_str(),
            "today": format_date(today * DAY_MS),
            "days": Value::from_iter(days),
        }))
    }
}

/// The lower of the daily budget and the day's even share of the total, or `None` where neither applies.
fn planned(campaign: &Campaign, standing: &Standing, day: i64) -> Option<Nanos> {
    let bounds = campaign.zone().day_bounds(day);
    let day_ms = campaign.biddable_ms(bounds.start, bounds.end);
    if day_ms == 0 {
        return Some(Nanos::ZERO);
    }
    let share = spread(campaign, standing).filter(|spread| bounds.end > spread.from_ms).map(|spread| {
        let whole_ms = campaign.biddable_ms(spread.from_ms, spread.to_ms).max(1);
        Nanos(spread.money.0.max(0) * i128::from(day_ms) / i128::from(whole_ms))
    });
    [standing.plan.daily.budget, share].into_iter().flatten().min()
}

/// Money that is to be spent evenly over a time.
struct Spread {
    money: Nanos,
    from_ms: i64,
    to_ms: i64,
}

fn spread(campaign: &Campaign, standing: &Standing) -> Option<Spread> {
    let total = standing.plan.total.budget?;
    let to_ms = campaign.end_ms()?;
    if let Some(from_ms) = campaign.start_ms() {
        return Some(Spread { money: total, from_ms, to_ms });
    }
    // A flight without a start is planned from today, with the money that was left at midnight.
    let money = total - standing.total.spent() + standing.today.spent();
    Some(Spread { money, from_ms: campaign.zone().day_bounds(standing.plan.day).start, to_ms })
}
