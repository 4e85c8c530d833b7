//! Keeping a database's write-ahead log short. The thread that writes to the database owns this.
//!
//! SQLite starts the log afresh only at a moment when nobody is reading it, and under overlapping queries
//! there is none.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

const MAX_BYTES: u64 = 64 << 20;

pub(super) struct Wal {
    path: PathBuf,
    /// It doubles while a reader stays, so that writes seldom wait for one in vain.
    restart_above_bytes: u64,
}

impl Wal {
    pub(super) fn of(folder: &Path, file: &str) -> Self {
        Self { path: folder.join(format!("{file}-wal")), restart_above_bytes: MAX_BYTES }
    }

    pub(super) fn keep_short(&mut self, connection: &Connection) {
        match fs::metadata(&self.path).map_or(0, |file| file.len()) {
            ..=MAX_BYTES => self.restart_above_bytes = MAX_BYTES,
            bytes if bytes > self.restart_above_bytes && !checkpoint(connection, "TRUNCATE") => {
                self.restart_above_bytes = 2 * bytes;
            }
            _ => {}
        }
    }
}

/// Waits briefly for the readers, and says whether the log can now be reused. `TRUNCATE` also frees its disk
/// space, which `RESTART` keeps.
pub(super) fn checkpoint(connection: &Connection, mode: &str) -> bool {
    connection.query_row(&format!("PRAGMA main.wal_checkpoint({mode})"), [], |row| row.get("busy")) == Ok(false)
}
