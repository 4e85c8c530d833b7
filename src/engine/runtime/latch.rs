//! Something that happens once, and that any number of futures may wait for.

use std::future::Future;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use slab::Slab;

use crate::sys::lock;

#[derive(Default)]
pub(crate) struct Latch(Mutex<State>);

#[derive(Default)]
struct State {
    is_open: bool,
    wakers: Slab<Waker>,
}

impl Latch {
    pub(crate) fn open(&self) {
        let mut state = lock(&self.0);
        state.is_open = true;
        let wakers = mem::take(&mut state.wakers);
        drop(state);
        for (_, waker) in wakers {
            waker.wake();
        }
    }

    pub(crate) fn opened(self: &Arc<Self>) -> Opened {
        Opened { latch: self.clone(), key: None }
    }
}

/// The future of [`Latch::opened`]. Dropping it takes its waker back, so a loop may make one in each round.
pub(crate) struct Opened {
    latch: Arc<Latch>,
    key: Option<usize>,
}

impl Future for Opened {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let this = self.get_mut();
        let mut state = lock(&this.latch.0);
        if state.is_open {
            return Poll::Ready(());
        }
        let replaced = this.key.map(|key| state.wakers.remove(key));
        this.key = Some(state.wakers.insert(context.waker().clone()));
        // A waker may own a task that waits for this latch too, so it is dropped after the lock.
        drop(state);
        drop(replaced);
        Poll::Pending
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        let Some(key) = self.key else { return };
        let waker = lock(&self.latch.0).wakers.try_remove(key);
        drop(waker);
    }
}
