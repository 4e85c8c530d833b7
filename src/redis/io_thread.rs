//! The Redis IO thread. It alone owns the sockets and every outstanding command, so nothing here takes a lock.
//!
//! A turn takes all the calls that are waiting, and then gives each server one read and one write. Nothing waits
//! for a batch to fill: the calls that arrive during one turn are the next turn's batch. So a lone command leaves
//! at once, and the busier the callers are, the more commands share a system call, here and in Redis.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::call::{self, Call};
use super::command::Command;
use super::error::Error;
use super::job::{GroupResults, Job, Load, Recipient};
use super::topology::Topology;
use super::tracker::Tracker;
use crate::engine::net::Poller;
use crate::engine::runtime::{Receiver, earliest};
use crate::telemetry::{QUEUE_DEPTH_HELP, metrics};

/// To look for expired jobs is to look at all jobs, so it is done at most this often.
const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(1);

/// Where calls come in.
pub(super) struct Inbox {
    pub calls: Receiver<Call>,
    /// Set when the last client is dropped.
    pub is_closed: Arc<AtomicBool>,
}

impl Inbox {
    /// Whether no call will ever come.
    fn has_ended(&self) -> bool {
        // Acquire pairs with the Release in the client's drop, so that its last calls are seen here.
        self.is_closed.load(Ordering::Acquire) && self.calls.is_empty()
    }
}

pub(super) struct IoThread {
    inbox: Inbox,
    /// This turn's calls. It is kept for its memory.
    batch: VecDeque<Call>,
    poller: Poller,
    /// The servers, each with its pipeline.
    topology: Topology,
    tracker: Tracker,
    /// For commands without a deadline of their own.
    timeout: Duration,
    /// When to look for expired jobs next.
    sweep_at: Option<Instant>,
    groups: u64,
    /// The number of outstanding calls, for the metrics.
    depth: Arc<AtomicUsize>,
}

impl IoThread {
    pub fn new(inbox: Inbox, poller: Poller, topology: Topology, timeout: Duration) -> Self {
        let depth = Arc::new(AtomicUsize::new(0));
        let read_depth = |depth: &AtomicUsize| depth.load(Ordering::Relaxed) as f64;
        metrics::gauge("bidloop_queue_depth", QUEUE_DEPTH_HELP, &[("queue", "redis")], &depth, read_depth);
        Self {
            inbox,
            batch: VecDeque::new(),
            poller,
            topology,
            tracker: Tracker::new(),
            timeout,
            sweep_at: None,
            groups: 0,
            depth,
        }
    }

    /// Runs until the last client has been dropped and its commands are settled.
    pub fn run(mut self) {
        while !(self.tracker.is_idle() && self.inbox.has_ended()) {
            self.wait();
            self.tracker.read_clock();
            self.take_calls();
            self.topology.read_and_write(&mut self.tracker);
            self.fail_expired_jobs();
            self.depth.store(self.tracker.calls(), Ordering::Relaxed);
        }
    }

    /// Sleeps until a call comes, a socket is ready or a deadline passes. First it wakes the callers whose
    /// replies came in this turn.
    fn wait(&mut self) {
        let deadline = earliest(self.sweep_at, self.topology.deadline(self.tracker.now));
        let is_due = deadline.is_some_and(|deadline| deadline <= self.tracker.now);
        let is_idle = self.tracker.is_idle();
        let has_work = || is_due || !self.inbox.calls.is_empty() || (is_idle && self.inbox.has_ended());
        for event in self.poller.wait(deadline, has_work) {
            self.topology.notice(event);
        }
    }

    /// Admits the waiting calls. This is where overload is refused.
    fn take_calls(&mut self) {
        self.inbox.calls.receive(&mut self.batch);
        while let Some(call) = self.batch.pop_front() {
            if self.tracker.admit(call.bytes()) {
                self.start_call(call);
            } else {
                call.refuse(Error::Overloaded);
            }
        }
    }

    fn start_call(&mut self, call: Call) {
        match call {
            Call::Single(command, resolver) => self.start_job(command, Recipient::Caller(resolver), true),
            Call::Group(commands, resolver) => {
                self.groups += 1;
                let length = commands.len() as u32;
                let results = GroupResults::new(self.groups, length, resolver);
                for (index, command) in (0..).zip(commands) {
                    self.start_job(command, Recipient::Group(results.clone(), index), index + 1 == length);
                }
            }
        }
    }

    /// Puts a command in line for its server. A call is counted until its last job has finished.
    fn start_job(&mut self, mut command: Command, recipient: Recipient, is_last_of_call: bool) {
        let now = self.tracker.now;
        let deadline = *command.deadline.get_or_insert_with(|| now + self.timeout);
        if self.sweep_at.is_none_or(|sweep_at| deadline < sweep_at) {
            self.sweep_at = earliest(self.sweep_at, Some(deadline.max(now + MIN_SWEEP_INTERVAL)));
        }
        let bytes = call::bytes_of(&command) as u32;
        let load = Load { calls: is_last_of_call.into(), bytes, since_nanos: self.tracker.now_nanos };
        self.topology.route(Job::new(command, recipient, load));
    }

    fn fail_expired_jobs(&mut self) {
        let now = self.tracker.now;
        if self.sweep_at.is_some_and(|sweep_at| sweep_at <= now) {
            let next_deadline = self.topology.expire(&mut self.tracker);
            self.sweep_at = next_deadline.map(|deadline| deadline.max(now + MIN_SWEEP_INTERVAL));
        }
    }
}
