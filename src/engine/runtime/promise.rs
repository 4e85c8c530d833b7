//! A result that another thread supplies once: await it, attach a callback, or block for it.
//!
//! The lock inside is shared by two parties only, and held for a move.

use std::future::Future;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::notifier;
use super::waiter::Waiter;
use crate::sys::lock;

/// The [`Resolver`] was dropped without a result. Every promise's error type can say so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abandoned;

enum State<Raw, E> {
    Unobserved,
    Awaited(Waker),
    Callback(Box<dyn FnOnce(Result<Raw, E>) + Send>),
    Done(Result<Raw, E>),
    Taken,
}

/// The receiving side. Dropping it discards the result, but does not stop the work.
///
/// `Raw` is what the resolver supplies. It becomes a `T` on the receiver's thread, which keeps decoding
/// off the IO threads.
pub struct Promise<T, E, Raw = T> {
    state: Arc<Mutex<State<Raw, E>>>,
    convert: fn(Raw) -> Result<T, E>,
}

/// The supplying side.
pub struct Resolver<Raw, E: From<Abandoned>>(Option<Arc<Mutex<State<Raw, E>>>>);

/// Makes the two sides of a promise.
pub fn promise<T, E: From<Abandoned>>() -> (Resolver<T, E>, Promise<T, E>) {
    let state = Arc::new(Mutex::new(State::Unobserved));
    (Resolver(Some(state.clone())), Promise { state, convert: Ok })
}

impl<Raw, E: From<Abandoned>> Resolver<Raw, E> {
    /// Completes the promise. A callback runs here and now.
    pub fn resolve(mut self, result: Result<Raw, E>) {
        self.complete(|| result);
    }

    fn complete(&mut self, result: impl FnOnce() -> Result<Raw, E>) {
        let Some(shared) = self.0.take() else { return };
        let mut state = lock(&shared);
        match mem::replace(&mut *state, State::Taken) {
            State::Callback(callback) => {
                drop(state);
                // A caller's bug must not end a thread that everyone shares.
                drop(catch_unwind(AssertUnwindSafe(|| callback(result()))));
            }
            observer => {
                *state = State::Done(result());
                drop(state);
                if let State::Awaited(waker) = observer {
                    waker.wake();
                }
            }
        }
    }
}

impl<Raw, E: From<Abandoned>> Drop for Resolver<Raw, E> {
    fn drop(&mut self) {
        self.complete(|| Err(Abandoned.into()));
    }
}

impl<T, E> Promise<T, E> {
    /// A promise that is already complete.
    pub fn ready(result: Result<T, E>) -> Self {
        Self { state: Arc::new(Mutex::new(State::Done(result))), convert: Ok }
    }

    /// Converts the result when it is received.
    pub fn decoded<U>(self, convert: fn(T) -> Result<U, E>) -> Promise<U, E, T> {
        Promise { state: self.state, convert }
    }
}

impl<T, E, Raw> Promise<T, E, Raw> {
    /// Blocks this thread until the result comes. Not for async handlers, which should `.await`.
    pub fn wait(self) -> Result<T, E> {
        block_on(self)
    }

    /// Like [`Promise::wait`], but gives up with `None` after `timeout`.
    pub fn wait_timeout(self, timeout: Duration) -> Option<Result<T, E>> {
        block_until(Instant::now().checked_add(timeout), self)
    }

    /// Calls `callback` with the result: at once if it is there, else on the resolver's thread, so keep it short.
    pub fn then(self, callback: impl FnOnce(Result<T, E>) + Send + 'static)
    where
        (T, E, Raw): 'static,
    {
        let convert = self.convert;
        let callback = move |result: Result<Raw, E>| callback(result.and_then(convert));
        let mut state = lock(&self.state);
        match mem::replace(&mut *state, State::Taken) {
            State::Done(result) => {
                drop(state);
                callback(result);
            }
            _ => *state = State::Callback(Box::new(callback)),
        }
    }
}

impl<T, E, Raw> Future for Promise<T, E, Raw> {
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let mut state = lock(&self.state);
        match mem::replace(&mut *state, State::Taken) {
            State::Done(result) => {
                drop(state);
                return Poll::Ready(result.and_then(self.convert));
            }
            State::Awaited(waker) if waker.will_wake(context.waker()) => *state = State::Awaited(waker),
            _ => *state = State::Awaited(context.waker().clone()),
        }
        Poll::Pending
    }
}

/// Runs a future to its end on this thread.
pub fn block_on<F: Future>(future: F) -> F::Output {
    block_until(None, future).expect("only a deadline ends the wait early")
}

fn block_until<F: Future>(deadline: Option<Instant>, future: F) -> Option<F::Output> {
    let waiter = Waiter::new();
    let waker = Waker::from(waiter.clone());
    let mut future = std::pin::pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return None;
        }
        notifier::end_turn();
        waiter.sleep(deadline);
    }
}
