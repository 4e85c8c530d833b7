//! A handler with its type hidden, which can be called without allocating.
//!
//! Each handler's future has a type of its own, so a router must box it. Here the box, a *slot*, outlives the
//! request and serves the next one.

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use super::into_response::IntoResponse;
use super::request::Request;
use super::response::Response;
use crate::sys::lock;

/// Threads take a pool each, in turn, so up to this many never meet at a lock.
const POOLS: usize = 64;
const MAX_IDLE_SLOTS: usize = 1024;

static NEXT_POOL: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static OWN_POOL: usize = NEXT_POOL.fetch_add(1, Relaxed) % POOLS;
}

pub(super) struct Endpoint {
    new_slot: Box<dyn Fn() -> Box<dyn Slot> + Send + Sync>,
    /// They are here and not in thread-locals so that the state, which slots hold, is dropped with the router.
    pools: Vec<Pool>,
}

/// Idle slots. The alignment keeps each pool out of its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Pool(Mutex<Vec<Box<dyn Slot>>>);

/// Runs one request at a time.
trait Slot: Send {
    fn start(&mut self, request: Request);
    fn poll(&mut self, context: &mut Context) -> Poll<Response>;
}

struct TypedSlot<Handler, F> {
    handler: Handler,
    future: Pin<Box<Option<F>>>,
}

impl Endpoint {
    /// `new_handler` is called once for each slot, so whatever it clones is not cloned for each request.
    pub(super) fn new<Handler, F>(new_handler: impl Fn() -> Handler + Send + Sync + 'static) -> Self
    where
        Handler: Fn(Request) -> F + Send + 'static,
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        Self {
            new_slot: Box::new(move || Box::new(TypedSlot { handler: new_handler(), future: Box::pin(None) })),
            pools: (0..POOLS).map(|_| Pool::default()).collect(),
        }
    }

    /// The request moves into the slot at once, so the future is two pointers, and cheap to move.
    pub(super) fn call(&self, request: Request) -> impl Future<Output = Response> {
        // The task may end on another thread. The slot still goes back to this pool, or it would run dry.
        let Pool(pool) = &self.pools[OWN_POOL.with(|index| *index)];
        let idle_slot = lock(pool).pop();
        let mut slot = idle_slot.unwrap_or_else(&self.new_slot);
        slot.start(request);

        async move {
            let response = poll_fn(|context| slot.poll(context)).await;
            let mut idle_slots = lock(pool);
            if idle_slots.len() < MAX_IDLE_SLOTS {
                idle_slots.push(slot);
            }
            response
        }
    }
}

impl<Handler, F> Slot for TypedSlot<Handler, F>
where
    Handler: Fn(Request) -> F + Send,
    F: Future<Output: IntoResponse> + Send,
{
    fn start(&mut self, request: Request) {
        self.future.set(Some((self.handler)(request)));
    }

    fn poll(&mut self, context: &mut Context) -> Poll<Response> {
        let future = self.future.as_mut().as_pin_mut().expect("a slot is started before it is polled");
        let output = ready!(future.poll(context));
        self.future.set(None);
        Poll::Ready(output.into_response())
    }
}
