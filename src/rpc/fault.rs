//! How a function fails.

use std::error::Error;
use std::fmt::{self, Display};

use crate::text::truncated;

/// A message may quote an argument, which may be huge.
const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// A function's failure. With `?`, any error or string becomes [`Fault::failed`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub(super) kind: FaultKind,
    pub(super) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FaultKind {
    Failed,
    Invalid,
    Busy,
}

impl Fault {
    /// The function could not do its work: an exception over RPC, and a 500 over HTTP.
    pub fn failed(message: impl Display) -> Self {
        Self::new(FaultKind::Failed, message)
    }

    /// The caller asked for something wrong: an exception over RPC, and a 400 over HTTP.
    pub fn invalid(message: impl Display) -> Self {
        Self::new(FaultKind::Invalid, message)
    }

    /// Nothing was done, so the call may be repeated later: "queue full" over RPC, and a 503 over HTTP.
    pub fn busy(message: impl Display) -> Self {
        Self::new(FaultKind::Busy, message)
    }

    fn new(kind: FaultKind, message: impl Display) -> Self {
        Self { kind, message: truncated(message, MAX_MESSAGE_BYTES) }
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::failed(error.into())
    }
}
