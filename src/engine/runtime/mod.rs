//! What runs handlers and wakes threads: the executor, promises, timers and hand-overs. It knows no socket.

mod backoff;
mod blocking;
pub(crate) mod executor;
mod mailbox;
pub(crate) mod notifier;
mod promise;
pub(crate) mod spin_wait;
mod timer;
mod waiter;

use std::io;
use std::thread::{self, JoinHandle};
use std::time::Instant;

pub use backoff::{Backoff, random};
pub use blocking::unblock;
pub use mailbox::Mailbox;
pub use notifier::{Notifier, end_turn};
pub use promise::{Abandoned, Promise, Resolver, block_on, promise};
pub use timer::{Sleep, before, sleep, sleep_until};

use crate::sys;

/// Starts a named thread.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work)
}

/// Starts a thread on the requests' path. It works in turns: the notifiers that it rings sound together,
/// when it next waits or calls [`end_turn`].
pub fn spawn_stage(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    spawn_thread(name, || {
        sys::run_in_batches();
        notifier::work_in_turns();
        work();
        end_turn();
    })
}

/// The earlier of two deadlines, where `None` is never.
pub fn earliest(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}
