//! Byte buffers that go round instead of back to the allocator, which is slow to free across threads.
//!
//! Each thread keeps a pile of each size. A request's buffer is put down by a business thread, which takes it up
//! again for a reply; the worker puts that down when it is sent, and takes it up for another request. Where buffers
//! flow only one way, they come back through a depot that all threads share, a bundle at a time.

use std::cell::RefCell;
use std::sync::LazyLock;

use crossbeam_queue::ArrayQueue;

/// The least capacity of a buffer in each class.
const CLASS_BYTES: [usize; 3] = [256, 2 << 10, 16 << 10];
const MAX_KEPT_BYTES: usize = 32 << 10;
const BUNDLE: usize = 16;
/// The most bundles of each class in a thread's pile, and in the depot.
const PILE_BUNDLES: [usize; 3] = [16, 16, 2];
const DEPOT_BUNDLES: [usize; 3] = [256, 128, 16];

type Bundle = [Vec<u8>; BUNDLE];

static DEPOT: LazyLock<[ArrayQueue<Bundle>; 3]> = LazyLock::new(|| DEPOT_BUNDLES.map(ArrayQueue::new));

thread_local! {
    static PILES: RefCell<[Vec<Vec<u8>>; 3]> = const { RefCell::new([Vec::new(), Vec::new(), Vec::new()]) };
}

/// An empty buffer with room for at least `bytes`. Ask for the size that it will usually reach.
#[inline]
pub(crate) fn take(bytes: usize) -> Vec<u8> {
    let Some(class) = CLASS_BYTES.iter().position(|capacity| bytes <= *capacity) else {
        return Vec::with_capacity(bytes);
    };
    with_pile(class, Vec::pop).flatten().unwrap_or_else(|| take_from_depot(class))
}

#[cold]
fn take_from_depot(class: usize) -> Vec<u8> {
    let kept = with_pile(class, |pile| {
        pile.extend(DEPOT[class].pop()?);
        pile.pop()
    });
    kept.flatten().unwrap_or_else(|| Vec::with_capacity(CLASS_BYTES[class]))
}

/// Keeps a buffer that came from [`take`], even if it has doubled since. Others would only pile up, and are dropped.
#[inline]
pub(crate) fn put(buffer: Vec<u8>) {
    if buffer.capacity() <= MAX_KEPT_BYTES && buffer.capacity().is_power_of_two() {
        keep(buffer);
    }
}

fn keep(mut buffer: Vec<u8>) {
    let Some(class) = CLASS_BYTES.iter().rposition(|capacity| buffer.capacity() >= *capacity) else { return };
    buffer.clear();
    with_pile(class, |pile| {
        if pile.len() == PILE_BUNDLES[class] * BUNDLE {
            send_to_depot(class, pile);
        }
        pile.push(buffer);
    });
}

#[cold]
fn send_to_depot(class: usize, pile: &mut Vec<Vec<u8>>) {
    let bundle = std::array::from_fn(|_| pile.pop().expect("a full pile holds a bundle"));
    drop(DEPOT[class].push(bundle));
}

/// `None` on a thread that is ending, whose piles have gone.
#[inline]
fn with_pile<T>(class: usize, work: impl FnOnce(&mut Vec<Vec<u8>>) -> T) -> Option<T> {
    PILES.try_with(|piles| work(&mut piles.borrow_mut()[class])).ok()
}
