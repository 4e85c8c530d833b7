//! One connection's calls in flight: which may start, and which have been interrupted.
//!
//! The connection's worker enters and interrupts calls; the business threads run and remove them.

use std::collections::BTreeMap;
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::sys::lock;

pub(super) struct CallsInFlight {
    /// Whether each call waits until those before it have been answered.
    is_serial: bool,
    /// By order of arrival. Ids cannot serve, because a client may repeat them.
    calls: Mutex<BTreeMap<u64, CallState>>,
}

struct CallState {
    id: i32,
    is_interrupted: bool,
    waker: Option<Waker>,
}

/// Keeps a call among the [`CallsInFlight`]. Dropping it removes the call, whether or not it ran.
pub(super) struct CallGuard {
    in_flight: Arc<CallsInFlight>,
    number: u64,
}

impl CallsInFlight {
    pub(super) fn new(is_serial: bool) -> Arc<Self> {
        Arc::new(Self { is_serial, calls: Mutex::default() })
    }

    pub(super) fn enter(self: &Arc<Self>, id: i32) -> CallGuard {
        let mut calls = lock(&self.calls);
        let number = calls.last_key_value().map_or(0, |(last, _)| last + 1);
        calls.insert(number, CallState { id, is_interrupted: false, waker: None });
        CallGuard { in_flight: self.clone(), number }
    }

    /// A serial call that has not started is not affected.
    pub(super) fn interrupt(&self, id: i32) {
        let started = if self.is_serial { 1 } else { usize::MAX };
        if let Some(call) = lock(&self.calls).values_mut().take(started).find(|call| call.id == id) {
            call.is_interrupted = true;
            call.wake();
        }
    }
}

impl CallState {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl CallGuard {
    /// Ends at once, unless the connection is serial.
    pub(super) fn wait_for_earlier_calls(&self) -> impl Future<Output = ()> {
        poll_fn(|context| {
            if !self.in_flight.is_serial {
                return Poll::Ready(());
            }
            let mut calls = lock(&self.in_flight.calls);
            if calls.keys().next() == Some(&self.number) {
                return Poll::Ready(());
            }
            self.state_in(&mut calls).waker = Some(context.waker().clone());
            Poll::Pending
        })
    }

    /// The call's output, or `None` after an interrupt. A call that cannot be stopped is waited for all the
    /// same, so that it neither overlaps the next in serial mode nor escapes the limit on calls in flight.
    pub(super) fn unless_interrupted<F: Future>(
        &self,
        mut call: Pin<&mut F>,
        can_be_stopped: bool,
    ) -> impl Future<Output = Option<F::Output>> {
        poll_fn(move |context| match call.as_mut().poll(context) {
            Poll::Ready(_) if !can_be_stopped && self.is_interrupted(context) => Poll::Ready(None),
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending if can_be_stopped && self.is_interrupted(context) => Poll::Ready(None),
            Poll::Pending => Poll::Pending,
        })
    }

    /// If it is not, a later interrupt wakes the task.
    fn is_interrupted(&self, context: &Context) -> bool {
        let mut calls = lock(&self.in_flight.calls);
        let state = self.state_in(&mut calls);
        state.waker = Some(context.waker().clone());
        state.is_interrupted
    }

    fn state_in<'a>(&self, calls: &'a mut BTreeMap<u64, CallState>) -> &'a mut CallState {
        calls.get_mut(&self.number).expect("only its guard removes a call")
    }
}

impl Drop for CallGuard {
    fn drop(&mut self) {
        let mut calls = lock(&self.in_flight.calls);
        calls.remove(&self.number);
        if self.in_flight.is_serial
            && let Some(next) = calls.values_mut().next()
        {
            next.wake();
        }
    }
}
