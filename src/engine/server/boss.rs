//! The boss: one thread that accepts connections and deals them to the workers in turn.
//!
//! It owns the listeners and never reads from a client. When there is no room, connections wait in
//! the kernel's backlog.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use mio::{Interest, Token};

use super::dispatch::Service;
use super::worker::Arrival;
use super::{Phase, Shared};
use crate::engine::net::Poller;
use crate::engine::runtime::{Mailbox, Notifier};
use crate::telemetry::log;
use crate::telemetry::metrics::Counter;

/// No event repeats for connections that are already waiting, and retrying at once would spin.
const RETRY: Duration = Duration::from_millis(10);

pub(super) type Listener = (TcpListener, Arc<dyn Service>);

struct Boss {
    shared: Arc<Shared>,
    workers: Vec<Arc<Mailbox<Arrival>>>,
    next_worker: usize,
    max_connections: usize,
    accepted: Counter,
}

pub(super) fn start(
    mut listeners: Vec<Listener>,
    workers: Vec<Arc<Mailbox<Arrival>>>,
    max_connections: usize,
    shared: Arc<Shared>,
) -> io::Result<(Arc<Notifier>, JoinHandle<()>)> {
    let mut poller = Poller::new()?;
    for (listener, _) in &mut listeners {
        poller.registry().register(listener, Token(0), Interest::READABLE)?;
    }
    let accepted = Counter::new("bidloop_accepted_connections_total", "Connections accepted.", &[]);
    let mut boss = Boss { shared: shared.clone(), workers, next_worker: 0, max_connections, accepted };
    let notifier = poller.notifier().clone();
    let thread = crate::engine::runtime::spawn_thread("boss", move || {
        let (mut retry_at, must_close) = (None, || shared.phase() >= Phase::Closing);
        loop {
            poller.wait(retry_at, must_close).for_each(drop);
            // Those already in the backlog when the listeners close would be reset, so they are let in first.
            let closing = must_close();
            let refused = listeners.iter().filter_map(|listener| boss.accept_all(listener).err()).last();
            retry_at = refused.map(|cause| {
                // The first listener takes all the places that come free, so each has its turn at being first.
                listeners.rotate_left(1);
                log::warn("accept_paused", format_args!("new connections must wait: {cause}"));
                Instant::now() + RETRY
            });
            if closing {
                return;
            }
        }
    })?;
    Ok((notifier, thread))
}

impl Boss {
    fn accept_all(&mut self, (listener, service): &Listener) -> io::Result<()> {
        loop {
            if self.shared.connections.load(Relaxed) >= self.max_connections {
                let most = self.max_connections;
                return Err(io::Error::other(format!("{most} are open; raise --max-connections and `ulimit -n`")));
            }
            let worker = &self.workers[self.next_worker];
            // Only this thread posts, so room seen now is still there after the accept.
            if worker.is_full() {
                return Err(io::Error::other("the workers are behind"));
            }
            match listener.accept() {
                Ok((socket, peer)) => {
                    self.shared.connections.fetch_add(1, Relaxed);
                    self.accepted.add(1);
                    drop(worker.post(Arrival { socket, peer, service: service.clone() }));
                    self.next_worker = (self.next_worker + 1) % self.workers.len();
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
        }
    }
}
