//! The way from the submitting threads to the batcher's: a channel for each priority, bounded in items and bytes.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::config::Config;
use super::error::Error;
use super::sink::Item;
use crate::engine::runtime::{Notifier, Receiver, Sender, channel};
use crate::engine::{Priority, Promise, Resolver, promise};
use crate::telemetry::{QUEUE_DEPTH_HELP, metrics};

pub(super) struct Entry<T> {
    pub item: T,
    pub caller: Resolver<(), Error>,
    /// As counted when it was queued.
    pub bytes: usize,
}

/// The side that all threads share.
pub(super) struct Queue<T> {
    urgent: Inlet<T>,
    normal: Inlet<T>,
    max_items: usize,
    max_bytes: usize,
    notifier: Arc<Notifier>,
    is_woken: AtomicBool,
    closed_at: OnceLock<Instant>,
}

/// The senders do the counting, because they must be refused even while the receiver is stuck in a write.
struct Inlet<T> {
    sender: Sender<Entry<T>>,
    items: AtomicUsize,
    bytes: AtomicUsize,
}

/// The batcher's side. Dropping it answers whatever is left, or still arrives, with [`Error::Closed`].
pub(super) struct Outlet<T> {
    queue: Arc<Queue<T>>,
    urgent: Inbox<T>,
    normal: Inbox<T>,
}

struct Inbox<T> {
    receiver: Receiver<Entry<T>>,
    received: VecDeque<Entry<T>>,
}

fn connect<T>(capacity: usize, notifier: &Arc<Notifier>) -> (Inlet<T>, Inbox<T>) {
    let (sender, receiver) = channel(capacity, notifier.clone());
    let inlet = Inlet { sender, items: AtomicUsize::new(0), bytes: AtomicUsize::new(0) };
    (inlet, Inbox { receiver, received: VecDeque::new() })
}

impl<T: Item> Queue<T> {
    pub(super) fn new(config: &Config) -> (Arc<Self>, Outlet<T>) {
        let notifier = Notifier::for_thread();
        let max_items = config.queue_items.max(1);
        let (urgent, urgent_inbox) = connect(max_items, &notifier);
        let (normal, normal_inbox) = connect(max_items, &notifier);
        let queue = Arc::new(Self {
            urgent,
            normal,
            max_items,
            max_bytes: config.queue_bytes,
            notifier,
            is_woken: AtomicBool::new(false),
            closed_at: OnceLock::new(),
        });
        metrics::gauge("bidloop_queue_depth", QUEUE_DEPTH_HELP, &[("queue", "batch")], &queue, |queue| {
            (queue.urgent.items.load(Relaxed) + queue.normal.items.load(Relaxed)) as f64
        });
        (queue.clone(), Outlet { queue, urgent: urgent_inbox, normal: normal_inbox })
    }

    pub(super) fn push(&self, item: T) -> Result<Promise<(), Error>, Error> {
        let bytes = item.bytes();
        if bytes > self.max_bytes {
            return Err(Error::Rejected(format!(
                "{bytes} bytes in one write are more than the queue's {}; send fewer rows at once",
                self.max_bytes
            )));
        }
        if self.closed_at.get().is_some() {
            return Err(Error::Closed);
        }
        let inlet = if item.priority() == Priority::Urgent { &self.urgent } else { &self.normal };
        let items_before = inlet.items.fetch_add(1, Relaxed);
        let bytes_before = inlet.bytes.fetch_add(bytes, Relaxed);
        if items_before >= self.max_items || bytes_before + bytes > self.max_bytes {
            inlet.release(bytes);
            return Err(Error::Full);
        }
        let (caller, written) = promise();
        // The count has kept the channel from filling, so it refuses only once the batcher has gone.
        if inlet.sender.send_in_order(Entry { item, caller, bytes }).is_err() {
            inlet.release(bytes);
            return Err(Error::Closed);
        }
        Ok(written)
    }

    pub(super) fn wake(&self) {
        // Release pairs with the swap in `wait`, so that the upkeep which follows sees what we did before.
        self.is_woken.store(true, Release);
        self.notifier.notify();
    }

    pub(super) fn close(&self) {
        self.closed_at.get_or_init(Instant::now);
        self.notifier.notify();
    }
}

impl<T> Inlet<T> {
    fn release(&self, bytes: usize) {
        let items_before = self.items.fetch_sub(1, Relaxed);
        let bytes_before = self.bytes.fetch_sub(bytes, Relaxed);
        assert!(items_before >= 1 && bytes_before >= bytes, "an item left the queue that was never counted");
    }
}

impl<T> Outlet<T> {
    /// The oldest urgent entry, or else the oldest of the others.
    pub(super) fn pop(&mut self) -> Option<Entry<T>> {
        self.urgent.pop(&self.queue.urgent).or_else(|| self.normal.pop(&self.queue.normal))
    }

    /// Whether no entry is queued or on its way. A sender may be adding to a channel that looks empty.
    pub(super) fn is_drained(&self) -> bool {
        self.queue.urgent.items.load(Relaxed) == 0 && self.queue.normal.items.load(Relaxed) == 0
    }

    /// Sleeps until there is an entry, a wake, a close or the deadline.
    pub(super) fn wait(&self, deadline: Option<Instant>) {
        let has_entry = || !self.urgent.is_empty() || !self.normal.is_empty();
        let has_work = || has_entry() || self.queue.is_woken.load(Relaxed) || self.closed_at().is_some();
        self.queue.notifier.park(deadline, has_work);
        self.queue.is_woken.swap(false, AcqRel);
    }

    pub(super) fn closed_at(&self) -> Option<Instant> {
        self.queue.closed_at.get().copied()
    }
}

impl<T> Inbox<T> {
    fn pop(&mut self, inlet: &Inlet<T>) -> Option<Entry<T>> {
        if self.received.is_empty() {
            self.receiver.receive(&mut self.received);
        }
        let entry = self.received.pop_front()?;
        inlet.release(entry.bytes);
        Some(entry)
    }

    fn is_empty(&self) -> bool {
        self.received.is_empty() && self.receiver.is_empty()
    }
}
