//! Why a transaction failed, and whether it may have committed all the same.

use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sys::lock;

/// A server that is not ready gets no traffic, so a failure must also pass without a write to disprove it.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The database cannot be reached, does not answer, or is shutting down.
    Away,
    /// The database is there and cannot be used as it is set up: a login, a permission, a version, a certificate.
    Refused,
    /// A lock or a statement took longer than the timeout.
    Busy,
    DiskFull,
    /// The rows that wait for PostgreSQL have reached `--journal-limit`.
    JournalFull,
    /// `events.db` was deleted or replaced while it was open.
    FileDeleted,
    Damaged,
    /// The statement is wrong, or a column was read as a type that it does not have.
    Invalid,
    /// A value breaks a constraint or a limit. Other rows may still be accepted.
    BadRow,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub cause: Cause,
    /// Only a commit sets this. While it is false, the transaction has changed nothing.
    pub outcome_unknown: bool,
    /// A sentence with the cause and, where there is one, the cure.
    pub message: String,
}

impl Error {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, outcome_unknown: false, message: message.into() }
    }

    pub(super) fn with_unknown_outcome(self) -> Self {
        Self { outcome_unknown: true, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The latest failure, until a success follows it or it grows old.
#[derive(Default)]
pub struct RecentFailure(Mutex<Option<(Instant, Error)>>);

impl RecentFailure {
    pub fn record(&self, error: &Error) {
        *lock(&self.0) = Some((Instant::now(), error.clone()));
    }

    pub fn clear(&self) {
        *lock(&self.0) = None;
    }

    pub fn get(&self) -> Option<Error> {
        let (time, error) = lock(&self.0).clone()?;
        (time.elapsed() < REMEMBERED_FOR).then_some(error)
    }
}
