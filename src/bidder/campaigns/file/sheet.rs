//! Reads the first column of a CSV file, as spreadsheets save it. A file with one value on each line is the same thing.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// What may stand between cells. Spreadsheets choose by the user's language.
const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// The heading that [`write()`] gives a list. Every row under it is a value, whatever it looks like.
pub(super) const HEADING: &str = "value";

/// A row whose first cell is not blank.
pub(crate) struct Row {
    /// The line that it starts on, from 1.
    pub line: usize,
    pub first_cell: String,
    /// Whether any other cell holds something.
    pub has_more: bool,
}

/// The file's text, or why it cannot be had.
pub(crate) fn read_text(path: &Path, max_bytes: usize) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() > max_bytes {
        return Err(format!("{} is over {} MiB; keep only its first column", path.display(), max_bytes >> 20));
    }
    if bytes.contains(&0) {
        return Err(format!("{} is a workbook or UTF-16, not UTF-8 text; save it as CSV UTF-8", path.display()));
    }
    // Only the first column has to be UTF-8.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The rows of `text`, or the line of a quote that is never closed.
pub(crate) fn rows(text: &str) -> Result<Vec<Row>, usize> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut reader = Reader { rest: &text, line: 1 };
    let mut rows = Vec::new();
    while !reader.rest.is_empty() {
        if reader.rest.starts_with('#') || reader.rest.starts_with("sep=") {
            reader.take_until(&['\n']);
        } else {
            let row = reader.row()?;
            if !row.first_cell.is_empty() {
                rows.push(row);
            }
        }
        reader.skip(&['\n']);
        reader.line += 1;
    }
    Ok(rows)
}

/// Leaves out the row of sums that ends an exported report.
pub(crate) fn without_total(rows: &[Row]) -> &[Row] {
    let is_total =
        |row: &Row| ["total", "totals", "grand total"].contains(&row.first_cell.to_lowercase().trim_end_matches(':'));
    match rows.split_last() {
        Some((last, others)) if last.has_more && is_total(last) => others,
        _ => rows,
    }
}

/// Whether the first column seems only to count the rows.
pub(crate) fn are_numbered(rows: &[Row]) -> bool {
    let numbers = rows.iter().take(4).filter(|row| row.has_more).filter_map(|row| row.first_cell.parse().ok());
    let numbers: Vec<u32> = numbers.collect();
    numbers.starts_with(&[0, 1, 2]) || numbers.starts_with(&[1, 2, 3])
}

/// The cell as it was before it was saved; or, if that is lost, what should be written instead.
pub(crate) fn undamaged(cell: &str) -> Result<&str, &'static str> {
    if cell.contains(char::REPLACEMENT_CHARACTER) {
        return Err("the file as CSV UTF-8");
    }
    // Spreadsheets turn long ids into 1.23457E+11, and some programs turn 123 into 123.0.
    if cell.contains("E+") && cell.parse::<f64>().is_ok() {
        return Err("all of its digits, with the column formatted as text");
    }
    let whole = cell.strip_suffix(".0").filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
    Ok(whole.unwrap_or(cell))
}

/// Writes values under a heading, so that [`rows`] gives them back.
pub(super) fn write(values: &[Box<str>]) -> String {
    let mut text = format!("{HEADING}\n");
    for value in values {
        if value.contains(SEPARATORS) || value.contains(['"', '#', '=']) {
            text.push_str(&format!("\"{}\"", value.replace('"', "\"\"")));
        } else {
            text.push_str(value);
        }
        text.push('\n');
    }
    text
}

struct Reader<'t> {
    rest: &'t str,
    line: usize,
}

impl<'t> Reader<'t> {
    fn row(&mut self) -> Result<Row, usize> {
        let mut row = Row { line: self.line, first_cell: self.cell()?, has_more: false };
        while self.skip(&SEPARATORS) {
            row.has_more |= !self.cell()?.is_empty();
        }
        Ok(row)
    }

    fn cell(&mut self) -> Result<String, usize> {
        self.rest = self.rest.trim_start_matches(' ');
        // `="02134"` is how exports keep a spreadsheet from dropping the zero.
        if self.rest.starts_with("=\"") {
            self.skip(&['=']);
        }
        let mut cell = String::new();
        if self.skip(&['"']) {
            cell = self.quoted()?;
        }
        cell.push_str(self.take_until(&[',', ';', '\t', '\n']));
        let is_invisible = |c: char| c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}' | '\u{1a}');
        Ok(cell.trim_matches(is_invisible).into())
    }

    /// Reads up to the closing quote. Two quotes in a row stand for one.
    fn quoted(&mut self) -> Result<String, usize> {
        let mut cell = String::new();
        loop {
            cell.push_str(self.take_until(&['"']));
            if !self.skip(&['"']) {
                return Err(self.line);
            }
            if !self.skip(&['"']) {
                self.line += cell.matches('\n').count();
                return Ok(cell);
            }
            cell.push('"');
        }
    }

    fn take_until(&mut self, ends: &[char]) -> &'t str {
        let (taken, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Passes the next character if it is one of these.
    fn skip(&mut self, characters: &[char]) -> bool {
        let Some(rest) = self.rest.strip_prefix(characters) else { return false };
        self.rest = rest;
        true
    }
}
