//! The memory that running calls may take for their arguments.
//!
//! The engine bounds the bytes that arrive. This bounds what they become: before its arguments are parsed, a call
//! reserves an estimate of their size from an allowance that the whole process shares, and keeps it until it ends.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::fault::Fault;
use super::scan;

const MAX_BYTES_FOR_ONE_CALL: usize = 256 << 20;
const MAX_BYTES_FOR_ALL_CALLS: usize = 512 << 20;
/// Smaller calls are not counted, since the server's queue bounds them. So they share no counter, and are served
/// however many large ones are running.
const SMALL_CALL_BYTES: usize = 16 << 10;

static RESERVED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A share of the allowance, which dropping gives back.
#[must_use]
pub(super) struct Reservation {
    bytes: usize,
}

impl Reservation {
    /// For arguments that may be parsed into any types.
    pub(super) fn for_parsing(json: &str) -> Result<Self, Fault> {
        if json.len() * scan::MAX_GROWTH <= SMALL_CALL_BYTES {
            return Self::of(0);
        }
        Self::of(scan::parsed_bytes(json))
    }

    /// For arguments that stay text, which a function copies a few times on their way into a command or a row.
    pub(super) fn for_copying(text_bytes: usize) -> Result<Self, Fault> {
        Self::of(4 * text_bytes)
    }

    fn of(bytes: usize) -> Result<Self, Fault> {
        if bytes <= SMALL_CALL_BYTES {
            return Ok(Self { bytes: 0 });
        }
        if bytes > MAX_BYTES_FOR_ONE_CALL {
            return Err(Fault::invalid(format_args!(
                "the arguments have so many values that they could take {} MiB, and a call may take {}; send them in parts",
                bytes.div_ceil(1 << 20),
                MAX_BYTES_FOR_ONE_CALL >> 20
            )));
        }
        let add_if_room = |reserved: usize| Some(reserved + bytes).filter(|total| *total <= MAX_BYTES_FOR_ALL_CALLS);
        match RESERVED_BYTES.fetch_update(Relaxed, Relaxed, add_if_room) {
            Ok(_) => Ok(Self { bytes }),
            Err(_) => Err(Fault::busy("too many large calls are running, and this one did not run; try again")),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            RESERVED_BYTES.fetch_sub(self.bytes, Relaxed);
        }
    }
}
