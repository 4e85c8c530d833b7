//! Waking a thread that sleeps beside a lock-free queue.
//!
//! A notifier belongs to one sleeper, and any thread may notify it. No wake-up is lost, because each side
//! writes before it reads:
//!
//! ```text
//! sender                        sleeper
//! 1. leave the work             1. say "asleep"
//! 2. fence                      2. fence
//! 3. if "asleep", wake it       3. if there is no work, sleep
//! ```
//!
//! One of the two fences comes first, so at least one side sees what the other wrote.
//!
//! A thread that works in *turns*, such as a worker, defers its notifications until the turn ends. The sleeper
//! then wakes once, and finds a whole batch.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::sync::{AtomicU8, fence, thread, thread_local};

const AWAKE: u8 = 0;
const PARKED: u8 = 1;
const IN_EPOLL: u8 = 2;

/// Wakes one thread. Notifying costs a system call only if that thread is asleep.
pub(crate) struct Notifier {
    state: AtomicU8,
    /// Known from the first time that it parks.
    thread: OnceLock<thread::Thread>,
    epoll_waker: Option<mio::Waker>,
}

thread_local! {
    static WORKS_IN_TURNS: Cell<bool> = const { Cell::new(false) };
    static DEFERRED: RefCell<Vec<Arc<Notifier>>> = const { RefCell::new(Vec::new()) };
}

impl Notifier {
    /// For a thread that has no sockets, and sleeps in [`Notifier::park`].
    pub(crate) fn for_thread() -> Arc<Self> {
        Arc::new(Self { state: AtomicU8::new(AWAKE), thread: OnceLock::new(), epoll_waker: None })
    }

    /// For a thread that may also sleep in the epoll instance of `waker`.
    pub(crate) fn for_poller(waker: mio::Waker) -> Arc<Self> {
        Arc::new(Self { state: AtomicU8::new(AWAKE), thread: OnceLock::new(), epoll_waker: Some(waker) })
    }

    /// Call after leaving work where the sleeper will look for it.
    pub(crate) fn notify(self: &Arc<Self>) {
        if !WORKS_IN_TURNS.with(Cell::get) {
            return self.notify_now();
        }
        DEFERRED.with(|deferred| {
            let mut deferred = deferred.borrow_mut();
            if !deferred.last().is_some_and(|last| Arc::ptr_eq(last, self)) {
                deferred.push(self.clone());
            }
        });
    }

    /// Notifies without waiting for the end of this thread's turn.
    pub(crate) fn notify_now(&self) {
        // Pairs with the fence in `sleep`. Without it, our work could still be in this core's store buffer
        // when the sleeper looks, while we read that it is awake.
        fence(SeqCst);
        if self.state.load(Relaxed) == AWAKE {
            return;
        }
        // The swap lets only the first notifier pay. Acquire pairs with the Release in `sleep`, for `thread`.
        match self.state.swap(AWAKE, Acquire) {
            PARKED => self.thread.get().expect("a parked thread has left its handle").unpark(),
            IN_EPOLL => self.wake(),
            _ => {}
        }
    }

    /// Ends the current or the next wait in epoll, for news that the sleeper's `has_work` does not look at.
    pub(crate) fn wake(&self) {
        let waker = self.epoll_waker.as_ref().expect("only a poller's notifier is woken through epoll");
        waker.wake().expect("an open eventfd can be written to");
    }

    /// Sleeps until a notification or the deadline, unless `has_work`. It may also return for no reason.
    pub(crate) fn park(&self, deadline: Option<Instant>, has_work: impl FnOnce() -> bool) {
        self.thread.get_or_init(thread::current);
        self.sleep(PARKED, has_work, || match deadline {
            Some(deadline) => thread::park_timeout(deadline.saturating_duration_since(Instant::now())),
            None => thread::park(),
        });
    }

    /// Calls `epoll_wait`, which a notification ends, unless `has_work`.
    pub(crate) fn sleep_in_epoll(&self, has_work: impl FnOnce() -> bool, epoll_wait: impl FnOnce()) {
        self.sleep(IN_EPOLL, has_work, epoll_wait);
    }

    fn sleep(&self, state: u8, has_work: impl FnOnce() -> bool, block: impl FnOnce()) {
        end_turn();
        // Stores would do for both swaps, but loom cannot order a plain store after another thread's swap.
        self.state.swap(state, Release);
        // Pairs with the fence in `notify_now`.
        fence(SeqCst);
        // Work that came while we still counted as awake has woken nobody, so look once more.
        if !has_work() {
            block();
        }
        self.state.swap(AWAKE, Relaxed);
    }
}

/// From now on, this thread's notifications wait for [`end_turn`]. Every sleep on a notifier ends the turn.
pub(super) fn work_in_turns() {
    WORKS_IN_TURNS.with(|works| works.set(true));
}

/// Sends the notifications that this thread has deferred.
pub(crate) fn end_turn() {
    if !WORKS_IN_TURNS.with(Cell::get) {
        return;
    }
    DEFERRED.with(|deferred| {
        for notifier in deferred.borrow_mut().drain(..) {
            notifier.notify_now();
        }
    });
}

/// Runs a user's code with no notification deferred, since that code may wait for one by means that we cannot see.
pub(crate) fn outside_turn<T>(work: impl FnOnce() -> T) -> T {
    struct Resume(bool);
    impl Drop for Resume {
        fn drop(&mut self) {
            WORKS_IN_TURNS.with(|works| works.set(self.0));
        }
    }
    end_turn();
    let _resume = Resume(WORKS_IN_TURNS.with(|works| works.replace(false)));
    work()
}
