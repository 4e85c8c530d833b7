//! Numbered counts of which every thread has its own copy.
//!
//! Adding is a plain load and store, in cache lines that no other thread writes. Reading adds the threads up.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use crate::sys::lock;

const CELLS_PER_PAGE: usize = 512;
const PAGES: usize = 128;
pub(super) const MAX_CELLS: usize = PAGES * CELLS_PER_PAGE;

/// One thread's cells. A page is made when the thread first counts in it.
struct Shard {
    pages: [OnceLock<Box<Page>>; PAGES],
}

#[repr(align(128))]
struct Page([AtomicU64; CELLS_PER_PAGE]);

struct Shards {
    all: Vec<&'static Shard>,
    /// Those whose thread has ended. The next new thread carries on with one.
    unowned: Vec<&'static Shard>,
}

static SHARDS: Mutex<Shards> = Mutex::new(Shards { all: Vec::new(), unowned: Vec::new() });

struct OwnedShard(&'static Shard);

thread_local! {
    static OWN_SHARD: OwnedShard = OwnedShard::claim();
}

impl OwnedShard {
    fn claim() -> Self {
        let mut shards = lock(&SHARDS);
        if let Some(shard) = shards.unowned.pop() {
            return Self(shard);
        }
        let shard = Box::leak(Box::new(Shard { pages: [const { OnceLock::new() }; PAGES] }));
        shards.all.push(shard);
        Self(shard)
    }
}

impl Drop for OwnedShard {
    fn drop(&mut self) {
        lock(&SHARDS).unowned.push(self.0);
    }
}

/// Where a series of `count` cells starts, when the first `used` are taken. No series is split between two pages.
pub(super) fn place_series(used: usize, count: usize) -> usize {
    let fits_in_page = used % CELLS_PER_PAGE + count <= CELLS_PER_PAGE;
    if fits_in_page { used } else { used.next_multiple_of(CELLS_PER_PAGE) }
}

/// Adds to the series that starts at `first_cell`. Each amount comes after its cell's place in the series.
///
/// Does nothing for a series past [`MAX_CELLS`], or while the thread is ending.
#[inline]
pub(super) fn add<const N: usize>(first_cell: usize, amounts: [(usize, u64); N]) {
    let Ok(Some(page)) = OWN_SHARD.try_with(|owned| owned.0.pages.get(first_cell / CELLS_PER_PAGE)) else {
        return;
    };
    let Page(cells) = &**page.get_or_init(new_page);
    for (place, amount) in amounts {
        let count = &cells[(first_cell + place) % CELLS_PER_PAGE];
        // Only this thread writes here, so it needs no atomic addition.
        count.store(count.load(Relaxed).wrapping_add(amount), Relaxed);
    }
}

#[cold]
fn new_page() -> Box<Page> {
    Box::new(Page([const { AtomicU64::new(0) }; CELLS_PER_PAGE]))
}

/// The cells of all threads. Reading them holds no lock.
pub(super) struct Totals(Vec<&'static Shard>);

impl Totals {
    pub(super) fn new() -> Self {
        Self(lock(&SHARDS).all.clone())
    }

    pub(super) fn of(&self, cell: usize) -> u64 {
        let mut total: u64 = 0;
        for shard in &self.0 {
            if let Some(page) = shard.pages.get(cell / CELLS_PER_PAGE).and_then(OnceLock::get) {
                total = total.wrapping_add(page.0[cell % CELLS_PER_PAGE].load(Relaxed));
            }
        }
        total
    }
}
