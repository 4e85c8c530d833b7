//! One line on standard error for each event that an operator would act on.
//!
//! Any thread may log, a worker too: it takes no lock and writes nothing, but pushes a [`Record`] into a bounded
//! queue. The `log` thread hands each record to the sink, so only that thread waits when nobody reads the log.
//!
//! Each kind of event is rate-limited by itself, so a flood of one hides no other.

use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crossbeam_queue::ArrayQueue;

use super::rate_limit::RateLimit;
pub use super::record::{Level, Record};
use crate::sys::{self, lock};

const MAX_QUEUED_RECORDS: usize = 1024;
/// A sink that is stuck delays the end of the process by this much.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

type Sink = Arc<dyn Fn(&Record) + Send + Sync>;

struct Log {
    started: Instant,
    queue: ArrayQueue<Record>,
    /// Records that found the queue full, and have not been reported yet.
    dropped: AtomicU64,
    /// How many records have been logged, and how many of them have been written or reported as dropped.
    queued: AtomicU64,
    written: AtomicU64,
}

static LOG: LazyLock<Log> = LazyLock::new(|| {
    sys::at_exit(flush_at_exit);
    Log {
        started: Instant::now(),
        queue: ArrayQueue::new(MAX_QUEUED_RECORDS),
        dropped: AtomicU64::new(0),
        queued: AtomicU64::new(0),
        written: AtomicU64::new(0),
    }
});
static RATE_LIMIT: RateLimit = RateLimit::new();
static WRITER: OnceLock<Thread> = OnceLock::new();
/// `None` is text on standard error.
static SINK: Mutex<Option<Sink>> = Mutex::new(None);

/// Something is as it should be again. `event` is a stable name, such as `redis_connected`.
pub fn info(event: &'static str, message: impl Display) {
    emit(Level::Info, event, &message);
}

/// Something is wrong, and the server is coping.
pub fn warn(event: &'static str, message: impl Display) {
    emit(Level::Warn, event, &message);
}

/// Something is wrong that needs a person.
pub fn error(event: &'static str, message: impl Display) {
    emit(Level::Error, event, &message);
}

/// Gives every record to `sink` from now on, instead of standard error. It runs on the log's thread, and may block.
pub fn set_sink(sink: impl Fn(&Record) + Send + Sync + 'static) {
    *lock(&SINK) = Some(Arc::new(sink));
}

/// Writes JSON objects to standard error from now on, instead of text.
pub fn use_json() {
    set_sink(|record| write_line(record.to_json()));
}

/// Waits until the sink has had all that was logged so far, or two seconds have passed.
/// An ordinary exit does this by itself, but an abort does not.
pub fn flush() {
    let target = LOG.queued.load(Ordering::Relaxed);
    let deadline = Instant::now() + FLUSH_TIMEOUT;
    // Acquire pairs with the Release in `write_for_ever`, so that the caller sees what the sink did.
    while LOG.written.load(Ordering::Acquire) < target && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
}

extern "C" fn flush_at_exit() {
    flush();
}

fn emit(level: Level, event: &'static str, message: &dyn Display) {
    let Some(skipped) = RATE_LIMIT.admit(event, LOG.started.elapsed()) else {
        return;
    };
    let record = Record::new(level, event, message, skipped);
    // Counted before the push, so that `flush` cannot take another thread's record for this one.
    LOG.queued.fetch_add(1, Ordering::Relaxed);
    if LOG.queue.push(record).is_err() {
        LOG.dropped.fetch_add(1, Ordering::Relaxed);
    }
    wake_writer();
}

fn wake_writer() {
    // Pairs with the fence in `write_for_ever`: either we see the writer, or it sees our record.
    fence(Ordering::SeqCst);
    match WRITER.get() {
        Some(writer) => writer.unpark(),
        // If no thread can be had now, the record waits in the queue and the next one tries again.
        None => drop(thread::Builder::new().name("log".into()).spawn(write_for_ever)),
    }
}

fn write_for_ever() {
    if WRITER.set(thread::current()).is_err() {
        // Another was started at the same moment, and may not have seen the record that we were started for.
        wake_writer();
        return;
    }
    fence(Ordering::SeqCst);
    loop {
        while let Some(record) = LOG.queue.pop() {
            give_to_sink(&record);
            LOG.written.fetch_add(1, Ordering::Release);
        }
        let dropped = LOG.dropped.swap(0, Ordering::Relaxed);
        if dropped > 0 {
            let message = format!("{dropped} lines were dropped, because the log was not being read");
            give_to_sink(&Record::new(Level::Warn, "log_overflowed", &message, 0));
            LOG.written.fetch_add(dropped, Ordering::Release);
        }
        thread::park();
    }
}

fn give_to_sink(record: &Record) {
    let sink = lock(&SINK).clone();
    match sink {
        // A sink that panics loses one record, not the log.
        Some(sink) => drop(catch_unwind(AssertUnwindSafe(|| sink(record)))),
        None => write_line(record.to_string()),
    }
}

fn write_line(mut line: String) {
    line.push('\n');
    // There is nowhere left to report a failure.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_stuck_sink_holds_up_nobody_and_then_hears_what_was_dropped() {
        let gate = Arc::new(Mutex::new(()));
        let closed = lock(&gate);
        let (sender, events) = mpsc::channel();
        let sinks_gate = gate.clone();
        set_sink(move |record| {
            drop(lock(&sinks_gate));
            let _ = sender.send(record.event);
        });
        // Enough kinds of event to fill the queue within their rate limits.
        for kind in 0..220 {
            let event = format!("kind_{kind}").leak();
            for _ in 0..5 {
                warn(event, "something happened");
            }
        }
        drop(closed);
        let next_event = || events.recv_timeout(Duration::from_secs(60)).expect("the overflow is reported");
        let mut delivered = 0;
        while next_event() != "log_overflowed" {
            delivered += 1;
        }
        assert!(delivered >= MAX_QUEUED_RECORDS, "{delivered}");
    }
}
