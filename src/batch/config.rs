//! A batcher's settings.

use std::time::Duration;

/// When a batch leaves, and how much may wait.
#[derive(Clone, Debug)]
pub struct Config {
    /// A batch leaves once it has this many rows,
    pub batch_rows: usize,
    /// or this many bytes,
    pub batch_bytes: usize,
    /// or the queue is empty and its first item has waited this long.
    pub delay: Duration,
    /// The most items in the queue.
    pub queue_items: usize,
    /// The most bytes in the queue.
    pub queue_bytes: usize,
    /// How long [`Batcher::close`](super::Batcher::close) goes on retrying a sink that fails.
    pub close_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            batch_rows: 10_000,
            batch_bytes: 4 << 20,
            delay: Duration::ZERO,
            queue_items: 16_384,
            queue_bytes: 64 << 20,
            close_timeout: Duration::from_secs(5),
        }
    }
}
