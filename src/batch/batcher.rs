//! The handle through which any thread submits items.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::config::Config;
use super::error::Error;
use super::flusher::Flusher;
use super::queue::Queue;
use super::sink::{Item, Sink};
use crate::engine::Promise;
use crate::engine::runtime::{end_turn, spawn_core};
use crate::sys::lock;

/// The submitting side, which threads may share. Dropping it closes it.
pub struct Batcher<T: Item> {
    queue: Arc<Queue<T>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl<T: Item> Batcher<T> {
    /// Starts the thread that owns `sink`.
    pub fn start(config: Config, sink: impl Sink<T> + Send + 'static) -> io::Result<Self> {
        let (queue, outlet) = Queue::new(&config);
        let flusher = Flusher::new(config, outlet, sink);
        let thread = spawn_core("batcher", move || flusher.run())?;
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
        let Some(flusher) = lock(&self.thread).take() else { return };
        if flusher.thread().id() != thread::current().id() {
            // This thread may be deferring its wake-ups, and the flusher must hear of the close before we wait.
            end_turn();
            let _ = flusher.join();
        }
    }
}

impl<T: Item> Drop for Batcher<T> {
    fn drop(&mut self) {
        self.close();
    }
}
