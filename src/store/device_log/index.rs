//! The device log's index by unit, for rows that stay in SQLite. It has a file and a thread of its own.
//!
//! With an ordinary index, a commit of rows from a hundred units would write and sync a hundred pages. This one
//! follows behind, in sorted runs, and no write waits for it. `entries` has the key and rowid of each row up to the
//! rowid in `mark`, so a query that also scans the rows after the mark misses none. An entry may outlive its row,
//! so a query checks each against the table. Nothing is only here: a file that does not fit is made again.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OptionalExtension, params};

use crate::engine::runtime::spawn_thread;
use crate::store::retention::{BETWEEN_SWEEPS, Retention};
use crate::store::wal::{self, Wal};
use crate::store::{Error, no_thread, spare, sqlite};
use crate::sys;
use crate::telemetry::log;

pub(super) const FILE: &str = "log-index.db";
const VERSION: i64 = 1;
const ROWS_PER_RUN: usize = 16_384;
/// A longer pause would share each page among more rows, but leave queries more to scan.
const PAUSE: Duration = Duration::from_millis(250);

const SETTINGS: &str = "PRAGMA main.journal_mode = WAL; PRAGMA temp_store = MEMORY;
    PRAGMA main.cache_size = -8192; PRAGMA main.wal_autocheckpoint = 4096";
const CREATE: &str = "
    CREATE TABLE entries (unit TEXT, time INTEGER, id TEXT, place INTEGER, PRIMARY KEY (unit, time, id)) WITHOUT ROWID;
    CREATE TABLE mark AS SELECT 0 AS through, NULL AS expired_before";
/// The last row that the mark covers, and whether it has its entry. After a restore it may not.
const LAST_COVERED: &str =
    "SELECT log.rowid, place IS log.rowid FROM device_log AS log LEFT JOIN entries USING (unit, time, id)
    WHERE log.rowid <= (SELECT through FROM mark) ORDER BY log.rowid DESC LIMIT 1";
/// A copy, because the log of `events.db` cannot be emptied while we are reading it.
const TAKE_RUN: &str = "INSERT INTO run SELECT unit, time, id, rowid FROM device_log
    WHERE rowid > (SELECT through FROM mark) ORDER BY rowid LIMIT ?";
const ADD_RUN: &str =
    "REPLACE INTO entries SELECT * FROM run ORDER BY unit; UPDATE mark SET through = (SELECT max(place) FROM run)";
const END_OF_SLICE: &str =
    "SELECT unit, time, id FROM entries WHERE (unit, time, id) >= (?, ?, ?) ORDER BY 1, 2, 3 LIMIT 1 OFFSET ?";
const DELETE_EXPIRED: &str = "DELETE FROM entries WHERE (unit, time, id) IN (
    SELECT * FROM (SELECT unit, time, id FROM entries WHERE (unit, time, id) >= (?, ?, ?) ORDER BY 1, 2, 3 LIMIT ?)
    WHERE time < ?)";

/// Dropping it ends the thread.
pub(in crate::store) struct Indexer(Option<(mpsc::SyncSender<()>, JoinHandle<()>)>);

struct Index {
    connection: Connection,
    wal: Wal,
    /// While this file is missing, the room on the disk is needed for deleting rows.
    spare: Option<PathBuf>,
    retention: Arc<Retention>,
    /// The key at which the sweep for expired entries goes on.
    swept: (String, i64, String),
    sweep_at: Instant,
}

impl Indexer {
    /// Call it before any row is written, since the rowids of deleted rows may be given out again after a restart.
    pub(super) fn start(folder: &Path, retention: Arc<Retention>) -> Result<Self, Error> {
        let connection = match open(folder, &retention) {
            Ok(Some(connection)) => connection,
            _ => {
                remove(folder);
                open(folder, &retention)?
                    .ok_or_else(|| Error::Unavailable(format!("cannot replace {FILE}; delete it")))?
            }
        };
        let (wal, spare) = (Wal::of(folder, FILE), retention.cutoff_ms().map(|_| folder.join(spare::FILE)));
        let mut index =
            Index { connection, wal, spare, retention, swept: Default::default(), sweep_at: Instant::now() };
        let (stop, stopped) = mpsc::sync_channel(0);
        let thread = spawn_thread("indexer", move || {
            sys::run_in_batches();
            while stopped.recv_timeout(index.work()) == Err(RecvTimeoutError::Timeout) {}
        });
        Ok(Self(Some((stop, thread.map_err(no_thread)?))))
    }
}

impl Drop for Indexer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            drop(thread.join());
        }
    }
}

pub(super) fn remove(folder: &Path) {
    ["-wal", "-shm", ""].iter().for_each(|suffix| drop(fs::remove_file(folder.join(format!("{FILE}{suffix}")))));
}

/// `None` if the file has another version, or is not this table's index.
fn open(folder: &Path, retention: &Retention) -> rusqlite::Result<Option<Connection>> {
    let connection = Connection::open(folder.join(FILE))?;
    connection.execute_batch(SETTINGS)?;
    match connection.query_row("PRAGMA user_version", [], |row| row.get(0))? {
        0 => connection.execute_batch(&format!("BEGIN; {CREATE}; PRAGMA user_version = {VERSION}; COMMIT"))?,
        VERSION => {}
        _ => return Ok(None),
    }
    // Rows whose entries have expired may still be there, or be back after a restore.
    if connection.query_row("SELECT expired_before FROM mark", [], |row| row.get::<_, Option<i64>>(0))?
        > retention.cutoff_ms()
    {
        return Ok(None);
    }
    sqlite::attach(&connection, &folder.join(sqlite::FILE))?;
    connection.execute_batch("CREATE TEMP TABLE run (unit, time, id, place)")?;
    let (last, has_entry) =
        connection.query_row(LAST_COVERED, [], |row| row.try_into()).optional()?.unwrap_or((0, true));
    connection.execute("UPDATE mark SET through = ?1 WHERE through > ?1", [last])?;
    // A crash may undo the latest runs, which are then indexed again, so they need not wait for the disk.
    connection.execute_batch("PRAGMA main.synchronous = NORMAL")?;
    Ok(has_entry.then_some(connection))
}

impl Index {
    /// Says how long to rest. A failure only leaves queries more to scan until the next attempt.
    fn work(&mut self) -> Duration {
        if self.spare.as_ref().is_some_and(|spare| !spare.exists()) {
            return PAUSE;
        }
        self.wal.keep_short(&self.connection);
        match self.sweep_slice().and(self.add_run()) {
            Ok(ROWS_PER_RUN) => Duration::ZERO,
            Ok(_) => PAUSE,
            Err(error) => {
                log::warn("rows_not_indexed", Error::from(error));
                wal::checkpoint(&self.connection, "TRUNCATE");
                4 * PAUSE
            }
        }
    }

    fn add_run(&mut self) -> rusqlite::Result<usize> {
        self.connection.prepare_cached("DELETE FROM run")?.execute([])?;
        let rows = self.connection.prepare_cached(TAKE_RUN)?.execute([ROWS_PER_RUN])?;
        if rows > 0 {
            let transaction = self.connection.transaction()?;
            transaction.execute_batch(ADD_RUN)?;
            transaction.commit()?;
        }
        Ok(rows)
    }

    fn sweep_slice(&mut self) -> rusqlite::Result<()> {
        let Some(cutoff_ms) = self.retention.cutoff_ms().filter(|_| self.sweep_at <= Instant::now()) else {
            return Ok(());
        };
        // Larger than a run, so that deleting keeps up with adding.
        let ((unit, time, id), rows) = (&self.swept, 2 * ROWS_PER_RUN);
        let end =
            self.connection.query_row(END_OF_SLICE, params![unit, time, id, rows], |row| row.try_into()).optional()?;
        let transaction = self.connection.transaction()?;
        if transaction.execute(DELETE_EXPIRED, params![unit, time, id, rows, cutoff_ms])? > 0 {
            transaction.execute("UPDATE mark SET expired_before = max(?1, ifnull(expired_before, ?1))", [cutoff_ms])?;
        }
        transaction.commit()?;
        if end.is_none() {
            self.sweep_at = Instant::now() + BETWEEN_SWEEPS;
        }
        self.swept = end.unwrap_or_default();
        Ok(())
    }
}
