//! Reads the lists that campaigns name with `{"file": PATH}`. Each is read once, however many campaigns name it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;

use super::sheet::{self, Row};
use super::values;
use crate::bidder::campaigns::parts::list_name;
use crate::bidder::campaigns::rule::{Side, Trait};
use crate::bidder::document::{MAX_NAME_BYTES, Node, Replacements, shorten};

const MAX_LIST_BYTES: usize = 64 << 20;
/// After this many faults in one list, the rest are usually the same mistake.
const MAX_FAULTS: usize = 10;
/// How far down a heading may be, under titles and dates.
const MAX_HEADING_ROWS: usize = 6;

/// The words that headings are made of.
const HEADING_WORDS: &str = "\
    allow allowed allowlist app apps audience blacklist block blocked blocklist bundle bundles categories category \
    cities city code codes countries country day device devicetype dma domain domains exchange host hostname hour id \
    ids language list metro name or os placement placements postal postcode publisher publishers region regions \
    segment segments site sites state states store tag tagid type url urls value values website websites weekday \
    whitelist zip zipcode zips";

/// Where lists come from.
#[derive(Clone, Copy)]
pub(super) enum Source<'s> {
    /// Files, by their path from this folder.
    Folder(&'s Path),
    /// The lists of some [`Parts`](crate::bidder::campaigns::Parts), by name.
    Stored(&'s BTreeMap<String, String>),
}

#[derive(Clone)]
struct List {
    name: String,
    values: Rc<[Box<str>]>,
}

pub(super) struct Lists<'s> {
    source: Source<'s>,
    /// By path and use, since the use decides how values are spelt. `None` for a list whose faults have been noted.
    known: HashMap<(String, Trait, Side), Option<List>>,
    contents: BTreeMap<String, String>,
    names: Replacements,
}

impl<'s> Lists<'s> {
    pub fn new(source: Source<'s>) -> Self {
        Self { source, known: HashMap::new(), contents: BTreeMap::new(), names: Replacements::new() }
    }

    /// The stored name to write in place of each path that was read.
    pub fn names(&self) -> &Replacements {
        &self.names
    }

    /// Lets go of the values, so that a list is shared only if several campaigns hold it.
    pub fn release(&mut self) {
        self.known.clear();
    }

    /// The text to store for each list that was read, by name.
    pub fn into_contents(self) -> BTreeMap<String, String> {
        self.contents
    }

    /// Reads `{"file": PATH}`. The values are sorted.
    pub fn read(&mut self, node: Node, about: Trait, side: Side) -> Option<Rc<[Box<str>]>> {
        let node = node.object(&["file"])?.require("file", "\"sites.csv\"")?;
        let key = (node.text()?.trim().to_owned(), about, side);
        if !self.known.contains_key(&key) {
            let list = self.load(&Reading { node, path: &key.0, about, side });
            self.known.insert(key.clone(), list);
        }
        let list = self.known[&key].clone()?;
        self.names.insert(node.address(), list.name);
        Some(list.values)
    }

    fn load(&mut self, reading: &Reading) -> Option<List> {
        let text = match fetch(self.source, reading.path) {
            Ok(text) => text,
            Err(cause) => {
                reading.node.note(cause);
                return None;
            }
        };
        let values: Rc<[_]> = reading.values(&text)?.into();
        if let Source::Stored(_) = self.source {
            return Some(List { name: reading.path.into(), values });
        }
        let contents = sheet::write(&values);
        let name = list_name(&contents);
        self.contents.insert(name.clone(), contents);
        Some(List { name, values })
    }
}

fn fetch<'s>(source: Source<'s>, path: &str) -> Result<Cow<'s, str>, String> {
    let path = match source {
        Source::Folder(folder) => folder.join(path),
        Source::Stored(lists) => {
            let missing = || "only a campaign file on disk can bring in a list file; write the values here".into();
            return lists.get(path).map(Cow::from).ok_or_else(missing);
        }
    };
    sheet::read_text(&path, MAX_LIST_BYTES).map(Cow::from)
}

/// One list being read for one use.
struct Reading<'a> {
    /// Where faults and warnings are placed.
    node: Node<'a>,
    path: &'a str,
    about: Trait,
    side: Side,
}

impl Reading<'_> {
    fn values(&self, text: &str) -> Option<Vec<Box<str>>> {
        let rows = match sheet::rows(text) {
            Ok(rows) => rows,
            Err(line) => {
                self.node.note(format!("{}, line {line}: a quote is never closed; close or remove it", self.path));
                return None;
            }
        };
        self.check_shape(&rows);
        let rows = sheet::without_total(self.without_heading(&rows));
        let mut values = Vec::new();
        let mut faults = 0;
        for row in rows {
            match self.spell(row) {
                Ok(spelt) => values.extend(spelt),
                Err(wanted) if faults < MAX_FAULTS => {
                    self.node.note(format!("{}; write {wanted}", self.found(row)));
                    faults += 1;
                }
                Err(_) => break,
            }
        }
        if faults > 0 {
            return None;
        }
        if values.is_empty() && self.side == Side::Target {
            self.node.note(format!("{} has no values in its first column, so the campaign could never bid", self.path));
        } else if values.is_empty() {
            self.node.warn(format!("{} has no values in its first column, so nothing is excluded", self.path));
        }
        for row in rows {
            if let Some(doubt) = values::doubt(&row.first_cell, self.about, self.side) {
                self.node.warn(format!("{}; {doubt}", self.found(row)));
                break;
            }
        }
        if let Some(doubt) = values::doubt_about_list(&values, self.about) {
            self.node.warn(format!("{}: {doubt}", self.path));
        }
        values.sort_unstable();
        values.dedup();
        Some(values)
    }

    fn found(&self, row: &Row) -> String {
        format!("{}, line {}: found \"{}\"", self.path, row.line, shorten(&row.first_cell))
    }

    fn spell(&self, row: &Row) -> Result<Vec<Box<str>>, &'static str> {
        let cell = sheet::undamaged(&row.first_cell)?;
        if cell.len() > MAX_NAME_BYTES && !cell.contains("://") || cell.contains(char::is_control) {
            return Err("one short value in each row");
        }
        let is_amount = cell.contains('.') && cell.parse::<f64>().is_ok();
        if is_amount && matches!(self.about, Trait::Site | Trait::Domain | Trait::Bundle) {
            return Err("the sites in the first column, and amounts in later ones");
        }
        values::spell(cell, self.about, self.side)
    }

    fn without_heading<'r>(&self, rows: &'r [Row]) -> &'r [Row] {
        let Some((first, rest)) = rows.split_first() else { return rows };
        if first.first_cell == sheet::HEADING {
            return rest;
        }
        let mut heading = None;
        for (position, row) in rows.iter().enumerate().take(MAX_HEADING_ROWS) {
            if self.is_heading(row) {
                heading = Some(position);
            } else if self.is_plainly_a_value(row) {
                break;
            }
        }
        if let Some(position) = heading {
            return &rows[position + 1..];
        }
        // A mistyped domain has a dot; a heading in words of the user's own rarely does.
        if !first.first_cell.contains(['.', char::REPLACEMENT_CHARACTER])
            && self.spell(first).is_err()
            && !rest.is_empty()
        {
            self.node.warn(format!("{}, and took it for a heading", self.found(first)));
            return rest;
        }
        rows
    }

    fn is_plainly_a_value(&self, row: &Row) -> bool {
        self.spell(row).is_ok() && !(self.about == Trait::Site && values::is_word(&row.first_cell))
    }

    fn is_heading(&self, row: &Row) -> bool {
        let cell = row.first_cell.to_lowercase();
        // ID is also Indonesia and Idaho.
        let is_code = cell.len() == 2 && matches!(self.about, Trait::Country | Trait::Region | Trait::Language);
        let mut words = cell.split([' ', '_', '-', '/', '(', ')', ':']).filter(|word| !word.is_empty());
        !is_code && words.all(|word| HEADING_WORDS.split(' ').any(|known| known == word))
    }

    /// Warns if the values seem to be somewhere other than down the first column.
    fn check_shape(&self, rows: &[Row]) {
        if sheet::are_numbered(rows) && !matches!(self.about, Trait::DeviceType | Trait::Hour) {
            self.node.warn(format!("the first column of {} seems to number its rows; put the values there", self.path));
        }
        if matches!(rows, [only] if only.has_more) {
            self.node.warn(format!(
                "{} has one row, and only its first cell is read; put one value on each line",
                self.path
            ));
        }
    }
}
