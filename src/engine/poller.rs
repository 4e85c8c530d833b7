//! One epoll instance and its bell: how every thread with sockets waits.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::{Events, Poll, Registry, Token, Waker};

use super::bell::{self, Bell};
use super::linger::Linger;

const BELL: Token = Token(usize::MAX);

/// Short turns let the next thread start on one batch while this thread reads the next.
const EVENTS_PER_TURN: usize = 64;

/// Owned by the thread that waits on it.
pub struct Poller {
    epoll: Epoll,
    registry: Arc<Registry>,
    bell: Arc<Bell>,
    linger: Linger,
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
        let bell = Bell::for_poller(Waker::new(poll.registry(), BELL)?);
        let registry = Arc::new(poll.registry().try_clone()?);
        let epoll = Epoll { poll, events: Events::with_capacity(EVENTS_PER_TURN) };
        Ok(Self { epoll, registry, bell, linger: Linger::default() })
    }

    /// Ringing it ends [`Poller::wait`].
    pub fn bell(&self) -> &Arc<Bell> {
        &self.bell
    }

    /// Where sockets are registered.
    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// Ends this thread's turn, waits until a socket is ready, `has_work` or the deadline, and returns the
    /// sockets' events. Readiness is edge-triggered: an event is not repeated. It may return for no reason.
    pub fn wait(&mut self, deadline: Option<Instant>, has_work: impl Fn() -> bool) -> impl Iterator<Item = &Event> {
        bell::end_turn();
        let found = |epoll: &mut Epoll| {
            epoll.poll(Some(Duration::ZERO));
            !epoll.events.is_empty() || has_work()
        };
        if has_work() {
            self.epoll.poll(Some(Duration::ZERO));
        } else {
            self.epoll.events.clear();
            self.linger.wait(&mut self.epoll, found, |epoll| {
                let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
                self.bell.sleep(&has_work, || epoll.poll(timeout));
            });
        }
        self.epoll.events.iter().filter(|event| event.token() != BELL)
    }
}
