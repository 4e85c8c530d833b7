//! A server's settings.

use std::io;
use std::thread;
use std::time::Duration;

const MAX_GATHER: Duration = Duration::from_millis(100);

/// How many threads a server has, and how much it takes on.
#[derive(Clone, Debug)]
pub struct Config {
    /// Threads that read, frame and write. One for every two cores.
    pub workers: usize,
    /// Threads that run async handlers. One for each core.
    pub threads: usize,
    /// The most threads for blocking handlers.
    pub blocking_threads: usize,
    /// Added to the niceness of those threads, so that they give way to all others. Zero unless set, and 19 at most.
    pub blocking_niceness: u8,
    /// The most requests of one address that are waiting or running. More are refused.
    pub queue: usize,
    /// The most bytes of one address's requests and unsent replies. More requests are refused.
    pub buffer_bytes: usize,
    /// The most open connections, if the process may have that many files. More wait in the backlog.
    pub max_connections: usize,
    /// The kernel's queue of connections not yet accepted.
    pub backlog: usize,
    /// How long stopping waits for requests in flight and for tasks.
    pub stop_timeout: Duration,
    /// The longest that a worker lets requests collect, so that they share the cost of waking the threads.
    /// It does so only while many clients each send seldom. Zero, the default, gives the lowest latency.
    pub gather: Duration,
}

impl Default for Config {
    fn default() -> Self {
        // This respects the process's CPU set and its cgroup's quota.
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = cores.div_ceil(2);
        Self {
            workers,
            threads: cores,
            blocking_threads: 64,
            blocking_niceness: 0,
            queue: 16_384,
            // Each worker has an even share, which must hold several of the largest requests.
            buffer_bytes: workers.max(4) * (128 << 20),
            max_connections: 100_000,
            backlog: 4096,
            stop_timeout: Duration::from_secs(15),
            gather: Duration::ZERO,
        }
    }
}

impl Config {
    pub(super) fn check(&self) -> io::Result<()> {
        if [self.workers, self.threads, self.blocking_threads, self.queue, self.max_connections].contains(&0) {
            let message = "workers, threads, blocking threads, queue and connections must each be at least 1";
            return Err(io::Error::other(message));
        }
        if self.gather > MAX_GATHER {
            return Err(io::Error::other(format!("gather is {:?}, and may be {MAX_GATHER:?} at most", self.gather)));
        }
        Ok(())
    }
}
