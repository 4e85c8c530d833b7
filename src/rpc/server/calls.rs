//! One connection's unanswered calls: whose turn it is, and which have been interrupted.
//!
//! The connection's worker enters and interrupts calls; the business threads run and remove them.

use std::collections::BTreeMap;
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::sys::lock;

pub(super) struct Calls {
    serial: bool,
    /// By order of arrival. Ids cannot serve, because a client may repeat them.
    unanswered: Mutex<BTreeMap<u64, Entry>>,
}

struct Entry {
    id: i32,
    interrupted: bool,
    waker: Option<Waker>,
}

/// A call's place among [`Calls`]. Dropping it, whether or not the call ran, gives the place up.
pub(super) struct Ticket {
    calls: Arc<Calls>,
    number: u64,
}

impl Calls {
    pub(super) fn new(serial: bool) -> Arc<Self> {
        Arc::new(Self { serial, unanswered: Mutex::default() })
    }

    pub(super) fn enter(self: &Arc<Self>, id: i32) -> Ticket {
        let mut unanswered = lock(&self.unanswered);
        let number = unanswered.last_key_value().map_or(0, |(last, _)| last + 1);
        unanswered.insert(number, Entry { id, interrupted: false, waker: None });
        Ticket { calls: self.clone(), number }
    }

    /// A call that is still waiting for its turn is not affected.
    pub(super) fn interrupt(&self, id: i32) {
        let running = if self.serial { 1 } else { usize::MAX };
        if let Some(entry) = lock(&self.unanswered).values_mut().take(running).find(|entry| entry.id == id) {
            entry.interrupted = true;
            entry.wake();
        }
    }
}

impl Entry {
    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Ticket {
    pub(super) fn wait_for_turn(&self) -> impl Future<Output = ()> {
        poll_fn(|context| {
            if self.calls.serial {
                let mut unanswered = lock(&self.calls.unanswered);
                if unanswered.keys().next() != Some(&self.number) {
                    unanswered.entry(self.number).and_modify(|entry| entry.waker = Some(context.waker().clone()));
                    return Poll::Pending;
                }
            }
            Poll::Ready(())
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
            Poll::Ready(output) if can_be_stopped || !self.is_interrupted(context) => Poll::Ready(Some(output)),
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending if can_be_stopped && self.is_interrupted(context) => Poll::Ready(None),
            Poll::Pending => Poll::Pending,
        })
    }

    /// If it is not, a later interrupt wakes the task.
    fn is_interrupted(&self, context: &Context) -> bool {
        lock(&self.calls.unanswered).get_mut(&self.number).is_some_and(|entry| {
            entry.waker = Some(context.waker().clone());
            entry.interrupted
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut unanswered = lock(&self.calls.unanswered);
        unanswered.remove(&self.number);
        if self.calls.serial {
            unanswered.values_mut().take(1).for_each(Entry::wake);
        }
    }
}
