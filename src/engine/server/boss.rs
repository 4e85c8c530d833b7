//! The boss: one thread that accepts connections and deals them to the workers in turn.
//!
//! It owns the listeners and never reads from a client. When there is no room, connections wait in the kernel's
//! backlog. A connection that speaks TLS goes to a handshake thread first.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use mio::{Interest, Token};

use super::arrival::{Arrival, Dealer};
use super::descriptors::ConnectionLimit;
use super::phase::{Phase, SharedPhase};
use super::stream::Socket;
use crate::engine::net::{Poller, tls};
use crate::telemetry::log;
use crate::telemetry::metrics::Counter;

/// No event repeats for connections that are already waiting, and retrying at once would spin.
const RETRY_DELAY: Duration = Duration::from_millis(10);

pub(super) struct Listener {
    pub(super) socket: TcpListener,
    pub(super) port: usize,
    pub(super) tls: Option<tls::Server>,
    /// To the handshake threads if it speaks TLS, and otherwise to the workers.
    pub(super) dealer: Dealer<Arrival>,
    /// A connection that was accepted when no thread had room for it.
    pub(super) undealt: Option<Arrival>,
}

pub(super) struct Boss {
    poller: Poller,
    listeners: Vec<Listener>,
    limit: Arc<ConnectionLimit>,
    phase: Arc<SharedPhase>,
    retry_at: Option<Instant>,
    accepted: Counter,
}

impl Boss {
    pub(super) fn new(
        poller: Poller,
        mut listeners: Vec<Listener>,
        limit: Arc<ConnectionLimit>,
        phase: Arc<SharedPhase>,
    ) -> io::Result<Self> {
        for listener in &mut listeners {
            poller.registry().register(&mut listener.socket, Token(listener.port), Interest::READABLE)?;
        }
        let accepted = Counter::new("bidloop_accepted_connections_total", "Connections accepted.", &[]);
        Ok(Self { poller, listeners, limit, phase, retry_at: None, accepted })
    }

    pub(super) fn run(mut self) {
        while self.phase.get() < Phase::Closing {
            self.wait_for_clients();
            self.accept_all();
        }
        // Connections that are in the backlog when the listeners close would be reset, so they are let in first.
        self.accept_all();
    }

    fn wait_for_clients(&mut self) {
        // Listeners are few, so all are tried whichever has the event.
        let _events = self.poller.wait(self.retry_at, || self.phase.get() >= Phase::Closing);
    }

    fn accept_all(&mut self) {
        self.retry_at = None;
        for listener in &mut self.listeners {
            if let Err(cause) = listener.accept_all(&self.limit, self.accepted) {
                log::warn("accept_paused", format_args!("new connections must wait: {cause}"));
                self.retry_at = Some(Instant::now() + RETRY_DELAY);
            }
        }
        if self.retry_at.is_some() {
            // The first listener takes all the places that come free, so each has its turn at being first.
            self.listeners.rotate_left(1);
        }
    }
}

impl Listener {
    /// Empties the backlog, or says why it cannot.
    fn accept_all(&mut self, limit: &Arc<ConnectionLimit>, accepted: Counter) -> io::Result<()> {
        if let Some(arrival) = self.undealt.take() {
            self.deal(arrival)?;
        }
        loop {
            let permit = limit.acquire()?;
            let (socket, peer) = match self.socket.accept() {
                Ok(connection) => connection,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => return Err(error),
            };
            accepted.add(1);
            let stream = match &self.tls {
                Some(tls) => Socket::Tls(Box::new(tls.accept(socket)?)),
                None => Socket::Plain(socket),
            };
            self.deal(Arrival { stream, peer, port: self.port, permit })?;
        }
    }

    fn deal(&mut self, arrival: Arrival) -> io::Result<()> {
        if let Err(arrival) = self.dealer.deal(arrival) {
            self.undealt = Some(arrival);
            return Err(io::Error::other("the workers are behind"));
        }
        Ok(())
    }
}
