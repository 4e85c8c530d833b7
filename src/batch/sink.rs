//! What a user of the batcher implements.

use std::time::Instant;

use super::error::Failure;
use crate::engine::Priority;

/// What one caller submits. It is never split between two writes.
pub trait Item: Send + 'static {
    /// Its size, for the limits on a batch and on the queue.
    fn bytes(&self) -> usize;

    /// How many rows it holds. An item of none, such as a command to the sink, makes its batch leave at once.
    fn rows(&self) -> usize {
        1
    }

    /// Urgent items have a queue of their own, which is served first. Order is kept within each queue.
    fn priority(&self) -> Priority {
        Priority::Normal
    }
}

/// Where batches go. Its methods may block.
pub trait Sink<T> {
    /// Stores all of `items` durably, or none. If a write can fail after taking effect, it must be safe to repeat.
    fn write(&mut self, items: &[T]) -> Result<(), Failure>;

    /// Keeps an item that fails even when written alone, for a person to look at. By default it is only
    /// logged, and returned to its caller as [`Error::Rejected`](super::Error::Rejected).
    fn set_aside(&mut self, _item: &T, _error: &str) -> Result<(), Failure> {
        Ok(())
    }

    /// Does a short piece of housekeeping, and says when more is due. It also runs after each write
    /// and each [`Batcher::wake`](super::Batcher::wake).
    fn upkeep(&mut self) -> Option<Instant> {
        None
    }
}
