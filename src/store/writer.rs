//! What a table's owner holds. Any thread may use it, and it never blocks.

use std::sync::Arc;

use super::journal::{Insert, refused_rows, written_rows};
use super::parts::Parts;
use super::rows::Rows;
use super::sql::Value;
use super::table::Table;
use crate::batch::Error;
use crate::engine::Promise;
use crate::telemetry::metrics::Counter;

/// A cheap handle for adding to one attached table. Its writes commit in the order in which they were made.
#[derive(Clone)]
pub struct Writer {
    parts: Arc<Parts>,
    table: &'static Table,
    refused: Counter,
}

impl Writer {
    pub(super) fn new(parts: Arc<Parts>, table: &'static Table) -> Self {
        // The metric reads 0 before the first row, instead of being absent.
        written_rows(table).add(0);
        Self { parts, table, refused: refused_rows() }
    }

    /// Commits all of `rows` or none. The promise succeeds once they are synced to disk in SQLite, also for
    /// ids that were stored before. Dropping the promise does not stop the write.
    ///
    /// # Panics
    /// If `rows` were made for another table.
    pub fn write(&self, rows: Rows) -> Promise<(), Error> {
        assert_eq!(rows.table.name, self.table.name, "rows go to the writer of their own table");
        if rows.is_empty() {
            return Promise::ready(Ok(()));
        }
        let count = rows.len() as u64;
        match self.submit(rows) {
            Ok(written) => written,
            Err(error) => {
                self.refused.add(count);
                Promise::ready(Err(error))
            }
        }
    }

    fn submit(&self, rows: Rows) -> Result<Promise<(), Error>, Error> {
        let batcher = &self.parts.batcher;
        let reservation = match &self.parts.room {
            Some(room) => Some(room.reserve(&rows).inspect_err(|_| batcher.wake())?),
            None => None,
        };
        batcher.try_submit(Insert { rows, _room: reservation })
    }

    /// [`Writer::write`] for one row, with a value for each column in order.
    pub fn write_row(&self, row: &[Value]) -> Promise<(), Error> {
        let mut rows = Rows::new(self.table);
        match rows.push(row) {
            Ok(()) => self.write(rows),
            Err(error) => Promise::ready(Err(error)),
        }
    }
}
