//! What a table's owner holds. Any thread may use it, and only `wait_until_forwarded` blocks.

use std::time::Duration;

use super::journal::{Change, refused_rows};
use super::{Error, Rows, Store, Table, Value};
use crate::engine::Promise;
use crate::telemetry::metrics::Counter;

/// A cheap handle for changing one attached table. Its changes commit in the order in which they were made.
#[derive(Clone)]
pub struct Writer {
    store: Store,
    table: &'static Table,
    /// Whether its rows go on to a PostgreSQL.
    forwarded: bool,
    refused: Counter,
}

impl Writer {
    pub(super) fn new(store: Store, table: &'static Table, forwarded: bool) -> Self {
        Self { store, table, forwarded, refused: refused_rows() }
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
        let (parts, count) = (&self.store.0, rows.len() as u64);
        let room = self.forwarded.then(|| parts.room.reserve(&rows).inspect_err(|_| parts.batcher.wake())).transpose();
        room.and_then(|room| parts.batcher.try_submit(Change::Insert { rows, _room: room })).unwrap_or_else(|error| {
            self.refused.add(count);
            Promise::ready(Err(error))
        })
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
        self.store.0.batcher.submit(Change::Delete { table, sql, parameters })
    }

    /// From now on retention keeps the rows that meet this SQLite condition, and deletes other old ones. For a
    /// long list, pass a JSON array to `campaign IN (SELECT value FROM json_each($1))`.
    pub fn spare(&self, condition: &str, parameters: &[Value]) {
        self.store.0.retention.spare(self.table, condition, parameters);
        self.store.0.batcher.wake();
    }

    /// Blocks until PostgreSQL has every row that was acknowledged before the call, so that
    /// [`Reader::database`](super::Reader::database) alone gives totals. Without PostgreSQL it returns at once.
    pub fn wait_until_forwarded(&self, timeout: Duration) -> Result<(), Error> {
        self.store.0.backlog.wait_until_forwarded(self.table, timeout)
    }
}
