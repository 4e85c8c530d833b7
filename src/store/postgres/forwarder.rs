//! A forwarder: one thread and one connection, moving claimed rows from SQLite to PostgreSQL.
//!
//! It only reads SQLite. Deleting what has arrived, and setting bad rows aside, go through the batcher.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::types::ValueRef;

use super::wire::{Fault, PROMPT};
use super::{Database, Session};
use crate::batch::delivery::deliver;
use crate::batch::{Batcher, Failure, Sink};
use crate::engine::runtime::spawn_thread;
use crate::store::backlog::{Backlog, Claim, Delivery};
use crate::store::journal::Change;
use crate::store::rows::unpack;
use crate::store::table::Kind;
use crate::store::{Column, Error, Parts, Reader, Rows, Table, Value, no_thread, sqlite};
use crate::telemetry::metrics::Counter;
use crate::text::time;

const BYTES_PER_STATEMENT: usize = 4 << 20;
/// From this many rows on, COPY's speed is worth the chance that a repeated id makes it fail.
const ROWS_WORTH_A_COPY: usize = 500;
/// After a small claim, so that a trickle of rows is not a stream of commits. No caller is waiting for it.
const REST: Duration = Duration::from_millis(20);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const UNIQUE_VIOLATION: &str = "23505";

/// Rows that PostgreSQL will not take, as JSON objects.
static SET_ASIDE: Table = Table::new(
    "set_aside",
    1,
    &[
        Column::text("id"),
        Column::text("source"),
        Column::text("content"),
        Column::text("error"),
        Column::integer("time"),
    ],
)
.local();

struct Forwarder {
    database: Arc<Database>,
    reader: Reader,
    batcher: Arc<Batcher<Change>>,
    session: Option<Session>,
    /// That of the current claim.
    table: &'static Table,
    forwarded: Counter,
    set_aside: Counter,
}

impl Database {
    /// The threads are never joined: one that is stuck on a silent server must not hold up a shutdown, and
    /// whatever it still sends is harmless.
    pub(in crate::store) fn start_forwarding(self: &Arc<Self>, parts: &Parts, connections: usize) -> Result<(), Error> {
        self.probe()?;
        parts.create(&SET_ASIDE)?;
        for _ in 0..connections.max(1) {
            let forwarder = Forwarder {
                database: self.clone(),
                reader: parts.reader.clone(),
                batcher: parts.batcher.clone(),
                session: None,
                table: &SET_ASIDE,
                forwarded: Counter::new("bidloop_rows_forwarded_total", "Rows that PostgreSQL has confirmed.", &[]),
                set_aside: Counter::new("bidloop_rows_set_aside_total", "Rows that PostgreSQL will not take.", &[]),
            };
            let backlog = parts.backlog.clone();
            spawn_thread("forwarder", move || forwarder.run(&backlog)).map_err(no_thread)?;
        }
        Ok(())
    }
}

impl Forwarder {
    fn run(mut self, backlog: &Backlog) {
        while let Some(claim) = backlog.claim() {
            self.table = claim.table;
            backlog.release(&claim, self.forward(&claim));
            self.batcher.wake();
            if claim.through - claim.after < ROWS_WORTH_A_COPY as i64 {
                std::thread::sleep(REST);
            }
        }
    }

    fn forward(&mut self, claim: &Claim) -> Result<Delivery, Error> {
        // Before reading, which would be wasted while the server is away.
        let connected = self.session().map(drop);
        connected.map_err(|fault| self.give_up(fault))?;
        let (mut after, mut delivery) = (claim.after, Delivery::Whole);
        while after < claim.through {
            let (rows, ends) = self.read(&mut after, claim.through)?;
            let starts = [&0].into_iter().chain(&ends);
            let rows = Vec::from_iter(starts.zip(&ends).map(|(start, end)| &rows.packed[*start..*end]));
            let (mut outcome, forwarded) = (Ok(()), self.forwarded);
            // No retrying here: the backlog does that, so that one table's trouble does not hold this thread.
            deliver(self, &rows, &mut |_| false, &mut |count, result| match result {
                Ok(()) => forwarded.add(count as u64),
                Err(Error::Rejected(cause)) if claim.table.essential => delivery = Delivery::Partial(cause),
                Err(Error::Rejected(_)) => {}
                Err(error) => outcome = Err(error),
            });
            outcome?;
        }
        Ok(delivery)
    }

    /// Reads one statement's worth of rows and moves `after` past them. Also returns where each row ends.
    fn read(&self, after: &mut i64, through: i64) -> Result<(Rows, Vec<usize>), Error> {
        let (name, columns, width) = (self.table.name, self.table.column_names(), self.table.columns.len());
        let sql = format!("SELECT rowid, {columns} FROM \"{name}\" WHERE rowid > $1 AND rowid <= $2 ORDER BY rowid");
        let (mut rows, mut ends) = (Rows::new(self.table), Vec::new());
        let range = [std::mem::replace(after, through).into(), through.into()];
        // An `Err(None)` only ends the scan.
        let scanned = self.reader.scan(&sql, &range, |row| {
            rows.push_fields((1..=width).map(|index| row.get_ref_unwrap(index)));
            ends.push(rows.packed.len());
            if rows.packed.len() < BYTES_PER_STATEMENT {
                return Ok(());
            }
            *after = row.get_unwrap(0);
            Err(None)
        });
        scanned.err().flatten().map_or(Ok((rows, ends)), Err)
    }

    fn session(&mut self) -> Result<&mut Session, Fault> {
        let session = self.session.take().map_or_else(|| self.connect(), Ok)?;
        let session = self.session.insert(session);
        session.check(self.table, true).map(|()| session)
    }

    fn connect(&self) -> Result<Session, Fault> {
        let mut session = self.database.connect()?;
        // The server gives up first. If we did, each retry would leave one more of its connections waiting for a lock.
        session.wire.run(&format!("SET statement_timeout = {}", (WRITE_TIMEOUT - PROMPT).as_millis()))?;
        session.wire.set_timeout(WRITE_TIMEOUT)?;
        Ok(session)
    }

    /// The next connection looks up the host and the tables afresh, which a failover or a dropped table needs.
    fn give_up(&mut self, fault: Fault) -> Error {
        self.session = None;
        self.database.explain(fault)
    }

    fn insert(&mut self, rows: &[&[u8]]) -> Result<(), Fault> {
        let (table, wire) = (self.table, &mut self.session()?.wire);
        let (name, columns) = (table.name, table.column_names());
        if rows.len() >= ROWS_WORTH_A_COPY {
            match wire.copy(&format!("COPY \"{name}\" ({columns}) FROM STDIN (FORMAT binary)"), rows) {
                Err(Fault::Server { code, .. }) if code == UNIQUE_VIOLATION => {}
                outcome => return outcome,
            }
        }
        let arrays = table.list(|position, column| {
            format!("${position}::{}[]", if column.kind == Kind::Text { "text" } else { "bigint" })
        });
        let sql =
            format!("INSERT INTO \"{name}\" ({columns}) SELECT * FROM unnest({arrays}) ON CONFLICT (id) DO NOTHING");
        wire.start(&sql, &array_literals(table, rows))?;
        wire.finish()
    }
}

impl Sink<&[u8]> for Forwarder {
    fn write(&mut self, rows: &[&[u8]]) -> Result<(), Failure> {
        self.insert(rows).map_err(|fault| match fault {
            // Bad data, a broken constraint, or a value too large to index. Nothing else is a row's fault.
            Fault::Server { code, message } if code.starts_with("22") || code.starts_with("23") || code == "54000" => {
                Failure::BadItem(format!("PostgreSQL refuses a row of `{}`: {message} ({code})", self.table.name))
            }
            fault => Failure::Retry(self.give_up(fault).to_string()),
        })
    }

    fn set_aside(&mut self, row: &&[u8], error: &str) -> Result<(), Failure> {
        // Out of its table it would be missing from every total, with nothing to say so.
        if self.table.essential {
            return Err(Failure::BadItem(error.into()));
        }
        let (name, mut packed) = (self.table.name, *row);
        let json = |field| match sqlite::to_value(field) {
            Value::Text(text) => serde_json::Value::from(text),
            other => other.as_integer().into(),
        };
        let names = self.table.columns.iter().map(|column| column.name);
        let content = serde_json::Value::from_iter(names.zip(unpack(self.table, &mut packed).map(json)));
        let (id, content) = (format!("{name} {}", content["id"]), content.to_string());
        let record = [id.into(), name.into(), content.into(), error.into(), time::now_ms().into()];
        let mut rows = Rows::new(&SET_ASIDE);
        rows.push_fields(record.iter().map(Value::as_field));
        let kept = self.batcher.submit(Change::Insert { rows, _room: None }).wait();
        kept.map(|()| self.set_aside.add(1)).map_err(|error| Failure::Retry(error.to_string()))
    }
}

/// Each column as an array such as `{"a",NULL}`, so that the number of parameters does not grow with the rows.
fn array_literals(table: &Table, rows: &[&[u8]]) -> Vec<Value<'static>> {
    let mut arrays = vec![String::new(); table.columns.len()];
    for mut row in rows.iter().copied() {
        for (field, array) in unpack(table, &mut row).zip(&mut arrays) {
            match field {
                ValueRef::Integer(number) => drop(write!(array, "{number},")),
                ValueRef::Text(text) => {
                    array.push('"');
                    for character in String::from_utf8_lossy(text).chars() {
                        array.extend(matches!(character, '"' | '\\').then_some('\\'));
                        array.push(character);
                    }
                    array.push_str("\",");
                }
                _ => array.push_str("NULL,"),
            }
        }
    }
    arrays.iter().map(|array| format!("{{{}}}", array.trim_end_matches(',')).into()).collect()
}
