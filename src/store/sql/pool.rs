//! A few connections for snapshots, which any thread may borrow.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::database::{Connection, Database};
use super::error::{Cause, Error};
use super::transaction::Transaction;
use crate::sys::lock;

/// Every instance counts against PostgreSQL's `max_connections`.
const POSTGRES_CONNECTIONS: usize = 3;
const SQLITE_CONNECTIONS: usize = 8;
const WAIT_FOR_CONNECTION: Duration = Duration::from_secs(30);

pub struct Pool {
    database: Database,
    /// The last to come back is the first to go out, so connections open only as they are needed.
    idle: Mutex<Vec<Connection>>,
    returned: Condvar,
}

/// Brings the connection back, also after a panic.
struct Loan<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl Pool {
    pub fn new(database: Database) -> Self {
        let size = if database.is_postgres() { POSTGRES_CONNECTIONS } else { SQLITE_CONNECTIONS };
        let idle = Mutex::new((0..size).map(|_| database.connection()).collect());
        Self { database, idle, returned: Condvar::new() }
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn snapshot<T, E: From<Error>>(&self, read: impl FnOnce(&mut Transaction) -> Result<T, E>) -> Result<T, E> {
        let mut loan = self.borrow();
        let Some(connection) = &mut loan.connection else {
            return Err(Error::new(Cause::Busy, "other queries hold every connection; try again later").into());
        };
        read(&mut connection.snapshot()?)
    }

    fn borrow(&self) -> Loan<'_> {
        let waited = self.returned.wait_timeout_while(lock(&self.idle), WAIT_FOR_CONNECTION, |idle| idle.is_empty());
        let (mut idle, _) = waited.unwrap_or_else(PoisonError::into_inner);
        Loan { pool: self, connection: idle.pop() }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        lock(&self.pool.idle).extend(self.connection.take());
        self.pool.returned.notify_one();
    }
}
