//! The ledger as the business threads see it. Nothing here waits for SQL, except the methods that say that they block.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::actions::{Action, ActionId};
use super::campaigns::{self, EDIT_TIMEOUT};
use super::head::{Head, Revisions};
use super::history::Source;
use super::inbox::{Inbox, MAX_WAITING, MAX_WAITING_ACTIONS};
use super::notices::Record;
use super::snapshot::Snapshot;
use crate::bidder::auction::Reason;
use crate::bidder::budget::{Loss, Moment, UnixMs, Urgency, Wanted};
use crate::bidder::campaigns::{Book, Parts};
use crate::bidder::token::Signer;
use crate::bidder::{Error, Obstacle};
use crate::engine::{Abandoned, Promise, promise};
use crate::store::sql::{Connection, Database, Transaction};
use crate::sys::lock;
use crate::text::time;

/// Leases are drawn on for this long after a round began. So a pause, a lower budget or a new key binds every instance
/// within this time, and bidding stops when notices cannot be booked.
pub(super) const FRESH_FOR: Duration = Duration::from_secs(1);
/// How long the instance goes without a timely round before it says that it is not ready.
const OVERDUE_AFTER: Duration = Duration::from_secs(3);
/// How many losses that free nothing each round looks at, to learn whether wins follow them.
const WATCHED_LOSSES: usize = 64;

const HALTED: &str = "the ledger has lost commits, as after a failover to a standby that lagged, so spend may be too \
                      low; check the budgets against the exchanges' figures, then run `bidloop call ledger/resume`";

const REPORT_TIMEOUT: Duration = Duration::from_secs(600);

/// Numbers the snapshots of every ledger in this process.
static SNAPSHOTS: AtomicU64 = AtomicU64::new(1);

thread_local! {
    static SNAPSHOT: RefCell<Option<(u64, CachedSnapshot)>> = const { RefCell::new(None) };
}

/// The outer count is one thread's own, so a bid changes none that other threads share.
type CachedSnapshot = Arc<Arc<Snapshot>>;

pub struct Ledger {
    pub(super) database: Database,
    /// For the next call that blocks.
    idle: Mutex<Option<Connection>>,
    pub(super) inbox: Inbox,
    /// This instance signs with its own key, and accepts the others' too.
    pub signer: Signer,
    pub(super) keys: Mutex<Vec<Signer>>,
    snapshot: Mutex<Arc<Snapshot>>,
    snapshot_number: AtomicU64,
    published: Condvar,
    /// Held for each edit, so that this instance's edits do not make each other start over.
    editing: Mutex<()>,
    /// The file that is being applied. If the ledger then has just that, its book need not be built again.
    pub(super) spare_book: Mutex<Option<Arc<Book>>>,
    health: Mutex<Health>,
    /// The two atomics count milliseconds from here.
    origin: Instant,
    fresh_until_ms: AtomicI64,
    unix_origin_ms: AtomicI64,
}

#[derive(Default)]
pub(super) struct Health {
    /// The ledger's id, and the data folder's name in it, once it is open.
    pub opened: Option<Opened>,
    /// When the last round began that committed soon enough to bid on.
    pub heard: Option<Instant>,
    /// The revision of the campaigns that the last round found.
    pub latest_revision: i64,
    /// Why the last round failed, or the campaigns could not be read.
    pub trouble: Option<String>,
    /// Whether the last round that committed found that the ledger has lost commits.
    pub is_halted: bool,
    /// What Redis shows to be wrong.
    pub conflict: Option<String>,
    pub is_draining: bool,
    /// Whether the last round left any lease open for drawing.
    pub has_open_leases: bool,
}

#[derive(Clone)]
pub(super) struct Opened {
    pub ledger: String,
    pub instance: String,
}

impl Ledger {
    pub fn new(database: Database, file: Book, signer: Signer) -> Self {
        let snapshot = Snapshot::new(Arc::new(file), &HashSet::new(), Revisions::default(), None);
        Self {
            database,
            idle: Mutex::default(),
            inbox: Inbox::default(),
            signer,
            keys: Mutex::default(),
            snapshot: Mutex::new(Arc::new(snapshot)),
            snapshot_number: AtomicU64::new(SNAPSHOTS.fetch_add(1, Ordering::Relaxed)),
            published: Condvar::new(),
            editing: Mutex::default(),
            spare_book: Mutex::default(),
            health: Mutex::default(),
            origin: Instant::now(),
            fresh_until_ms: AtomicI64::new(0),
            unix_origin_ms: AtomicI64::new(time::now_ms()),
        }
    }

    /// The time. Its calendar follows the database's clock, so that all instances agree on the day.
    pub fn now(&self) -> Moment {
        let steady = Instant::now();
        Moment { steady, unix: UnixMs(self.unix_origin_ms.load(Ordering::Relaxed) + self.millis(steady)) }
    }

    pub(super) fn follow_clock(&self, unix: UnixMs, steady: Instant) {
        self.unix_origin_ms.store(unix.0 - self.millis(steady), Ordering::Relaxed);
    }

    fn millis(&self, instant: Instant) -> i64 {
        let elapsed = instant - self.origin;
        elapsed.as_secs() as i64 * 1000 + i64::from(elapsed.subsec_millis())
    }

    /// The campaigns in force.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        lock(&self.snapshot).clone()
    }

    /// [`Ledger::snapshot`] for a bid: it takes no lock unless the campaigns have changed.
    pub fn cached_snapshot(&self) -> CachedSnapshot {
        // Acquire pairs with the Release in `publish`: whoever sees a number then finds a snapshot at least that new.
        let number = self.snapshot_number.load(Ordering::Acquire);
        SNAPSHOT.with_borrow_mut(|cached| {
            cached.take_if(|(cached_number, _)| *cached_number != number);
            cached.get_or_insert_with(|| (number, Arc::new(self.snapshot()))).1.clone()
        })
    }

    pub(super) fn publish(&self, snapshot: Arc<Snapshot>) {
        *lock(&self.snapshot) = snapshot;
        self.snapshot_number.store(SNAPSHOTS.fetch_add(1, Ordering::Relaxed), Ordering::Release);
        self.published.notify_all();
    }

    /// Whether leases may be drawn on now, or only after the round that is under way; or else why not at all.
    pub fn may_draw(&self, now: Instant) -> Result<bool, Reason> {
        if self.is_fresh(now) { Ok(true) } else { self.obstacle().map_or(Ok(false), |(reason, _)| Err(reason)) }
    }

    pub fn is_fresh(&self, now: Instant) -> bool {
        self.millis(now) < self.fresh_until_ms.load(Ordering::Relaxed)
    }

    /// Why this instance cannot bid, if it cannot.
    pub fn obstacle(&self) -> Option<(Reason, String)> {
        let (obstacle, detail) = self.obstacles().into_iter().next()?;
        let reason = if obstacle == Obstacle::Draining { Reason::Draining } else { Reason::LedgerUnavailable };
        Some((reason, detail))
    }

    /// All that keeps this instance from drawing money.
    pub fn obstacles(&self) -> Vec<(Obstacle, String)> {
        let health = lock(&self.health);
        let mut obstacles = Vec::new();
        if health.is_draining {
            obstacles.push((Obstacle::Draining, "the instance is draining, and will stop".into()));
        }
        if let Some(conflict) = &health.conflict {
            obstacles.push((Obstacle::LedgerConflict, conflict.clone()));
        }
        if let Some(failure) = &health.trouble {
            obstacles.push((Obstacle::LedgerUnavailable, failure.clone()));
        } else if health.heard.is_none_or(|heard| heard.elapsed() > OVERDUE_AFTER) {
            obstacles.push((Obstacle::LedgerUnavailable, "the ledger is not answering within a second".into()));
        }
        if health.is_halted {
            obstacles.push((Obstacle::LedgerHalted, HALTED.into()));
        }
        obstacles
    }

    pub(super) fn change_health<T>(&self, change: impl FnOnce(&mut Health) -> T) -> T {
        let mut health = lock(&self.health);
        let result = change(&mut health);
        let is_well = health.trouble.is_none() && health.conflict.is_none() && !health.is_halted && !health.is_draining;
        let until_ms = health.heard.filter(|_| is_well).map_or(0, |heard| self.millis(heard + FRESH_FOR));
        self.fresh_until_ms.store(until_ms, Ordering::Relaxed);
        result
    }

    /// From now on no bid is made. Notices are still taken. Says whether it has been bidding lately.
    pub fn drain(&self) -> bool {
        self.change_health(|health| {
            health.is_draining = true;
            health.has_open_leases
        })
    }

    /// Passes on what a draw has asked for.
    pub fn ask(&self, wanted: Wanted, urgency: Urgency) {
        self.inbox.post(urgency == Urgency::Now, |mail| mail.wanted.push(wanted));
    }

    /// Completes when a round ends, which may be the one under way.
    pub fn round_end(&self) -> Promise<(), Abandoned> {
        let (resolver, ended) = promise();
        self.inbox.post(true, |mail| mail.bidders.push(resolver));
        ended
    }

    /// Succeeds once the notice is committed.
    pub fn record(&self, record: Record) -> Promise<(), Abandoned> {
        let (resolver, committed) = promise();
        self.inbox.post_awaited(|mail| {
            if mail.records.len() < MAX_WAITING {
                mail.records.push(record);
                mail.observers.push(resolver);
            }
        });
        committed
    }

    /// Succeeds once the click or the conversion is committed, now or earlier.
    pub fn record_action(&self, id: ActionId, action: Action) -> Promise<(), Abandoned> {
        let (resolver, committed) = promise();
        self.inbox.post_awaited(|mail| {
            // One click may be repeated without end, and each repeat waits too.
            if mail.actions.len() < MAX_WAITING_ACTIONS && mail.observers.len() < MAX_WAITING {
                mail.actions.entry(id).or_insert(action);
                mail.observers.push(resolver);
            }
        });
        committed
    }

    /// Leaves a loss for the next regular round. Of those that are not final, it takes only a sample.
    pub fn lose(&self, is_final: bool, loss: impl FnOnce() -> Loss) {
        self.inbox.post(false, |mail| {
            if mail.losses.len() < if is_final { MAX_WAITING } else { WATCHED_LOSSES } {
                mail.losses.push(loss());
            }
        });
    }

    /// What `open` finds in a token with the first key in force that signed it.
    pub fn verify<T>(&self, open: impl Fn(&Signer) -> Option<T>) -> Option<T> {
        open(&self.signer).or_else(|| lock(&self.keys).iter().find_map(open))
    }

    /// Whether it has heard from the ledger so lately that it knows every key that is signing.
    pub fn knows_all_keys(&self) -> bool {
        lock(&self.health).heard.is_some_and(|heard| heard.elapsed() < FRESH_FOR)
    }

    /// The campaigns in force, after a round that brings the ledger up to date with this instance. It blocks.
    pub fn current_snapshot(&self, wants_bid_counts: bool) -> Arc<Snapshot> {
        if self.obstacle().is_none() {
            self.catch_up(wants_bid_counts, OVERDUE_AFTER);
        }
        self.snapshot()
    }

    /// Waits for a round that begins after this call, and then until the campaigns that it found are in force.
    fn catch_up(&self, wants_bid_counts: bool, timeout: Duration) {
        let (resolver, committed) = promise();
        self.inbox.post(true, |mail| {
            mail.wants_bid_counts |= wants_bid_counts;
            mail.observers.push(resolver);
        });
        if committed.wait_timeout(timeout) == Some(Ok(())) {
            let latest = lock(&self.health).latest_revision;
            drop(
                self.published.wait_timeout_while(lock(&self.snapshot), timeout, |it| it.revisions.campaigns < latest),
            );
        }
    }

    /// Makes the next round the last.
    pub fn stop(&self) {
        self.drain();
        self.inbox.post(true, |mail| mail.is_last = true);
    }

    pub fn is_shared(&self) -> bool {
        self.database.is_postgres()
    }

    pub(super) fn opened(&self) -> Result<Opened, Error> {
        let health = lock(&self.health);
        health.opened.clone().ok_or_else(|| Error::Unavailable(health.trouble.clone().unwrap_or_default()))
    }

    /// Reads the ledger as of one moment. It blocks, and delays no round.
    pub fn read<T>(
        &self,
        timeout: Option<Duration>,
        work: impl FnOnce(&mut Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.with_connection(timeout.unwrap_or(REPORT_TIMEOUT), |connection| work(&mut connection.snapshot()?))
    }

    fn with_connection<T>(
        &self,
        timeout: Duration,
        work: impl FnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.opened()?;
        let mut connection = lock(&self.idle).take().unwrap_or_else(|| self.database.connection());
        connection.set_timeout(timeout);
        let result = work(&mut connection);
        *lock(&self.idle) = Some(connection);
        result
    }

    /// Changes the ledger under its lock. It blocks until this instance has followed the change.
    pub fn change<T>(&self, work: impl FnOnce(&mut Transaction, &mut Head) -> Result<T, Error>) -> Result<T, Error> {
        let result = self.with_connection(EDIT_TIMEOUT, |connection| Head::change(connection, work))?;
        self.catch_up(false, EDIT_TIMEOUT);
        Ok(result)
    }

    /// Like [`Ledger::change`], for a call that changes the campaigns.
    pub fn edit<T>(&self, change: impl FnMut(&mut Parts) -> Result<T, Error>) -> Result<T, Error> {
        self.edit_with(|connection| campaigns::edit(connection, Source::Call, change))
    }

    /// Applies a campaign file, by the rule of [`campaigns::apply_file`]. It blocks.
    pub fn apply_file(&self, file: Book, whole: bool) -> Result<(), Error> {
        let instance = self.opened()?.instance;
        let file = Arc::new(file);
        *lock(&self.spare_book) = Some(file.clone());
        let applied = self.edit_with(|connection| campaigns::apply_file(connection, &instance, &file, whole));
        *lock(&self.spare_book) = None;
        applied
    }

    fn edit_with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T, Error>) -> Result<T, Error> {
        let editing = lock(&self.editing);
        let result = self.with_connection(EDIT_TIMEOUT, work)?;
        drop(editing);
        self.catch_up(false, EDIT_TIMEOUT);
        Ok(result)
    }
}
