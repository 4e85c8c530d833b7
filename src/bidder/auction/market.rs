//! The search for candidates in one market: the index narrows the book, then each survivor is judged in full.

use super::filter::{bar, keep, sift_by_placement};
use super::pod::Pods;
use super::reason::first_success;
use super::terms::{self, Terms};
use super::viewer::Viewer;
use super::{Auction, Candidate, Reason, candidate, demands, fit, rotation};
use crate::bidder::campaigns::index::Block;
use crate::bidder::campaigns::{Campaign, Creative};
use crate::bidder::openrtb::{Checked, Deal, Imp, names};

/// What a [`Search`](super::Search) has come to.
#[derive(Debug)]
pub enum Step<'a> {
    /// The best bid that is left in the market at hand. Accept it or veto it.
    Offer(Candidate<'a>),
    /// The best campaign that is left has segments or a cap. Look the user up.
    NeedsUser,
    /// Nothing is left.
    End,
}

/// Yields each impression's markets.
#[derive(Clone)]
pub(super) struct Markets<'a> {
    auction: &'a Auction<'a>,
    /// Twice the impression's position, and one more for its open auction.
    next: usize,
}

impl<'a> Markets<'a> {
    pub fn new(auction: &'a Auction<'a>) -> Self {
        auction.restart_effort();
        Self { auction, next: 0 }
    }
}

impl<'a> Iterator for Markets<'a> {
    type Item = Market<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Market<'a>> {
        let position = self.next / 2;
        let imp = self.auction.request.imps.get(position)?;
        let on_deals = self.next.is_multiple_of(2) && !imp.pmp.deals.is_empty();
        self.next = position * 2 + if on_deals { 1 } else { 2 };
        Some(Market::new(self.auction, position, on_deals))
    }
}

/// One impression's open auction, or its deals. It yields the eligible campaigns, highest CPM first, and works only as
/// far down the book as it is asked to. Outside a dynamic pod, at most one of them should bid.
#[derive(Clone)]
pub struct Market<'a> {
    pub(super) auction: &'a Auction<'a>,
    pub(super) imp: &'a Imp<'a>,
    pub(super) on_deals: bool,
    /// What every bid must offer, unless that depends on the deal or on the ad's length.
    common_terms: Option<Terms>,
    /// Why nobody can bid here, whatever the campaign.
    pub(super) closed: Option<Reason>,
    /// The survivors of the last block sifted that have yet to be judged.
    waiting: Block,
    next_block: usize,
    /// What judging one campaign counts for. Eight entries in the impression's lists cost about as much as the rest.
    effort: usize,
    closest: Reason,
    /// Whether `waiting` was sifted before the user was asked for.
    awaits_viewer: bool,
}

impl<'a> Market<'a> {
    fn new(auction: &'a Auction<'a>, position: usize, on_deals: bool) -> Self {
        let entry = enter(auction, position, on_deals);
        Self {
            auction,
            imp: &auction.request.imps[position],
            on_deals,
            common_terms: entry.ok().flatten(),
            closed: entry.err(),
            waiting: Block::default(),
            next_block: 0,
            effort: 1 + auction.request.imps[position].list_entries() / 8,
            closest: entry.err().unwrap_or(Reason::NoCampaigns),
            awaits_viewer: false,
        }
    }

    /// The impression on offer.
    pub fn imp(&self) -> &'a Imp<'a> {
        self.imp
    }

    /// Notes why the caller passed over a candidate, for [`Self::reason`].
    pub fn veto(&mut self, reason: Reason) {
        self.closest = self.closest.max(reason);
    }

    /// Once the candidates have run out: what stopped the campaign that came closest to bidding.
    pub fn reason(&self) -> Reason {
        self.closest
    }

    /// Goes on to the next campaign that may bid for this viewer, and beside the bids in `pods`. It passes over those
    /// in `ruled_out`, which may have fewer blocks than the book.
    pub(super) fn advance(&mut self, viewer: &Viewer, pods: &Pods<'a>, ruled_out: &[Block]) -> Step<'a> {
        let book = self.auction.book;
        if self.awaits_viewer {
            self.awaits_viewer = false;
            if let Err(reason) = viewer.sift(&self.auction.person, &mut self.waiting, self.next_block - 1) {
                self.veto(reason);
            }
        }
        loop {
            let Some(place) = self.waiting.pop_first() else {
                if self.refill(viewer, ruled_out) {
                    continue;
                }
                return Step::End;
            };
            let campaign = &book.campaigns()[(self.next_block - 1) * Block::CAMPAIGNS + place];
            if !self.can_afford((self.effort + pods.len() / 8) * campaign.creatives().len()) {
                return Step::End;
            }
            match self.judge(campaign, pods) {
                Ok(_) if campaign.needs_user && matches!(viewer, Viewer::Pending) => {
                    self.waiting.insert(campaign.index());
                    self.awaits_viewer = true;
                    return Step::NeedsUser;
                }
                Ok(candidate) => return Step::Offer(candidate),
                Err(reason) => self.veto(reason),
            }
            if self.is_below_floor(campaign) {
                self.waiting = Block::default();
            }
        }
    }

    /// Sifts the next block into `waiting`. False if no campaign from there on can bid.
    fn refill(&mut self, viewer: &Viewer, ruled_out: &[Block]) -> bool {
        let number = self.next_block;
        let Some(dearest) = self.auction.book.campaigns().get(number * Block::CAMPAIGNS) else { return false };
        if self.closed.is_some() || number > 0 && self.is_below_floor(dearest) {
            return false;
        }
        if !self.can_afford(8 * self.effort + self.auction.filter.steps() + viewer.steps()) {
            return false;
        }
        self.next_block += 1;
        let mut alive = Block::FULL;
        match self.sift(viewer, &mut alive, number) {
            Ok(()) => self.waiting = alive,
            Err(reason) => self.veto(reason),
        }
        if let Some(block) = ruled_out.get(number) {
            self.waiting.merge(block, |waiting, ruled_out| waiting & !ruled_out);
        }
        true
    }

    #[inline]
    fn can_afford(&mut self, comparisons: usize) -> bool {
        let can_afford = self.auction.can_afford(comparisons);
        if !can_afford {
            self.veto(Reason::TooMuchWork);
        }
        can_afford
    }

    fn is_below_floor(&self, campaign: &Campaign) -> bool {
        self.common_terms.is_some_and(|terms| campaign.cpm_micros() < terms.floor_micros)
    }

    /// The rules that the index answers. An error names the one that removed the last of `alive`.
    pub(super) fn sift(&self, viewer: &Viewer, alive: &mut Block, number: usize) -> Result<(), Reason> {
        let index = &self.auction.book.index;
        let mut fitting = Block::default();
        let misfit = fit::add_campaigns_that_may_fit(self.imp, index, &mut fitting, number);
        keep(alive, &fitting, misfit)?;
        if !self.on_deals {
            bar(alive, &index.deals_only, number, Reason::DealsOnly)?;
        } else {
            let mut invited = Block::default();
            let sets = self.imp.pmp.deals.iter().filter_map(|deal| index.deals.get(deal.id.0.as_bytes()));
            sets.for_each(|set| set.add_to(&mut invited, number));
            keep(alive, &invited, Reason::NoDeal)?;
        }
        sift_by_placement(index, self.imp, alive, number)?;
        self.auction.filter.sift(alive, number)?;
        viewer.sift(&self.auction.person, alive, number)
    }

    /// The rules that the index leaves open.
    pub(super) fn judge(&self, campaign: &'a Campaign, pods: &Pods<'a>) -> Result<Candidate<'a>, Reason> {
        Reason::BlockedCategory.unless(self.allows_categories(campaign))?;
        Reason::Flight.unless(campaign.is_in_flight(self.auction.now_ms))?;
        demands::check_campaign(self.auction, campaign)?;
        Reason::Floor.unless(!self.is_below_floor(campaign))?;
        rotation::pick(self.auction, self.imp, campaign, |creative| {
            fit::check(self.auction, self.imp, creative)?;
            let candidate = if self.on_deals {
                self.price_on_deals(campaign, creative)?
            } else {
                self.price(campaign, creative, None)?
            };
            demands::check_creative(self.auction, self.imp, campaign, creative)?;
            pods.admit(self.imp, campaign, creative)?;
            Ok(candidate)
        })
    }

    /// Why none of the campaign's creatives fits the impression, if none does.
    pub(super) fn check_creatives(&self, campaign: &Campaign) -> Result<(), Reason> {
        first_success(campaign.creatives().iter().map(|creative| fit::check(self.auction, self.imp, creative)))
    }

    /// A bid on the first of the impression's deals that the campaign has, and whose terms it meets.
    fn price_on_deals(&self, campaign: &'a Campaign, creative: &'a Creative) -> Result<Candidate<'a>, Reason> {
        let is_ours = |deal: &&Checked<Deal>| campaign.deals.binary_search_by(|id| (**id).cmp(&deal.id.0)).is_ok();
        first_success(self.imp.pmp.deals.iter().filter(is_ours).map(|deal| {
            terms::admit_to_deal(self.auction, deal, campaign)?;
            self.price(campaign, creative, Some(deal))
        }))
    }

    #[inline]
    fn price(
        &self,
        campaign: &'a Campaign,
        creative: &'a Creative,
        deal: Option<&'a Deal<'a>>,
    ) -> Result<Candidate<'a>, Reason> {
        demands::billing_id(self.auction.exchange, self.imp, deal, campaign)?;
        let terms = match self.common_terms {
            Some(terms) => terms,
            None => Terms::of(self.auction, self.imp, deal, creative)?.met_by(campaign)?,
        };
        Ok(Candidate::new(self.auction, self.imp, campaign, creative, deal, terms))
    }

    /// `bcat` itself is in the index. Lists in another taxonomy cannot be compared, so they bar whoever has a category.
    fn allows_categories(&self, campaign: &Campaign) -> bool {
        let request = self.auction.request;
        let comparable = request.cattax.max(1) == campaign.cattax;
        if request.acat.is_absent() {
            return comparable || request.bcat.is_empty() || campaign.cat.is_empty();
        }
        let is_listed = |name| request.acat.contains(name);
        let all_listed = campaign.cat.iter().all(|category| names::category_and_parents(category).any(is_listed));
        comparable && !campaign.cat.is_empty() && all_listed
    }
}

/// Applies the rules that cover a whole market, and gives the terms that all its bids have in common.
#[inline]
fn enter(auction: &Auction, position: usize, on_deals: bool) -> Result<Option<Terms>, Reason> {
    auction.currency?;
    let (earlier, imp) = (&auction.request.imps[..position], &auction.request.imps[position]);
    Reason::Unreadable.unless(!imp.illegible)?;
    Reason::ImpressionId.unless(!imp.id().is_empty() && earlier.iter().all(|other| other.id() != imp.id()))?;
    Reason::Multiplier.unless(candidate::multiplier(imp).is_some())?;
    if on_deals {
        return Ok(None);
    }
    Reason::PrivateAuction.unless(!imp.pmp.private_auction.0)?;
    if terms::depend_on_length(imp) {
        return Ok(None);
    }
    Terms::new(auction, imp.floor, false).map(Some)
}

impl<'a> Iterator for Market<'a> {
    type Item = Candidate<'a>;

    fn next(&mut self) -> Option<Candidate<'a>> {
        match self.advance(&self.auction.viewer, &Pods::default(), &[]) {
            Step::Offer(candidate) => Some(candidate),
            Step::NeedsUser | Step::End => None,
        }
    }
}
