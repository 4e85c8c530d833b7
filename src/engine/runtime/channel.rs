//! The arrow between threads: a bounded lock-free queue of batches, and the receiver's notifier.
//!
//! Each of the engine's threads sends in a *lane* of its own, so senders do not write to each other's cache
//! lines. A lane holds one open batch. The sender adds to it, and the receiver takes it whole. Only the first
//! message of a batch touches what all senders share: it puts the lane in the `ready` queue, and notifies.
//!
//! ```text
//! thread A ─► lane [a1 a2 a3] ─┐
//! thread B ─► lane []          ├─ ready: A, C ─► receiver
//! thread C ─► lane [c1]       ─┘
//! ```
//!
//! One thread's messages arrive in the order sent. Different threads' messages have no order.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};

use super::notifier::Notifier;
use super::sync::{ArrayQueue, AtomicBool, AtomicBox, AtomicUsize, Mutex, fence, lock, thread_local};

const LANES: usize = 256;
/// The lane of every thread that has none of its own, such as a user's. Those threads take turns under a lock.
const COMMON_LANE: usize = 0;
/// A batch that a burst has grown past this is not kept for reuse.
const MAX_SPARE_MESSAGES: usize = 4096;

/// Makes a channel to the thread that sleeps on `notifier`. Several channels may share a notifier.
///
/// Each lane holds up to `capacity` messages, and takes memory only for those that are waiting.
pub(crate) fn channel<T>(capacity: usize, notifier: Arc<Notifier>) -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(Shared {
        lanes: (0..LANES).map(|_| OnceLock::new()).collect(),
        ready: ArrayQueue::new(LANES),
        common_lane_lock: Mutex::new(()),
        is_closed: AtomicBool::new(false),
        capacity,
        notifier,
    });
    (Sender(shared.clone()), Receiver(shared))
}

/// The sending side. Threads may share one.
pub(crate) struct Sender<T>(Arc<Shared<T>>);

/// The receiving side. Dropping it closes the channel, and drops every message that was not received.
pub(crate) struct Receiver<T>(Arc<Shared<T>>);

struct Shared<T> {
    lanes: Box<[OnceLock<Box<Lane<T>>>]>,
    /// The lanes that have a batch, oldest first. Each is here once at most.
    ready: ArrayQueue<usize>,
    common_lane_lock: Mutex<()>,
    is_closed: AtomicBool,
    capacity: usize,
    notifier: Arc<Notifier>,
}

/// Boxed, to be one pointer, which can be swapped atomically.
type Batch<T> = Box<Vec<T>>;

struct Lane<T> {
    /// Whoever takes the batch owns it, so neither side waits for the other.
    open: AtomicBox<Vec<T>>,
    /// Emptied batches on their way back, so that a warm lane does not allocate.
    spare: ArrayQueue<Batch<T>>,
    /// Whether the receiver is sure to visit this lane again.
    is_announced: AtomicBool,
    sent: AtomicUsize,
    received: AtomicUsize,
}

impl<T> Sender<T> {
    /// Hands the message back if this thread's lane is full, or if the receiver has gone.
    pub(crate) fn send(&self, message: T) -> Result<(), T> {
        self.send_in_lane(LANE.with(Cell::get), message)
    }

    /// Like [`Sender::send`], but it arrives after all that any thread has sent this way before. It takes a lock.
    pub(crate) fn send_in_order(&self, message: T) -> Result<(), T> {
        self.send_in_lane(COMMON_LANE, message)
    }

    fn send_in_lane(&self, number: usize, message: T) -> Result<(), T> {
        let shared = &*self.0;
        if shared.is_closed.load(Relaxed) {
            return Err(message);
        }
        let lane = shared.lanes[number].get_or_init(Lane::new);
        let exclusive = (number == COMMON_LANE).then(|| lock(&shared.common_lane_lock));
        let outcome = lane.add(message, shared.capacity);
        drop(exclusive);
        // Pairs with the swap in `take_batch`. If this one comes first, the receiver will see the batch that we
        // have just put back. If it comes second, we announce the lane again.
        if !lane.is_announced.swap(true, AcqRel) {
            shared.announce(number);
        }
        outcome
    }

    /// About how many messages are waiting, for a gauge. It visits every lane.
    pub(crate) fn len(&self) -> usize {
        let lanes = self.0.lanes.iter().filter_map(OnceLock::get);
        lanes.map(|lane| lane.sent.load(Relaxed).saturating_sub(lane.received.load(Relaxed))).sum()
    }

    /// The receiver's notifier.
    pub(crate) fn notifier(&self) -> &Arc<Notifier> {
        &self.0.notifier
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Receiver<T> {
    /// Moves the batches that are waiting to the back of `messages`. It does not wait for any.
    pub(crate) fn receive(&self, messages: &mut VecDeque<T>) {
        // Counted first, so that busy senders cannot keep us here.
        for _ in 0..self.0.ready.len() {
            self.0.take_batch(messages);
        }
    }

    /// Whether no batch is waiting. A receiver checks this in the `has_work` of its sleep.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.ready.is_empty()
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Relaxed);
        // Pairs with the fence in `announce`: either we see a sender's last batch, or it sees that we have gone.
        fence(SeqCst);
        self.0.discard_all();
    }
}

impl<T> Shared<T> {
    #[cold]
    fn announce(&self, lane: usize) {
        self.ready.push(lane).expect("a lane is announced once, so there is room for it");
        self.notifier.notify();
        // Pairs with the fence in the receiver's drop.
        fence(SeqCst);
        if self.is_closed.load(Relaxed) {
            self.discard_all();
        }
    }

    fn take_batch(&self, messages: &mut VecDeque<T>) {
        let Some(number) = self.ready.pop() else { return };
        let lane = self.lanes[number].get().expect("a lane is made before it is announced");
        // Before taking the batch, or a message added between the two would never be announced.
        // A swap, because a plain store reads nothing and so cannot acquire the sender's batch.
        lane.is_announced.swap(false, AcqRel);
        // The sender may be holding the batch, to add to it. It will then announce the lane again.
        let Some(mut batch) = lane.open.take() else { return };
        lane.received.fetch_add(batch.len(), Relaxed);
        messages.extend(batch.drain(..));
        if batch.capacity() <= MAX_SPARE_MESSAGES {
            drop(lane.spare.push(batch));
        }
    }

    fn discard_all(&self) {
        while !self.ready.is_empty() {
            self.take_batch(&mut VecDeque::new());
        }
    }
}

impl<T> Lane<T> {
    fn new() -> Box<Self> {
        Box::new(Self {
            open: AtomicBox::empty(),
            spare: ArrayQueue::new(2),
            is_announced: AtomicBool::new(false),
            sent: AtomicUsize::new(0),
            received: AtomicUsize::new(0),
        })
    }

    /// Only one thread at a time may call this.
    fn add(&self, message: T, capacity: usize) -> Result<(), T> {
        let mut batch = self.open.take().unwrap_or_else(|| self.empty_batch());
        let outcome = if batch.len() < capacity {
            batch.push(message);
            self.sent.store(self.sent.load(Relaxed) + 1, Relaxed);
            Ok(())
        } else {
            Err(message)
        };
        self.open.put(batch);
        outcome
    }

    #[cold]
    fn empty_batch(&self) -> Batch<T> {
        self.spare.pop().unwrap_or_default()
    }
}

thread_local! {
    /// This thread's lane, which has the same number in every channel.
    static LANE: Cell<usize> = const { Cell::new(COMMON_LANE) };
}

static LANE_IS_OWNED: std::sync::Mutex<[bool; LANES]> = std::sync::Mutex::new([false; LANES]);

/// Runs a thread's `work` with a lane of its own, if one is free.
pub(super) fn with_own_lane(work: impl FnOnce()) {
    let mut is_owned = crate::sys::lock(&LANE_IS_OWNED);
    let number = (COMMON_LANE + 1..LANES).find(|number| !is_owned[*number]).unwrap_or(COMMON_LANE);
    is_owned[number] = true;
    drop(is_owned);
    LANE.with(|lane| lane.set(number));
    work();
    LANE.with(|lane| lane.set(COMMON_LANE));
    crate::sys::lock(&LANE_IS_OWNED)[number] = false;
}
