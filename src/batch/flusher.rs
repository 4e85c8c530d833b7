//! The batcher's thread. It alone touches the sink and the batch being filled.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::delivery::deliver;
use super::queue::Queue;
use super::{Config, Error, Item, Sink};
use crate::engine::Resolver;
use crate::engine::runtime::{Backoff, earliest, end_turn};
use crate::telemetry::log;
use crate::telemetry::metrics::Histogram;

struct Batch<T> {
    items: Vec<T>,
    resolvers: Vec<Resolver<(), Error>>,
    rows: usize,
    bytes: usize,
    /// When it leaves even if it is not full. `None` while it is empty.
    due: Option<Instant>,
}

pub(super) fn run<T: Item>(queue: &Queue<T>, config: &Config, mut sink: impl Sink<T>) {
    let sizes = Histogram::of_sizes("bidloop_batch_rows", "Rows in each batch.", &[]);
    let mut batch = Batch { items: Vec::new(), resolvers: Vec::new(), rows: 0, bytes: 0, due: None };
    loop {
        // Read before filling, so that whatever was submitted before the close is seen below.
        let closing = queue.closed_at().is_some();
        let full = batch.fill(queue, config);
        let leaves = batch.due.is_some_and(|due| full || closing || Instant::now() >= due);
        if leaves {
            sizes.record(batch.rows as u64);
            batch.flush(&mut sink, |reason, delay| pause(queue, config, reason, delay));
            end_turn();
        }
        let upkeep_due = catch_unwind(AssertUnwindSafe(|| sink.upkeep())).unwrap_or(None);
        if closing && !leaves {
            return queue.end();
        }
        queue.wait(earliest(batch.due, upkeep_due));
    }
}

/// Waits before another attempt, unless the batcher was closed so long ago that it should give up.
fn pause<T: Item>(queue: &Queue<T>, config: &Config, reason: &str, delay: Duration) -> bool {
    if queue.closed_at().is_some_and(|closed_at| closed_at.elapsed() >= config.patience) {
        log::error("batch_abandoned", format_args!("shutting down with rows unwritten and unacknowledged: {reason}"));
        return false;
    }
    log::warn("batch_retried", format_args!("{reason}; trying again"));
    end_turn();
    std::thread::sleep(delay);
    true
}

impl<T: Item> Batch<T> {
    /// Takes what is queued, and says whether that made it full.
    fn fill(&mut self, queue: &Queue<T>, config: &Config) -> bool {
        while let Some((item, resolver)) = queue.pop() {
            let is_command = item.rows() == 0;
            self.due.get_or_insert_with(|| Instant::now() + config.delay);
            (self.rows, self.bytes) = (self.rows + item.rows(), self.bytes + item.bytes());
            self.items.push(item);
            self.resolvers.push(resolver);
            if is_command || self.rows >= config.batch_rows || self.bytes >= config.batch_bytes {
                return true;
            }
        }
        false
    }

    fn flush(&mut self, sink: &mut impl Sink<T>, pause: impl Fn(&str, Duration) -> bool) {
        let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
        let mut callers = self.resolvers.drain(..);
        deliver(sink, &self.items, &mut |reason| pause(reason, backoff.delay()), &mut |count, outcome| {
            callers.by_ref().take(count).for_each(|caller| caller.resolve(outcome.clone()));
        });
        self.items.clear();
        (self.rows, self.bytes, self.due) = (0, 0, None);
    }
}
