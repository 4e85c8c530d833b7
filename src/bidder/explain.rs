//! `bidder/explain`: the auction's own verdict on each campaign, then caps and budgets. It moves no money.

use std::collections::HashMap;
use std::time::Instant;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::auction::{Auction, Candidate, Market, Reason};
use super::campaigns::Campaign;
use super::ledger::Snapshot;
use super::manage::REDIS_TIMEOUT;
use super::openrtb::Request;
use super::openrtb::gzip::MAX_INFLATED_BYTES;
use super::users::Record;
use super::{Bidder, Error, Page, User, terms};
use crate::engine::{before, block_on};

/// Campaigns times markets.
const MAX_VERDICTS: usize = 100_000;
/// Each verdict repeats its impression's id, which the request chooses.
const MAX_REPEATED_ID_BYTES: usize = 8 << 20;
const CANDIDATES_PER_READ: usize = 64;

/// Each campaign is kept as its JSON, which takes a tenth of the memory of a tree.
#[derive(Serialize)]
struct Explanation {
    bids: Vec<Value>,
    campaigns: Vec<Box<RawValue>>,
    count: usize,
    next: Option<usize>,
}

/// What the ledger has against each campaign that it was asked about, by index. None is read twice.
type Refusals = HashMap<usize, Option<Reason>>;

impl Bidder {
    /// Says which campaign would bid in each market of a request, and what stops each of a page of campaigns.
    /// It blocks.
    pub fn explain(&self, request: &[u8], page: &Page) -> Result<impl Serialize + use<>, Error> {
        if request.len() > MAX_INFLATED_BYTES {
            return Err(Error::Invalid(format!("a bid request may have {MAX_INFLATED_BYTES} bytes, here as at /bid")));
        }
        let request = Request::parse(request).map_err(|fault| Error::Invalid(fault.to_string()))?;
        let snapshot = self.0.ledger.current_snapshot(false);
        let (campaigns, count, next) = page.of(&snapshot.book)?;
        let now_ms = self.0.ledger.now().unix.0;
        let mut auction = Auction::new(&snapshot.book, &request, &self.0.config.notice_base, now_ms);
        if campaigns.len() * auction.markets().count() > MAX_VERDICTS {
            return Err(Error::Invalid(format!("that is over {MAX_VERDICTS} verdicts; lower `limit`")));
        }
        let id_bytes: usize = auction.markets().map(|market| market.imp().id().len()).sum();
        if campaigns.len() * id_bytes > MAX_REPEATED_ID_BYTES {
            return Err(Error::Invalid("the impressions' ids are too long to repeat so often; lower `limit`".into()));
        }
        let record =
            auction.user_id().and_then(|id| self.0.users.look_up(id, Instant::now() + REDIS_TIMEOUT).wait().ok());
        if let Some([segments, _]) = record.as_ref().map(Record::fields) {
            auction.set_segments(segments);
        }
        let user = User::in_auction(&auction, record.as_ref());

        let mut refusals = Refusals::new();
        self.read_refusals(campaigns.iter().copied(), &mut refusals);
        let mut winners = Vec::new();
        for market in auction.markets() {
            winners.push(self.first_to_bid(&snapshot, market, &user, &mut refusals));
        }

        let mut explained = Vec::new();
        for campaign in campaigns {
            let mut verdicts = Vec::new();
            for (verdict, winner) in auction.explain(campaign).zip(&winners) {
                let comes_first = winner.is_some_and(|winner| winner.campaign().index() == campaign.index());
                let outcome = if comes_first {
                    Ok(true)
                } else {
                    let refusal = refusals[&campaign.index()];
                    verdict
                        .outcome
                        .and_then(|candidate| self.weigh(&snapshot, candidate, &user, refusal))
                        .map(|_| false)
                };
                verdicts.push((verdict.imp.id(), verdict.on_deals, outcome));
            }
            explained.push(to_raw_value(&describe(campaign, verdicts))?);
        }
        let bids = winners.iter().flatten().map(|bid| {
            json!({
                "imp": bid.imp().id(), "campaign": bid.campaign().id(), "creative": bid.creative().id(),
                "deal": bid.deal_id(), "cpm_micros": bid.price_micros(),
            })
        });
        Ok(Explanation { bids: bids.collect(), campaigns: explained, count, next })
    }

    fn read_refusals<'a>(&self, campaigns: impl Iterator<Item = &'a Campaign>, refusals: &mut Refusals) {
        let unread: Vec<&Campaign> = campaigns.filter(|campaign| !refusals.contains_key(&campaign.index())).collect();
        if unread.is_empty() {
            return;
        }
        let known = self.standings(&unread);
        for (position, campaign) in unread.iter().enumerate() {
            let refusal = match &known {
                Ok((standings, _)) => standings[position].refusal,
                Err(_) => Some(Reason::LedgerUnavailable),
            };
            refusals.insert(campaign.index(), refusal);
        }
    }

    fn first_to_bid<'a>(
        &self,
        snapshot: &Snapshot,
        mut market: Market<'a>,
        user: &User,
        refusals: &mut Refusals,
    ) -> Option<Candidate<'a>> {
        loop {
            let candidates = Vec::from_iter(market.by_ref().take(CANDIDATES_PER_READ));
            self.read_refusals(candidates.iter().map(Candidate::campaign), refusals);
            for candidate in &candidates {
                if let Ok(winner) = self.weigh(snapshot, *candidate, user, refusals[&candidate.campaign().index()]) {
                    return Some(winner);
                }
            }
            if candidates.len() < CANDIDATES_PER_READ {
                return None;
            }
        }
    }

    /// What a bid must pass after the auction's rules.
    fn weigh<'a>(
        &self,
        snapshot: &Snapshot,
        candidate: Candidate<'a>,
        user: &User,
        refusal: Option<Reason>,
    ) -> Result<Candidate<'a>, Reason> {
        let campaign = candidate.campaign();
        let now = self.0.ledger.now();
        Reason::Paused.unless(!snapshot.is_paused(campaign))?;
        // The ledger counts what this instance has in hand as gone.
        let mut is_in_hand = false;
        for (name, route) in &self.0.routes {
            let terms =
                terms::of(&candidate, snapshot.book.exchange(name), *route, self.0.config.window_s(), now.unix)?;
            let outlook = snapshot.allowance(campaign).outlook(terms, candidate.cost_nanos().into(), now.steady);
            is_in_hand |= outlook == Some(Ok(())) && self.0.ledger.is_fresh(now.steady);
        }
        Reason::CapReached.unless(user.has_room(campaign, 0, now.unix.0))?;
        refusal.filter(|_| !is_in_hand).map_or(Ok(()), Err)?;
        let Some(pricing) = &self.0.config.pricing else { return Ok(candidate) };
        let price = block_on(before(Instant::now() + REDIS_TIMEOUT, pricing.boxed_price(&candidate, user)));
        price.ok_or(Reason::Late)?.and_then(|micros| candidate.at_price(micros)).ok_or(Reason::PricedOut)
    }
}

/// Each verdict is an impression, whether the market is its deals, and whether the campaign comes first there.
fn describe(campaign: &Campaign, verdicts: Vec<(&str, bool, Result<bool, Reason>)>) -> Value {
    let verdict = |outcome: Result<bool, Reason>| match outcome {
        Ok(true) => json!({"bids": true, "reason": null, "meaning": null}),
        Ok(false) => json!({"bids": false, "reason": "outbid", "meaning": "Another of our campaigns comes first."}),
        Err(reason) => json!({"bids": false, "reason": reason.name(), "meaning": reason.meaning()}),
    };
    let closest = verdicts.iter().map(|(.., outcome)| *outcome).max_by_key(|outcome| (outcome.ok(), outcome.err()));
    let mut described = verdict(closest.unwrap_or(Err(Reason::NoCampaigns)));
    described["id"] = campaign.id().into();
    described["markets"] = Value::from_iter(verdicts.into_iter().map(|(imp, on_deals, outcome)| {
        let mut market = verdict(outcome);
        market["imp"] = imp.into();
        market["market"] = if on_deals { "deals" } else { "open" }.into();
        market
    }));
    described
}
