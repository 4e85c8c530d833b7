//! Starting and stopping the engine's threads.

mod boss;
mod connection;
mod dispatch;
mod protocol;
mod worker;

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use protocol::{Frame, Order, Priority, Protocol, Refusal, Rules, Step, Wire};

use crate::engine::runtime::Notifier;
use crate::engine::runtime::executor::Executor;
use crate::sys::{self, Signal, Signals};
use crate::telemetry::{log, metrics};
use boss::Listener;
use dispatch::URGENT_ROOM;

/// Descriptors kept from clients, for Redis, databases and files.
const RESERVED_FILES: usize = 128;

/// How many threads a server has, and how much it takes on.
#[derive(Clone, Debug)]
pub struct Config {
    /// Threads that read, frame and write. One for every two cores.
    pub workers: usize,
    /// Threads that run async handlers. One for each core.
    pub threads: usize,
    /// The most threads for blocking handlers.
    pub blocking_threads: usize,
    /// The most requests waiting or running. More are refused.
    pub queue: usize,
    /// The most bytes of requests and unsent replies. More requests are refused.
    pub buffer_bytes: usize,
    /// The most open connections, if the process may have that many files. More wait in the backlog.
    pub max_connections: usize,
    /// The kernel's queue of connections not yet accepted.
    pub backlog: usize,
    /// How long stopping waits for requests in flight.
    pub stop_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        // This respects the process's CPU set and its cgroup's quota.
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = cores.div_ceil(2);
        Self {
            workers,
            threads: cores,
            blocking_threads: 64,
            queue: 16_384,
            // Each worker has an even share, which must hold several of the largest requests.
            buffer_bytes: workers.max(4) * (128 << 20),
            max_connections: 100_000,
            backlog: 4096,
            stop_timeout: Duration::from_secs(15),
        }
    }
}

impl Config {
    pub(super) fn queue_per_worker(&self) -> usize {
        self.queue.div_ceil(self.workers)
    }
}

/// A server's life, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Serving,
    /// Clients are told to go elsewhere, and still served.
    Draining,
    /// The boss closes the listeners.
    Closing,
    /// Workers end when their connections have.
    Stopping,
    /// Workers end now.
    Stopped,
}

/// What the boss and the workers both see.
#[derive(Default)]
pub(super) struct Shared {
    phase: AtomicU8,
    pub(super) connections: AtomicUsize,
}

impl Shared {
    pub(super) fn phase(&self) -> Phase {
        use Phase::{Closing, Draining, Serving, Stopped, Stopping};
        [Serving, Draining, Closing, Stopping, Stopped][usize::from(self.phase.load(Ordering::Acquire))]
    }

    fn enter(&self, phase: Phase, notifiers: &[Arc<Notifier>]) {
        // Release, so that a worker which sees `Stopping` also sees the boss's last arrivals.
        self.phase.fetch_max(phase as u8, Ordering::Release);
        notifiers.iter().for_each(|notifier| notifier.notify_now());
    }
}

/// A server being put together: give it addresses and protocols, then run it.
#[derive(Default)]
pub struct Server {
    config: Config,
    listeners: Vec<Listener>,
}

impl Server {
    /// A server with other than the default configuration.
    pub fn new(config: Config) -> Self {
        Self { config, listeners: Vec::new() }
    }

    /// Binds `address` for `protocol`, and returns it with the port filled in. All protocols share the threads.
    pub fn listen(&mut self, address: impl ToSocketAddrs, protocol: impl Protocol) -> io::Result<SocketAddr> {
        self.listen_on(TcpListener::bind(address)?, protocol)
    }

    /// Like [`Server::listen`], for a socket that is already bound.
    pub fn listen_on(&mut self, listener: TcpListener, protocol: impl Protocol) -> io::Result<SocketAddr> {
        listener.set_nonblocking(true)?;
        sys::tune_listener(&listener, self.config.backlog)?;
        let address = listener.local_addr()?;
        self.listeners.push((mio::net::TcpListener::from_std(listener), Arc::new(protocol)));
        Ok(address)
    }

    /// Serves until SIGTERM or SIGINT, then finishes what is in flight.
    pub fn run(self) -> io::Result<()> {
        let mut signals = Signals::catch()?;
        let _running = self.start()?;
        while signals.wait()? == Signal::Hangup {}
        Ok(())
    }

    /// Starts the threads and returns.
    pub fn start(self) -> io::Result<Running> {
        let Self { config, listeners } = self;
        if [config.workers, config.threads, config.blocking_threads, config.queue, config.max_connections].contains(&0)
        {
            return Err(io::Error::other(
                "workers, threads, blocking threads, queue and connections must each be at least 1",
            ));
        }
        let files = sys::raise_open_file_limit()?;
        let max_connections = config.max_connections.min(files - RESERVED_FILES.min(files / 2));
        let max_tasks = config.workers * (config.queue_per_worker() + URGENT_ROOM);
        let executor = Executor::start(config.threads, config.blocking_threads, max_tasks)?;
        let shared = Arc::new(Shared::default());
        let open = |shared: &Shared| shared.connections.load(Ordering::Relaxed) as f64;
        metrics::gauge("bidloop_open_connections", "Connections open.", &[], &shared, open);

        let stop_timeout = config.stop_timeout;
        let mut running =
            Running { shared, executor, notifiers: Vec::new(), workers: Vec::new(), boss: None, stop_timeout };
        let mut mailboxes = Vec::new();
        for number in 0..config.workers {
            let (mailbox, thread) = worker::start(number, &config, running.shared.clone(), running.executor.clone())?;
            running.notifiers.push(mailbox.notifier().clone());
            running.workers.push(thread);
            mailboxes.push(mailbox);
        }
        let (notifier, thread) = boss::start(listeners, mailboxes, max_connections, running.shared.clone())?;
        running.notifiers.push(notifier);
        running.boss = Some(thread);
        Ok(running)
    }
}

/// Serves one protocol on one address with the default configuration, until SIGTERM or SIGINT.
pub fn serve(address: impl ToSocketAddrs, protocol: impl Protocol) -> io::Result<()> {
    let mut server = Server::default();
    server.listen(address, protocol)?;
    server.run()
}

/// A server at work. Dropping it stops accepting, and waits for the requests in flight.
pub struct Running {
    shared: Arc<Shared>,
    executor: Arc<Executor>,
    notifiers: Vec<Arc<Notifier>>,
    workers: Vec<JoinHandle<()>>,
    boss: Option<JoinHandle<()>>,
    stop_timeout: Duration,
}

impl Running {
    /// Goes on accepting and serving, but tells each client to take its next request elsewhere.
    pub fn drain(&self) {
        self.shared.enter(Phase::Draining, &self.notifiers);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.shared.enter(Phase::Closing, &self.notifiers);
        drop(self.boss.take().map(JoinHandle::join));
        self.shared.enter(Phase::Stopping, &self.notifiers);
        thread::scope(|scope| {
            let (finished, wait) = mpsc::channel::<()>();
            let workers = std::mem::take(&mut self.workers);
            scope.spawn(move || {
                workers.into_iter().for_each(|worker| drop(worker.join()));
                drop(finished);
            });
            if wait.recv_timeout(self.stop_timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
                log::warn("stop_timed_out", "closing connections that still have requests in flight");
                self.shared.enter(Phase::Stopped, &self.notifiers);
            }
        });
        // Not joined: a handler that never returns must not keep the process alive.
        self.executor.stop();
    }
}
