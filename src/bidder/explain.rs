//! `bidder/explain`: the auction's own verdict on each campaign, then caps and budgets. It moves no money.

use std::collections::HashMap;
use std::time::Instant;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::auction::{Auction, Candidate, Reason, Step, Verdict};
use super::budget::UnixMs;
use super::campaigns::Campaign;
use super::ledger::Snapshot;
use super::manage::REDIS_TIMEOUT;
use super::openrtb::Request;
use super::openrtb::gzip::MAX_INFLATED_BYTES;
use super::users::{Record, Seen};
use super::{Bidder, Error, Page, User, exchanges, terms};
use crate::engine::{before, block_on};

/// Campaigns times markets.
const MAX_VERDICTS: usize = 100_000;
/// Each verdict repeats its impression's id, which the request chooses.
const MAX_REPEATED_ID_BYTES: usize = 8 << 20;
const CAMPAIGNS_PER_READ: usize = 256;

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

struct KnownUser<'a> {
    user: User<'a>,
    seen: Seen,
}

impl Bidder {
    /// Says which campaign would bid in each market of a request, and what stops each of a page of campaigns.
    /// It blocks.
    ///
    /// `exchange` names the bid key that the request is taken to come with. It may be left out if there is only one.
    pub fn explain(
        &self,
        request: &[u8],
        page: &Page,
        exchange: Option<&str>,
    ) -> Result<impl Serialize + use<>, Error> {
        if request.len() > MAX_INFLATED_BYTES {
            return Err(Error::Invalid(format!("a bid request may have {MAX_INFLATED_BYTES} bytes, here as at /bid")));
        }
        let request = Request::parse(request).map_err(|fault| Error::Invalid(fault.to_string()))?;
        let snapshot = self.0.ledger.current_snapshot(false);
        let (campaigns, count, next) = page.of(&snapshot.book)?;
        let now_ms = self.0.ledger.now().unix.0;
        let mut auction = Auction::for_exchange(
            self.bid_key_named(exchange)?,
            &snapshot.book,
            &request,
            &self.0.config.notice_base,
            now_ms,
        );
        if campaigns.len() * auction.markets().count() > MAX_VERDICTS {
            return Err(Error::Invalid(format!("that is over {MAX_VERDICTS} verdicts; lower `limit`")));
        }
        let id_bytes: usize = auction.markets().map(|market| market.imp().id().len()).sum();
        if campaigns.len() * id_bytes > MAX_REPEATED_ID_BYTES {
            return Err(Error::Invalid("the impressions' ids are too long to repeat so often; lower `limit`".into()));
        }
        let (record, seen) = block_on(self.read_user(&auction, UnixMs(now_ms))).unzip();
        if record.is_some() {
            auction.set_segment_names(User::new(None, record.as_ref(), UnixMs(now_ms)).segment_names());
        }
        let user = KnownUser {
            user: User::in_auction(&auction, record.as_ref(), UnixMs(now_ms)),
            seen: seen.unwrap_or_default(),
        };

        let mut refusals = Refusals::new();
        self.read_refusals(campaigns.iter().copied(), &mut refusals);
        let winners = self.search(&snapshot, &auction, &user, &mut refusals);

        let mut explained = Vec::new();
        for campaign in campaigns {
            let mut verdicts = Vec::new();
            for verdict in auction.explain(campaign) {
                let comes_first = winners.iter().any(|bid| is_bid_of(bid, campaign, &verdict));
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
        let bids = winners.iter().map(|bid| {
            json!({
                "imp": bid.imp().id(), "campaign": bid.campaign().id(), "creative": bid.creative().id(),
                "deal": bid.deal_id(), "cpm_micros": bid.price_micros(),
            })
        });
        Ok(Explanation { bids: bids.collect(), campaigns: explained, count, next })
    }

    /// Without a name, that of the only bid key; and among several none, which stands for the `default` profile.
    fn bid_key_named(&self, name: Option<&str>) -> Result<&str, Error> {
        let known = &self.0.config.exchanges;
        match (name, &known[..]) {
            (None, [only]) => Ok(only),
            (None | Some(exchanges::DEFAULT), _) => Ok(""),
            (Some(name), _) => match known.iter().find(|known| *known == name) {
                Some(known) => Ok(known),
                None => Err(Error::Invalid(format!("no --bid-key has that name; the names are {known:?}"))),
            },
        }
    }

    async fn read_user(&self, auction: &Auction<'_>, now: UnixMs) -> Option<(Record, Seen)> {
        let deadline = Instant::now() + REDIS_TIMEOUT;
        let record = self.0.users.look_up(auction.user_id()?, deadline).await.ok()?;
        let seen = match auction.user_id_for_caps() {
            Some(id) => self.0.users.seen(id, &record, now, deadline).await.ok()?,
            None => Seen::default(),
        };
        Some((record, seen))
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

    /// The bids that the request would get.
    fn search<'a>(
        &self,
        snapshot: &Snapshot,
        auction: &'a Auction<'a>,
        user: &KnownUser,
        refusals: &mut Refusals,
    ) -> Vec<Candidate<'a>> {
        let mut bids = Vec::new();
        let mut search = auction.search();
        loop {
            let candidate = match search.step() {
                Step::Offer(candidate) => candidate,
                // The look-up has been tried already.
                Step::NeedsUser => continue,
                Step::End => return bids,
            };
            let index = candidate.campaign().index();
            if !refusals.contains_key(&index) {
                self.read_refusals(snapshot.book.campaigns()[index..].iter().take(CAMPAIGNS_PER_READ), refusals);
            }
            if let Ok(bid) = self.weigh(snapshot, candidate, user, refusals[&index]) {
                search.accept(&bid);
                bids.push(bid);
            }
        }
    }

    /// What a bid must pass after the auction's rules.
    fn weigh<'a>(
        &self,
        snapshot: &Snapshot,
        candidate: Candidate<'a>,
        user: &KnownUser,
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
        Reason::CapReached.unless(user.seen.has_room(campaign))?;
        refusal.filter(|_| !is_in_hand).map_or(Ok(()), Err)?;
        let Some(pricing) = &self.0.config.pricing else { return Ok(candidate) };
        let price = block_on(before(Instant::now() + REDIS_TIMEOUT, pricing.boxed_price(&candidate, &user.user)));
        price.ok_or(Reason::Late)?.and_then(|micros| candidate.at_price(micros)).ok_or(Reason::PricedOut)
    }
}

/// Whether `bid` is the campaign's, in the market that `verdict` is about.
fn is_bid_of(bid: &Candidate, campaign: &Campaign, verdict: &Verdict) -> bool {
    let is_same_market = std::ptr::addr_eq(bid.imp(), verdict.imp) && bid.deal_id().is_some() == verdict.on_deals;
    bid.campaign().index() == campaign.index() && is_same_market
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
