//! Deleting old rows from the tables that stay in SQLite. Rows that wait for PostgreSQL never expire.
//!
//! Owners say what to spare from any thread. The batcher's thread sweeps, a slice between two batches, so
//! that writing never waits long and no table needs an index for it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::{Table, Value, sqlite};
use crate::engine::runtime::earliest;
use crate::sys::lock;
use crate::text::time;

pub(super) const BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);

pub(super) struct Retention {
    period: Option<Duration>,
    sweeps: Mutex<Vec<Sweep>>,
}

struct Sweep {
    table: &'static Table,
    /// The condition that needed rows meet, with its parameters. While it is `None` all are needed.
    spared: Option<(String, Vec<Value<'static>>)>,
    next_rowid: i64,
    due: Instant,
}

impl Retention {
    pub(super) fn new(period: Option<Duration>) -> Arc<Self> {
        Arc::new(Self { period, sweeps: Mutex::default() })
    }

    pub(super) fn watch(&self, table: &'static Table) {
        let mut sweeps = lock(&self.sweeps);
        if table.time_column.is_some() && sweeps.iter().all(|sweep| sweep.table.name != table.name) {
            let spared = (!table.essential).then(|| ("FALSE".into(), Vec::new()));
            sweeps.push(Sweep { table, spared, next_rowid: 0, due: Instant::now() });
        }
    }

    pub(super) fn spare(&self, table: &Table, condition: &str, parameters: &[Value]) {
        if let Some(sweep) = lock(&self.sweeps).iter_mut().find(|sweep| sweep.table.name == table.name) {
            sweep.spared = Some((condition.into(), parameters.iter().map(Value::to_static).collect()));
        }
    }

    /// The time before which rows have expired.
    pub(super) fn cutoff_ms(&self) -> Option<i64> {
        self.period.map(|period| time::now_ms().saturating_sub(period.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    /// Sweeps a slice of `rows` rowids in each table that is due, and says when the next is.
    pub(super) fn sweep(&self, connection: &Connection, rows: i64, now: Instant) -> rusqlite::Result<Option<Instant>> {
        let Some(cutoff_ms) = self.cutoff_ms() else { return Ok(None) };
        let mut next = None;
        for sweep in lock(&self.sweeps).iter_mut().filter(|sweep| sweep.spared.is_some()) {
            if sweep.due <= now {
                sweep.due = now;
                sweep.delete_slice(connection, rows, cutoff_ms)?;
            }
            next = earliest(next, Some(sweep.due));
        }
        Ok(next)
    }
}

impl Sweep {
    fn delete_slice(&mut self, connection: &Connection, rows: i64, cutoff_ms: i64) -> rusqlite::Result<()> {
        let (Some((spared, parameters)), Some(time)) = (&self.spared, self.table.time_column) else { return Ok(()) };
        let name = self.table.name;
        let first = format!("SELECT min(rowid) FROM \"{name}\" WHERE rowid >= ?");
        let Some(first) = connection.query_row(&first, [self.next_rowid], |row| row.get::<_, Option<i64>>(0))? else {
            (self.next_rowid, self.due) = (0, self.due + BETWEEN_SWEEPS);
            return Ok(());
        };
        let end = first + rows;
        let sql = format!(
            "DELETE FROM \"{name}\" NOT INDEXED
             WHERE rowid >= {first} AND rowid < {end} AND \"{time}\" < {cutoff_ms} AND NOT ({spared})"
        );
        sqlite::bound(connection, &sql, parameters)?.raw_execute()?;
        self.next_rowid = end;
        Ok(())
    }
}
