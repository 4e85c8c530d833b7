//! Why Redis is not serving, as the IO thread tells it to callers.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::sys::lock;

/// Redis does not announce that it has stopped refusing commands, so a refusal counts for this long.
const REFUSAL_LASTS: Duration = Duration::from_secs(3);

/// The kind of a [`Trouble`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// No connection can be made, or the server has gone silent.
    Away,
    /// The server is reading its data from disk.
    Loading,
    /// A script has run for too long, and nothing else can run.
    Busy,
    /// The server is at its `maxmemory`, and refuses writes.
    OutOfMemory,
    /// The server cannot write to its disk or reach its replicas, and refuses writes.
    CannotSave,
    /// The server is a replica, or a part of the cluster has no primary.
    NoPrimary,
    /// The login is wrong, or the user's ACL forbids a command or a key.
    Denied,
    /// The TLS handshake fails.
    Tls,
    /// The URL does not fit the server, or the server is too old.
    Misconfigured,
}

/// What keeps Redis from serving. See [`Client::trouble`](super::Client::trouble).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    /// Its kind.
    pub cause: Cause,
    /// A sentence for a person, with the server's address. It holds no password.
    pub message: String,
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The IO thread writes it when something changes, so reading it seldom misses the cache.
#[derive(Default)]
pub(super) struct Status {
    is_connected: AtomicBool,
    /// The latest fault of a connection, until all connections are well again.
    fault: Mutex<Option<Trouble>>,
    /// The latest refusal of a command, and when it came.
    refusal: Mutex<Option<(Trouble, Instant)>>,
}

impl Status {
    pub fn is_connected(&self) -> bool {
        self.is_connected.load(Ordering::Relaxed)
    }

    pub fn set_connected(&self, is_connected: bool) {
        self.is_connected.store(is_connected, Ordering::Relaxed);
    }

    pub fn trouble(&self, now: Instant) -> Option<Trouble> {
        self.fault().or_else(|| self.recent_refusal(now))
    }

    pub fn fault(&self) -> Option<Trouble> {
        lock(&self.fault).clone()
    }

    pub fn set_fault(&self, fault: Option<Trouble>) {
        *lock(&self.fault) = fault;
    }

    pub fn recent_refusal(&self, now: Instant) -> Option<Trouble> {
        match &*lock(&self.refusal) {
            Some((trouble, at)) if now < *at + REFUSAL_LASTS => Some(trouble.clone()),
            _ => None,
        }
    }

    pub fn set_refusal(&self, refusal: Trouble, now: Instant) {
        *lock(&self.refusal) = Some((refusal, now));
    }
}
