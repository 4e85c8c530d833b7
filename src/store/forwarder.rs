//! The forwarder: one thread that moves rows from SQLite to PostgreSQL.
//!
//! It reads a slice of a table's oldest rows, commits them to PostgreSQL, and only then deletes them from the
//! journal. A failure at any step repeats the slice, which is harmless because PostgreSQL skips the ids that it has.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::backlog::{Assignment, Backlog, Report};
use super::installments;
use super::room::Room;
use super::sql::{self, Cause, Column, Connection, Database, Input, Value};
use super::table::Table;
use crate::telemetry::log;
use crate::telemetry::metrics::Counter;
use crate::text::time;

/// Deleting a slice holds up SQLite's other writers.
const MAX_SLICE_ROWS: usize = 10_000;
const MAX_SLICE_BYTES: usize = 4 << 20;
const POSTGRES_TIMEOUT: Duration = Duration::from_secs(25);

/// Rows that PostgreSQL will not take, as JSON objects.
pub(super) static SET_ASIDE: Table = Table::new(
    "set_aside",
    1,
    &[
        Column::text("id"),
        Column::text("source"),
        Column::text("content"),
        Column::text("error"),
        Column::integer("time"),
    ],
);

pub(super) struct Forwarder {
    journal: Connection,
    postgres: Connection,
    room: Arc<Room>,
    /// The tables that PostgreSQL has been seen to have since the last failure.
    checked: Vec<&'static str>,
    /// Fewer on a full disk, where the deleting must fit into SQLite's log.
    slice_rows: usize,
    forwarded: Counter,
    set_aside: Counter,
}

struct JournalRow {
    rowid: i64,
    values: Vec<Value<'static>>,
    /// Why PostgreSQL will not take it.
    rejection: Option<String>,
}

struct Slice {
    rows: Vec<JournalRow>,
    has_more: bool,
}

impl Forwarder {
    pub(super) fn new(journal: &Database, postgres: &Database, room: Arc<Room>) -> Self {
        let mut postgres = postgres.connection();
        postgres.set_timeout(POSTGRES_TIMEOUT);
        Self {
            journal: journal.connection(),
            postgres,
            room,
            checked: Vec::new(),
            slice_rows: MAX_SLICE_ROWS,
            forwarded: Counter::new("bidloop_rows_forwarded_total", "Rows that PostgreSQL has confirmed.", &[]),
            set_aside: Counter::new("bidloop_rows_set_aside_total", "Rows that PostgreSQL will not take.", &[]),
        }
    }

    pub(super) fn run(mut self, backlog: &Backlog) {
        while let Some(assignment) = backlog.next() {
            let outcome = self.forward(&assignment);
            match &outcome {
                Ok(_) => self.slice_rows = MAX_SLICE_ROWS.min(2 * self.slice_rows),
                Err(error) if error.cause == Cause::DiskFull => self.slice_rows = self.slice_rows.div_ceil(4),
                // The table may have been dropped, or the next connection may reach another server.
                Err(_) => self.checked.clear(),
            }
            backlog.report(assignment.table, outcome);
        }
    }

    fn forward(&mut self, assignment: &Assignment) -> Result<Report, sql::Error> {
        let table = assignment.table;
        // Before reading, which would be wasted while the server is away.
        if !self.checked.contains(&table.name) {
            table.create_if_missing(&mut self.postgres)?;
            self.checked.push(table.name);
        }
        let mut slice = self.read(assignment)?;
        self.send(table, &mut slice.rows)?;
        let removed_rows = self.remove(table, &slice.rows)?;
        // Out of its table, an essential row would be missing from every total, with nothing to say so.
        let mut kept = slice.rows.into_iter().filter(|_| table.essential);
        let kept = kept.rfind(|row| row.rejection.is_some()).and_then(|row| Some((row.rowid, row.rejection?)));
        Ok(Report { removed_rows, has_more: slice.has_more, kept })
    }

    fn read(&mut self, assignment: &Assignment) -> Result<Slice, sql::Error> {
        let table = assignment.table;
        let columns = table.column_names();
        let sql =
            format!("SELECT rowid, {columns} FROM \"{}\" WHERE rowid > $1 AND rowid <= $2 ORDER BY rowid", table.name);
        let mut snapshot = self.journal.snapshot()?;
        let last_rowid = installments::last_finished_rowid(&mut snapshot, table)?;
        let mut slice = Slice { rows: Vec::new(), has_more: false };
        let mut bytes = 0;
        snapshot.scan(&sql, &[assignment.after_rowid.into(), last_rowid.into()], |row| {
            if slice.rows.len() == self.slice_rows || bytes >= MAX_SLICE_BYTES {
                slice.has_more = true;
                return Ok::<_, sql::Error>(ControlFlow::Break(()));
            }
            let values = Vec::from_iter(row.values()[1..].iter().map(Value::to_static));
            bytes += values.iter().filter_map(Value::as_text).map(str::len).sum::<usize>();
            slice.rows.push(JournalRow { rowid: row.integer(0)?, values, rejection: None });
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(slice)
    }

    /// If a row is at fault, the rows are halved until that one is alone, and the others arrive.
    fn send(&mut self, table: &'static Table, rows: &mut [JournalRow]) -> Result<(), sql::Error> {
        if rows.is_empty() {
            return Ok(());
        }
        match (self.insert(table, rows), rows) {
            (Err(error), [row]) if error.cause == Cause::BadRow => {
                row.rejection = Some(format!("a row of `{}` is refused: {error}", table.name));
                Ok(())
            }
            (Err(error), rows) if error.cause == Cause::BadRow => {
                let (front, back) = rows.split_at_mut(rows.len() / 2);
                self.send(table, front)?;
                self.send(table, back)
            }
            (outcome, _) => outcome,
        }
    }

    fn insert(&mut self, table: &'static Table, rows: &[JournalRow]) -> Result<(), sql::Error> {
        let mut input = Input::new(table.columns);
        for row in rows {
            input.push(&row.values)?;
        }
        let mut transaction = self.postgres.append()?;
        table.insert(&mut transaction, &input)?;
        transaction.commit()?;
        self.forwarded.add(rows.len() as u64);
        Ok(())
    }

    /// Deletes the rows that have arrived, and moves the rejected ones aside, unless they are essential.
    fn remove(&mut self, table: &'static Table, rows: &[JournalRow]) -> Result<u64, sql::Error> {
        // By id, because SQLite gives a rowid out again if another program has deleted its row meanwhile.
        let mut ids = Input::new(&table.columns[..1]);
        let mut set_aside = Input::new(SET_ASIDE.columns);
        for row in rows {
            match &row.rejection {
                Some(_) if table.essential => continue,
                Some(reason) => {
                    log::error("row_set_aside", reason);
                    set_aside.push(&describe(table, &row.values, reason))?;
                }
                None => {}
            }
            ids.push(&row.values[..1])?;
        }
        if ids.is_empty() {
            return Ok(0);
        }
        let mut transaction = self.journal.cleanup()?;
        SET_ASIDE.insert(&mut transaction, &set_aside)?;
        let delete = format!("DELETE FROM \"{}\" WHERE id IN (SELECT id FROM input)", table.name);
        let removed = transaction.execute_with(&ids, &delete, &[])?;
        self.room.measure(&mut transaction)?;
        transaction.commit()?;
        self.set_aside.add(set_aside.len() as u64);
        Ok(removed)
    }
}

/// A row of `set_aside`.
fn describe<'a>(table: &Table, values: &[Value], reason: &'a str) -> [Value<'a>; 5] {
    let mut content = serde_json::Map::new();
    for (column, value) in table.columns.iter().zip(values) {
        let json = value.as_text().map_or_else(|| value.as_integer().into(), serde_json::Value::from);
        content.insert(column.name.into(), json);
    }
    let id = format!("{} {}", table.name, content["id"]);
    let content = serde_json::Value::from(content).to_string();
    [id.into(), table.name.into(), content.into(), reason.into(), time::now_ms().into()]
}
