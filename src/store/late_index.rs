//! An index in SQLite that is filled in bulk, after its rows are acknowledged. The batcher's thread owns it.
//!
//! With an ordinary index, a commit of rows with a hundred different keys writes and syncs a hundred pages.
//! This one is a table, `NAME_index`, of the key and rowid of each row up to the rowid in `NAME_indexed`.
//! The two change in one transaction, so a query that also scans the rows after that mark misses none.

use std::time::{Duration, Instant};

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::sqlite::type_name;
use super::{Error, Table};
use crate::engine::log;

/// More would share each page among more rows, but every query scans them, and writes wait while they are indexed.
const MOST_WAITING_ROWS: u64 = 8192;
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct LateIndex {
    range_sql: String,
    fill_sql: String,
    mark_sql: String,
    waiting_rows: u64,
    due: Option<Instant>,
}

impl LateIndex {
    /// Creates what is missing. It writes nothing otherwise, so that a server can start on a full disk.
    pub(super) fn create(connection: &Connection, table: &Table, key: &[&str]) -> rusqlite::Result<Self> {
        let (name, columns) = (table.name, key.join(", "));
        let old_key = Vec::from_iter(key.iter().map(|column| format!("old.{column}"))).join(", ");
        let in_key = table.columns.iter().filter(|column| key.contains(&column.name));
        let typed =
            Vec::from_iter(in_key.map(|column| format!("{} {}", column.name, type_name(column.kind)))).join(", ");
        // The mark never rests on a deleted row, whose rowid could be given out again after a restart.
        connection.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {name}_index ({typed}, place INTEGER, PRIMARY KEY ({columns})) WITHOUT ROWID;
             CREATE TABLE IF NOT EXISTS {name}_indexed AS SELECT 0 AS through;
             CREATE TRIGGER IF NOT EXISTS {name}_unindex AFTER DELETE ON {name} BEGIN
                 DELETE FROM {name}_index WHERE ({columns}) = ({old_key});
                 UPDATE {name}_indexed SET through = (SELECT coalesce(max(rowid), 0) FROM {name} WHERE rowid < through)
                 WHERE through = old.rowid;
             END"
        ))?;
        // Restoring a dump numbers the rows afresh.
        let renumbered = format!(
            "SELECT through > 0 AND NOT EXISTS (
                 SELECT 1 FROM {name} CROSS JOIN {name}_index USING ({columns})
                 WHERE {name}.rowid = through AND place = through
             ) FROM {name}_indexed"
        );
        if connection.query_row(&renumbered, [], |row| row.get(0))? {
            connection.execute_batch(&format!("DELETE FROM {name}_index; UPDATE {name}_indexed SET through = 0"))?;
        }
        let range_sql = format!(
            "SELECT through, (SELECT max(rowid) FROM {name}), (
                 SELECT max(rowid) FROM {name} WHERE rowid < ? + (SELECT min(rowid) FROM {name} WHERE rowid > through)
             ) FROM {name}_indexed"
        );
        let fill_sql = format!(
            "INSERT OR FAIL INTO {name}_index ({columns}, place)
             SELECT {columns}, rowid FROM {name} WHERE rowid > ? AND rowid <= ? ORDER BY {columns}"
        );
        let mark_sql = format!("UPDATE {name}_indexed SET through = ?");
        Ok(Self { range_sql, fill_sql, mark_sql, waiting_rows: 0, due: Some(Instant::now()) })
    }

    pub(super) fn committed(&mut self, rows: u64) {
        self.waiting_rows += rows;
        self.due.get_or_insert_with(|| Instant::now() + LONGEST_WAIT);
    }

    /// When time alone will call for a [`Self::fill`].
    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn wants_filling(&self, now: Instant) -> bool {
        self.waiting_rows >= MOST_WAITING_ROWS || self.due.is_some_and(|due| due <= now)
    }

    /// Indexes up to `most` rows. A failure only leaves queries more to scan until the next attempt.
    pub(super) fn fill(&mut self, connection: &Connection, most: i64) {
        self.waiting_rows = 0;
        self.due = match self.fill_slice(connection, most) {
            Ok(more) => more.then(Instant::now),
            Err(error) => {
                log::warn("rows_not_indexed", Error::from(error));
                Some(Instant::now() + LONGEST_WAIT)
            }
        };
    }

    /// Says whether rows are left.
    fn fill_slice(&self, connection: &Connection, most: i64) -> rusqlite::Result<bool> {
        let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
        let range: (i64, Option<i64>, Option<i64>) =
            transaction.query_row(&self.range_sql, [most], |row| row.try_into())?;
        let (after, Some(last), Some(through)) = range else { return Ok(false) };
        transaction.execute(&self.fill_sql, [after, through])?;
        transaction.execute(&self.mark_sql, [through])?;
        transaction.commit().map(|()| through < last)
    }
}
