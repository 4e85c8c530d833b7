//! The money that one instance may bid for one campaign without asking anybody.
//!
//! Business threads draw on a purse and the sync thread fills it, under a lock that is the campaign's own
//! and is held for a few additions. Amounts are micros, rounded up for each bid. Times are steady.

use std::sync::{Arc, Mutex};

use super::BidId;
use super::messages::{Demand, Grant, Stated};
use crate::bidder::auction::Reason;
use crate::engine::{Abandoned, Promise, Resolver, promise};
use crate::sys::lock;

/// Redis keeps a bit for each bid of a hold.
const MAX_BIDS_PER_HOLD: u16 = 32_768;
/// What a campaign is first asked for.
const FIRST_BIDS: i64 = 16;
/// The most that a hold may be of what was drawn on the one before.
const GROWTH: i64 = 64;
/// Keeps every amount exact in Lua's JSON.
const MAX_MICROS_PER_HOLD: i64 = 10_000_000_000_000;
/// A hold that would run out sooner than this cannot wait for the next regular round.
const HURRY_MS: i64 = 600;

/// How long a bid's money stays set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Window {
    /// The configured notice window.
    Usual,
    /// An hour, for ads that take long to show.
    Long,
}

/// Money that has been set aside for one bid.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    /// The bid's name.
    pub bid: BidId,
    /// The day that it is charged to.
    pub day: i32,
}

/// What came of asking for one bid's money.
pub enum Draw {
    /// The bid may be made.
    Drawn(Ticket),
    /// It may not.
    Refused(Reason),
    /// Redis is being asked. Draw again when this completes, however it does.
    Wait(Promise<(), Abandoned>),
}

/// How soon the sync thread should ask for a hold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    NextRound,
    Now,
}

pub(super) struct Purse {
    pub(super) campaign: Arc<str>,
    pub(super) contents: Mutex<Contents>,
}

#[derive(Default)]
pub(super) struct Contents {
    pub(super) is_paused: bool,
    /// Since this instance started.
    pub(super) bids: u64,
    /// One for each [`Window`].
    pub(super) pockets: [Pocket; 2],
}

impl Purse {
    pub(super) fn with_pocket<T>(&self, window: Window, change: impl FnOnce(&mut Pocket) -> T) -> T {
        change(&mut lock(&self.contents).pockets[window as usize])
    }
}

#[derive(Default)]
pub(super) struct Pocket {
    pub(super) hold: Option<Hold>,
    refusal: Option<Refusal>,
    /// Set from when a hold is wanted until Redis has answered.
    asked: Option<Urgency>,
    /// The price of the latest bid to want a hold.
    need: i64,
    /// How much was drawn on the last hold, and in how long.
    last_use: (i64, i64),
    waiters: Vec<Resolver<(), Abandoned>>,
    waiting_micros: i64,
}

pub(super) struct Hold {
    pub(super) number: u64,
    grant: Grant,
    start_ms: i64,
    drawn: i64,
    bids: u16,
    /// How many of its bids the report's tally has.
    tallied: u16,
}

struct Refusal {
    reason: Reason,
    /// A cheaper bid may still fit.
    from_price: i64,
    ask_again_ms: i64,
    until_ms: i64,
}

impl Pocket {
    /// Also says if the caller must now put the pocket on the sync thread's list, or hurry that thread.
    pub(super) fn draw(&mut self, micros: i64, now_ms: i64, has_lease: bool) -> (Draw, Option<Urgency>) {
        let refusal = self.refusal.as_ref().filter(|refusal| now_ms < refusal.until_ms && micros >= refusal.from_price);
        let may_ask = refusal.is_none_or(|refusal| now_ms >= refusal.ask_again_ms);
        let (draw, urgency) =
            if let Some(hold) = self.hold.as_mut().filter(|hold| has_lease && hold.covers(micros, now_ms)) {
                (Draw::Drawn(hold.draw(micros)), hold.renewal(now_ms))
            } else if let Some(refusal) = refusal {
                (Draw::Refused(refusal.reason), Some(Urgency::NextRound))
            } else {
                let (waiter, answer) = promise();
                self.waiters.push(waiter);
                self.waiting_micros += micros;
                (Draw::Wait(answer), Some(Urgency::Now))
            };
        let news = urgency.filter(|_| may_ask && urgency > self.asked);
        if news.is_some() {
            (self.asked, self.need) = (urgency, micros);
        }
        (draw, news)
    }

    pub(super) fn covers(&self, micros: i64, now_ms: i64) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.covers(micros, now_ms))
    }

    /// Why Redis lately refused a hold, if it did and the last is used up.
    pub(super) fn refused(&self, now_ms: i64) -> Option<Reason> {
        let stands = |refusal: &&Refusal| now_ms < refusal.until_ms && !self.covers(self.need, now_ms);
        self.refusal.as_ref().filter(stands).map(|refusal| refusal.reason)
    }

    /// `None` if no hold is wanted.
    pub(super) fn demand(&self, now_ms: i64) -> Option<Demand> {
        self.asked?;
        let limit = (self.need * i64::from(MAX_BIDS_PER_HOLD)).min(MAX_MICROS_PER_HOLD);
        let (drawn, in_ms) = self.hold.as_ref().map_or(self.last_use, |hold| hold.usage(now_ms));
        let least = (FIRST_BIDS * self.need).max(4 * self.waiting_micros).min(limit);
        Some(Demand {
            need: self.need,
            waiting: self.waiting_micros.min(limit),
            // The next hold is fetched when half of this one is drawn, and traffic varies.
            per_second: 5 * drawn * 1000 / 2 / in_ms.max(1),
            least,
            // A burst is not yet a rate.
            most: (drawn * GROWTH).clamp(least, limit),
        })
    }

    /// Whether the hold has nothing for the bid that is asking, so that what is left of it should go back first.
    pub(super) fn is_used_up(&self, now_ms: i64) -> bool {
        self.hold.as_ref().is_some_and(|hold| !hold.covers(self.need, now_ms))
    }

    /// Ends drawing on the hold.
    pub(super) fn close(&mut self, now_ms: i64) -> Option<Hold> {
        let hold = self.hold.take()?;
        self.last_use = hold.usage(now_ms);
        if hold.drawn < hold.grant.amount {
            self.forget_refusal(Some(Reason::BudgetSpent));
        }
        Some(hold)
    }

    /// Puts in a hold whose life began at `start_ms`. The earlier one must have been closed.
    pub(super) fn fill(&mut self, number: u64, grant: Grant, start_ms: i64) {
        (self.hold, self.refusal) = (Some(Hold { number, grant, start_ms, drawn: 0, bids: 0, tallied: 0 }), None);
    }

    /// Turns bids of `need` or more away for a while. If they keep coming, Redis is asked again meanwhile.
    pub(super) fn refuse(&mut self, reason: Reason, need: i64, now_ms: i64, for_ms: i64) {
        let from_price = if reason == Reason::BudgetSpent { need } else { 0 };
        self.refusal =
            Some(Refusal { reason, from_price, ask_again_ms: now_ms + for_ms / 3, until_ms: now_ms + for_ms });
    }

    /// Forgets a refusal for this reason, or for any.
    pub(super) fn forget_refusal(&mut self, reason: Option<Reason>) {
        self.refusal.take_if(|refusal| reason.is_none_or(|reason| reason == refusal.reason));
    }

    /// Ends the asking. Dropping what this returns wakes the bids that waited.
    pub(super) fn answered(&mut self) -> impl Sized + use<> {
        (self.asked, self.waiting_micros) = (None, 0);
        std::mem::take(&mut self.waiters)
    }
}

impl Hold {
    fn covers(&self, micros: i64, now_ms: i64) -> bool {
        self.drawn + micros <= self.grant.amount && now_ms < self.end_ms() && self.bids < MAX_BIDS_PER_HOLD
    }

    fn end_ms(&self) -> i64 {
        self.start_ms + self.grant.life
    }

    fn draw(&mut self, micros: i64) -> Ticket {
        let bid = BidId { due_s: (self.grant.due / 1000) as u32, hold: self.number, index: self.bids };
        (self.drawn, self.bids) = (self.drawn + micros, self.bids + 1);
        Ticket { bid, day: self.grant.day }
    }

    /// The next hold is fetched when half of this one is drawn, or three quarters of its life are over.
    fn renewal(&self, now_ms: i64) -> Option<Urgency> {
        let age_ms = now_ms - self.start_ms;
        let is_half_drawn = self.drawn * 2 >= self.grant.amount || self.bids >= MAX_BIDS_PER_HOLD / 2;
        let left_ms = match is_half_drawn {
            true => age_ms.min(self.grant.life - age_ms),
            false if age_ms * 4 >= self.grant.life * 3 => self.grant.life - age_ms,
            false => return None,
        };
        Some(if left_ms < HURRY_MS { Urgency::Now } else { Urgency::NextRound })
    }

    fn usage(&self, now_ms: i64) -> (i64, i64) {
        (self.drawn, now_ms - self.start_ms)
    }

    /// The day, and the bids since this was last called.
    pub(super) fn tally(&mut self) -> (i32, u16) {
        (self.grant.day, self.bids - std::mem::replace(&mut self.tallied, self.bids))
    }

    /// The hold as it is stated once closed.
    pub(super) fn drawn(&self, campaign: &str) -> Stated {
        Stated::new(self.number, campaign, Grant { amount: self.drawn, ..self.grant })
    }
}
