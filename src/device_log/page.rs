//! One page of a unit's rows, merged from the journal and PostgreSQL in the order of time and id.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::json::{describe, parse_time};
use crate::store::sql::{self, Column, Input, Pool};
use crate::store::{Error, Reader, Value};
use crate::text::time::format_rfc3339;

const DEFAULT_ROWS: usize = 1000;
const MAX_ROWS: usize = 10_000;
const MAX_BYTES: usize = 4 << 20;

const SELECT: &str = "SELECT time, id, unit, field, value, kind FROM device_log
    WHERE unit = $1 AND (time, id) >= ($2, $3) AND time < $4 ORDER BY time, id LIMIT $5";
const ID: &[Column] = &[Column::text("id")];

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

pub(super) fn read(reader: &Reader, json: &str) -> Result<Page, Error> {
    let (parameters, max_rows) = understand(json).map_err(Error::Rejected)?;
    let mut merge = Merge { rows: BTreeMap::new(), max_rows, bytes: 0, next: None, is_heavy: false };
    // The SQL is ours, so no failure of it is the caller's fault.
    merge.gather(reader, &parameters).map_err(|error| Error::Unavailable(error.message))?;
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
    /// Rows move from the journal to PostgreSQL, so reading them in that order misses none.
    fn gather(&mut self, reader: &Reader, parameters: &[Value]) -> Result<(), sql::Error> {
        if let Some(journal) = reader.local() {
            journal.snapshot(|transaction| transaction.scan(SELECT, parameters, |row| self.offer(row)))?;
        }
        if let Some(postgres) = reader.postgres() {
            self.drop_repeats(postgres)?;
            postgres.snapshot(|transaction| transaction.scan(SELECT, parameters, |row| self.offer(row)))?;
        }
        Ok(())
    }

    fn offer(&mut self, found: &sql::Row) -> Result<ControlFlow<()>, sql::Error> {
        let key = (found.integer(0)?, found.text(1)?.to_owned());
        if self.next.as_ref().is_some_and(|next| key >= *next) {
            return Ok(if self.is_heavy { ControlFlow::Break(()) } else { ControlFlow::Continue(()) });
        }
        let row = Row {
            id: key.1.clone(),
            unit: found.text(2)?.into(),
            field: found.text(3)?.into(),
            value: to_json(found.optional_text(4)?, found.text(5)?),
            time: format_rfc3339(key.0),
        };
        self.bytes += row.bytes();
        if let Some(same) = self.rows.insert(key, row) {
            self.bytes -= same.bytes();
        }
        self.is_heavy |= self.bytes > MAX_BYTES;
        while self.rows.len() > self.max_rows || (self.bytes > MAX_BYTES && self.rows.len() > 1) {
            let (key, last) = self.rows.pop_last().expect("there are several");
            self.next = Some(key);
            self.bytes -= last.bytes();
        }
        Ok(ControlFlow::Continue(()))
    }

    /// A row in the journal may repeat an id that PostgreSQL has, with another time. It will never be stored.
    fn drop_repeats(&mut self, postgres: &Pool) -> Result<(), sql::Error> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut ids = Input::new(ID);
        for row in self.rows.values() {
            ids.push(&[row.id.as_str().into()])?;
        }
        let sql = "SELECT id FROM device_log WHERE id = ANY (ARRAY(SELECT id FROM input))";
        let known = postgres
            .snapshot(|transaction| transaction.query_with(&ids, sql, &[], |row| row.text(0).map(String::from)))?;
        let known: HashSet<String> = known.into_iter().collect();
        self.rows.retain(|_, row| !known.contains(&row.id));
        self.bytes = self.rows.values().map(Row::bytes).sum();
        Ok(())
    }
}

/// A number or a boolean goes out as it was written.
fn to_json(value: Option<&str>, kind: &str) -> Box<RawValue> {
    if let (Some(text), "number" | "boolean") = (value, kind)
        && let Ok(json) = RawValue::from_string(text.into())
    {
        return json;
    }
    to_raw_value(&value).expect("any text is a JSON string")
}

impl Row {
    fn bytes(&self) -> usize {
        self.id.len() + self.unit.len() + self.field.len() + self.value.get().len()
    }
}
