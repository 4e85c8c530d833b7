//! Why work got no answer.

use std::fmt;

use super::promise::Abandoned;

/// Why a request gets no answer from its handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// There was no room or no time for it. It did not run, so it may be sent again.
    Overloaded,
    /// Its handler panicked, or was dropped without an answer. Some or all of it may have run.
    Panicked,
    /// It did not arrive in time.
    SlowSender,
    /// Its handler did not answer in time, and may still be running.
    SlowHandler,
}

/// Nothing is known of abandoned work, so it must not pass for work that did not run.
impl From<Abandoned> for Refusal {
    fn from(_: Abandoned) -> Self {
        Self::Panicked
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Overloaded => "the server is overloaded and did not run the request; try again",
            Self::Panicked => "the handler panicked",
            Self::SlowSender => "the request did not arrive in time",
            Self::SlowHandler => "the handler did not answer in time",
        })
    }
}

impl std::error::Error for Refusal {}
