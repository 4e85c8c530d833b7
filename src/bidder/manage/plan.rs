//! A campaign's plan: what its present budget allows on each day, for comparing with what it spent.

use serde_json::{Value, json};

use super::campaigns::find;
use crate::bidder::budget::Nanos;
use crate::bidder::{Bidder, Error};
use crate::text::time::{DAY_MS, format_date};

const DAYS_BEFORE: i64 = 30;
const DAYS_AFTER: i64 = 14;

impl Bidder {
    /// For each day around today, the lower of the daily budget and the day's even share of the total. That is 0 on a
    /// day without biddable hours, and null where neither applies. It blocks.
    pub fn plan(&self, id: &str) -> Result<Value, Error> {
        let snapshot = self.0.ledger.current_snapshot(false);
        let campaign = find(&snapshot.book, id)?;
        let (standings, _) = self.standings(&[campaign])?;
        let standing = &standings[0];
        let today = standing.plan.day;

        // A flight without a start is planned from today, with the money that was left at midnight.
        let first_ms = campaign.start_ms().unwrap_or(campaign.zone().day_bounds(today).start);
        let mut total = standing.plan.total.budget;
        if campaign.start_ms().is_none() {
            total = total.map(|total| total - standing.total.spent() + standing.today.spent());
        }
        let flight_ms = campaign.end_ms().map(|end_ms| campaign.biddable_ms(first_ms, end_ms).max(1));

        let mut days = Vec::new();
        for day in today - DAYS_BEFORE..=today + DAYS_AFTER {
            let bounds = campaign.zone().day_bounds(day);
            let day_ms = campaign.biddable_ms(bounds.start, bounds.end);
            let share = total.zip(flight_ms).filter(|_| bounds.end > first_ms);
            let share =
                share.map(|(total, flight_ms)| Nanos(total.0.max(0) * i128::from(day_ms) / i128::from(flight_ms)));
            let lowest = [standing.plan.daily.budget, share].into_iter().flatten().min();
            let planned = if day_ms == 0 { Some(0) } else { lowest.map(Nanos::micros) };
            days.push(json!({"day": format_date(day * DAY_MS), "planned_micros": planned}));
        }
        Ok(json!({"id": id, "today": format_date(today * DAY_MS), "days": days}))
    }
}
