//! Staying awake for a moment after work, when more is likely to follow.
//!
//! At low load a request crosses four threads, and waking each from sleep costs more than the work.
//! So a thread whose recent waits were short yields in a loop before it sleeps. Yielding leaves the
//! core to anyone who needs it, and a thread whose waits are long does not linger at all.

use std::thread;
use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_micros(100);

/// One thread's memory of how long it has had to wait.
#[derive(Default)]
pub(super) struct Linger {
    /// Waits that may yet run long before lingering stops.
    credit: u8,
}

impl Linger {
    /// Yields until `found`, or gives up and calls `sleep`.
    pub(super) fn wait<S>(&mut self, state: &mut S, found: impl Fn(&mut S) -> bool, sleep: impl FnOnce(&mut S)) {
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
        self.credit = if start.elapsed() < 4 * LONGEST { 4 } else { self.credit.saturating_sub(1) };
    }
}
