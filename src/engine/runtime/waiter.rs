//! Threads that block on a future. Each sleeps by itself, and any thread may wake it.
//!
//! A stage that has results for many of them wakes a whole row with one system call, at the end of its turn.
//! Woken one by one, each would take the core from that stage before it reached the next.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};
use std::task::Wake;
use std::time::Instant;

use super::notifier;
use crate::sys;

const ROWS: usize = 16;
const SEATS_PER_ROW: usize = u32::BITS as usize;

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const CALLED: u8 = 2;

/// A row's word changes with each wake-up, so that a thread which is about to sleep cannot miss it.
static WORDS: [AtomicU32; ROWS] = [const { AtomicU32::new(0) }; ROWS];
static THREADS_SEATED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Threads that share a seat only wake each other needlessly.
    static SEAT: usize = THREADS_SEATED.fetch_add(1, Relaxed);
    /// For each row, the seats to wake when this thread's turn ends.
    static HELD_BACK: Cell<Option<[u32; ROWS]>> = const { Cell::new(None) };
}

pub(super) struct Waiter {
    state: AtomicU8,
    row: usize,
    mark: u32,
}

impl Waiter {
    /// For this thread.
    pub(super) fn new() -> Arc<Self> {
        let seat = SEAT.with(|seat| *seat);
        Arc::new(Self { state: AWAKE.into(), row: seat / SEATS_PER_ROW % ROWS, mark: 1 << (seat % SEATS_PER_ROW) })
    }

    /// Sleeps until the deadline, unless it has been woken since the last time. It may also return for no reason.
    pub(super) fn sleep(&self, deadline: Option<Instant>) {
        // Read first: whoever then finds us asleep changes the word afterwards.
        let seen = WORDS[self.row].load(SeqCst);
        if self.state.compare_exchange(AWAKE, ASLEEP, SeqCst, SeqCst).is_ok() {
            let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            sys::sleep_marked(&WORDS[self.row], seen, self.mark, timeout);
        }
        self.state.swap(AWAKE, SeqCst);
    }
}

impl Wake for Waiter {
    fn wake(self: Arc<Self>) {
        if self.state.swap(CALLED, SeqCst) != ASLEEP {
            return;
        }
        if notifier::works_in_turns() {
            let mut held = HELD_BACK.take().unwrap_or_default();
            held[self.row] |= self.mark;
            HELD_BACK.set(Some(held));
        } else {
            wake_row(self.row, self.mark);
        }
    }
}

pub(super) fn wake_held_back() {
    let rows = HELD_BACK.take().into_iter().flatten().enumerate();
    rows.filter(|(_, marks)| *marks != 0).for_each(|(row, marks)| wake_row(row, marks));
}

fn wake_row(row: usize, marks: u32) {
    WORDS[row].fetch_add(1, SeqCst);
    sys::wake_marked(&WORDS[row], marks);
}
