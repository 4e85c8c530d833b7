//! What a client's callers and its IO thread both see.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use serde::de::DeserializeOwned;

use super::config::ClientConfig;
use super::error::Error;
use crate::engine::Resolver;
use crate::rpc::format::Format;

pub(super) const MAX_UNANSWERED_CALLS: usize = 16_384;
const MAX_UNSENT_BYTES: usize = 64 << 20;

pub(super) struct Shared {
    pub(super) config: ClientConfig,
    unanswered: AtomicUsize,
    unsent_bytes: AtomicUsize,
    pub(super) is_failing: AtomicBool,
    /// The last clone of the client has gone.
    pub(super) is_dropped: AtomicBool,
}

/// A call on its way to the IO thread.
pub(super) struct Call {
    pub(super) packet: Vec<u8>,
    pub(super) deadline: Instant,
    pub(super) resolver: Resolver<Encoded, Error>,
}

/// A result as it came, which is decoded on the thread that receives it.
pub struct Encoded {
    pub(super) format: Format,
    pub(super) bytes: Vec<u8>,
}

impl Encoded {
    pub(in crate::rpc) fn decode<T: DeserializeOwned>(self) -> Result<T, Error> {
        self.format.decode(&self.bytes).map_err(Error::Undecodable)
    }
}

impl Shared {
    pub(super) fn new(config: ClientConfig) -> Self {
        Self {
            config,
            unanswered: AtomicUsize::new(0),
            unsent_bytes: AtomicUsize::new(0),
            is_failing: AtomicBool::new(false),
            is_dropped: AtomicBool::new(false),
        }
    }

    /// Counts a new call of this many bytes, if there is room for it.
    pub(super) fn admit(&self, bytes: usize) -> Result<(), Error> {
        // Acquire pairs with the Release in `finish`, so a place that was counted free is free in the channel.
        let earlier_calls = self.unanswered.fetch_add(1, Ordering::Acquire);
        let earlier_bytes = self.unsent_bytes.fetch_add(bytes, Ordering::Relaxed);
        if earlier_calls < MAX_UNANSWERED_CALLS && earlier_bytes + bytes <= MAX_UNSENT_BYTES {
            return Ok(());
        }
        self.unanswered.fetch_sub(1, Ordering::Relaxed);
        self.release_bytes(bytes);
        Err(Error::NotSent("the client's backlog is full; wait for some replies first".into()))
    }

    /// For a call that has been written or withdrawn.
    pub(super) fn release_bytes(&self, bytes: usize) {
        self.unsent_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// Every call that was admitted ends here.
    pub(super) fn finish(&self, resolver: Resolver<Encoded, Error>, outcome: Result<Encoded, Error>) {
        self.unanswered.fetch_sub(1, Ordering::Release);
        resolver.resolve(outcome);
    }

    pub(super) fn unanswered(&self) -> usize {
        self.unanswered.load(Ordering::Relaxed)
    }

    /// Whether no call is left, and none can come.
    pub(super) fn is_finished(&self) -> bool {
        // Acquire pairs with the Release in the client's drop, so that its last calls are counted.
        self.is_dropped.load(Ordering::Acquire) && self.unanswered() == 0
    }
}
