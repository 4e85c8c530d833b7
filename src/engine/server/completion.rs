//! A request's time on a business thread, and its reply's way back.
//!
//! No business thread can reach a connection. It sends the reply to the worker with a [`CompletionToken`], and the
//! worker looks the connection up. If the client has gone, the handler still runs to its end and the reply still
//! comes back. The worker then takes back the request's room, and drops the reply.

use std::mem;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use super::admission::{self, Room};
use super::protocol::{Priority, Protocol};
use crate::engine::runtime::{Refusal, Sender, panics};
use crate::telemetry::STAGE_HELP;
use crate::telemetry::metrics::Histogram;

/// Names one request of one connection of a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CompletionToken {
    /// The connection's place among the worker's.
    pub(super) slot: u32,
    /// Tells the slot's owners apart, so that a late reply cannot reach the next.
    pub(super) generation: u32,
    /// Tells a connection's requests apart, so that a reply which was given up on cannot pass for the next.
    pub(super) request: u32,
}

/// What a worker gets back for every request that it has admitted.
pub(super) struct Completion {
    pub(super) token: CompletionToken,
    pub(super) port: usize,
    pub(super) room: Room,
    /// How long the request waited for a thread, unless it was urgent.
    pub(super) waited: Option<Duration>,
    pub(super) reply: Vec<u8>,
}

/// What the requests of one port on one worker share. Each worker has its own, so that counting references to it
/// involves only that worker and its business thread.
#[repr(align(128))]
pub(super) struct Responder<P> {
    pub(super) protocol: Arc<P>,
    pub(super) port: usize,
    pub(super) completions: Sender<Completion>,
}

/// An admitted request, on its way to a business thread.
pub(super) struct Job<P: Protocol> {
    pub(super) request: P::Request,
    pub(super) priority: Priority,
    pub(super) received: Instant,
    pub(super) guard: ReplyGuard<P>,
}

/// The reply that a task owes. Dropping the guard sends it, so there is exactly one however the task ends.
pub(super) struct ReplyGuard<P: Protocol> {
    pub(super) responder: Arc<Responder<P>>,
    pub(super) token: CompletionToken,
    pub(super) room: Room,
    pub(super) receipt: P::Receipt,
    /// From [`Protocol::keep_until_answered`].
    pub(super) kept: Option<Arc<dyn Send + Sync>>,
    pub(super) waited: Option<Duration>,
    pub(super) outcome: Result<Vec<u8>, Refusal>,
}

pub(super) struct StageTimes {
    queue: Histogram,
    handler: Histogram,
}

pub(super) static STAGE_TIMES: LazyLock<StageTimes> = LazyLock::new(|| {
    let histogram = |stage| Histogram::of_times("bidloop_stage_seconds", STAGE_HELP, &[("stage", stage)]);
    StageTimes { queue: histogram("queue"), handler: histogram("handler") }
});

/// The task of one request.
pub(super) async fn answer<P: Protocol>(mut job: Job<P>) {
    let guard = &mut job.guard;
    let started = Instant::now();
    let waited = started - job.received;
    STAGE_TIMES.queue.record_time(waited);
    if job.priority != Priority::Urgent {
        guard.waited = Some(waited);
    }
    if let Err(refusal) = admission::check_wait(job.priority, waited) {
        guard.outcome = Err(refusal);
        return;
    }
    let protocol = &guard.responder.protocol;
    // `respond` is called inside the block, so that a panic before its first await is caught too.
    let reply = panics::catch_async(pin!(async { protocol.respond(job.request).await })).await;
    guard.outcome = reply.ok_or(Refusal::Panicked);
    STAGE_TIMES.handler.record_time(started.elapsed());
}

impl<P: Protocol> Drop for ReplyGuard<P> {
    fn drop(&mut self) {
        let Responder { protocol, port, completions } = &*self.responder;
        let mut reply = Vec::new();
        match &mut self.outcome {
            Ok(answer) => reply = mem::take(answer),
            Err(why) => refuse(&**protocol, Some(self.receipt), *why, &mut reply),
        }
        let completion = Completion { token: self.token, port: *port, room: self.room, waited: self.waited, reply };
        // A request that waits for `kept` may be answered on another thread, and must not overtake this one.
        let sent = match self.kept {
            Some(_) => completions.send_in_order(completion),
            None => completions.send(completion),
        };
        // Admission has kept a place, so this fails only if the worker has ended.
        drop(sent);
    }
}

/// Writes a refusal. If the codec panics, the peer gets nothing rather than half a reply.
pub(super) fn refuse<P: Protocol>(protocol: &P, receipt: Option<P::Receipt>, why: Refusal, output: &mut Vec<u8>) {
    let length = output.len();
    if panics::catch(|| protocol.refuse(receipt, why, output)).is_none() {
        output.truncate(length);
    }
}
