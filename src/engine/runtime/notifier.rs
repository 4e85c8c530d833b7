//! Waking a thread that sleeps beside a lock-free queue, with as few system calls as possible.
//!
//! A notifier belongs to one sleeper, and anyone may ring it. Ringing is free unless the sleeper is
//! really asleep. Threads that work in turns hold their rings back until the turn ends, so that a
//! whole batch costs one wake-up.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Instant;

/// Wakes one thread.
pub struct Notifier {
    asleep: AtomicBool,
    sleeper: Sleeper,
}

enum Sleeper {
    /// Known from its first sleep.
    Parked(OnceLock<Thread>),
    Polling(mio::Waker),
}

thread_local! {
    /// The notifiers to ring when this thread's turn ends. `None` on a thread that has no turns.
    static HELD_BACK: RefCell<Option<Vec<Arc<Notifier>>>> = const { RefCell::new(None) };
}

impl Notifier {
    /// A notifier for a thread that has no sockets, and sleeps in [`Notifier::park`].
    pub fn for_thread() -> Arc<Self> {
        Arc::new(Self { asleep: AtomicBool::new(false), sleeper: Sleeper::Parked(OnceLock::new()) })
    }

    pub(crate) fn for_poller(waker: mio::Waker) -> Arc<Self> {
        Arc::new(Self { asleep: AtomicBool::new(false), sleeper: Sleeper::Polling(waker) })
    }

    /// Call after leaving work where the sleeper will look for it.
    pub fn notify(self: &Arc<Self>) {
        let hold_back = |held: &RefCell<Option<Vec<Arc<Self>>>>| {
            let mut held = held.borrow_mut();
            let notifiers = held.as_mut()?;
            if !notifiers.iter().any(|notifier| Arc::ptr_eq(notifier, self)) {
                notifiers.push(self.clone());
            }
            Some(())
        };
        if HELD_BACK.try_with(hold_back).ok().flatten().is_none() {
            self.ring_now();
        }
    }

    /// Rings without waiting for the end of this thread's turn.
    pub(crate) fn ring_now(&self) {
        // Pairs with the fence in `sleep`: either we see the flag, or the sleeper sees our work.
        // Without it our push could still sit in this core's store buffer, and both sides would miss.
        fence(Ordering::SeqCst);
        // The swap lets only the first ringer pay. Acquire makes the sleeper's `Thread` visible.
        if self.asleep.load(Ordering::Relaxed) && self.asleep.swap(false, Ordering::Acquire) {
            self.wake();
        }
    }

    /// Ends the sleeper's current or next sleep, for news that its `has_work` does not look at.
    pub(crate) fn wake(&self) {
        match &self.sleeper {
            Sleeper::Parked(thread) => thread.get().into_iter().for_each(Thread::unpark),
            // Writing to an eventfd that we hold open cannot fail.
            Sleeper::Polling(waker) => drop(waker.wake()),
        }
    }

    /// Runs `block`, unless there is work. Returns whether it ran.
    pub(crate) fn sleep(&self, has_work: impl FnOnce() -> bool, block: impl FnOnce()) -> bool {
        self.asleep.store(true, Ordering::Release);
        fence(Ordering::SeqCst);
        // Work that came before the flag was up rang nobody, so look once more.
        let idle = !has_work();
        if idle {
            block();
        }
        self.asleep.store(false, Ordering::Relaxed);
        idle
    }

    /// Sleeps until a ring or the deadline, unless `has_work`. It may also return for no reason.
    pub fn park(&self, deadline: Option<Instant>, has_work: impl FnOnce() -> bool) {
        if let Sleeper::Parked(thread) = &self.sleeper {
            thread.get_or_init(thread::current);
        }
        end_turn();
        self.sleep(has_work, || park_until(deadline));
    }
}

pub(crate) fn park_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => thread::park_timeout(deadline.saturating_duration_since(Instant::now())),
        None => thread::park(),
    }
}

/// From now on this thread's rings wait for [`end_turn`]. Every wait in the engine ends the turn.
pub fn work_in_turns() {
    HELD_BACK.set(Some(Vec::new()));
}

pub(crate) fn works_in_turns() -> bool {
    HELD_BACK.try_with(|held| held.borrow().is_some()).unwrap_or(false)
}

/// Rings the notifiers that this thread has held back, and wakes the threads that block on what it has resolved.
pub fn end_turn() {
    HELD_BACK.with_borrow_mut(|held| {
        held.iter_mut().flat_map(|notifiers| notifiers.drain(..)).for_each(|notifier| notifier.ring_now())
    });
    super::waiter::wake_held_back();
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use std::time::Duration;

    use super::*;

    #[derive(Default)]
    #[repr(align(128))]
    struct Line(AtomicUsize);

    impl Line {
        fn await_round(&self, round: usize) {
            let spins = (0_u64..).take_while(|_| self.0.load(Acquire) < round);
            spins.filter(|spins| *spins > 2000).for_each(|_| thread::yield_now());
        }
    }

    /// Nobody really sleeps here, so that millions of rounds fit. Only optimised code is quick enough to
    /// show a missing fence.
    #[test]
    fn hostile_timing_cannot_make_a_ring_and_a_sleep_miss_each_other() {
        let (notifier, start) = (Notifier::for_thread(), Instant::now());
        let ([begun, work, rung], contested): ([Line; 3], [Line; 8]) = Default::default();
        // Stores to lines that the other core holds drain slowly, and hold up the store that follows.
        let clog = |random: &mut fastrand::Rng| {
            (0..random.u32(..300)).for_each(|step| _ = std::hint::black_box(step));
            contested[..random.usize(..=8)].iter().for_each(|line| line.0.store(1, Relaxed));
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut random = fastrand::Rng::with_seed(1);
                for round in (1..).take_while(|_| begun.0.load(Relaxed) != usize::MAX) {
                    begun.await_round(round);
                    std::hint::black_box(notifier.asleep.load(Relaxed));
                    clog(&mut random);
                    work.0.store(round, Release);
                    notifier.ring_now();
                    rung.0.store(round, Release);
                }
            });
            let mut random = fastrand::Rng::with_seed(2);
            let lost = (1..).take_while(|_| start.elapsed() < Duration::from_secs(3)).find(|&round| {
                let (has_work, mut missed) = (|| work.0.load(Acquire) == round, false);
                std::hint::black_box(has_work());
                begun.0.store(round, Release);
                clog(&mut random);
                notifier.sleep(has_work, || {
                    rung.await_round(round);
                    missed = notifier.asleep.load(Relaxed);
                });
                rung.await_round(round);
                missed
            });
            begun.0.store(usize::MAX, Release);
            assert_eq!(lost, None, "a wake-up was lost in this round");
        });
    }
}
