//! The pipeline of one connection: many commands in one write, and their replies in the same order.
//!
//! ```text
//!  push ─► waiting ─► write ─► in flight ─► read ─► the caller's promise
//! ```
//!
//! A reply does not say which command it answers. Redis answers in the order asked, so a reply belongs to the
//! oldest job in flight. Two rules keep that true:
//!
//! - A job leaves `in_flight` only with its reply, even if its caller has given up.
//! - When the connection ends, the socket, both buffers and `in_flight` end together.
//!
//! Only the IO thread touches a pipeline.

use std::collections::VecDeque;
use std::time::Instant;
use std::{io, mem};

use super::error::Error;
use super::job::{Job, Recipient};
use super::reply::{self, Reply};
use super::resp::{self, Malformed, Scanned, Scanner};
use super::script_cache::ScriptCache;
use super::tracker::Tracker;
use crate::engine::net::link::Link;
use crate::engine::runtime::earliest;

/// Redis holds unread replies in memory, so only this many jobs are in flight.
const MAX_IN_FLIGHT: usize = 4096;
/// After this much in one write, it is time to read.
const MAX_UNWRITTEN_BYTES: usize = 256 << 10;
const TOO_LATE: &str = "its deadline passed before it could be sent";

pub(super) struct Pipeline {
    pub link: Link,
    waiting: VecDeque<Job>,
    /// Written to the socket, or to the link's buffer.
    in_flight: VecDeque<Job>,
    scanner: Scanner,
    scripts: ScriptCache,
}

/// A reply that the pipeline leaves to its owner.
pub(super) enum Unsettled {
    /// The reply to a command that the client itself sent.
    Answer(Reply),
    /// An error, which may be for the caller or may call for another attempt.
    Error(Box<Job>, String),
}

/// Why the connection cannot be used any more.
pub(super) enum Broken {
    Socket(io::Error),
    Protocol(Malformed),
}

impl Pipeline {
    pub fn new(link: Link) -> Self {
        Self {
            link,
            waiting: VecDeque::new(),
            in_flight: VecDeque::new(),
            scanner: Scanner::default(),
            scripts: ScriptCache::default(),
        }
    }

    #[inline]
    pub fn push(&mut self, job: Job) {
        self.waiting.push_back(job);
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_empty()
    }

    pub fn has_callers_jobs(&self) -> bool {
        self.waiting.iter().chain(&self.in_flight).any(|job| job.load.bytes > 0)
    }

    /// The job that the next reply belongs to.
    pub fn oldest_in_flight(&self) -> Option<&Job> {
        self.in_flight.front()
    }

    pub fn can_send(&self) -> bool {
        !self.waiting.is_empty() && self.in_flight.len() < MAX_IN_FLIGHT && self.link.unwritten() < MAX_UNWRITTEN_BYTES
    }

    /// Moves the waiting jobs into the link's buffer, so that one system call can write them all.
    pub fn send(&mut self, tracker: &mut Tracker) {
        let mut commands = 0;
        while self.can_send() {
            let job = self.waiting.front_mut().expect("a job is waiting");
            if job.has_expired(tracker.now) {
                tracker.give_up(self.take_waiting(), TOO_LATE);
                continue;
            }
            job.start = self.link.appended();
            job.encode(self.link.output(), &mut self.scripts);
            job.length = (self.link.appended() - job.start) as u32;
            if job.is_awaited() {
                commands += u64::from(job.command.replies());
            }
            let job = self.take_waiting();
            self.in_flight.push_back(job);
        }
        tracker.count_write(commands);
    }

    fn take_waiting(&mut self) -> Job {
        self.waiting.pop_front().expect("a job is waiting")
    }

    /// Reads until the socket is empty, and hands out each whole reply. Says whether any bytes came.
    pub fn receive(&mut self, tracker: &mut Tracker, unsettled: &mut Vec<Unsettled>) -> Result<bool, Broken> {
        let mut has_read = false;
        while self.link.fill().map_err(Broken::Socket)? {
            has_read = true;
            while let Some(reply) = self.next_reply().map_err(Broken::Protocol)? {
                self.deliver(&reply, tracker, unsettled);
                self.link.consume(reply.length);
            }
        }
        Ok(has_read)
    }

    /// Finds the end of the first reply in the input. `None` means that more bytes are needed.
    fn next_reply(&mut self) -> Result<Option<Scanned>, Malformed> {
        if self.link.input().is_empty() {
            return Ok(None);
        }
        let oldest = self.in_flight.front_mut().ok_or("a reply came that nobody asked for")?;
        let scanned = self.scanner.scan(self.link.input());
        if scanned.is_err() {
            // To ask for a malformed reply again would cost the next connection too.
            oldest.command.idempotent = false;
        }
        scanned
    }

    /// Gives a reply to the oldest job. The caller decodes it, on its own thread.
    fn deliver(&mut self, reply: &Scanned, tracker: &mut Tracker, unsettled: &mut Vec<Unsettled>) {
        let bytes = &self.link.input()[..reply.length];
        let oldest = self.in_flight.front_mut().expect("a reply is scanned only for a job");
        if oldest.replies_owed > 1 {
            oldest.take_early_reply(bytes);
            return;
        }
        let mut job = self.in_flight.pop_front().expect("it was at the front");
        if let Recipient::Topology = job.recipient {
            unsettled.push(Unsettled::Answer(job.make_reply(bytes)));
        } else if let Some(message) = resp::error_message(bytes) {
            unsettled.push(Unsettled::Error(Box::new(job), message));
        } else {
            let outcome = if reply.too_deep { Err(reply::too_deep()) } else { Ok(job.make_reply(bytes)) };
            tracker.finish(job, outcome);
            self.link.mark_healthy();
        }
    }

    /// Fails the jobs that are past their deadlines.
    pub fn expire(&mut self, tracker: &mut Tracker) -> Expiry {
        let mut expiry = Expiry { next: tracker.expire_unsent(&mut self.waiting, TOO_LATE), reply_was_late: false };
        for job in &mut self.in_flight {
            if !job.is_awaited() {
                continue;
            }
            if job.has_expired(tracker.now) {
                // The caller hears now, but the job stays in line to take its reply.
                tracker.answer(job, Err(Error::OutcomeUnknown("no reply came before the deadline".into())));
                job.command.bytes = Vec::new();
                expiry.reply_was_late = true;
            } else {
                expiry.next = earliest(expiry.next, job.command.deadline);
            }
        }
        expiry
    }

    /// Drops the connection. Fails each job that may have run and must not run twice, and returns the others.
    pub fn disconnect(&mut self, why: &str, tracker: &mut Tracker) -> Vec<Job> {
        let written = self.link.written();
        self.link.disconnect(tracker.now);
        self.scanner = Scanner::default();
        self.scripts = ScriptCache::default();

        let mut to_send_again = Vec::new();
        for mut job in mem::take(&mut self.in_flight) {
            let was_sent = job.start < written;
            if was_sent {
                job.history().may_have_run = true;
                job.history().rejection = None;
            }
            if job.is_awaited() && (!was_sent || job.command.idempotent) {
                to_send_again.push(job);
            } else {
                tracker.give_up(job, why);
            }
        }
        to_send_again.extend(self.waiting.drain(..).filter(Job::is_awaited));
        to_send_again
    }

    /// Gives back the room that a burst took.
    pub fn shrink(&mut self) {
        self.waiting.shrink_to_fit();
    }
}

/// What [`Pipeline::expire`] found.
pub(super) struct Expiry {
    /// The earliest deadline of the jobs that remain.
    pub next: Option<Instant>,
    pub reply_was_late: bool,
}
