//! CSV that a spreadsheet opens without running any of it.

use std::fmt;

/// Shows a text as one cell, with an apostrophe before whatever a spreadsheet would take for a formula.
pub struct Cell<'a>(pub &'a str);

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = self.0;
        let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
        if !is_formula && !text.contains(|c: char| matches!(c, ',' | ';' | '"') || c.is_control()) {
            return f.write_str(text);
        }
        // CSV gets printed too, and must not steer a terminal.
        let printable = text.replace(|c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\n'), "\u{fffd}");
        write!(f, "\"{}{}\"", if is_formula { "'" } else { "" }, printable.replace('"', "\"\""))
    }
}
