//! Opening a connection, and putting SQLite's errors into our terms.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::store::sql::error::{Cause, Error};

/// The version of the file as a whole. Each table has its own too.
const FILE_VERSION: i64 = 1;
/// How long we wait for another program's lock.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// FULL, because a commit is what acknowledges a row. A longer log means fewer checkpoints of the same pages.
const WRITER_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768;
                               PRAGMA wal_autocheckpoint = 4096";

/// When it returns, both the database and its log exist.
pub(super) fn for_writing(path: &Path) -> Result<Connection, Error> {
    let (connection, version) = open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    connection.execute_batch(WRITER_SETTINGS).map_err(|error| cannot_open(path, error))?;
    // Only a new file is written to, so that a server can start on a full disk and forward what is there.
    if version != FILE_VERSION {
        connection.pragma_update(None, "user_version", FILE_VERSION).map_err(|error| cannot_open(path, error))?;
    }
    // A file that had no log, such as a backup, gets one only when it is next read.
    connection.execute_batch("SELECT count(*) FROM sqlite_schema").map_err(|error| cannot_open(path, error))?;
    Ok(connection)
}

pub(super) fn for_reading(path: &Path) -> Result<Connection, Error> {
    let (connection, _) = open(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    Ok(connection)
}

/// Also returns the file's version, which is 0 while it is new.
fn open(path: &Path, access: OpenFlags) -> Result<(Connection, i64), Error> {
    let failed = |error| cannot_open(path, error);
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX).map_err(failed)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
    connection.set_prepared_statement_cache_capacity(128);
    let version = connection.query_row("PRAGMA user_version", [], |row| row.get(0)).map_err(failed)?;
    if version > FILE_VERSION {
        let message = format!(
            "{} has a newer schema, version {version}, and this program knows version {FILE_VERSION}; \
             upgrade bidloop, or choose another --data",
            path.display()
        );
        return Err(Error::new(Cause::Refused, message));
    }
    Ok((connection, version))
}

fn cannot_open(path: &Path, error: rusqlite::Error) -> Error {
    let error = Error::from(error);
    Error::new(error.cause, format!("cannot open {}: {error}", path.display()))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            None | Some(ErrorCode::Unknown) => Self::new(Cause::Invalid, format!("SQLite refuses: {error}")),
            Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig) => {
                Self::new(Cause::BadRow, format!("SQLite refuses: {error}"))
            }
            Some(ErrorCode::DatabaseBusy) => Self::new(Cause::Busy, "another program is writing to events.db"),
            // A quota, or a limit on a file's size, comes as an I/O error.
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => Self::new(
                Cause::DiskFull,
                format!("SQLite fails: {error}; check the disk that holds --data and its free space"),
            ),
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Self::new(
                Cause::Damaged,
                format!("SQLite fails: {error}; restore events.db, or rescue it with sqlite3's .recover"),
            ),
            Some(_) => Self::new(
                Cause::Away,
                format!("SQLite fails: {error}; check --data, its permissions and the free space"),
            ),
        }
    }
}
