//! Disk space kept back in a file, so that rows can be deleted from a full disk. The batcher's thread owns it.
//!
//! Deleting writes to SQLite's log. The log is reused only once it is copied into `events.db`, which may have
//! to grow for that. So when the disk is full the spare file goes, and until it can be written again new rows
//! may fill the free pages of `events.db` but add none: otherwise they would take this room too.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::engine::runtime::random;
use crate::telemetry::log;

pub(super) const FILE: &str = "events.spare";
/// Twice what the log holds when a checkpoint is due.
const MEBIBYTES: u64 = 32;
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(1);

/// SQLite raises this to the file's present size. It is enough for a new file's tables.
const STOP_GROWTH: &str = "PRAGMA max_page_count = 256";
const ALLOW_GROWTH: &str = "PRAGMA max_page_count = 4294967294";

pub(super) struct Spare {
    path: PathBuf,
    /// While the file is gone: when we may next try to write it.
    retry_at: Option<Instant>,
}

impl Spare {
    pub(super) fn keep(folder: &Path, connection: &Connection) -> Self {
        let mut spare = Self { path: folder.join(FILE), retry_at: None };
        if !fs::metadata(&spare.path).is_ok_and(|file| file.len() == MEBIBYTES << 20) && spare.write().is_err() {
            spare.give_up(connection);
        }
        spare
    }

    /// After a write has failed: gives the file up, or takes it back if the disk has room again.
    pub(super) fn make_room(&mut self, connection: &Connection) {
        match self.retry_at {
            Some(retry_at) if Instant::now() < retry_at => {}
            Some(_) if self.write().is_ok() => {
                self.retry_at = None;
                drop(connection.execute_batch(ALLOW_GROWTH));
            }
            _ => self.give_up(connection),
        }
    }

    /// Lets `delete` add pages, since taking a key out of an index can split one.
    pub(super) fn lend<T>(&self, connection: &Connection, delete: impl FnOnce() -> T) -> T {
        if self.retry_at.is_none() {
            return delete();
        }
        drop(connection.execute_batch(ALLOW_GROWTH));
        let outcome = delete();
        drop(connection.execute_batch(STOP_GROWTH));
        outcome
    }

    fn give_up(&mut self, connection: &Connection) {
        log::error("disk_full", format_args!("events.db will not grow until its disk has {MEBIBYTES} MiB free"));
        drop(fs::remove_file(&self.path));
        drop(connection.execute_batch(STOP_GROWTH));
        self.retry_at = Some(Instant::now() + BETWEEN_ATTEMPTS);
    }

    fn write(&self) -> io::Result<()> {
        // Some file systems store zeros in no space at all.
        let noise = Vec::from_iter((0..1 << 14).flat_map(|_| random().to_ne_bytes()));
        let mut file = File::create(&self.path)?;
        (0..(MEBIBYTES << 20) / noise.len() as u64).try_for_each(|_| file.write_all(&noise))
    }
}
