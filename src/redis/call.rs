//! What crosses from a caller to the IO thread, and the bound on how much of it may be outstanding.

use super::command::{Command, USUAL_BYTES};
use super::error::Error;
use super::reply::Reply;
use crate::engine::Resolver;

pub(super) const MAX_CALLS: usize = 32_768;
pub(super) const MAX_BYTES: usize = 256 << 20;
/// About what the IO thread keeps for a command, besides its buffer.
const OVERHEAD_BYTES: usize = 192;

pub(super) type Outcome = Result<Reply, Error>;

pub(super) enum Call {
    /// One command, script call or transaction.
    Single(Command, Resolver<Reply, Error>),
    /// The commands of a [`Client::pipeline`](super::Client::pipeline). There is at least one.
    Group(Vec<Command>, Resolver<Vec<Outcome>, Error>),
}

impl Call {
    /// What it counts towards [`MAX_BYTES`].
    pub fn bytes(&self) -> usize {
        match self {
            Self::Single(command, _) => bytes_of(command),
            Self::Group(commands, _) => commands.iter().map(bytes_of).sum(),
        }
    }

    /// Fails a call of which nothing has been sent.
    pub fn refuse(self, error: Error) {
        match self {
            Self::Single(_, resolver) => resolver.resolve(Err(error)),
            Self::Group(_, resolver) => resolver.resolve(Err(error)),
        }
    }
}

pub(super) fn bytes_of(command: &Command) -> usize {
    command.bytes.len().max(USUAL_BYTES) + OVERHEAD_BYTES
}
