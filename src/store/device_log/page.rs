//! One page of a unit's rows, merged from the journal and PostgreSQL in the order of time and id.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{describe, parse_time};
use crate::store::{Error, Reader, Value};
use crate::text::time::format_rfc3339;

const DEFAULT_ROWS: usize = 1000;
const MAX_ROWS: usize = 10_000;
const MAX_BYTES: usize = 4 << 20;

const SELECT: &str = "SELECT time, id, unit, field, value, kind FROM device_log
    WHERE unit = $1 AND (time, id) >= ($2, $3) AND time < $4 ORDER BY time, id LIMIT $5";
/// [`SELECT`] through the [index](super::index), merged with the rows that are not in it yet.
const SELECT_BY_INDEX: &str = "SELECT entry.time, entry.id, entry.unit, field, value, kind
    FROM entries AS entry CROSS JOIN device_log AS log NOT INDEXED
    ON log.rowid = place AND (log.unit, log.time, log.id) = (entry.unit, entry.time, entry.id)
    WHERE entry.unit = $1 AND (entry.time, entry.id) >= ($2, $3) AND entry.time < $4 AND place <= (SELECT through FROM mark)
    UNION ALL SELECT time, id, unit, field, value, kind FROM device_log
    WHERE rowid > (SELECT through FROM mark) AND unit = $1 AND (time, id) >= ($2, $3) AND time < $4
    ORDER BY 1, 2 LIMIT $5";
const SELECT_KNOWN: &str =
    "SELECT id FROM device_log WHERE id = ANY (ARRAY(SELECT json_array_elements_text($1::json)))";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `unit`")]
struct Query<'a> {
    unit: String,
    #[serde(borrow)]
    from: Option<&'a RawValue>,
    to: Option<&'a RawValue>,
    limit: Option<usize>,
    cursor: Option<String>,
}

/// Serializes as `{"rows": […], "next": cursor}`. On the last page `next` is null.
#[derive(Serialize)]
pub struct Page {
    rows: Vec<Row>,
    next: Option<String>,
}

#[derive(Serialize)]
struct Row {
    id: String,
    unit: String,
    field: String,
    value: Box<RawValue>,
    time: String,
}

type Key = (i64, String);

/// The earliest rows seen so far, as many as fit in a page.
struct Merge {
    rows: BTreeMap<Key, Row>,
    max_rows: usize,
    bytes: usize,
    /// The earliest row that did not fit, where the next page starts.
    next: Option<Key>,
    /// Whether it was for its size, so that the rest of a query is not worth receiving.
    is_heavy: bool,
}

pub(super) fn read(reader: &Reader, is_indexed: bool, json: &str) -> Result<Page, Error> {
    let (parameters, max_rows) = understand(json).map_err(Error::Rejected)?;
    let mut merge = Merge { rows: BTreeMap::new(), max_rows, bytes: 0, next: None, is_heavy: false };
    let unless_only_full = |outcome: Result<(), Option<Error>>| outcome.err().flatten().map_or(Ok(()), Err);
    let select = if is_indexed { SELECT_BY_INDEX } else { SELECT };
    unless_only_full(reader.journal(select, &parameters, |row| merge.offer(row)))?;
    merge.drop_repeats(reader)?;
    unless_only_full(reader.database(SELECT, &parameters, |row| merge.offer(row)))?;
    Ok(Page { rows: merge.rows.into_values().collect(), next: merge.next.map(|(time, id)| format!("{time}:{id}")) })
}

/// The parameters of [`SELECT`], and the size of the page.
fn understand(json: &str) -> Result<([Value<'static>; 5], usize), String> {
    let query: Query = serde_json::from_str(json).map_err(|error| describe(&error))?;
    let from = query.from.map_or(Ok(i64::MIN), |time| parse_time("from", time))?;
    let to = query.to.map_or(Ok(i64::MAX), |time| parse_time("to", time))?;
    let limit = query.limit.unwrap_or(DEFAULT_ROWS);
    if !(1..=MAX_ROWS).contains(&limit) {
        return Err(format!("`limit` must be from 1 to {MAX_ROWS}"));
    }
    let mut start = (from, "");
    if let Some(cursor) = &query.cursor {
        let key = cursor.split_once(':').and_then(|(time, id)| Some((time.parse().ok()?, id)));
        start = start.max(key.ok_or("`cursor` must be the `next` of an earlier page")?);
    }
    if query.unit.contains('\0') || start.1.contains('\0') {
        return Err("`unit` and `cursor` cannot hold a NUL character".into());
    }
    // One more than a page shows whether there is a next.
    Ok(([query.unit.into(), start.0.into(), start.1.to_owned().into(), to.into(), (limit as i64 + 1).into()], limit))
}

impl Merge {
    /// `Err(None)` ends the query early.
    fn offer(&mut self, row: &[Value]) -> Result<(), Option<Error>> {
        let text = |index: usize| row[index].as_text().unwrap_or_default().to_owned();
        let key = (row[0].as_integer().unwrap_or_default(), text(1));
        if self.next.as_ref().is_some_and(|next| key >= *next) {
            return if self.is_heavy { Err(None) } else { Ok(()) };
        }
        let as_written = matches!(row[5].as_text(), Some("number" | "boolean")).then(|| RawValue::from_string(text(4)));
        let value = as_written.and_then(Result::ok).unwrap_or_else(|| to_raw_value(&row[4].as_text()).expect("text"));
        let row = Row { id: text(1), unit: text(2), field: text(3), value, time: format_rfc3339(key.0) };
        self.bytes += row.bytes();
        self.bytes -= self.rows.insert(key, row).map_or(0, |same| same.bytes());
        self.is_heavy |= self.bytes > MAX_BYTES;
        while self.rows.len() > self.max_rows || (self.bytes > MAX_BYTES && self.rows.len() > 1) {
            let (key, last) = self.rows.pop_last().expect("there are several");
            (self.next, self.bytes) = (Some(key), self.bytes - last.bytes());
        }
        Ok(())
    }

    /// A row in the journal may repeat an id that PostgreSQL has, with another time. It will never be stored.
    fn drop_repeats(&mut self, reader: &Reader) -> Result<(), Error> {
        if self.rows.is_empty() || !reader.has_database() {
            return Ok(());
        }
        let ids = serde_json::Value::from_iter(self.rows.keys().map(|(_, id)| id.as_str())).to_string();
        let mut known = HashSet::new();
        reader.database(SELECT_KNOWN, &[ids.into()], |row| {
            known.extend(row[0].as_text().map(str::to_owned));
            Ok::<_, Error>(())
        })?;
        self.rows.retain(|(_, id), _| !known.contains(id));
        self.bytes = self.rows.values().map(Row::bytes).sum();
        Ok(())
    }
}

impl Row {
    fn bytes(&self) -> usize {
        self.id.len() + self.unit.len() + self.field.len() + self.value.get().len()
    }
}
