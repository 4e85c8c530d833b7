//! The pool for handlers that must block, so that they never hold a business thread.
//!
//! Threads start as they are needed, up to a limit, and end with the server.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use super::{Abandoned, Promise, promise};
use crate::engine::server::Refusal;
use crate::sys::lock;
use crate::telemetry::log;

const QUEUED_JOBS: usize = 4096;

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct BlockingPool {
    jobs: SyncSender<Job>,
    pool: Arc<Pool>,
    started: AtomicUsize,
    max_threads: usize,
}

struct Pool {
    jobs: Mutex<Receiver<Job>>,
    /// Threads, less the jobs that are running or queued.
    spare: AtomicIsize,
}

thread_local! {
    static POOL: OnceCell<Arc<BlockingPool>> = const { OnceCell::new() };
}

impl BlockingPool {
    pub(super) fn new(max_threads: usize) -> Arc<Self> {
        let (jobs, receiver) = sync_channel(QUEUED_JOBS);
        let pool = Arc::new(Pool { jobs: Mutex::new(receiver), spare: AtomicIsize::new(0) });
        Arc::new(Self { jobs, pool, started: AtomicUsize::new(0), max_threads })
    }

    /// Makes this the pool that [`unblock`] uses on this thread.
    pub(super) fn adopt(self: Arc<Self>) {
        POOL.with(|pool| drop(pool.set(self)));
    }

    fn submit(&self, job: Job) {
        if self.jobs.try_send(job).is_ok() && self.pool.spare.fetch_sub(1, Relaxed) <= 0 {
            self.grow();
        }
    }

    fn grow(&self) {
        if self.started.fetch_update(Relaxed, Relaxed, |count| (count < self.max_threads).then_some(count + 1)).is_err()
        {
            return;
        }
        let pool = self.pool.clone();
        let work = move || {
            let next = || lock(&pool.jobs).recv();
            while let Ok(job) = next() {
                job();
                pool.spare.fetch_add(1, Relaxed);
            }
        };
        match crate::engine::runtime::spawn_thread("blocking", work) {
            Ok(_) => drop(self.pool.spare.fetch_add(1, Relaxed)),
            Err(error) => {
                self.started.fetch_sub(1, Relaxed);
                log::error("thread_refused", format_args!("cannot start a blocking thread: {error}"));
            }
        }
    }
}

/// A job that the full queue dropped.
impl From<Abandoned> for Refusal {
    fn from(_: Abandoned) -> Self {
        Self::Overloaded
    }
}

/// Runs `work` on the blocking pool. It fails if the pool's queue is full, or if `work` panics.
///
/// # Panics
/// When called from anywhere but an async handler.
pub fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Promise<T, Refusal> {
    let (resolver, result) = promise();
    let job = Box::new(move || resolver.resolve(catch_unwind(AssertUnwindSafe(work)).map_err(|_| Refusal::Panicked)));
    POOL.with(|pool| pool.get().expect("`unblock` is for async handlers, which run on business threads").submit(job));
    result
}
