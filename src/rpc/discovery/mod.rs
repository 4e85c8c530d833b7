//! Finding servers through Redis. The plain [`Client`](super::Client) knows nothing of this.
//!
//! One hash holds the roster, so it works on a Redis Cluster too. A field is a server's address, and its value
//! is when the entry expires, then the server's namespaces. All times are Redis's, so no two clocks need agree.

mod announcement;
mod cluster;

use std::io;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

pub use announcement::Announcement;
pub use cluster::{Choice, Cluster};

use crate::engine::runtime::spawn_thread;

const ROSTER: &str = "bidloop:rpc:v1:servers";

/// Runs `work` after each `interval` on a thread of its own, until the sender is dropped.
fn repeat(interval: Duration, mut work: impl FnMut() + Send + 'static) -> io::Result<(Sender<()>, JoinHandle<()>)> {
    let (stop, stopped) = channel();
    let thread = spawn_thread("discovery", move || {
        while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            work();
        }
    })?;
    Ok((stop, thread))
}
