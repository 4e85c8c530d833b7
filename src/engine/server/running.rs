//! Starting a server's threads from the back to the front, and stopping them from the front to the back.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use mio::net::TcpListener;

use super::admission::Admission;
use super::arrival::{Arrival, Dealer, MAX_WAITING_ARRIVALS};
use super::boss::{Boss, Listener};
use super::completion::Completion;
use super::config::Config;
use super::descriptors::ConnectionLimit;
use super::dispatch::{Service, Wiring};
use super::handshake::Handshaker;
use super::phase::{Phase, SharedPhase};
use super::protocol::Rules;
use super::worker::{Inbox, Worker};
use crate::engine::net::{Poller, tls};
use crate::engine::runtime::{
    Abandoned, Background, Business, Notifier, Promise, Sender, before, block_on, channel, from_now, promise,
    spawn_core, spawn_stage,
};
use crate::telemetry::{QUEUE_DEPTH_HELP, log, metrics};

/// Admission has kept a place for each completion, so their channel needs no limit of its own.
const ALL_ADMITTED: usize = usize::MAX;
/// The longest that a TLS handshake may take, unless a protocol allows less for its first message.
const MAX_HANDSHAKE: Duration = Duration::from_secs(10);
/// However many clients connect at once, their handshakes leave most cores to the requests.
const WORKERS_PER_HANDSHAKER: usize = 2;

/// One address, and what is served on it.
pub(super) struct Binding {
    pub(super) socket: TcpListener,
    pub(super) tls: Option<tls::Server>,
    pub(super) rules: Rules,
    pub(super) service: Arc<dyn Service>,
}

/// A server at work. Only [`Running::shutdown`] stops it: dropping this leaves it serving.
pub struct Running {
    phase: Arc<SharedPhase>,
    pub(super) business: Arc<Business>,
    /// Of every thread that follows the phase.
    notifiers: Vec<Arc<Notifier>>,
    /// The boss and the handshake threads.
    acceptors: Vec<JoinHandle<()>>,
    /// Each is complete once its worker has closed its connections and ended.
    workers: Vec<Promise<(), Abandoned>>,
    stop_timeout: Duration,
}

impl Running {
    pub(super) fn start(config: &Config, bindings: Vec<Binding>, tasks: Vec<Background>) -> io::Result<Self> {
        let mut running = Self {
            phase: Arc::default(),
            business: Business::new(config.threads, config.blocking_threads, config.blocking_niceness, config.queue),
            notifiers: Vec::new(),
            acceptors: Vec::new(),
            workers: Vec::new(),
            stop_timeout: config.stop_timeout,
        };
        if let Err(error) = running.start_threads(config, bindings) {
            running.shutdown();
            return Err(error);
        }
        for (home, task) in tasks.into_iter().enumerate() {
            running.business.spawn(home, task);
        }
        Ok(running)
    }

    fn start_threads(&mut self, config: &Config, bindings: Vec<Binding>) -> io::Result<()> {
        let tls_rules = bindings.iter().filter(|binding| binding.tls.is_some()).map(|binding| binding.rules);
        let handshake_timeout = tls_rules.map(|rules| rules.first_message.min(MAX_HANDSHAKE)).max();
        let handshaker_count = handshake_timeout.map_or(0, |_| config.workers.div_ceil(WORKERS_PER_HANDSHAKER));
        let descriptors = (config.workers + handshaker_count + 1) * Poller::DESCRIPTORS + bindings.len();
        let limit = ConnectionLimit::new(config.max_connections, descriptors, config.blocking_threads)?;

        self.business.start_threads()?;
        let mut workers = Vec::new();
        for index in 0..config.workers {
            workers.push(self.start_worker(index, config, &bindings)?);
        }
        let mut handshakers = Vec::new();
        for index in 0..handshaker_count {
            handshakers.push(self.start_handshaker(index, &workers, handshake_timeout.unwrap_or(MAX_HANDSHAKE))?);
        }

        let mut listeners = Vec::new();
        for (port, Binding { socket, tls, .. }) in bindings.into_iter().enumerate() {
            let dealer = Dealer::new(if tls.is_some() { handshakers.clone() } else { workers.clone() });
            listeners.push(Listener { socket, port, tls, dealer, undealt: None });
        }
        let boss = Boss::new(self.new_poller()?, listeners, limit, self.phase.clone())?;
        self.acceptors.push(spawn_core("boss", move || boss.run())?);
        Ok(())
    }

    fn start_worker(&mut self, index: usize, config: &Config, bindings: &[Binding]) -> io::Result<Sender<Arrival>> {
        let poller = self.new_poller()?;
        let (arrival_sender, arrivals) = channel(MAX_WAITING_ARRIVALS, poller.notifier().clone());
        let (completion_sender, completions) = channel(ALL_ADMITTED, poller.notifier().clone());
        let inbox = Inbox { arrivals, completions, phase: self.phase.clone() };

        let mut services = Vec::new();
        for (port, binding) in bindings.iter().enumerate() {
            let wiring = Wiring {
                port,
                worker: index,
                rules: binding.rules,
                admission: Admission::new(config.queue.div_ceil(config.workers), config.buffer_bytes / config.workers),
                executor: self.business.executor.clone(),
                completions: completion_sender.clone(),
            };
            services.push((binding.service.clone(), wiring));
        }

        let gauged = Arc::new(completion_sender);
        let depth = |sender: &Sender<Completion>| sender.len() as f64;
        metrics::gauge("bidloop_queue_depth", QUEUE_DEPTH_HELP, &[("queue", "answers")], &gauged, depth);
        let gather = config.gather;
        let (resolver, has_ended) = promise();
        spawn_stage(&format!("worker-{index}"), move || {
            let ports = services.into_iter().map(|(service, wiring)| service.attach(wiring)).collect();
            Worker::new(poller, inbox, ports, gather).run();
            drop(gauged);
            resolver.resolve(Ok(()));
        })?;
        self.workers.push(has_ended);
        Ok(arrival_sender)
    }

    fn start_handshaker(
        &mut self,
        index: usize,
        workers: &[Sender<Arrival>],
        timeout: Duration,
    ) -> io::Result<Sender<Arrival>> {
        let poller = self.new_poller()?;
        let (sender, arrivals) = channel(MAX_WAITING_ARRIVALS, poller.notifier().clone());
        let handshaker = Handshaker::new(poller, arrivals, Dealer::new(workers.to_vec()), self.phase.clone(), timeout);
        self.acceptors.push(spawn_core(&format!("handshake-{index}"), move || handshaker.run())?);
        Ok(sender)
    }

    fn new_poller(&mut self) -> io::Result<Poller> {
        let poller = Poller::new()?;
        self.notifiers.push(poller.notifier().clone());
        Ok(poller)
    }

    /// Goes on accepting and serving, but tells each client to take its next request elsewhere.
    pub fn drain(&self) {
        self.enter(Phase::Draining);
    }

    /// Stops accepting, and waits up to [`Config::stop_timeout`] for the requests in flight and for the tasks.
    ///
    /// It blocks, so call it from a thread of your own and not from a handler.
    pub fn shutdown(mut self) {
        let deadline = from_now(self.stop_timeout);
        self.enter(Phase::Closing);
        self.business.stopping.open();
        for acceptor in self.acceptors.drain(..) {
            acceptor.join().expect("a core thread's panic ends the process");
        }
        self.enter(Phase::Stopping);
        self.wait_for_workers(deadline);
        if block_on(before(deadline, self.business.background.finish())).is_none() {
            log::warn("stop_timed_out", "dropping tasks that have not ended; they should watch `engine::stopping`");
        }
        // The threads are not joined: a handler that never returns must not keep the process alive.
        self.business.executor.stop();
    }

    fn wait_for_workers(&mut self, deadline: Instant) {
        while let Some(mut has_ended) = self.workers.pop() {
            if block_on(before(deadline, &mut has_ended)).is_none() {
                log::warn("stop_timed_out", "closing connections that still have requests in flight");
                self.enter(Phase::Stopped);
                has_ended.wait().expect("a core thread's panic ends the process");
            }
        }
    }

    fn enter(&self, phase: Phase) {
        self.phase.advance_to(phase);
        for notifier in &self.notifiers {
            notifier.notify_now();
        }
    }
}
