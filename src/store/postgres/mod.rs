//! PostgreSQL: its tables, queries, and the threads that forward to it.
//!
//! Each forwarder owns one connection. Readers borrow theirs from a small pool, so a long report never
//! holds up forwarding.

mod forwarder;
pub(super) mod target;
mod wire;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use target::Target;
use wire::{Fault, PROMPT, Wire};

use super::table::{CREATE_VERSIONS, Kind, SELECT_VERSION};
use super::{Error, Table, Value};
use crate::sys::lock;
use crate::telemetry::log;

const READ_CONNECTIONS: usize = 3;
const WAIT_FOR_CONNECTION: Duration = Duration::from_secs(30);
/// A report may think for long before its first row.
const READ_TIMEOUT: Duration = Duration::from_secs(600);

/// A row leaves the journal when PostgreSQL has committed it, so that commit must reach the disk.
const SESSION_SETTINGS: &str = "SET client_min_messages = error;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) struct Database {
    pub(super) url: String,
    target: Target,
    /// Whether missing tables are created.
    writable: bool,
    tables: Mutex<Vec<&'static Table>>,
    /// A place for each reader: `None` until it has connected.
    pool: Mutex<Vec<Option<Session>>>,
    returned: Condvar,
    /// So that a server which does not answer delays the start only once.
    away_at_start: AtomicBool,
}

/// A connection, and the tables whose version it has checked.
struct Session {
    wire: Wire,
    checked: Vec<&'static str>,
}

/// A place in the pool. The session is put back only if it is in order.
struct Loan<'a>(&'a Database, Option<Session>);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        lock(&self.0.pool).push(self.1.take());
        self.0.returned.notify_one();
    }
}

impl Database {
    pub(super) fn new(url: &str, writable: bool) -> Result<Arc<Self>, Error> {
        let target = Target::parse(url).map_err(|fault| Error::Rejected(format!("--database is wrong: {fault}")))?;
        let pool = Mutex::new((0..READ_CONNECTIONS).map(|_| None).collect());
        let (tables, returned, away_at_start) = Default::default();
        Ok(Arc::new(Self { url: url.into(), target, writable, tables, pool, returned, away_at_start }))
    }

    /// Checks or creates the table now if the server is there, and otherwise when it comes.
    pub(super) fn prepare(&self, table: &'static Table) -> Result<(), Error> {
        lock(&self.tables).push(table);
        self.probe()
    }

    /// Fails only for what waiting will not cure.
    fn probe(&self) -> Result<(), Error> {
        if self.away_at_start.load(Relaxed) {
            return Ok(());
        }
        match self.select("SELECT 1", &[], |_| Ok(())) {
            Err(Error::Unavailable(reason)) if self.writable => {
                self.away_at_start.store(true, Relaxed);
                log::warn("database_away", format_args!("{reason}; rows will wait in the journal"));
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub(super) fn select<E: From<Error>>(
        &self,
        sql: &str,
        parameters: &[Value],
        mut each: impl FnMut(&[Value]) -> Result<(), E>,
    ) -> Result<(), E> {
        let explain = |fault| self.explain(fault);
        let mut loan = self.borrow()?;
        let mut session = self.start_query(loan.1.take(), sql, parameters).map_err(explain)?;
        while let Some(row) = session.wire.next_row().map_err(explain)? {
            each(&session.wire.values(&row).map_err(Fault::Io).map_err(explain)?)?;
        }
        loan.1 = Some(session);
        Ok(())
    }

    fn borrow(&self) -> Result<Loan<'_>, Error> {
        let waited = self.returned.wait_timeout_while(lock(&self.pool), WAIT_FOR_CONNECTION, |pool| pool.is_empty());
        let place = waited.unwrap_or_else(PoisonError::into_inner).0.pop();
        let busy = || Error::Unavailable("other queries hold every connection to PostgreSQL; try again later".into());
        place.map(|session| Loan(self, session)).ok_or_else(busy)
    }

    fn start_query(&self, idle: Option<Session>, sql: &str, parameters: &[Value]) -> Result<Session, Fault> {
        // An idle connection may have died, and a query cannot be repeated once it has shown rows.
        let alive = idle.and_then(|mut session| {
            (session.wire.set_timeout(PROMPT).is_ok() && session.wire.run("").is_ok()).then_some(session)
        });
        let mut session = alive.map_or_else(|| self.connect(), Ok)?;
        let tables = lock(&self.tables).clone();
        tables.into_iter().try_for_each(|table| session.check(table, self.writable))?;
        session.wire.set_timeout(READ_TIMEOUT)?;
        session.wire.start(sql, parameters)?;
        Ok(session)
    }

    fn connect(&self) -> Result<Session, Fault> {
        let mut wire = Wire::connect(&self.target)?;
        wire.run(SESSION_SETTINGS)?;
        Ok(Session { wire, checked: Vec::new() })
    }

    fn explain(&self, fault: Fault) -> Error {
        let server = format!("PostgreSQL at {}", self.target.address);
        match fault {
            Fault::Io(error) => Error::Unavailable(format!("{server} is away: {error}")),
            Fault::Unacceptable(reason) => Error::Rejected(format!("cannot use {server}: {reason}")),
            Fault::Server { code, message } => {
                let reason = format!("{server} says: {message} ({code})");
                match code.get(..2) {
                    // A login, a database or a schema that is wrong.
                    Some("28" | "3D" | "3F") => Error::Rejected(format!("{reason}; check --database")),
                    // Bad data, bad SQL or a missing permission.
                    Some("22" | "42") => Error::Rejected(reason),
                    _ => Error::Unavailable(reason),
                }
            }
        }
    }
}

impl Session {
    fn check(&mut self, table: &Table, create: bool) -> Result<(), Fault> {
        if self.checked.contains(&table.name) {
            return Ok(());
        }
        // Asking first spares a user who may only insert, and the lock that CREATE INDEX takes.
        let exists =
            "SELECT 1 WHERE to_regclass(quote_ident($1)) IS NOT NULL AND to_regclass('bidloop_schema') IS NOT NULL";
        if self.number(exists, table)?.is_none() {
            if !create {
                return Err(Fault::Unacceptable(format!("it has no table `{}`; check --database", table.name)));
            }
            let type_name = |kind| if kind == Kind::Text { "TEXT COLLATE \"C\"" } else { "BIGINT" };
            // Without the lock, instances that start together collide even with IF NOT EXISTS.
            let take_turns = "SELECT pg_advisory_xact_lock(hashtext('bidloop_schema'))";
            self.wire.run(&format!("{take_turns}; {CREATE_VERSIONS}; {}", table.create_sql(type_name, "")))?;
        }
        if let Some(found) = self.number(SELECT_VERSION, table)? {
            table.check_version(found, "PostgreSQL").map_err(|error| Fault::Unacceptable(error.to_string()))?;
        }
        self.checked.push(table.name);
        Ok(())
    }

    fn number(&mut self, sql: &str, table: &Table) -> Result<Option<i64>, Fault> {
        self.wire.start(sql, &[table.name.into()])?;
        let mut number = None;
        while let Some(row) = self.wire.next_row()? {
            number = self.wire.values(&row)?.first().and_then(Value::as_integer);
        }
        Ok(number)
    }
}
