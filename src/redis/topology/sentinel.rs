//! Sentinel: finding a group's primary, and noticing a new one.
//!
//! One sentinel is asked at a time: before each connection to a primary, and every second besides, because
//! a deposed primary goes on taking writes until somebody tells it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::fault::Fault;
use super::handshake::{hello, hello_field};
use super::nodes::{Availability, Nodes};
use crate::engine::net::link::Address;
use crate::engine::runtime::Backoff;
use crate::redis::command::Command;
use crate::redis::reply::Reply;
use crate::redis::trouble::Cause;

const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct SentinelGroup {
    /// The name under which the sentinels know the primary.
    name: String,
    /// The first is the one to ask. One that fails goes to the back.
    addresses: VecDeque<Address>,
    /// The key of the sentinel's node.
    sentinel: Option<usize>,
    /// The key of the primary's node.
    primary: Option<usize>,
    awaits_answer: bool,
    /// The link has time limits of its own, so the time for an answer counts from when it is up.
    was_connecting: bool,
    refresh_at: Instant,
    backoff: Backoff,
}

impl SentinelGroup {
    pub fn new(name: String, addresses: Vec<Address>, now: Instant) -> Self {
        Self {
            name,
            addresses: addresses.into(),
            sentinel: None,
            primary: None,
            awaits_answer: false,
            was_connecting: false,
            refresh_at: now,
            backoff: Backoff::new(Duration::from_millis(10), Duration::from_millis(500)),
        }
    }

    pub fn primary(&self) -> Option<usize> {
        self.primary
    }

    pub fn refresh_at(&self) -> Instant {
        self.refresh_at
    }

    pub fn availability(&self, nodes: &Nodes) -> Availability {
        let is_ready = |key: Option<usize>| key.is_some_and(|key| nodes.is_ready(key));
        match (is_ready(self.primary), is_ready(self.sentinel)) {
            (true, true) => Availability::Full,
            (true, false) => Availability::Partial,
            (false, _) => Availability::None,
        }
    }

    /// Asks a sentinel for the primary's address. Returns the sentinel's key if its last answer is overdue.
    pub fn refresh(&mut self, nodes: &mut Nodes, now: Instant) -> Option<usize> {
        let is_connecting = self.sentinel.is_some_and(|key| !nodes.slab[key].pipeline.link.is_up());
        let has_had_its_time = !self.was_connecting && !is_connecting;
        self.was_connecting = is_connecting;
        match self.sentinel {
            Some(key) if self.awaits_answer && has_had_its_time => return Some(key),
            Some(_) if self.awaits_answer => {}
            Some(key) => nodes.slab[key].ask(),
            None => {
                let question = Command::new("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.name);
                self.sentinel = Some(nodes.add_sentinel(self.addresses[0].clone(), question));
            }
        }
        self.awaits_answer = true;
        self.refresh_at = now + ANSWER_TIMEOUT;
        None
    }

    pub fn learn(&mut self, key: usize, answer: &Reply, nodes: &mut Nodes, now: Instant) -> Result<(), Fault> {
        if Some(key) == self.primary {
            return self.confirm_role(answer, nodes);
        }
        let Ok((host, port)) = answer.value().parse() else {
            let why = answer.value().error().unwrap_or_else(|| format!("it watches no primary named {}", self.name));
            return Err(Fault::permanent(Cause::Misconfigured, format!("{why}; check the URL against the sentinels")));
        };
        self.awaits_answer = false;
        self.refresh_at = now + REFRESH_INTERVAL;
        self.follow(Address::Tcp(host, port), nodes);
        Ok(())
    }

    fn follow(&mut self, address: Address, nodes: &mut Nodes) {
        if let Some(key) = self.primary {
            let old = &mut nodes.slab[key];
            if *old.address() == address {
                return;
            }
            if old.is_in_use() && !old.pipeline.is_empty() {
                // Its end leads to the next refresh.
                old.leave();
                return;
            }
            nodes.remove(key);
        }
        self.primary = Some(nodes.add_server(address, hello()));
    }

    /// A sentinel may be behind the times, so the server itself has the last word.
    fn confirm_role(&mut self, hello: &Reply, nodes: &mut Nodes) -> Result<(), Fault> {
        if let Some(error) = hello.value().error() {
            let why = format!("it refuses HELLO ({error}); Sentinel needs Redis 6.0 or later");
            return Err(Fault::permanent(Cause::Misconfigured, why));
        }
        if hello_field(hello, "role") != Some("master") {
            self.pass_over_sentinel(nodes);
            return Err(Fault::transient(Cause::NoPrimary, "a sentinel named it, but it is not a primary"));
        }
        self.backoff.reset();
        Ok(())
    }

    pub fn lose(&mut self, key: usize, nodes: &mut Nodes, now: Instant) {
        if self.primary == Some(key) {
            self.primary = None;
            nodes.remove(key);
        } else {
            self.pass_over_sentinel(nodes);
        }
        if !self.awaits_answer {
            self.refresh_at = now + self.backoff.delay();
        }
    }

    fn pass_over_sentinel(&mut self, nodes: &mut Nodes) {
        if let Some(key) = self.sentinel.take() {
            nodes.remove(key);
            self.addresses.rotate_left(1);
        }
        self.awaits_answer = false;
    }
}
