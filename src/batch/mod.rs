//! Write-behind: many callers' rows become few large writes.
//!
//! ```text
//! any thread ── submit ──► bounded queue ──► the batcher's thread ──► Sink::write(batch)
//!      ▲                                              │
//!      └───────────── promise, once written ──────────┘
//! ```
//!
//! One thread owns the [`Sink`]. It takes whatever has queued up while the last write was under way, so
//! batches grow with load and a lone row leaves at once.

pub(crate) mod delivery;
mod error;
mod flusher;
mod queue;

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use error::{Error, Failure};
use queue::Queue;

use crate::engine::runtime::spawn_stage;
use crate::engine::{Priority, Promise};
use crate::sys::lock;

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
    /// logged, and returned to its caller as [`Error::Rejected`].
    fn set_aside(&mut self, _item: &T, _error: &str) -> Result<(), Failure> {
        Ok(())
    }

    /// Does a short piece of housekeeping, and says when more is due. It also runs after each write
    /// and each [`Batcher::wake`].
    fn upkeep(&mut self) -> Option<Instant> {
        None
    }
}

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
    /// How long [`Batcher::close`] goes on retrying a sink that fails.
    pub patience: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            batch_rows: 10_000,
            batch_bytes: 4 << 20,
            delay: Duration::ZERO,
            queue_items: 16_384,
            queue_bytes: 64 << 20,
            patience: Duration::from_secs(5),
        }
    }
}

/// The submitting side, which threads may share. Dropping it closes it.
pub struct Batcher<T: Item> {
    queue: Arc<Queue<T>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl<T: Item> Batcher<T> {
    /// Starts the thread that owns `sink`.
    pub fn start(config: Config, sink: impl Sink<T> + Send + 'static) -> io::Result<Self> {
        let queue = Queue::new(&config);
        let flushed = queue.clone();
        let thread = spawn_stage("batcher", move || flusher::run(&flushed, &config, sink))?;
        Ok(Self { queue, thread: Mutex::new(Some(thread)) })
    }

    /// Never blocks. Await the promise to know that the item is stored, or drop it: the item is written either way.
    pub fn submit(&self, item: T) -> Promise<(), Error> {
        self.try_submit(item).unwrap_or_else(|error| Promise::ready(Err(error)))
    }

    /// Like [`Batcher::submit`], but a caller that will drop the promise still learns of a full queue.
    pub fn try_submit(&self, item: T) -> Result<Promise<(), Error>, Error> {
        self.queue.push(item)
    }

    /// Makes [`Sink::upkeep`] run soon.
    pub fn wake(&self) {
        self.queue.wake();
    }

    /// Refuses new items, writes all that are queued, and drops the sink.
    pub fn close(&self) {
        self.queue.close();
        // A promise's callback may drop the last handle, and no thread can wait for itself.
        let thread = lock(&self.thread).take();
        if let Some(thread) = thread.filter(|thread| thread.thread().id() != thread::current().id()) {
            crate::engine::runtime::end_turn();
            drop(thread.join());
        }
    }
}

impl<T: Item> Drop for Batcher<T> {
    fn drop(&mut self) {
        self.close();
    }
}
