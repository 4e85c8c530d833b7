//! What the submitting threads share with the batcher's thread.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_queue::SegQueue;

use super::{Config, Error, Item};
use crate::engine::runtime::Notifier;
use crate::engine::{Priority, Promise, Resolver, promise};
use crate::telemetry::{QUEUE_DEPTH_HELP, metrics};

pub(super) type Entry<T> = (T, Resolver<(), Error>);

struct Lane<T> {
    /// The counts bound it. Unlike a mailbox, it takes memory only for what is waiting.
    entries: SegQueue<Entry<T>>,
    items: AtomicUsize,
    bytes: AtomicUsize,
}

impl<T> Lane<T> {
    fn release(&self, bytes: usize) {
        self.items.fetch_sub(1, Relaxed);
        self.bytes.fetch_sub(bytes, Relaxed);
    }
}

pub(super) struct Queue<T> {
    /// The urgent lane, then the normal one.
    lanes: [Lane<T>; 2],
    max_items: usize,
    max_bytes: usize,
    notifier: Arc<Notifier>,
    woken: AtomicBool,
    closed_at: OnceLock<Instant>,
    ended: AtomicBool,
}

impl<T: Item> Queue<T> {
    pub(super) fn new(config: &Config) -> Arc<Self> {
        let lane = |()| Lane { entries: SegQueue::new(), items: 0.into(), bytes: 0.into() };
        let queue = Arc::new(Self {
            lanes: [(); 2].map(lane),
            max_items: config.queue_items.max(1),
            max_bytes: config.queue_bytes,
            notifier: Notifier::for_thread(),
            woken: false.into(),
            closed_at: OnceLock::new(),
            ended: false.into(),
        });
        metrics::gauge("bidloop_queue_depth", QUEUE_DEPTH_HELP, &[("queue", "batch")], &queue, |queue| {
            queue.len() as f64
        });
        queue
    }

    pub(super) fn push(&self, item: T) -> Result<Promise<(), Error>, Error> {
        let (bytes, most) = (item.bytes(), self.max_bytes);
        if bytes > most {
            let reason =
                format!("{bytes} bytes in one write are more than the queue's {most}; send fewer rows at once");
            return Err(Error::Rejected(reason));
        }
        if self.closed_at().is_some() {
            return Err(Error::Closed);
        }
        let lane = &self.lanes[usize::from(item.priority() != Priority::Urgent)];
        let (items_before, bytes_before) = (lane.items.fetch_add(1, Relaxed), lane.bytes.fetch_add(bytes, Relaxed));
        if items_before >= self.max_items || bytes_before + bytes > most {
            lane.release(bytes);
            return Err(Error::Full);
        }
        let (resolver, written) = promise();
        lane.entries.push((item, resolver));
        self.notifier.notify();
        // Pairs with the fence in `end`: either its drain sees our item, or we see its flag.
        // Otherwise an item pushed as the thread ends would never be answered.
        fence(SeqCst);
        if self.ended.load(Relaxed) {
            self.end();
        }
        Ok(written)
    }

    pub(super) fn pop(&self) -> Option<Entry<T>> {
        self.lanes.iter().find_map(|lane| {
            let entry = lane.entries.pop()?;
            lane.release(entry.0.bytes());
            Some(entry)
        })
    }

    pub(super) fn len(&self) -> usize {
        self.lanes.iter().map(|lane| lane.entries.len()).sum()
    }

    /// Sleeps until there is an item, a wake, a close or the deadline.
    pub(super) fn wait(&self, deadline: Option<Instant>) {
        self.notifier.park(deadline, || self.len() > 0 || self.woken.load(Relaxed) || self.closed_at().is_some());
        // A swap, so that the upkeep which follows sees what the waker did.
        self.woken.swap(false, SeqCst);
    }

    pub(super) fn wake(&self) {
        self.woken.store(true, SeqCst);
        self.notifier.notify();
    }

    pub(super) fn close(&self) {
        self.closed_at.get_or_init(Instant::now);
        self.notifier.notify();
    }

    pub(super) fn closed_at(&self) -> Option<Instant> {
        self.closed_at.get().copied()
    }

    /// Answers whatever is left with [`Error::Closed`].
    pub(super) fn end(&self) {
        self.ended.store(true, Relaxed);
        fence(SeqCst);
        while self.pop().is_some() {}
    }
}
