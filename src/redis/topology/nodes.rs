//! The set of connections. A node's key in it is also its token for epoll.

use mio::Token;
use slab::Slab;

use super::handshake::Handshake;
use super::node::Node;
use crate::engine::net::link::{Address, Connector};
use crate::redis::command::Command;
use crate::redis::settings::{Login, Settings};

pub(super) struct Nodes {
    pub slab: Slab<Node>,
    pub settings: Settings,
    connector: Connector,
}

impl Nodes {
    pub fn new(settings: Settings, connector: Connector) -> Self {
        Self { slab: Slab::new(), settings, connector }
    }

    /// Adds a server that holds data, and returns its key. It is asked `question` at the end of each handshake.
    pub fn add_server(&mut self, address: Address, question: Command) -> usize {
        self.add(address, self.settings.login.clone(), question)
    }

    pub fn add_sentinel(&mut self, address: Address, question: Command) -> usize {
        self.add(address, self.settings.sentinel_login.clone(), question)
    }

    fn add(&mut self, address: Address, login: Login, question: Command) -> usize {
        let link = self.connector.link(address, Token(self.slab.vacant_key()));
        self.slab.insert(Node::new(link, Handshake::new(login, question), self.settings.silence))
    }

    /// Drops a node and its connection.
    pub fn remove(&mut self, key: usize) {
        let node = self.slab.remove(key);
        assert!(!node.pipeline.has_callers_jobs(), "callers' jobs would never finish");
    }

    pub fn is_ready(&self, key: usize) -> bool {
        self.slab.get(key).is_some_and(Node::is_ready)
    }
}

/// How much of the topology can take commands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Availability {
    None,
    /// A primary is ready, but another primary or the sentinel is not.
    Partial,
    Full,
}
