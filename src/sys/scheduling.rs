//! Hints to the kernel's scheduler. A refused hint costs only speed, so none is an error.

use std::cell::Cell;

thread_local! {
    static RUNS_IN_BATCHES: Cell<bool> = const { Cell::new(false) };
}

/// Gives this thread the policy `SCHED_BATCH`: it does not preempt the thread that wakes it, which can
/// then finish its batch. A policy that the operator chose stays.
pub(crate) fn run_in_batches() {
    // SAFETY: the call takes an integer and touches no memory.
    if unsafe { libc::sched_getscheduler(0) } == libc::SCHED_OTHER {
        set_policy(libc::SCHED_BATCH);
        RUNS_IN_BATCHES.set(true);
    }
}

/// Whether [`run_in_batches`] changed this thread's policy. The threads that it starts inherit that policy.
pub(crate) fn runs_in_batches() -> bool {
    RUNS_IN_BATCHES.get()
}

/// Gives this thread the ordinary policy.
pub(crate) fn stop_running_in_batches() {
    set_policy(libc::SCHED_OTHER);
}

fn set_policy(policy: libc::c_int) {
    let priority = libc::sched_param { sched_priority: 0 };
    // SAFETY: the call reads one `sched_param`, a live local, and keeps no pointer.
    unsafe { libc::sched_setscheduler(0, policy, &priority) };
}

/// Adds to this thread's niceness, so that it gets less of a core that others want too.
pub(crate) fn lower_priority(niceness: u8) {
    // SAFETY: the call takes an integer and touches no memory. On Linux it affects only the calling thread.
    unsafe { libc::nice(niceness.into()) };
}
