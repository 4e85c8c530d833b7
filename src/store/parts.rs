//! What a store's handles share: its files and its threads, from their start to their end.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::backlog::Backlog;
use super::config::Config;
use super::error::no_thread;
use super::forwarder::{Forwarder, SET_ASIDE};
use super::journal::{Insert, Journal};
use super::retention::Retention;
use super::room::Room;
use super::sql::{Database, sqlite};
use crate::batch::{Batcher, Error};
use crate::engine::runtime::spawn_core;
use crate::sys::lock;

/// How long a shutdown waits for a PostgreSQL that is working to take what is left.
const LAST_FORWARDING: Duration = Duration::from_secs(3);

pub(super) struct Parts {
    pub folder: PathBuf,
    pub local: Database,
    pub postgres: Option<Database>,
    pub batcher: Batcher<Insert>,
    pub backlog: Arc<Backlog>,
    /// Only with PostgreSQL is there a limit.
    pub room: Option<Arc<Room>>,
    pub retention: Arc<Retention>,
    /// `None` once the store has closed.
    folder_lock: Mutex<Option<File>>,
}

impl Parts {
    pub(super) fn start(folder: &Path, config: Config) -> Result<Self, Error> {
        let postgres = config.postgres()?;
        let folder_lock = Mutex::new(Some(lock_folder(folder)?));
        let deletes_rows = postgres.is_some() || config.retention.is_some();
        let local = Database::sqlite(sqlite::File::open(folder, deletes_rows)?);
        let room = postgres.is_some().then(|| Room::new(config.journal_bytes));
        let backlog = Backlog::new();
        let retention = Retention::new(config.retention);
        let journal = Journal::new(local.connection(), backlog.clone(), room.clone(), retention.clone());
        let batcher = Batcher::start(config.batch, journal).map_err(no_thread)?;
        let parts = Self { folder: folder.into(), local, postgres, batcher, backlog, room, retention, folder_lock };
        parts.start_forwarder()?;
        Ok(parts)
    }

    /// The thread is never joined: if it is stuck on a silent server it must not hold up a shutdown, and whatever
    /// it still sends is harmless.
    fn start_forwarder(&self) -> Result<(), Error> {
        let (Some(postgres), Some(room)) = (&self.postgres, &self.room) else { return Ok(()) };
        let mut connection = self.local.connection();
        SET_ASIDE.create_if_missing(&mut connection)?;
        room.measure(&mut connection.cleanup()?)?;
        let forwarder = Forwarder::new(&self.local, postgres, room.clone());
        let backlog = self.backlog.clone();
        spawn_core("forwarder", move || forwarder.run(&backlog)).map_err(no_thread)?;
        Ok(())
    }

    pub(super) fn close(&self) {
        let Some(_folder_lock) = lock(&self.folder_lock).take() else { return };
        self.batcher.close();
        self.backlog.finish(LAST_FORWARDING);
        self.local.close();
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.close();
    }
}

/// The lock lasts as long as the file is open, so the kernel frees it after any crash.
fn lock_folder(folder: &Path) -> Result<File, Error> {
    let name = folder.display();
    let cannot_lock =
        |error| Error::Unavailable(format!("cannot lock {name}: {error}; choose a --data that you may write to"));
    let file = File::create(folder.join("events.lock")).map_err(cannot_lock)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(cannot_lock(error)),
        Err(TryLockError::WouldBlock) => {
            Err(Error::Unavailable(format!("{name} is in use by another process; stop it, or choose another --data")))
        }
    }
}
