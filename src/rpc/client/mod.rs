//! The client: any number of threads, and one connection.
//!
//! A caller encodes its own arguments and decodes its own result. The [`io`] thread between the two
//! only numbers packets, writes them together and matches the replies.

mod error;
mod io;
mod remote;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub use error::Error;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::edn::Brackets;
use super::wire::{self, Body, Header, Malformed, NO_EXTENSIONS};
use super::{Format, MAX_ARGUMENT_BYTES, USUAL_MESSAGE_BYTES};
use crate::engine::net::Poller;
use crate::engine::net::link::Address;
use crate::engine::runtime::{Mailbox, spawn_stage};
use crate::engine::{Promise, Resolver, promise};
use crate::text::url;

/// The port of an address that names none.
const DEFAULT_PORT: u16 = 2104;
const MAX_UNANSWERED_CALLS: usize = 16_384;
const MAX_UNSENT_BYTES: usize = 64 << 20;

/// A call's promise: await it, attach a callback, or block for it.
pub type Pending<T> = Promise<T, Error, Encoded>;

/// A result as it came, which is decoded on the thread that receives it.
pub struct Encoded {
    format: Format,
    bytes: Vec<u8>,
}

impl Encoded {
    pub(super) fn decode<T: DeserializeOwned>(self) -> Result<T, Error> {
        self.format.decode(&self.bytes).map_err(Error::Undecodable)
    }
}

/// How a [`Client`] talks.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    /// JSON, unless set. Every slacker server has EDN.
    pub format: Format,
    /// How long a call may take, from being made until its reply: 30 s, unless set.
    pub timeout: Duration,
    /// Speaks version 5, for servers that do not know 6.
    pub version_5: bool,
    /// Says hello with this name, so that the server lists the client. Servers before slacker 0.17 stall on a hello.
    pub name: Option<String>,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self { format: Format::Json, timeout: Duration::from_secs(30), version_5: false, name: None }
    }
}

impl ClientConfig {
    /// The IO thread fills in the ids.
    fn header(&self) -> Header {
        Header { version: if self.version_5 { 5 } else { 6 }, id: 0 }
    }

    pub(super) fn encode_call(&self, name: &str, arguments: &impl Serialize) -> Result<Vec<u8>, Error> {
        let (header, mut packet) = (self.header(), Vec::with_capacity(USUAL_MESSAGE_BYTES));
        let opening = Body::Request {
            content_type: self.format as u8,
            name: short(name.as_bytes())?,
            arguments: &[],
            extensions: &[],
        };
        wire::encode(header, opening, &mut packet);
        let start = packet.len();
        let written = self.format.write_with(Brackets::Vector, arguments, &mut packet);
        written.map_err(|error| Error::NotSent(format!("the arguments cannot be encoded: {error}")))?;
        match &packet[start..] {
            b"null" | b"nil" => drop(packet.splice(start.., *b"[]")),
            long if long.len() > MAX_ARGUMENT_BYTES => {
                return Err(Error::NotSent(Malformed::TooLong(header, MAX_ARGUMENT_BYTES).to_string()));
            }
            [b'[', ..] => {}
            _ => return Err(Error::NotSent("the arguments must be an array or a tuple, such as `(x,)`".into())),
        }
        wire::end_payload(header, start, NO_EXTENSIONS, &mut packet);
        Ok(packet)
    }
}

fn short(name: &[u8]) -> Result<&[u8], Error> {
    u16::try_from(name.len()).map(|_| name).map_err(|_| Error::NotSent("a name is longer than 65,535 bytes".into()))
}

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

struct Handle(Arc<Shared>);

/// What the callers and the IO thread both see.
struct Shared {
    config: ClientConfig,
    /// Has a place for every call that `unanswered` admits.
    calls: Mailbox<Call>,
    unanswered: AtomicUsize,
    unsent_bytes: AtomicUsize,
    is_failing: AtomicBool,
    is_dropped: AtomicBool,
}

struct Call {
    packet: Vec<u8>,
    deadline: Instant,
    resolver: Resolver<Encoded, Error>,
}

impl Client {
    /// Starts connecting to `host:port`, and returns at once. It fails only if the address is malformed.
    pub fn connect(address: impl ToString) -> std::io::Result<Self> {
        Self::connect_with(address, ClientConfig::default())
    }

    /// Like [`Client::connect`], with other than the default configuration.
    pub fn connect_with(address: impl ToString, mut config: ClientConfig) -> std::io::Result<Self> {
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        let address = address.to_string();
        let (host, port) = url::split_host_port(&address)
            .filter(|(host, _)| !host.is_empty())
            .ok_or_else(|| std::io::Error::other(format!("{address:?} is not an address such as 127.0.0.1:2104")))?;
        short(config.name.as_deref().unwrap_or_default().as_bytes()).map_err(std::io::Error::other)?;
        config.timeout = config.timeout.min(YEAR);
        let poller = Poller::new()?;
        let shared = Arc::new(Shared {
            config,
            calls: Mailbox::new(MAX_UNANSWERED_CALLS, poller.notifier().clone()),
            unanswered: AtomicUsize::new(0),
            unsent_bytes: AtomicUsize::new(0),
            is_failing: AtomicBool::new(false),
            is_dropped: AtomicBool::new(false),
        });
        let (address, for_thread) = (Address::Tcp(host.into(), port.unwrap_or(DEFAULT_PORT)), shared.clone());
        spawn_stage("rpc-client", move || io::run(address, poller, &for_thread))?;
        Ok(Self(Arc::new(Handle(shared))))
    }

    /// Calls `namespace/function`. The arguments are a tuple or an array: `()`, `(x,)`, `(x, y)`.
    /// The call is made now, whether or not anyone waits for it.
    pub fn call<T: DeserializeOwned>(&self, name: &str, arguments: impl Serialize) -> Pending<T> {
        self.send(self.shared().config.encode_call(name, &arguments)).decoded(Encoded::decode)
    }

    /// Every function whose name starts with `prefix`, with its description. This blocks.
    pub fn list(&self, prefix: &str) -> Result<BTreeMap<String, Description>, Error> {
        let names: Vec<String> = self.inspect(0, prefix).wait()?;
        let descriptions = Vec::from_iter(names.iter().map(|name| self.inspect(1, name)));
        names.into_iter().zip(descriptions).map(|(name, description)| Ok((name, description.wait()?))).collect()
    }

    fn inspect<T: DeserializeOwned>(&self, command: u8, argument: &str) -> Pending<T> {
        let (argument, mut packet) = (Format::Edn.encode(&argument).expect("any string can be encoded"), Vec::new());
        let header = self.shared().config.header();
        let encoded =
            short(&argument).map(|argument| wire::encode(header, Body::Inspect { command, argument }, &mut packet));
        self.send(encoded.map(|()| packet)).decoded(Encoded::decode)
    }

    /// How many calls have no outcome yet.
    pub fn unanswered(&self) -> usize {
        self.shared().unanswered.load(Ordering::Relaxed)
    }

    /// Whether the server cannot be reached, or has stopped answering pings.
    pub fn is_failing(&self) -> bool {
        self.shared().is_failing.load(Ordering::Relaxed)
    }

    pub(super) fn send(&self, packet: Result<Vec<u8>, Error>) -> Promise<Encoded, Error> {
        let shared = self.shared();
        let packet = match packet.and_then(|packet| shared.admit(packet.len()).map(|()| packet)) {
            Ok(packet) => packet,
            Err(error) => return Promise::ready(Err(error)),
        };
        let (resolver, reply) = promise();
        let call = Call { packet, deadline: Instant::now() + shared.config.timeout, resolver };
        assert!(shared.calls.post(call).is_ok(), "a call had no place kept");
        reply
    }

    fn shared(&self) -> &Shared {
        &self.0.0
    }
}

impl Shared {
    fn admit(&self, bytes: usize) -> Result<(), Error> {
        // Acquire pairs with the Release in `finish`, so a place that was counted free is free in the mailbox.
        let earlier_calls = self.unanswered.fetch_add(1, Ordering::Acquire);
        let earlier_bytes = self.unsent_bytes.fetch_add(bytes, Ordering::Relaxed);
        if earlier_calls < MAX_UNANSWERED_CALLS && earlier_bytes + bytes <= MAX_UNSENT_BYTES {
            return Ok(());
        }
        self.unanswered.fetch_sub(1, Ordering::Relaxed);
        self.unsent_bytes.fetch_sub(bytes, Ordering::Relaxed);
        Err(Error::NotSent("the client's backlog is full; wait for some replies first".into()))
    }

    fn finish(&self, resolver: Resolver<Encoded, Error>, outcome: Result<Encoded, Error>) {
        self.unanswered.fetch_sub(1, Ordering::Release);
        resolver.resolve(outcome);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Release, so that the IO thread, having seen this, also counts the last calls.
        self.0.is_dropped.store(true, Ordering::Release);
        self.0.calls.notifier().notify();
    }
}
