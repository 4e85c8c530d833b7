//! The threads, and the hand-overs between them.
//!
//! ```text
//!           sockets            request + completion token
//! boss ───────────────► workers ────────────────────────► business threads
//! accepts               frame   ◄──────────────────────── run handlers
//!                                    reply + token
//! ```
//!
//! A [`Server`] runs any number of [`Protocol`]s on these threads. The rest of this module is what
//! handlers, and the clients in the layers above, are built from.

mod backoff;
mod bell;
mod blocking;
mod boss;
mod connection;
pub(crate) mod digits;
mod dispatch;
mod executor;
mod linger;
pub mod link;
pub mod log;
mod mailbox;
pub mod metrics;
mod poller;
mod promise;
mod protocol;
mod readiness;
mod server;
pub(crate) mod spares;
pub mod sys;
pub mod time;
mod timer;
pub mod url;
mod waiter;
mod worker;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

pub use backoff::{Backoff, random};
pub use bell::{Bell, end_turn};
pub use blocking::unblock;
pub use mailbox::Mailbox;
pub use poller::Poller;
pub use promise::{Abandoned, Promise, Resolver, block_on, promise};
pub use protocol::{Frame, Order, Priority, Protocol, Refusal, Rules, Step, Wire};
pub use server::{Config, Running, Server, serve};
pub use timer::{Sleep, before, sleep, sleep_until};

/// The help text of `bidloop_queue_depth`, which has a `queue` label.
pub(crate) const QUEUE_DEPTH_HELP: &str = "Items waiting between two threads.";
/// The help text of `bidloop_stage_seconds`, which has a `stage` label.
pub(crate) const STAGE_HELP: &str = "Time that requests spend in each stage.";

/// Starts a named thread.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work)
}

/// Starts a thread on the requests' path. It works in turns: the bells that it rings sound together,
/// when it next waits or calls [`end_turn`].
pub fn spawn_stage(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    spawn_thread(name, || {
        sys::run_in_batches();
        bell::work_in_turns();
        work();
        end_turn();
    })
}

/// Locks, even after another holder has panicked: a panic costs one request, not every later one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The earlier of two deadlines, where `None` is never.
pub fn earliest(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}
