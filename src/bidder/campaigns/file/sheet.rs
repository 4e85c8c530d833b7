//! Reads the first column of a CSV file, as spreadsheets save it. A file with one value on each line is the same thing.

/// What may stand between cells. Spreadsheets choose by the user's language.
const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// The heading that [`write()`] gives a list. Every row under it is a value, whatever it looks like.
pub(super) const HEADING: &str = "value";

/// A row whose first cell is not blank.
pub(super) struct Row {
    /// The line that it starts on, from 1.
    pub line: usize,
    pub first_cell: String,
    /// Whether any other cell holds something.
    pub has_more: bool,
}

/// The rows of `text`, or the line of a quote that is never closed.
pub(super) fn rows(text: &str) -> Result<Vec<Row>, usize> {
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
