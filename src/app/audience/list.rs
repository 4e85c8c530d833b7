//! Reads user ids from the first column of a file, as spreadsheets and other programs save it.

use std::path::Path;

use crate::bidder::campaigns::file::sheet::{self, Row};
use crate::bidder::openrtb::MAX_USER_ID_BYTES;
use crate::text::time::parse_date;
use crate::text::truncated;

const MAX_FILE_BYTES: usize = 512 << 20;
/// How far down a heading may be, under titles and dates.
const MAX_HEADING_ROWS: usize = 6;
/// How many ids must look alike before a first row that does not is taken for their heading.
const MIN_IDS_UNDER_UNKNOWN_HEADING: usize = 3;

/// The words that the heading of a column of ids is made of, with or without anything between them.
const HEADING_WORDS: &str = "\
    aaid ad advertising buyer cookie customer device gaid id identifier idfa ifa maid member mobile s uid user uuid value \
    visitor";

/// The ids, sorted and without repeats. Any fault refuses the whole file.
pub fn read(path: &Path) -> Result<Vec<String>, String> {
    let text = sheet::read_text(path, MAX_FILE_BYTES)?;
    ids_in(&text).map_err(|fault| format!("{}{fault}", path.display()))
}

/// A fault is worded to follow the file's name.
fn ids_in(text: &str) -> Result<Vec<String>, String> {
    let rows =
        sheet::rows(text).map_err(|line| format!(", line {line}: a quote is never closed; close or remove it"))?;
    let rows = sheet::without_total(without_heading(&rows)?);
    if sheet::are_numbered(rows) {
        return Err(" seems to number its rows in the first column; put the ids there".into());
    }
    // With a decimal comma, a shortened number falls into two cells, as in 1,23457E+11.
    let has_exponents = text.contains("E+");
    let mut ids = Vec::with_capacity(rows.len());
    for row in rows {
        // Files that were joined end to end repeat their heading, and a row such as `---` names nobody.
        if is_heading(row) || row.first_cell.bytes().all(|byte| byte.is_ascii_punctuation()) {
            continue;
        }
        let id = sheet::undamaged(&row.first_cell).map_err(|wanted| fault_in(row, wanted))?;
        if has_exponents && row.has_more && id.len() == 1 {
            return Err(fault_in(row, "all of its digits, with the column formatted as text"));
        }
        if id.len() > MAX_USER_ID_BYTES || id.contains(char::is_control) {
            return Err(fault_in(row, &format!("one id of at most {MAX_USER_ID_BYTES} bytes in each row")));
        }
        ids.push(id.to_owned());
    }
    if ids.is_empty() {
        return Err(" has no ids in its first column".into());
    }
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

fn fault_in(row: &Row, wanted: &str) -> String {
    format!(", line {}: found {:?}; write {wanted}", row.line, truncated(&row.first_cell, 60))
}

/// Leaves out the heading, and the titles above it.
fn without_heading(rows: &[Row]) -> Result<&[Row], String> {
    let mut top = rows.iter().take(MAX_HEADING_ROWS).take_while(|row| !is_plainly_an_id(row));
    if let Some(position) = top.position(is_heading) {
        return Ok(&rows[position + 1..]);
    }
    let Some((first, rest)) = rows.split_first() else { return Ok(rows) };
    // In a table, the first column could be anything.
    if first.has_more && (rest.is_empty() || !is_plainly_an_id(first)) {
        return Err(fault_in(first, "the ids down the first column, under the heading \"id\""));
    }
    if !is_plainly_an_id(first) && rest.len() >= MIN_IDS_UNDER_UNKNOWN_HEADING && rest.iter().all(is_plainly_an_id) {
        eprintln!("bidloop: line {}: took {:?} for a heading", first.line, truncated(&first.first_cell, 60));
        return Ok(rest);
    }
    Ok(rows)
}

fn is_plainly_an_id(row: &Row) -> bool {
    let cell = &row.first_cell;
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains([' ', '/']) && parse_date(cell).is_none()
}

fn is_heading(row: &Row) -> bool {
    let cell = &row.first_cell;
    if cell.len() > 40 || cell.contains(|c: char| c.is_ascii_digit() || !c.is_ascii()) {
        return false;
    }
    let letters = cell.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
    letters.len() > 1 && is_made_of_heading_words(&letters)
}

fn is_made_of_heading_words(letters: &str) -> bool {
    let mut rests = HEADING_WORDS.split(' ').filter_map(|word| letters.strip_prefix(word));
    letters.is_empty() || rests.any(is_made_of_heading_words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_gives_the_same_ids_however_it_was_saved() {
        for text in [
            "007\n42\nab-1\n",
            "\u{feff}User ID\r\n007\r\n42\r\n\r\n ab-1 \r\n42\r\n",
            "sep=;\nSpring runners;;\n2027-01-02;;\n;;\ndeviceId;name;visits\n=\"007\";Ann;1\n42.0;Bob;2\n\"ab-1\";Cy;3\nTotal;;6",
            "```\nids\n---\n007\nids\n42\nab-1\n```",
            "Kunden\n007\n42\nab-1\n",
            "007,Ann\n42,Bob\nab-1,Cy\n",
        ] {
            assert_eq!(ids_in(text), Ok(["007", "42", "ab-1"].map(String::from).to_vec()), "{text}");
        }
        assert_eq!(ids_in("ann\nbob\n"), Ok(vec!["ann".into(), "bob".into()]));
    }

    #[test]
    fn a_damaged_or_ambiguous_list_is_refused_with_its_cause() {
        for (text, cause) in [
            ("id\n42\n1.23457E+11\n", "line 3: found \"1.23457E+11\"; write all of its digits"),
            ("id\n1,23457E+11\n", "all of its digits"),
            ("name,id\nAnn,7\n", "line 1: found \"name\"; write the ids down the first column"),
            ("a1,b2,c3", "the ids down the first column"),
            (",id\n0,a1\n1,b2\n2,c3\n", "number its rows"),
            ("id\n\"a1\nb2\n", "a quote is never closed"),
            ("id\nZ\u{fffd}rich-1\n", "UTF-8"),
            (&"7".repeat(257), "at most 256 bytes"),
            ("id\n", "no ids"),
        ] {
            let fault = ids_in(text).unwrap_err();
            assert!(fault.contains(cause), "{fault}");
        }
    }
}
