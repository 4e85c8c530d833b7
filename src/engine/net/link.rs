//! An outbound connection that comes back by itself: the socket of the Redis and RPC clients.
//!
//! One IO thread owns a link, feeds it the events of its token and calls [`Link::advance`] each turn.
//! The link knows nothing of what the bytes mean. The socket and both buffers are dropped together, so no
//! half-written message can reach the next connection.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use mio::event::{Event, Source};
use mio::net::{TcpStream, UnixStream};
use mio::{Interest, Registry, Token};

use super::buffer::Buffer;
use super::poller::Poller;
use super::readiness::Readiness;
use super::tls;
use crate::engine::runtime::{Backoff, Notifier, spawn_thread};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const TLS_TIMEOUT: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 64 << 10;
/// A link is busy all the time, so its buffers keep their memory, unless one large message has grown it past this.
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

/// A host's addresses. It blocks. `localhost` is loopback even in a root without /etc/hosts, as RFC 6761 asks.
pub fn look_up(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    match (host, port).to_socket_addrs() {
        Ok(addresses) => Ok(addresses.collect()),
        Err(_) if host == "localhost" => {
            Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()])
        }
        Err(error) => Err(error),
    }
}

/// What [`Link::advance`] has to tell.
#[derive(Debug)]
pub enum Change {
    /// A new connection is open, with empty buffers.
    Connected,
    /// An attempt to connect failed. Another follows after a delay.
    Unreachable(io::Error),
}

/// What the links of one thread share.
#[derive(Clone)]
pub struct Connector {
    registry: Arc<Registry>,
    notifier: Arc<Notifier>,
    tls: Option<tls::Client>,
}

impl Connector {
    /// With `tls`, every one of its links is encrypted, or never comes up.
    pub fn new(poller: &Poller, tls: Option<tls::Client>) -> Self {
        Self { registry: poller.registry().clone(), notifier: poller.notifier().clone(), tls }
    }

    /// A link that connects on its first [`Link::advance`].
    pub fn link(&self, address: Address, token: Token) -> Link {
        Link {
            address,
            token,
            connector: self.clone(),
            state: State::Down { retry_at: Instant::now() },
            backoff: Backoff::new(Duration::from_millis(10), Duration::from_secs(1)),
            readiness: Readiness::FRESH,
            read_buffer: vec![0; READ_BYTES],
            input: Buffer::keeping(KEPT_BYTES),
            output: Buffer::keeping(KEPT_BYTES),
            written: 0,
        }
    }
}

trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

/// An attempt goes down this list, and skips what it does not need. Any failure leads back to `Down`.
enum State {
    Down { retry_at: Instant },
    Resolving(mpsc::Receiver<io::Result<VecDeque<SocketAddr>>>),
    Connecting { socket: TcpStream, untried: VecDeque<SocketAddr>, give_up_at: Instant },
    Securing { stream: Box<tls::Stream<TcpStream>>, give_up_at: Instant },
    Up(Box<dyn Stream>),
}

/// A reconnecting socket with its buffers.
pub struct Link {
    address: Address,
    token: Token,
    connector: Connector,
    state: State,
    backoff: Backoff,
    readiness: Readiness,
    read_buffer: Vec<u8>,
    input: Buffer,
    output: Buffer,
    written: u64,
}

/// Connecting.
impl Link {
    /// A link without TLS, which connects on its first [`Link::advance`].
    #[cfg(feature = "rpc")]
    pub fn new(address: Address, token: Token, poller: &Poller) -> Self {
        Connector::new(poller, None).link(address, token)
    }

    /// Where it leads.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Whether its connections are encrypted.
    pub fn uses_tls(&self) -> bool {
        self.connector.tls.is_some()
    }

    /// Whether a connection is open.
    pub fn is_up(&self) -> bool {
        matches!(self.state, State::Up(_))
    }

    /// When [`Link::advance`] next has something to do without an event.
    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Down { retry_at } => Some(retry_at),
            State::Connecting { give_up_at, .. } | State::Securing { give_up_at, .. } => Some(give_up_at),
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
        match self.next_state(state, now) {
            Ok(state) => {
                self.state = state;
                self.is_up().then_some(Change::Connected)
            }
            Err(error) => {
                self.disconnect(now);
                Some(Change::Unreachable(error))
            }
        }
    }

    /// Drops the socket and both buffers, and connects again after a delay. Call it when
    /// [`Link::fill`] or [`Link::flush`] fails, after a last look at [`Link::written`].
    pub fn disconnect(&mut self, now: Instant) {
        self.state = State::Down { retry_at: now + self.backoff.delay() };
        self.input = Buffer::keeping(KEPT_BYTES);
        self.output = Buffer::keeping(KEPT_BYTES);
        self.written = 0;
    }

    /// Says that the peer has answered sensibly, so that the next reconnection is prompt.
    pub fn mark_healthy(&mut self) {
        self.backoff.reset();
    }

    fn next_state(&mut self, state: State, now: Instant) -> io::Result<State> {
        match state {
            State::Down { retry_at } if now >= retry_at => self.begin(now),
            State::Resolving(answer) => match answer.try_recv() {
                Ok(addresses) => self.dial(addresses?, ErrorKind::AddrNotAvailable.into(), now),
                Err(_) => Ok(State::Resolving(answer)),
            },
            State::Connecting { socket, untried, give_up_at } => match socket.take_error()? {
                Some(error) => self.dial(untried, error, now),
                None if socket.peer_addr().is_ok() => self.on_connected(socket, now),
                None if now >= give_up_at => self.dial(untried, ErrorKind::TimedOut.into(), now),
                None => Ok(State::Connecting { socket, untried, give_up_at }),
            },
            State::Securing { stream, give_up_at } => self.secure(stream, give_up_at, now),
            State::Down { .. } | State::Up(_) => Ok(state),
        }
    }

    fn begin(&mut self, now: Instant) -> io::Result<State> {
        match self.address.clone() {
            Address::Unix(path) => {
                assert!(!self.uses_tls(), "TLS needs a host's name");
                let mut socket = UnixStream::connect(path)?;
                self.register(&mut socket)?;
                Ok(State::Up(Box::new(socket)))
            }
            Address::Tcp(host, port) => match host.parse() {
                Ok(ip) => self.dial([SocketAddr::new(ip, port)].into(), ErrorKind::AddrNotAvailable.into(), now),
                Err(_) => self.resolve(host, port),
            },
        }
    }

    /// The resolver blocks and the IO thread must not, so the lookup gets a thread.
    fn resolve(&self, host: String, port: u16) -> io::Result<State> {
        let (sender, answer) = mpsc::sync_channel(1);
        let notifier = self.connector.notifier.clone();
        spawn_thread("resolver", move || {
            let addresses = look_up(&host, port).map(VecDeque::from_iter);
            // The link may have been dropped meanwhile.
            drop(sender.send(addresses));
            notifier.wake();
        })?;
        Ok(State::Resolving(answer))
    }

    /// Starts to connect to the first address that does not fail at once.
    fn dial(
        &mut self,
        mut untried: VecDeque<SocketAddr>,
        mut last_error: io::Error,
        now: Instant,
    ) -> io::Result<State> {
        while let Some(address) = untried.pop_front() {
            match TcpStream::connect(address) {
                Ok(mut socket) => {
                    self.register(&mut socket)?;
                    return Ok(State::Connecting { socket, untried, give_up_at: now + CONNECT_TIMEOUT });
                }
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }

    fn register(&mut self, socket: &mut impl Source) -> io::Result<()> {
        self.readiness = Readiness::FRESH;
        self.connector.registry.register(socket, self.token, Interest::READABLE | Interest::WRITABLE)
    }

    fn on_connected(&mut self, socket: TcpStream, now: Instant) -> io::Result<State> {
        socket.set_nodelay(true)?;
        let Some(client) = &self.connector.tls else { return Ok(State::Up(Box::new(socket))) };
        let Address::Tcp(host, _) = &self.address else { unreachable!("only a host is dialled") };
        let stream = client.connect(host, socket)?;
        self.secure(Box::new(stream), now + TLS_TIMEOUT, now)
    }

    fn secure(
        &mut self,
        mut stream: Box<tls::Stream<TcpStream>>,
        give_up_at: Instant,
        now: Instant,
    ) -> io::Result<State> {
        match stream.handshake() {
            Ok(()) => {
                // Data may have come with the end of the handshake, and no event would announce it.
                self.readiness.readable = true;
                Ok(State::Up(stream))
            }
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            Err(_) if now >= give_up_at => Err(tls::handshake_timed_out()),
            Err(_) => Ok(State::Securing { stream, give_up_at }),
        }
    }
}

/// Writing and reading.
impl Link {
    /// Where to append bytes for [`Link::flush`]. Use it only while the link is up.
    pub fn output(&mut self) -> &mut Vec<u8> {
        self.output.back()
    }

    /// How many bytes have been appended for this connection.
    pub fn appended(&self) -> u64 {
        self.written + self.output.len() as u64
    }

    /// How many of those may have left. The rest were certainly never sent.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Bytes appended but not yet written.
    pub fn unwritten(&self) -> usize {
        self.output.len()
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) -> io::Result<()> {
        let State::Up(stream) = &mut self.state else { return Ok(()) };
        while let Some(count) = self.readiness.write(stream, self.output.as_slice())? {
            self.output.consume(count);
            self.written += count as u64;
        }
        // TLS may hold bytes that the socket had no room for.
        self.readiness.flush(stream)?;
        Ok(())
    }

    /// Reads once, and says whether [`Link::input`] grew. Decode, and call again until it says no.
    pub fn fill(&mut self) -> io::Result<bool> {
        let State::Up(stream) = &mut self.state else { return Ok(false) };
        match self.readiness.read(stream, &mut self.read_buffer)? {
            None => Ok(false),
            Some(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the peer closed the connection")),
            Some(count) => {
                self.input.extend(&self.read_buffer[..count]);
                Ok(true)
            }
        }
    }

    /// What has been read and not consumed.
    pub fn input(&self) -> &[u8] {
        self.input.as_slice()
    }

    /// Drops `count` bytes from the front of [`Link::input`].
    pub fn consume(&mut self, count: usize) {
        self.input.consume(count);
    }
}
