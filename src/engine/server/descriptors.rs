//! How many connections may be open. All servers of a process share its limit on open files.
//!
//! Clients must never take the last descriptors, or the process could not open a database or reach Redis.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sys;
use crate::telemetry::metrics;

/// For Redis, databases and files.
const SPARE_FOR_PROCESS: usize = 128;
/// A query opens a database, its log and a temporary file.
const SPARE_FOR_BLOCKING_THREAD: usize = 3;

/// What the running servers hold for their own threads, and what they would like to be left spare.
static HELD: AtomicUsize = AtomicUsize::new(0);
static SPARE: AtomicUsize = AtomicUsize::new(0);
static ALL_CONNECTIONS: AtomicUsize = AtomicUsize::new(0);

/// One server's count of its connections.
pub(super) struct ConnectionLimit {
    open: AtomicUsize,
    max_connections: usize,
    max_files: usize,
    held: usize,
    spare: usize,
}

/// One open connection's part of the limit, which dropping it gives back.
pub(super) struct Permit(Arc<ConnectionLimit>);

impl ConnectionLimit {
    /// For a server whose threads and listeners hold `held` descriptors.
    pub(super) fn new(max_connections: usize, held: usize, blocking_threads: usize) -> io::Result<Arc<Self>> {
        let max_files = sys::raise_open_file_limit()?;
        let spare = blocking_threads.saturating_mul(SPARE_FOR_BLOCKING_THREAD).min(max_files);
        HELD.fetch_add(held, Relaxed);
        SPARE.fetch_add(spare, Relaxed);
        let limit = Arc::new(Self { open: AtomicUsize::new(0), max_connections, max_files, held, spare });
        if limit.max_for_process() == 0 {
            return Err(io::Error::other(format!(
                "the threads need {} open files, but the process may have {max_files}; \
                 raise the limit with `ulimit -n`, or lower --workers",
                HELD.load(Relaxed)
            )));
        }
        metrics::gauge("bidloop_open_connections", "Connections open.", &[], &limit, |limit| {
            limit.open.load(Relaxed) as f64
        });
        Ok(limit)
    }

    /// Under a low limit, clients and the spare get half each.
    fn max_for_process(&self) -> usize {
        let free = self.max_files.saturating_sub(HELD.load(Relaxed));
        free - (SPARE_FOR_PROCESS + SPARE.load(Relaxed)).min(free.div_ceil(2))
    }

    /// Only the server's boss may call this.
    pub(super) fn acquire(self: &Arc<Self>) -> io::Result<Permit> {
        let open = self.open.load(Relaxed);
        if open >= self.max_connections || ALL_CONNECTIONS.load(Relaxed) >= self.max_for_process() {
            return Err(io::Error::other(format!("{open} are open; raise --max-connections and `ulimit -n`")));
        }
        self.open.fetch_add(1, Relaxed);
        ALL_CONNECTIONS.fetch_add(1, Relaxed);
        Ok(Permit(self.clone()))
    }
}

impl Drop for ConnectionLimit {
    fn drop(&mut self) {
        HELD.fetch_sub(self.held, Relaxed);
        SPARE.fetch_sub(self.spare, Relaxed);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
        ALL_CONNECTIONS.fetch_sub(1, Relaxed);
    }
}
