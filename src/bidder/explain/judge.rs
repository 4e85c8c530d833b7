//! Tries a request as `/bid` would: the auction's own rules, then pauses, caps, money and the pricing function.

use std::collections::HashMap;
use std::time::Instant;

use crate::bidder::auction::{Auction, Candidate, Reason, Step, Verdict};
use crate::bidder::budget::UnixMs;
use crate::bidder::campaigns::Campaign;
use crate::bidder::ledger::Snapshot;
use crate::bidder::manage::REDIS_TIMEOUT;
use crate::bidder::users::{Record, Seen};
use crate::bidder::{Bidder, Error, User, terms};
use crate::engine::{before, block_on};

const CAMPAIGNS_PER_READ: usize = 256;

/// Serves one call, for however many requests. It reads each campaign's money once.
pub struct Judge<'j> {
    bidder: &'j Bidder,
    snapshot: &'j Snapshot,
    /// What the ledger has against each campaign that it was asked about, by index.
    refusals: HashMap<usize, Option<Reason>>,
    /// False if nothing depends on users, or once a look-up has failed.
    looks_up_users: bool,
}

/// How one campaign fares in one market.
pub struct Ruling {
    /// The impression's position in the request.
    pub imp: usize,
    pub on_deals: bool,
    /// Whether it bids, or what stops it.
    pub outcome: Result<(), Reason>,
    /// The index of the campaign that outbids it.
    pub rival: Option<usize>,
}

/// What Redis has of a request's user.
#[derive(Default)]
pub struct Known {
    record: Option<Record>,
    seen: Seen,
}

/// A request whose search has been made.
pub struct Trial<'a> {
    auction: &'a Auction<'a>,
    user: User<'a>,
    seen: &'a Seen,
    /// The bids that the request would get.
    pub bids: Vec<Candidate<'a>>,
}

impl<'j> Judge<'j> {
    /// `campaigns` are those that it will be asked to rule on.
    pub fn new(bidder: &'j Bidder, snapshot: &'j Snapshot, campaigns: &[&Campaign]) -> Self {
        let looks_up_users = bidder.0.config.pricing.is_some() || !snapshot.book.index.needs_user.is_empty();
        let mut judge = Self { bidder, snapshot, refusals: HashMap::new(), looks_up_users };
        judge.read_refusals(campaigns.iter().copied());
        judge
    }

    /// All three steps for one campaign. Most requests stop it before the user or the other campaigns matter.
    pub fn rule_on_one(&mut self, auction: &mut Auction, campaign: &Campaign) -> Vec<Ruling> {
        let rule_without_user = |verdict: Verdict| {
            let reason = verdict.outcome.err().filter(|reason| *reason < Reason::Privacy)?;
            Some(Ruling { imp: verdict.position, on_deals: verdict.on_deals, outcome: Err(reason), rival: None })
        };
        if let Some(rulings) = auction.explain(campaign).map(rule_without_user).collect() {
            return rulings;
        }
        let known = self.look_up_user(auction);
        let trial = self.search(auction, &known);
        self.rule(&trial, campaign)
    }

    /// The first step. It gives the auction the user's segments.
    pub fn look_up_user(&mut self, auction: &mut Auction) -> Known {
        let Some(id) = auction.user_id().filter(|_| self.looks_up_users) else { return Known::default() };
        let now = self.bidder.0.ledger.now().unix;
        let Ok(known) = block_on(self.read_user(id, auction.user_id_for_caps(), now)) else {
            self.looks_up_users = false;
            return Known::default();
        };
        auction.set_segment_names(User::new(None, known.record.as_ref(), now).segment_names());
        known
    }

    async fn read_user(&self, id: &str, id_for_caps: Option<&str>, now: UnixMs) -> Result<Known, Error> {
        let users = &self.bidder.0.users;
        let deadline = Instant::now() + REDIS_TIMEOUT;
        let record = users.look_up(id, deadline).await?;
        let seen = match id_for_caps {
            Some(id) => users.seen(id, &record, now, deadline).await?,
            None => Seen::default(),
        };
        Ok(Known { record: Some(record), seen })
    }

    /// The second step. It finds the bids.
    pub fn search<'a>(&mut self, auction: &'a Auction<'a>, known: &'a Known) -> Trial<'a> {
        let user = User::in_auction(auction, known.record.as_ref(), self.bidder.0.ledger.now().unix);
        let mut trial = Trial { auction, user, seen: &known.seen, bids: Vec::new() };
        let mut search = auction.search();
        loop {
            let candidate = match search.step() {
                Step::Offer(candidate) => candidate,
                // The look-up has been tried already.
                Step::NeedsUser => continue,
                Step::End => return trial,
            };
            let index = candidate.campaign().index();
            if !self.refusals.contains_key(&index) {
                self.read_refusals(self.snapshot.book.campaigns()[index..].iter().take(CAMPAIGNS_PER_READ));
            }
            if let Ok(bid) = self.weigh(&trial, candidate) {
                search.accept(&bid);
                trial.bids.push(bid);
            }
        }
    }

    /// The third step. It gives a ruling for each market.
    pub fn rule<'a>(&self, trial: &Trial<'a>, campaign: &'a Campaign) -> Vec<Ruling> {
        let is_own = |bid: &&Candidate| bid.campaign().index() == campaign.index();
        let mut rulings = Vec::new();
        for verdict in trial.auction.explain(campaign) {
            let bids_here = || trial.bids.iter().filter(|bid| is_in_market(bid, &verdict));
            let mut ruling = Ruling { imp: verdict.position, on_deals: verdict.on_deals, outcome: Ok(()), rival: None };
            if !bids_here().any(|bid| is_own(&bid)) {
                ruling.outcome = verdict.outcome.and_then(|it| self.weigh(trial, it)).and(Err(Reason::Outbid));
            }
            if ruling.outcome == Err(Reason::Outbid) {
                // A market has no bid if earlier ones have made all that the exchange takes.
                let rival = bids_here().chain(&trial.bids).find(|bid| !is_own(bid));
                ruling.rival = rival.map(|bid| bid.campaign().index());
            }
            rulings.push(ruling);
        }
        rulings
    }

    fn read_refusals<'a>(&mut self, campaigns: impl Iterator<Item = &'a Campaign>) {
        let unread = Vec::from_iter(campaigns.filter(|campaign| !self.refusals.contains_key(&campaign.index())));
        if unread.is_empty() {
            return;
        }
        let known = self.bidder.standings(&unread);
        for (position, campaign) in unread.iter().enumerate() {
            let refusal = match &known {
                Ok((standings, _)) => standings[position].refusal,
                Err(_) => Some(Reason::LedgerUnavailable),
            };
            self.refusals.insert(campaign.index(), refusal);
        }
    }

    /// What a bid must pass after the auction's rules.
    fn weigh<'a>(&self, trial: &Trial, candidate: Candidate<'a>) -> Result<Candidate<'a>, Reason> {
        let parts = &*self.bidder.0;
        let campaign = candidate.campaign();
        let now = parts.ledger.now();
        Reason::Paused.unless(!self.snapshot.is_paused(campaign))?;
        // The ledger counts what this instance has in hand as gone.
        let mut is_in_hand = false;
        for (name, route) in &parts.routes {
            let exchange = self.snapshot.book.exchange(name);
            let terms = terms::of(&candidate, exchange, *route, parts.config.window_s(), now.unix)?;
            let outlook = self.snapshot.allowance(campaign).outlook(terms, candidate.cost_nanos().into(), now.steady);
            is_in_hand |= outlook == Some(Ok(())) && parts.ledger.is_fresh(now.steady);
        }
        Reason::CapReached.unless(trial.seen.has_room(campaign))?;
        self.refusals[&campaign.index()].filter(|_| !is_in_hand).map_or(Ok(()), Err)?;
        let Some(pricing) = &parts.config.pricing else { return Ok(candidate) };
        let price = block_on(before(Instant::now() + REDIS_TIMEOUT, pricing.boxed_price(&candidate, &trial.user)));
        price.ok_or(Reason::Late)?.and_then(|micros| candidate.at_price(micros)).ok_or(Reason::PricedOut)
    }
}

fn is_in_market(bid: &Candidate, verdict: &Verdict) -> bool {
    std::ptr::addr_eq(bid.imp(), verdict.imp) && bid.deal_id().is_some() == verdict.on_deals
}

/// The market in which a campaign came closest to bidding. To be outbid, it must have passed every rule.
pub fn closest(rulings: &[Ruling]) -> Option<&Ruling> {
    let closeness =
        |ruling: &&Ruling| (ruling.outcome.is_ok(), ruling.outcome == Err(Reason::Outbid), ruling.outcome.err());
    rulings.iter().rev().max_by_key(closeness)
}
