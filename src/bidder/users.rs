//! Users in Redis: their segments, and the impressions that count against their caps. Both are in one hash, so a
//! bid reads them together.
//!
//! The hash has no expiry, which would take bulk-loaded segments with it. Instead the upkeep thread goes through a
//! list of the users whose last impression has expired. User ids are nowhere else, and not in the ledger.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Error;
use super::auction::Auction;
use super::campaigns::Campaign;
use super::token::Claim;
use crate::redis::{self, Argument, Client, Command, FromReply, Pending, Reply, Script, Value};
use crate::sys::lock;
use crate::telemetry::log;

const SEGMENTS: &str = "segments";
/// With the version of its format, which users.lua describes.
const CAPS: &str = "caps:1";
const EXPIRIES: &str = "bidloop:cap-expiries:1";
/// A user who has had another impression meanwhile stays on the list.
const STRIKE_OFF: &str = "
    for at = 2, #ARGV do
      local expiry = tonumber(redis.call('ZSCORE', KEYS[1], ARGV[at]))
      if expiry and expiry <= tonumber(ARGV[1]) then redis.call('ZREM', KEYS[1], ARGV[at]) end
    end";
/// Impressions that wait for Redis to come back.
const MAX_UNCOUNTED: usize = 100_000;
const USERS_PER_STEP: usize = 500;
const STEPS_PER_TURN: usize = 100;
const SWEEP_INTERVAL_MS: i64 = 5000;
const TIMEOUT: Duration = Duration::from_secs(2);

/// What is known of the person behind a request.
#[derive(Clone, Copy)]
pub struct User<'a> {
    id: Option<&'a str>,
    segments: &'a [u8],
    impressions: &'a [u8],
}

impl<'a> User<'a> {
    pub(super) fn new(id: Option<&'a str>, fields: Option<[&'a [u8]; 2]>) -> Self {
        let [segments, impressions] = fields.unwrap_or_default();
        Self { id, segments, impressions }
    }

    /// The auction's user, with the segments left out where the request's privacy signals bar them.
    pub(super) fn in_auction(auction: &'a Auction, record: Option<&'a Record>) -> Self {
        let user = Self::new(auction.user_id(), record.map(Record::fields));
        if auction.may_use_segments() { user } else { Self { segments: &[], ..user } }
    }

    /// `None` if the request has none, or forbids using it.
    pub fn id(&self) -> Option<&'a str> {
        self.id
    }

    /// Empty if the user is unknown, or could not be looked up.
    pub fn segments(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let names = self.segments.split(|byte| *byte == b',').filter_map(|name| str::from_utf8(name).ok());
        names.map(str::trim).filter(|name| !name.is_empty())
    }

    pub(super) fn segment_list(&self) -> &'a [u8] {
        self.segments
    }

    /// The campaign of each impression that still counts.
    pub(super) fn impressions(&self, now_ms: i64) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut rest = self.impressions;
        let entries = std::iter::from_fn(move || {
            let (expiry_s, head) = rest.split_off(..4 + 28 + 1)?.split_first_chunk()?;
            Some((u32::from_be_bytes(*expiry_s), rest.split_off(..usize::from(*head.last()?))?))
        });
        entries.filter(move |(expiry_s, _)| i64::from(*expiry_s) * 1000 > now_ms).map(|(_, campaign)| campaign)
    }

    /// Whether the campaign's cap allows another impression, after `pending` that may come.
    pub(super) fn has_room(&self, campaign: &Campaign, pending: usize, now_ms: i64) -> bool {
        let seen = || self.impressions(now_ms).filter(|id| *id == campaign.id().as_bytes()).count();
        campaign.cap().is_none_or(|cap| seen() + pending < cap.impressions as usize)
    }
}

/// A user's hash, as Redis sent it.
pub(super) struct Record(Reply);

impl Record {
    pub(super) fn fields(&self) -> [&[u8]; 2] {
        let mut fields = self.0.value().items().into_iter().flatten();
        [(); 2].map(|()| fields.next().and_then(Value::as_bytes).unwrap_or_default())
    }
}

impl FromReply for Record {
    fn from_value(value: Value) -> Result<Self, redis::Error> {
        value.parse().map(Self)
    }

    fn from_reply(reply: Reply) -> Result<Self, redis::Error> {
        Ok(Self(reply))
    }
}

struct Impression {
    user: Box<str>,
    expiry_s: u32,
    entry: Vec<u8>,
}

pub(super) struct Users {
    redis: Client,
    update: Script,
    strike_off: Script,
    uncounted: Mutex<VecDeque<Impression>>,
    next_sweep_ms: AtomicI64,
}

fn key(id: impl Argument) -> impl Argument {
    ("bidloop:user:{", id, "}")
}

/// A key of another type has no impressions, and will never take one.
fn is_done(reply: &Result<(), redis::Error>) -> bool {
    match reply {
        Err(redis::Error::Server(message)) => message.contains("WRONGTYPE"),
        reply => reply.is_ok(),
    }
}

impl Users {
    pub(super) fn new(redis: &Client) -> Self {
        Self {
            redis: redis.clone(),
            update: Script::new(include_str!("users.lua")),
            strike_off: Script::new(STRIKE_OFF),
            uncounted: Mutex::default(),
            next_sweep_ms: AtomicI64::new(0),
        }
    }

    pub(super) fn look_up(&self, id: &str, deadline: Instant) -> Pending<Record> {
        self.redis.call(Command::new("HMGET").arg(key(id)).arg(SEGMENTS).arg(CAPS).deadline(deadline))
    }

    pub(super) async fn put(&self, id: &str, segments: &str) -> Result<(), Error> {
        let command = match segments {
            "" => Command::new("HDEL").arg(key(id)).arg(SEGMENTS),
            _ => Command::new("HSET").arg(key(id)).arg(SEGMENTS).arg(segments),
        };
        Ok(self.redis.call(command.idempotent()).await?)
    }

    /// Says whether anything was stored.
    pub(super) async fn forget(&self, id: &str) -> Result<bool, Error> {
        lock(&self.uncounted).retain(|impression| *impression.user != *id);
        self.redis.call::<()>(Command::new("ZREM").arg(EXPIRIES).arg(id)).await?;
        let deleted = self.redis.call(Command::new("DEL").arg(key(id))).await;
        deleted.map_err(|error| Error::Failed(format!("the user may be only partly forgotten; call again: {error}")))
    }

    /// Counts a bid against its user's cap, once. If Redis does not answer in time, that is done later.
    pub(super) async fn count_impression(&self, claim: &Claim<'_>, now_ms: i64, deadline: Instant) {
        let expiry_s = ((now_ms + 999) / 1000) as u32 + claim.cap_s;
        let campaign = claim.campaign.as_bytes();
        let entry = [&expiry_s.to_be_bytes()[..], &claim.bid.to_hex(), &[campaign.len() as u8], campaign].concat();
        let deadline = if self.redis.is_connected() { deadline } else { Instant::now() };
        self.count(vec![Impression { user: claim.user.into(), expiry_s, entry }], now_ms, deadline).await;
    }

    /// Says whether all were counted.
    async fn count(&self, impressions: Vec<Impression>, now_ms: i64, deadline: Instant) -> bool {
        let commands = impressions.iter().flat_map(|Impression { user, expiry_s, entry }| {
            [
                self.pruning(user, now_ms).arg(entry),
                Command::new("ZADD").arg(EXPIRIES).arg("GT").arg(expiry_s).arg(user),
            ]
        });
        let commands = Vec::from_iter(commands.map(|command| command.idempotent().deadline(deadline)));
        let replies = self.redis.pipeline::<()>(commands).await.unwrap_or_default();
        let mut outcomes = replies.chunks(2).map(|pair| pair.iter().all(is_done));
        let mut failed = impressions.into_iter().filter(|_| outcomes.next() != Some(true)).peekable();
        if failed.peek().is_none() {
            return true;
        }
        let mut uncounted = lock(&self.uncounted);
        uncounted.extend(failed);
        if let Some(excess @ 1..) = uncounted.len().checked_sub(MAX_UNCOUNTED) {
            uncounted.drain(..excess);
            log::warn("caps_uncounted", "Redis has been away so long that impressions go uncounted against caps");
        }
        false
    }

    fn pruning(&self, user: impl Argument, now_ms: i64) -> Command {
        self.update.call(1).arg(key(user)).arg(CAPS).arg(now_ms / 1000)
    }

    /// Counts what had to wait, and clears away what has expired.
    pub(super) async fn tick(&self, now_ms: i64) {
        let waiting = || {
            let mut uncounted = lock(&self.uncounted);
            let count = uncounted.len().min(USERS_PER_STEP);
            (count > 0).then(|| Vec::from_iter(uncounted.drain(..count)))
        };
        while let Some(impressions) = waiting() {
            if !self.count(impressions, now_ms, Instant::now() + TIMEOUT).await {
                return;
            }
        }
        if now_ms < self.next_sweep_ms.load(Relaxed) {
            return;
        }
        for _ in 0..STEPS_PER_TURN {
            if !matches!(self.sweep(now_ms).await, Ok(true)) {
                return self.next_sweep_ms.store(now_ms + SWEEP_INTERVAL_MS, Relaxed);
            }
        }
    }

    /// Prunes some expired users, who leave the list only once that is done. Says whether to go on.
    async fn sweep(&self, now_ms: i64) -> Result<bool, redis::Error> {
        let expired = Command::new("ZRANGEBYSCORE").arg(EXPIRIES).arg("-inf").arg(now_ms / 1000);
        let users: Vec<Vec<u8>> =
            self.redis.call(expired.arg("LIMIT").arg(0).arg(USERS_PER_STEP).timeout(TIMEOUT)).await?;
        let prunings = Vec::from_iter(users.iter().map(|user| self.pruning(user, now_ms).idempotent()));
        let replies = self.redis.pipeline::<()>(prunings).await?;
        let pruned =
            Vec::from_iter(users.iter().zip(&replies).filter(|(_, reply)| is_done(reply)).map(|(user, _)| user));
        if pruned.is_empty() {
            return Ok(false);
        }
        let strike_off = self.strike_off.call(1).arg(EXPIRIES).arg(now_ms / 1000).args(pruned);
        self.redis.call::<()>(strike_off.timeout(TIMEOUT)).await?;
        Ok(users.len() == USERS_PER_STEP)
    }
}
