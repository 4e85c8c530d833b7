//! The store as its users see it: opening it, and attaching tables.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::config::Config;
use super::parts::Parts;
use super::reader::Reader;
use super::sql::{self, Cause, Database};
use super::table::Table;
use super::writer::Writer;
use crate::batch::Error;
use crate::telemetry::log;

/// A cheap handle to the open store. It closes when the last handle and the last [`Writer`] are dropped.
#[derive(Clone)]
pub struct Store {
    parts: Arc<Parts>,
    reader: Reader,
    /// So that a server which does not answer delays the start only once.
    postgres_was_there: bool,
}

impl Store {
    /// Opens or creates `events.db` in `folder`, which must exist, and locks it against a second process.
    /// A PostgreSQL that cannot be reached is no error; one that turns us down is.
    pub fn open(folder: &Path, config: Config) -> Result<Self, Error> {
        let parts = Arc::new(Parts::start(folder, config)?);
        let reader = Reader::new(Some(parts.local.clone()), parts.postgres.clone());
        let postgres_was_there = match reader.postgres() {
            Some(pool) => unless_away(pool.snapshot(|_| Ok(())))?,
            None => false,
        };
        Ok(Self { parts, reader, postgres_was_there })
    }

    /// Creates the table where it is missing, and refuses one of another version. It blocks: call it at start.
    pub fn attach(&self, table: &'static Table) -> Result<Writer, Error> {
        table.check_description()?;
        self.create_locally(table)?;
        match &self.parts.postgres {
            Some(postgres) => self.start_forwarding(table, postgres)?,
            None => self.parts.retention.watch(table),
        }
        self.parts.batcher.wake();
        Ok(Writer::new(self.parts.clone(), table))
    }

    fn create_locally(&self, table: &Table) -> Result<(), sql::Error> {
        let mut connection = self.parts.local.connection();
        table.create_if_missing(&mut connection)?;
        // A table may lack an index that its description has gained since.
        let mut transaction = connection.append()?;
        match table.create_indexes(&mut transaction).and_then(|()| transaction.commit()) {
            // A server must start on a full disk, so that retention or forwarding can make room.
            Err(error) if error.cause == Cause::DiskFull => {
                log::warn("rows_not_indexed", format_args!("`{}` lacks an index until a restart: {error}", table.name));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn start_forwarding(&self, table: &'static Table, postgres: &Database) -> Result<(), sql::Error> {
        if self.postgres_was_there {
            unless_away(table.create_if_missing(&mut postgres.connection()))?;
        }
        let count = format!("SELECT count(*) FROM \"{}\"", table.name);
        let rows = self.parts.local.connection().snapshot()?.query_one(&count, &[], |row| row.integer(0))?;
        self.parts.backlog.track(table, rows.unwrap_or_default());
        Ok(())
    }

    /// Queries.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Writes all that is queued, forwards for a few seconds more, and unlocks the folder. Later writes fail.
    pub fn close(&self) {
        self.parts.close();
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.parts.folder
    }
}

/// For the ledger.
#[doc(hidden)]
impl Store {
    /// PostgreSQL if there is one, and otherwise `events.db`.
    pub fn database(&self) -> Database {
        self.parts.postgres.as_ref().unwrap_or(&self.parts.local).clone()
    }

    /// `events.db`.
    pub fn local(&self) -> Database {
        self.parts.local.clone()
    }

    /// The age at which rows that stay in SQLite are deleted.
    pub fn retention(&self) -> Option<Duration> {
        self.parts.retention.period
    }

    /// Why the store cannot write just now, if it cannot. It waits for no database.
    pub fn trouble(&self) -> Option<sql::Error> {
        self.troubles().into_iter().next()
    }

    /// What is wrong with `events.db`, with PostgreSQL, and with the journal between them.
    pub(crate) fn troubles(&self) -> Vec<sql::Error> {
        let Parts { local, postgres, room, .. } = &*self.parts;
        let of_postgres = postgres.as_ref().and_then(|postgres| postgres.trouble());
        let of_journal = room.as_ref().and_then(|room| room.trouble());
        [local.trouble(), of_postgres, of_journal].into_iter().flatten().collect()
    }
}

/// Fails only for what waiting will not cure, and says whether PostgreSQL was there.
fn unless_away(outcome: Result<(), sql::Error>) -> Result<bool, sql::Error> {
    match outcome {
        Ok(()) => Ok(true),
        Err(error) if matches!(error.cause, Cause::Refused | Cause::Invalid) => Err(error),
        Err(error) => {
            log::warn("database_away", format_args!("{error}; rows will wait in the journal"));
            Ok(false)
        }
    }
}
