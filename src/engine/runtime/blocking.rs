//! The pool for handlers that must block, so that they never hold a business thread.
//!
//! Threads start as they are needed, up to a limit, and end with the server.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::panics;
use super::promise::{Promise, promise};
use super::refusal::Refusal;
use super::threads::spawn_thread;
use crate::sys::{self, lock};
use crate::telemetry::log;

const MAX_WAITING_JOBS: usize = 4096;

type Job = Box<dyn FnOnce() + Send>;

pub(crate) struct BlockingPool {
    shared: Arc<Shared>,
    max_threads: usize,
    niceness: u8,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_news: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    idle_threads: usize,
    is_closed: bool,
}

impl BlockingPool {
    pub(crate) fn new(max_threads: usize, niceness: u8) -> Self {
        Self { shared: Arc::default(), max_threads, niceness }
    }

    pub(crate) fn submit<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Promise<T, Refusal> {
        let mut state = lock(&self.shared.state);
        if state.jobs.len() >= state.idle_threads && state.threads < self.max_threads {
            self.add_thread(&mut state);
        }
        if state.jobs.len() >= MAX_WAITING_JOBS || state.threads == 0 {
            drop(state);
            return Promise::ready(Err(Refusal::Overloaded));
        }
        let (resolver, result) = promise();
        state.jobs.push_back(Box::new(move || resolver.resolve(panics::catch(work).ok_or(Refusal::Panicked))));
        drop(state);
        self.shared.has_news.notify_one();
        result
    }

    fn add_thread(&self, state: &mut State) {
        let shared = self.shared.clone();
        let niceness = self.niceness;
        let work = move || {
            sys::lower_priority(niceness);
            while let Some(job) = shared.next_job() {
                // A result that nobody waits for is dropped here, which may panic too.
                panics::catch(job);
            }
        };
        match spawn_thread("blocking", work) {
            Ok(_) => state.threads += 1,
            Err(error) => log::error("thread_refused", format_args!("cannot start a blocking thread: {error}")),
        }
    }
}

impl Shared {
    /// Waits for a job. `None` means that the pool has closed, and that every job has been taken.
    fn next_job(&self) -> Option<Job> {
        let mut state = lock(&self.state);
        state.idle_threads += 1;
        while state.jobs.is_empty() && !state.is_closed {
            state = self.has_news.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state.idle_threads -= 1;
        state.jobs.pop_front()
    }
}

impl Drop for BlockingPool {
    fn drop(&mut self) {
        lock(&self.shared.state).is_closed = true;
        self.shared.has_news.notify_all();
    }
}
