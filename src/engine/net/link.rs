//! An outbound connection that comes back by itself: the Redis and RPC clients' socket.
//!
//! One IO thread owns a link, feeds it the events of its token and calls [`Link::advance`] each turn.
//! The link knows nothing of what the bytes mean. Socket and both buffers are dropped together, so no
//! half-written message can reach the next connection.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use mio::event::{Event, Source};
use mio::net::{TcpStream, UnixStream};
use mio::{Interest, Registry, Token};

use super::Poller;
use super::readiness::Readiness;
use crate::engine::runtime::{Backoff, Notifier};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const READ_BYTES: usize = 64 << 10;
/// A buffer that one large message has grown past this is given back.
const KEPT_BYTES: usize = 4 << 20;

/// Where a link leads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// A host name or IP address, and a port. The name is resolved anew for every attempt.
    Tcp(String, u16),
    /// A Unix socket.
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

/// News from [`Link::advance`].
#[derive(Debug)]
pub enum Change {
    /// A new connection is open, with empty buffers.
    Connected,
    /// An attempt to connect failed. Another follows after a delay.
    Unreachable(io::Error),
}

trait Socket: Read + Write + Source + Send {}
impl<S: Read + Write + Source + Send> Socket for S {}

enum State {
    Down { retry_at: Instant },
    Resolving(mpsc::Receiver<io::Result<Vec<SocketAddr>>>),
    Connecting { socket: TcpStream, untried: Vec<SocketAddr>, give_up_at: Instant },
    Up(Box<dyn Socket>),
}

/// A reconnecting socket with its buffers.
pub struct Link {
    address: Address,
    token: Token,
    registry: Arc<Registry>,
    notifier: Arc<Notifier>,
    state: State,
    backoff: Backoff,
    readiness: Readiness,
    /// `input[consumed..filled]` is unread; the rest is room for the next read.
    input: Vec<u8>,
    consumed: usize,
    filled: usize,
    output: Vec<u8>,
    flushed: usize,
    written: u64,
}

impl Link {
    /// A link that connects on its first [`Link::advance`].
    pub fn new(address: Address, token: Token, poller: &Poller) -> Self {
        Self {
            address,
            token,
            registry: poller.registry().clone(),
            notifier: poller.notifier().clone(),
            state: State::Down { retry_at: Instant::now() },
            backoff: Backoff::new(Duration::from_millis(10), Duration::from_secs(1)),
            readiness: Readiness::FRESH,
            input: Vec::new(),
            consumed: 0,
            filled: 0,
            output: Vec::new(),
            flushed: 0,
            written: 0,
        }
    }

    /// Where it leads.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Whether a connection is open.
    pub fn is_up(&self) -> bool {
        matches!(self.state, State::Up(_))
    }

    /// When [`Link::advance`] next has something to do without an event.
    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Down { retry_at: at } | State::Connecting { give_up_at: at, .. } => Some(at),
            State::Resolving(_) | State::Up(_) => None,
        }
    }

    /// Remembers an event for this link's token.
    pub fn notice(&mut self, event: &Event) {
        self.readiness.notice(event);
    }

    /// Takes the next step towards being connected.
    pub fn advance(&mut self, now: Instant) -> Option<Change> {
        if self.is_up() {
            return None;
        }
        let state = mem::replace(&mut self.state, State::Down { retry_at: now });
        match self.step(state, now) {
            Ok(state) => self.state = state,
            Err(error) => {
                self.disconnect(now);
                return Some(Change::Unreachable(error));
            }
        }
        self.is_up().then_some(Change::Connected)
    }

    fn step(&mut self, state: State, now: Instant) -> io::Result<State> {
        match state {
            State::Down { retry_at } if now >= retry_at => self.begin(now),
            State::Resolving(answer) => match answer.try_recv() {
                Ok(addresses) => self.dial(addresses?, ErrorKind::AddrNotAvailable.into(), now),
                Err(_) => Ok(State::Resolving(answer)),
            },
            State::Connecting { socket, untried, give_up_at } => match socket.take_error()? {
                Some(error) => self.dial(untried, error, now),
                None if socket.peer_addr().is_ok() => socket.set_nodelay(true).map(|()| State::Up(Box::new(socket))),
                None if now >= give_up_at => self.dial(untried, ErrorKind::TimedOut.into(), now),
                None => Ok(State::Connecting { socket, untried, give_up_at }),
            },
            unchanged => Ok(unchanged),
        }
    }

    fn begin(&mut self, now: Instant) -> io::Result<State> {
        let (host, port) = match self.address.clone() {
            Address::Tcp(host, port) => (host, port),
            Address::Unix(path) => return Ok(State::Up(Box::new(self.register(UnixStream::connect(path)?)?))),
        };
        if let Ok(ip) = host.parse() {
            return self.dial(vec![SocketAddr::new(ip, port)], ErrorKind::AddrNotAvailable.into(), now);
        }
        // The resolver blocks, and the IO thread must not.
        let ((sender, answer), notifier) = (mpsc::sync_channel(1), self.notifier.clone());
        crate::engine::runtime::spawn_thread("resolver", move || {
            drop(sender.send((host, port).to_socket_addrs().map(Iterator::collect)));
            notifier.wake();
        })?;
        Ok(State::Resolving(answer))
    }

    fn dial(&mut self, mut untried: Vec<SocketAddr>, mut last_error: io::Error, now: Instant) -> io::Result<State> {
        while !untried.is_empty() {
            match TcpStream::connect(untried.remove(0)).and_then(|socket| self.register(socket)) {
                Ok(socket) => return Ok(State::Connecting { socket, untried, give_up_at: now + CONNECT_TIMEOUT }),
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }

    fn register<S: Source>(&mut self, mut socket: S) -> io::Result<S> {
        self.readiness = Readiness::FRESH;
        self.registry.register(&mut socket, self.token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(socket)
    }

    /// Drops the socket and both buffers, and connects again after a delay. Call it when
    /// [`Link::fill`] or [`Link::flush`] fails, after a last look at [`Link::written`].
    pub fn disconnect(&mut self, now: Instant) {
        self.state = State::Down { retry_at: now + self.backoff.delay() };
        (self.input, self.consumed, self.filled) = (Vec::new(), 0, 0);
        (self.output, self.flushed, self.written) = (Vec::new(), 0, 0);
    }

    /// Says that the peer has answered sensibly, so that the next reconnection is prompt.
    pub fn mark_healthy(&mut self) {
        self.backoff.reset();
    }

    /// Where to append bytes for [`Link::flush`]. Use it only while the link is up.
    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    /// Bytes appended but not yet written.
    pub fn unwritten(&self) -> usize {
        self.output.len() - self.flushed
    }

    /// Bytes that this connection has handed to the kernel. What lies beyond was never sent.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) -> io::Result<()> {
        let State::Up(socket) = &mut self.state else { return Ok(()) };
        while let Some(count) = self.readiness.write(socket, &self.output[self.flushed..])? {
            (self.flushed, self.written) = (self.flushed + count, self.written + count as u64);
        }
        if self.flushed > self.output.len() / 2 {
            self.output.drain(..mem::take(&mut self.flushed));
            self.output.shrink_to(KEPT_BYTES.max(2 * self.output.len()));
        }
        Ok(())
    }

    /// Reads once, and says whether [`Link::input`] grew. Decode, and call again until it says no.
    pub fn fill(&mut self) -> io::Result<bool> {
        let (State::Up(socket), true) = (&mut self.state, self.readiness.readable) else { return Ok(false) };
        if self.consumed > 0 {
            self.input.copy_within(self.consumed..self.filled, 0);
            self.filled -= mem::take(&mut self.consumed);
        }
        if self.input.len() < self.filled + READ_BYTES || (self.filled == 0 && self.input.len() > KEPT_BYTES) {
            self.input.resize(2 * self.filled + READ_BYTES, 0);
            self.input.shrink_to_fit();
        }
        let count = self.readiness.read(socket, &mut self.input[self.filled..])?;
        if count == Some(0) {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the peer closed the connection"));
        }
        self.filled += count.unwrap_or(0);
        Ok(count.is_some())
    }

    /// What has been read and not consumed.
    pub fn input(&self) -> &[u8] {
        &self.input[self.consumed..self.filled]
    }

    /// Drops `count` bytes from the front of [`Link::input`].
    pub fn consume(&mut self, count: usize) {
        self.consumed += count;
    }
}
