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
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::notifier;
use crate::sys::lock;

/// A deadline, and a number that tells equal deadlines apart.
type Key = (Instant, u64);

static TIMERS: Mutex<BTreeMap<Key, Waker>> = Mutex::new(BTreeMap::new());
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
static THREAD: LazyLock<Thread> =
    LazyLock::new(|| crate::engine::runtime::spawn_thread("timer", run).expect("a thread for timers").thread().clone());

fn run() {
    loop {
        let mut timers = lock(&TIMERS);
        let next = timers.first_key_value().map(|(&(deadline, _), _)| deadline);
        let due = next.filter(|next| *next <= Instant::now()).and_then(|_| timers.pop_first());
        drop(timers);
        match due {
            Some((_, waker)) => waker.wake(),
            None => notifier::park_until(next),
        }
    }
}

/// The future of [`sleep`] and [`sleep_until`].
#[must_use = "a sleep does nothing unless awaited"]
pub struct Sleep {
    key: Key,
    registered: bool,
}

/// Waits without holding the thread.
pub fn sleep(duration: Duration) -> Sleep {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
    sleep_until(Instant::now() + duration.min(CENTURY))
}

/// Waits until `deadline` without holding the thread.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { key: (deadline, NEXT_NUMBER.fetch_add(1, Ordering::Relaxed)), registered: false }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        if Instant::now() >= self.key.0 {
            return Poll::Ready(());
        }
        self.registered = true;
        let mut timers = lock(&TIMERS);
        let _replaced = timers.insert(self.key, context.waker().clone());
        let earliest = timers.keys().next() == Some(&self.key);
        drop(timers);
        if earliest {
            THREAD.unpark();
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        // Bound to a name, so that the waker is dropped after the lock: it may own a task with timers.
        let _waker = self.registered.then(|| lock(&TIMERS).remove(&self.key));
    }
}

/// The future's output, or `None` if `deadline` comes first, in which case the future is dropped.
pub async fn before<F: Future>(deadline: Instant, future: F) -> Option<F::Output> {
    let (mut future, mut timer) = (pin!(future), None);
    poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => Pin::new(timer.get_or_insert_with(|| sleep_until(deadline))).poll(context).map(|()| None),
    })
    .await
}
