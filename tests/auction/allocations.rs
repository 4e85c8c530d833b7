//! Counts this thread's allocations, to hold the auction to a handful.

#![allow(unsafe_code, reason = "an allocator cannot be written without")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use bidloop::bidder::openrtb::Request;
use serde_json::json;

use crate::fixtures::*;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub allocations: usize,
    /// Allocated and not yet freed.
    pub held_bytes: isize,
    pub peak_bytes: isize,
}

const NONE: Usage = Usage { allocations: 0, held_bytes: 0, peak_bytes: 0 };

thread_local!(static USAGE: Cell<Usage> = const { Cell::new(NONE) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn note(allocations: usize, bytes: isize) {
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

pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    USAGE.set(NONE);
    (work(), USAGE.get())
}

#[test]
fn an_ordinary_bid_allocates_once_for_each_list_in_the_request_and_twice_more() {
    let (book, notices) = (book(&serde_json::from_str(STARTER_FILE).unwrap()), notices());
    let (answer, usage) =
        measure(|| answer_bytes(&book, &Request::parse(STARTER_REQUEST.as_bytes()).unwrap(), &notices));
    assert!(answer.is_ok() && usage.allocations <= ["imp", "cur", "bcat", "badv"].len() + 2, "{usage:?}");
}

#[test]
fn a_campaigns_memory_does_not_grow_with_the_book_however_many_values_are_distinct() {
    let bytes_each = |count: isize| {
        let distinct = |n| {
            let domain = format!("d{n}.example");
            json!({"id": n, "adomain": domain, "target": {"domain": domain, "segment": n}})
        };
        let file = file_of((0..count).map(distinct).map(campaign));
        measure(|| book(&file)).1.held_bytes / count
    };
    let (small, large) = (bytes_each(500), bytes_each(8_000));
    assert!(large < 1500 && large <= small * 11 / 10, "{small} bytes each in a small book, {large} in a large one");
}
