//! The client: any number of threads, and one connection.
//!
//! A caller encodes its own arguments and decodes its own result. The [`io`] thread between the two
//! only numbers packets, writes them together and matches the replies.

mod config;
mod error;
mod io;
mod remote;
mod shared;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

pub use config::ClientConfig;
pub use error::Error;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use shared::Encoded;

use self::shared::{Call, MAX_UNANSWERED_CALLS, Shared};
use super::wire::inspection;
use crate::engine::net::Poller;
use crate::engine::net::link::Address;
use crate::engine::runtime::{Sender, channel, spawn_stage};
use crate::engine::{Promise, promise};
use crate::text::url;

/// The port of an address that names none.
const DEFAULT_PORT: u16 = 2104;
/// As good as for ever, and short enough to add to an `Instant`.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

/// A call's promise: await it, attach a callback, or block for it.
pub type Pending<T> = Promise<T, Error, Encoded>;

/// What a server says of one of its functions.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct Description {
    /// Its documentation.
    pub doc: Option<String>,
    /// The names of its parameters, for each way of calling it.
    pub arglists: Option<Vec<Vec<serde_json::Value>>>,
}

/// A connection to one server, which clones share. It reconnects by itself, and never repeats a call.
///
/// When the last clone is dropped, the calls already made are seen to their end.
#[derive(Clone)]
pub struct Client(Arc<Handle>);

/// Dropping it tells the IO thread that no more calls will come.
struct Handle {
    shared: Arc<Shared>,
    /// Has a place for every call that is admitted.
    calls: Sender<Call>,
}

impl Client {
    /// Starts connecting to `host:port`, and returns at once. It fails only if the address is malformed.
    pub fn connect(address: impl ToString) -> std::io::Result<Self> {
        Self::connect_with(address, ClientConfig::default())
    }

    /// Like [`Client::connect`], with other than the default configuration.
    pub fn connect_with(address: impl ToString, mut config: ClientConfig) -> std::io::Result<Self> {
        let address = parse_address(&address.to_string())?;
        if let Some(name) = &config.name {
            config::check_short_field(name.as_bytes()).map_err(std::io::Error::other)?;
        }
        config.timeout = config.timeout.min(MAX_TIMEOUT);

        let poller = Poller::new()?;
        let (calls, new_calls) = channel(MAX_UNANSWERED_CALLS, poller.notifier().clone());
        let shared = Arc::new(Shared::new(config));
        let handle = Handle { shared: shared.clone(), calls };
        spawn_stage("rpc-client", move || io::run(address, poller, &new_calls, &shared))?;
        Ok(Self(Arc::new(handle)))
    }

    /// Calls `namespace/function`. The arguments are a tuple or an array: `()`, `(x,)`, `(x, y)`.
    /// The call is made now, whether or not anyone waits for it.
    pub fn call<T: DeserializeOwned>(&self, name: &str, arguments: impl Serialize) -> Pending<T> {
        self.send(self.0.shared.config.encode_call(name, &arguments)).decoded(Encoded::decode)
    }

    /// Every function whose name starts with `prefix`, with its description. This blocks.
    pub fn list(&self, prefix: &str) -> Result<BTreeMap<String, Description>, Error> {
        let names: Vec<String> = self.inspect(inspection::FUNCTIONS, prefix).wait()?;
        // All are asked for before any is waited for, so that they share a round trip.
        let pending: Vec<_> = names.iter().map(|name| self.inspect(inspection::DESCRIPTION, name)).collect();
        let mut descriptions = BTreeMap::new();
        for (name, description) in names.into_iter().zip(pending) {
            descriptions.insert(name, description.wait()?);
        }
        Ok(descriptions)
    }

    /// How many calls have no outcome yet.
    pub fn unanswered(&self) -> usize {
        self.0.shared.unanswered()
    }

    /// Whether the server cannot be reached, or has stopped answering pings.
    pub fn is_failing(&self) -> bool {
        self.0.shared.is_failing.load(Ordering::Relaxed)
    }

    fn inspect<T: DeserializeOwned>(&self, command: u8, name: &str) -> Pending<T> {
        self.send(self.0.shared.config.encode_inspection(command, name)).decoded(Encoded::decode)
    }

    /// A packet that could not be encoded, or that finds no room, gives a promise that has already failed.
    pub(super) fn send(&self, packet: Result<Vec<u8>, Error>) -> Promise<Encoded, Error> {
        match packet.and_then(|packet| self.enqueue(packet)) {
            Ok(reply) => reply,
            Err(error) => Promise::ready(Err(error)),
        }
    }

    fn enqueue(&self, packet: Vec<u8>) -> Result<Promise<Encoded, Error>, Error> {
        let Handle { shared, calls } = &*self.0;
        shared.admit(packet.len())?;
        let (resolver, reply) = promise();
        let call = Call { packet, deadline: Instant::now() + shared.config.timeout, resolver };
        // A serial server runs calls in the order made, even those of a task that has moved to another thread.
        let sent = calls.send_in_order(call);
        assert!(sent.is_ok(), "a call had no place kept");
        Ok(reply)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Release pairs with the Acquire in `Shared::is_finished`.
        self.shared.is_dropped.store(true, Ordering::Release);
        self.calls.notifier().notify();
    }
}

fn parse_address(text: &str) -> std::io::Result<Address> {
    match url::split_host_port(text) {
        Some((host, port)) if !host.is_empty() => Ok(Address::Tcp(host.into(), port.unwrap_or(DEFAULT_PORT))),
        _ => Err(std::io::Error::other(format!("{text:?} is not an address such as 127.0.0.1:2104"))),
    }
}
