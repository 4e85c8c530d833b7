//! Reports from the ledger. They block, so they are for the blocking pool.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::bidder::budget::Tally;
use crate::bidder::{Bidder, Error, ledger};
use crate::text::time::{DAY_MS, format_date, parse_date};

const MAX_REPORT_ROWS: usize = 200_000;

/// What to report on. Days are on each campaign's clock.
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
    /// Bids, wins, impressions and spend by day and campaign, from the ledger. It blocks.
    pub fn report(&self, days: &Days) -> Result<Value, Error> {
        let range = days.range()?;
        let snapshot = self.0.ledger.current_snapshot(true);
        let mut accounts = self.0.ledger.read(None, |transaction| {
            ledger::read_days(transaction, range, days.campaign.as_deref(), MAX_REPORT_ROWS as i64 + 1)
        })?;
        if accounts.len() > MAX_REPORT_ROWS {
            let cure = "narrow it with `from`, `to` or `campaign`";
            return Err(Error::Invalid(format!("the report has over {MAX_REPORT_ROWS} rows; {cure}")));
        }
        accounts.retain(|(_, account)| account.tally != Tally::default());
        let mut rows = Vec::new();
        let mut sum = Tally::default();
        for (id, account) in accounts {
            let mut row = figures(&account.tally);
            row["day"] = format_date(id.day * DAY_MS).into();
            row["campaign"] = id.campaign.into();
            rows.push(row);
            sum.add(&account.tally);
        }
        let mut described = json!({
            "covers": if self.0.ledger.is_shared() { "all instances" } else { "this instance only" },
            "currency": snapshot.book.currency().as_str(),
            "total": figures(&sum),
        });
        // `json!` would copy them.
        described["rows"] = rows.into();
        Ok(described)
    }
}

fn figures(tally: &Tally) -> Value {
    json!({
        "bids": tally.bids,
        "wins": tally.wins,
        "impressions": tally.bills,
        "spent_micros": tally.spent.micros(),
        "billed_micros": tally.billed.micros(),
        "unbilled_wins": tally.wins - tally.bills,
        "unbilled_micros": tally.unbilled.micros(),
        // An impression's cost in nanos is its CPM in micros.
        "average_cpm_micros": (tally.billed + tally.unbilled).0.checked_div(tally.wins.into()),
        "estimated": tally.estimated,
        "late": tally.late,
        "above_bid": tally.above_bid,
    })
}
