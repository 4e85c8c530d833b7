//! Transactions on PostgreSQL: their settings, their lock and their commit.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::client::{Client, State};
use super::connect::connect;
use super::failure::{Failure, LOCK_NOT_AVAILABLE};
use super::target::Target;
use crate::store::sql::backend::{Access, Backend, Dialect, EachRow, Session, Statement};
use crate::store::sql::error::{Cause, Error};

/// We wait this much longer than the server, so that it gives up first. Otherwise each retry would leave one more
/// of its processes waiting for a lock.
const GRACE: Duration = Duration::from_secs(2);
/// For answers that take the server no work.
const PROMPT: Duration = Duration::from_secs(5);

/// A commit is a promise, so it must reach the disk, and any synchronous standby. Only `remote_apply` asks for more.
const COMMIT_DURABLY: &str = "SELECT set_config('synchronous_commit', 'on', true)
                              WHERE current_setting('synchronous_commit') <> 'remote_apply'";

pub(in crate::store::sql) struct Server {
    target: Target,
}

impl Server {
    pub(in crate::store::sql) fn new(url: &str, tls_ca: Option<&Path>) -> Result<Self, Error> {
        match Target::read(url, tls_ca, &|variable| std::env::var(variable).ok()) {
            Ok(target) => Ok(Self { target }),
            Err(fault) => Err(Error::new(Cause::Refused, format!("--database is wrong: {fault}"))),
        }
    }
}

impl Backend for Server {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn session(self: Arc<Self>) -> Box<dyn Session> {
        Box::new(ServerSession { server: self, client: None, host: 0 })
    }
}

struct ServerSession {
    server: Arc<Server>,
    client: Option<Client>,
    /// Which of the hosts it is connected to.
    host: usize,
}

impl ServerSession {
    fn client(&mut self) -> &mut Client {
        self.client.as_mut().expect("a transaction has begun")
    }

    /// The next connection looks the host up afresh, which a failover needs.
    fn fail(&mut self, failure: &Failure) -> Error {
        let error = failure.explain(&self.server.target.hosts[self.host].address);
        if error.cause == Cause::Away {
            self.client = None;
        }
        error
    }
}

impl Session for ServerSession {
    fn begin(&mut self, access: Access, timeout: Duration) -> Result<(), Error> {
        if let Some(client) = &mut self.client {
            match begin(client, access, timeout) {
                // The connection was closed while it was idle, which says nothing of the server now.
                Err(failure) if client.state == State::Answering && !failure.is_timeout() => self.client = None,
                outcome => return outcome.map_err(|failure| self.fail(&failure)),
            }
        }
        let (host, client) = connect(&self.server.target)?;
        self.host = host;
        let outcome = begin(self.client.insert(client), access, timeout);
        outcome.map_err(|failure| self.fail(&failure))
    }

    fn run(&mut self, statement: Statement, each: EachRow) -> Result<u64, Error> {
        self.client().run(statement, each).map_err(|failure| self.fail(&failure))
    }

    fn script(&mut self, sql: &str) -> Result<(), Error> {
        self.client().script(sql).map_err(|failure| self.fail(&failure))
    }

    fn commit(&mut self) -> Result<(), Error> {
        let Err(failure) = self.client().script("COMMIT") else { return Ok(()) };
        // Only a server that goes on talking has surely rolled back.
        let is_rolled_back = self.client().state == State::Idle;
        let error = self.fail(&failure);
        Err(if is_rolled_back { error } else { error.with_unknown_outcome() })
    }

    fn end(&mut self) {
        let Some(client) = &mut self.client else { return };
        if client.state == State::InTransaction {
            let _ = client.set_timeout(PROMPT);
            let _ = client.script("ROLLBACK");
        }
        if client.state != State::Idle {
            self.client = None;
        }
    }
}

/// One round trip begins the transaction, makes its settings and takes its lock.
fn begin(client: &mut Client, access: Access, timeout: Duration) -> Result<(), Failure> {
    let millis = milliseconds(timeout);
    // Compiling a statement can take longer than running it. The last setting ends a client that has frozen.
    let settings = format!(
        "SET LOCAL client_min_messages = error; SET LOCAL jit = off; SET LOCAL idle_in_transaction_session_timeout = {millis}"
    );
    // At this level each statement takes a new snapshot, and so sees what the lock's last holder committed.
    let begin_write = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; {settings}; SET LOCAL statement_timeout = {millis}; {COMMIT_DURABLY}"
    );
    let script = match access {
        Access::Write { lock } => return begin_with_lock(client, &begin_write, lock, timeout),
        Access::Batch | Access::Append | Access::Cleanup => begin_write,
        // An export may go on for as long as its rows keep coming.
        Access::Snapshot => format!("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {settings}"),
    };
    client.set_timeout(PROMPT)?;
    client.script(&script)?;
    Ok(client.set_timeout(timeout + GRACE)?)
}

fn begin_with_lock(client: &mut Client, begin: &str, lock: &str, timeout: Duration) -> Result<(), Failure> {
    client.set_timeout(timeout + GRACE)?;
    // A little shorter than the statement's timeout, so that the error tells the two apart.
    let millis = milliseconds(timeout * 9 / 10);
    let key = lock_key(lock).join(", ");
    let outcome =
        client.script(&format!("{begin}; SET LOCAL lock_timeout = {millis}; SELECT pg_advisory_xact_lock({key})"));
    if outcome.as_ref().is_err_and(|failure| failure.has_code(LOCK_NOT_AVAILABLE)) {
        // It fails if the holder is another user's, and then the timeout is still the news.
        let _ = client.script(&format!("ROLLBACK; {}", end_stalled_holder(lock, millis)));
    }
    outcome
}

/// To PostgreSQL, 0 means no limit.
fn milliseconds(timeout: Duration) -> u128 {
    timeout.as_millis().clamp(1, i32::MAX as u128)
}

/// Advisory locks span a database, and each schema in it may hold another set of tables.
fn lock_key(lock: &str) -> [String; 2] {
    assert!(!lock.contains(['\'', '\\']), "a lock's name is plain");
    ["hashtext(coalesce(current_schema(), ''))".into(), format!("hashtext('{lock}')")]
}

/// The server times out a client that stalls between two statements, but not one that stalls while it sends a
/// statement or reads an answer. Whoever waits for its lock ends that one.
fn end_stalled_holder(lock: &str, millis: u128) -> String {
    let [schema, name] = lock_key(lock);
    format!(
        "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
         WHERE locktype = 'advisory' AND granted AND datname = current_database()
           AND classid = {schema}::oid AND objid = {name}::oid AND objsubid = 2
           AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
           AND query_start < clock_timestamp() - interval '{millis} milliseconds'"
    )
}
