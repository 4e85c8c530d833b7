//! Which servers there are, and which of them gets a command. Only the IO thread touches this.

pub(super) mod cluster;
mod sentinel;

use std::time::Instant;

use mio::Token;
use slab::Slab;

use super::node::{Fault, Node};
use super::settings::Login;
use super::{Command, Reply, Settings};
use crate::engine::net::Poller;
use crate::engine::net::link::{Address, Link};
use cluster::Cluster;
use sentinel::Group;

/// The connections. A node's key is its token.
pub(super) struct Nodes {
    pub slab: Slab<Node>,
    pub poller: Poller,
    pub settings: Settings,
}

impl Nodes {
    pub fn add(&mut self, address: Address, login: Login, question: Command) -> usize {
        let link = Link::new(address, Token(self.slab.vacant_key()), &self.poller);
        self.slab.insert(Node::new(link, login, question, self.settings.silence))
    }

    pub fn is_ready(&self, key: usize) -> bool {
        self.slab.get(key).is_some_and(Node::is_ready)
    }
}

pub(super) enum Topology {
    /// The only node. It may yet turn out to belong to a cluster.
    Single(usize),
    Cluster(Cluster),
    Sentinel(Group),
}

impl Topology {
    pub fn new(nodes: &mut Nodes, now: Instant) -> Self {
        match (nodes.settings.group.clone(), &nodes.settings.contacts[..]) {
            (Some(name), sentinels) => Self::Sentinel(Group::new(name, sentinels, now)),
            (None, [only]) => Self::Single(nodes.add(only.clone(), nodes.settings.login.clone(), Cluster::question())),
            (None, _) => Self::Cluster(Cluster::new(now)),
        }
    }

    /// The node that should get `command`, ready or not.
    pub fn owner(&self, command: &Command, nodes: &Nodes) -> Option<usize> {
        match self {
            Self::Single(key) => Some(*key),
            Self::Cluster(cluster) => cluster.owner(command, nodes),
            Self::Sentinel(group) => group.primary,
        }
    }

    /// Whether some primary is ready, and whether all is well.
    pub fn readiness(&self, nodes: &Nodes) -> (bool, bool) {
        match self {
            Self::Single(key) => (nodes.is_ready(*key), nodes.is_ready(*key)),
            Self::Cluster(cluster) => cluster.readiness(nodes),
            Self::Sentinel(group) => group.readiness(nodes),
        }
    }

    /// Takes in a node's answer to its question.
    pub fn learn(&mut self, key: usize, answer: &Reply, nodes: &mut Nodes, now: Instant) -> Result<(), Fault> {
        if let (Self::Single(_), Some(_)) = (&self, answer.value().items()) {
            *self = Self::Cluster(Cluster::new(now));
        }
        match self {
            Self::Single(_) => Ok(()),
            Self::Cluster(cluster) => cluster.learn(key, answer, nodes),
            Self::Sentinel(group) => group.learn(key, answer, nodes, now),
        }
    }

    /// Hears that a node's connection has ended.
    pub fn lose(&mut self, key: usize, nodes: &mut Nodes, now: Instant) {
        match self {
            Self::Sentinel(group) => group.lose(key, nodes, now),
            _ => self.mark_stale(),
        }
    }

    /// Hears of a sign that the primaries may have changed.
    pub fn mark_stale(&mut self) {
        if let Self::Cluster(cluster) = self {
            cluster.in_doubt = true;
        }
    }

    /// Asks around when it is time to. Returns a node that has taken too long over its answer.
    pub fn tick(&mut self, nodes: &mut Nodes, now: Instant) -> Option<usize> {
        match self {
            _ if self.deadline().is_none_or(|deadline| now < deadline) => {}
            Self::Single(_) => {}
            Self::Cluster(cluster) => cluster.refresh(nodes, now),
            Self::Sentinel(group) => return group.refresh(nodes, now),
        }
        None
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Single(_) => None,
            Self::Cluster(cluster) => Some(cluster.deadline()),
            Self::Sentinel(group) => Some(group.deadline),
        }
    }
}
