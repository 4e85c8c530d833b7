//! The scheduling policy: when a thread waits, and how. No rule here is needed for correctness.
//!
//! A request crosses between threads four times, and waking a thread costs more than most handlers do. Each rule
//! below lets more requests share a wake-up, or spares one. Each is decided from what one worker sees, so it means
//! the same on any number of cores.
//!
//! A rule's worth was measured on two cores, by the yardstick of `docs/performance.md`, against a build without it.
//! The helpers' worth is instead that of two cores against one, in the engine's benchmark.
//!
//! | Rule | Where | Worth |
//! |---|---|---|
//! | Short turns | [`EVENTS_PER_TURN`] | 22% less CPU than turns of 1,024, at 4,096 connections |
//! | Gathering | [`Pacer`] | Half the CPU at a steady 20,000 bids a second |
//! | Spin-waiting | [`Pacer`], [`SpinWait`] | 2.3 times the rate of one client that waits for each reply |
//! | One yield before a sleep | [`SpinWait`] | 9% less CPU at 4,096 connections, and up to 2% at 256 |
//! | No such yield while gathering | [`SpinWait`] | 4% less CPU at a steady 20,000 bids a second |
//! | No preemption by socket threads | [`become_socket_thread`] | A third less CPU at a steady 20,000 bids a second |
//! | Helpers for a thread that is behind | [`helpers_needed`] | 1.8 times the rate of a handler that computes |
//! | Shared writes for pipelined replies | [`MAX_REPLY_HOLD`] | 2.7 times the rate of clients that pipeline |

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys;

/// Short turns let the next thread start on one batch while this thread reads the next.
pub(crate) const EVENTS_PER_TURN: usize = 64;

/// The longest that a reply waits to share a write with those of the requests pipelined behind it.
pub(crate) const MAX_REPLY_HOLD: Duration = Duration::from_millis(5);

/// How often the balancer looks for a business thread that has fallen behind.
pub(super) const BALANCE_INTERVAL: Duration = Duration::from_millis(1);

/// How many idle threads to call to one that is behind: enough to clear what is waiting in one more interval.
/// A thread that is stuck has started nothing, so each of its waiting tasks gets a helper.
pub(super) fn helpers_needed(waiting: usize, started_in_interval: usize) -> usize {
    waiting.div_ceil(started_in_interval.max(1))
}

/// A business thread notifies at its first result. If the woken thread took the core then, batches would never form.
///
/// Business threads keep the ordinary policy, so that nothing which a handler starts inherits this one.
pub(super) fn become_socket_thread() {
    sys::run_in_batches();
}

/// Clients are watched for at least this long before the pace changes.
const MIN_PERIOD: Duration = Duration::from_millis(20);
/// Gathering may take up at most one part in this many of the time between a client's requests.
const GATHER_SHARE: u32 = 4;
/// Among more clients than this, one's wait overlaps another's work, and spinning would only burn CPU.
const MAX_CLIENTS_TO_SPIN: u32 = 32;
/// A client that sends this often is taken to be waiting for each reply.
const MAX_GAP_TO_SPIN: Duration = Duration::from_micros(500);

/// What suits a worker's clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// Delay limits their rate, so threads stay awake for a moment after work.
    Spin,
    /// Threads yield once when they have no work, and then sleep.
    Plain,
    /// They will not notice a short delay, so the worker reads only now and then. Replies still leave at once.
    Gather,
}

/// Chooses one worker's [`Pace`] for each period, from the requests of the period before.
pub(crate) struct Pacer {
    gather: Duration,
    pace: Pace,
    gathers_until: Option<Instant>,
    period: Period,
    period_start: Instant,
    requests: u32,
    /// The connections that have sent those requests.
    clients: u32,
}

/// Names a period. A connection keeps the last in which it sent a request, so that it is counted once in each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Period(u32);

/// The latest verdict of any worker, for the threads that see no clients. It is written only when it changes.
static LATEST_PACE: AtomicU8 = AtomicU8::new(Pace::Spin as u8);

impl Pace {
    fn latest() -> Self {
        [Self::Spin, Self::Plain, Self::Gather][usize::from(LATEST_PACE.load(Relaxed))]
    }
}

impl Pacer {
    /// `gather` is the longest that requests may collect. Zero turns gathering off.
    pub(crate) fn new(gather: Duration, now: Instant) -> Self {
        Self {
            gather,
            pace: Pace::Plain,
            gathers_until: None,
            period: Period(1),
            period_start: now,
            requests: 0,
            clients: 0,
        }
    }

    /// Counts the requests that one connection has brought in this turn.
    pub(crate) fn count(&mut self, requests: u32, last_active: &mut Period) {
        self.requests = self.requests.saturating_add(requests);
        if requests > 0 && *last_active != self.period {
            *last_active = self.period;
            self.clients += 1;
        }
    }

    /// Until when the worker should leave its sockets unread.
    pub(crate) fn gathers_until(&self) -> Option<Instant> {
        self.gathers_until
    }

    /// Call after each look at the sockets, with the number of events that it gave.
    pub(crate) fn note_poll(&mut self, events: usize, open_connections: usize, now: Instant) {
        let elapsed = now - self.period_start;
        // A period must be long enough to show a gap that allows gathering.
        if elapsed >= MIN_PERIOD.max(self.gather * GATHER_SHARE * 4) {
            self.pace = self.choose_pace(elapsed, open_connections);
            self.start_period(now);
        }
        // After a full turn more events are waiting, and after an empty one the next request should wake us.
        let should_gather = self.pace == Pace::Gather && (1..EVENTS_PER_TURN).contains(&events);
        self.gathers_until = should_gather.then(|| now + self.gather);
    }

    fn choose_pace(&self, elapsed: Duration, open_connections: usize) -> Pace {
        if self.requests == 0 {
            return Pace::Plain;
        }
        // A client that opens a connection for each request is still one client.
        let clients = self.clients.min(u32::try_from(open_connections).unwrap_or(u32::MAX)).max(1);
        let between_requests = elapsed / self.requests;
        let between_one_clients_requests = between_requests * clients;
        if clients <= MAX_CLIENTS_TO_SPIN && between_one_clients_requests <= MAX_GAP_TO_SPIN {
            return Pace::Spin;
        }
        let would_share_a_turn = between_requests * 2 <= self.gather;
        let would_overfill_a_turn = between_requests * EVENTS_PER_TURN as u32 <= self.gather;
        let would_slow_clients = between_one_clients_requests < self.gather * GATHER_SHARE;
        if would_share_a_turn && !would_overfill_a_turn && !would_slow_clients { Pace::Gather } else { Pace::Plain }
    }

    fn start_period(&mut self, now: Instant) {
        if self.requests > 0 && Pace::latest() != self.pace {
            LATEST_PACE.store(self.pace as u8, Relaxed);
        }
        self.period = Period(self.period.0.wrapping_add(1));
        self.period_start = now;
        self.requests = 0;
        self.clients = 0;
    }
}

const MAX_SPIN: Duration = Duration::from_micros(100);
/// After this many spins in a row that found nothing, a thread stops spinning until a wait is short again.
const MAX_FRUITLESS_SPINS: u8 = 4;

/// One thread's way of waiting, and its memory of how long it has had to.
#[derive(Default)]
pub(crate) struct SpinWait {
    spins_left: u8,
}

/// A thread that is out of work.
pub(crate) trait Idle {
    /// Looks for work without waiting.
    fn finds_work(&mut self) -> bool;
    /// Sleeps until there is some.
    fn sleep(&mut self);
}

impl SpinWait {
    /// Returns when `idle` has found work or has slept. Spinning is yielding, which leaves the core to others.
    pub(crate) fn wait(&mut self, idle: &mut impl Idle) {
        match Pace::latest() {
            Pace::Spin => self.spin_and_sleep(idle),
            Pace::Plain => {
                // Whoever shares the core often brings a batch, and then nobody has to be woken.
                thread::yield_now();
                if !idle.finds_work() {
                    idle.sleep();
                }
            }
            // The next batch is a whole pause away, so a yield would only switch threads twice more.
            Pace::Gather => idle.sleep(),
        }
    }

    fn spin_and_sleep(&mut self, idle: &mut impl Idle) {
        let start = Instant::now();
        while self.spins_left > 0 && start.elapsed() < MAX_SPIN {
            thread::yield_now();
            if idle.finds_work() {
                self.spins_left = MAX_FRUITLESS_SPINS;
                return;
            }
        }
        idle.sleep();
        // Doubled, since a wait among sleeping threads is longer than it would be among spinning ones.
        if start.elapsed() < 2 * MAX_SPIN {
            self.spins_left = MAX_FRUITLESS_SPINS;
        } else {
            self.spins_left = self.spins_left.saturating_sub(1);
        }
    }
}
