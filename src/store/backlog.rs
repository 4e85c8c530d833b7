//! The rows that wait in SQLite for PostgreSQL, and how far each table has got.
//!
//! The batcher's thread and the forwarders share this under one lock, which each takes once for a batch.
//! Progress is counted in rowids and never stored: after a restart all that is in the journal is sent,
//! and PostgreSQL skips the ids that it has.

#![cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "only forwarders make claims"))]

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::room::Room;
use super::{Error, Reader, Table};
use crate::engine::runtime::Backoff;
use crate::sys::lock;
use crate::telemetry::{log, metrics};

const ROWS_PER_CLAIM: i64 = 20_000;
/// With more, the fault is hardly that of a few rows, and the whole table waits.
const MAX_REFUSALS: usize = 64;
const BETWEEN_OFFERS: Duration = Duration::from_secs(5);

pub(super) struct Backlog {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Essential tables first.
    tables: Vec<Progress>,
    stopped: bool,
}

/// `trimmed <= forwarded() <= claimed <= committed`.
struct Progress {
    table: &'static Table,
    trimmed: i64,
    claimed: i64,
    committed: i64,
    /// Where each unfinished claim starts.
    in_flight: Vec<i64>,
    /// Oldest first. They hold back trimming and totals, but not the forwarding of later rows.
    refusals: VecDeque<Refusal>,
    rows: u64,
    /// Since the last attempt failed: when to try again, and why.
    setback: Option<(Instant, String)>,
    backoff: Backoff,
}

/// A claim with an essential row that PostgreSQL will not take. It is offered again until someone mends the cause.
struct Refusal {
    claim: Claim,
    retry_at: Instant,
    cause: String,
}

/// How a claim ended, when PostgreSQL was there to answer.
pub(super) enum Delivery {
    Whole,
    /// All but some rows, which must stay in the journal, for this cause.
    Partial(String),
}

/// The rows in `after < rowid <= through`, which one forwarder has taken on.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub table: &'static Table,
    pub after: i64,
    pub through: i64,
}

impl Progress {
    fn forwarded(&self) -> i64 {
        let refused = self.refusals.iter().map(|refusal| refusal.claim.after);
        self.in_flight.iter().copied().chain(refused).fold(self.claimed, i64::min)
    }

    /// The next claim, or else when time alone may bring one.
    fn claim(&mut self, now: Instant) -> Result<Claim, Option<Instant>> {
        let offer_at = self.refusals.front().map(|refusal| refusal.retry_at);
        let claim = match self.setback {
            Some((retry_at, _)) if now < retry_at => return Err(Some(retry_at)),
            // One forwarder finds out whether the table works again, and leaves the others free.
            Some(_) if !self.in_flight.is_empty() => return Err(None),
            _ if offer_at.is_some_and(|offer_at| offer_at <= now) => self.refusals.pop_front().ok_or(None)?.claim,
            _ if self.claimed == self.committed => return Err(offer_at),
            _ => {
                let after = self.claimed;
                self.claimed = self.committed.min(after + ROWS_PER_CLAIM);
                Claim { table: self.table, after, through: self.claimed }
            }
        };
        self.in_flight.push(claim.after);
        Ok(claim)
    }

    fn set_back(&mut self, claim: &Claim, cause: String) {
        log::warn("forwarding_failed", format_args!("{cause}; the rows of `{}` wait in the journal", self.table.name));
        self.claimed = self.claimed.min(claim.after);
        // These are about to be claimed again anyway.
        self.refusals.retain(|refusal| refusal.claim.after < self.claimed);
        self.setback = Some((Instant::now() + self.backoff.delay(), cause));
    }

    fn cause_of_delay(&self) -> Option<&str> {
        let refused = self.refusals.front().map(|refusal| &*refusal.cause);
        self.setback.as_ref().map(|(_, cause)| &**cause).or(refused)
    }
}

impl State {
    fn of(&mut self, table: &Table) -> Option<&mut Progress> {
        self.tables.iter_mut().find(|progress| progress.table.name == table.name)
    }
}

impl Backlog {
    pub(super) fn new() -> Arc<Self> {
        let backlog = Arc::new(Self { state: Mutex::default(), changed: Condvar::new() });
        let rows = |backlog: &Self| lock(&backlog.state).tables.iter().map(|table| table.rows).sum::<u64>() as f64;
        metrics::gauge("bidloop_journal_backlog_rows", "Rows in SQLite that wait for PostgreSQL.", &[], &backlog, rows);
        let stuck =
            |backlog: &Self| lock(&backlog.state).tables.iter().map(|table| table.refusals.len()).sum::<usize>() as f64;
        let help = "Batches with an essential row that PostgreSQL refuses.";
        metrics::gauge("bidloop_journal_refused_batches", help, &[], &backlog, stuck);
        backlog
    }

    /// Starts forwarding a table, from its oldest row.
    pub(super) fn track(&self, table: &'static Table, reader: &Reader) -> Result<(), Error> {
        let ask = |what| reader.journal_number(&format!("SELECT {what} FROM \"{}\"", table.name), &[]);
        let [before, committed, rows] =
            [ask("min(rowid) - 1")?, ask("max(rowid)")?, ask("count(*)")?].map(|n| n.unwrap_or(0));
        let mut state = lock(&self.state);
        if state.of(table).is_none() {
            state.tables.push(Progress {
                table,
                trimmed: before,
                claimed: before,
                committed,
                in_flight: Vec::new(),
                refusals: VecDeque::new(),
                rows: rows as u64,
                setback: None,
                backoff: Backoff::new(Duration::from_millis(50), Duration::from_secs(2)),
            });
            state.tables.sort_by_key(|progress| !progress.table.essential);
        }
        self.changed.notify_all();
        Ok(())
    }

    pub(super) fn committed(&self, table: &Table, last_rowid: i64, rows: u64) {
        if let Some(progress) = lock(&self.state).of(table) {
            (progress.committed, progress.rows) = (last_rowid, progress.rows + rows);
            self.changed.notify_all();
        }
    }

    /// Deletes up to `most` forwarded rows of each table, and says whether more are left.
    pub(super) fn trim(&self, connection: &Connection, room: &Room, most: i64) -> rusqlite::Result<bool> {
        let due = |progress: &Progress| {
            (progress.trimmed < progress.forwarded()).then(|| (progress.table, progress.trimmed, progress.forwarded()))
        };
        let (due, mut more) = (Vec::from_iter(lock(&self.state).tables.iter().filter_map(due)), false);
        for (table, trimmed, forwarded) in due {
            let through = forwarded.min(trimmed + most);
            let sql = format!("DELETE FROM \"{}\" WHERE rowid <= ?", table.name);
            let deleted = connection.prepare_cached(&sql)?.execute([through])?;
            room.measure_low_point(connection);
            if let Some(progress) = lock(&self.state).of(table) {
                (progress.trimmed, progress.rows) = (through, progress.rows.saturating_sub(deleted as u64));
            }
            more |= through < forwarded;
        }
        Ok(more)
    }

    /// Waits for rows to forward. `None` once the store has closed.
    pub(super) fn claim(&self) -> Option<Claim> {
        let mut state = lock(&self.state);
        while !state.stopped {
            let (now, mut nap) = (Instant::now(), Duration::MAX);
            for progress in &mut state.tables {
                match progress.claim(now) {
                    Ok(claim) => return Some(claim),
                    Err(due) => nap = due.map_or(nap, |due| nap.min(due - now)),
                }
            }
            state = self.changed.wait_timeout(state, nap).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    /// Ends a claim. After a failure its rows are claimed again, and other tables go on meanwhile.
    pub(super) fn release(&self, claim: &Claim, outcome: Result<Delivery, Error>) {
        let mut state = lock(&self.state);
        let progress = state.of(claim.table).expect("a claimed table is tracked");
        let position = progress.in_flight.iter().position(|after| *after == claim.after);
        progress.in_flight.swap_remove(position.expect("a claim is released once"));
        match outcome {
            Err(error) => progress.set_back(claim, error.to_string()),
            Ok(Delivery::Partial(cause)) if progress.refusals.len() >= MAX_REFUSALS => progress.set_back(claim, cause),
            Ok(delivery) => {
                if progress.setback.take().is_some() {
                    progress.backoff.reset();
                    log::info(
                        "forwarding_resumed",
                        format_args!("`{}` is reaching PostgreSQL again", claim.table.name),
                    );
                }
                if let Delivery::Partial(cause) = delivery {
                    log::error("row_refused", format_args!("{cause}; it waits in the journal until that is mended"));
                    progress.refusals.push_back(Refusal {
                        claim: *claim,
                        retry_at: Instant::now() + BETWEEN_OFFERS,
                        cause,
                    });
                }
            }
        }
        self.changed.notify_all();
    }

    pub(super) fn wait_until_forwarded(&self, table: &Table, timeout: Duration) -> Result<(), Error> {
        let mut state = lock(&self.state);
        let Some(target) = state.of(table).map(|progress| progress.committed) else { return Ok(()) };
        let behind = |state: &mut State| state.of(table).is_some_and(|progress| progress.forwarded() < target);
        let mut state = self.wait_while(state, timeout, |state| !state.stopped && behind(state));
        if !behind(&mut state) {
            return Ok(());
        }
        let cause = state.of(table).and_then(|progress| progress.cause_of_delay()).unwrap_or("it is still catching up");
        Err(Error::Unavailable(format!("PostgreSQL does not have all of `{}` yet: {cause}", table.name)))
    }

    /// Lets the forwarders go on for `timeout` while they succeed, and then stops them.
    pub(super) fn finish(&self, timeout: Duration) {
        let moving = |progress: &Progress| {
            progress.setback.is_none() && (progress.claimed < progress.committed || !progress.in_flight.is_empty())
        };
        self.wait_while(lock(&self.state), timeout, |state| state.tables.iter().any(moving)).stopped = true;
        self.changed.notify_all();
    }

    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        timeout: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        self.changed.wait_timeout_while(state, timeout, condition).unwrap_or_else(PoisonError::into_inner).0
    }
}
