//! Queries. They block the calling thread, on connections that no writer uses.

use std::path::Path;
use std::sync::Arc;

use super::config::Config;
use super::sql::{self, Database, Pool, Value, sqlite};
use super::table::Table;
use crate::batch::Error;

/// A cheap handle for reading. Its methods block, so async handlers call them through `engine::unblock`.
///
/// Each takes a SELECT with the placeholders `$1`, `$2`, …, and shows the rows one at a time to `each`, which
/// can stop the query with an error. Sums come as integers from both databases, and fractions as text.
#[derive(Clone)]
pub struct Reader {
    local: Option<Arc<Pool>>,
    postgres: Option<Arc<Pool>>,
}

/// Why a query ended early.
enum Stop<E> {
    Database(sql::Error),
    Caller(E),
}

impl<E> From<sql::Error> for Stop<E> {
    fn from(error: sql::Error) -> Self {
        Self::Database(error)
    }
}

impl Reader {
    /// Opens for reading only, without the lock, so a server may be running. With a `database` URL the
    /// folder need not hold an `events.db`. Any of `tables` that has another version is refused.
    pub fn open(folder: &Path, database: Option<&str>, tables: &[&'static Table]) -> Result<Self, Error> {
        Self::open_with(folder, &Config { database: database.map(String::from), ..Config::default() }, tables)
    }

    /// [`Reader::open`] with the `database` and `tls_ca` of a configuration.
    pub fn open_with(folder: &Path, config: &Config, tables: &[&'static Table]) -> Result<Self, Error> {
        let postgres = config.postgres()?;
        let has_local = postgres.is_none() || folder.join(sqlite::FILE_NAME).exists();
        let reader = Self::new(has_local.then(|| Database::sqlite(sqlite::File::read_only(folder))), postgres);
        for table in tables {
            if let Some(pool) = reader.local() {
                pool.snapshot(|transaction| table.is_in(transaction))?;
            }
            if let Some(pool) = reader.postgres()
                && !pool.snapshot(|transaction| table.is_in(transaction))?
            {
                return Err(Error::Rejected(format!("PostgreSQL has no table `{}`; check --database", table.name)));
            }
        }
        Ok(reader)
    }

    pub(super) fn new(local: Option<Database>, postgres: Option<Database>) -> Self {
        let pool = |database| Arc::new(Pool::new(database));
        Self { local: local.map(pool), postgres: postgres.map(pool) }
    }

    /// Whether there is a PostgreSQL, which other instances may share.
    pub fn has_database(&self) -> bool {
        self.postgres.is_some()
    }

    /// Queries SQLite: all rows, or with PostgreSQL those that are not yet forwarded.
    pub fn journal<E: From<Error>>(
        &self,
        sql: &str,
        parameters: &[Value],
        each: impl FnMut(&[Value]) -> Result<(), E>,
    ) -> Result<(), E> {
        select(self.local(), sql, parameters, each)
    }

    /// Queries PostgreSQL, if there is one.
    pub fn database<E: From<Error>>(
        &self,
        sql: &str,
        parameters: &[Value],
        each: impl FnMut(&[Value]) -> Result<(), E>,
    ) -> Result<(), E> {
        select(self.postgres(), sql, parameters, each)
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

    pub(crate) fn local(&self) -> Option<&Pool> {
        self.local.as_deref()
    }

    pub(crate) fn postgres(&self) -> Option<&Pool> {
        self.postgres.as_deref()
    }

    /// PostgreSQL if there is one, and otherwise `events.db`.
    #[doc(hidden)]
    pub fn source(&self) -> Database {
        self.postgres().or(self.local()).expect("a reader has a database").database().clone()
    }
}

fn select<E: From<Error>>(
    pool: Option<&Pool>,
    sql: &str,
    parameters: &[Value],
    mut each: impl FnMut(&[Value]) -> Result<(), E>,
) -> Result<(), E> {
    let Some(pool) = pool else { return Ok(()) };
    let read = |row: &sql::Row| each(row.values()).map_err(Stop::Caller);
    match pool.snapshot(|transaction| transaction.query(sql, parameters, read)) {
        Ok(_) => Ok(()),
        Err(Stop::Database(error)) => Err(Error::from(error).into()),
        Err(Stop::Caller(error)) => Err(error),
    }
}
