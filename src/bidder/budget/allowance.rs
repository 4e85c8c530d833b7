//! The money that one instance may bid for one campaign without asking anybody.
//!
//! Business threads draw on an allowance and the ledger's thread fills it, under a lock that is the campaign's own and
//! is held for a few additions. That draw is the only write that a bid shares with other threads.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::lease::{BidId, LeaseId, Terms};
use super::plan::Refusal;
use super::round::Demand;
use super::units::Nanos;
use crate::bidder::auction::Reason;
use crate::sys::lock;

/// The ledger keeps a bit for each bid of a lease.
const MAX_BIDS_PER_LEASE: u16 = 32_768;
/// How many bids a campaign first asks for.
const FIRST_BIDS: i128 = 16;
/// The most that a lease may be of what was drawn on the one before.
const MAX_GROWTH: i128 = 64;
/// A lease that would run out sooner than this cannot wait for the next regular round.
const HURRY: Duration = Duration::from_millis(600);
/// For how long after its time a refusal still turns bids away, while the ledger is asked again in the background.
const GRACE: Duration = Duration::from_secs(1);

/// Money that has been set aside for one bid.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub bid: BidId,
    /// The day that it is charged to.
    pub day: i64,
}

/// What came of asking for one bid's money.
#[derive(Clone, Copy, Debug)]
pub enum Draw {
    Drawn(Ticket),
    Refused(Reason),
    /// Only the ledger can say. Draw again after the next round.
    Wait,
}

/// How soon a lease is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    NextRound,
    Now,
}

pub struct Allowance {
    pub campaign: String,
    inner: Mutex<Supplies>,
}

#[derive(Default)]
pub(super) struct Supplies {
    /// Since this instance started.
    bids: u64,
    pub(super) by_terms: Vec<Supply>,
}

/// The succession of leases for the bids that have the same terms.
pub(super) struct Supply {
    terms: Terms,
    pub(super) lease: Option<OpenLease>,
    refusal: Option<StandingRefusal>,
    /// Set from when a lease is wanted until the ledger has answered.
    asked: Option<Urgency>,
    /// Of the latest bid to want a lease, and of all that wait for one.
    price: Nanos,
    waiting: Nanos,
    /// How much was drawn on the last lease, and in how long.
    last_drawn: Nanos,
    last_took: Duration,
}

/// A lease that is being drawn on.
#[derive(Clone, Copy)]
pub(super) struct OpenLease {
    /// What the next bid gets. Its index is the count of bids so far.
    pub next: Ticket,
    pub amount: Nanos,
    pub drawn: Nanos,
    pub opened: Instant,
    /// When three quarters of its life are over.
    pub renews: Instant,
    pub expires: Instant,
    /// By when all its bids so far have reached their exchange.
    pub last_deadline: Instant,
}

struct StandingRefusal {
    reason: Reason,
    /// A cheaper bid may still fit.
    from_price: Nanos,
    retry_at: Instant,
}

impl Allowance {
    pub fn new(campaign: &str) -> Self {
        Self { campaign: campaign.into(), inner: Mutex::default() }
    }

    /// Sets `price` aside for a bid that is worthless after `deadline`. If an urgency comes with the answer, the caller
    /// must pass it on to the ledger's thread.
    pub fn draw(&self, terms: Terms, price: Nanos, now: Instant, deadline: Instant) -> (Draw, Option<Urgency>) {
        let mut supplies = self.lock();
        let supply = supplies.of(terms);
        let Some(lease) = supply.lease.as_mut().filter(|lease| lease.covers(price, now)) else {
            return supply.go_without(price, now);
        };
        let ticket = lease.next;
        lease.next.bid.index += 1;
        lease.drawn += price;
        lease.last_deadline = lease.last_deadline.max(deadline);
        let renewal = lease.renewal(now);
        let news = supply.want(renewal, price, now);
        supplies.bids += 1;
        (Draw::Drawn(ticket), news)
    }

    /// Asks for a lease if a draw would not find one, and draws nothing.
    pub fn prepare(&self, terms: Terms, price: Nanos, now: Instant) -> Option<Urgency> {
        let mut supplies = self.lock();
        let supply = supplies.of(terms);
        if supply.covers(price, now) { None } else { supply.go_without(price, now).1 }
    }

    /// What is known without asking the ledger: that a bid would find money, or why it would not.
    pub fn outlook(&self, terms: Terms, price: Nanos, now: Instant) -> Option<Result<(), Reason>> {
        let mut supplies = self.lock();
        let supply = supplies.of(terms);
        if supply.covers(price, now) { Some(Ok(())) } else { supply.refusal(price, now).map(|it| Err(it.reason)) }
    }

    /// How many bids have drawn on it.
    pub fn bids(&self) -> u64 {
        self.lock().bids
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Supplies> {
        lock(&self.inner)
    }
}

impl Supplies {
    pub(super) fn of(&mut self, terms: Terms) -> &mut Supply {
        let position = self.by_terms.iter().position(|supply| supply.terms == terms).unwrap_or_else(|| {
            self.by_terms.push(Supply::new(terms));
            self.by_terms.len() - 1
        });
        &mut self.by_terms[position]
    }
}

impl Supply {
    fn new(terms: Terms) -> Self {
        Self {
            terms,
            lease: None,
            refusal: None,
            asked: None,
            price: Nanos::ZERO,
            waiting: Nanos::ZERO,
            last_drawn: Nanos::ZERO,
            last_took: Duration::ZERO,
        }
    }

    fn covers(&self, price: Nanos, now: Instant) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.covers(price, now))
    }

    fn refusal(&self, price: Nanos, now: Instant) -> Option<&StandingRefusal> {
        self.refusal.as_ref().filter(|refusal| price >= refusal.from_price && now < refusal.retry_at + GRACE)
    }

    /// Answers a bid that the lease does not cover.
    fn go_without(&mut self, price: Nanos, now: Instant) -> (Draw, Option<Urgency>) {
        if let Some(reason) = self.refusal(price, now).map(|refusal| refusal.reason) {
            return (Draw::Refused(reason), self.want(Some(Urgency::NextRound), price, now));
        }
        self.waiting += price;
        (Draw::Wait, self.want(Some(Urgency::Now), price, now))
    }

    /// Notes that a lease is wanted, and gives the urgency back if that is news.
    fn want(&mut self, urgency: Option<Urgency>, price: Nanos, now: Instant) -> Option<Urgency> {
        if urgency <= self.asked || self.refusal(price, now).is_some_and(|refusal| now < refusal.retry_at) {
            return None;
        }
        self.asked = urgency;
        self.price = price;
        urgency
    }

    /// Whether the lease has nothing for the bid that is asking, so that what is left of it should go back first.
    pub(super) fn is_used_up(&self, now: Instant) -> bool {
        !self.covers(self.price, now)
    }

    /// What to ask the ledger for, or `None` if the question is answered or already on its way.
    pub(super) fn demand(&self, now: Instant) -> Option<Demand> {
        self.asked?;
        let drawn = self.lease.map_or(self.last_drawn, |lease| lease.drawn);
        let took = self.lease.map_or(self.last_took, |lease| now - lease.opened);
        let limit = self.price * MAX_BIDS_PER_LEASE.into();
        let least = (self.price * FIRST_BIDS).max(self.waiting * 4).min(limit);
        Some(Demand {
            price: self.price,
            waiting: self.waiting.min(limit),
            // Two and a half times the rate, because the next lease is fetched at half of this one, and traffic varies.
            per_second: Nanos(drawn.0 * 2500 / (took.as_millis() as i128).max(1)),
            least,
            // A burst is not yet a rate.
            most: (drawn * MAX_GROWTH).clamp(least, limit),
        })
    }

    /// Ends drawing on the lease.
    pub(super) fn close(&mut self, now: Instant) -> Option<OpenLease> {
        let lease = self.lease.take()?;
        self.last_drawn = lease.drawn;
        self.last_took = now - lease.opened;
        Some(lease)
    }

    /// Ends the asking.
    pub(super) fn answer(&mut self, refusal: Option<Refusal>, price: Nanos, now: Instant) {
        self.asked = None;
        self.waiting = Nanos::ZERO;
        self.refusal = refusal.map(|Refusal { reason, retry_in }| {
            let from_price = if is_for_want_of_money(reason) { price } else { Nanos::ZERO };
            StandingRefusal { reason, from_price, retry_at: now + retry_in }
        });
    }

    pub(super) fn forget_refusal(&mut self) {
        self.refusal = None;
    }

    pub(super) fn note_money_returned(&mut self) {
        self.refusal.take_if(|refusal| is_for_want_of_money(refusal.reason));
    }
}

fn is_for_want_of_money(reason: Reason) -> bool {
    matches!(reason, Reason::BudgetSpent | Reason::Held)
}

impl OpenLease {
    pub(super) fn id(&self) -> LeaseId {
        self.next.bid.lease
    }

    fn covers(&self, price: Nanos, now: Instant) -> bool {
        self.drawn + price <= self.amount && now < self.expires && self.next.bid.index < MAX_BIDS_PER_LEASE
    }

    /// The next lease is fetched when half of this one is drawn, or most of its life is over.
    fn renewal(&self, now: Instant) -> Option<Urgency> {
        let is_half_drawn = self.drawn + self.drawn >= self.amount || self.next.bid.index >= MAX_BIDS_PER_LEASE / 2;
        if !is_half_drawn && now < self.renews {
            return None;
        }
        let age = now - self.opened;
        let life_left = self.expires - now;
        let lasts = if is_half_drawn { age.min(life_left) } else { life_left };
        Some(if lasts < HURRY { Urgency::Now } else { Urgency::NextRound })
    }
}
