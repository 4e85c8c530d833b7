//! The sync thread's state. A round tells Redis what this instance has settled, and brings back holds.
//!
//! Every part of a round may be repeated, so after a failure the next round simply says it again.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::holds::Holds;
use super::inbox::{Entry, Observer, Stamp};
use super::ledger::Memory;
use super::messages::{Answer, BookTerms, Call, Entries, Limit, Member, Outcome, Peer, Response};
use super::purse::{Pocket, Purse};
use super::{CLOCK_SLACK_MS, LATEST_NOTICE_MS, Obstacle, Treasury, Window};
use crate::bidder::Error;
use crate::bidder::auction::Reason;
use crate::engine::block_on;
use crate::engine::runtime::random;
use crate::sys::lock;
use crate::telemetry::log;

const INTERVAL: Duration = Duration::from_millis(250);
const INTERVAL_WHILE_STOPPED: Duration = Duration::from_millis(100);
/// How long after a round began its answer lets the instance bid.
const LEASE_MS: i64 = 1000;
/// How long a new epoch stays closed, for instances that nobody remembers.
const GRACE_MS: i64 = 1000;
/// The most of each kind of thing in one round, so that Redis is never busy for long.
const MAX_PER_ROUND: usize = 1000;

/// See the [module](super).
pub struct Syncer {
    treasury: Arc<Treasury>,
    memory: Memory,
    /// Names this process, and starts its hold numbers and nonces.
    run: u64,
    numbers: u64,
    epoch: String,
    recall: String,
    holds: Holds,
    /// The budgets that reloads have changed, and that Redis has yet to hear of.
    unsent_limits: BTreeMap<Box<str>, Limit>,
    is_leaving: bool,
    /// Why the last round failed, if it did.
    failure: Option<Obstacle>,
    /// Since when Redis has been closed, unless that has been logged.
    closed_ms: Option<i64>,
}

/// A round that has begun.
pub struct Round {
    treasury: Arc<Treasury>,
    call: Call,
    began_ms: i64,
    pockets: Vec<(Arc<Purse>, Window)>,
    entries: Vec<(Stamp, (Entry, Option<Observer>))>,
    wants_bid_counts: bool,
    _observers: Vec<Observer>,
}

impl Round {
    /// Runs the script, and blocks until it has answered.
    pub fn send(&self) -> Result<Response, Error> {
        block_on(self.treasury.scripts.sync(self.treasury.clock.source.redis_ms(), &self.call))
    }
}

impl Syncer {
    pub(super) fn new(treasury: Arc<Treasury>, memory: Memory) -> Self {
        let run = random();
        Self {
            holds: Holds::new(treasury.clone(), memory.last_due_ms),
            treasury,
            run,
            numbers: run,
            epoch: String::new(),
            recall: String::new(),
            unsent_limits: BTreeMap::new(),
            is_leaving: false,
            failure: None,
            closed_ms: None,
            memory,
        }
    }

    /// One whole round.
    pub fn round(&mut self) {
        let round = self.begin();
        let response = round.send();
        self.end(round, response);
    }

    /// The sync thread's life.
    pub(in crate::bidder) fn run(mut self) {
        while !lock(&self.treasury.progress).is_stopping {
            self.round();
            let interval = if self.treasury.obstacle().is_some() { INTERVAL_WHILE_STOPPED } else { INTERVAL };
            self.treasury.inbox.wait(Instant::now() + interval);
        }
        self.leave();
    }

    /// Gives all holds back and tells the others not to wait for this instance. Nothing may draw or settle any more.
    pub fn leave(mut self) {
        self.is_leaving = true;
        self.holds.close_all();
        while {
            self.round();
            self.treasury.is_heard() && take(&mut lock(&self.treasury.inbox.mail).is_urgent)
        } {}
    }

    fn next_number(&mut self) -> u64 {
        self.numbers = self.numbers.wrapping_add(1);
        self.numbers
    }

    /// Collects what there is to say.
    pub fn begin(&mut self) -> Round {
        let treasury = self.treasury.clone();
        let mut mail = lock(&treasury.inbox.mail);
        let entries = Vec::from_iter(std::iter::from_fn(|| mail.entries.pop_first()).take(MAX_PER_ROUND));
        let wanted = Vec::from_iter(std::iter::from_fn(|| mail.asks.pop_first()).take(MAX_PER_ROUND));
        let (mark, has_overflowed) = (mail.mark(&treasury.clock), take(&mut mail.has_overflowed));
        let (reloaded, observers) = (mail.reloaded.take(), take(&mut mail.observers));
        let wants_bid_counts = take(&mut mail.wants_bid_counts);
        let has_more = !mail.entries.is_empty() || !mail.asks.is_empty();
        mail.is_urgent = false;
        drop(mail);

        let now = treasury.now();
        if let Some(limits) = reloaded {
            self.take_in_reload(limits);
        }
        self.holds.close_expired(now.steady_ms);
        let edition = treasury.edition();
        let (mut asks, mut pockets) = (Vec::new(), Vec::new());
        for ((_, window), purse) in wanted {
            let number = self.next_number();
            if let Some(ask) = self.holds.ask(&edition.book, &purse, window, number, now.steady_ms) {
                asks.push(ask);
                pockets.push((purse, window));
            }
        }

        let mut told = Entries { holds: last(&mut self.holds.unsent, 2 * MAX_PER_ROUND), ..Entries::default() };
        told.limits.extend(std::iter::from_fn(|| Some(self.unsent_limits.pop_first()?.1)).take(MAX_PER_ROUND));
        for (_, (entry, _)) in &entries {
            match entry {
                Entry::Notice(notice) => told.notices.push(notice.clone()),
                Entry::Pause(pause) => told.pauses.push(pause.clone()),
            }
        }
        let has_more = has_more || !self.holds.unsent.is_empty() || !self.unsent_limits.is_empty();
        let call = Call {
            nonce: format!("{:x}", self.next_number()),
            member: self.member(mark, has_overflowed, has_more),
            book: BookTerms::of(&edition.book, *lock(&treasury.loaded_ms)),
            life: self.holds.life_ms(),
            entries: told,
            asks,
        };
        lock(&treasury.inbox.mail).is_urgent |= has_more && treasury.is_heard();
        Round { treasury, call, began_ms: now.steady_ms, pockets, entries, wants_bid_counts, _observers: observers }
    }

    fn member(&self, mark: i64, has_overflowed: bool, has_more: bool) -> Member {
        let (treasury, mut progress) = (&self.treasury, lock(&self.treasury.progress));
        if has_overflowed {
            progress.fall_behind();
        }
        let (is_alone, window_ms) = (treasury.settings.is_alone, i64::from(treasury.window_s(Window::Usual)) * 1000);
        Member {
            id: self.memory.id.clone(),
            run: format!("{:x}", self.run),
            ledger: treasury.ledger.name(),
            fingerprint: treasury.settings.signer.fingerprint(),
            epoch: self.epoch.clone(),
            caught_up: progress.caught_up.clone(),
            recall: self.recall.clone(),
            mark,
            stored: mark.min(progress.stored_ms),
            folded: progress.folded_ms,
            leaves: (self.is_leaving && !has_more).then_some(self.holds.last_due_ms),
            peers: self.memory.peers.clone(),
            silence: if is_alone { 0 } else { window_ms.max(5000) },
            grace: if is_alone { 0 } else { GRACE_MS },
            memory: LATEST_NOTICE_MS + CLOCK_SLACK_MS,
        }
    }

    fn take_in_reload(&mut self, limits: Vec<Limit>) {
        self.unsent_limits.extend(limits.into_iter().map(|limit| (limit.campaign.clone(), limit)));
        *lock(&self.treasury.loaded_ms) = None;
        self.holds.close_all();
        // A purse that no edition has is of a campaign that is gone.
        let edition = self.treasury.edition();
        lock(&self.treasury.purses)
            .retain(|id, purse| Arc::strong_count(purse) > 1 || edition.book.campaign(id).is_some());
    }

    /// Takes Redis's answer, or the lack of one. It blocks while new holds are written into the journal.
    pub fn end(&mut self, mut round: Round, response: Result<Response, Error>) {
        let obstacle = match response.map(|response| response.0) {
            Ok(Outcome::Answer(answer)) => self.take_answer(&mut round, *answer),
            Ok(Outcome::Objection(objection)) => self.take_failure(&mut round, objection.into(), None),
            Err(error) => self.take_failure(&mut round, Obstacle::Unreachable, Some(error)),
        };
        let earlier = std::mem::replace(&mut *lock(&self.treasury.obstacle), obstacle);
        if obstacle.is_none() && earlier.is_some() {
            log::info("bidding", "budgets are in order, and bidding is on");
        }
        for (purse, window) in &round.pockets {
            purse.with_pocket(*window, Pocket::answered);
        }
        self.holds.write_tally(self.is_leaving || round.wants_bid_counts);
    }

    fn take_failure(&mut self, round: &mut Round, obstacle: Obstacle, error: Option<Error>) -> Option<Obstacle> {
        self.treasury.lease_ms.store(i64::MIN, Relaxed);
        let is_news = self.failure.replace(obstacle) != Some(obstacle);
        if is_news {
            let cause = error.map_or(obstacle.text().into(), |error| error.to_string());
            log::error("bidding_stopped", format_args!("budgets cannot be checked: {cause}"));
        }
        self.holds.give_up(&round.call.asks, take(&mut round.call.entries.holds));
        self.unsent_limits.extend(round.call.entries.limits.drain(..).map(|limit| (limit.campaign.clone(), limit)));
        let mut mail = lock(&self.treasury.inbox.mail);
        mail.entries.extend(round.entries.drain(..));
        if is_news {
            mail.entries.values_mut().for_each(|(_, observer)| *observer = None);
        }
        drop(mail);
        Some(obstacle)
    }

    fn take_answer(&mut self, round: &mut Round, answer: Answer) -> Option<Obstacle> {
        let treasury = self.treasury.clone();
        self.failure = None;
        let skew_ms = treasury.clock.follow(answer.now);
        lock(&treasury.loaded_ms).get_or_insert(answer.now);
        // Redis has dated them, so now they can go into the ledger, from which it is told again after a loss.
        if let Err(error) = treasury.ledger.write_limits(answer.now, &round.call.entries.limits) {
            let risk = "if Redis loses them, other instances go back to their own; reload those too";
            log::error("budgets_not_journalled", format_args!("changed budgets are only in Redis ({error}): {risk}"));
        }
        if lock(&treasury.progress).follow(&answer) {
            treasury.archive_notifier.notify();
        }
        self.report(&answer);
        if self.recall != answer.recall {
            let pauses = answer.pauses.into_iter().map(|pause| (pause.campaign.clone(), pause));
            *lock(&treasury.pauses) = pauses.collect();
            self.holds.close_all();
        }
        (self.epoch, self.recall) = (answer.epoch, answer.recall);

        // A notice may have given back the money that a campaign was refused.
        let purses = lock(&treasury.purses);
        for purse in round.call.entries.notices.iter().filter_map(|notice| purses.get(notice.campaign())) {
            lock(&purse.contents)
                .pockets
                .iter_mut()
                .for_each(|pocket| pocket.forget_refusal(Some(Reason::BudgetSpent)));
        }
        drop(purses);
        round.entries.clear();

        self.remember(answer.peers, skew_ms, answer.open);
        if self.memory.currency.is_none() && answer.replies.iter().any(|reply| reply.grant().is_some()) {
            let currency = treasury.currency.get_or_init(|| treasury.edition().book.currency());
            self.memory.currency = Some(currency.to_string());
            treasury.ledger.write_memory(&mut self.memory);
        }
        self.holds.take_replies(&round.call.asks, &answer.replies, &round.pockets, round.began_ms);
        if answer.open {
            treasury.lease_ms.store(round.began_ms + LEASE_MS, Relaxed);
        }
        (!answer.open).then_some(Obstacle::CatchingUp)
    }

    fn report(&mut self, answer: &Answer) {
        for id in &answer.dropped {
            let risk = "budgets may be passed by notices that only it has; restart it on its data folder";
            log::error("instance_dropped", format_args!("instance {id} has been silent for a whole window: {risk}"));
        }
        if answer.open || self.epoch != answer.epoch {
            self.closed_ms = (!answer.open).then_some(answer.now);
        }
        if !answer.awaited.is_empty() && self.closed_ms.take_if(|since| answer.now - *since > 5000).is_some() {
            let (ids, cure) = (answer.awaited.join(", "), "restart what is not running, or wait one notice window");
            log::warn("awaiting_instances", format_args!("bidding waits for {ids} to catch Redis up; {cure}"));
        }
    }

    /// A closed epoch may lack peers that are yet to be recalled, so it only adds to those known.
    fn remember(&mut self, mut peers: Vec<Peer>, skew_ms: i64, is_open: bool) {
        let unlisted =
            self.memory.peers.iter().filter(|known| !is_open && peers.iter().all(|peer| peer.id != known.id));
        peers.extend(Vec::from_iter(unlisted.cloned()));
        peers.sort_by(|a, b| a.id.cmp(&b.id));
        let has_drifted = (skew_ms - self.memory.skew_ms).abs() > CLOCK_SLACK_MS / 4;
        if peers != self.memory.peers || self.epoch != self.memory.epoch || has_drifted {
            (self.memory.peers, self.memory.epoch, self.memory.skew_ms) = (peers, self.epoch.clone(), skew_ms);
            self.treasury.ledger.write_memory(&mut self.memory);
        }
    }
}

/// Takes up to `most` from the end.
fn last<T>(list: &mut Vec<T>, most: usize) -> Vec<T> {
    list.split_off(list.len().saturating_sub(most))
}
