//! A store's settings.

use std::path::PathBuf;
use std::time::Duration;

use super::sql;
use crate::batch;

/// How a [`Store`](super::Store) works. It has no `Debug`, to keep the password out of logs.
#[derive(Clone)]
pub struct Config {
    /// A `postgres://` URL to forward rows to. Without one they stay in SQLite.
    pub database: Option<String>,
    /// A PEM file of authorities that may sign PostgreSQL's certificate, beside the system's.
    pub tls_ca: Option<PathBuf>,
    /// How large the journal may grow while rows wait for PostgreSQL. The last quarter is for essential tables.
    pub journal_bytes: u64,
    /// The age at which rows that stay in SQLite are deleted.
    pub retention: Option<Duration>,
    /// Batches and their queue.
    pub batch: batch::Config,
}

impl Default for Config {
    fn default() -> Self {
        Self { database: None, tls_ca: None, journal_bytes: 1 << 30, retention: None, batch: Default::default() }
    }
}

impl Config {
    pub(super) fn postgres(&self) -> Result<Option<sql::Database>, sql::Error> {
        self.database.as_deref().map(|url| sql::Database::postgres(url, self.tls_ca.as_deref())).transpose()
    }
}
