//! One connection's notices, held back, repeated and lost as the plan says.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Instant;

use serde_json::Value;

use super::plan::Plan;
use super::random::Random;

/// The most notices that are held back. Past that, the next one due goes early.
const MAX_WAITING: usize = 100_000;

#[derive(Default)]
pub struct Outbox {
    /// Paths to call, soonest first.
    waiting: BinaryHeap<Reverse<(Instant, String)>>,
    /// Outcomes to tell of in the next request.
    pub feedback: Vec<Value>,
}

impl Outbox {
    /// Takes a notice once, twice or not at all, and says whether it will be sent.
    pub fn post(&mut self, target: String, plan: &Plan, random: &mut Random) -> bool {
        if random.chance(plan.lose_rate) {
            return false;
        }
        let copies = if random.chance(plan.repeat_rate) { 2 } else { 1 };
        for target in std::iter::repeat_n(target, copies) {
            self.waiting.push(Reverse((Instant::now() + plan.max_delay.mul_f64(random.share()), target)));
        }
        true
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.waiting.peek().map(|Reverse((due, _))| *due)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<String> {
        if self.next_due()? > now && self.waiting.len() <= MAX_WAITING {
            return None;
        }
        self.waiting.pop().map(|Reverse((_, target))| target)
    }
}
