//! Hints to the kernel's scheduler. A refused hint costs only speed, so none is an error.

/// Stops this thread from preempting the one that wakes it, which can then finish its batch.
pub(crate) fn run_in_batches() {
    let priority = libc::sched_param { sched_priority: 0 };
    // SAFETY: the first call takes an integer. The second reads one `sched_param`, a live local.
    unsafe {
        // A policy that the operator chose stays.
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &priority);
        }
    }
}
