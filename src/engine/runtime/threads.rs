//! Starting threads, each with what its kind needs.

use std::io;
use std::thread::{self, JoinHandle};

use super::{channel, notifier, panics, scheduling};
use crate::sys;
use crate::telemetry::log;

/// The status that sysexits.h gives to an internal error.
const EXIT_SOFTWARE: i32 = 70;

/// Starts a named thread for work in the background.
pub(crate) fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let inherits_batch_policy = sys::runs_in_batches();
    thread::Builder::new().name(name.into()).spawn(move || {
        if inherits_batch_policy {
            sys::stop_running_in_batches();
        }
        work();
    })
}

/// Starts a thread that the process cannot do without. It sends in a lane of its own.
///
/// If it panics, the process ends: a server that has lost a worker would look healthy, and answer nobody.
pub(crate) fn spawn_core(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let last_words = format!("the thread `{name}` has died, and the process cannot go on without it");
    spawn_thread(name, move || {
        if panics::catch(|| channel::with_own_lane(work)).is_none() {
            log::error("thread_died", last_words);
            std::process::exit(EXIT_SOFTWARE);
        }
    })
}

/// Starts a core thread that drives sockets. It works in turns, so it runs users' code only in
/// [`outside_turn`](notifier::outside_turn).
pub(crate) fn spawn_stage(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    spawn_core(name, || {
        scheduling::become_socket_thread();
        notifier::work_in_turns();
        work();
        notifier::end_turn();
    })
}
