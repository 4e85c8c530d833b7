//! Counts the callers' jobs from their admission to their outcome. Only the IO thread touches it.
//!
//! Every job ends in [`Tracker::finish`], so the count is exact, and no caller has to write to a shared counter.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use super::call::{MAX_BYTES, MAX_CALLS, Outcome};
use super::error::Error;
use super::job::{Job, Recipient};
use crate::engine::runtime::earliest;
use crate::telemetry::STAGE_HELP;
use crate::telemetry::metrics::{Counter, Histogram};

pub(super) struct Tracker {
    /// The clock, which is read once in each turn.
    pub now: Instant,
    /// The same since `started_at`. Each job is timed, and whole numbers are much quicker to subtract than instants.
    pub now_nanos: u64,
    started_at: Instant,
    calls: usize,
    bytes: usize,
    stage_seconds: Histogram,
    commands_per_write: Histogram,
    commands_total: Counter,
}

impl Tracker {
    pub fn new() -> Self {
        let per_write_help = "Commands in one write to Redis.";
        let now = Instant::now();
        Self {
            now,
            now_nanos: 0,
            started_at: now,
            calls: 0,
            bytes: 0,
            stage_seconds: Histogram::of_times("bidloop_stage_seconds", STAGE_HELP, &[("stage", "redis")]),
            commands_per_write: Histogram::of_sizes("bidloop_redis_pipeline_commands", per_write_help, &[]),
            commands_total: Counter::new("bidloop_redis_commands_total", "Commands sent to Redis for callers.", &[]),
        }
    }

    pub fn read_clock(&mut self) {
        self.now = Instant::now();
        self.now_nanos = (self.now - self.started_at).as_nanos() as u64;
    }

    /// Calls that are queued or in flight.
    pub fn calls(&self) -> usize {
        self.calls
    }

    pub fn is_idle(&self) -> bool {
        self.bytes == 0
    }

    /// Counts a call of this size, if there is room for it.
    pub fn admit(&mut self, bytes: usize) -> bool {
        if self.calls == MAX_CALLS || self.bytes + bytes > MAX_BYTES {
            return false;
        }
        self.calls += 1;
        self.bytes += bytes;
        true
    }

    pub fn count_write(&self, commands: u64) {
        if commands > 0 {
            self.commands_per_write.record(commands);
            self.commands_total.add(commands);
        }
    }

    /// Gives the caller its outcome, unless it has had one. The job lives on.
    #[inline]
    pub fn answer(&self, job: &mut Job, outcome: Outcome) {
        match mem::replace(&mut job.recipient, Recipient::Nobody) {
            Recipient::Caller(resolver) => resolver.resolve(outcome),
            Recipient::Group(results, index) => results.set(index, outcome),
            Recipient::Topology | Recipient::Nobody => return,
        }
        self.stage_seconds.record_time(Duration::from_nanos(self.now_nanos - job.load.since_nanos));
    }

    /// Answers a job and ends it.
    #[inline]
    pub fn finish(&mut self, mut job: Job, outcome: Outcome) {
        self.calls = self.calls.checked_sub(job.load.calls as usize).expect("the job was admitted");
        self.bytes = self.bytes.checked_sub(job.load.bytes as usize).expect("the job was admitted");
        self.answer(&mut job, outcome);
    }

    /// Finishes a job that will not be sent, or not again. If Redis has turned it away, that is the reason given.
    pub fn give_up(&mut self, mut job: Job, why: &str) {
        let history = job.history();
        let why = history.rejection.take().unwrap_or_else(|| why.to_owned());
        let error = if history.may_have_run { Error::OutcomeUnknown(why) } else { Error::NotRun(why) };
        self.finish(job, Err(error));
    }

    /// Gives up those of `jobs` that are past their deadlines, and returns the next deadline.
    pub fn expire_unsent(&mut self, jobs: &mut VecDeque<Job>, why: &str) -> Option<Instant> {
        let mut next = None;
        for _ in 0..jobs.len() {
            let job = jobs.pop_front().expect("the jobs were counted");
            if job.has_expired(self.now) {
                self.give_up(job, why);
            } else {
                next = earliest(next, job.command.deadline);
                jobs.push_back(job);
            }
        }
        next
    }
}
