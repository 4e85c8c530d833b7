//! The sink that writes batches to SQLite. The batcher's thread owns it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::installments;
use super::retention::Retention;
use super::room::{Reservation, Room};
use super::rows::Rows;
use super::sql::{self, Cause, Connection, Transaction};
use super::table::Table;
use crate::batch::{Failure, Item, Sink};
use crate::engine::Priority;
use crate::telemetry::log;
use crate::telemetry::metrics::Counter;

const UPKEEP_RETRY: Duration = Duration::from_secs(1);

/// One caller's part of a transaction.
pub(super) struct Insert {
    pub rows: Rows,
    pub _room: Option<Reservation>,
}

impl Item for Insert {
    fn bytes(&self) -> usize {
        self.rows.input.bytes()
    }

    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn priority(&self) -> Priority {
        if self.rows.table.essential { Priority::Urgent } else { Priority::Normal }
    }
}

pub(super) struct Journal {
    connection: Connection,
    backlog: Arc<Backlog>,
    /// Only with PostgreSQL is there a limit.
    room: Option<Arc<Room>>,
    retention: Arc<Retention>,
    rows_in_last_batch: usize,
    /// Whether rows of a batch that failed may still be in their tables.
    must_undo: bool,
    /// How often a sweep's slice is halved, so that it fits into SQLite's log on a full disk.
    halvings: u32,
    no_upkeep_until: Instant,
}

pub(super) fn written_rows(table: &Table) -> Counter {
    Counter::new("bidloop_rows_written_total", "New rows committed to SQLite.", &[("table", table.name)])
}

pub(super) fn refused_rows() -> Counter {
    Counter::new("bidloop_rows_refused_total", "Rows turned away by a full queue, journal or disk.", &[])
}

impl Journal {
    pub(super) fn new(
        connection: Connection,
        backlog: Arc<Backlog>,
        room: Option<Arc<Room>>,
        retention: Arc<Retention>,
    ) -> Self {
        let mut journal = Self {
            connection,
            backlog,
            room,
            retention,
            rows_in_last_batch: 0,
            must_undo: true,
            halvings: 0,
            no_upkeep_until: Instant::now(),
        };
        journal.try_to_undo();
        journal
    }

    fn commit(&mut self, inserts: &[Insert]) -> Result<(), sql::Error> {
        self.undo()?;
        let tables = join_by_table(inserts);
        let added = if self.rows_in_last_batch <= installments::MAX_ROWS {
            self.commit_at_once(&tables)?
        } else {
            self.commit_in_installments(&tables).inspect_err(|_| self.try_to_undo())?
        };
        for (rows, added) in tables.iter().zip(added) {
            written_rows(rows.table).add(added);
            self.backlog.add(rows.table, added);
        }
        Ok(())
    }

    /// Counts the new rows of each table.
    fn commit_at_once(&mut self, tables: &[Rows]) -> Result<Vec<u64>, sql::Error> {
        let mut added = Vec::new();
        let mut transaction = self.connection.batch()?;
        for rows in tables {
            added.push(rows.table.insert(&mut transaction, &rows.input)?);
        }
        measure_and_commit(transaction, self.room.as_deref())?;
        Ok(added)
    }

    fn commit_in_installments(&mut self, tables: &[Rows]) -> Result<Vec<u64>, sql::Error> {
        self.must_undo = true;
        let mut added = Vec::new();
        for rows in tables {
            added.push(installments::insert(&mut self.connection, rows)?);
        }
        let mut transaction = self.connection.batch()?;
        installments::finish(&mut transaction)?;
        measure_and_commit(transaction, self.room.as_deref())?;
        self.must_undo = false;
        Ok(added)
    }

    fn undo(&mut self) -> Result<(), sql::Error> {
        if self.must_undo {
            installments::undo(&mut self.connection)?;
            self.must_undo = false;
        }
        Ok(())
    }

    /// If it fails, as it may on a full disk, the next batch tries again.
    fn try_to_undo(&mut self) {
        if let Err(error) = self.undo() {
            log::warn("journal_not_trimmed", error);
        }
    }

    /// Measures the room if a call was refused, deletes old rows in slices, and says when the next slice is due.
    fn tidy(&mut self, slice_rows: usize) -> Result<Option<Instant>, sql::Error> {
        if let Some(room) = &self.room
            && room.wants_measuring()
        {
            room.measure(&mut self.connection.cleanup()?)?;
        }
        // More rows than the last batch had, so that deleting keeps up with writing.
        let slices = 1 + 2 * self.rows_in_last_batch / installments::MAX_ROWS;
        let mut due = None;
        for _ in 0..slices {
            due = self.retention.sweep(&mut self.connection, slice_rows as i64)?;
        }
        Ok(due)
    }
}

fn measure_and_commit(mut transaction: Transaction, room: Option<&Room>) -> Result<(), sql::Error> {
    if let Some(room) = room {
        room.measure(&mut transaction)?;
    }
    transaction.commit()
}

/// Rows of one table share their statements, however few each caller has.
fn join_by_table(inserts: &[Insert]) -> Vec<Rows> {
    let mut tables: Vec<Rows> = Vec::new();
    for Insert { rows, .. } in inserts {
        match tables.iter_mut().find(|joined| joined.table.name == rows.table.name) {
            Some(joined) => joined.input.append(&rows.input),
            None => tables.push(rows.clone()),
        }
    }
    tables
}

impl Sink<Insert> for Journal {
    fn write(&mut self, inserts: &[Insert]) -> Result<(), Failure> {
        self.rows_in_last_batch = inserts.iter().map(Item::rows).sum();
        let mut outcome = self.commit(inserts);
        // A transaction that finds the disk full makes what room it can.
        if outcome.as_ref().is_err_and(|error| error.cause == Cause::DiskFull) {
            outcome = self.commit(inserts);
        }
        let Err(error) = outcome else { return Ok(()) };
        match error.cause {
            Cause::Busy => Err(Failure::Retry(error.message)),
            Cause::BadRow | Cause::Invalid => Err(Failure::BadItem(error.message)),
            // Waiting for a disk would only hold callers up: they can keep their rows, and we cannot.
            _ => {
                log::error("journal_failed", &error);
                refused_rows().add(self.rows_in_last_batch as u64);
                Err(Failure::Refuse(error.message))
            }
        }
    }

    fn upkeep(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if now < self.no_upkeep_until {
            return Some(self.no_upkeep_until);
        }
        let rows = installments::MAX_ROWS >> self.halvings;
        match self.tidy(rows.max(1)) {
            Ok(due) => {
                self.halvings = self.halvings.saturating_sub(1);
                due
            }
            Err(error) if error.cause == Cause::DiskFull && rows > 1 => {
                self.halvings += 1;
                Some(now)
            }
            Err(error) => {
                log::warn("journal_not_trimmed", error);
                self.no_upkeep_until = now + UPKEEP_RETRY;
                Some(self.no_upkeep_until)
            }
        }
    }
}
