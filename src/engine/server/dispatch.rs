//! Dispatch: a connection's bytes become requests, and each admitted request becomes a task.
//!
//! A protocol's own types are hidden here behind three traits, so that one worker can serve any mix of protocols:
//! a [`Service`] for each port, a [`Port`] for each port and worker, and a [`Framer`] for each connection.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use super::admission::Admission;
use super::completion::{self, Completion, CompletionToken, Job, ReplyGuard, Responder};
use super::protocol::{Frame, Priority, Protocol, Rules, Step, Wire};
use crate::engine::runtime::{Executor, Refusal, Sender, Spawner, panics};

/// A [`Protocol`], as the server sees it.
pub(super) trait Service: Send + Sync {
    /// Runs on the worker that will own the result.
    fn attach(self: Arc<Self>, wiring: Wiring) -> Rc<dyn Port>;
}

/// What joins one port of one worker to the rest of the server.
pub(super) struct Wiring {
    pub(super) port: usize,
    pub(super) worker: usize,
    pub(super) rules: Rules,
    pub(super) admission: Admission,
    pub(super) executor: Arc<Executor>,
    pub(super) completions: Sender<Completion>,
}

/// A [`Protocol`], as one worker sees it.
pub(super) trait Port {
    /// `None` turns the peer away.
    fn open(self: Rc<Self>, peer: SocketAddr) -> Option<Box<dyn Framer>>;
    fn rules(&self) -> &Rules;
    fn admission(&self) -> &Admission;
}

/// A [`Protocol`] and its session, as one connection sees them.
pub(super) trait Framer {
    /// Decodes at most one message, of which `earlier_bytes` were taken before. A request is dispatched or refused.
    fn decode(&mut self, wire: &mut Wire, token: CompletionToken, earlier_bytes: usize) -> Decoded;
    /// Refuses the latest request if it is the handler that is slow, and otherwise the one that is still arriving.
    fn refuse(&mut self, why: Refusal, output: &mut Vec<u8>);
}

/// What one call of [`Framer::decode`] came to.
pub(super) enum Decoded {
    /// More bytes are needed.
    Nothing,
    /// A part of a message is complete.
    Part,
    /// A message is complete. If it was dispatched, a completion will follow.
    Message { is_dispatched: bool, is_last: bool },
}

/// `F` is the future of [`completion::answer`], whose type has no name.
struct Dispatcher<P: Protocol, F> {
    wiring: Wiring,
    responder: Arc<Responder<P>>,
    spawner: RefCell<Spawner<Job<P>, F>>,
}

struct Session<P: Protocol, F> {
    dispatcher: Rc<Dispatcher<P, F>>,
    state: P::Session,
    latest_receipt: Option<P::Receipt>,
}

impl<P: Protocol> Service for P {
    fn attach(self: Arc<Self>, wiring: Wiring) -> Rc<dyn Port> {
        LazyLock::force(&completion::STAGE_TIMES);
        let responder =
            Arc::new(Responder { protocol: self, port: wiring.port, completions: wiring.completions.clone() });
        let spawner = RefCell::new(wiring.executor.spawner(wiring.worker, completion::answer::<P>));
        Rc::new(Dispatcher { wiring, responder, spawner })
    }
}

impl<P: Protocol, F: Future<Output = ()> + Send + 'static> Port for Dispatcher<P, F> {
    fn open(self: Rc<Self>, peer: SocketAddr) -> Option<Box<dyn Framer>> {
        let state = panics::catch(|| self.responder.protocol.open(peer))??;
        Some(Box::new(Session { dispatcher: self, state, latest_receipt: None }))
    }

    fn rules(&self) -> &Rules {
        &self.wiring.rules
    }

    fn admission(&self) -> &Admission {
        &self.wiring.admission
    }
}

impl<P: Protocol, F: Future<Output = ()> + Send + 'static> Framer for Session<P, F> {
    fn decode(&mut self, wire: &mut Wire, token: CompletionToken, earlier_bytes: usize) -> Decoded {
        let protocol = &*self.dispatcher.responder.protocol;
        let available = wire.input.len();
        // A bug in a codec costs its connection, not the worker.
        let frame = match panics::catch(|| protocol.decode(&mut self.state, wire)) {
            Some(Step::Request(frame)) => frame,
            Some(Step::Incomplete) => return Decoded::Nothing,
            Some(Step::Advanced) => return Decoded::Part,
            Some(Step::Handled) => return Decoded::Message { is_dispatched: false, is_last: false },
            Some(Step::Close) | None => return Decoded::Message { is_dispatched: false, is_last: true },
        };
        let receipt = frame.receipt;
        let is_last = frame.last;
        let bytes = earlier_bytes + available.saturating_sub(wire.input.len());
        let outcome = panics::catch(|| self.dispatcher.dispatch(frame, token, bytes, wire.now));
        if let Err(why) = outcome.unwrap_or(Err(Refusal::Panicked)) {
            completion::refuse(protocol, Some(receipt), why, wire.output);
            return Decoded::Message { is_dispatched: false, is_last };
        }
        self.latest_receipt = Some(receipt);
        Decoded::Message { is_dispatched: true, is_last }
    }

    fn refuse(&mut self, why: Refusal, output: &mut Vec<u8>) {
        let receipt = if why == Refusal::SlowHandler { self.latest_receipt } else { None };
        completion::refuse(&*self.dispatcher.responder.protocol, receipt, why, output);
    }
}

impl<P: Protocol, F: Future<Output = ()> + Send + 'static> Dispatcher<P, F> {
    /// The protocol's code may panic here only while no room is claimed: in keeping, or in dropping what is refused.
    fn dispatch(
        &self,
        frame: Frame<P::Request, P::Receipt>,
        token: CompletionToken,
        bytes: usize,
        received: Instant,
    ) -> Result<(), Refusal> {
        let Frame { request, receipt, priority, .. } = frame;
        let Wiring { admission, executor, worker, .. } = &self.wiring;
        let kept = self.responder.protocol.keep_until_answered(&request);
        let room = admission.admit(priority, bytes, || executor.has_backlog(*worker))?;
        let guard = ReplyGuard {
            responder: self.responder.clone(),
            token,
            room,
            receipt,
            kept,
            waited: None,
            // This stands if the task is dropped unfinished, because nothing can wake it.
            outcome: Err(Refusal::SlowHandler),
        };
        let job = Job { request, priority, received, guard };
        self.spawner.borrow_mut().spawn(priority == Priority::Urgent, job);
        Ok(())
    }
}
