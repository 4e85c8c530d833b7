//! The ledger as CSV, to set beside an invoice. It streams, on the caller's thread.

use std::io::{self, Write};

use super::notices::{self, Record, first_id};
use super::sums::Scope;
use crate::bidder::Error;
use crate::bidder::budget::{Kind, Nanos, UnixMs};
use crate::store::sql::Transaction;
use crate::text::csv;
use crate::text::time::{DAY_MS, format_date, format_rfc3339};

const HEADER: &str = "day,bid_time,notice_time,kind,exchange,auction,bid,campaign,creative,deal,currency,raw_price,\
                      loss_reason,bid_cost,cost,spend,estimated,late,above_bid,price_fault,site,country,devicetype\r\n";

/// Which notices to export.
pub struct Extract<'a> {
    pub scope: Scope<'a>,
    /// The name of one bid key.
    pub exchange: Option<&'a str>,
    /// Whether to include the losses that were stored.
    pub losses: bool,
}

/// Writes one line for each notice, with a bid's notices together. Returns how many there were.
pub fn export(transaction: &mut Transaction, extract: &Extract, output: &mut impl Write) -> Result<u64, Error> {
    // These bound the due times of the days' bids, whatever the zone and the window.
    let first = first_id(UnixMs((extract.scope.days.start() - 1) * DAY_MS));
    let end = first_id(UnixMs((extract.scope.days.end() + 3) * DAY_MS));
    let mut lines = 0;
    output.write_all(HEADER.as_bytes())?;
    notices::scan(transaction, &first, &end, |_, page| {
        for (records, charges) in notices::by_bid(page) {
            // The bill, if there is one, sorts first and takes the bid's whole spend.
            let mut spend = charges.tally().spent;
            for record in records.iter().filter(|record| extract.includes(record)) {
                let is_loss = record.notice.kind == Kind::Loss;
                write_line(output, record, if is_loss { Nanos::ZERO } else { std::mem::take(&mut spend) })?;
                lines += 1;
            }
        }
        Ok(())
    })?;
    Ok(lines)
}

impl Extract<'_> {
    fn includes(&self, Record { notice, .. }: &Record) -> bool {
        self.scope.days.contains(&notice.day)
            && self.scope.campaign.is_none_or(|campaign| campaign == notice.campaign)
            && self.exchange.is_none_or(|exchange| exchange == notice.exchange)
            && (self.losses || notice.kind != Kind::Loss)
    }
}

fn write_line(output: &mut impl Write, Record { notice, details }: &Record, spend: Nanos) -> io::Result<()> {
    let bid_time = format_rfc3339(details.time.0 - notice.delay_ms);
    write!(output, "{},{bid_time},{}", format_date(notice.day * DAY_MS), format_rfc3339(details.time.0))?;
    write_cells(output, &[notice.kind.name(), &notice.exchange, &details.auction, &notice.bid.to_string()])?;
    write_cells(output, &[&notice.campaign, &details.creative, &details.deal])?;
    write_cells(output, &[&details.currency, &details.raw_price, &details.loss_reason])?;
    for Nanos(nanos) in [notice.drawn, notice.charge.cost, spend] {
        write!(output, ",{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000)?;
    }
    for is_set in [notice.charge.is_estimated, notice.charge.is_late, notice.charge.is_above_bid] {
        write!(output, ",{}", u8::from(is_set))?;
    }
    let devicetype = if details.devicetype == 0 { String::new() } else { details.devicetype.to_string() };
    write_cells(output, &[&details.price_fault, &details.site, &details.country, &devicetype])?;
    output.write_all(b"\r\n")
}

/// Writes each text after a comma.
fn write_cells(output: &mut impl Write, texts: &[&str]) -> io::Result<()> {
    for text in texts {
        write!(output, ",{}", csv::Cell(text))?;
    }
    Ok(())
}
