//! The Redis hash that lists the servers, and the threads that keep in step with it.
//!
//! It is one hash, so it works on a Redis Cluster too. A field is a server's address, and its value is when the
//! entry expires, then the server's namespaces. All times are Redis's, so no two clocks need agree.

use std::io;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::engine::runtime::spawn_thread;

pub(super) const ROSTER_KEY: &str = "bidloop:rpc:v1:servers";

/// A thread that does some work after each interval. It ends soon after this is dropped.
pub(super) struct Periodic {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl Periodic {
    pub(super) fn start(interval: Duration, mut work: impl FnMut() + Send + 'static) -> io::Result<Self> {
        let (stop, stopped) = channel();
        let thread = spawn_thread("discovery", move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                work();
            }
        })?;
        Ok(Self { stop, thread })
    }

    /// Also waits for any work that is under way.
    pub(super) fn stop(self) {
        drop(self.stop);
        drop(self.thread.join());
    }
}
