//! A sample of recent bid requests, kept as they came so that they need judging only if someone asks.
//!
//! Every business thread adds to it and never waits for it. A request that is not taken touches only its thread's own
//! counter. Requests hold user ids, so they stay in memory alone, and briefly.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sys::lock;

const MAX_REQUESTS: usize = 1_000;
const MAX_BYTES: usize = 2 << 20;
const MAX_REQUEST_BYTES: usize = 256 << 10;
const MAX_AGE: Duration = Duration::from_secs(300);

/// A thread takes every request while it has credit. It earns one in each interval, and saves up to 400.
const INTERVAL: Duration = Duration::from_millis(50);
const MAX_CREDIT: Duration = Duration::from_secs(20);
/// Without credit it takes one in this many. A prime does not fall into step with traffic that repeats.
const STRIDE: u32 = 101;

thread_local! {
    static TURN: Turn = const { Turn::new() };
}

/// Decides which of one thread's requests are taken.
struct Turn {
    /// The time from which there is credit.
    credit_from: Cell<Option<Instant>>,
    skipped: Cell<u32>,
}

impl Turn {
    const fn new() -> Self {
        Self { credit_from: Cell::new(None), skipped: Cell::new(0) }
    }

    #[inline]
    fn takes(&self, now: Instant) -> bool {
        if self.credit_from.get().is_none_or(|from| from <= now) {
            self.use_credit(now);
            return true;
        }
        let skipped = self.skipped.get() + 1;
        self.skipped.set(if skipped == STRIDE { 0 } else { skipped });
        skipped == STRIDE
    }

    #[cold]
    fn use_credit(&self, now: Instant) {
        let from = self.credit_from.get().max(now.checked_sub(MAX_CREDIT));
        self.credit_from.set(Some(from.unwrap_or(now) + INTERVAL));
    }
}

/// One request of the sample.
pub struct Sampled {
    pub received: Instant,
    /// The position of the bid key that it came with.
    pub key: usize,
    pub body: Vec<u8>,
}

pub struct Sample(Mutex<Ring>);

/// Both queues are oldest first, and neither grows.
#[derive(Clone)]
struct Ring {
    entries: VecDeque<Entry>,
    bodies: VecDeque<u8>,
}

#[derive(Clone, Copy)]
struct Entry {
    received: Instant,
    key: usize,
    length: usize,
}

impl Sample {
    pub fn new() -> Self {
        let entries = VecDeque::with_capacity(MAX_REQUESTS);
        Self(Mutex::new(Ring { entries, bodies: VecDeque::with_capacity(MAX_BYTES) }))
    }

    /// Takes the request if it is this thread's turn.
    #[inline]
    pub fn offer(&self, received: Instant, key: usize, body: &[u8]) {
        if TURN.with(|turn| turn.takes(received)) {
            self.add(received, key, body);
        }
    }

    #[cold]
    fn add(&self, received: Instant, key: usize, body: &[u8]) {
        if body.len() > MAX_REQUEST_BYTES {
            return;
        }
        // A sample can spare a request more easily than a bid can wait.
        let Ok(mut ring) = self.0.try_lock() else { return };
        while ring.entries.len() == MAX_REQUESTS || ring.bodies.len() + body.len() > MAX_BYTES {
            ring.drop_oldest();
        }
        ring.entries.push_back(Entry { received, key, length: body.len() });
        ring.bodies.extend(body);
    }

    /// A copy of the requests, newest first.
    pub fn read(&self, now: Instant) -> Vec<Sampled> {
        self.expire(now);
        let Ring { entries, bodies } = lock(&self.0).clone();
        let mut bodies = Vec::from(bodies);
        let mut requests = Vec::new();
        for Entry { received, key, length } in entries.into_iter().rev() {
            let start = bodies.len() - length;
            requests.push(Sampled { received, key, body: bodies[start..].to_vec() });
            bodies.truncate(start);
        }
        requests
    }

    /// Drops the requests that are too old.
    pub fn expire(&self, now: Instant) {
        let mut ring = lock(&self.0);
        while ring.entries.front().is_some_and(|oldest| now - oldest.received > MAX_AGE) {
            ring.drop_oldest();
        }
    }

    pub fn clear(&self) {
        let mut ring = lock(&self.0);
        ring.entries.clear();
        ring.bodies.clear();
    }
}

impl Ring {
    fn drop_oldest(&mut self) {
        if let Some(oldest) = self.entries.pop_front() {
            self.bodies.drain(..oldest.length);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(requests: u32, gap: Duration) -> usize {
        let turn = Turn::new();
        let start = Instant::now();
        (0..requests).filter(|&number| turn.takes(start + gap * number)).count()
    }

    #[test]
    fn a_quiet_thread_takes_every_request_and_a_busy_one_about_one_in_a_hundred() {
        assert_eq!(taken(400, Duration::ZERO), 400);
        assert_eq!(taken(10_000, INTERVAL), 10_000);
        let busy = taken(1_000_000, Duration::from_micros(20));
        assert!((10_000..11_000).contains(&busy), "{busy}");
    }

    #[test]
    fn the_sample_holds_the_newest_requests_whole_within_its_limits() {
        let now = Instant::now();
        for (length, kept) in [(10, MAX_REQUESTS), (100_003, 20), (MAX_REQUEST_BYTES + 1, 0)] {
            let sample = Sample::new();
            for key in 0..kept * 2 + 7 {
                sample.add(now, key, &vec![key as u8; length]);
            }
            let requests = sample.read(now);
            assert!(requests.iter().map(|request| request.key).eq((kept + 7..kept * 2 + 7).rev()));
            assert!(requests.iter().all(|request| request.body == vec![request.key as u8; length]));
        }
    }

    #[test]
    fn a_request_leaves_the_sample_after_five_minutes() {
        let sample = Sample::new();
        let start = Instant::now();
        sample.add(start, 0, b"old");
        sample.add(start + Duration::from_secs(2), 0, b"new");
        sample.expire(start + Duration::from_secs(301));
        assert_eq!(lock(&sample.0).bodies, b"new");
    }
}
