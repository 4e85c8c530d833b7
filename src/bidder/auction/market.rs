//! The search for candidates in one market: the index narrows the book, then each survivor is judged in full.

use super::candidate::Terms;
use super::filter::{bar, keep, sift_by_placement};
use super::reason::first_success;
use super::{Auction, Candidate, Reason, admits_seat, fit, rotation};
use crate::bidder::campaigns::index::Block;
use crate::bidder::campaigns::{Campaign, Creative};
use crate::bidder::openrtb::{Checked, Deal, Imp, names};

/// Yields each impression's markets.
pub(super) struct Markets<'a> {
    auction: &'a Auction<'a>,
    /// Twice the impression's position, and one more for its open auction.
    next: usize,
}

impl<'a> Markets<'a> {
    pub fn new(auction: &'a Auction<'a>) -> Self {
        Self { auction, next: 0 }
    }
}

impl<'a> Iterator for Markets<'a> {
    type Item = Market<'a>;

    #[inline]
    fn next(&mut self) -> Option<Market<'a>> {
        let position = self.next / 2;
        let imp = self.auction.request.imps.get(position)?;
        let on_deals = self.next.is_multiple_of(2) && !imp.pmp.deals.is_empty();
        self.next = position * 2 + if on_deals { 1 } else { 2 };
        Some(Market::new(self.auction, position, on_deals))
    }
}

/// One impression's open auction, or its deals. It yields the eligible campaigns, highest CPM first, and works only as
/// far down the book as it is asked to. At most one of them should bid.
pub struct Market<'a> {
    pub(super) auction: &'a Auction<'a>,
    pub(super) imp: &'a Imp<'a>,
    pub(super) on_deals: bool,
    /// What the open auction asks. Each deal has terms of its own.
    open_terms: Option<Terms>,
    /// Why nobody can bid here, whatever the campaign.
    pub(super) closed: Option<Reason>,
    /// The survivors of the last block sifted that have yet to be judged.
    waiting: Block,
    next_block: usize,
    /// What judging one campaign counts for. Eight entries in the impression's lists cost about as much as the rest.
    effort: usize,
    closest: Reason,
    /// Whether the search is for campaigns that the user could make eligible.
    for_user: bool,
}

impl<'a> Market<'a> {
    #[inline]
    fn new(auction: &'a Auction<'a>, position: usize, on_deals: bool) -> Self {
        let entry = enter(auction, position, on_deals);
        Self {
            auction,
            imp: &auction.request.imps[position],
            on_deals,
            open_terms: entry.ok().flatten(),
            closed: entry.err(),
            waiting: Block::default(),
            next_block: 0,
            effort: 1 + auction.request.imps[position].list_entries() / 8,
            closest: entry.err().unwrap_or(Reason::NoCampaigns),
            for_user: false,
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

    pub(super) fn has_candidate_needing_user(&mut self) -> bool {
        self.for_user = true;
        self.next().is_some()
    }

    /// Sifts the next block into `waiting`. False if no campaign from there on can bid.
    fn refill(&mut self) -> bool {
        let number = self.next_block;
        let Some(dearest) = self.auction.book.campaigns().get(number * Block::CAMPAIGNS) else { return false };
        if self.closed.is_some() || number > 0 && self.is_below_floor(dearest) {
            return false;
        }
        if !self.can_afford(8 * self.effort + self.auction.filter.steps()) {
            return false;
        }
        self.next_block += 1;
        let mut alive = if self.for_user { self.auction.book.index.needs_user.block(number) } else { Block::FULL };
        match self.sift(&mut alive, number) {
            Ok(()) => self.waiting = alive,
            Err(reason) => self.veto(reason),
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
        self.open_terms.is_some_and(|terms| campaign.cpm_micros() < terms.floor_micros)
    }

    /// The rules that the index answers. An error names the one that removed the last of `alive`.
    pub(super) fn sift(&self, alive: &mut Block, number: usize) -> Result<(), Reason> {
        let index = &self.auction.book.index;
        let mut fitting = Block::default();
        let misfit = fit::add_campaigns_that_may_fit(self.imp, index, &mut fitting, number);
        keep(alive, &fitting, misfit)?;
        if self.open_terms.is_some() {
            bar(alive, &index.deals_only, number, Reason::DealsOnly)?;
        } else {
            let mut invited = Block::default();
            let sets = self.imp.pmp.deals.iter().filter_map(|deal| index.deals.get(deal.id.0.as_bytes()));
            sets.for_each(|set| set.add_to(&mut invited, number));
            keep(alive, &invited, Reason::NoDeal)?;
        }
        sift_by_placement(index, self.imp, alive, number)?;
        self.auction.filter.sift(alive, number)?;
        match self.auction.user_missing() {
            Some(reason) if !self.for_user => bar(alive, &index.needs_user, number, reason),
            _ => Ok(()),
        }
    }

    /// The rules that the index leaves open.
    pub(super) fn judge(&self, campaign: &'a Campaign) -> Result<Candidate<'a>, Reason> {
        Reason::BlockedCategory.unless(self.allows_categories(campaign))?;
        Reason::Flight.unless(campaign.is_in_flight(self.auction.now_ms))?;
        let (deal, terms) = match self.open_terms {
            Some(terms) => (None, terms.met_by(campaign)?),
            None => {
                let is_ours =
                    |deal: &&Checked<Deal>| campaign.deals.binary_search_by(|id| (**id).cmp(&deal.id.0)).is_ok();
                let ours = self.imp.pmp.deals.iter().filter(is_ours);
                first_success(ours.map(|deal| Ok((Some(&*deal.id.0), self.deal_terms(deal, campaign)?))))?
            }
        };
        Ok(Candidate::new(self, campaign, self.pick_creative(campaign)?, deal, terms))
    }

    pub(super) fn pick_creative(&self, campaign: &'a Campaign) -> Result<&'a Creative, Reason> {
        rotation::pick(self.auction, self.imp, campaign, |it| fit::check(self.auction, self.imp, it).map(|()| it))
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

    fn deal_terms(&self, deal: &Checked<Deal>, campaign: &Campaign) -> Result<Terms, Reason> {
        let is_listed = |name| deal.wadomain.contains(name);
        let admits_seat = admits_seat(self.auction.exchange, &deal.wseat);
        let admits_advertiser = deal.wadomain.is_absent()
            || campaign.adomain.iter().all(|domain| names::host_and_parents(domain).any(is_listed));
        let has_floor = deal.floor.micros.0 > 0;
        Reason::DealTerms.unless(!deal.illegible && admits_seat && admits_advertiser)?;
        Reason::DealTerms.unless(has_floor || !deal.is_fixed_price())?;
        Reason::DurationFloor.unless(!deal.duration_floors.apply())?;
        let floor = if has_floor { deal.floor } else { self.imp.floor };
        Terms::new(self.auction, floor, deal.is_fixed_price())?.met_by(campaign)
    }
}

/// Applies the rules that cover a whole market, and gives the open auction's terms.
#[inline]
fn enter(auction: &Auction, position: usize, on_deals: bool) -> Result<Option<Terms>, Reason> {
    auction.currency?;
    let (earlier, imp) = (&auction.request.imps[..position], &auction.request.imps[position]);
    Reason::Unreadable.unless(!imp.illegible)?;
    Reason::ImpressionId.unless(!imp.id().is_empty() && earlier.iter().all(|other| other.id() != imp.id()))?;
    Reason::Multiplier.unless(imp.qty.multiplier.is_none_or(|multiplier| multiplier == 1.0))?;
    if on_deals {
        return Ok(None);
    }
    Reason::PrivateAuction.unless(!imp.pmp.private_auction.0)?;
    Terms::new(auction, imp.floor, false).map(Some)
}

impl<'a> Iterator for Market<'a> {
    type Item = Candidate<'a>;

    fn next(&mut self) -> Option<Candidate<'a>> {
        if self.next_block == 0 && !self.refill() {
            return None;
        }
        loop {
            let Some(place) = self.waiting.pop_first() else { if self.refill() { continue } else { return None } };
            let campaign = &self.auction.book.campaigns()[(self.next_block - 1) * Block::CAMPAIGNS + place];
            if !self.can_afford(self.effort * campaign.creatives().len()) {
                return None;
            }
            match self.judge(campaign) {
                Ok(candidate) => return Some(candidate),
                Err(reason) => self.veto(reason),
            }
            if self.is_below_floor(campaign) {
                self.waiting = Block::default();
            }
        }
    }
}
