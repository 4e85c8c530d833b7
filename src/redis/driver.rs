//! The Redis IO thread. It alone owns the nodes, the topology and every job, so nothing here takes a lock.
//!
//! A turn takes all the orders that are waiting, and then gives each node one read and one write. The
//! busier the callers, the longer the pipelines.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use slab::Slab;

use super::client::Shared;
use super::command::Form;
use super::job::{Gather, Job, Load, Recipient, Submission, Turn};
use super::node::{Fault, NodeEvent};
use super::rejection::Rejection;
use super::topology::{Nodes, Topology, cluster};
use super::{Command, Error, Settings};
use crate::engine::Resolver;
use crate::engine::net::Poller;
use crate::engine::net::link::Address;
use crate::engine::runtime::earliest;
use crate::telemetry::log;

const MAX_HOPS: u8 = 16;
const RETRY_DELAY: Duration = Duration::from_millis(20);
/// Looking for expired jobs means looking at all of them, so it is not done more often than this.
const SWEEP_GAP: Duration = Duration::from_millis(1);

pub(super) struct Driver {
    shared: Arc<Shared>,
    nodes: Nodes,
    topology: Topology,
    turn: Turn,
    /// Jobs whose node is unknown or not ready.
    parked: VecDeque<Job>,
    /// Jobs that Redis has turned away for now.
    delayed: VecDeque<Job>,
    retry_at: Option<Instant>,
    /// No job's deadline is much earlier than this.
    sweep_at: Option<Instant>,
    pipelines: u64,
    start: Option<Start>,
    /// The latest fault, until all is well again.
    trouble: Option<String>,
}

/// [`Client::connect`](super::Client::connect) is waiting for a verdict.
struct Start {
    verdict: Resolver<(), Error>,
    /// The URL's addresses that have not failed yet.
    untried: Vec<Address>,
    rejection: Option<String>,
}

impl Driver {
    pub fn new(settings: Settings, poller: Poller, shared: Arc<Shared>, verdict: Resolver<(), Error>) -> Self {
        let start = Some(Start { verdict, untried: settings.contacts.clone(), rejection: None });
        let (mut nodes, turn) = (Nodes { slab: Slab::new(), poller, settings }, Turn::new());
        let topology = Topology::new(&mut nodes, turn.now);
        let (parked, delayed, retry_at, sweep_at) = (VecDeque::new(), VecDeque::new(), None, None);
        Self { shared, nodes, topology, turn, parked, delayed, retry_at, sweep_at, pipelines: 0, start, trouble: None }
    }

    pub fn run(mut self) {
        while !self.shared.is_finished() {
            self.wait();
            self.turn.now = Instant::now();
            self.take_orders();
            self.work_nodes();
            self.keep_time();
            self.shared.load.release(mem::take(&mut self.turn.released));
        }
    }

    fn wait(&mut self) {
        let Nodes { slab, poller, .. } = &mut self.nodes;
        let of_nodes = slab.iter().map(|(_, node)| node.deadline(self.turn.now));
        let deadline = of_nodes.chain([self.retry_at, self.sweep_at]).fold(self.topology.deadline(), earliest);
        let is_due = deadline.is_some_and(|deadline| deadline <= self.turn.now);
        for event in poller.wait(deadline, || is_due || !self.shared.orders.is_empty() || self.shared.is_finished()) {
            if let Some(node) = slab.get_mut(event.token().0) {
                node.link.notice(event);
            }
        }
    }

    fn take_orders(&mut self) {
        // The load is released only when the turn ends, so this loop ends too.
        while let Some(order) = self.shared.orders.pop() {
            match order {
                Submission::One(command, resolver) => self.accept(command, Recipient::Caller(resolver), Load::ORDER),
                Submission::Pipeline(commands, resolver) => {
                    self.pipelines += 1;
                    let (length, gather) = (commands.len(), Gather::new(commands.len(), resolver, self.pipelines));
                    for (index, command) in commands.into_iter().enumerate() {
                        let share = if index + 1 == length { Load::ORDER } else { 0 };
                        self.accept(command, Recipient::Part(gather.clone(), index), share);
                    }
                }
            }
        }
    }

    fn accept(&mut self, mut command: Command, sink: Recipient, share_of_order: u64) {
        let deadline = *command.deadline.get_or_insert_with(|| self.turn.now + self.nodes.settings.timeout);
        if self.sweep_at.is_none_or(|at| deadline < at) {
            self.sweep_at = earliest(self.sweep_at, Some(deadline.max(self.turn.now + SWEEP_GAP)));
        }
        let weight = share_of_order + Load::weight(&command);
        self.route(Job::new(command, sink, weight, self.turn.now));
    }

    fn route(&mut self, mut job: Job) {
        job.asking = job.asking.filter(|key| self.nodes.slab.contains(*key));
        match job.asking.or_else(|| self.topology.owner(&job.command, &self.nodes)) {
            Some(key) if self.nodes.is_ready(key) => self.nodes.slab[key].pipeline.waiting.push_back(job),
            _ => self.parked.push_back(job),
        }
    }

    fn work_nodes(&mut self) {
        // By key, since one node's events may add or remove others, and is dealt with before they work.
        let mut events = Vec::new();
        for key in 0..self.nodes.slab.capacity() {
            if let Some(node) = self.nodes.slab.get_mut(key) {
                node.work(&mut self.turn, &mut events);
            }
            if !events.is_empty() {
                self.hear(key, mem::take(&mut events));
            }
        }
    }

    fn hear(&mut self, key: usize, events: Vec<NodeEvent>) {
        let origin = self.nodes.slab[key].link.address().clone();
        let (mut events, mut changed) = (VecDeque::from(events), false);
        let is_lost = matches!(events.back(), Some(NodeEvent::Lost(..)));
        while let Some(item) = events.pop_front() {
            changed |= !matches!(item, NodeEvent::Refused(..));
            match item {
                NodeEvent::Refused(job, rejection) => changed |= self.retry(key, *job, rejection),
                NodeEvent::Answer(_) if is_lost => {}
                NodeEvent::Answer(reply) => {
                    if let Err(fault) = self.topology.learn(key, &reply, &mut self.nodes, self.turn.now) {
                        events.retain(|item| !matches!(item, NodeEvent::Answer(_)));
                        events.push_back(self.nodes.slab[key].close(fault, &mut self.turn));
                    }
                }
                NodeEvent::NotReady(fault) => self.report(&origin, fault),
                NodeEvent::Lost(fault, jobs) => {
                    self.report(&origin, fault);
                    jobs.into_iter().rev().for_each(|job| self.parked.push_front(Job { asking: None, ..job }));
                    self.topology.lose(key, &mut self.nodes, self.turn.now);
                }
            }
        }
        if changed {
            self.take_stock();
        }
    }

    /// Finds the way on for a job that Redis did not run. Says whether a node or the map has changed.
    fn retry(&mut self, key: usize, mut job: Job, rejection: Rejection) -> bool {
        let was_demoted = rejection == Rejection::ReadOnly;
        job.asking = None;
        match (rejection, &mut self.topology) {
            (Rejection::NoScript, _) if matches!(job.command.form, Form::Script(_)) && !job.needs_source => {
                (job.needs_source, job.rejection) = (true, None);
                self.route(job);
            }
            (Rejection::Redirect { for_good, slot, host, port }, Topology::Cluster(map)) if job.hops < MAX_HOPS => {
                let address = cluster::address_from(self.nodes.slab[key].link.address(), &host, port);
                let target = cluster::node_at(address, &mut self.nodes);
                let moved = target.is_some_and(|target| for_good && map.reassign(slot, target));
                job.command.slot = Some(slot);
                (job.hops, job.asking) = (job.hops + 1, target.filter(|_| !for_good));
                // Two nodes that point at each other need time to agree.
                if job.hops > 2 {
                    self.delay(job)
                } else {
                    self.route(job)
                }
                return moved;
            }
            (Rejection::Redirect { .. }, Topology::Cluster(_)) => self.turn.give_up(&mut job, "too many redirects"),
            (Rejection::NoScript | Rejection::Redirect { .. }, _) => {
                let message = job.rejection.take().unwrap_or_default();
                self.turn.finish(&mut job, Err(Error::Server(message.into())));
            }
            (rejection, _) => {
                if rejection != Rejection::Later {
                    self.topology.mark_stale();
                }
                if was_demoted {
                    self.nodes.slab[key].leave();
                }
                job.hops = 0;
                self.delay(job);
            }
        }
        was_demoted
    }

    fn delay(&mut self, job: Job) {
        self.retry_at.get_or_insert(self.turn.now + RETRY_DELAY);
        self.delayed.push_back(job);
    }

    /// After a change among the nodes: tells the callers, and sends what can now be sent.
    fn take_stock(&mut self) {
        let (any_ready, all_ready) = self.topology.readiness(&self.nodes);
        self.shared.connected.store(any_ready, Relaxed);
        if any_ready {
            mem::take(&mut self.parked).into_iter().for_each(|job| self.route(job));
            if let Some(start) = self.start.take() {
                start.verdict.resolve(Ok(()));
            }
        }
        if all_ready && self.trouble.take().is_some() {
            log::info("redis_connected", "Redis is taking commands");
        }
    }

    fn report(&mut self, address: &Address, Fault { why, is_lasting }: Fault) {
        let trouble = format!("Redis at {address}: {why}");
        if let Some(start) = &mut self.start {
            // An address that the URL does not name was learned from one that works, so it has the last word.
            let is_contact = self.nodes.settings.contacts.contains(address);
            start.untried.retain(|untried| is_contact && untried != address);
            start.rejection = is_lasting.then(|| trouble.clone()).or(start.rejection.take().filter(|_| is_contact));
        }
        if let Some(Start { verdict, rejection, .. }) = self.start.take_if(|start| start.untried.is_empty()) {
            if let Some(why) = rejection {
                // The caller reports it, and drops the client.
                self.trouble = Some(trouble);
                return verdict.resolve(Err(Error::Invalid(why)));
            }
            verdict.resolve(Ok(()));
        }
        if self.start.is_none() && self.trouble.as_ref() != Some(&trouble) {
            let write = if is_lasting { log::error } else { log::warn };
            write("redis_unavailable", format!("{trouble}; trying again"));
            self.trouble = Some(trouble);
        }
    }

    fn keep_time(&mut self) {
        let now = self.turn.now;
        if self.sweep_at.is_some_and(|at| at <= now) {
            self.sweep_at = self.sweep().map(|next| next.max(now + SWEEP_GAP));
        }
        if self.retry_at.take_if(|at| *at <= now).is_some() {
            mem::take(&mut self.delayed).into_iter().for_each(|job| self.route(job));
        }
        if let Some(key) = self.topology.tick(&mut self.nodes, now) {
            let lost = self.nodes.slab[key].close(Fault::passing("it did not answer in time"), &mut self.turn);
            self.hear(key, vec![lost]);
        }
    }

    /// Fails the jobs that are past their deadlines, and returns the next deadline.
    fn sweep(&mut self) -> Option<Instant> {
        let why = self.trouble.as_deref().unwrap_or("no connection was ready before the deadline");
        let [parked, delayed] = [&mut self.parked, &mut self.delayed].map(|jobs| self.turn.expire_unsent(jobs, why));
        let mut next = earliest(parked, delayed);
        for (_, node) in &mut self.nodes.slab {
            let (deadline, was_overdue) = node.pipeline.expire(&mut self.turn);
            next = earliest(next, deadline);
            if was_overdue {
                self.topology.mark_stale();
            }
        }
        next
    }
}

impl Shared {
    fn is_finished(&self) -> bool {
        self.closing.load(Acquire) && self.load.is_empty()
    }
}
