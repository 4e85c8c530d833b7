//! An allocator that counts. A test binary that includes this file runs on it.

#![allow(unsafe_code, reason = "an allocator cannot be written without")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub allocations: usize,
    /// Allocated and not yet freed.
    pub held_bytes: isize,
    pub peak_bytes: isize,
}

const NONE: Usage = Usage { allocations: 0, held_bytes: 0, peak_bytes: 0 };

thread_local!(static USAGE: Cell<Usage> = const { Cell::new(NONE) });

/// The allocations of all threads.
pub static TOTAL: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn note(allocations: usize, bytes: isize) {
    TOTAL.fetch_add(allocations, Relaxed);
    let usage = USAGE.get();
    let held_bytes = usage.held_bytes + bytes;
    USAGE.set(Usage {
        allocations: usage.allocations + allocations,
        held_bytes,
        peak_bytes: usage.peak_bytes.max(held_bytes),
    });
}

// SAFETY: every call goes to `System` with its arguments unchanged, and `note` neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(1, layout.size() as isize);
        // SAFETY: the caller's promises are those that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(1, layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        note(0, -(layout.size() as isize));
        // SAFETY: the pointer came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// What `work` allocates on this thread.
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    USAGE.set(NONE);
    (work(), USAGE.get())
}
