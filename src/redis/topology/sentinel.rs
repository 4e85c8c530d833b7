//! Sentinel: finding a group's primary, and noticing a new one. Only the IO thread touches this.
//!
//! One sentinel is asked at a time: before each connection to a primary, and every second besides, because
//! a deposed primary goes on taking writes until somebody tells it.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use crate::engine::net::link::Address;
use crate::engine::runtime::Backoff;
use crate::redis::node::Fault;
use crate::redis::topology::Nodes;
use crate::redis::{Command, Reply, Value};

const SURVEY_EVERY: Duration = Duration::from_secs(1);
const ANSWER_WITHIN: Duration = Duration::from_secs(1);

pub(in crate::redis) struct Group {
    name: String,
    /// The first is the one to ask. One that fails goes to the back.
    sentinels: VecDeque<Address>,
    /// The keys of the two nodes.
    sentinel: Option<usize>,
    pub primary: Option<usize>,
    awaits_answer: bool,
    /// The link has time limits of its own, so the time for an answer counts from when it is up.
    was_connecting: bool,
    pub deadline: Instant,
    backoff: Backoff,
}

impl Group {
    pub fn new(name: String, sentinels: &[Address], now: Instant) -> Self {
        let backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(500));
        let sentinels = sentinels.iter().cloned().collect();
        let (awaits_answer, was_connecting) = (false, false);
        Self { name, sentinels, sentinel: None, primary: None, awaits_answer, was_connecting, deadline: now, backoff }
    }

    pub fn readiness(&self, nodes: &Nodes) -> (bool, bool) {
        let [primary, sentinel] = [self.primary, self.sentinel].map(|key| key.is_some_and(|key| nodes.is_ready(key)));
        (primary, primary && sentinel)
    }

    /// Returns the sentinel's key if its answer is overdue.
    pub fn refresh(&mut self, nodes: &mut Nodes, now: Instant) -> Option<usize> {
        let is_connecting = self.sentinel.is_some_and(|key| !nodes.slab[key].link.is_up());
        let has_had_its_time = !mem::replace(&mut self.was_connecting, is_connecting) && !is_connecting;
        match self.sentinel {
            Some(key) if self.awaits_answer && has_had_its_time => return Some(key),
            Some(_) if self.awaits_answer => {}
            Some(key) => nodes.slab[key].ask(now),
            None => {
                let question = Command::new("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.name);
                let login = nodes.settings.sentinel_login.clone();
                self.sentinel = Some(nodes.add(self.sentinels[0].clone(), login, question));
            }
        }
        (self.awaits_answer, self.deadline) = (true, now + ANSWER_WITHIN);
        None
    }

    pub fn learn(&mut self, key: usize, answer: &Reply, nodes: &mut Nodes, now: Instant) -> Result<(), Fault> {
        if Some(key) == self.primary {
            return self.confirm(answer, nodes);
        }
        let Ok((host, port)) = answer.value().parse() else {
            let why = answer.value().error().unwrap_or_else(|| format!("it watches no primary named {}", self.name));
            return Err(Fault::lasting(format_args!("{why}; check the URL against the sentinels")));
        };
        let address = Address::Tcp(host, port);
        (self.awaits_answer, self.deadline) = (false, now + SURVEY_EVERY);
        match self.primary.map(|key| (key, &mut nodes.slab[key])) {
            Some((_, primary)) if *primary.link.address() == address => return Ok(()),
            // Its end leads to the next refresh.
            Some((_, primary)) if primary.is_in_use() && !primary.pipeline.is_empty() => {
                primary.leave();
                return Ok(());
            }
            Some((key, _)) => drop(nodes.slab.remove(key)),
            None => {}
        }
        self.primary = Some(nodes.add(address, nodes.settings.login.clone(), Command::new("ROLE")));
        Ok(())
    }

    /// A sentinel may be behind the times, so the server itself has the last word.
    fn confirm(&mut self, role: &Reply, nodes: &mut Nodes) -> Result<(), Fault> {
        if let Some(error) = role.value().error() {
            return Err(Fault::lasting(format_args!("it refuses ROLE ({error}); allow that command")));
        }
        if role.value().items().and_then(|mut role| role.next()) != Some(Value::Bytes(b"master")) {
            self.pass_over_sentinel(nodes);
            return Err(Fault::passing("a sentinel named it, but it is not a primary"));
        }
        self.backoff.reset();
        Ok(())
    }

    pub fn lose(&mut self, key: usize, nodes: &mut Nodes, now: Instant) {
        if self.primary.take_if(|primary| *primary == key).is_some() {
            nodes.slab.remove(key);
        } else {
            self.pass_over_sentinel(nodes);
        }
        if !self.awaits_answer {
            self.deadline = now + self.backoff.delay();
        }
    }

    fn pass_over_sentinel(&mut self, nodes: &mut Nodes) {
        if let Some(key) = self.sentinel.take() {
            nodes.slab.remove(key);
            self.sentinels.rotate_left(1);
        }
        self.awaits_answer = false;
    }
}
