//! The hand-over: a request leaves its worker as a task, and comes back as an answer.
//!
//! This is where a protocol's own types are hidden, so that one worker can serve any mix of protocols.

use std::future::Future;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use super::protocol::{Frame, Priority, Protocol, Refusal, Rules, Step, Wire};
use crate::engine::runtime::executor::Executor;
use crate::engine::runtime::{Mailbox, panics};
use crate::telemetry::log;
use crate::telemetry::metrics::{Counter, Histogram};

/// Requests that a worker still admits when its queue is full, if they are urgent.
pub(super) const URGENT_ROOM: usize = 1024;

struct Metrics {
    queue_time: Histogram,
    handler_time: Histogram,
    shed_for_room: Counter,
    shed_for_time: Counter,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let stage = |stage| Histogram::of_times("bidloop_stage_seconds", crate::telemetry::STAGE_HELP, &[("stage", stage)]);
    let shed = |why| Counter::new("bidloop_shed_total", "Requests refused unrun under overload.", &[("why", why)]);
    Metrics {
        queue_time: stage("queue"),
        handler_time: stage("handler"),
        shed_for_room: shed("full"),
        shed_for_time: shed("late"),
    }
});

/// Names one request of one connection, so that a late answer cannot reach the slot's next owner.
/// The worker is named by the [`CompletionQueue`] that travels with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CompletionToken {
    pub(super) slot: u32,
    pub(super) generation: u32,
    pub(super) request: u32,
}

pub(super) struct Answer {
    pub(super) token: CompletionToken,
    pub(super) request_bytes: u32,
    pub(super) reply: Vec<u8>,
}

/// The part of a worker that its tasks can reach.
pub(super) struct CompletionQueue {
    /// Has a place for every request that the worker admits.
    pub(super) answers: Mailbox<Answer>,
    /// How long the latest ordinary request waited for a thread, and how many were in flight when it came.
    latest_wait_micros: AtomicU64,
    latest_place: AtomicU64,
}

/// A worker's way to the business threads, and its account of what it has taken on.
pub(super) struct Dispatcher {
    executor: Arc<Executor>,
    pub(super) completions: Arc<CompletionQueue>,
    pub(super) in_flight: usize,
    max_in_flight: usize,
    /// Requests arriving or running, and replies unsent.
    pub(super) held_bytes: usize,
    pub(super) max_bytes: usize,
}

impl Dispatcher {
    pub(super) fn new(
        executor: Arc<Executor>,
        answers: Mailbox<Answer>,
        max_in_flight: usize,
        max_bytes: usize,
    ) -> Self {
        LazyLock::force(&METRICS);
        let completions = Arc::new(CompletionQueue {
            answers,
            latest_wait_micros: AtomicU64::new(0),
            latest_place: AtomicU64::new(1),
        });
        Self { executor, completions, in_flight: 0, max_in_flight, held_bytes: 0, max_bytes }
    }

    pub(super) fn is_out_of_memory(&self) -> bool {
        self.held_bytes > self.max_bytes
    }

    pub(super) fn take_answer(&mut self) -> Option<Answer> {
        let answer = self.completions.answers.take()?;
        self.in_flight -= 1;
        self.held_bytes -= answer.request_bytes as usize;
        Some(answer)
    }

    fn admit(&mut self, priority: Priority, bytes: u32) -> bool {
        let full = match priority {
            Priority::Urgent => self.in_flight >= self.max_in_flight + URGENT_ROOM,
            _ => self.in_flight >= self.max_in_flight || self.is_out_of_memory(),
        };
        if full {
            shed(METRICS.shed_for_room);
            return false;
        }
        if matches!(priority, Priority::Perishable(timeout) if self.would_wait_most_of(timeout)) {
            shed(METRICS.shed_for_time);
            return false;
        }
        self.in_flight += 1;
        self.held_bytes += bytes as usize;
        true
    }

    /// Scales the latest wait by how the queue has changed since, so that shedding keeps it short but never empty.
    fn would_wait_most_of(&self, timeout: Duration) -> bool {
        let (wait, timeout) = (self.completions.latest_wait_micros.load(Relaxed), timeout.as_micros() as u64);
        let expected = || wait.saturating_mul(self.in_flight as u64) / self.completions.latest_place.load(Relaxed);
        // A short wait says too little to be scaled up.
        wait > timeout / 2 && expected() > timeout / 4 * 3 && self.executor.backlog() > 0
    }
}

fn shed(counter: Counter) {
    counter.add(1);
    log::warn("overloaded", "requests are being refused; add threads or instances");
}

/// A [`Protocol`] with its types hidden.
pub(super) trait Service: Send + Sync {
    fn open(self: Arc<Self>, peer: SocketAddr) -> Option<(Box<dyn Framer>, Rules)>;
}

/// One connection's protocol and session, with their types hidden.
pub(super) trait Framer: Send {
    /// Decodes one message. A request, of which `earlier_bytes` came before, is handed over or refused.
    fn advance(&mut self, wire: &mut Wire, token: CompletionToken, earlier_bytes: usize, to: &mut Dispatcher)
    -> Framed;

    /// Refuses the latest request if it is the handler that is slow, else the one still arriving.
    fn refuse(&mut self, why: Refusal, output: &mut Vec<u8>);
}

pub(super) enum Framed {
    Incomplete,
    Advanced,
    Whole { dispatched: bool, last: bool },
}

struct Framing<P: Protocol> {
    protocol: Arc<P>,
    session: P::Session,
    latest: Option<P::Receipt>,
}

impl<P: Protocol> Service for P {
    fn open(self: Arc<Self>, peer: SocketAddr) -> Option<(Box<dyn Framer>, Rules)> {
        let open = || Some((Protocol::open(&*self, peer)?, self.rules()));
        let (session, rules) = catch_unwind(AssertUnwindSafe(open)).ok()??;
        Some((Box::new(Framing { protocol: self, session, latest: None }), rules))
    }
}

impl<P: Protocol> Framer for Framing<P> {
    fn advance(
        &mut self,
        wire: &mut Wire,
        token: CompletionToken,
        earlier_bytes: usize,
        to: &mut Dispatcher,
    ) -> Framed {
        let available = wire.input.len();
        // A bug in a codec costs its connection, not the worker.
        let step = catch_unwind(AssertUnwindSafe(|| self.protocol.decode(&mut self.session, wire)));
        let Frame { request, receipt, priority, last } = match step {
            Ok(Step::Request(frame)) => frame,
            Ok(Step::Incomplete) => return Framed::Incomplete,
            Ok(Step::Advanced) => return Framed::Advanced,
            Ok(Step::Handled) => return Framed::Whole { dispatched: false, last: false },
            Ok(Step::Close) | Err(_) => return Framed::Whole { dispatched: false, last: true },
        };
        let request_bytes = u32::try_from(earlier_bytes + available - wire.input.len()).unwrap_or(u32::MAX);
        if !to.admit(priority, request_bytes) {
            refuse(&*self.protocol, Some(receipt), Refusal::Overloaded, wire.output);
            return Framed::Whole { dispatched: false, last };
        }
        self.latest = Some(receipt);
        let (protocol, completions, received) = (self.protocol.clone(), to.completions.clone(), wire.now);
        let place = to.in_flight as u64;
        let _kept = protocol.keep_until_answered(&request);
        let guard = ReplyGuard {
            protocol,
            completions,
            token,
            request_bytes,
            receipt,
            outcome: Err(Refusal::SlowHandler),
            _kept,
        };
        to.executor.spawn(priority == Priority::Urgent, async move {
            let (mut guard, started) = (guard, Instant::now());
            guard.outcome = match guard.completions.begin(priority, place, started - received) {
                Ok(()) => {
                    let protocol = &guard.protocol;
                    let outcome = unless_it_panics(|| protocol.respond(request)).await;
                    METRICS.handler_time.record_time(started.elapsed());
                    outcome
                }
                Err(why) => Err(why),
            };
        });
        Framed::Whole { dispatched: true, last }
    }

    fn refuse(&mut self, why: Refusal, output: &mut Vec<u8>) {
        refuse(&*self.protocol, self.latest.filter(|_| why == Refusal::SlowHandler), why, output);
    }
}

/// If the codec panics, the peer gets nothing rather than half a reply, and the thread goes on.
fn refuse<P: Protocol>(protocol: &P, receipt: Option<P::Receipt>, why: Refusal, output: &mut Vec<u8>) {
    let length = output.len();
    if catch_unwind(AssertUnwindSafe(|| protocol.refuse(receipt, why, output))).is_err() {
        output.truncate(length);
    }
}

/// The answer that a task owes. Dropping pays it, so a task that nothing can wake still frees its place.
struct ReplyGuard<P: Protocol> {
    protocol: Arc<P>,
    completions: Arc<CompletionQueue>,
    token: CompletionToken,
    request_bytes: u32,
    receipt: P::Receipt,
    outcome: Result<Vec<u8>, Refusal>,
    _kept: Option<Arc<dyn Send + Sync>>,
}

impl<P: Protocol> Drop for ReplyGuard<P> {
    fn drop(&mut self) {
        let reply = std::mem::replace(&mut self.outcome, Ok(Vec::new())).unwrap_or_else(|why| {
            let mut reply = Vec::new();
            refuse(&*self.protocol, Some(self.receipt), why, &mut reply);
            reply
        });
        let answer = Answer { token: self.token, request_bytes: self.request_bytes, reply };
        assert!(self.completions.answers.post(answer).is_ok(), "an answer had no place kept");
    }
}

impl CompletionQueue {
    /// Decides, on the business thread, whether a request is still worth running.
    fn begin(&self, priority: Priority, place: u64, waited: Duration) -> Result<(), Refusal> {
        METRICS.queue_time.record_time(waited);
        if priority != Priority::Urgent {
            self.latest_wait_micros.store(waited.as_micros() as u64, Relaxed);
            self.latest_place.store(place, Relaxed);
        }
        if matches!(priority, Priority::Perishable(timeout) if waited > timeout) {
            shed(METRICS.shed_for_time);
            return Err(Refusal::Overloaded);
        }
        Ok(())
    }
}

async fn unless_it_panics<F: Future>(start: impl FnOnce() -> F) -> Result<F::Output, Refusal> {
    let future = pin!(panics::catch(start).ok_or(Refusal::Panicked)?);
    panics::catch_async(future).await.ok_or(Refusal::Panicked)
}
