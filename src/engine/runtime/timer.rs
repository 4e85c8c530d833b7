//! Timers for futures on any executor.
//!
//! One thread, started on first use, sleeps until the earliest deadline. A busy business thread
//! therefore delays nobody's timer. Socket and Redis deadlines are kept by their own threads, not here.

use std::collections::BTreeMap;
use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};
use std::task::{Context, Poll, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::panics;
use super::threads::spawn_core;
use crate::sys::lock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    deadline: Instant,
    /// Tells equal deadlines apart.
    number: u64,
}

static TIMERS: Mutex<BTreeMap<Key, Waker>> = Mutex::new(BTreeMap::new());
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
static THREAD: LazyLock<Thread> =
    LazyLock::new(|| spawn_core("timer", run).expect("a thread for timers").thread().clone());

fn run() {
    loop {
        let mut timers = lock(&TIMERS);
        let Some(first) = timers.first_entry() else {
            drop(timers);
            thread::park();
            continue;
        };
        let time_left = first.key().deadline.saturating_duration_since(Instant::now());
        if time_left.is_zero() {
            let waker = first.remove();
            drop(timers);
            panics::catch(|| waker.wake());
        } else {
            drop(timers);
            thread::park_timeout(time_left);
        }
    }
}

/// The earlier of two deadlines, where `None` is never.
pub(crate) fn earliest(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        _ => one.or(other),
    }
}

/// The deadline that is `duration` away. A user may give `Duration::MAX` for never, which would overflow the clock.
pub(crate) fn from_now(duration: Duration) -> Instant {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
    Instant::now() + duration.min(CENTURY)
}

/// The future of [`sleep`] and [`sleep_until`].
#[must_use = "a sleep does nothing unless awaited"]
pub struct Sleep {
    key: Key,
    registered: bool,
}

/// Waits without holding the thread.
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(from_now(duration))
}

/// Waits until `deadline` without holding the thread.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { key: Key { deadline, number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed) }, registered: false }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        if Instant::now() >= self.key.deadline {
            return Poll::Ready(());
        }
        self.registered = true;
        let mut timers = lock(&TIMERS);
        let replaced = timers.insert(self.key, context.waker().clone());
        let is_earliest = timers.keys().next() == Some(&self.key);
        // A waker may own a task that has timers too, so it is dropped after the lock.
        drop(timers);
        drop(replaced);
        if is_earliest {
            THREAD.unpark();
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if self.registered {
            // As in `poll`, the lock goes first.
            let waker = lock(&TIMERS).remove(&self.key);
            drop(waker);
        }
    }
}

/// The future's output, or `None` if `deadline` comes first, in which case the future is dropped.
pub async fn before<F: Future>(deadline: Instant, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    // Made only if the future has to wait, since most do not.
    let mut timer = None;
    poll_fn(|context| {
        if let Poll::Ready(output) = future.as_mut().poll(context) {
            return Poll::Ready(Some(output));
        }
        let timer = timer.get_or_insert_with(|| sleep_until(deadline));
        Pin::new(timer).poll(context).map(|()| None)
    })
    .await
}
