//! Queries. They block the calling thread, on connections that the writer and the forwarders do not use.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rusqlite::Connection;

use super::postgres::Database;
use super::table::SELECT_VERSION;
use super::{Error, Table, Value, sqlite};
use crate::sys::lock;

const IDLE_CONNECTIONS: usize = 4;

/// A cheap handle for reading. Its methods block, so async handlers call them through `engine::unblock`.
///
/// Each takes a SELECT with the placeholders `$1`, `$2`, …, and shows the rows one at a time to `each`, which
/// can stop the query with an error. Sums come as integers from both databases, and fractions as text.
#[derive(Clone)]
pub struct Reader(Arc<Sources>);

struct Sources {
    journal: Option<PathBuf>,
    attached: Option<PathBuf>,
    idle: Mutex<Vec<Connection>>,
    database: Option<Arc<Database>>,
}

impl Reader {
    /// Opens for reading only, without the lock, so a server may be running. With a `database` URL the
    /// folder need not hold an `events.db`. Any of `tables` that has another version is refused.
    pub fn open(folder: &Path, database: Option<&str>, tables: &[&'static Table]) -> Result<Self, Error> {
        let database = database.map(|url| Database::new(url, false)).transpose()?;
        let folder = Some(folder).filter(|folder| database.is_none() || folder.join(sqlite::FILE).exists());
        let reader = Self::new(folder, database);
        for table in tables {
            reader.check_journal_version(table)?;
            reader.remote().filter(|_| table.forwarded).map_or(Ok(()), |database| database.prepare(table))?;
        }
        Ok(reader)
    }

    pub(super) fn new(folder: Option<&Path>, database: Option<Arc<Database>>) -> Self {
        let journal = folder.map(|folder| folder.join(sqlite::FILE));
        Self(Arc::new(Sources { journal, attached: None, idle: Mutex::default(), database }))
    }

    /// One whose SQLite queries also see the tables of the file at `path`.
    pub(super) fn attaching(&self, path: PathBuf) -> Self {
        let (journal, database) = (self.0.journal.clone(), self.0.database.clone());
        Self(Arc::new(Sources { journal, attached: Some(path), idle: Mutex::default(), database }))
    }

    /// PostgreSQL if there is one, and otherwise `events.db`, for snapshots.
    #[allow(dead_code)]
    pub(crate) fn source(&self) -> super::sql::Database {
        use super::sql::{Database, sqlite::File};
        #[cfg(feature = "postgres")]
        if let Some(database) = self.remote() {
            return Database::postgres(&database.url).expect("the URL was parsed before");
        }
        let folder = self.0.journal.as_ref().and_then(|path| path.parent()).expect("a reader has a database");
        Database::sqlite(File::read_only(folder))
    }

    /// Whether there is a PostgreSQL, which other instances may share.
    pub fn has_database(&self) -> bool {
        self.0.database.is_some()
    }

    /// Queries SQLite: all rows, or with PostgreSQL those of local tables and those not yet forwarded.
    pub fn journal<E: From<Error>>(
        &self,
        sql: &str,
        parameters: &[Value],
        mut each: impl FnMut(&[Value]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan(sql, parameters, |row| {
            let width = row.as_ref().column_count();
            each(&Vec::from_iter((0..width).map(|index| sqlite::to_value(row.get_ref_unwrap(index)))))
        })
    }

    /// Queries PostgreSQL, if there is one.
    pub fn database<E: From<Error>>(
        &self,
        sql: &str,
        parameters: &[Value],
        each: impl FnMut(&[Value]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.remote().map_or(Ok(()), |database| database.select(sql, parameters, each))
    }

    /// Queries SQLite and then PostgreSQL. Rows move only that way, so none is missed, but one may come twice.
    pub fn everywhere<E: From<Error>>(
        &self,
        sql: &str,
        parameters: &[Value],
        mut each: impl FnMut(&[Value]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.journal(sql, parameters, &mut each)?;
        self.database(sql, parameters, each)
    }

    pub(super) fn remote(&self) -> Option<&Arc<Database>> {
        self.0.database.as_ref()
    }

    pub(super) fn scan<E: From<Error>>(
        &self,
        sql: &str,
        parameters: &[Value],
        mut each: impl FnMut(&rusqlite::Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(path) = &self.0.journal else { return Ok(()) };
        let idle = lock(&self.0.idle).pop();
        let connection = idle.map_or_else(|| self.connect(path), Ok)?;
        let mut run = || {
            let mut statement = sqlite::bound(&connection, sql, parameters).map_err(Error::from)?;
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next().map_err(Error::from)? {
                each(row)?;
            }
            Ok(())
        };
        let outcome = run();
        let mut idle = lock(&self.0.idle);
        if idle.len() < IDLE_CONNECTIONS {
            idle.push(connection);
        }
        outcome
    }

    fn connect(&self, path: &Path) -> Result<Connection, Error> {
        let connection = sqlite::open_for_reading(path)?;
        self.0.attached.iter().try_for_each(|other| sqlite::attach(&connection, other))?;
        Ok(connection)
    }

    /// The integer that a query of SQLite selects, unless it is NULL or there is no row.
    pub(crate) fn journal_number(&self, sql: &str, parameters: &[Value]) -> Result<Option<i64>, Error> {
        let mut number = None;
        self.scan(sql, parameters, |row| row.get(0).map(|found| number = found).map_err(Error::from))?;
        Ok(number)
    }

    pub(super) fn check_journal_version(&self, table: &Table) -> Result<(), Error> {
        let found = self.journal_number(SELECT_VERSION, &[table.name.into()])?;
        found.map_or(Ok(()), |found| table.check_version(found, sqlite::FILE))
    }
}
