//! Deleting old rows from the tables that stay in SQLite. Rows that wait for PostgreSQL never expire.
//!
//! The batcher's thread sweeps, a slice between two batches, so that writing never waits long and no table needs
//! an index for it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::sql::{self, Connection};
use super::table::Table;
use crate::engine::runtime::earliest;
use crate::sys::lock;
use crate::text::time;

const BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);

pub(super) struct Retention {
    pub period: Option<Duration>,
    sweeps: Mutex<Vec<Sweep>>,
}

struct Sweep {
    table: &'static Table,
    time_column: &'static str,
    next_rowid: i64,
    due: Instant,
}

impl Retention {
    pub(super) fn new(period: Option<Duration>) -> Arc<Self> {
        Arc::new(Self { period, sweeps: Mutex::default() })
    }

    pub(super) fn watch(&self, table: &'static Table) {
        let Some(time_column) = table.time_column else { return };
        let mut sweeps = lock(&self.sweeps);
        if !table.essential && sweeps.iter().all(|sweep| sweep.table.name != table.name) {
            sweeps.push(Sweep { table, time_column, next_rowid: 0, due: Instant::now() });
        }
    }

    /// Sweeps a slice of `rows` rowids in each table that is due, and says when the next slice is.
    pub(super) fn sweep(&self, connection: &mut Connection, rows: i64) -> Result<Option<Instant>, sql::Error> {
        let Some(period) = self.period else { return Ok(None) };
        let cutoff_ms = time::now_ms().saturating_sub(period.as_millis().try_into().unwrap_or(i64::MAX));
        let mut next = None;
        for sweep in lock(&self.sweeps).iter_mut() {
            if sweep.due <= Instant::now() {
                sweep.delete_slice(connection, rows, cutoff_ms)?;
            }
            next = earliest(next, Some(sweep.due));
        }
        Ok(next)
    }
}

impl Sweep {
    fn delete_slice(&mut self, connection: &mut Connection, rows: i64, cutoff_ms: i64) -> Result<(), sql::Error> {
        let name = self.table.name;
        let time = self.time_column;
        let mut transaction = connection.cleanup()?;
        let find_first = format!("SELECT rowid FROM \"{name}\" WHERE rowid >= $1 ORDER BY rowid LIMIT 1");
        let Some(first) = transaction.query_one(&find_first, &[self.next_rowid.into()], |row| row.integer(0))? else {
            self.next_rowid = 0;
            self.due = Instant::now() + BETWEEN_SWEEPS;
            return Ok(());
        };
        let end = first + rows;
        let delete = format!(
            "DELETE FROM \"{name}\" NOT INDEXED
             WHERE rowid >= {first} AND rowid < {end} AND \"{time}\" < {cutoff_ms}"
        );
        transaction.execute(&delete, &[])?;
        transaction.commit()?;
        self.next_rowid = end;
        Ok(())
    }
}
