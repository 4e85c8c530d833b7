//! Why a call has no result, and whether it may have run.

use std::fmt;

use crate::engine::Abandoned;

/// Why a call has no result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The function failed, or refused its arguments.
    Exception(String),
    /// The server has no function of this name.
    NoSuchFunction,
    /// The server is overloaded, is shutting down, or cannot reach what the function needs.
    Busy,
    /// The call never reached a server.
    NotSent(String),
    /// The connection ended after the call was sent.
    Lost(String),
    /// The call was sent, and no reply came in time.
    TimedOut,
    /// The result is not of the type that was asked for.
    Undecodable(String),
    /// The server answered with another of the protocol's result codes.
    Code(u8),
}

impl Error {
    /// Whether it is certain that the function did not run, so that repeating the call is safe.
    pub fn did_not_run(&self) -> bool {
        matches!(self, Self::NoSuchFunction | Self::Busy | Self::NotSent(_))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exception(message) => f.write_str(message),
            Self::NoSuchFunction => f.write_str("the server has no such function"),
            Self::Busy => f.write_str(
                "the server did not run the call: it is busy, stopping, or without Redis or its database; try again",
            ),
            Self::NotSent(cause) => write!(f, "the call was not sent: {cause}"),
            Self::Lost(cause) => write!(f, "the connection ended, and the call may have run: {cause}"),
            Self::TimedOut => f.write_str("no reply came in time, and the call may have run"),
            Self::Undecodable(cause) => write!(f, "the result cannot be decoded: {cause}"),
            Self::Code(code) => write!(f, "the server answered with result code {code}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<Abandoned> for Error {
    fn from(_: Abandoned) -> Self {
        Self::Lost("the client's thread has ended".into())
    }
}
