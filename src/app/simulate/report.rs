//! The result of a simulation, for people and as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::bidder::openrtb::Currency;
use serde::Serialize;

use super::accounts::{Line, Spend};
use super::tally::Tally;

/// The table has a row each for this many campaigns. The JSON has them all.
const MAX_ROWS: usize = 20;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    tally: Tally,
    seconds: f64,
    latency_ms: Percentiles,
    currency: String,
    exchange: Spend,
    server: Spend,
    pub accounts_agree: bool,
    campaigns: BTreeMap<String, Line>,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    max: f64,
}

impl Report {
    pub fn new(mut tally: Tally, elapsed: Duration, campaigns: BTreeMap<String, Line>, currency: Currency) -> Self {
        tally.latencies_us.sort_unstable();
        let at = |percent: usize| {
            let rank = (tally.latencies_us.len() * percent).div_ceil(100);
            tally.latencies_us[..rank].last().map_or(0.0, |&micros| f64::from(micros) / 1000.0)
        };
        let total = |side: fn(&Line) -> Spend| Spend {
            wins: campaigns.values().map(|line| side(line).wins).sum(),
            impressions: campaigns.values().map(|line| side(line).impressions).sum(),
            spent_micros: campaigns.values().map(|line| side(line).spent_micros).sum(),
        };
        Self {
            seconds: elapsed.as_secs_f64(),
            latency_ms: Percentiles { p50: at(50), p90: at(90), p99: at(99), max: at(100) },
            currency: currency.to_string(),
            exchange: total(|line| line.exchange),
            server: total(|line| line.server),
            accounts_agree: campaigns.values().all(Line::agrees),
            tally,
            campaigns,
        }
    }

    pub fn has_rejections(&self) -> bool {
        !self.tally.rejected.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Tally { requests, no_bids, errors, bids, wins, notices_sent, notices_lost, .. } = self.tally;
        let Percentiles { p50, p90, p99, max } = self.latency_ms;
        let (seconds, currency) = (self.seconds, &self.currency);
        writeln!(f, "Requests  {requests} in {seconds:.1} s: {no_bids} without a bid, {errors} failed")?;
        writeln!(f, "Bids      {bids}, of which {wins} won")?;
        for (rule, count) in &self.tally.rejected {
            writeln!(f, "Rejected  {count}, by the rule that {rule}")?;
        }
        writeln!(f, "Notices   {notices_sent} sent, {notices_lost} lost")?;
        if self.tally.clicks > 0 {
            writeln!(f, "Clicks    {}, with {} conversions", self.tally.clicks, self.tally.conversions)?;
        }
        writeln!(f, "Latency   p50 {p50:.2} ms, p90 {p90:.2} ms, p99 {p99:.2} ms, max {max:.2} ms\n")?;
        if bids == 0 {
            return write!(f, "Nothing was bid. The function bidder/explain says why not, for any request.");
        }

        writeln!(f, "{:20}{:>32}{:>32}", "", "by the exchange", "by the server")?;
        writeln!(f, "{:20}{columns}{columns}", "Campaign", columns = format!("     wins   billed{currency:>14}"))?;
        let mut lines = Vec::from_iter(&self.campaigns);
        lines.sort_by_key(|(_, line)| (line.agrees(), Reverse(line.exchange.spent_micros)));
        for (campaign, line) in lines.iter().take(MAX_ROWS) {
            write_row(f, &campaign.escape_debug().to_string(), [line.exchange, line.server])?;
        }
        write_row(f, &format!("All {}", lines.len()), [self.exchange, self.server])?;

        let sum =
            |count: fn(&Line) -> i64| Some(self.campaigns.values().map(count).sum::<i64>()).filter(|sum| *sum > 0);
        if let Some(count) = sum(|line| line.unnotified) {
            writeln!(
                f,
                "Left out: {count} wins whose billable notices were all lost, so that the server cannot charge them."
            )?;
        }
        if let Some(count) = sum(|line| line.foreign) {
            writeln!(f, "{count} wins were not in {currency}: the exchange counts them, but leaves out their cost.")?;
        }
        write!(f, "\nThe accounts {}.", if self.accounts_agree { "agree" } else { "differ" })
    }
}

fn write_row(f: &mut fmt::Formatter, name: &str, sides: [Spend; 2]) -> fmt::Result {
    write!(f, "{name:20}")?;
    for side in sides {
        write!(f, "{:>9}{:>9}{:>14.6}", side.wins, side.impressions, side.spent_micros as f64 / 1e6)?;
    }
    writeln!(f)
}
