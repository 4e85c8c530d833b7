//! Tables in SQLite, and write-behind from there into PostgreSQL.
//!
//! ```text
//! Writer::write ─► batcher's thread ─► SQLite ─► forwarders' threads ─► PostgreSQL
//!        ▲               │  ▲                            │
//!        └─ acknowledged ┘  └──── forwarded: delete ─────┘
//! ```
//!
//! SQLite is the database, or with PostgreSQL the journal in front of it. Only the batcher's thread writes
//! to it. A table's owner describes it as a [`Table`], gets a [`Writer`] from [`Store::attach`], and
//! queries through [`Store::reader`].
//!
//! ```
//! use bidloop::store::{Column, Config, Error, Store, Table};
//!
//! static VISITS: Table = Table::new("visits", 1, &[Column::text("id"), Column::integer("time")]);
//!
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open(folder.path(), Config::default())?;
//! store.attach(&VISITS)?.write_row(&["first".into(), 1000.into()]).wait()?;
//! store.reader().everywhere("SELECT id FROM visits WHERE time >= $1", &[1000.into()], |row| {
//!     assert_eq!(row[0].as_text(), Some("first"));
//!     Ok::<_, Error>(())
//! })?;
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

mod backlog;
mod device_log;
mod journal;
#[cfg_attr(not(feature = "postgres"), path = "without_postgres.rs")]
mod postgres;
mod reader;
mod retention;
mod room;
mod rows;
mod spare;
pub(crate) mod sql;
mod sqlite;
mod table;
mod wal;
mod writer;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backlog::Backlog;
use device_log::Indexer;
pub use device_log::{DeviceLog, Page};
use journal::{Change, Journal};
use postgres::Database;
pub use reader::Reader;
use retention::Retention;
use room::Room;
pub use rows::Rows;
pub use sql::{Column, Value};
pub use table::Table;
pub use writer::Writer;

pub use crate::batch::Error;
use crate::batch::{self, Batcher};
use crate::sys::lock;

/// How long a shutdown waits for a PostgreSQL that is working to take what is left.
const LAST_FORWARDING: Duration = Duration::from_secs(3);

/// How a [`Store`] works. It has no `Debug`, to keep the password out of logs.
#[derive(Clone)]
pub struct Config {
    /// A `postgres://` URL to forward rows to. Without one they stay in SQLite.
    pub database: Option<String>,
    /// How many connections forward.
    pub connections: usize,
    /// How large the journal may grow while rows wait for PostgreSQL. The last quarter is for essential tables.
    pub journal_bytes: u64,
    /// The age at which rows that stay in SQLite are deleted.
    pub retention: Option<Duration>,
    /// Batches and their queue.
    pub batch: batch::Config,
}

impl Default for Config {
    fn default() -> Self {
        Self { database: None, connections: 2, journal_bytes: 1 << 30, retention: None, batch: Default::default() }
    }
}

/// A cheap handle to the open store. Dropping the last one closes it.
#[derive(Clone)]
pub struct Store(Arc<Parts>);

struct Parts {
    batcher: Arc<Batcher<Change>>,
    backlog: Arc<Backlog>,
    room: Arc<Room>,
    retention: Arc<Retention>,
    reader: Reader,
    local: sql::Database,
    remote: Option<sql::Database>,
    indexer: Mutex<Option<Indexer>>,
    folder: PathBuf,
    folder_lock: Mutex<Option<File>>,
}

impl Store {
    /// Opens or creates `events.db` in `folder`, which must exist, and locks it against a second process.
    /// A PostgreSQL that cannot be reached is no error; one that turns us down is.
    pub fn open(folder: &Path, config: Config) -> Result<Self, Error> {
        let database = config.database.as_deref().map(|url| Database::new(url, true)).transpose()?;
        let folder_lock = Mutex::new(Some(sqlite::lock_folder(folder)?));
        let room = Room::new(if database.is_some() { config.journal_bytes } else { room::NO_LIMIT });
        let (backlog, retention) = (Backlog::new(), Retention::new(config.retention));
        let journal = Journal::open(folder, &config, backlog.clone(), room.clone(), retention.clone())?;
        let batcher = Arc::new(Batcher::start(config.batch, journal).map_err(no_thread)?);
        let reader = Reader::new(Some(folder), database);
        let folder_path = folder.to_owned();
        let (indexer, folder) = (Mutex::default(), folder.into());
        let local = sql::Database::sqlite(sql::sqlite::File::open(&folder_path, false)?);
        let remote = config.database.as_deref().map(sql::Database::postgres).transpose()?;
        let parts = Parts { local, remote, batcher, backlog, room, retention, reader, indexer, folder, folder_lock };
        if let Some(database) = parts.reader.remote() {
            database.start_forwarding(&parts, config.connections)?;
        }
        Ok(Self(Arc::new(parts)))
    }

    /// Creates the table where it is missing, and refuses one of another version. It blocks: call it at start.
    pub fn attach(&self, table: &'static Table) -> Result<Writer, Error> {
        let Parts { batcher, backlog, retention, reader, .. } = &*self.0;
        self.0.create(table)?;
        let database = reader.remote().filter(|_| table.forwarded);
        match database {
            Some(database) => database.prepare(table).and_then(|()| backlog.track(table, reader))?,
            None => retention.watch(table),
        }
        batcher.wake();
        Ok(Writer::new(self.clone(), table, database.is_some()))
    }

    /// Queries.
    pub fn reader(&self) -> &Reader {
        &self.0.reader
    }

    /// PostgreSQL if there is one, and otherwise `events.db`.
    #[allow(dead_code)]
    pub(crate) fn database(&self) -> sql::Database {
        self.0.remote.as_ref().unwrap_or(&self.0.local).clone()
    }

    /// `events.db`.
    #[allow(dead_code)]
    pub(crate) fn local(&self) -> sql::Database {
        self.0.local.clone()
    }

    /// Why the store cannot write just now, if it cannot.
    #[allow(dead_code)]
    pub(crate) fn trouble(&self) -> Option<sql::Error> {
        self.0.local.trouble().or_else(|| self.0.remote.as_ref()?.trouble())
    }

    /// Writes all that is queued, forwards for a few seconds more, and unlocks the folder. Later writes fail.
    pub fn close(&self) {
        self.0.close();
    }
}

impl Parts {
    fn create(&self, table: &'static Table) -> Result<(), Error> {
        table.check_description()?;
        self.reader.check_journal_version(table)?;
        self.batcher.submit(Change::Create(table)).wait()
    }

    fn close(&self) {
        let Some(_folder_lock) = lock(&self.folder_lock).take() else { return };
        drop(lock(&self.indexer).take());
        if self.reader.has_database() {
            drop(self.batcher.submit(Change::Nothing).wait_timeout(LAST_FORWARDING));
            self.backlog.finish(LAST_FORWARDING);
        }
        self.batcher.close();
        self.local.close();
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.close();
    }
}

fn no_thread(error: std::io::Error) -> Error {
    Error::Unavailable(format!("cannot start a thread: {error}; raise `ulimit -u`"))
}

impl From<sql::Error> for Error {
    fn from(error: sql::Error) -> Self {
        match error.cause {
            sql::Cause::Refused | sql::Cause::Invalid => Self::Rejected(error.message),
            _ => Self::Unavailable(error.message),
        }
    }
}
