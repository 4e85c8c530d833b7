//! The arrow between two threads: a bounded lock-free queue and the receiver's notifier.

use std::sync::Arc;

use crossbeam_queue::ArrayQueue;

use super::Notifier;

/// Any thread may post; the thread that owns the notifier takes.
pub struct Mailbox<T> {
    queue: ArrayQueue<T>,
    notifier: Arc<Notifier>,
}

impl<T> Mailbox<T> {
    /// All of `capacity` is allocated at once. Several mailboxes may share a notifier.
    pub fn new(capacity: usize, notifier: Arc<Notifier>) -> Self {
        Self { queue: ArrayQueue::new(capacity), notifier }
    }

    /// Never blocks: a full mailbox hands the message back.
    pub fn post(&self, message: T) -> Result<(), T> {
        self.queue.push(message)?;
        self.notifier.notify();
        Ok(())
    }

    /// The oldest message.
    pub fn take(&self) -> Option<T> {
        self.queue.pop()
    }

    /// How many messages are waiting.
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Whether none is.
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whether a post would fail.
    pub fn is_full(&self) -> bool {
        self.queue.is_full()
    }

    /// The receiver's notifier.
    pub fn notifier(&self) -> &Arc<Notifier> {
        &self.notifier
    }
}
