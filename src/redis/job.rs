//! A command on its way through the IO thread, with whoever waits for its reply.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;
use std::time::Instant;

use super::call::Outcome;
use super::command::Command;
use super::error::Error;
use super::reply::Reply;
use super::resp;
use super::script_cache::ScriptCache;
use crate::engine::net::buffer_pool;
use crate::engine::{Abandoned, Resolver};

/// A larger command's buffer does not carry the reply back, because it would keep much memory in use.
const MAX_REUSED_BYTES: usize = 4096;

/// It is moved from queue to queue, so it is kept to 128 bytes, which are copied without a call.
pub(super) struct Job {
    pub command: Command,
    pub recipient: Recipient,
    /// Its share of what is outstanding, which the tracker takes back when the job is finished.
    pub load: Load,
    /// Where it starts among the bytes of the connection that it was last written to, and how many it takes.
    pub start: u64,
    pub length: u32,
    /// Replies still to come. Only a transaction and a redirected command get more than one.
    pub replies_owed: u32,
    /// What earlier attempts have shown. Most jobs never have any.
    history: Option<Box<History>>,
}

/// What a job adds to the work that is outstanding, and since when.
#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub(super) struct Load {
    pub calls: u32,
    pub bytes: u32,
    /// When it was admitted, by the tracker's clock.
    pub since_nanos: u64,
}

/// Who gets a job's reply.
pub(super) enum Recipient {
    Caller(Resolver<Reply, Error>),
    /// One place in the results of a group.
    Group(Rc<GroupResults>, u32),
    /// The client itself asked, to log in or to find servers.
    Topology,
    /// The caller has given up. The job keeps its place in line, or the next caller would get its reply.
    Nobody,
}

#[derive(Default)]
pub(super) struct History {
    /// An attempt was sent and got no reply.
    pub may_have_run: bool,
    /// Redis has answered NOSCRIPT.
    pub needs_source: bool,
    /// The node that an ASK has named, for the next attempt only.
    pub asking: Option<usize>,
    /// Redirects in a row.
    pub redirects: u8,
    /// Why Redis last turned the job away.
    pub rejection: Option<String>,
    /// The first error among this attempt's replies before the last.
    pub early_error: Option<EarlyError>,
}

pub(super) enum EarlyError {
    OfMulti(String),
    OfQueuedCommand(String),
}

impl Job {
    pub fn new(command: Command, recipient: Recipient, load: Load) -> Self {
        Self { command, recipient, load, start: 0, length: 0, replies_owed: 0, history: None }
    }

    /// Where it ends among the connection's bytes.
    pub fn end(&self) -> u64 {
        self.start + u64::from(self.length)
    }

    /// Whether a caller waits for it.
    pub fn is_awaited(&self) -> bool {
        matches!(self.recipient, Recipient::Caller(_) | Recipient::Group(..))
    }

    pub fn has_expired(&self, now: Instant) -> bool {
        self.command.deadline.is_some_and(|deadline| deadline <= now)
    }

    pub fn history(&mut self) -> &mut History {
        self.history.get_or_insert_default()
    }

    pub fn asking(&self) -> Option<usize> {
        self.history.as_ref()?.asking
    }

    /// Appends its bytes to `output`, and notes how many replies they will bring.
    pub fn encode(&mut self, output: &mut Vec<u8>, scripts: &mut ScriptCache) {
        self.replies_owed = self.command.replies();
        let mut was_forgotten = false;
        if let Some(history) = &mut self.history {
            history.early_error = None;
            was_forgotten = history.needs_source;
            if history.asking.is_some() {
                output.extend_from_slice(b"*1\r\n$6\r\nASKING\r\n");
                self.replies_owed += 1;
            }
        }
        let group = match &self.recipient {
            Recipient::Group(results, _) => Some(results.id),
            _ => None,
        };
        self.command.encode(output, |script| scripts.needs_source(script, group) || was_forgotten);
    }

    /// Takes a reply that is not its last. Only an error among those matters.
    pub fn take_early_reply(&mut self, reply: &[u8]) {
        assert!(self.replies_owed > 1, "the last reply is the job's outcome");
        let is_to_asking = self.replies_owed > self.command.replies();
        let is_to_multi = self.replies_owed == self.command.replies();
        self.replies_owed -= 1;
        if let Some(message) = resp::error_message(reply)
            && !is_to_asking
        {
            let error = if is_to_multi { EarlyError::OfMulti(message) } else { EarlyError::OfQueuedCommand(message) };
            self.history().early_error.get_or_insert(error);
        }
    }

    /// Copies a reply into the command's buffer, which so returns to the thread that it came from.
    #[inline]
    pub fn make_reply(&mut self, bytes: &[u8]) -> Reply {
        let mut buffer = mem::take(&mut self.command.bytes);
        if !(bytes.len()..=MAX_REUSED_BYTES).contains(&buffer.capacity()) {
            buffer_pool::put(mem::replace(&mut buffer, buffer_pool::take(bytes.len())));
        }
        buffer.clear();
        buffer.extend_from_slice(bytes);
        Reply(buffer)
    }
}

/// The results of a group, which are delivered when the last of its jobs lets go of them.
pub(super) struct GroupResults {
    id: u64,
    outcomes: RefCell<Vec<Outcome>>,
    resolver: Option<Resolver<Vec<Outcome>, Error>>,
}

impl GroupResults {
    pub fn new(id: u64, length: u32, resolver: Resolver<Vec<Outcome>, Error>) -> Rc<Self> {
        let outcomes = vec![Err(Error::OutcomeUnknown(String::new())); length as usize];
        Rc::new(Self { id, outcomes: RefCell::new(outcomes), resolver: Some(resolver) })
    }

    pub fn set(&self, index: u32, outcome: Outcome) {
        self.outcomes.borrow_mut()[index as usize] = outcome;
    }
}

impl Drop for GroupResults {
    fn drop(&mut self) {
        let outcomes = if std::thread::panicking() { Err(Abandoned.into()) } else { Ok(self.outcomes.take()) };
        self.resolver.take().expect("only this takes it").resolve(outcomes);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_job_is_small_enough_to_be_copied_without_a_call() {
        assert!(size_of::<super::Job>() <= 128);
    }
}
