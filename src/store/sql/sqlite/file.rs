//! The open file, and a thread's session with it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;

use super::fair_lock::{FairLock, Guard};
use super::reserve::{self, Reserve};
use super::writer::Writer;
use super::{connect, statement};
use crate::store::sql::backend::{Access, Backend, Dialect, EachRow, Session, Statement};
use crate::store::sql::error::{Cause, Error};

pub(in crate::store) const FILE_NAME: &str = "events.db";
const LOG_NAME: &str = "events.db-wal";
const WAIT_TO_CLOSE: Duration = Duration::from_secs(10);

pub(in crate::store) struct File {
    path: PathBuf,
    /// `None` once closed, or if the file was opened only for reading.
    writer: Arc<FairLock<Option<Writer>>>,
    /// The database and its log. Writes to a deleted file succeed, and are lost when the process ends.
    opened: Vec<OpenedFile>,
}

struct OpenedFile {
    path: PathBuf,
    device_and_inode: Option<(u64, u64)>,
}

fn device_and_inode(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

impl File {
    /// Opens or creates it. `keep_reserve` is for a store that deletes rows.
    pub(in crate::store) fn open(folder: &Path, keep_reserve: bool) -> Result<Self, Error> {
        let path = folder.join(FILE_NAME);
        let log_path = folder.join(LOG_NAME);
        let connection = connect::for_writing(&path)?;
        let opened = [path.clone(), log_path.clone()]
            .map(|path| OpenedFile { device_and_inode: device_and_inode(&path), path })
            .into();
        if !keep_reserve {
            let _ = fs::remove_file(folder.join(reserve::FILE_NAME));
        }
        let reserve = keep_reserve.then(|| Reserve::keep(folder));
        Ok(Self { path, writer: FairLock::new(Some(Writer::new(connection, log_path, reserve))), opened })
    }

    pub(in crate::store) fn read_only(folder: &Path) -> Self {
        Self { path: folder.join(FILE_NAME), writer: FairLock::new(None), opened: Vec::new() }
    }
}

impl Backend for File {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn session(self: Arc<Self>) -> Box<dyn Session> {
        Box::new(FileSession { file: self, reader: None, writer: None, found_disk_full: false })
    }

    fn check(&self) -> Result<(), Error> {
        for file in &self.opened {
            if device_and_inode(&file.path) != file.device_and_inode {
                let message = format!(
                    "{} was deleted or replaced while in use; stop the server, restore a backup, and start it again",
                    file.path.display()
                );
                return Err(Error::new(Cause::FileDeleted, message));
            }
        }
        Ok(())
    }

    /// Leaves everything in the one file, for whoever copies it. If that fails, the log is still valid.
    fn close(&self) {
        let Some(mut guard) = self.writer.acquire(WAIT_TO_CLOSE) else { return };
        if let Some(writer) = guard.take() {
            writer.checkpoint("TRUNCATE");
        }
    }
}

struct FileSession {
    file: Arc<File>,
    /// Opened for the first snapshot.
    reader: Option<Connection>,
    /// Held from the beginning of a write to its end.
    writer: Option<Guard<Option<Writer>>>,
    found_disk_full: bool,
}

impl FileSession {
    fn begin_snapshot(&mut self) -> Result<(), Error> {
        if self.reader.is_none() {
            self.reader = Some(connect::for_reading(&self.file.path)?);
        }
        self.script("BEGIN")
    }

    fn begin_write(&mut self, access: Access, timeout: Duration) -> Result<(), Error> {
        let Some(mut guard) = self.file.writer.acquire(timeout) else {
            return Err(Error::new(Cause::Busy, format!("other writes have kept {FILE_NAME} busy for {timeout:?}")));
        };
        let Some(writer) = guard.as_mut() else {
            return Err(Error::new(Cause::Away, format!("{FILE_NAME} is not open for writing")));
        };
        let outcome = self.file.check().and_then(|()| writer.begin(access));
        self.writer = Some(guard);
        outcome
    }

    fn connection(&self) -> Option<&Connection> {
        match self.writer.as_deref() {
            Some(Some(writer)) => Some(&writer.connection),
            _ => self.reader.as_ref(),
        }
    }

    fn with_connection<T>(&mut self, action: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        let outcome = action(self.connection().expect("a transaction has begun"));
        if outcome.as_ref().is_err_and(|error| error.cause == Cause::DiskFull) {
            self.found_disk_full = true;
        }
        outcome
    }
}

impl Session for FileSession {
    fn begin(&mut self, access: Access, timeout: Duration) -> Result<(), Error> {
        self.found_disk_full = false;
        match access {
            Access::Snapshot => self.begin_snapshot(),
            _ => self.begin_write(access, timeout),
        }
    }

    fn run(&mut self, statement: Statement, each: EachRow) -> Result<u64, Error> {
        self.with_connection(|connection| statement::run(connection, statement, each))
    }

    fn script(&mut self, sql: &str) -> Result<(), Error> {
        self.with_connection(|connection| Ok(connection.execute_batch(sql)?))
    }

    fn commit(&mut self) -> Result<(), Error> {
        // After a failed sync, the log may or may not hold the commit.
        self.script("COMMIT").map_err(Error::with_unknown_outcome)?;
        if self.writer.is_some() {
            self.file.check().map_err(Error::with_unknown_outcome)?;
        }
        Ok(())
    }

    fn end(&mut self) {
        if let Some(connection) = self.connection()
            && !connection.is_autocommit()
        {
            let _ = connection.execute_batch("ROLLBACK");
        }
        if let Some(mut guard) = self.writer.take()
            && let Some(writer) = guard.as_mut()
            && self.found_disk_full
        {
            writer.make_room();
        }
    }
}
