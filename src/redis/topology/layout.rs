//! The three ways in which servers are arranged, behind one set of questions.

use std::time::Instant;

use super::cluster::Cluster;
use super::fault::Fault;
use super::nodes::{Availability, Nodes};
use super::sentinel::SentinelGroup;
use crate::redis::command::Command;
use crate::redis::reply::Reply;

pub(super) enum Layout {
    /// The key of the only node. It may yet turn out to belong to a cluster.
    Single(usize),
    Cluster(Cluster),
    Sentinel(SentinelGroup),
}

impl Layout {
    pub fn new(nodes: &mut Nodes, now: Instant) -> Self {
        let contacts = nodes.settings.contacts.clone();
        if let Some(name) = &nodes.settings.primary_name {
            return Self::Sentinel(SentinelGroup::new(name.clone(), contacts, now));
        }
        match &contacts[..] {
            [only] => Self::Single(nodes.add_server(only.clone(), Cluster::question())),
            _ => Self::Cluster(Cluster::new(now)),
        }
    }

    /// The node that should get `command`, ready or not.
    pub fn owner(&self, command: &Command, nodes: &Nodes) -> Option<usize> {
        match self {
            Self::Single(key) => Some(*key),
            Self::Cluster(cluster) => cluster.owner(command, nodes),
            Self::Sentinel(group) => group.primary(),
        }
    }

    pub fn availability(&self, nodes: &Nodes) -> Availability {
        match self {
            Self::Single(key) if nodes.is_ready(*key) => Availability::Full,
            Self::Single(_) => Availability::None,
            Self::Cluster(cluster) => cluster.availability(nodes),
            Self::Sentinel(group) => group.availability(nodes),
        }
    }

    /// Takes in a node's answer to its question.
    pub fn learn(&mut self, key: usize, answer: &Reply, nodes: &mut Nodes, now: Instant) -> Result<(), Fault> {
        // A server that is not in a cluster answers with an error.
        if matches!(self, Self::Single(_)) && answer.value().items().is_some() {
            *self = Self::Cluster(Cluster::new(now));
        }
        match self {
            Self::Single(_) => Ok(()),
            Self::Cluster(cluster) => cluster.learn(key, answer, nodes),
            Self::Sentinel(group) => group.learn(key, answer, nodes, now),
        }
    }

    /// Takes in that a node's connection has ended.
    pub fn lose(&mut self, key: usize, nodes: &mut Nodes, now: Instant) {
        match self {
            Self::Sentinel(group) => group.lose(key, nodes, now),
            _ => self.mark_stale(),
        }
    }

    /// Takes in a sign that the primaries may have changed.
    pub fn mark_stale(&mut self) {
        if let Self::Cluster(cluster) = self {
            cluster.mark_stale();
        }
    }

    /// When to call [`Layout::refresh`].
    pub fn refresh_at(&self) -> Option<Instant> {
        match self {
            Self::Single(_) => None,
            Self::Cluster(cluster) => Some(cluster.refresh_at()),
            Self::Sentinel(group) => Some(group.refresh_at()),
        }
    }

    /// Asks who the primaries are. Returns a node that has taken too long over its last answer.
    pub fn refresh(&mut self, nodes: &mut Nodes, now: Instant) -> Option<usize> {
        match self {
            Self::Single(_) => None,
            Self::Cluster(cluster) => {
                cluster.refresh(nodes, now);
                None
            }
            Self::Sentinel(group) => group.refresh(nodes, now),
        }
    }
}
