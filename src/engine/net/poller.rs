//! One epoll instance and its notifier: how every thread with sockets waits.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::{Events, Poll, Registry, Token, Waker};

use crate::engine::runtime::spin_wait::SpinWait;
use crate::engine::runtime::{Notifier, end_turn};

const NOTIFIER: Token = Token(usize::MAX);

/// Short turns let the next thread start on one batch while this thread reads the next.
const EVENTS_PER_TURN: usize = 64;

/// Owned by the thread that waits on it.
pub struct Poller {
    epoll: Epoll,
    registry: Arc<Registry>,
    notifier: Arc<Notifier>,
    spin_wait: SpinWait,
}

struct Epoll {
    poll: Poll,
    events: Events,
}

impl Epoll {
    fn poll(&mut self, timeout: Option<Duration>) {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => panic!("epoll_wait failed: {error}"),
            _ => {}
        }
    }
}

impl Poller {
    /// Any token but `usize::MAX` may be registered with it.
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let notifier = Notifier::for_poller(Waker::new(poll.registry(), NOTIFIER)?);
        let registry = Arc::new(poll.registry().try_clone()?);
        let epoll = Epoll { poll, events: Events::with_capacity(EVENTS_PER_TURN) };
        Ok(Self { epoll, registry, notifier, spin_wait: SpinWait::default() })
    }

    /// Ringing it ends [`Poller::wait`].
    pub fn notifier(&self) -> &Arc<Notifier> {
        &self.notifier
    }

    /// Where sockets are registered.
    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// Ends this thread's turn, waits until a socket is ready, `has_work` or the deadline, and returns the
    /// sockets' events. Readiness is edge-triggered: an event is not repeated. It may return for no reason.
    pub fn wait(&mut self, deadline: Option<Instant>, has_work: impl Fn() -> bool) -> impl Iterator<Item = &Event> {
        end_turn();
        let found = |epoll: &mut Epoll| {
            epoll.poll(Some(Duration::ZERO));
            !epoll.events.is_empty() || has_work()
        };
        if has_work() {
            self.epoll.poll(Some(Duration::ZERO));
        } else {
            self.epoll.events.clear();
            self.spin_wait.wait(&mut self.epoll, found, |epoll| {
                let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
                self.notifier.sleep_in_epoll(&has_work, || epoll.poll(timeout));
            });
        }
        self.epoll.events.iter().filter(|event| event.token() != NOTIFIER)
    }
}
