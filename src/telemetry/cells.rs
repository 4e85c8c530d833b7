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

/// Does nothing for a cell past [`MAX_CELLS`], or while the thread is ending.
#[inline]
pub(super) fn add(cell: usize, amount: u64) {
    let Ok(Some(page)) = OWN_SHARD.try_with(|owned| owned.0.pages.get(cell / CELLS_PER_PAGE)) else {
        return;
    };
    let count = &page.get_or_init(new_page).0[cell % CELLS_PER_PAGE];
    // Only this thread writes here, so it needs no atomic addition.
    count.store(count.load(Relaxed).wrapping_add(amount), Relaxed);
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
