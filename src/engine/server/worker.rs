//! A worker: one thread, one epoll instance, many connections.
//!
//! Only this thread touches its sockets and buffers, so nothing here takes a lock. The boss and the
//! business threads reach it through two mailboxes. It frames, and never runs a handler.

use std::io;
use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Interest, Token};
use slab::Slab;

use super::connection::{Connection, Next, Turn};
use super::dispatch::{CompletionQueue, CompletionToken, Dispatcher, Service, URGENT_ROOM};
use super::{Config, Phase, Shared};
use crate::engine::net::Poller;
use crate::engine::runtime::executor::Executor;
use crate::engine::runtime::{Mailbox, earliest, spin_wait};
use crate::telemetry::metrics;

const READ_BUFFER_BYTES: usize = 64 << 10;
const WAITING_ARRIVALS: usize = 1024;
/// Deadlines are found by walking the connections, when the earliest is due but no more often than this.
const SWEEP_GAP: Duration = Duration::from_millis(100);
/// The longest that a reply waits for those of the requests pipelined behind it.
const LONGEST_HOLD: Duration = Duration::from_millis(5);

/// A connection on its way from the boss.
pub(super) struct Arrival {
    pub(super) socket: TcpStream,
    pub(super) peer: SocketAddr,
    pub(super) service: Arc<dyn Service>,
}

struct Worker {
    shared: Arc<Shared>,
    arrivals: Arc<Mailbox<Arrival>>,
    connections: Slab<Connection>,
    generation: u32,
    turn: Turn,
    /// Slots with something to do. A slot is reused only between turns, and serving one needlessly is harmless.
    ready: Vec<usize>,
    next_sweep: Option<Instant>,
    /// Slots that are keeping replies back, and when they must all write.
    holding: Vec<usize>,
    release_at: Option<Instant>,
}

/// Starts a worker, and returns the mailbox for its connections.
pub(super) fn start(
    number: usize,
    config: &Config,
    shared: Arc<Shared>,
    executor: Arc<Executor>,
) -> io::Result<(Arc<Mailbox<Arrival>>, JoinHandle<()>)> {
    let poller = Poller::new()?;
    let arrivals = Arc::new(Mailbox::new(WAITING_ARRIVALS, poller.notifier().clone()));
    let answers = Mailbox::new(config.queue_per_worker() + URGENT_ROOM, poller.notifier().clone());
    let dispatcher =
        Dispatcher::new(executor, answers, config.queue_per_worker(), config.buffer_bytes / config.workers);
    let depth = |completions: &CompletionQueue| completions.answers.len() as f64;
    metrics::gauge(
        "bidloop_queue_depth",
        crate::telemetry::QUEUE_DEPTH_HELP,
        &[("queue", "answers")],
        &dispatcher.completions,
        depth,
    );
    let read_buffer = vec![0; READ_BUFFER_BYTES].into();
    let worker = Worker {
        shared,
        arrivals: arrivals.clone(),
        connections: Slab::new(),
        generation: 0,
        turn: Turn {
            now: Instant::now(),
            draining: false,
            stopping_since: None,
            may_hold: true,
            read_buffer,
            dispatcher,
        },
        ready: Vec::new(),
        next_sweep: None,
        holding: Vec::new(),
        release_at: None,
    };
    Ok((arrivals, crate::engine::runtime::spawn_stage(&format!("worker-{number}"), move || worker.run(poller))?))
}

impl Worker {
    fn run(mut self, mut poller: Poller) {
        let (completions, mut phase) = (self.turn.dispatcher.completions.clone(), Phase::Serving);
        let mut serving = Vec::new();
        while !self.is_finished(phase) {
            let has_ready = !self.ready.is_empty();
            let has_work = || {
                has_ready
                    || !completions.answers.is_empty()
                    || !self.arrivals.is_empty()
                    || self.shared.phase() != phase
            };
            for event in poller.wait(earliest(self.next_sweep, self.release_at), has_work) {
                if let Some(connection) = self.connections.get_mut(event.token().0) {
                    connection.readiness.notice(event);
                    self.ready.push(event.token().0);
                }
            }
            self.turn.now = Instant::now();
            phase = self.follow_phase();
            self.collect_answers();
            self.release_held_replies();
            mem::swap(&mut serving, &mut self.ready);
            // A connection with many answers is served once, and gets them in one write. Sorting brings
            // all of its entries together: two floods would otherwise gain one each on every turn.
            serving.sort_unstable();
            serving.dedup();
            for slot in serving.drain(..) {
                self.act_on(slot, Connection::serve);
            }
            self.welcome_arrivals(&poller);
            self.sweep();
            spin_wait::count_connections(self.shared.connections.load(Relaxed));
        }
    }

    fn is_finished(&self, phase: Phase) -> bool {
        let is_drained = self.connections.is_empty() && self.arrivals.is_empty() && self.turn.dispatcher.in_flight == 0;
        phase == Phase::Stopped || (phase == Phase::Stopping && is_drained)
    }

    fn follow_phase(&mut self) -> Phase {
        let phase = self.shared.phase();
        self.turn.draining = phase != Phase::Serving;
        if phase == Phase::Stopping && self.turn.stopping_since.is_none() {
            self.turn.stopping_since = Some(self.turn.now);
            self.next_sweep = Some(self.turn.now);
        }
        phase
    }

    fn collect_answers(&mut self) {
        while let Some(answer) = self.turn.dispatcher.take_answer() {
            let slot = answer.token.slot as usize;
            if let Some(connection) = self.connections.get_mut(slot) {
                connection.accept(answer);
                self.ready.push(slot);
            }
        }
    }

    fn release_held_replies(&mut self) {
        self.turn.may_hold = self.release_at.take_if(|at| *at <= self.turn.now).is_none();
        if !self.turn.may_hold {
            self.ready.append(&mut self.holding);
        }
    }

    fn act_on(&mut self, slot: usize, action: fn(&mut Connection, &mut Turn) -> Next) {
        let Some(connection) = self.connections.get_mut(slot) else { return };
        match action(connection, &mut self.turn) {
            Next::Drop => {
                self.connections.remove(slot);
                self.shared.connections.fetch_sub(1, Relaxed);
                return;
            }
            Next::ServeAgain => self.ready.push(slot),
            Next::Hold => {
                self.holding.push(slot);
                self.release_at.get_or_insert(self.turn.now + LONGEST_HOLD);
            }
            Next::Wait => {}
        }
        self.next_sweep = earliest(self.next_sweep, connection.deadline(self.turn.stopping_since));
    }

    fn welcome_arrivals(&mut self, poller: &Poller) {
        while let Some(Arrival { mut socket, peer, service }) = self.arrivals.take() {
            let slot = self.connections.vacant_key();
            let mut register =
                || poller.registry().register(&mut socket, Token(slot), Interest::READABLE | Interest::WRITABLE);
            // Registering reports the socket as writable, so it is served, and gets its deadline, next turn.
            let Some((framer, rules)) = service.open(peer).filter(|_| register().is_ok()) else {
                self.shared.connections.fetch_sub(1, Relaxed);
                continue;
            };
            self.generation = self.generation.wrapping_add(1);
            let token = CompletionToken { slot: slot as u32, generation: self.generation, request: 0 };
            self.connections.insert(Connection::new(socket, framer, rules, token, self.turn.now));
        }
    }

    fn sweep(&mut self) {
        let now = self.turn.now;
        if self.next_sweep.is_none_or(|due| now < due) {
            return;
        }
        let mut overdue = Vec::new();
        self.next_sweep = None;
        for (slot, connection) in &self.connections {
            match connection.deadline(self.turn.stopping_since) {
                Some(deadline) if deadline <= now => overdue.push(slot),
                deadline => self.next_sweep = earliest(self.next_sweep, deadline),
            }
        }
        overdue.into_iter().for_each(|slot| self.act_on(slot, Connection::time_out));
        self.next_sweep = self.next_sweep.map(|due| due.max(now + SWEEP_GAP));
    }
}
