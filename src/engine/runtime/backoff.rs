//! How long to wait before trying again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// Delays that double up to a cap, with jitter so that many clients do not return together.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    /// Starts at `first` and never passes `longest`.
    pub(crate) fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    /// The delay after one more failure.
    pub(crate) fn delay(&mut self) -> Duration {
        let ceiling = self.next;
        self.next = (ceiling * 2).min(self.longest);
        ceiling / 1024 * (512 + random() as u32 % 512)
    }

    /// Call after a success.
    pub(crate) fn reset(&mut self) {
        self.next = self.first;
    }
}

/// A random number, good for jitter and ids but not for secrets.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}
