//! One epoll instance and its notifier: how every thread with sockets waits.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::{Events, Poll, Registry, Token, Waker};

use crate::engine::runtime::scheduling::{EVENTS_PER_TURN, Idle, SpinWait};
use crate::engine::runtime::{Notifier, end_turn};

const NOTIFIER: Token = Token(usize::MAX);

/// Owned by the thread that waits on it.
pub(crate) struct Poller {
    epoll: Epoll,
    registry: Arc<Registry>,
    notifier: Arc<Notifier>,
    spin_wait: SpinWait,
}

struct Epoll {
    poll: Poll,
    events: Events,
}

impl Poller {
    /// The epoll instance, the registry's copy of it, and the eventfd that wakes it.
    pub(crate) const DESCRIPTORS: usize = 3;

    /// Any token but `usize::MAX` may be registered with it.
    pub(crate) fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let notifier = Notifier::for_poller(Waker::new(poll.registry(), NOTIFIER)?);
        let registry = Arc::new(poll.registry().try_clone()?);
        let epoll = Epoll { poll, events: Events::with_capacity(EVENTS_PER_TURN) };
        Ok(Self { epoll, registry, notifier, spin_wait: SpinWait::default() })
    }

    /// Notifying it ends [`Poller::wait`].
    pub(crate) fn notifier(&self) -> &Arc<Notifier> {
        &self.notifier
    }

    /// Where sockets are registered.
    pub(crate) fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// Ends this thread's turn, waits until a socket is ready, `has_work` or the deadline, and returns the
    /// sockets' events. Readiness is edge-triggered: an event is not repeated. It may return for no reason.
    pub(crate) fn wait(
        &mut self,
        deadline: Option<Instant>,
        has_work: impl Fn() -> bool,
    ) -> impl Iterator<Item = &Event> {
        end_turn();
        if has_work() {
            self.epoll.poll(Some(Duration::ZERO));
        } else {
            self.epoll.events.clear();
            let mut idle = IdlePoller { epoll: &mut self.epoll, notifier: &self.notifier, deadline, has_work };
            self.spin_wait.wait(&mut idle);
        }
        self.epoll.events.iter().filter(|event| event.token() != NOTIFIER)
    }
}

impl Epoll {
    fn poll(&mut self, timeout: Option<Duration>) {
        if let Err(error) = self.poll.poll(&mut self.events, timeout) {
            assert!(error.kind() == io::ErrorKind::Interrupted, "epoll_wait failed: {error}");
        }
    }
}

struct IdlePoller<'a, F> {
    epoll: &'a mut Epoll,
    notifier: &'a Notifier,
    deadline: Option<Instant>,
    has_work: F,
}

impl<F: Fn() -> bool> Idle for IdlePoller<'_, F> {
    fn finds_work(&mut self) -> bool {
        self.epoll.poll(Some(Duration::ZERO));
        !self.epoll.events.is_empty() || (self.has_work)()
    }

    fn sleep(&mut self) {
        let timeout = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        self.notifier.sleep_in_epoll(&self.has_work, || self.epoll.poll(timeout));
    }
}
