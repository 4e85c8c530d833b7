//! The ledger as CSV, to set beside an invoice. It streams, on the caller's thread.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use super::totals::{Precedence, select};
use super::{first_id, number, text};
use crate::bidder::Error;
use crate::store::Reader;
use crate::text::time::{DAY_MS, format_date, format_rfc3339};

const HEADER: &str = "day,bid_time,notice_time,kind,exchange,auction,bid,campaign,creative,deal,currency,raw_price,\
                      loss_reason,bid_cost,cost,spend,estimated,late\r\n";

/// Which notices to export.
pub struct Selection<'a> {
    /// The days that their bids were charged to, counted from 1970.
    pub days: RangeInclusive<i64>,
    /// The name of one bid key.
    pub exchange: Option<&'a str>,
    /// Whether to include losses.
    pub losses: bool,
}

/// Bounds the due times of the bids of some days, whatever the UTC offset and the window.
pub(super) fn due_times(days: &RangeInclusive<i64>) -> [i64; 2] {
    [days.start().saturating_sub(1), days.end().saturating_add(3)].map(|day| day.saturating_mul(DAY_MS))
}

/// Writes one line for each notice, with a bid's notices together. Returns how many there were.
pub fn export(reader: &Reader, selection: &Selection, output: &mut impl Write) -> Result<u64, Error> {
    let sql = "SELECT day, bid_time, time, kind, exchange, auction, bid, campaign, creative, deal, currency, raw_price,
                      loss_reason, bid_nanos, cost_nanos, charged, estimated, late
               FROM notices WHERE id >= $1 AND id < $2 ORDER BY id";
    let (mut precedence, mut lines) = (Precedence::default(), 0);
    let mut date = (i64::MIN, String::new());
    output.write_all(HEADER.as_bytes())?;
    select(reader, sql, &due_times(&selection.days).map(first_id), |row| {
        let (day, kind) = (number(&row[0]), text(&row[3]));
        let is_wanted = selection.days.contains(&day)
            && selection.exchange.is_none_or(|exchange| exchange == text(&row[4]))
            && (selection.losses || kind != "loss");
        if !is_wanted {
            return Ok(());
        }
        if date.0 != day {
            date = (day, format_date(day * DAY_MS));
        }
        write!(output, "{},{},{}", date.1, format_rfc3339(number(&row[1])), format_rfc3339(number(&row[2])))?;
        row[3..=12].iter().try_for_each(|value| write_cell(output, text(value)))?;
        let is_spend = precedence.decides(text(&row[6]), kind) && number(&row[15]) == 1;
        for nanos in [number(&row[13]), number(&row[14]), if is_spend { number(&row[14]) } else { 0 }] {
            write!(output, ",{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000)?;
        }
        lines += 1;
        Ok(write!(output, ",{},{}\r\n", number(&row[16]), number(&row[17]))?)
    })?;
    Ok(lines)
}

/// Writes a comma and the text, with an apostrophe before whatever a spreadsheet would take for a formula.
fn write_cell(output: &mut impl Write, text: &str) -> io::Result<()> {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if !is_formula && !text.bytes().any(|byte| matches!(byte, b',' | b';' | b'"' | ..b' ')) {
        return output.write_all(b",").and_then(|()| output.write_all(text.as_bytes()));
    }
    write!(output, ",\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}
