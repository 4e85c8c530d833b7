//! Which tables have rows that wait for PostgreSQL, and when each is due.
//!
//! The batcher's thread and the forwarder share this under one lock, which each takes once for a batch. Progress is
//! never stored: whatever is in the journal waits, and PostgreSQL skips the ids that it has.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::sql;
use super::table::Table;
use crate::engine::runtime::{Backoff, earliest};
use crate::sys::lock;
use crate::telemetry::{log, metrics};

/// So that a trickle of rows is not a stream of commits. No caller is waiting for them.
const GATHER: Duration = Duration::from_millis(20);
const BETWEEN_OFFERS: Duration = Duration::from_secs(5);

pub(super) struct Backlog {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Essential tables first.
    tables: Vec<Progress>,
    is_stopped: bool,
}

struct Progress {
    table: &'static Table,
    /// It dips below zero if rows are forwarded before the batcher has counted them.
    waiting_rows: i64,
    /// `None` while there is nothing to do that the forwarder is not doing.
    due: Option<Instant>,
    is_under_way: bool,
    is_failing: bool,
    backoff: Backoff,
    kept: Option<KeptRows>,
}

/// Essential rows that PostgreSQL will not take. Later rows pass them, until they are offered again.
struct KeptRows {
    through_rowid: i64,
    offer_at: Instant,
}

/// The next rows to forward: the oldest of `table` after this rowid.
pub(super) struct Assignment {
    pub table: &'static Table,
    pub after_rowid: i64,
}

/// How an assignment ended, when both databases were there to answer.
pub(super) struct Report {
    pub removed_rows: u64,
    pub has_more: bool,
    /// The last row that must stay in the journal, and why.
    pub kept: Option<(i64, String)>,
}

impl Progress {
    fn next_turn(&self) -> Option<Instant> {
        if self.is_failing {
            return self.due;
        }
        earliest(self.due, self.kept.as_ref().map(|kept| kept.offer_at))
    }

    fn assign(&mut self, now: Instant) -> Assignment {
        self.due = None;
        self.is_under_way = true;
        if self.kept.as_ref().is_some_and(|kept| kept.offer_at <= now) {
            self.kept = None;
        }
        Assignment { table: self.table, after_rowid: self.kept.as_ref().map_or(0, |kept| kept.through_rowid) }
    }

    fn succeed(&mut self, report: Report, now: Instant) {
        if self.is_failing {
            self.is_failing = false;
            self.backoff.reset();
            log::info("forwarding_resumed", format_args!("`{}` is reaching PostgreSQL again", self.table.name));
        }
        self.waiting_rows -= report.removed_rows as i64;
        if let Some((through_rowid, cause)) = report.kept {
            log::error("row_refused", format_args!("{cause}; it waits in the journal until that is mended"));
            self.kept = Some(KeptRows { through_rowid, offer_at: now + BETWEEN_OFFERS });
        }
        if report.has_more {
            self.due = Some(now);
        }
    }

    fn fail(&mut self, error: sql::Error, now: Instant) {
        log::warn("forwarding_failed", format_args!("{error}; the rows of `{}` wait in the journal", self.table.name));
        self.is_failing = true;
        self.due = Some(now + self.backoff.delay());
    }

    fn is_moving(&self) -> bool {
        !self.is_failing && (self.is_under_way || self.due.is_some())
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
        let help = "Rows in SQLite that wait for PostgreSQL.";
        metrics::gauge("bidloop_journal_backlog_rows", help, &[], &backlog, |backlog| {
            lock(&backlog.state).tables.iter().map(|progress| progress.waiting_rows.max(0)).sum::<i64>() as f64
        });
        let help = "Tables with an essential row that PostgreSQL refuses.";
        metrics::gauge("bidloop_journal_refused_batches", help, &[], &backlog, |backlog| {
            lock(&backlog.state).tables.iter().filter(|progress| progress.kept.is_some()).count() as f64
        });
        backlog
    }

    /// Starts forwarding a table. It is due even without rows, so that the forwarder creates it in PostgreSQL.
    pub(super) fn track(&self, table: &'static Table, waiting_rows: i64) {
        let mut state = lock(&self.state);
        if state.of(table).is_some() {
            return;
        }
        state.tables.push(Progress {
            table,
            waiting_rows,
            due: Some(Instant::now()),
            is_under_way: false,
            is_failing: false,
            backoff: Backoff::new(Duration::from_millis(50), Duration::from_secs(2)),
            kept: None,
        });
        state.tables.sort_by_key(|progress| !progress.table.essential);
        self.changed.notify_all();
    }

    /// Counts rows that have been committed to the journal.
    pub(super) fn add(&self, table: &Table, rows: u64) {
        let mut state = lock(&self.state);
        let Some(progress) = state.of(table) else { return };
        progress.waiting_rows += rows as i64;
        if progress.due.is_none() {
            progress.due = Some(Instant::now() + GATHER);
            self.changed.notify_all();
        }
    }

    /// Waits for a table to be due. `None` once the store has closed.
    pub(super) fn next(&self) -> Option<Assignment> {
        let mut state = lock(&self.state);
        while !state.is_stopped {
            let now = Instant::now();
            let mut sleep = Duration::MAX;
            for progress in &mut state.tables {
                match progress.next_turn() {
                    Some(due) if due <= now => return Some(progress.assign(now)),
                    Some(due) => sleep = sleep.min(due - now),
                    None => {}
                }
            }
            state = self.changed.wait_timeout(state, sleep).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    /// Ends an assignment. A table that has failed is tried again later, and the others go on meanwhile.
    pub(super) fn report(&self, table: &Table, outcome: Result<Report, sql::Error>) {
        let mut state = lock(&self.state);
        let progress = state.of(table).expect("an assigned table is tracked");
        assert!(progress.is_under_way, "an assignment is reported once");
        progress.is_under_way = false;
        match outcome {
            Ok(report) => progress.succeed(report, Instant::now()),
            Err(error) => progress.fail(error, Instant::now()),
        }
        self.changed.notify_all();
    }

    /// Lets the forwarder go on for `timeout` while it succeeds, and then stops it.
    pub(super) fn finish(&self, timeout: Duration) {
        let is_moving = |state: &mut State| state.tables.iter().any(Progress::is_moving);
        let waited = self.changed.wait_timeout_while(lock(&self.state), timeout, is_moving);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.is_stopped = true;
        self.changed.notify_all();
    }
}
