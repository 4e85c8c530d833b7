//! What a sink tells the batcher, and what the batcher tells a caller.

use std::fmt;

use crate::engine::Abandoned;

/// Why a write failed, which decides what happens next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The sink is away for now. The batch is tried again, with backoff and without limit.
    Retry(String),
    /// Some item is at fault. The batch is halved until that item is alone, and the others are written.
    BadItem(String),
    /// The sink cannot take the batch, and its callers should hear so now, as [`Error::Unavailable`].
    Refuse(String),
}

/// Why something was not stored, or not read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The queue is full.
    Full,
    /// The database cannot do it now.
    Unavailable(String),
    /// The request itself is at fault, so repeating it will not help.
    Rejected(String),
    /// The batcher has shut down.
    Closed,
}

impl Error {
    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        !matches!(self, Self::Rejected(_))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "rows are arriving faster than they can be written; try again shortly",
            Self::Unavailable(reason) | Self::Rejected(reason) => reason,
            Self::Closed => "the writer has shut down; try again after the restart",
        })
    }
}

impl std::error::Error for Error {}

impl From<Abandoned> for Error {
    fn from(_: Abandoned) -> Self {
        Self::Closed
    }
}
