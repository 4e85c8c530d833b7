//! What SQLite and PostgreSQL each implement.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::error::Error;
use super::input::Input;
use super::row::Row;
use super::value::Value;

/// A database, which all threads share.
pub(super) trait Backend: Send + Sync {
    fn dialect(&self) -> Dialect;

    /// A session that has yet to connect.
    fn session(self: Arc<Self>) -> Box<dyn Session>;

    /// Fails if it is plain, without asking the database, that nothing can be written.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    fn close(&self) {}
}

/// One thread's conversation with a database. Each `begin` is followed by one `end`, whatever happens between.
pub(super) trait Session: Send {
    fn begin(&mut self, access: Access, timeout: Duration) -> Result<(), Error>;

    /// Returns how many rows the statement changed.
    fn run(&mut self, statement: Statement, each: EachRow) -> Result<u64, Error>;

    /// Runs several statements that have no parameters.
    fn script(&mut self, sql: &str) -> Result<(), Error>;

    fn commit(&mut self) -> Result<(), Error>;

    /// Rolls back what was not committed, and gives up the locks.
    fn end(&mut self);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access<'a> {
    Snapshot,
    Write {
        lock: &'a str,
    },
    /// The batcher's write, whose statements each change few pages.
    Batch,
    /// A write that depends on nothing that it reads, and so needs no lock.
    Append,
    /// A write that deletes rows, and may therefore use the disk space that SQLite keeps back.
    Cleanup,
}

#[derive(Clone, Copy)]
pub(super) struct Statement<'a> {
    pub sql: &'a str,
    pub parameters: &'a [Value<'a>],
    pub input: Option<&'a Input>,
}

pub(super) type EachRow<'a> = &'a mut dyn FnMut(&Row) -> ControlFlow<()>;
