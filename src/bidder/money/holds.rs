//! The life of this instance's holds: asked for, journalled, opened and closed. Only the sync thread does that.
//!
//! It also counts bids for the report, since each is a draw on some hold.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use super::messages::{Ask, Grant, Reply, Stated, Terms};
use super::purse::{Hold, Pocket, Purse};
use super::{Treasury, Window};
use crate::bidder::auction::Reason;
use crate::bidder::campaigns::Book;
use crate::sys::lock;
use crate::telemetry::log;

/// How long a refusal stands: while held money may come back, and otherwise.
const BRIEF_REFUSAL_MS: i64 = 600;
const LONG_REFUSAL_MS: i64 = 3000;

pub(super) struct Holds {
    treasury: Arc<Treasury>,
    /// Those that may still be open, by the end of their life and their number.
    open: BTreeMap<(i64, u64), (Arc<Purse>, Window)>,
    /// Closed ones that Redis has not acknowledged, and those that the journal lacks.
    pub(super) unsent: Vec<Stated>,
    unwritten: Vec<Stated>,
    pub(super) last_due_ms: i64,
    /// Bids by campaign and day, since they were last written.
    tally: BTreeMap<(Box<str>, i32), i64>,
    tallied_ms: i64,
}

impl Holds {
    pub(super) fn new(treasury: Arc<Treasury>, last_due_ms: i64) -> Self {
        let (tallied_ms, (open, unsent, unwritten, tally)) = (treasury.now().steady_ms, Default::default());
        Self { treasury, open, unsent, unwritten, last_due_ms, tally, tallied_ms }
    }

    /// The longest that a hold is drawn on. Its bids' money is kept that much longer than their window.
    pub(super) fn life_ms(&self) -> i64 {
        (i64::from(self.treasury.window_s(Window::Usual)) * 100).clamp(1000, 30_000)
    }

    /// What to ask Redis for a pocket that is on the list, if it still wants anything.
    pub(super) fn ask(&mut self, book: &Book, purse: &Purse, window: Window, number: u64, now_ms: i64) -> Option<Ask> {
        let Some(campaign) = book.campaign(&purse.campaign) else {
            // For a request that began before a reload.
            purse.with_pocket(window, |pocket| {
                pocket.refuse(Reason::Paused, 0, now_ms, BRIEF_REFUSAL_MS);
                pocket.answered()
            });
            return None;
        };
        let demand = purse.with_pocket(window, |pocket| {
            if pocket.is_used_up(now_ms) {
                self.close(purse, pocket, now_ms);
            }
            pocket.demand(now_ms)
        })?;
        let window = i64::from(self.treasury.window_s(window)) * 1000;
        Some(Ask { number, terms: Terms::of(campaign, demand.need), demand, window })
    }

    /// After a round without an answer. Redis may have granted the asks all the same, so they are closed.
    pub(super) fn give_up(&mut self, asks: &[Ask], unacknowledged: Vec<Stated>) {
        for ask in asks {
            let nothing = Grant { amount: 0, day: 0, life: 0, due: self.treasury.now().unix_ms + ask.window };
            self.unsent.push(Stated::new(ask.number, &ask.terms.campaign, nothing));
        }
        self.unsent.extend(unacknowledged);
        self.journal(Vec::new());
    }

    /// A hold's life counts from when it was asked for, so that it ends here no later than Redis expects.
    pub(super) fn take_replies(
        &mut self,
        asks: &[Ask],
        replies: &[Reply],
        pockets: &[(Arc<Purse>, Window)],
        asked_ms: i64,
    ) {
        let stated = |(ask, reply): (&Ask, &Reply)| Some(Stated::new(ask.number, &ask.terms.campaign, reply.grant()?));
        let is_journalled = self.journal(asks.iter().zip(replies).filter_map(stated).collect());
        let now_ms = self.treasury.now().steady_ms;
        for ((ask, reply), (purse, window)) in asks.iter().zip(replies).zip(pockets) {
            purse.with_pocket(*window, |pocket| match *reply {
                Reply::Granted(grant) if is_journalled => {
                    self.close(purse, pocket, now_ms);
                    pocket.fill(ask.number, grant, asked_ms);
                    self.open.insert((asked_ms + grant.life, ask.number), (purse.clone(), *window));
                    self.last_due_ms = self.last_due_ms.max(grant.due);
                }
                Reply::Granted(grant) => {
                    self.unsent.push(Stated::new(ask.number, &purse.campaign, Grant { amount: 0, ..grant }));
                    pocket.refuse(Reason::RedisUnavailable, 0, now_ms, BRIEF_REFUSAL_MS);
                }
                Reply::Refused { why, may_return } => {
                    let for_ms = if may_return { BRIEF_REFUSAL_MS } else { LONG_REFUSAL_MS };
                    pocket.refuse(why.into(), ask.terms.need, now_ms, for_ms);
                }
            });
        }
    }

    /// Writes new holds, so that they outlive both this process and Redis, and closed ones with them.
    /// Says whether the new ones are durable.
    fn journal(&mut self, granted: Vec<Stated>) -> bool {
        let (must_wait, mut holds) = (!granted.is_empty(), take(&mut self.unwritten));
        holds.extend(granted);
        if holds.is_empty() {
            return true;
        }
        let written = self.treasury.ledger.write_holds(self.treasury.now().unix_ms, &holds);
        let outcome = if must_wait { written.wait() } else { Ok(()) };
        outcome
            .inspect_err(|error| log::error("hold_not_journalled", format_args!("no bids can be made: {error}")))
            .is_ok()
    }

    fn close(&mut self, purse: &Purse, pocket: &mut Pocket, now_ms: i64) {
        if let Some(mut hold) = pocket.close(now_ms) {
            self.count(purse, &mut hold);
            self.unsent.push(hold.drawn(&purse.campaign));
            self.unwritten.push(hold.drawn(&purse.campaign));
        }
    }

    pub(super) fn close_expired(&mut self, now_ms: i64) {
        while let Some(first) = self.open.first_entry().filter(|first| first.key().0 <= now_ms) {
            let ((_, number), (purse, window)) = first.remove_entry();
            purse.with_pocket(window, |pocket| {
                if pocket.hold.as_ref().is_some_and(|hold| hold.number == number) {
                    self.close(&purse, pocket, now_ms);
                }
            });
        }
    }

    /// Starts afresh, after a pause or a budget has changed.
    pub(super) fn close_all(&mut self) {
        let (treasury, now_ms) = (self.treasury.clone(), self.treasury.now().steady_ms);
        for purse in lock(&treasury.purses).values() {
            let is_paused = treasury.is_paused(&purse.campaign);
            let mut contents = lock(&purse.contents);
            contents.is_paused = is_paused;
            for pocket in &mut contents.pockets {
                self.close(purse, pocket, now_ms);
                pocket.forget_refusal(None);
            }
        }
        self.open.clear();
    }

    fn count(&mut self, purse: &Purse, hold: &mut Hold) {
        if let (day, bids @ 1..) = hold.tally() {
            *self.tally.entry(((*purse.campaign).into(), day)).or_default() += i64::from(bids);
        }
    }

    /// Writes the counts of bids now, or else so seldom that they come to a few rows a second. Those that the
    /// journal turns away are kept for the next time.
    pub(super) fn write_tally(&mut self, is_wanted: bool) {
        let (treasury, now) = (self.treasury.clone(), self.treasury.now());
        if is_wanted {
            for purse in lock(&treasury.purses).values() {
                let pockets = &mut lock(&purse.contents).pockets;
                pockets.iter_mut().filter_map(|pocket| pocket.hold.as_mut()).for_each(|hold| self.count(purse, hold));
            }
        }
        let interval_ms = (self.tally.len() as i64 * 200).clamp(10_000, 600_000);
        if !self.tally.is_empty() && (is_wanted || now.steady_ms - self.tallied_ms >= interval_ms) {
            self.tallied_ms = now.steady_ms;
            match treasury.ledger.write_bid_counts(now.unix_ms, &self.tally).wait() {
                Ok(()) => self.tally.clear(),
                Err(error) => {
                    log::warn("bids_uncounted", format_args!("reports lack the latest bids for now: {error}"))
                }
            }
        }
    }
}
