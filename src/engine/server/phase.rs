//! How far a server has got with stopping. Its owner writes this, and its threads read it.

use std::sync::atomic::{AtomicU8, Ordering};

/// A server's life, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Serving,
    /// Clients are told to go elsewhere, and still served.
    Draining,
    /// The boss closes the listeners.
    Closing,
    /// Workers end when their connections have.
    Stopping,
    /// Workers end now.
    Stopped,
}

const PHASES: [Phase; 5] = [Phase::Serving, Phase::Draining, Phase::Closing, Phase::Stopping, Phase::Stopped];

#[derive(Default)]
pub(super) struct SharedPhase(AtomicU8);

impl SharedPhase {
    pub(super) fn get(&self) -> Phase {
        PHASES[usize::from(self.0.load(Ordering::Acquire))]
    }

    /// Never goes back.
    pub(super) fn advance_to(&self, phase: Phase) {
        // Release pairs with the Acquire in `get`, so that a worker which sees `Stopping` also sees its last arrivals.
        self.0.fetch_max(phase as u8, Ordering::Release);
    }
}
