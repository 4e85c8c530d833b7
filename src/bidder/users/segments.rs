//! Writes users' segments.

use serde::Serialize;

use super::keys;
use crate::bidder::budget::UnixMs;
use crate::redis::{self, Client, Command, Script};

/// The most that one user's segments may take, since every bid for the user may read them.
pub(in crate::bidder) const MAX_SEGMENT_BYTES: usize = 64 << 10;
/// Bids share the connection to Redis, and wait behind this many users at most.
const USERS_PER_STEP: usize = 250;

/// What to do about one segment.
#[derive(Clone, Copy)]
pub(in crate::bidder) enum Change {
    Add,
    AddUntil { unix_s: i64 },
    Remove,
}

/// What came of a change, in numbers of users.
#[derive(Default, Serialize)]
pub(in crate::bidder) struct Changed {
    /// They have joined or left the segment.
    changed: u64,
    /// They were in it already, and have its new expiry; or were not in it, and so could not leave.
    unchanged: u64,
    /// They have no room for another segment.
    full: u64,
}

pub(in crate::bidder) struct Segments {
    redis: Client,
    add: Script,
    remove: Script,
}

impl Segments {
    pub(super) fn new(redis: &Client) -> Self {
        let source = include_str!("segment.lua");
        // Removing frees memory, so it must work when Redis is full.
        let remove = Script::new(format!("#!lua flags=allow-oom\n{source}"));
        Self { redis: redis.clone(), add: Script::new(format!("#!lua\n{source}")), remove }
    }

    /// Replaces all of a user's segments by a list with commas.
    pub async fn replace(&self, id: &str, list: &str) -> Result<(), redis::Error> {
        let clear = Command::new("HDEL").arg(keys::user(id)).arg(keys::SEGMENTS).arg(keys::TIMED_SEGMENTS).idempotent();
        if list.is_empty() {
            return self.redis.call(clear).await;
        }
        let write = Command::new("HSET").arg(keys::user(id)).arg(keys::SEGMENTS).arg(list).idempotent();
        self.redis.transaction([clear, write]).await
    }

    /// Changes one segment of many users, and leaves their others alone. After a failure it is safe to repeat.
    pub async fn change(
        &self,
        segment: &str,
        ids: &[String],
        how: Change,
        now: UnixMs,
    ) -> Result<Changed, redis::Error> {
        let mut total = Changed::default();
        for ids in ids.chunks(USERS_PER_STEP) {
            if let Change::AddUntil { unix_s } = how {
                // The sweep learns of the users first, so that a failure leaves none that it would miss.
                let mut note = Command::new("ZADD").arg(keys::EXPIRIES).arg("GT").idempotent();
                for id in ids {
                    note.push(unix_s);
                    note.push(id);
                }
                self.redis.call::<()>(note).await?;
            }
            let commands = Vec::from_iter(ids.iter().map(|id| self.command(segment, id, how, now)));
            for reply in self.redis.pipeline::<i64>(commands).await? {
                match reply? {
                    1 => total.changed += 1,
                    0 => total.unchanged += 1,
                    _ => total.full += 1,
                }
            }
        }
        Ok(total)
    }

    fn command(&self, segment: &str, id: &str, how: Change, now: UnixMs) -> Command {
        let script = if let Change::Remove = how { &self.remove } else { &self.add };
        let command = script.call(1).arg(keys::user(id)).arg(now.0 / 1000).arg(MAX_SEGMENT_BYTES).arg(segment);
        match how {
            Change::Add => command.arg("add").idempotent(),
            Change::AddUntil { unix_s } => command.arg("add").arg(unix_s).idempotent(),
            Change::Remove => command.arg("remove").idempotent(),
        }
    }
}
