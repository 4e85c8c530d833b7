//! What the submitting threads share with the batcher's thread.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::{Config, Error, Item};
use crate::engine::{Bell, Mailbox, Priority, Promise, QUEUE_DEPTH_HELP, Resolver, metrics, promise};

pub(super) type Entry<T> = (T, Resolver<(), Error>);

struct Lane<T> {
    mailbox: Mailbox<Entry<T>>,
    bytes: AtomicUsize,
}

pub(super) struct Queue<T> {
    /// The urgent lane, then the normal one.
    lanes: [Lane<T>; 2],
    most_bytes: usize,
    bell: Arc<Bell>,
    woken: AtomicBool,
    closed_at: OnceLock<Instant>,
    ended: AtomicBool,
}

impl<T: Item> Queue<T> {
    pub(super) fn new(config: &Config) -> Arc<Self> {
        let bell = Bell::for_thread();
        let lane = |()| Lane { mailbox: Mailbox::new(config.queue_items.max(1), bell.clone()), bytes: 0.into() };
        let queue = Arc::new(Self {
            lanes: [(); 2].map(lane),
            most_bytes: config.queue_bytes,
            bell,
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
        let (bytes, most) = (item.bytes(), self.most_bytes);
        if bytes > most {
            let reason =
                format!("{bytes} bytes in one write are more than the queue's {most}; send fewer rows at once");
            return Err(Error::Rejected(reason));
        }
        if self.closed_at().is_some() {
            return Err(Error::Closed);
        }
        let lane = &self.lanes[usize::from(item.priority() != Priority::Urgent)];
        let (resolver, written) = promise();
        if lane.bytes.fetch_add(bytes, Relaxed) + bytes > most || lane.mailbox.post((item, resolver)).is_err() {
            lane.bytes.fetch_sub(bytes, Relaxed);
            return Err(Error::Full);
        }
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
            let entry = lane.mailbox.take()?;
            lane.bytes.fetch_sub(entry.0.bytes(), Relaxed);
            Some(entry)
        })
    }

    pub(super) fn len(&self) -> usize {
        self.lanes.iter().map(|lane| lane.mailbox.len()).sum()
    }

    /// Sleeps until there is an item, a wake, a close or the deadline.
    pub(super) fn wait(&self, deadline: Option<Instant>) {
        self.bell.park(deadline, || self.len() > 0 || self.woken.load(Relaxed) || self.closed_at().is_some());
        // A swap, so that the upkeep which follows sees what the waker did.
        self.woken.swap(false, SeqCst);
    }

    pub(super) fn wake(&self) {
        self.woken.store(true, SeqCst);
        self.bell.ring();
    }

    pub(super) fn close(&self) {
        self.closed_at.get_or_init(Instant::now);
        self.bell.ring();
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
