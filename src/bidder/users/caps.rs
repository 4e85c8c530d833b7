//! What counts against frequency caps, in Redis.
//!
//! A bid first holds a reservation, which lasts for its window. A final loss ends the reservation, and a charge turns it
//! into an impression, which lasts for the cap's period.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Serialize, Serializer};

use super::keys;
use crate::bidder::budget::{BidId, UnixMs};
use crate::bidder::token::Claim;
use crate::redis::{self, Argument, Client, Command, FromReply, Pending, Script, Value};
use crate::sys::lock;
use crate::telemetry::log;

/// How many reservations and impressions one user may have. At the limit, every cap counts as reached.
pub(super) const MAX_ENTRIES: usize = 4096;
/// How many impressions may wait for Redis to come back.
const MAX_WAITING: usize = 100_000;
const IMPRESSIONS_PER_STEP: usize = 500;
const UPKEEP_TIMEOUT: Duration = Duration::from_secs(2);

/// Tells one user's reservations apart. It is chosen before the bid has an id, and travels in the bid's token.
pub(in crate::bidder) type ReservationId = i64;

/// A number for each campaign's id, in order of id. Every bid has some that are empty, and a map is slower to drop.
#[derive(Default)]
pub(in crate::bidder) struct Counts(Vec<(String, u32)>);

impl Counts {
    pub fn of(&self, campaign: &str) -> u32 {
        self.position(campaign).map_or(0, |position| self.0[position].1)
    }

    pub fn add(&mut self, campaign: &str) {
        match self.position(campaign) {
            Ok(position) => self.0[position].1 += 1,
            Err(position) => self.0.insert(position, (campaign.into(), 1)),
        }
    }

    fn position(&self, campaign: &str) -> Result<usize, usize> {
        self.0.binary_search_by_key(&campaign, |(id, _)| id)
    }
}

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(id, count)| (id, count)))
    }
}

/// A member of a user's sorted set.
pub(in crate::bidder) struct Entry {
    pub campaign: String,
    /// `None` for an impression.
    pub reservation: Option<ReservationId>,
}

impl Entry {
    fn read(member: &str) -> Option<Self> {
        let (id, campaign) = member.split_once(' ')?;
        let reservation = id.strip_prefix('r').and_then(|number| number.parse().ok());
        Some(Self { campaign: campaign.into(), reservation })
    }
}

fn reservation_member(id: ReservationId, campaign: &str) -> impl Argument {
    ("r", id, " ", campaign)
}

/// A reservation to be made.
pub(super) struct Wish<'a> {
    pub id: ReservationId,
    pub campaign: &'a str,
    /// It is refused if the campaign has this many entries.
    pub limit: u32,
    pub lifetime: Duration,
}

/// What Redis answers to wishes, unless it grants all.
pub(super) struct Refusals {
    pub refused: Vec<ReservationId>,
    pub entries: Vec<Entry>,
}

impl FromReply for Refusals {
    fn from_value(value: Value) -> Result<Self, redis::Error> {
        let (refused, members): (Vec<String>, Vec<String>) = value.parse()?;
        Ok(Self {
            refused: refused.iter().filter_map(|member| Entry::read(member)?.reservation).collect(),
            entries: members.iter().filter_map(|member| Entry::read(member)).collect(),
        })
    }
}

/// A charged bid that has yet to be counted.
struct Impression {
    user: Box<str>,
    campaign: Box<str>,
    bid: BidId,
    reservation: ReservationId,
    until: UnixMs,
}

pub(in crate::bidder) struct Caps {
    redis: Client,
    reserve: Script,
    charge: Script,
    waiting: Mutex<VecDeque<Impression>>,
}

impl Caps {
    pub(super) fn new(redis: &Client) -> Self {
        Self {
            redis: redis.clone(),
            reserve: Script::new(include_str!("reserve.lua")),
            charge: Script::new(include_str!("charge.lua")),
            waiting: Mutex::default(),
        }
    }

    /// Checks and reserves in one step, for each wish in turn.
    pub(super) fn reserve<'w>(
        &self,
        user: &str,
        wishes: impl Iterator<Item = Wish<'w>>,
        now: UnixMs,
        deadline: Instant,
    ) -> Pending<Option<Refusals>> {
        let mut command = self.reserve.call(1).arg(keys::caps(user)).arg(now.0).arg(MAX_ENTRIES);
        for wish in wishes {
            command.push(reservation_member(wish.id, wish.campaign));
            command.push(wish.limit);
            command.push((now + wish.lifetime).0);
            command.push(wish.lifetime.as_millis() as u64);
        }
        self.redis.call(command.deadline(deadline))
    }

    /// Ends reservations, without waiting. One that Redis misses ends with its window.
    pub(super) fn give_back<'a>(&self, user: &str, reservations: impl Iterator<Item = (ReservationId, &'a str)>) {
        let members = reservations.map(|(id, campaign)| reservation_member(id, campaign));
        drop(self.redis.call::<()>(Command::new("ZREM").arg(keys::caps(user)).args(members).idempotent()));
    }

    /// Ends the reservation of a bid that cannot win any more. If Redis misses that, it ends with its window.
    pub async fn release(&self, claim: &Claim<'_>, deadline: Instant) {
        if self.redis.is_connected() {
            let member = reservation_member(claim.reservation, claim.campaign);
            let command = Command::new("ZREM").arg(keys::caps(claim.user)).arg(member);
            drop(self.redis.call::<()>(command.idempotent().deadline(deadline)).await);
        }
    }

    /// Counts a charged bid against its user's cap, once. If Redis does not answer in time, that is done later.
    pub async fn count(&self, claim: &Claim<'_>, now: UnixMs, deadline: Instant) {
        let impression = Impression {
            user: claim.user.into(),
            campaign: claim.campaign.into(),
            bid: claim.bid,
            reservation: claim.reservation,
            until: now + Duration::from_secs(claim.cap_s.into()),
        };
        if self.redis.is_connected() && is_settled(&self.redis.call(self.charging(&impression, now, deadline)).await) {
            return;
        }
        self.put_off(impression);
    }

    /// Tries again for the impressions that Redis has missed, until it fails for one.
    pub(super) async fn count_waiting(&self, now: UnixMs) {
        loop {
            let impressions = self.take_waiting();
            if impressions.is_empty() {
                return;
            }
            let deadline = Instant::now() + UPKEEP_TIMEOUT;
            let commands = Vec::from_iter(impressions.iter().map(|one| self.charging(one, now, deadline)));
            let replies = self.redis.pipeline(commands).await.unwrap_or_default();
            let mut has_failed = false;
            for (position, impression) in impressions.into_iter().enumerate() {
                if !replies.get(position).is_some_and(is_settled) {
                    has_failed = true;
                    self.put_off(impression);
                }
            }
            if has_failed {
                return;
            }
        }
    }

    /// All that counts against a user's caps, apart from the impressions that bidloop 0.1 counted.
    pub async fn entries(&self, user: &str, now: UnixMs, deadline: Instant) -> Result<Vec<Entry>, redis::Error> {
        let command = Command::new("ZRANGEBYSCORE").arg(keys::caps(user)).arg(("(", now.0)).arg("+inf");
        let members: Vec<String> = self.redis.call(command.deadline(deadline)).await?;
        Ok(members.iter().filter_map(|member| Entry::read(member)).collect())
    }

    pub(super) fn forget_waiting(&self, user: &str) {
        lock(&self.waiting).retain(|impression| *impression.user != *user);
    }

    fn charging(&self, impression: &Impression, now: UnixMs, deadline: Instant) -> Command {
        let command = self.charge.call(1).arg(keys::caps(&impression.user)).arg(now.0);
        let command = command.arg(reservation_member(impression.reservation, &impression.campaign));
        let command = command.arg(("i", impression.bid.to_hex(), " ", &impression.campaign)).arg(impression.until.0);
        command.idempotent().deadline(deadline)
    }

    fn take_waiting(&self) -> Vec<Impression> {
        let mut waiting = lock(&self.waiting);
        let count = waiting.len().min(IMPRESSIONS_PER_STEP);
        waiting.drain(..count).collect()
    }

    fn put_off(&self, impression: Impression) {
        let mut waiting = lock(&self.waiting);
        if waiting.len() == MAX_WAITING {
            waiting.pop_front();
            log::warn("caps_uncounted", "Redis has been away so long that impressions go uncounted against caps");
        }
        waiting.push_back(impression);
    }
}

/// Whether there is no use in sending a command again. A key of another type holds nothing of ours, and never will.
pub(super) fn is_settled(reply: &Result<(), redis::Error>) -> bool {
    match reply {
        Err(redis::Error::Server(message)) => message.contains("WRONGTYPE"),
        reply => reply.is_ok(),
    }
}
