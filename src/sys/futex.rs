//! Sleeping on a word, such that one system call can wake any chosen few of its sleepers.

use std::ptr;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps until a [`wake_marked`] that shares a bit with `mark`, unless `word` is no longer `expected`.
/// It may also return for no reason.
pub(crate) fn sleep_marked(word: &AtomicU32, expected: u32, mark: u32, timeout: Option<Duration>) {
    const DAY: Duration = Duration::from_secs(86_400);
    let deadline = timeout.map(|timeout| {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `now` is valid for writing.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
        let then = Duration::new(now.tv_sec as u64, now.tv_nsec as u32) + timeout.min(DAY);
        libc::timespec { tv_sec: then.as_secs() as _, tv_nsec: then.subsec_nanos() as _ }
    });
    futex(word, libc::FUTEX_WAIT_BITSET, expected, deadline.as_ref(), mark);
}

/// Wakes all who sleep on `word` with one of these marks.
pub(crate) fn wake_marked(word: &AtomicU32, marks: u32) {
    futex(word, libc::FUTEX_WAKE_BITSET, i32::MAX as u32, None, marks);
}

fn futex(word: &AtomicU32, operation: libc::c_int, value: u32, deadline: Option<&libc::timespec>, marks: u32) {
    let (operation, deadline) = (operation | libc::FUTEX_PRIVATE_FLAG, deadline.map_or(ptr::null(), ptr::from_ref));
    // SAFETY: both pointers outlive the call, which only reads through them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, deadline, ptr::null::<u32>(), marks) };
}
