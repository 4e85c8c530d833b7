//! An instance's side of a round: it asks for leases, puts them into allowances, and gives back what was not drawn.
//!
//! Only the ledger's thread has one.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::allowance::{Allowance, OpenLease, Ticket};
use super::lease::{BidId, LeaseId, MAX_TMAX, Terms};
use super::plan::{Plan, Refusal};
use super::round::{Ask, Outcome, Round, Usage};
use super::units::{Moment, Nanos};
use crate::bidder::auction::Reason;

/// An allowance that wants a lease with these terms.
#[derive(Clone)]
pub struct Wanted {
    pub allowance: Arc<Allowance>,
    pub terms: Terms,
    /// What the waiting bid would turn to next, each with its price. They are asked about in the same round, so that
    /// a run of spent campaigns does not cost a round each.
    pub runners_up: Vec<(Wanted, Nanos)>,
}

impl Wanted {
    pub fn new(allowance: &Arc<Allowance>, terms: Terms) -> Self {
        Self { allowance: allowance.clone(), terms, runners_up: Vec::new() }
    }
}

pub struct Leaseholder {
    next_lease: LeaseId,
    /// The leases that may still be open, by when they expire.
    open: BTreeMap<(Instant, LeaseId), Wanted>,
    /// What the next round is to say of leases that are closed.
    closed: Vec<Usage>,
    /// The allowance behind each ask of the round under way.
    asking: Vec<Wanted>,
    /// Every allowance that has asked, by campaign.
    known: BTreeMap<String, Arc<Allowance>>,
}

impl Leaseholder {
    /// Leases are numbered from `first_lease`, which must be far from the numbers of any other process.
    pub fn new(first_lease: LeaseId) -> Self {
        Self { next_lease: first_lease, open: BTreeMap::new(), closed: vec![], asking: vec![], known: BTreeMap::new() }
    }

    /// Starts a round with its asks and usages. `plan_of` gives `None` for a campaign that may not bid.
    pub fn begin(&mut self, wanted: Vec<Wanted>, plan_of: impl Fn(&str) -> Option<Plan>, now: Instant) -> Round {
        self.close_expired(now);
        let mut asks = Vec::new();
        // A bid that grew urgent has listed its allowance twice.
        let mut seen = BTreeSet::new();
        let mut is_new = |wanted: &Wanted| seen.insert((Arc::as_ptr(&wanted.allowance), wanted.terms));
        for mut first in wanted {
            let runners_up = take(&mut first.runners_up);
            if !is_new(&first) {
                continue;
            }
            let mut choices = Vec::from_iter(self.ask(first, &plan_of, now));
            for (next, price) in runners_up {
                if next.allowance.prepare(next.terms, price, now).is_some() && is_new(&next) {
                    let is_runner_up = !choices.is_empty();
                    choices.extend(self.ask(next, &plan_of, now).map(|ask| Ask { is_runner_up, ..ask }));
                }
            }
            asks.append(&mut choices);
        }
        Round { asks, usages: take(&mut self.closed), ..Round::default() }
    }

    fn ask(&mut self, wanted: Wanted, plan_of: impl Fn(&str) -> Option<Plan>, now: Instant) -> Option<Ask> {
        let campaign = wanted.allowance.campaign.clone();
        let plan = plan_of(&campaign);
        self.known.insert(campaign.clone(), wanted.allowance.clone());
        let mut supplies = wanted.allowance.lock();
        let supply = supplies.of(wanted.terms);
        let Some(plan) = plan else {
            // For a request that began before the campaign was paused or removed.
            supply.answer(Some(Refusal { reason: Reason::Paused, retry_in: Duration::ZERO }), Nanos::ZERO, now);
            return None;
        };
        if supply.is_used_up(now) {
            self.note_closed(supply.close(now), now);
        }
        let demand = supply.demand(now)?;
        drop(supplies);
        let ask = Ask { lease: self.next_lease, campaign, plan, terms: wanted.terms, demand, is_runner_up: false };
        self.next_lease.0 = self.next_lease.0.wrapping_add(1);
        self.asking.push(wanted);
        Some(ask)
    }

    /// Ends a round that is committed. A lease's life counts from when the round `began`, so that it ends here no later
    /// than the ledger expects.
    pub fn finish(&mut self, round: &Round, outcome: &Outcome, began: Moment, now: Instant) {
        for allowance in outcome.freed.iter().filter_map(|campaign| self.known.get(campaign)) {
            for supply in &mut allowance.lock().by_terms {
                supply.note_money_returned();
            }
        }
        for ((wanted, ask), answer) in take(&mut self.asking).into_iter().zip(&round.asks).zip(&outcome.answers) {
            let mut supplies = wanted.allowance.lock();
            let supply = supplies.of(wanted.terms);
            supply.answer(answer.and_then(Result::err), ask.demand.price, now);
            let Some(Ok(grant)) = answer else { continue };
            self.note_closed(supply.close(now), now);
            let expires = began.steady + grant.life;
            let due = began.unix + (grant.life + MAX_TMAX + Duration::from_secs(ask.terms.window_s.into()));
            let bid = BidId { due_s: (due.0 / 1000) as u32, lease: ask.lease, index: 0 };
            supply.lease = Some(OpenLease {
                next: Ticket { bid, day: ask.plan.day },
                amount: grant.amount,
                drawn: Nanos::ZERO,
                opened: now,
                renews: now + (expires - now) * 3 / 4,
                expires,
                last_deadline: now,
            });
            drop(supplies);
            self.open.insert((expires, ask.lease), wanted);
        }
    }

    /// Ends a round that may not have been committed. Its asks may have been granted all the same, so they are closed.
    pub fn abandon(&mut self, round: &Round, now: Instant) {
        self.closed.extend(round.usages.iter().filter(|usage| usage.ends_in.is_some()));
        for (wanted, ask) in take(&mut self.asking).into_iter().zip(&round.asks) {
            wanted.allowance.lock().of(wanted.terms).answer(None, ask.demand.price, now);
            self.closed.push(Usage { lease: ask.lease, bids: 0, drawn: Nanos::ZERO, ends_in: Some(Duration::ZERO) });
        }
    }

    /// Closes the leases of the campaigns that have changed, and forgets why any were refused.
    pub fn reset(&mut self, has_changed: impl Fn(&str) -> bool, now: Instant) {
        for allowance in Vec::from_iter(self.known.values().cloned()) {
            let has_changed = has_changed(&allowance.campaign);
            for supply in &mut allowance.lock().by_terms {
                if has_changed {
                    self.note_closed(supply.close(now), now);
                }
                supply.forget_refusal();
            }
        }
    }

    /// How far the open leases have been drawn on, so that a report can count their bids.
    pub fn open_usages(&self) -> Vec<Usage> {
        let mut usages = Vec::new();
        for allowance in self.known.values() {
            let supplies = allowance.lock();
            usages.extend(supplies.by_terms.iter().filter_map(|supply| Some(usage(&supply.lease?, None))));
        }
        usages
    }

    pub fn has_open_leases(&self) -> bool {
        !self.open.is_empty()
    }

    fn close_expired(&mut self, now: Instant) {
        while let Some(first) = self.open.first_entry().filter(|first| first.key().0 <= now) {
            let ((_, id), wanted) = first.remove_entry();
            let mut supplies = wanted.allowance.lock();
            let supply = supplies.of(wanted.terms);
            if supply.lease.is_some_and(|lease| lease.id() == id) {
                self.note_closed(supply.close(now), now);
            }
        }
    }

    fn note_closed(&mut self, lease: Option<OpenLease>, now: Instant) {
        self.closed.extend(lease.map(|lease| usage(&lease, Some(lease.last_deadline - now))));
    }
}

fn usage(lease: &OpenLease, ends_in: Option<Duration>) -> Usage {
    Usage { lease: lease.id(), bids: lease.next.bid.index, drawn: lease.drawn, ends_in }
}
