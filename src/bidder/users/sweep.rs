//! Clears expired fields out of users' hashes, on the upkeep thread. Redis 7.0 can expire only whole keys.
//!
//! Readers ignore what has expired, so the sweep only frees memory and ids. It goes on when Redis is full.

use std::time::Duration;

use super::caps::is_settled;
use super::keys;
use crate::bidder::budget::UnixMs;
use crate::redis::{self, Client, Command, Script};

/// Bids share the connection to Redis, and wait behind one step at most.
const USERS_PER_STEP: usize = 250;
const STEPS_PER_RUN: usize = 40;
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Sweep {
    redis: Client,
    prune: Script,
    strike_off: Script,
}

impl Sweep {
    pub(super) fn new(redis: &Client) -> Self {
        Self {
            redis: redis.clone(),
            prune: Script::new(include_str!("prune.lua")),
            strike_off: Script::new(include_str!("strike_off.lua")),
        }
    }

    /// What fails, or is too much for one run, is left for the next.
    pub(super) async fn run(&self, now: UnixMs) {
        for _ in 0..STEPS_PER_RUN {
            if self.step(now.0 / 1000).await != Ok(USERS_PER_STEP) {
                return;
            }
        }
    }

    /// Prunes some users, who leave the list only once that is done. Gives their number.
    async fn step(&self, now_s: i64) -> Result<usize, redis::Error> {
        let due = Command::new("ZRANGEBYSCORE").arg(keys::EXPIRIES).arg("-inf").arg(now_s);
        let due = due.arg("LIMIT").arg(0).arg(USERS_PER_STEP).timeout(TIMEOUT);
        let users: Vec<Vec<u8>> = self.redis.call(due).await?;

        let prune = |user| self.prune.call(1).arg(keys::user(user)).arg(now_s).idempotent().timeout(TIMEOUT);
        let replies = self.redis.pipeline(Vec::from_iter(users.iter().map(prune))).await?;
        let mut pruned = Vec::new();
        for (user, reply) in users.iter().zip(&replies) {
            if is_settled(reply) {
                pruned.push(user);
            }
        }
        if !pruned.is_empty() {
            let strike_off = self.strike_off.call(1).arg(keys::EXPIRIES).arg(now_s).args(&pruned);
            self.redis.call::<()>(strike_off.timeout(TIMEOUT)).await?;
        }
        Ok(pruned.len())
    }
}
