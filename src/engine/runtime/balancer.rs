//! The balancer: one thread that calls idle business threads to those that have fallen behind.
//!
//! A thread that is inside a slow handler cannot ask for help, so another has to notice. The balancer looks at
//! every run queue once in each interval, and sleeps while the server is idle.

use std::sync::atomic::Ordering::Relaxed;

use super::executor::Executor;
use super::scheduling::{BALANCE_INTERVAL, helpers_needed};
use super::sync::thread;

pub(super) fn run(executor: &Executor) {
    let is_needed = || executor.is_stopped() || executor.threads.iter().any(|thread| thread.is_busy.load(Relaxed));
    while !executor.is_stopped() {
        thread::sleep(BALANCE_INTERVAL);
        // Between two batches every thread is idle for a moment. Sleeping then would cost each batch a wake-up.
        if balance(executor) == 0 {
            executor.balancer.park(None, is_needed);
        }
    }
}

/// Ends an interval, and says how many tasks were started in it.
pub(super) fn balance(executor: &Executor) -> usize {
    let mut idle_threads = executor.threads.iter().filter(|thread| !thread.is_busy.load(Relaxed));
    let mut all_started = 0;
    for (index, thread) in executor.threads.iter().enumerate() {
        let mut queue = thread.queue();
        let waiting = queue.count();
        let started = queue.started;
        let is_behind = !queue.ran_empty;
        queue.started = 0;
        queue.ran_empty = waiting == 0;
        drop(queue);

        all_started += started;
        if is_behind {
            for helper in idle_threads.by_ref().take(helpers_needed(waiting, started)) {
                helper.call_to(index);
            }
        }
    }
    all_started
}
