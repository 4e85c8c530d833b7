//! Time, which is passed in so that a simulation can run a day in a second.
//!
//! Instances agree on Redis's clock. Each follows it as an offset from a steady clock of its own, so a
//! machine whose wall clock is wrong, or is corrected, disturbs nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use crate::text::time;

/// Where an instance gets the time from, in milliseconds.
pub trait Clock: Send + Sync + 'static {
    /// Time since some moment in the past. It never jumps.
    fn steady_ms(&self) -> i64;

    /// What this machine takes to be Unix time. It is used only until Redis has answered.
    fn wall_ms(&self) -> i64;

    /// Unix time for Redis to use instead of its own.
    fn redis_ms(&self) -> Option<i64> {
        None
    }
}

/// The real clocks, with the steady one counting from this instant.
impl Clock for Instant {
    fn steady_ms(&self) -> i64 {
        let elapsed = self.elapsed();
        elapsed.as_secs() as i64 * 1000 + i64::from(elapsed.subsec_millis())
    }

    fn wall_ms(&self) -> i64 {
        time::now_ms()
    }
}

/// One moment, on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub(super) steady_ms: i64,
    /// Unix milliseconds on Redis's clock. It is never ahead, and behind by at most a round trip.
    pub unix_ms: i64,
}

pub(super) struct FleetClock {
    pub(super) source: Arc<dyn Clock>,
    offset_ms: AtomicI64,
}

impl FleetClock {
    /// `skew_ms` is how far Redis's clock was last seen to be ahead of the wall clock.
    pub(super) fn new(source: Arc<dyn Clock>, skew_ms: i64) -> Self {
        Self { offset_ms: AtomicI64::new(source.wall_ms() + skew_ms - source.steady_ms()), source }
    }

    pub(super) fn now(&self) -> Moment {
        let steady_ms = self.source.steady_ms();
        Moment { steady_ms, unix_ms: steady_ms + self.offset_ms.load(Relaxed) }
    }

    /// Takes the time that Redis has just stated, and returns the skew.
    pub(super) fn follow(&self, redis_ms: i64) -> i64 {
        self.offset_ms.store(redis_ms - self.source.steady_ms(), Relaxed);
        redis_ms - self.source.wall_ms()
    }
}
