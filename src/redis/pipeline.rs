//! The jobs of one connection, in order. Only the IO thread touches them, and this file sees no socket.
//!
//! Redis answers in the order asked, so a reply belongs to the oldest job in flight. All that keeps that
//! true lives here, and is dropped together with the connection.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Instant;

use super::command::Form;
use super::job::{Job, Recipient, Turn};
use super::rejection::Rejection;
use super::resp::{Malformed, Scanner};
use super::script::Digest;
use super::{Error, Reply, reply};
use crate::engine::runtime::earliest;

/// Redis holds unread replies in memory, so only this many jobs are in flight.
const MAX_IN_FLIGHT: usize = 4096;
const MAX_SCRIPTS: usize = 4096;
const TOO_LATE: &str = "its deadline passed before its turn came";

#[derive(Default)]
pub(super) struct Pipeline {
    pub waiting: VecDeque<Job>,
    /// Written, or in the link's buffer.
    pub in_flight: VecDeque<Job>,
    /// How many bytes have been encoded for this connection.
    encoded: u64,
    /// The scripts sent in full, each with the last explicit pipeline that sent it.
    scripts: BTreeMap<Digest, u64>,
    scanner: Scanner,
    /// How many replies the oldest job has had, and the first error among them with its position.
    replies: usize,
    first_error: Option<(usize, String)>,
}

/// What is left to do about a reply.
pub(super) enum Disposition {
    Nothing,
    /// The client itself asked.
    OwnReply(Reply),
    Refused(Box<Job>, Rejection),
}

impl Pipeline {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_empty()
    }

    pub fn can_send(&self) -> bool {
        !self.waiting.is_empty() && self.in_flight.len() < MAX_IN_FLIGHT
    }

    /// Appends the next job to `output`, unless it has expired. Returns how many callers' commands that was.
    pub fn send(&mut self, output: &mut Vec<u8>, turn: &mut Turn) -> usize {
        let Some(mut job) = self.waiting.pop_front() else { return 0 };
        if turn.is_past(&job) {
            turn.give_up(&mut job, TOO_LATE);
            return 0;
        }
        let before = output.len();
        if job.asking.is_some() {
            output.extend_from_slice(b"*1\r\n$6\r\nASKING\r\n");
        }
        job.command.encode(output, |script| self.needs_source(script.digest(), &job));
        job.span = self.encoded..self.encoded + (output.len() - before) as u64;
        self.encoded = job.span.end;
        let commands = if job.is_awaited() { job.command.replies() } else { 0 };
        self.in_flight.push_back(job);
        commands
    }

    fn needs_source(&mut self, script: Digest, job: &Job) -> bool {
        // An explicit pipeline sends the source anew: a call repeated after NOSCRIPT would lose its place.
        let pipeline = if let Recipient::Part(gather, _) = &job.sink { Some(gather.number) } else { None };
        let is_known = self.scripts.get(&script).is_some_and(|last| pipeline.is_none_or(|this| this == *last));
        if is_known && !job.needs_source {
            return false;
        }
        if self.scripts.len() == MAX_SCRIPTS {
            self.scripts.clear();
        }
        self.scripts.insert(script, pipeline.unwrap_or_default());
        true
    }

    /// Gives the reply at the front of `input` to the oldest job, and counts the bytes that it took.
    /// `Ok(None)` means that the reply is unfinished.
    pub fn receive(&mut self, input: &[u8], turn: &mut Turn) -> Result<Option<(Disposition, usize)>, Malformed> {
        let oldest = self.in_flight.front_mut().ok_or("a reply came that nobody asked for")?;
        // Asking for a malformed reply again would cost the next connection too.
        let scanned = self.scanner.scan(input).inspect_err(|_| oldest.command.idempotent = false)?;
        let Some(scanned) = scanned else { return Ok(None) };
        let bytes = &input[..scanned.length];
        let error = (bytes[0] == b'-').then(|| String::from_utf8_lossy(&bytes[1..bytes.len() - 2]).into_owned());
        self.replies += 1;
        // Counted from 1, with 0 for the reply to ASKING.
        let position = self.replies - usize::from(oldest.asking.is_some());
        if position < oldest.command.replies() {
            if position > 0 && self.first_error.is_none() {
                self.first_error = error.map(|message| (position, message));
            }
            return Ok(Some((Disposition::Nothing, bytes.len())));
        }
        let mut job = self.in_flight.pop_front().expect("it was at the front");
        let (first_error, mut left) = (self.first_error.take(), Disposition::Nothing);
        self.replies = 0;
        match error {
            _ if matches!(job.sink, Recipient::Node) => left = Disposition::OwnReply(Reply(bytes.into())),
            _ if scanned.too_deep => turn.finish(&mut job, Err(reply::too_deep())),
            Some(message) => left = fail(job, first_error, message, turn),
            None => {
                let reply = job.reply_from(bytes);
                turn.finish(&mut job, Ok(reply));
            }
        }
        Ok(Some((left, bytes.len())))
    }

    /// Fails the jobs that are past their deadlines. Returns the next deadline, and whether a reply was overdue.
    pub fn expire(&mut self, turn: &mut Turn) -> (Option<Instant>, bool) {
        let (mut next, mut overdue) = (turn.expire_unsent(&mut self.waiting, TOO_LATE), false);
        for job in self.in_flight.iter_mut().filter(|job| job.is_awaited()) {
            if turn.is_past(job) {
                (overdue, job.command.bytes) = (true, Vec::new());
                turn.answer(job, Err(Error::OutcomeUnknown("no reply came before the deadline".into())));
            } else {
                next = earliest(next, job.command.deadline);
            }
        }
        (next, overdue)
    }

    /// Starts afresh after a connection has ended with `written` bytes sent. It fails each job that may have
    /// run and must not run twice, and returns the others.
    pub fn abandon(&mut self, written: u64, why: &str, turn: &mut Turn) -> Vec<Job> {
        let Self { mut in_flight, waiting, .. } = mem::take(self);
        in_flight.retain_mut(|job| {
            let was_sent = job.span.start < written;
            if was_sent {
                (job.may_have_run, job.rejection) = (true, None);
            }
            let goes_on = job.is_awaited() && (!was_sent || job.command.idempotent);
            if !goes_on {
                turn.give_up(job, why);
            }
            goes_on
        });
        in_flight.into_iter().chain(waiting).filter(Job::is_awaited).collect()
    }
}

/// Deals with a job whose last reply is an error. In a transaction, the first error tells the cause.
fn fail(mut job: Job, first_error: Option<(usize, String)>, last_error: String, turn: &mut Turn) -> Disposition {
    let error = if let Some((1, why)) = first_error {
        Error::OutcomeUnknown(format!("MULTI was refused ({why}), so the commands were run singly"))
    } else {
        let of_exec = last_error.strip_prefix("EXECABORT Transaction discarded because of: ").map(str::to_owned);
        let message = first_error.map(|(_, message)| message).or(of_exec).unwrap_or(last_error);
        match (Rejection::of(&message), &job.command.form) {
            // A script that names another slot than its own has made the error up.
            (Some(Rejection::Redirect { slot, .. }), Form::Script(_)) if job.command.slot() != Some(slot) => {
                Error::Server(message)
            }
            (Some(rejection), _) if job.is_awaited() => {
                job.rejection = Some(message.into());
                return Disposition::Refused(Box::new(job), rejection);
            }
            (_, Form::Transaction) if !job.may_have_run => Error::NotRun(message),
            _ => Error::Server(message),
        }
    };
    turn.finish(&mut job, Err(error));
    Disposition::Nothing
}
