//! Byte buffers that go round instead of back to the allocator, which is slow to free across threads.
//!
//! Each thread keeps its own pile. A request's buffer is put down by a business thread, which takes it up
//! again for a reply. The worker puts that down when it is sent, and takes it up for another request.

use std::cell::RefCell;

/// Every spare has this capacity, so that any of them will do.
const BYTES: usize = 2048;
const MOST: usize = 256;

thread_local! {
    static PILE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// An empty buffer with room for at least `bytes`.
pub(crate) fn take(bytes: usize) -> Vec<u8> {
    let spare = (bytes <= BYTES).then(|| PILE.with_borrow_mut(Vec::pop));
    spare.flatten().unwrap_or_else(|| Vec::with_capacity(bytes.max(BYTES)))
}

/// Keeps a buffer that came from [`take`], if there is room, and drops any other.
pub(crate) fn put(mut buffer: Vec<u8>) {
    if buffer.capacity() == BYTES {
        buffer.clear();
        // A request may be dropped while its thread is ending.
        let _ = PILE.try_with(|pile| {
            Some(pile.borrow_mut()).filter(|pile| pile.len() < MOST).map(|mut pile| pile.push(buffer))
        });
    }
}
