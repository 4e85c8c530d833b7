//! The one connection that writes to `events.db`, and its care of the disk.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::Connection;

use super::connect::BUSY_TIMEOUT;
use super::reserve::Reserve;
use crate::store::sql::backend::Access;
use crate::store::sql::error::Error;

const MAX_LOG_BYTES: u64 = 64 << 20;
/// A checkpoint holds up every writer, so it waits only for queries that are about to end.
const WAIT_FOR_READERS: Duration = Duration::from_millis(100);

/// SQLite raises this to the file's present size. It is enough for a new file's tables.
const STOP_GROWTH: &str = "PRAGMA max_page_count = 256";
const ALLOW_GROWTH: &str = "PRAGMA max_page_count = 4294967294";

/// SQLite copies each page that a statement changes, to be able to undo that statement. Through a file, that costs
/// more than the change itself. Memory suits only small statements: an upgrade may rewrite or sort a whole table.
const SCRATCH_IN_MEMORY: &str = "PRAGMA temp_store = MEMORY";
const SCRATCH_ON_DISK: &str = "PRAGMA temp_store = FILE";

pub(super) struct Writer {
    pub connection: Connection,
    /// Only a store that deletes rows can free its own room.
    reserve: Option<Reserve>,
    may_grow: bool,
    has_scratch_in_memory: bool,
    log_path: PathBuf,
    /// It doubles while a reader stays, so that writes seldom wait for one in vain.
    truncate_log_above_bytes: u64,
}

impl Writer {
    pub(super) fn new(connection: Connection, log_path: PathBuf, reserve: Option<Reserve>) -> Self {
        Self {
            connection,
            reserve,
            may_grow: true,
            has_scratch_in_memory: false,
            log_path,
            truncate_log_above_bytes: MAX_LOG_BYTES,
        }
    }

    /// A cleanup may always add pages, since taking a key out of an index can split one.
    pub(super) fn begin(&mut self, access: Access) -> Result<(), Error> {
        self.keep_log_short();
        let may_grow = access == Access::Cleanup || !self.reserve.as_ref().is_some_and(Reserve::is_given_up);
        if may_grow != self.may_grow {
            self.connection.execute_batch(if may_grow { ALLOW_GROWTH } else { STOP_GROWTH })?;
            self.may_grow = may_grow;
        }
        let wants_memory = matches!(access, Access::Batch | Access::Cleanup);
        if wants_memory != self.has_scratch_in_memory {
            self.connection.execute_batch(if wants_memory { SCRATCH_IN_MEMORY } else { SCRATCH_ON_DISK })?;
            self.has_scratch_in_memory = wants_memory;
        }
        self.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        Ok(())
    }

    /// After a transaction has found the disk full, does what may let the next one succeed.
    pub(super) fn make_room(&mut self) {
        if let Some(reserve) = &mut self.reserve {
            reserve.make_room();
        }
        // SQLite's own checkpoints follow only commits that succeed, and until one the log cannot be reused.
        self.checkpoint("RESTART");
    }

    /// SQLite starts its log afresh only at a moment when nobody is reading it, and under overlapping queries
    /// there is none.
    fn keep_log_short(&mut self) {
        let bytes = fs::metadata(&self.log_path).map_or(0, |file| file.len());
        if bytes <= MAX_LOG_BYTES {
            self.truncate_log_above_bytes = MAX_LOG_BYTES;
        } else if bytes > self.truncate_log_above_bytes {
            let is_truncated = self.checkpoint("TRUNCATE");
            if !is_truncated {
                self.truncate_log_above_bytes = 2 * bytes;
            }
        }
    }

    /// Says whether the log can now be reused. `TRUNCATE` also frees its disk space, which `RESTART` keeps.
    pub(super) fn checkpoint(&self, mode: &str) -> bool {
        let _ = self.connection.busy_timeout(WAIT_FOR_READERS);
        let was_busy = self.connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.get("busy"));
        let _ = self.connection.busy_timeout(BUSY_TIMEOUT);
        was_busy == Ok(false)
    }
}
