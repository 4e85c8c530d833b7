//! One request's reservations under its user's caps.
//!
//! When a capped campaign is about to bid, the rest of the search is played through in advance, and one call reserves
//! for all the capped bids that it would make. A refusal comes with all of the user's counts, so the next call asks only
//! for what has room. What no bid has used is given back at the end.

use std::time::{Duration, Instant};

use super::caps::{Caps, Counts, MAX_ENTRIES, Refusals, ReservationId, Wish};
use super::record::Record;
use crate::bidder::auction::{Auction, Candidate, Reason, Search, Step};
use crate::bidder::budget::UnixMs;
use crate::bidder::campaigns::Campaign;
use crate::engine::runtime::random;

/// Two calls are enough, unless other requests for the user come between, or a planned bid is not made.
const MAX_CALLS: u32 = 8;
const MAX_WISHES_PER_CALL: usize = 512;
/// A window starts with its bid, which is yet to be made.
const TIME_TO_BID: Duration = Duration::from_secs(1);
/// Enough that two of one user's reservations do not get the same id, and short in a token.
const ID_BITS: u32 = 48;

#[derive(Clone, Copy)]
struct Reservation<'a> {
    id: ReservationId,
    campaign: &'a Campaign,
    window_s: u32,
    is_used: bool,
}

impl Reservation<'_> {
    fn is_spare_for(&self, campaign: &Campaign, window_s: u32) -> bool {
        !self.is_used && self.campaign.index() == campaign.index() && self.window_s == window_s
    }
}

fn has_spare(reservations: &[Reservation], campaign: &Campaign) -> bool {
    reservations.iter().any(|own| !own.is_used && own.campaign.index() == campaign.index())
}

pub(in crate::bidder) struct Reservations<'a> {
    caps: &'a Caps,
    auction: &'a Auction<'a>,
    /// Those that Redis has granted, or may have.
    own: Vec<Reservation<'a>>,
    /// What else counts against the user, as far as is known: from bidloop 0.1, and in Redis's last refusal.
    old: Counts,
    others: Counts,
    calls: u32,
    /// Why no further reservation can be had.
    obstacle: Option<Reason>,
}

impl<'a> Reservations<'a> {
    pub fn new(caps: &'a Caps, auction: &'a Auction<'a>) -> Self {
        Self {
            caps,
            auction,
            own: Vec::new(),
            old: Counts::default(),
            others: Counts::default(),
            calls: 0,
            obstacle: None,
        }
    }

    pub fn note_record(&mut self, record: &Record, now: UnixMs) {
        self.old = record.old_impressions(now);
    }

    /// Whether the campaign's bids need reservations. They do not if it has no cap, or bids uncapped without an id.
    #[inline]
    pub fn are_needed_by(&self, campaign: &Campaign) -> bool {
        campaign.cap().is_some() && self.auction.user_id_for_caps().is_some()
    }

    /// Fails if it is known, without asking Redis, that the campaign can have no reservation.
    #[inline]
    pub fn check(&self, campaign: &Campaign, window_s: u32) -> Result<(), Reason> {
        if !self.are_needed_by(campaign) || self.spare(campaign, window_s).is_some() {
            return Ok(());
        }
        Reason::CapReached.unless(self.has_room(campaign))?;
        self.obstacle.map_or(Ok(()), Err)
    }

    /// Whether it is known that the user can be shown no more of the campaign.
    pub fn is_capped_out(&self, campaign: &Campaign) -> bool {
        self.are_needed_by(campaign) && !self.has_room(campaign) && !has_spare(&self.own, campaign)
    }

    /// A reservation that is in hand, and that no bid has used.
    pub fn spare(&self, campaign: &Campaign, window_s: u32) -> Option<ReservationId> {
        self.own.iter().find(|own| own.is_spare_for(campaign, window_s)).map(|own| own.id)
    }

    /// Notes that a bid carries the reservation.
    pub fn mark_used(&mut self, id: ReservationId) {
        if let Some(reservation) = self.own.iter_mut().find(|own| own.id == id) {
            reservation.is_used = true;
        }
    }

    /// Reserves for the candidate that `search` has just offered, and for the capped bids that are likely to follow.
    /// `window_of` gives the window of a candidate's bid, or `None` if it is known that there will be no such bid.
    pub async fn reserve(
        &mut self,
        search: &Search<'a>,
        candidate: &Candidate<'a>,
        window_of: impl Fn(&Candidate) -> Option<u32>,
        now: UnixMs,
        deadline: Instant,
    ) {
        let Some(user) = self.auction.user_id_for_caps() else { return };
        let granted = self.own.len();
        self.plan(search.clone(), *candidate, window_of);
        if self.own.len() == granted {
            return;
        }
        let wishes = self.own[granted..].iter().map(|own| Wish {
            id: own.id,
            campaign: own.campaign.id(),
            limit: self.limit(own.campaign),
            lifetime: TIME_TO_BID + Duration::from_secs(own.window_s.into()),
        });
        let outcome = self.caps.reserve(user, wishes, now, deadline).await;
        self.calls += 1;
        if self.calls == MAX_CALLS {
            self.obstacle = Some(Reason::UserUnavailable);
        }
        match outcome {
            Ok(None) => {}
            Ok(Some(refusals)) => self.note_refusals(&refusals),
            Err(error) => {
                if error.may_have_run() {
                    self.give_back(&self.own[granted..]);
                }
                self.own.truncate(granted);
                self.obstacle = Some(Reason::UserUnavailable);
            }
        }
    }

    /// Adds to `own` what the rest of the search would need, starting with `first`.
    fn plan(&mut self, mut search: Search<'a>, first: Candidate<'a>, window_of: impl Fn(&Candidate) -> Option<u32>) {
        let mut unclaimed = self.own.clone();
        let most = self.own.len() + MAX_WISHES_PER_CALL;
        let mut step = Step::Offer(first);
        while let Step::Offer(candidate) = step
            && self.own.len() < most
        {
            let campaign = candidate.campaign();
            let is_full = campaign.cap().is_some() && !self.has_room(campaign);
            if is_full && !has_spare(&unclaimed, campaign) {
                search.rule_out(campaign);
            } else if let Some(window_s) = window_of(&candidate) {
                if let Some(spare) = unclaimed.iter_mut().find(|own| own.is_spare_for(campaign, window_s)) {
                    spare.is_used = true;
                } else if campaign.cap().is_some() && !is_full {
                    let id = (random() >> (64 - ID_BITS)) as ReservationId;
                    self.own.push(Reservation { id, campaign, window_s, is_used: false });
                }
                search.accept(&candidate);
            }
            step = search.step();
        }
    }

    fn note_refusals(&mut self, refusals: &Refusals) {
        self.own.retain(|own| !refusals.refused.contains(&own.id));
        self.others = Counts::default();
        for entry in &refusals.entries {
            if !self.own.iter().any(|own| Some(own.id) == entry.reservation) {
                self.others.add(&entry.campaign);
            }
        }
        if refusals.entries.len() >= MAX_ENTRIES {
            self.obstacle = Some(Reason::CapReached);
        }
    }

    /// How many entries the campaign may have in the user's sorted set.
    fn limit(&self, campaign: &Campaign) -> u32 {
        campaign.cap().map_or(u32::MAX, |cap| cap.impressions).saturating_sub(self.old.of(campaign.id()))
    }

    fn has_room(&self, campaign: &Campaign) -> bool {
        let own = self.own.iter().filter(|own| own.campaign.index() == campaign.index()).count();
        self.others.of(campaign.id()) + (own as u32) < self.limit(campaign)
    }

    fn give_back(&self, reservations: &[Reservation]) {
        if let Some(user) = self.auction.user_id_for_caps() {
            self.caps.give_back(user, reservations.iter().map(|own| (own.id, own.campaign.id())));
        }
    }
}

impl Drop for Reservations<'_> {
    fn drop(&mut self) {
        // A test bid is never shown.
        self.own.retain(|own| !own.is_used || self.auction.request().is_test());
        if !self.own.is_empty() {
            self.give_back(&self.own);
        }
    }
}
