//! A lock that threads get in the order in which they asked.
//!
//! With a plain mutex, or with SQLite's own polling, a thread that commits batch after batch keeps the others out.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use crate::sys::lock;

pub(super) struct FairLock<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    /// `None` while a guard has it.
    value: Option<T>,
    waiting: VecDeque<ThreadId>,
}

pub(super) struct Guard<T> {
    home: Arc<FairLock<T>>,
    value: Option<T>,
}

impl<T> FairLock<T> {
    pub(super) fn new(value: T) -> Arc<Self> {
        let state = State { value: Some(value), waiting: VecDeque::new() };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() })
    }

    /// `None` if this thread's turn has not come in time.
    pub(super) fn acquire(self: &Arc<Self>, timeout: Duration) -> Option<Guard<T>> {
        let me = thread::current().id();
        let must_wait = |state: &mut State<T>| state.value.is_none() || state.waiting.front() != Some(&me);
        let mut state = lock(&self.state);
        state.waiting.push_back(me);
        let waited = self.changed.wait_timeout_while(state, timeout, must_wait);
        let (mut state, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        state.waiting.retain(|thread| *thread != me);
        if wait.timed_out() {
            return None;
        }
        Some(Guard { home: self.clone(), value: state.value.take() })
    }
}

impl<T> Deref for Guard<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("a guard has the value until it is dropped")
    }
}

impl<T> DerefMut for Guard<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("a guard has the value until it is dropped")
    }
}

impl<T> Drop for Guard<T> {
    fn drop(&mut self) {
        lock(&self.home.state).value = self.value.take();
        self.home.changed.notify_all();
    }
}
