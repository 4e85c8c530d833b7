//! A result that another thread supplies once: await it, attach a callback, or block for it.
//!
//! The lock inside is shared by the two sides only, and held for a move. It is why no wake-up is lost here: the
//! receiver leaves its waker, and the resolver leaves the result, under the same lock.

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::Future;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::notifier::{Notifier, outside_turn};
use super::panics;
use super::sync::{AtomicBool, Mutex, lock, thread_local};

/// The [`Resolver`] was dropped without a result. Every promise's error type can say so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abandoned;

enum State<Raw, E> {
    Unobserved,
    Awaited(Waker),
    Callback(Box<dyn FnOnce(Result<Raw, E>) + Send>),
    Done(Result<Raw, E>),
    /// The result has been received, or nobody wants it.
    Taken,
}

type Shared<Raw, E> = Arc<Mutex<State<Raw, E>>>;
type Decode<Raw, T, E> = fn(Raw) -> Result<T, E>;

/// The receiving side. Dropping it discards the result, but does not stop the work.
///
/// `Raw` is what the resolver supplies. It becomes a `T` on the receiver's thread, which keeps decoding
/// off the IO threads.
pub struct Promise<T, E, Raw = T> {
    state: Claim<Raw, E>,
    decoder: Decoder<T, E, Raw>,
}

/// The receiver's hold on the state.
struct Claim<Raw, E> {
    shared: Shared<Raw, E>,
    /// The result has been taken, or left to a callback.
    is_settled: bool,
}

impl<Raw, E> Drop for Claim<Raw, E> {
    /// A [`PromisePool`] may keep the state for long, so an unwanted result or waker must not stay in it.
    #[inline]
    fn drop(&mut self) {
        if !self.is_settled {
            let unwanted = mem::replace(&mut *lock(&self.shared), State::Taken);
            drop(unwanted);
        }
    }
}

struct Decoder<T, E, Raw> {
    /// The steps before the last. `None` until [`Promise::decoded`] gives a step.
    earlier: Option<Box<[Decode<Raw, Raw, E>]>>,
    last: Decode<Raw, T, E>,
}

/// The supplying side.
pub struct Resolver<Raw, E: From<Abandoned>>(Option<Shared<Raw, E>>);

/// Makes the two sides of a promise.
pub fn promise<T, E: From<Abandoned>>() -> (Resolver<T, E>, Promise<T, E>) {
    sides_of(Arc::new(Mutex::new(State::Unobserved)))
}

fn sides_of<T, E: From<Abandoned>>(shared: Shared<T, E>) -> (Resolver<T, E>, Promise<T, E>) {
    (Resolver(Some(shared.clone())), Promise::new(shared))
}

/// Makes promises in the memory of earlier ones, for a thread that makes one for each request.
pub(crate) struct PromisePool<T, E> {
    /// Oldest first, so the first is the likeliest to be free.
    states: VecDeque<Shared<T, E>>,
}

impl<T, E: From<Abandoned>> PromisePool<T, E> {
    const MAX_STATES: usize = 1024;

    /// An empty pool.
    pub(crate) const fn new() -> Self {
        Self { states: VecDeque::new() }
    }

    /// Like [`promise`].
    pub(crate) fn promise(&mut self) -> (Resolver<T, E>, Promise<T, E>) {
        let shared = self.reuse_oldest().unwrap_or_else(|| Arc::new(Mutex::new(State::Unobserved)));
        self.states.push_back(shared.clone());
        sides_of(shared)
    }

    /// The oldest state, made new, if both sides of its promise have gone.
    fn reuse_oldest(&mut self) -> Option<Shared<T, E>> {
        let mut oldest = self.states.pop_front()?;
        if let Some(state) = Arc::get_mut(&mut oldest) {
            *state = Mutex::new(State::Unobserved);
            return Some(oldest);
        }
        if self.states.len() + 1 < Self::MAX_STATES {
            self.states.push_back(oldest);
        }
        None
    }
}

impl<Raw, E: From<Abandoned>> Resolver<Raw, E> {
    /// Completes the promise. A callback runs here and now.
    #[inline]
    pub fn resolve(mut self, result: Result<Raw, E>) {
        let shared = self.0.take().expect("a resolver is used once");
        complete(&shared, result);
    }
}

impl<Raw, E: From<Abandoned>> Drop for Resolver<Raw, E> {
    #[inline]
    fn drop(&mut self) {
        if let Some(shared) = self.0.take() {
            complete(&shared, Err(Abandoned.into()));
        }
    }
}

fn complete<Raw, E>(shared: &Shared<Raw, E>, result: Result<Raw, E>) {
    let mut state = lock(shared);
    match mem::replace(&mut *state, State::Taken) {
        State::Unobserved => *state = State::Done(result),
        State::Awaited(waker) => {
            *state = State::Done(result);
            drop(state);
            panics::catch(|| waker.wake());
        }
        State::Callback(callback) => {
            drop(state);
            outside_turn(|| panics::catch(|| callback(result)));
        }
        State::Taken => {}
        State::Done(_) => unreachable!("a promise is completed once"),
    }
}

impl<T, E> Promise<T, E> {
    fn new(shared: Shared<T, E>) -> Self {
        Self { state: Claim { shared, is_settled: false }, decoder: Decoder { earlier: None, last: Ok } }
    }

    /// A promise that is already complete.
    pub fn ready(result: Result<T, E>) -> Self {
        Self::new(Arc::new(Mutex::new(State::Done(result))))
    }

    /// Converts the result when it is received, after any conversion that was given before.
    #[inline]
    pub fn decoded<U>(self, convert: fn(T) -> Result<U, E>) -> Promise<U, E, T> {
        let earlier = match self.decoder.earlier {
            Some(steps) => steps.into_iter().chain([self.decoder.last]).collect(),
            None => Box::default(),
        };
        Promise { state: self.state, decoder: Decoder { earlier: Some(earlier), last: convert } }
    }
}

impl<T, E, Raw> Decoder<T, E, Raw> {
    fn decode(&self, result: Result<Raw, E>) -> Result<T, E> {
        let mut raw = result?;
        for step in self.earlier.as_deref().unwrap_or_default() {
            raw = step(raw)?;
        }
        (self.last)(raw)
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
    pub fn then(mut self, callback: impl FnOnce(Result<T, E>) + Send + 'static)
    where
        (T, E, Raw): 'static,
    {
        self.state.is_settled = true;
        let decoder = self.decoder;
        let callback = move |result| callback(decoder.decode(result));
        let mut state = lock(&self.state.shared);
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

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let this = self.get_mut();
        let mut state = lock(&this.state.shared);
        match &mut *state {
            State::Done(_) => {
                let State::Done(result) = mem::replace(&mut *state, State::Taken) else { unreachable!() };
                drop(state);
                this.state.is_settled = true;
                return Poll::Ready(this.decoder.decode(result));
            }
            State::Awaited(waker) => waker.clone_from(context.waker()),
            state => *state = State::Awaited(context.waker().clone()),
        }
        Poll::Pending
    }
}

/// Runs a future to its end on this thread.
pub fn block_on<F: Future>(future: F) -> F::Output {
    block_until(None, future).expect("only a deadline ends the wait early")
}

fn block_until<F: Future>(deadline: Option<Instant>, future: F) -> Option<F::Output> {
    // Taken and not shared, since a future may itself block, and would then use up our wake.
    let spare = SPARE_BLOCKED_THREAD.try_with(Cell::take).ok().flatten();
    let blocked = spare.unwrap_or_else(BlockedThread::new);
    let output = blocked.run_until(deadline, future);
    let _ = SPARE_BLOCKED_THREAD.try_with(|spare| spare.set(Some(blocked)));
    output
}

thread_local! {
    static SPARE_BLOCKED_THREAD: Cell<Option<Arc<BlockedThread>>> = const { Cell::new(None) };
}

/// The waker of a thread that blocks on a future.
struct BlockedThread {
    is_woken: AtomicBool,
    notifier: Arc<Notifier>,
}

impl BlockedThread {
    fn new() -> Arc<Self> {
        Arc::new(Self { is_woken: AtomicBool::new(false), notifier: Notifier::for_thread() })
    }

    fn run_until<F: Future>(self: &Arc<Self>, deadline: Option<Instant>, future: F) -> Option<F::Output> {
        let waker = Waker::from(self.clone());
        let mut future = pin!(future);
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(output);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return None;
            }
            self.notifier.park(deadline, || self.is_woken.load(Relaxed));
            // Acquire pairs with the Release in `wake`, so that the next poll sees what the waker did.
            self.is_woken.swap(false, Acquire);
        }
    }
}

impl Wake for BlockedThread {
    fn wake(self: Arc<Self>) {
        self.is_woken.swap(true, Release);
        self.notifier.notify();
    }
}
