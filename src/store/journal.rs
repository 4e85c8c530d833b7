//! The sink that writes to SQLite. The batcher's thread owns it, and with it the only connection that writes.

use std::ops::RangeFrom;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Statement, Transaction, TransactionBehavior};

use super::backlog::Backlog;
use super::retention::Retention;
use super::room::{Reservation, Room};
use super::rows::unpack;
use super::spare::{self, Spare};
use super::wal::{self, Wal};
use super::{Config, Error, Rows, Table, Value, sqlite};
use crate::batch::{Failure, Item, Sink};
use crate::engine::Priority;
use crate::engine::runtime::earliest;
use crate::telemetry::log;
use crate::telemetry::metrics::Counter;

/// A statement of many rows opens its tables and indexes once for all of them.
const ROWS_PER_STATEMENT: usize = 25;
const FEWEST_ROWS_PER_SLICE: u64 = 20_000;
const UPKEEP_RETRY: Duration = Duration::from_secs(1);

/// One caller's part of a transaction.
pub(super) enum Change {
    Create(&'static Table),
    Insert {
        rows: Rows,
        _room: Option<Reservation>,
    },
    Delete {
        table: &'static Table,
        sql: String,
        parameters: Vec<Value<'static>>,
    },
    /// Its promise says that all before it is written.
    Nothing,
}

impl Change {
    fn inserted(&self) -> Option<&Rows> {
        if let Self::Insert { rows, .. } = self { Some(rows) } else { None }
    }

    fn table_of_rows(&self) -> Option<&'static str> {
        self.inserted().map(|rows| rows.table.name)
    }
}

impl Item for Change {
    fn bytes(&self) -> usize {
        match self {
            Self::Insert { rows, .. } => rows.packed.len(),
            Self::Delete { parameters, .. } => parameters.iter().filter_map(Value::as_text).map(str::len).sum(),
            Self::Create(_) | Self::Nothing => 0,
        }
    }

    fn rows(&self) -> usize {
        match self {
            Self::Insert { rows, .. } => rows.len(),
            Self::Delete { .. } => 1,
            Self::Create(_) | Self::Nothing => 0,
        }
    }

    fn priority(&self) -> Priority {
        match self {
            Self::Insert { rows: Rows { table, .. }, .. } | Self::Delete { table, .. } if table.essential => {
                Priority::Urgent
            }
            _ => Priority::Normal,
        }
    }
}

pub(super) struct Journal {
    connection: Connection,
    backlog: Arc<Backlog>,
    room: Arc<Room>,
    retention: Arc<Retention>,
    /// Only a store that deletes rows can free its own room.
    spare: Option<Spare>,
    wal: Wal,
    inserters: Vec<Inserter>,
    /// How often a slice of deleting is halved, so that it fits into the log on a full disk.
    halvings: u32,
    no_upkeep_until: Instant,
    refused: Counter,
}

struct Inserter {
    table: &'static Table,
    sql_for_one: String,
    sql_for_many: String,
    /// We number rows ourselves. SQLite would start again at 1 in an emptied table, behind the forwarders.
    last_rowid: i64,
    /// Rows that the latest transaction has added.
    added: u64,
    written: Counter,
}

pub(super) fn refused_rows() -> Counter {
    Counter::new("bidloop_rows_refused_total", "Rows turned away by a full queue, journal or disk.", &[])
}

impl Journal {
    pub(super) fn open(
        folder: &Path,
        config: &Config,
        backlog: Arc<Backlog>,
        room: Arc<Room>,
        retention: Arc<Retention>,
    ) -> Result<Self, Error> {
        let connection = sqlite::open_for_writing(&folder.join(sqlite::FILE))?;
        room.measure_low_point(&connection);
        let deletes_rows = config.database.is_some() || config.retention.is_some();
        if !deletes_rows {
            drop(std::fs::remove_file(folder.join(spare::FILE)));
        }
        Ok(Self {
            spare: deletes_rows.then(|| Spare::keep(folder, &connection)),
            connection,
            backlog,
            room,
            retention,
            wal: Wal::of(folder, sqlite::FILE),
            inserters: Vec::new(),
            halvings: 0,
            no_upkeep_until: Instant::now(),
            refused: refused_rows(),
        })
    }

    fn commit(&mut self, changes: &[Change]) -> rusqlite::Result<()> {
        let Self { connection, inserters, .. } = self;
        inserters.iter_mut().for_each(|inserter| inserter.added = 0);
        // Dropping it rolls back, unless SQLite has already done so.
        let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
        // Neighbours with rows of one table share their statements, however few each has.
        for run in
            changes.chunk_by(|one, next| one.table_of_rows().is_some_and(|name| next.table_of_rows() == Some(name)))
        {
            match &run[0] {
                Change::Create(table) => create(connection, table, inserters)?,
                Change::Insert { rows, .. } => {
                    let inserter = inserters.iter_mut().find(|inserter| inserter.table.name == rows.table.name);
                    inserter.expect("a writer's table is attached").insert(connection, run)?;
                }
                Change::Delete { sql, parameters, .. } => {
                    sqlite::bound(connection, sql, parameters)?.raw_execute()?;
                }
                Change::Nothing => {}
            }
        }
        transaction.commit()?;
        for inserter in inserters.iter_mut().filter(|inserter| inserter.added > 0) {
            inserter.written.add(inserter.added);
            self.backlog.committed(inserter.table, inserter.last_rowid, inserter.added);
        }
        self.room.measure(connection);
        Ok(())
    }

    /// If the disk is the cause of `error`, does what may let another attempt succeed, and says so.
    fn make_room(&mut self, error: &rusqlite::Error) -> bool {
        // A quota or a limit on a file's size comes as an I/O error.
        if !matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)) {
            return false;
        }
        self.spare.iter_mut().for_each(|spare| spare.make_room(&self.connection));
        // SQLite's own checkpoints follow only commits that succeed, and until one the log cannot be reused.
        wal::checkpoint(&self.connection, "RESTART")
    }

    /// The rows that one slice of deleting covers: more than the last batch had, so that it keeps up with writing.
    fn rows_per_slice(&self) -> i64 {
        let added: u64 = self.inserters.iter().map(|inserter| inserter.added).sum();
        FEWEST_ROWS_PER_SLICE.max(2 * added) as i64
    }

    /// Deletes a slice of the rows that are forwarded or too old, and says when the next is due.
    fn delete(&mut self, now: Instant) -> Option<Instant> {
        let Self { connection, spare: Some(spare), .. } = &*self else { return None };
        let rows = 1.max(self.rows_per_slice() >> self.halvings);
        let deleted = spare.lend(connection, || {
            let more = self.backlog.trim(connection, &self.room, rows)?;
            Ok(earliest(more.then_some(now), self.retention.sweep(connection, rows, now)?))
        });
        match deleted {
            Ok(due) => {
                self.halvings = self.halvings.saturating_sub(1);
                due
            }
            Err(error) if self.make_room(&error) && rows > 1 => {
                self.halvings += 1;
                Some(now)
            }
            Err(error) => {
                log::warn("journal_not_trimmed", Error::from(error));
                self.no_upkeep_until = now + UPKEEP_RETRY;
                Some(self.no_upkeep_until)
            }
        }
    }
}

fn create(connection: &Connection, table: &'static Table, inserters: &mut Vec<Inserter>) -> rusqlite::Result<()> {
    connection.execute_batch(&Table { remote_index: None, ..*table }.create_sql(sqlite::type_name, " STRICT"))?;
    let (name, columns, places) = (table.name, table.column_names(), table.list(|_, _| "?".into()));
    if inserters.iter().all(|inserter| inserter.table.name != name) {
        // OR IGNORE would also hide a missing value. OR FAIL saves SQLite from preparing to undo one statement.
        let sql = |rows| {
            let values = vec![format!("(?, {places})"); rows].join(", ");
            format!("INSERT OR FAIL INTO \"{name}\" (rowid, {columns}) VALUES {values} ON CONFLICT (id) DO NOTHING")
        };
        let last = format!("SELECT coalesce(max(rowid), 0) FROM \"{name}\"");
        inserters.push(Inserter {
            table,
            sql_for_one: sql(1),
            sql_for_many: sql(ROWS_PER_STATEMENT),
            last_rowid: connection.query_row(&last, [], |row| row.get(0))?,
            added: 0,
            written: Counter::new("bidloop_rows_written_total", "New rows committed to SQLite.", &[("table", name)]),
        });
    }
    Ok(())
}

impl Inserter {
    fn insert(&mut self, connection: &Connection, changes: &[Change]) -> rusqlite::Result<()> {
        let total: usize = changes.iter().map(Item::rows).sum();
        let mut unread = changes.iter().filter_map(Change::inserted).map(|rows| &rows.packed[..]);
        let mut packed: &[u8] = &[];
        let mut bind_next_row = |statement: &mut Statement, positions: &mut RangeFrom<usize>| {
            while packed.is_empty() {
                packed = unread.next().expect("the rows were counted");
            }
            self.last_rowid += 1;
            let fields = [ValueRef::Integer(self.last_rowid)].into_iter().chain(unpack(self.table, &mut packed));
            fields.zip(positions).try_for_each(|(field, at)| statement.raw_bind_parameter(at, field))
        };
        let many = (&self.sql_for_many, total / ROWS_PER_STATEMENT, ROWS_PER_STATEMENT);
        let rest = (&self.sql_for_one, total % ROWS_PER_STATEMENT, 1);
        for (sql, times, rows) in [many, rest].into_iter().filter(|(_, times, _)| *times > 0) {
            let mut statement = connection.prepare_cached(sql)?;
            for _ in 0..times {
                let mut positions = 1..;
                (0..rows).try_for_each(|_| bind_next_row(&mut statement, &mut positions))?;
                self.added += statement.raw_execute()? as u64;
            }
        }
        Ok(())
    }
}

impl Sink<Change> for Journal {
    fn write(&mut self, changes: &[Change]) -> Result<(), Failure> {
        let Err(error) = self.commit(changes) else { return Ok(()) };
        let again = if self.make_room(&error) { self.commit(changes) } else { Err(error) };
        let Err(error) = again else { return Ok(()) };
        if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) {
            return Err(Failure::Retry(format!("another program is writing to {}", sqlite::FILE)));
        }
        Err(match error.into() {
            Error::Rejected(reason) => Failure::BadItem(reason),
            // Waiting for a disk would only hold callers up: they can keep their rows, and we cannot.
            error => {
                log::error("journal_failed", &error);
                self.refused.add(changes.iter().map(Item::rows).sum::<usize>() as u64);
                Failure::Refuse(error.to_string())
            }
        })
    }

    fn upkeep(&mut self) -> Option<Instant> {
        self.wal.keep_short(&self.connection);
        let now = Instant::now();
        if now < self.no_upkeep_until {
            return Some(self.no_upkeep_until);
        }
        self.room.measure_if_refusing(&self.connection);
        self.delete(now)
    }
}

impl Drop for Journal {
    /// Leaves everything in the one file, for whoever copies it. If that fails, the log is still valid.
    fn drop(&mut self) {
        while self.backlog.trim(&self.connection, &self.room, self.rows_per_slice()) == Ok(true) {}
        wal::checkpoint(&self.connection, "TRUNCATE");
    }
}
