//! A worker: one thread, one epoll instance, many connections.
//!
//! Only this thread touches its sockets and buffers, so they need no lock. The boss and the business threads
//! reach it through two channels. It frames, and never runs a handler.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::{Interest, Token};
use slab::Slab;

use super::arrival::Arrival;
use super::completion::{Completion, CompletionToken};
use super::connection::{Connection, Next, Turn};
use super::descriptors::Permit;
use super::dispatch::Port;
use super::phase::{Phase, SharedPhase};
use super::stream::Socket;
use crate::engine::net::Poller;
use crate::engine::runtime::scheduling::{MAX_REPLY_HOLD, Pacer, Period};
use crate::engine::runtime::{Receiver, earliest, panics};

const SCRATCH_BYTES: usize = 64 << 10;
/// Deadlines are found by walking the connections, when the earliest is due but no more often than this.
const MIN_SWEEP_GAP: Duration = Duration::from_millis(100);

/// How other threads reach a worker. All three wake it through its poller's notifier.
pub(super) struct Inbox {
    pub(super) arrivals: Receiver<Arrival>,
    pub(super) completions: Receiver<Completion>,
    pub(super) phase: Arc<SharedPhase>,
}

pub(super) struct Worker {
    poller: Poller,
    inbox: Inbox,
    ports: Vec<Rc<dyn Port>>,
    pacer: Pacer,
    phase: Phase,
    turn: Turn,
    /// A client's slot is also its token in epoll.
    clients: Slab<Client>,
    generation: u32,
    /// The slots to serve. A slot that has changed hands may be among them: serving one needlessly is harmless.
    ready: VecDeque<usize>,
    /// The slots that are holding replies back, and when they must all write.
    holding: Vec<usize>,
    release_at: Option<Instant>,
    sweep_at: Option<Instant>,
    // These three are empty between turns, and kept for their memory.
    scratch: Box<[u8]>,
    arrived: VecDeque<Arrival>,
    completed: VecDeque<Completion>,
}

struct Client {
    connection: Connection<Socket>,
    /// Whether it is among the slots to serve. However many replies it gets in a turn, they leave in one write.
    is_ready: bool,
    last_active: Period,
    _permit: Permit,
}

impl Worker {
    pub(super) fn new(poller: Poller, inbox: Inbox, ports: Vec<Rc<dyn Port>>, gather: Duration) -> Self {
        let now = Instant::now();
        Self {
            poller,
            inbox,
            ports,
            pacer: Pacer::new(gather, now),
            phase: Phase::Serving,
            turn: Turn { now, is_draining: false, stopping_since: None, may_hold_replies: true },
            clients: Slab::new(),
            generation: 0,
            ready: VecDeque::new(),
            holding: Vec::new(),
            release_at: None,
            sweep_at: None,
            scratch: vec![0; SCRATCH_BYTES].into(),
            arrived: VecDeque::new(),
            completed: VecDeque::new(),
        }
    }

    /// Each round is a turn. The business thread hears of a turn's requests together, as the next wait begins.
    pub(super) fn run(mut self) {
        while !self.is_finished() {
            self.wait_for_work();
            self.follow_phase();
            self.welcome_arrivals();
            self.collect_completions();
            self.release_held_replies();
            self.serve_ready_clients();
            self.time_out_clients();
        }
        for client in self.clients.drain() {
            client.close();
        }
    }

    fn is_finished(&self) -> bool {
        match self.phase {
            Phase::Serving | Phase::Draining | Phase::Closing => false,
            Phase::Stopping => self.clients.is_empty() && self.ports.iter().all(|port| port.admission().is_idle()),
            Phase::Stopped => true,
        }
    }

    fn wait_for_work(&mut self) {
        let deadline = earliest(self.sweep_at, self.release_at);
        let has_ready = !self.ready.is_empty();
        let has_work = || has_ready || self.inbox.has_news(self.phase);

        let gathers_until = self.pacer.gathers_until();
        if let Some(until) = gathers_until {
            // Requests collect in the sockets and wake nobody. A reply still wakes us, and leaves at once.
            self.poller.notifier().park(earliest(deadline, gathers_until), has_work);
            self.turn.now = Instant::now();
            if self.turn.now < until {
                return;
            }
        }

        let mut events = 0;
        for event in self.poller.wait(deadline, || gathers_until.is_some() || has_work()) {
            events += 1;
            let slot = event.token().0;
            if let Some(client) = self.clients.get_mut(slot) {
                client.connection.readiness.notice(event);
                client.mark_ready(slot, &mut self.ready);
            }
        }
        self.turn.now = Instant::now();
        self.pacer.note_poll(events, self.clients.len(), self.turn.now);
    }

    fn follow_phase(&mut self) {
        self.phase = self.inbox.phase.get();
        self.turn.is_draining = self.phase != Phase::Serving;
        if self.phase == Phase::Stopping && self.turn.stopping_since.is_none() {
            // Quiet connections now have earlier deadlines.
            self.turn.stopping_since = Some(self.turn.now);
            self.sweep_at = Some(self.turn.now);
        }
    }

    fn welcome_arrivals(&mut self) {
        self.inbox.arrivals.receive(&mut self.arrived);
        while let Some(arrival) = self.arrived.pop_front() {
            self.welcome(arrival);
        }
    }

    fn welcome(&mut self, arrival: Arrival) {
        let Arrival { mut stream, peer, port, permit } = arrival;
        let slot = self.clients.vacant_key();
        // A socket is registered once, for both directions, and never changed. Registering reports it as writable,
        // so it is served, and gets its deadline, in the next turn.
        let interest = Interest::READABLE | Interest::WRITABLE;
        if self.poller.registry().register(stream.tcp(), Token(slot), interest).is_err() {
            return;
        }
        let port = self.ports[port].clone();
        let Some(framer) = port.clone().open(peer) else { return };
        self.generation = self.generation.wrapping_add(1);
        let token = CompletionToken { slot: slot as u32, generation: self.generation, request: 0 };
        // A request that came with the end of a handshake is already inside the stream, where epoll cannot see it.
        let may_hold_input = matches!(stream, Socket::Tls(_));
        let mut connection = Connection::new(stream, port, framer, token, self.turn.now);
        connection.readiness.readable = may_hold_input;
        self.clients.insert(Client { connection, is_ready: false, last_active: Period::default(), _permit: permit });
    }

    fn collect_completions(&mut self) {
        self.inbox.completions.receive(&mut self.completed);
        while let Some(Completion { token, port, room, waited, reply }) = self.completed.pop_front() {
            self.ports[port].admission().release(room, waited);
            // If the client has gone, its slot is empty or has a new owner, and the reply is dropped.
            let slot = token.slot as usize;
            if let Some(client) = self.clients.get_mut(slot) {
                client.connection.complete(token, reply, self.turn.now);
                client.mark_ready(slot, &mut self.ready);
            }
        }
    }

    fn release_held_replies(&mut self) {
        let is_due = self.release_at.is_some_and(|at| at <= self.turn.now);
        self.turn.may_hold_replies = !is_due;
        if !is_due {
            return;
        }
        self.release_at = None;
        for slot in self.holding.drain(..) {
            if let Some(client) = self.clients.get_mut(slot) {
                client.mark_ready(slot, &mut self.ready);
            }
        }
    }

    fn serve_ready_clients(&mut self) {
        // Counted first, so that a client which asks to be served again waits for the next turn.
        for _ in 0..self.ready.len() {
            let slot = self.ready.pop_front().expect("it was counted");
            let Some(client) = self.clients.get_mut(slot) else { continue };
            if client.is_ready {
                client.is_ready = false;
                self.serve(slot);
            }
        }
    }

    fn serve(&mut self, slot: usize) {
        let client = &mut self.clients[slot];
        let messages_before = client.connection.messages();
        let next = client.connection.serve(&self.turn, &mut self.scratch);
        self.pacer.count(client.connection.messages().wrapping_sub(messages_before), &mut client.last_active);
        match next {
            Next::Wait => {}
            Next::ServeAgain => client.mark_ready(slot, &mut self.ready),
            Next::ReleaseReplies => {
                self.holding.push(slot);
                self.release_at.get_or_insert(self.turn.now + MAX_REPLY_HOLD);
            }
            Next::Drop => return self.clients.remove(slot).close(),
        }
        self.sweep_at = earliest(self.sweep_at, client.connection.deadline(self.turn.stopping_since));
    }

    fn time_out_clients(&mut self) {
        let now = self.turn.now;
        if self.sweep_at.is_none_or(|at| now < at) {
            return;
        }
        let mut next_deadline = None;
        for (slot, client) in &mut self.clients {
            let deadline = client.connection.deadline(self.turn.stopping_since);
            if deadline.is_some_and(|deadline| deadline <= now) {
                client.connection.time_out(now);
                client.mark_ready(slot, &mut self.ready);
            } else {
                next_deadline = earliest(next_deadline, deadline);
            }
        }
        self.sweep_at = next_deadline.map(|deadline| deadline.max(now + MIN_SWEEP_GAP));
    }
}

impl Inbox {
    fn has_news(&self, known_phase: Phase) -> bool {
        !self.completions.is_empty() || !self.arrivals.is_empty() || self.phase.get() != known_phase
    }
}

impl Client {
    fn mark_ready(&mut self, slot: usize, ready: &mut VecDeque<usize>) {
        if !self.is_ready {
            self.is_ready = true;
            ready.push_back(slot);
        }
    }

    /// Closing the socket also takes it out of epoll. Dropping the session runs the protocol's code.
    fn close(self) {
        panics::catch(|| drop(self));
    }
}
