//! A handshake thread: it takes new TLS connections through their handshakes, and deals them to the workers.
//!
//! A handshake costs as much as a hundred requests. Done here, a burst of them delays no open connection.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Interest, Token};

use super::arrival::{Arrival, Dealer};
use super::phase::{Phase, SharedPhase};
use super::stream::Socket;
use crate::engine::net::{Poller, tls};
use crate::engine::runtime::Receiver;
use crate::telemetry::log;
use crate::telemetry::metrics::Counter;

pub(super) struct Handshaker {
    poller: Poller,
    arrivals: Receiver<Arrival>,
    workers: Dealer<Arrival>,
    phase: Arc<SharedPhase>,
    timeout: Duration,
    /// By a number that counts up and is also the token. The first is therefore the next to time out.
    handshakes: BTreeMap<usize, Handshake>,
    next_number: usize,
    completed: Counter,
    failed: Counter,
}

struct Handshake {
    arrival: Arrival,
    deadline: Instant,
}

impl Handshake {
    fn stream(&mut self) -> &mut tls::Stream<TcpStream> {
        let Socket::Tls(stream) = &mut self.arrival.stream else { unreachable!("only TLS is sent here") };
        stream
    }
}

impl Handshaker {
    pub(super) fn new(
        poller: Poller,
        arrivals: Receiver<Arrival>,
        workers: Dealer<Arrival>,
        phase: Arc<SharedPhase>,
        timeout: Duration,
    ) -> Self {
        let counter = |result| Counter::new("bidloop_tls_handshakes_total", "TLS handshakes.", &[("result", result)]);
        Self {
            poller,
            arrivals,
            workers,
            phase,
            timeout,
            handshakes: BTreeMap::new(),
            next_number: 0,
            completed: counter("completed"),
            failed: counter("failed"),
        }
    }

    /// A handshake that is unfinished when the server stops has brought no request, and is dropped.
    pub(super) fn run(mut self) {
        while self.phase.get() < Phase::Closing {
            for number in self.wait_for_events() {
                self.advance(number);
            }
            self.welcome_arrivals();
            self.time_out_handshakes();
        }
    }

    fn wait_for_events(&mut self) -> Vec<usize> {
        let deadline = self.handshakes.values().next().map(|handshake| handshake.deadline);
        let has_work = || !self.arrivals.is_empty() || self.phase.get() >= Phase::Closing;
        self.poller.wait(deadline, has_work).map(|event| event.token().0).collect()
    }

    fn advance(&mut self, number: usize) {
        let Some(handshake) = self.handshakes.get_mut(&number) else { return };
        let outcome = handshake.stream().handshake();
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            return;
        }
        let handshake = self.handshakes.remove(&number).expect("it was found above");
        if let Err(error) = outcome {
            return self.abandon(handshake, error);
        }
        let peer = handshake.arrival.peer;
        match self.hand_over(handshake.arrival) {
            Ok(()) => self.completed.add(1),
            Err(error) => self.report(peer, error),
        }
    }

    fn hand_over(&mut self, mut arrival: Arrival) -> io::Result<()> {
        self.poller.registry().deregister(arrival.stream.tcp())?;
        self.workers.deal(arrival).map_err(|_| io::Error::other("the workers are behind"))
    }

    fn welcome_arrivals(&mut self) {
        let mut arrivals = VecDeque::new();
        self.arrivals.receive(&mut arrivals);
        for mut arrival in arrivals {
            let number = self.next_number;
            self.next_number += 1;
            // Registering reports the socket as writable, and that event starts the handshake.
            let interest = Interest::READABLE | Interest::WRITABLE;
            if let Err(error) = self.poller.registry().register(arrival.stream.tcp(), Token(number), interest) {
                self.report(arrival.peer, error);
                continue;
            }
            self.handshakes.insert(number, Handshake { arrival, deadline: Instant::now() + self.timeout });
        }
    }

    fn time_out_handshakes(&mut self) {
        let now = Instant::now();
        while let Some(oldest) = self.handshakes.first_entry().filter(|oldest| oldest.get().deadline <= now) {
            let handshake = oldest.remove();
            self.abandon(handshake, format_args!("the handshake took more than {:?}", self.timeout));
        }
    }

    /// A peer that has said nothing is no failure: a load balancer checks a port by connecting and closing.
    fn abandon(&self, mut handshake: Handshake, cause: impl Display) {
        if handshake.stream().has_heard_peer() {
            self.report(handshake.arrival.peer, cause);
        }
    }

    fn report(&self, peer: SocketAddr, cause: impl Display) {
        self.failed.add(1);
        log::warn("tls_handshake_failed", format_args!("{peer}: {cause}"));
    }
}
