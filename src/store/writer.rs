//! What a table's owner holds. Any thread may use it, and only `wait_until_forwarded` blocks.

use std::sync::Arc;
use std::time::Duration;

use super::journal::{Change, refused_rows, written_rows};
use super::parts::Parts;
use super::rows::Rows;
use super::sql::Value;
use super::table::Table;
use crate::batch::Error;
use crate::engine::Promise;
use crate::telemetry::metrics::Counter;

/// A cheap handle for changing one attached table. Its changes commit in the order in which they were made.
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
            Some(room) if self.table.forwarded => Some(room.reserve(&rows).inspect_err(|_| batcher.wake())?),
            _ => None,
        };
        batcher.try_submit(Change::Insert { rows, _room: reservation })
    }

    /// [`Writer::write`] for one row, with a value for each column in order.
    pub fn write_row(&self, row: &[Value]) -> Promise<(), Error> {
        let mut rows = Rows::new(self.table);
        match rows.push(row) {
            Ok(()) => self.write(rows),
            Err(error) => Promise::ready(Err(error)),
        }
    }

    /// Deletes the rows of a [local](Table::local) table that meet an SQL condition, such as `until < $1`.
    pub fn delete(&self, condition: &str, parameters: &[Value]) -> Promise<(), Error> {
        let table = self.table;
        if table.forwarded {
            return Promise::ready(Err(Error::Rejected(format!("`{}` is not local, so its rows stay", table.name))));
        }
        let sql = format!("DELETE FROM \"{}\" WHERE {condition}", table.name);
        let parameters = parameters.iter().map(Value::to_static).collect();
        self.parts.batcher.submit(Change::Delete { table, sql, parameters })
    }

    /// From now on retention keeps the rows that meet this SQLite condition, and deletes other old ones. For a
    /// long list, pass a JSON array to `campaign IN (SELECT value FROM json_each($1))`.
    pub fn spare(&self, condition: &str, parameters: &[Value]) {
        self.parts.retention.spare(self.table, condition, parameters);
        self.parts.batcher.wake();
    }

    /// Blocks until PostgreSQL has every row that was acknowledged before the call, so that
    /// [`Reader::database`](super::Reader::database) alone gives totals. Without PostgreSQL it returns at once.
    pub fn wait_until_forwarded(&self, timeout: Duration) -> Result<(), Error> {
        self.parts.backlog.wait_until_forwarded(self.table, timeout)
    }
}
