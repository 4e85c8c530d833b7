//! Opening SQLite, and running our SQL on it.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode, OpenFlags};

use super::table::{CREATE_VERSIONS, Kind};
use super::{Error, Value};

pub(super) const FILE: &str = "events.db";
/// The version of the file as a whole. Each table has its own too.
const FILE_VERSION: i64 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// The lock lasts as long as the file is open, so the kernel frees it after any crash.
pub(super) fn lock_folder(folder: &Path) -> Result<File, Error> {
    let locked = File::create(folder.join("events.lock")).map_err(TryLockError::Error);
    locked.and_then(|file| file.try_lock().map(|()| file)).map_err(|error| {
        let folder = folder.display();
        Error::Unavailable(match error {
            TryLockError::WouldBlock => {
                format!("{folder} is in use by another process; stop it, or choose another --data")
            }
            TryLockError::Error(error) => {
                format!("cannot lock {folder}: {error}; choose a --data that you may write to")
            }
        })
    })
}

pub(super) fn open_for_writing(path: &Path) -> Result<Connection, Error> {
    let (connection, version) = open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    // FULL, because a commit is what acknowledges a row. A longer log means fewer checkpoints of the same pages.
    let mut sql = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -16384;
                   PRAGMA wal_autocheckpoint = 4096;"
        .to_owned();
    // Only a new file is written to, so that a server can start on a full disk and forward what is there.
    if version != FILE_VERSION {
        sql += &format!("BEGIN IMMEDIATE; {CREATE_VERSIONS}; PRAGMA user_version = {FILE_VERSION}; COMMIT");
    }
    connection.execute_batch(&sql).map_err(|error| cannot_open(path, error))?;
    Ok(connection)
}

pub(super) fn open_for_reading(path: &Path) -> Result<Connection, Error> {
    open(path, OpenFlags::SQLITE_OPEN_READ_ONLY).map(|(connection, _)| connection)
}

/// Lets the connection's statements name the tables of another file too.
pub(super) fn attach(connection: &Connection, path: &Path) -> rusqlite::Result<()> {
    connection.execute("ATTACH ? AS other", [path.as_os_str().as_encoded_bytes()]).map(drop)
}

/// Also returns the file's version, which is 0 while it is new.
fn open(path: &Path, access: OpenFlags) -> Result<(Connection, i64), Error> {
    let open = || {
        let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok((connection.query_row("PRAGMA user_version", [], |row| row.get::<_, i64>(0))?, connection))
    };
    match open().map_err(|error| cannot_open(path, error))? {
        (version @ ..=FILE_VERSION, connection) => Ok((connection, version)),
        (found, _) => Err(Error::Rejected(format!(
            "{} has a newer schema, version {found}, and this program knows version {FILE_VERSION}; \
             upgrade bidloop, or choose another --data",
            path.display()
        ))),
    }
}

fn cannot_open(path: &Path, error: rusqlite::Error) -> Error {
    let cure = match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "restore it, or rescue it with sqlite3's .recover"
        }
        _ => "check --data, its permissions and the free space",
    };
    Error::Unavailable(format!("cannot open {}: {error}; {cure}", path.display()))
}

pub(super) fn type_name(kind: Kind) -> &'static str {
    if kind == Kind::Text { "TEXT" } else { "INTEGER" }
}

/// Prepares `sql`, and gives each `$N` its value.
pub(super) fn bound<'a>(
    connection: &'a Connection,
    sql: &str,
    parameters: &[Value],
) -> rusqlite::Result<CachedStatement<'a>> {
    let mut statement = connection.prepare_cached(sql)?;
    // To SQLite `$2` is a name, whose position is where it first appears.
    for position in 1..=statement.parameter_count() {
        let name = statement.parameter_name(position).unwrap_or("?");
        let index = name.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok()?.checked_sub(1));
        let value = index.and_then(|index| parameters.get(index));
        let value = value.ok_or_else(|| rusqlite::Error::InvalidParameterName(name.into()))?;
        statement.raw_bind_parameter(position, value.as_field())?;
    }
    Ok(statement)
}

pub(super) fn to_value(field: ValueRef<'_>) -> Value<'_> {
    match field {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(text) | ValueRef::Blob(text) => {
            Value::Text(str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Into::into))
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            None | Some(ErrorCode::Unknown | ErrorCode::ConstraintViolation | ErrorCode::TooBig) => {
                Self::Rejected(format!("SQLite refuses: {error}"))
            }
            Some(_) => {
                Self::Unavailable(format!("SQLite fails: {error}; check the disk that holds --data and its free space"))
            }
        }
    }
}
