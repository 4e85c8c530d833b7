//! What is kept about users. All of it is in Redis, and no user id is in the ledger.
//!
//! Business threads read segments and reserve under caps, on the bid's path. The upkeep thread does what can wait.

mod caps;
mod keys;
mod record;
mod reservations;
mod segments;
mod sweep;

use std::time::Instant;

use super::Error;
use super::budget::UnixMs;
use super::campaigns::Campaign;
use crate::redis::{self, Client, Command, Pending};

pub(super) use caps::{Caps, Counts, ReservationId};
pub(super) use record::Record;
pub use record::User;
pub(super) use reservations::Reservations;
pub(super) use segments::{Change, Changed, MAX_SEGMENT_BYTES, Segments};
use sweep::Sweep;

pub(super) struct Users {
    redis: Client,
    pub(super) caps: Caps,
    pub(super) segments: Segments,
    sweep: Sweep,
}

/// What counts against one user's caps.
#[derive(Default)]
pub(super) struct Seen {
    pub impressions: Counts,
    pub reserved: Counts,
}

impl Seen {
    pub fn has_room(&self, campaign: &Campaign) -> bool {
        let count = self.impressions.of(campaign.id()) + self.reserved.of(campaign.id());
        campaign.cap().is_none_or(|cap| count < cap.impressions)
    }
}

impl Users {
    pub(super) fn new(redis: &Client) -> Self {
        Self { redis: redis.clone(), caps: Caps::new(redis), segments: Segments::new(redis), sweep: Sweep::new(redis) }
    }

    /// One plain read. While Redis is known to be away it fails at once, so that other campaigns can bid.
    pub(super) fn look_up(&self, id: &str, deadline: Instant) -> Pending<Record> {
        if !self.redis.is_connected() {
            return Client::refuse(redis::Error::NotRun("it is away".into()));
        }
        self.redis.call(Record::command(id).deadline(deadline))
    }

    /// What counts against each of the user's caps. The record is that user's.
    pub(super) async fn seen(&self, id: &str, record: &Record, now: UnixMs, deadline: Instant) -> Result<Seen, Error> {
        let mut seen = Seen { impressions: record.old_impressions(now), reserved: Counts::default() };
        for entry in self.caps.entries(id, now, deadline).await? {
            match entry.reservation {
                Some(_) => seen.reserved.add(&entry.campaign),
                None => seen.impressions.add(&entry.campaign),
            }
        }
        Ok(seen)
    }

    /// Says whether anything was stored.
    pub(super) async fn forget(&self, id: &str) -> Result<bool, Error> {
        self.caps.forget_waiting(id);
        self.redis.call::<()>(Command::new("ZREM").arg(keys::EXPIRIES).arg(id)).await?;
        // DEL comes last, because it is what makes the private Redis rewrite its file.
        let partly = |error| Error::Failed(format!("the user may be only partly forgotten; call again: {error}"));
        let had_caps: bool = self.redis.call(Command::new("DEL").arg(keys::caps(id))).await.map_err(partly)?;
        let had_record: bool = self.redis.call(Command::new("DEL").arg(keys::user(id))).await.map_err(partly)?;
        Ok(had_caps || had_record)
    }

    /// Counts the impressions that had to wait for Redis, and clears away expired segments.
    pub(super) async fn keep_up(&self, now: UnixMs) {
        if self.redis.is_connected() {
            self.caps.count_waiting(now).await;
            self.sweep.run(now).await;
        }
    }
}
