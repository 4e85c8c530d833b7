//! Reports from the ledger. They block, so they are for the blocking pool.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::micros;
use crate::bidder::money::ledger::Tally;
use crate::bidder::{Bidder, Error};
use crate::text::time::{DAY_MS, format_date, parse_date};

const MAX_REPORT_ROWS: usize = 200_000;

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
    /// Bids, wins, impressions and spend by day and campaign, from the ledger. It blocks.
    pub fn report(&self, days: &Days) -> Result<Value, Error> {
        let (treasury, range) = (&self.0.treasury, days.range()?);
        treasury.write_bid_counts();
        let mut report = treasury.ledger().report(range)?;
        if let Some(only) = &days.campaign {
            report.values_mut().for_each(|tallies| tallies.retain(|campaign, _| campaign == only));
        }
        if report.values().map(BTreeMap::len).sum::<usize>() > MAX_REPORT_ROWS {
            let cure = "narrow it with `from`, `to` or `campaign`";
            return Err(Error::Invalid(format!("the report has over {MAX_REPORT_ROWS} rows; {cure}")));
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
