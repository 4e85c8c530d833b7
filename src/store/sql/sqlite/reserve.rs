//! Disk space kept back in a file, so that rows can be deleted from a full disk.
//!
//! Deleting writes to SQLite's log. The log is reused only once it is copied into `events.db`, which may have
//! to grow for that. So when the disk is full the reserve is given up, and until it can be written again new rows
//! may fill the free pages of `events.db` but add none: otherwise they would take this room too.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::engine::runtime::random;
use crate::telemetry::log;

pub(super) const FILE_NAME: &str = "events.spare";
/// Twice what the log holds when a checkpoint is due.
const MEBIBYTES: u64 = 32;
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(1);

pub(super) struct Reserve {
    path: PathBuf,
    /// While the file is gone: when we may next try to write it.
    retry_at: Option<Instant>,
}

impl Reserve {
    pub(super) fn keep(folder: &Path) -> Self {
        let mut reserve = Self { path: folder.join(FILE_NAME), retry_at: None };
        let is_whole = fs::metadata(&reserve.path).is_ok_and(|file| file.len() == MEBIBYTES << 20);
        if !is_whole {
            reserve.try_to_write();
        }
        reserve
    }

    pub(super) fn is_given_up(&self) -> bool {
        self.retry_at.is_some()
    }

    /// After a write has found no room: gives the file up, or takes it back if the disk has room again.
    pub(super) fn make_room(&mut self) {
        match self.retry_at {
            None => self.give_up(),
            Some(retry_at) if retry_at <= Instant::now() => self.try_to_write(),
            Some(_) => {}
        }
    }

    fn try_to_write(&mut self) {
        match self.write() {
            Ok(()) => self.retry_at = None,
            Err(_) => self.give_up(),
        }
    }

    fn give_up(&mut self) {
        log::error("disk_nearly_full", format_args!("events.db will not grow until its disk has {MEBIBYTES} MiB free"));
        let _ = fs::remove_file(&self.path);
        self.retry_at = Some(Instant::now() + BETWEEN_ATTEMPTS);
    }

    fn write(&self) -> io::Result<()> {
        // Some file systems store zeros in no space at all.
        let noise = Vec::from_iter((0..1 << 14).flat_map(|_| random().to_ne_bytes()));
        let mut file = File::create(&self.path)?;
        for _ in 0..(MEBIBYTES << 20) / noise.len() as u64 {
            file.write_all(&noise)?;
        }
        Ok(())
    }
}
