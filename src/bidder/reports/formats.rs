//! A report as JSON, as CSV and as a table for a terminal.

use std::fmt::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::columns::{Cell, figure_columns, key_cell};
use super::report::Report;
use super::selection::Dimension;
use crate::bidder::ledger::Figures;
use crate::bidder::openrtb::names;
use crate::store::sql::Value;
use crate::text::csv;

/// A row, or the total.
struct Line<'a> {
    by: &'a [Dimension],
    key: &'a [Value<'static>],
    figures: &'a Figures,
    has_bids: bool,
}

impl Line<'_> {
    /// What a table shows of it.
    fn cells(&self) -> impl Iterator<Item = Cell> {
        let keys = self.by.iter().zip(self.key).map(|(dimension, value)| key_cell(*dimension, value));
        let columns = figure_columns(self.figures, self.has_bids).into_iter();
        keys.chain(columns.filter(|column| column.heading.is_some()).map(|column| column.cell))
    }
}

impl Report {
    fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.rows.iter().map(|(key, figures)| Line { by: &self.by, key, figures, has_bids: self.rows_have_bids })
    }

    fn total_line(&self) -> Line<'_> {
        Line { by: &[], key: &[], figures: &self.total, has_bids: true }
    }

    fn headings(&self) -> Vec<&'static str> {
        let figures = figure_columns(&self.total, true).into_iter().filter_map(|column| column.heading);
        self.by.iter().map(|dimension| dimension.name()).chain(figures).collect()
    }

    fn covers(&self) -> &'static str {
        if self.covers_all_instances { "all instances" } else { "this instance only" }
    }

    /// The rows under a line of headings. There is no line for the total, so that columns can be added up.
    pub fn to_csv(&self) -> String {
        let mut text = self.headings().join(",") + ",currency\r\n";
        for line in self.lines() {
            for cell in line.cells() {
                let written = match cell {
                    Cell::Unknown => write!(text, ","),
                    Cell::Text(cell) => write!(text, "{},", csv::Cell(&cell)),
                    Cell::Count(number) | Cell::DeviceType(number) => write!(text, "{number},"),
                    Cell::Micros(micros) => write!(text, "{},", decimal(micros)),
                    Cell::Share(share) => write!(text, "{share:.6},"),
                };
                written.expect("a string takes any text");
            }
            text += self.currency.as_str();
            text += "\r\n";
        }
        text
    }
}

fn decimal(micros: i64) -> String {
    let sign = if micros < 0 { "-" } else { "" };
    format!("{sign}{}.{:06}", (micros / 1_000_000).abs(), (micros % 1_000_000).abs())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut table = vec![Vec::from_iter(self.headings().into_iter().map(String::from))];
        if !self.by.is_empty() {
            table.extend(self.lines().map(|line| line.cells().map(for_terminal).collect()));
        }
        let labels = (0..self.by.len()).map(|position| if position == 0 { "Total" } else { "" }.to_owned());
        table.push(labels.chain(self.total_line().cells().map(for_terminal)).collect());

        let width_of = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..table[0].len()).map(width_of));
        for row in &table {
            for (column, (text, &width)) in row.iter().zip(&widths).enumerate() {
                let gap = if column == 0 { "" } else { "  " };
                if column < self.by.len() {
                    write!(f, "{gap}{text:<width$}")?;
                } else {
                    write!(f, "{gap}{text:>width$}")?;
                }
            }
            writeln!(f)?;
        }
        writeln!(f, "\nAmounts are in {}, and cover {}.", self.currency, self.covers())
    }
}

fn for_terminal(cell: Cell) -> String {
    match cell {
        Cell::Unknown => "-".into(),
        // Sites and deals are named by whoever sends requests.
        Cell::Text(text) => text.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\""),
        Cell::Count(count) => count.to_string(),
        Cell::DeviceType(number) => names::device_type(number),
        Cell::Micros(micros) => decimal(micros),
        Cell::Share(share) => format!("{:.1}%", share * 100.0),
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(5))?;
        map.serialize_entry("covers", self.covers())?;
        map.serialize_entry("currency", self.currency.as_str())?;
        map.serialize_entry("by", &Vec::from_iter(self.by.iter().map(|dimension| dimension.name())))?;
        map.serialize_entry("total", &self.total_line())?;
        map.serialize_entry("rows", &Vec::from_iter(self.lines()))?;
        map.end()
    }
}

impl Serialize for Line<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let columns = figure_columns(self.figures, self.has_bids);
        let mut map = serializer.serialize_map(Some(self.key.len() + columns.len()))?;
        for (dimension, value) in self.by.iter().zip(self.key) {
            map.serialize_entry(dimension.name(), &key_cell(*dimension, value))?;
        }
        for column in columns {
            map.serialize_entry(column.key, &column.cell)?;
        }
        map.end()
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Unknown => serializer.serialize_none(),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Count(number) | Self::DeviceType(number) | Self::Micros(number) => serializer.serialize_i64(*number),
            Self::Share(share) => serializer.serialize_f64(*share),
        }
    }
}
