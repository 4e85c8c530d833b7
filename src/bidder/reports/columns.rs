//! What a report's row says, whatever its format.

use super::selection::Dimension;
use crate::bidder::ledger::{Fact, Figures};
use crate::store::sql::Value;
use crate::text::time::{DAY_MS, format_date};

pub(super) enum Cell {
    Unknown,
    Text(String),
    Count(i64),
    /// OpenRTB's number, for which a table shows the word.
    DeviceType(i64),
    Micros(i64),
    Share(f64),
}

/// A figure, with its key in JSON, and its heading if tables show it too.
pub(super) struct Column {
    pub key: &'static str,
    pub heading: Option<&'static str>,
    pub cell: Cell,
}

pub(super) fn key_cell(dimension: Dimension, value: &Value) -> Cell {
    match value {
        _ if *value == dimension.fact().blank() => Cell::Unknown,
        Value::Integer(day) if dimension.fact() == Fact::Day => Cell::Text(format_date(day * DAY_MS)),
        Value::Integer(number) if dimension.fact() == Fact::DeviceType => Cell::DeviceType(*number),
        Value::Integer(number) => Cell::Count(*number),
        Value::Text(text) => Cell::Text(text.to_string()),
        Value::Null => Cell::Unknown,
    }
}

pub(super) fn figure_columns(figures: &Figures, has_bids: bool) -> [Column; 15] {
    let tally = &figures.tally;
    let bids = if has_bids { Cell::Count(tally.bids) } else { Cell::Unknown };
    // Bids are counted a moment after their wins, and an instance that is killed takes its last counts with it.
    let knows_rate = has_bids && tally.bids >= tally.wins.max(1);
    let win_rate = (tally.wins as f64 / tally.bids as f64 * 1e6).round() / 1e6;
    // An impression's cost in nanos is its CPM in micros.
    let average = (tally.billed + tally.unbilled).0.checked_div(tally.wins.into());

    let shown = |key, heading, cell| Column { key, heading: Some(heading), cell };
    let detail = |key, cell| Column { key, heading: None, cell };
    [
        shown("bids", "bids", bids),
        shown("wins", "wins", Cell::Count(tally.wins)),
        shown("win_rate", "win_rate", if knows_rate { Cell::Share(win_rate) } else { Cell::Unknown }),
        shown("impressions", "impressions", Cell::Count(tally.bills)),
        shown("spent_micros", "spend", Cell::Micros(tally.spent.micros())),
        shown("average_cpm_micros", "average_cpm", average.map_or(Cell::Unknown, |micros| Cell::Micros(micros as i64))),
        shown("clicks", "clicks", Cell::Count(figures.clicks)),
        shown("conversions", "conversions", Cell::Count(figures.conversions)),
        shown("conversion_value_micros", "conversion_value", Cell::Micros(figures.value_micros)),
        detail("billed_micros", Cell::Micros(tally.billed.micros())),
        detail("unbilled_wins", Cell::Count(tally.wins - tally.bills)),
        detail("unbilled_micros", Cell::Micros(tally.unbilled.micros())),
        detail("estimated", Cell::Count(tally.estimated)),
        detail("late", Cell::Count(tally.late)),
        detail("above_bid", Cell::Count(tally.above_bid)),
    ]
}
