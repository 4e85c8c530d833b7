//! Which servers there are, which of them gets a job, and what to do when one fails or turns a job away.
//!
//! Only the IO thread touches any of this. A job is always in exactly one place: in a node's pipeline, parked
//! until its node is ready, or delayed after a rejection.

mod cluster;
mod fault;
mod handshake;
mod health;
mod layout;
mod node;
mod nodes;
mod rejection;
mod sentinel;

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use mio::event::Event;

use super::command::Form;
use super::error::Error;
use super::job::Job;
use super::settings::Settings;
use super::tracker::Tracker;
use super::trouble::Cause;
use crate::engine::net::link::Connector;
use crate::engine::runtime::earliest;
use fault::Fault;
pub(super) use health::Health;
use layout::Layout;
use node::NodeEvent;
use nodes::{Availability, Nodes};
use rejection::{Redirect, Rejection, Verdict};

const MAX_REDIRECTS: u8 = 16;
/// Two nodes that point at each other need time to agree, so only this many redirects are followed at once.
const PROMPT_REDIRECTS: u8 = 2;
const RETRY_DELAY: Duration = Duration::from_millis(20);

pub(super) struct Topology {
    nodes: Nodes,
    layout: Layout,
    health: Health,
    /// Jobs whose node is unknown or not ready.
    parked: VecDeque<Job>,
    /// Jobs that Redis has turned away for now.
    delayed: VecDeque<Job>,
    retry_at: Option<Instant>,
    /// A node or the map has changed since the parked jobs were last routed.
    has_changed: bool,
}

impl Topology {
    pub fn new(settings: Settings, connector: Connector, health: Health) -> Self {
        let mut nodes = Nodes::new(settings, connector);
        let layout = Layout::new(&mut nodes, Instant::now());
        Self {
            nodes,
            layout,
            health,
            parked: VecDeque::new(),
            delayed: VecDeque::new(),
            retry_at: None,
            has_changed: false,
        }
    }

    /// When there is next something to do without an event from a socket.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let mut deadline = earliest(self.retry_at, self.layout.refresh_at());
        for (_, node) in &self.nodes.slab {
            deadline = earliest(deadline, node.deadline(now));
        }
        deadline
    }

    pub fn notice(&mut self, event: &Event) {
        if let Some(node) = self.nodes.slab.get_mut(event.token().0) {
            node.pipeline.link.notice(event);
        }
    }

    /// Puts a job into its node's pipeline, or parks it.
    pub fn route(&mut self, mut job: Job) {
        if job.asking().is_some_and(|key| !self.nodes.slab.contains(key)) {
            job.history().asking = None;
        }
        match job.asking().or_else(|| self.layout.owner(&job.command, &self.nodes)) {
            Some(key) if self.nodes.is_ready(key) => self.nodes.slab[key].pipeline.push(job),
            _ => self.parked.push_back(job),
        }
    }

    /// Lets each node read its replies and write its waiting jobs.
    pub fn read_and_write(&mut self, tracker: &mut Tracker) {
        // By key, because one node's events may add or remove others.
        for key in 0..self.nodes.slab.capacity() {
            let Some(node) = self.nodes.slab.get_mut(key) else { continue };
            let mut events = Vec::new();
            node.work(tracker, &mut events);
            if !events.is_empty() {
                self.handle_events(key, events, tracker);
            }
        }
        self.retry_delayed_jobs(tracker.now);
        self.refresh_layout(tracker);
    }

    /// Fails the jobs that are past their deadlines, and returns the next deadline.
    pub fn expire(&mut self, tracker: &mut Tracker) -> Option<Instant> {
        let mut next = None;
        for jobs in [&mut self.parked, &mut self.delayed] {
            if !jobs.is_empty() {
                next = earliest(next, tracker.expire_unsent(jobs, &self.health.obstacle()));
            }
        }
        for (_, node) in &mut self.nodes.slab {
            let expiry = node.pipeline.expire(tracker);
            next = earliest(next, expiry.next);
            if expiry.reply_was_late {
                self.layout.mark_stale();
            }
        }
        next
    }

    fn retry_delayed_jobs(&mut self, now: Instant) {
        if self.retry_at.is_some_and(|retry_at| retry_at <= now) {
            self.retry_at = None;
            for job in mem::take(&mut self.delayed) {
                self.route(job);
            }
        }
    }

    fn refresh_layout(&mut self, tracker: &mut Tracker) {
        if self.layout.refresh_at().is_none_or(|refresh_at| tracker.now < refresh_at) {
            return;
        }
        if let Some(overdue) = self.layout.refresh(&mut self.nodes, tracker.now) {
            let fault = Fault::transient(Cause::Away, "it did not answer in time");
            let lost = self.nodes.slab[overdue].close(fault, tracker);
            self.handle_events(overdue, vec![lost], tracker);
        }
    }

    fn handle_events(&mut self, key: usize, events: Vec<NodeEvent>, tracker: &mut Tracker) {
        let mut is_closed = matches!(events.last(), Some(NodeEvent::Lost(..)));
        let mut events = VecDeque::from(events);
        while let Some(event) = events.pop_front() {
            match event {
                NodeEvent::Error(job, message) => self.handle_error(key, *job, message, tracker),
                NodeEvent::Answer(_) if is_closed => {}
                NodeEvent::Answer(reply) => {
                    self.has_changed = true;
                    if let Err(fault) = self.layout.learn(key, &reply, &mut self.nodes, tracker.now) {
                        events.push_back(self.nodes.slab[key].close(fault, tracker));
                        is_closed = true;
                    }
                }
                NodeEvent::NotReady(fault) => self.health.report_fault(self.nodes.slab[key].address(), fault),
                NodeEvent::Lost(fault, jobs) => self.handle_loss(key, fault, jobs, tracker.now),
            }
        }
        if self.has_changed {
            self.route_parked_jobs();
        }
    }

    fn handle_loss(&mut self, key: usize, fault: Fault, jobs: Vec<Job>, now: Instant) {
        self.health.report_fault(self.nodes.slab[key].address(), fault);
        // They are older than any parked job, so they go in front.
        for mut job in jobs.into_iter().rev() {
            job.history().asking = None;
            self.parked.push_front(job);
        }
        self.layout.lose(key, &mut self.nodes, now);
        self.has_changed = true;
    }

    fn route_parked_jobs(&mut self) {
        self.has_changed = false;
        let availability = self.layout.availability(&self.nodes);
        self.health.set_availability(availability);
        if availability != Availability::None {
            for job in mem::take(&mut self.parked) {
                self.route(job);
            }
        }
    }

    fn handle_error(&mut self, key: usize, mut job: Job, last_error: String, tracker: &mut Tracker) {
        let message = match rejection::first_error(&mut job, last_error) {
            Ok(message) => message,
            Err(error) => return tracker.finish(job, Err(error)),
        };
        // The PING of an idle connection is nobody's command, and an ACL may well forbid it.
        if let Some(cause) = rejection::cause_of(&message)
            && (job.is_awaited() || cause != Cause::Denied)
        {
            self.health.report_refusal(self.nodes.slab[key].address(), cause, &message, tracker.now);
        }
        match rejection::judge(&mut job, message) {
            Verdict::Fail(error) => {
                self.nodes.slab[key].pipeline.link.mark_healthy();
                tracker.finish(job, Err(error));
            }
            Verdict::Retry(rejection) => self.retry(key, job, rejection, tracker),
        }
    }

    /// Finds the way on for a job that the node with `key` did not run.
    fn retry(&mut self, key: usize, mut job: Job, rejection: Rejection, tracker: &mut Tracker) {
        job.history().asking = None;
        match rejection {
            Rejection::NoScript => self.resend_with_source(job, tracker),
            Rejection::Redirect(redirect) => self.follow_redirect(key, job, redirect, tracker),
            Rejection::Later => self.start_over(job, tracker.now),
            Rejection::ClusterDown => {
                self.layout.mark_stale();
                self.start_over(job, tracker.now);
            }
            Rejection::ReadOnly => {
                self.layout.mark_stale();
                self.nodes.slab[key].leave();
                self.has_changed = true;
                self.start_over(job, tracker.now);
            }
        }
    }

    fn resend_with_source(&mut self, mut job: Job, tracker: &mut Tracker) {
        if !matches!(job.command.form, Form::Script(_)) || job.history().needs_source {
            return pass_rejection_on(job, tracker);
        }
        job.history().needs_source = true;
        job.history().rejection = None;
        self.route(job);
    }

    fn follow_redirect(&mut self, key: usize, mut job: Job, redirect: Redirect, tracker: &mut Tracker) {
        let Layout::Cluster(cluster) = &mut self.layout else {
            return pass_rejection_on(job, tracker);
        };
        if job.history().redirects == MAX_REDIRECTS {
            return tracker.give_up(job, "too many redirects");
        }
        let address = cluster::address_from(self.nodes.slab[key].address(), &redirect.host, redirect.port);
        match cluster::find_or_add(address, &mut self.nodes) {
            Some(target) if redirect.is_permanent => self.has_changed |= cluster.reassign(redirect.slot, target),
            target => job.history().asking = target,
        }
        job.command.slot = Some(redirect.slot);
        job.history().redirects += 1;
        if job.history().redirects <= PROMPT_REDIRECTS {
            self.route(job);
        } else {
            self.delay(job, tracker.now);
        }
    }

    fn start_over(&mut self, mut job: Job, now: Instant) {
        job.history().redirects = 0;
        self.delay(job, now);
    }

    fn delay(&mut self, job: Job, now: Instant) {
        self.retry_at.get_or_insert(now + RETRY_DELAY);
        self.delayed.push_back(job);
    }
}

/// Gives the caller a rejection that no further attempt can mend.
fn pass_rejection_on(mut job: Job, tracker: &mut Tracker) {
    let message = job.history().rejection.take().expect("the job was rejected");
    tracker.finish(job, Err(Error::Server(message)));
}
