//! A database, and a thread's connection to it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::backend::{Access, Backend, Dialect, Session};
use super::error::{Error, RecentFailure};
use super::sqlite;
use super::transaction::Transaction;

const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
/// A report may think for long before its first row.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(600);

/// A cheap handle to `events.db` or to a PostgreSQL.
#[derive(Clone)]
pub struct Database {
    backend: Arc<dyn Backend>,
    write_failure: Arc<RecentFailure>,
}

impl Database {
    pub(in crate::store) fn sqlite(file: sqlite::File) -> Self {
        Self { backend: Arc::new(file), write_failure: Arc::default() }
    }

    /// Reads the URL, and does not connect yet.
    #[cfg(feature = "postgres")]
    pub(in crate::store) fn postgres(url: &str, tls_ca: Option<&Path>) -> Result<Self, Error> {
        Ok(Self { backend: Arc::new(super::postgres::Server::new(url, tls_ca)?), write_failure: Arc::default() })
    }

    #[cfg(not(feature = "postgres"))]
    pub(in crate::store) fn postgres(_url: &str, _tls_ca: Option<&Path>) -> Result<Self, Error> {
        let message = "--database needs the `postgres` feature; build with `make`, or `--features postgres`";
        Err(Error::new(super::error::Cause::Refused, message))
    }

    pub fn is_postgres(&self) -> bool {
        self.backend.dialect() == Dialect::Postgres
    }

    /// It connects when it is first used, and again after any failure.
    pub fn connection(&self) -> Connection {
        Connection { database: self.clone(), session: self.backend.clone().session(), timeout: None }
    }

    /// Why writes are failing, if they are. It does not wait for the database.
    pub fn trouble(&self) -> Option<Error> {
        self.backend.check().err().or_else(|| self.write_failure.get())
    }

    pub(in crate::store) fn close(&self) {
        self.backend.close();
    }
}

/// One thread's connection.
pub struct Connection {
    database: Database,
    session: Box<dyn Session>,
    timeout: Option<Duration>,
}

impl Connection {
    /// Bounds the wait for a lock. In PostgreSQL it also bounds each statement of a write, the server's silence
    /// in a snapshot, and the pause between two statements.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = Some(timeout);
    }

    /// Begins a transaction that sees every earlier commit, once no other writer holds the lock of this name.
    ///
    /// SQLite has one lock for all names, which writers get in turn. So a thread that is writing to `events.db`
    /// must neither begin a second write there nor wait for another thread's.
    pub fn write(&mut self, lock: &str) -> Result<Transaction<'_>, Error> {
        self.begin(Access::Write { lock }, WRITE_TIMEOUT)
    }

    /// Begins the write of a batch to `events.db`.
    pub(in crate::store) fn batch(&mut self) -> Result<Transaction<'_>, Error> {
        self.begin(Access::Batch, WRITE_TIMEOUT)
    }

    /// Begins a durable write that only adds rows. In PostgreSQL it waits for no other writer.
    pub fn append(&mut self) -> Result<Transaction<'_>, Error> {
        self.begin(Access::Append, WRITE_TIMEOUT)
    }

    /// Begins a write that deletes rows from `events.db`, which works on a full disk too.
    pub fn cleanup(&mut self) -> Result<Transaction<'_>, Error> {
        self.begin(Access::Cleanup, WRITE_TIMEOUT)
    }

    /// Begins a read-only transaction, whose queries all see the same commits.
    pub fn snapshot(&mut self) -> Result<Transaction<'_>, Error> {
        self.begin(Access::Snapshot, SNAPSHOT_TIMEOUT)
    }

    fn begin(&mut self, access: Access, default_timeout: Duration) -> Result<Transaction<'_>, Error> {
        let health = matches!(access, Access::Write { .. } | Access::Batch).then_some(&*self.database.write_failure);
        let mut transaction = Transaction::new(&mut *self.session, self.database.backend.dialect(), health);
        transaction.begin(access, self.timeout.unwrap_or(default_timeout))?;
        Ok(transaction)
    }
}
