//! A command on its way through the IO thread, and the bound on how many there may be.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::{Command, Error, Reply};
use crate::engine::runtime::earliest;
use crate::engine::{Abandoned, Resolver};
use crate::telemetry::STAGE_HELP;
use crate::telemetry::metrics::{Counter, Histogram};

/// A command's buffer carries the reply back, unless that would keep much memory in use.
const REUSED_BYTES: usize = 4096;

pub(super) type Outcome = Result<Reply, Error>;

/// What crosses to the IO thread.
pub(super) enum Submission {
    One(Command, Resolver<Reply, Error>),
    Pipeline(Vec<Command>, Resolver<Vec<Outcome>, Error>),
}

/// Everything queued or in flight. Orders count in the high bits and bytes in the low, so that admitting
/// takes one atomic step.
#[derive(Default)]
pub(super) struct Load(AtomicU64);

impl Load {
    const MAX_ORDERS: u64 = 32_768;
    const MAX_BYTES: u64 = 256 << 20;
    pub const ORDER: u64 = 1 << 32;

    pub fn weight(command: &Command) -> u64 {
        (command.bytes.len().max(256) + size_of::<Job>()) as u64
    }

    pub fn admit(&self, commands: &[Command]) -> Result<(), Error> {
        let bytes: u64 = commands.iter().map(Self::weight).sum();
        if bytes > Self::MAX_BYTES {
            return Err(Error::Invalid("a command or pipeline for Redis is over 256 MiB; send it in parts".into()));
        }
        let add = |load: u64| {
            let fits = load / Self::ORDER < Self::MAX_ORDERS && load % Self::ORDER + bytes <= Self::MAX_BYTES;
            fits.then_some(load + Self::ORDER + bytes)
        };
        self.0.fetch_update(Relaxed, Relaxed, add).map(drop).map_err(|_| Error::Overloaded)
    }

    pub fn release(&self, weight: u64) {
        if weight > 0 {
            self.0.fetch_sub(weight, Relaxed);
        }
    }

    pub fn orders(&self) -> u64 {
        self.0.load(Relaxed) / Self::ORDER
    }

    pub fn is_empty(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

/// Who gets a job's reply.
pub(super) enum Recipient {
    Caller(Resolver<Reply, Error>),
    /// One place in an explicit pipeline's results.
    Part(Rc<Gather>, usize),
    /// The client itself asked.
    Node,
    /// The caller has given up. The job keeps its place in line, or the next caller would get this reply.
    Nobody,
}

/// A pipeline's results. They are delivered when the last of its jobs lets go.
pub(super) struct Gather {
    outcomes: RefCell<Vec<Outcome>>,
    resolver: Option<Resolver<Vec<Outcome>, Error>>,
    /// Tells pipelines apart. Never zero.
    pub number: u64,
}

impl Gather {
    pub fn new(length: usize, resolver: Resolver<Vec<Outcome>, Error>, number: u64) -> Rc<Self> {
        let outcomes = RefCell::new(vec![Err(Error::OutcomeUnknown(String::new())); length]);
        Rc::new(Self { outcomes, resolver: Some(resolver), number })
    }
}

impl Drop for Gather {
    fn drop(&mut self) {
        let outcomes = if std::thread::panicking() { Err(Abandoned.into()) } else { Ok(self.outcomes.take()) };
        self.resolver.take().expect("only this takes it").resolve(outcomes);
    }
}

pub(super) struct Job {
    pub command: Command,
    pub sink: Recipient,
    /// Its share of the [`Load`].
    pub weight: u64,
    pub received: Instant,
    /// Where it stands among the bytes of the connection that it was last written to.
    pub span: Range<u64>,
    /// The node that an ASK has named, for the next attempt only.
    pub asking: Option<usize>,
    /// Redirects in a row.
    pub hops: u8,
    /// An earlier attempt got no reply.
    pub may_have_run: bool,
    /// Redis has answered NOSCRIPT.
    pub needs_source: bool,
    /// Why Redis last turned it away.
    pub rejection: Option<Box<str>>,
}

impl Job {
    pub fn new(command: Command, sink: Recipient, weight: u64, received: Instant) -> Self {
        let (span, asking, rejection) = (0..0, None, None);
        Self {
            command,
            sink,
            weight,
            received,
            span,
            asking,
            hops: 0,
            may_have_run: false,
            needs_source: false,
            rejection,
        }
    }

    pub fn is_awaited(&self) -> bool {
        matches!(self.sink, Recipient::Caller(_) | Recipient::Part(..))
    }

    /// Moves `bytes` into the command's buffer, which so returns to the thread that allocated it.
    pub fn reply_from(&mut self, bytes: &[u8]) -> Reply {
        let mut buffer = mem::take(&mut self.command.bytes);
        if !(bytes.len()..=REUSED_BYTES).contains(&buffer.capacity()) {
            return Reply(bytes.into());
        }
        buffer.clear();
        buffer.extend_from_slice(bytes);
        Reply(buffer)
    }
}

/// What one turn of the IO thread shares: one reading of the clock, and one update of the [`Load`].
pub(super) struct Turn {
    pub now: Instant,
    pub released: u64,
    stage: Histogram,
    pipeline: Histogram,
    commands: Counter,
}

impl Turn {
    pub fn new() -> Self {
        Self {
            now: Instant::now(),
            released: 0,
            stage: Histogram::of_times("bidloop_stage_seconds", STAGE_HELP, &[("stage", "redis")]),
            pipeline: Histogram::of_sizes("bidloop_redis_pipeline_commands", "Commands in one write to Redis.", &[]),
            commands: Counter::new("bidloop_redis_commands_total", "Commands sent to Redis for callers.", &[]),
        }
    }

    pub fn count_write(&self, commands: u64) {
        if commands > 0 {
            self.pipeline.record(commands);
            self.commands.add(commands);
        }
    }

    /// Gives the caller its outcome. The job lives on.
    pub fn answer(&self, job: &mut Job, outcome: Outcome) {
        match mem::replace(&mut job.sink, Recipient::Nobody) {
            Recipient::Caller(resolver) => resolver.resolve(outcome),
            Recipient::Part(gather, index) => gather.outcomes.borrow_mut()[index] = outcome,
            Recipient::Node | Recipient::Nobody => return,
        }
        self.stage.record_time(self.now - job.received);
    }

    /// Answers a job that is about to be dropped.
    pub fn finish(&mut self, job: &mut Job, outcome: Outcome) {
        self.released += mem::take(&mut job.weight);
        self.answer(job, outcome);
    }

    /// Finishes a job that will not be sent, or not again.
    pub fn give_up(&mut self, job: &mut Job, why: &str) {
        let why = job.rejection.as_deref().unwrap_or(why).to_owned();
        let error = if job.may_have_run { Error::OutcomeUnknown(why) } else { Error::NotRun(why) };
        self.finish(job, Err(error));
    }

    /// Gives up those of `jobs` that are past their deadlines, and returns the next deadline.
    pub fn expire_unsent(&mut self, jobs: &mut VecDeque<Job>, why: &str) -> Option<Instant> {
        let mut next = None;
        jobs.retain_mut(|job| {
            let is_past = self.is_past(job);
            if is_past {
                self.give_up(job, why)
            } else {
                next = earliest(next, job.command.deadline)
            }
            !is_past
        });
        next
    }

    pub fn is_past(&self, job: &Job) -> bool {
        job.command.deadline.is_some_and(|deadline| deadline <= self.now)
    }
}
