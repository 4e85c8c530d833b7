//! The batcher's thread. It alone touches the sink and the batch being filled.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use super::config::Config;
use super::error::{Error, Failure};
use super::queue::Outlet;
use super::sink::{Item, Sink};
use crate::engine::Resolver;
use crate::engine::runtime::{Backoff, earliest, from_now, panics};
use crate::telemetry::log;
use crate::telemetry::metrics::Histogram;

const FIRST_RETRY: Duration = Duration::from_millis(10);
const MAX_RETRY: Duration = Duration::from_secs(1);

pub(super) struct Flusher<T, S> {
    config: Config,
    outlet: Outlet<T>,
    sink: S,
    sizes: Histogram,
}

struct Batch<T> {
    items: Vec<T>,
    /// One for each item, in the same order.
    callers: VecDeque<Resolver<(), Error>>,
    rows: usize,
    bytes: usize,
    is_full: bool,
    /// When it leaves even if it is not full. `None` while it is empty.
    due: Option<Instant>,
}

impl<T> Batch<T> {
    fn new() -> Self {
        Self { items: Vec::new(), callers: VecDeque::new(), rows: 0, bytes: 0, is_full: false, due: None }
    }

    fn is_ready(&self, is_closing: bool) -> bool {
        self.due.is_some_and(|due| self.is_full || is_closing || due <= Instant::now())
    }
}

impl<T: Item, S: Sink<T>> Flusher<T, S> {
    pub(super) fn new(config: Config, outlet: Outlet<T>, sink: S) -> Self {
        Self { config, outlet, sink, sizes: Histogram::of_sizes("bidloop_batch_rows", "Rows in each batch.", &[]) }
    }

    pub(super) fn run(mut self) {
        let mut batch = Batch::new();
        loop {
            // Read before filling, so that whatever was submitted before the close is counted below.
            let is_closing = self.outlet.closed_at().is_some();
            self.fill(&mut batch);
            if batch.is_ready(is_closing) {
                self.flush(mem::replace(&mut batch, Batch::new()));
            }
            let upkeep_due = panics::catch(|| self.sink.upkeep()).flatten();
            if is_closing && self.outlet.is_drained() {
                assert!(batch.items.is_empty(), "a batch was left behind at the close");
                return;
            }
            self.outlet.wait(earliest(batch.due, upkeep_due));
        }
    }

    fn fill(&mut self, batch: &mut Batch<T>) {
        while !batch.is_full {
            let Some(entry) = self.outlet.pop() else { return };
            if batch.due.is_none() {
                batch.due = Some(from_now(self.config.delay));
            }
            let rows = entry.item.rows();
            batch.rows += rows;
            batch.bytes += entry.bytes;
            batch.items.push(entry.item);
            batch.callers.push_back(entry.caller);
            let is_command = rows == 0;
            batch.is_full =
                is_command || batch.rows >= self.config.batch_rows || batch.bytes >= self.config.batch_bytes;
        }
    }

    fn flush(&mut self, mut batch: Batch<T>) {
        self.sizes.record(batch.rows as u64);
        self.deliver(&batch.items, &mut batch.callers);
        assert!(batch.callers.is_empty(), "a caller was not answered");
    }

    /// Writes `items` in order, and answers as many of the first `callers`. If an item is at fault, the items are
    /// halved until that one is alone.
    fn deliver(&mut self, items: &[T], callers: &mut VecDeque<Resolver<(), Error>>) {
        let mut outcome = self.persist(|sink| sink.write(items));
        if let Err(Error::Rejected(reason)) = &outcome {
            let [culprit] = items else {
                let (front, back) = items.split_at(items.len() / 2);
                self.deliver(front, callers);
                self.deliver(back, callers);
                return;
            };
            match self.persist(|sink| sink.set_aside(culprit, reason)) {
                Ok(()) => log::error("row_set_aside", reason),
                Err(error) => outcome = Err(error),
            }
        }
        for caller in callers.drain(..items.len()) {
            caller.resolve(outcome.clone());
        }
    }

    /// Repeats `attempt` for as long as the sink asks for that, unless the batcher was closed long ago.
    fn persist(&mut self, attempt: impl Fn(&mut S) -> Result<(), Failure>) -> Result<(), Error> {
        let mut backoff = Backoff::new(FIRST_RETRY, MAX_RETRY);
        loop {
            let reason = match panics::catch(|| attempt(&mut self.sink)) {
                Some(Ok(())) => return Ok(()),
                Some(Err(Failure::Retry(reason))) => reason,
                Some(Err(Failure::Refuse(reason))) => return Err(Error::Unavailable(reason)),
                Some(Err(Failure::BadItem(reason))) => return Err(Error::Rejected(reason)),
                // A panic costs the item that caused it, and not the only thread that writes.
                None => return Err(Error::Rejected("the sink panicked".into())),
            };
            if self.outlet.closed_at().is_some_and(|closed_at| closed_at.elapsed() >= self.config.close_timeout) {
                log::error(
                    "batch_abandoned",
                    format_args!("shutting down with rows unwritten and unacknowledged: {reason}"),
                );
                return Err(Error::Unavailable(reason));
            }
            log::warn("batch_retried", format_args!("{reason}; trying again"));
            std::thread::sleep(backoff.delay());
        }
    }
}
