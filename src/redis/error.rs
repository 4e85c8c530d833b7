//! What can go wrong, sorted by what the caller may conclude.

use std::fmt;

use crate::engine::Abandoned;

/// Why there is no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// A URL, login or command that cannot work. Nothing ran.
    Invalid(String),
    /// Too much is waiting for Redis already. Nothing was sent.
    Overloaded,
    /// The command was never sent, or Redis turned it away unrun. It is safe to repeat.
    NotRun(String),
    /// The command was sent, and no reply came. It may have run.
    OutcomeUnknown(String),
    /// Redis's own error. A script keeps the writes that it made before failing.
    Server(String),
    /// The command ran, but its reply is not of the type asked for.
    Unexpected(String),
}

impl Error {
    /// False only if the command certainly had no effect.
    pub fn may_have_run(&self) -> bool {
        !matches!(self, Self::Invalid(_) | Self::Overloaded | Self::NotRun(_))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Invalid(why) => f.write_str(why),
            Self::Overloaded => f.write_str("too much is waiting for Redis; try again later"),
            Self::NotRun(why) => write!(f, "Redis did not run the command: {why}"),
            Self::OutcomeUnknown(why) => write!(f, "Redis may have run the command: {why}"),
            Self::Server(message) => write!(f, "Redis says: {message}"),
            Self::Unexpected(what) => write!(f, "unexpected reply from Redis: {what}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<Abandoned> for Error {
    fn from(_: Abandoned) -> Self {
        Self::OutcomeUnknown("the Redis IO thread has ended".into())
    }
}
