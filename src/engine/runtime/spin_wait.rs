//! Staying awake for a moment after work, when more is likely to follow.
//!
//! A request crosses between threads four times, and waking each from sleep costs more than the work.
//! With few connections, that delay is what limits the rate. So a thread whose recent waits were short
//! yields in a loop before it sleeps, which leaves the core to anyone who needs it. With many
//! connections the delays overlap, and lingering would only burn CPU.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_micros(100);
const FEW_CONNECTIONS: usize = 32;

static IS_CROWDED: AtomicBool = AtomicBool::new(false);

/// Tells every thread how many connections are open.
pub(crate) fn count_connections(open: usize) {
    // Read first, so that the cores can share the cache line.
    if IS_CROWDED.load(Relaxed) != (open > FEW_CONNECTIONS) {
        IS_CROWDED.store(open > FEW_CONNECTIONS, Relaxed);
    }
}

/// One thread's memory of how long it has had to wait.
#[derive(Default)]
pub(crate) struct SpinWait {
    /// Waits that may yet run long before lingering stops.
    credit: u8,
}

impl SpinWait {
    /// Yields until `found`, or gives up and calls `sleep`.
    pub(crate) fn wait<S>(&mut self, state: &mut S, found: impl Fn(&mut S) -> bool, sleep: impl FnOnce(&mut S)) {
        if IS_CROWDED.load(Relaxed) {
            // One yield still pays: whoever shares the core often brings a batch, with no wake-up.
            thread::yield_now();
            if !found(state) {
                sleep(state);
            }
            return;
        }
        let start = Instant::now();
        while self.credit > 0 && start.elapsed() < LONGEST {
            thread::yield_now();
            if found(state) {
                self.credit = 4;
                return;
            }
        }
        sleep(state);
        // A wait measured across sleeping threads is longer than it would be among lingering ones.
        self.credit = if start.elapsed() < 2 * LONGEST { 4 } else { self.credit.saturating_sub(1) };
    }
}
