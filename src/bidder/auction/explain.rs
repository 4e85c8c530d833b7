//! Why each campaign would or would not bid, by the auction's own rules.

use super::pod::Pods;
use super::{Auction, Candidate, Market, Reason};
use crate::bidder::campaigns::Campaign;
use crate::bidder::campaigns::index::Block;
use crate::bidder::openrtb::Imp;

/// How one campaign fares in one market.
#[derive(Debug)]
pub struct Verdict<'a> {
    /// The impression.
    pub imp: &'a Imp<'a>,
    /// The impression's position in the request.
    pub position: usize,
    /// Whether the market is the impression's deals rather than its open auction.
    pub on_deals: bool,
    /// The bid that the campaign may place if no dearer one does, or the rule that stops it.
    pub outcome: Result<Candidate<'a>, Reason>,
}

impl Auction<'_> {
    /// How `campaign`, which must be of this auction's book, fares in each of the [markets](Self::markets), in order.
    ///
    /// Going through [`Book::campaigns`](crate::bidder::campaigns::Book::campaigns), the first campaign to be eligible
    /// in a market is the one that the market yields first.
    pub fn explain<'a>(&'a self, campaign: &'a Campaign) -> impl Iterator<Item = Verdict<'a>> + Send {
        self.markets().map(|market| Verdict {
            imp: market.imp,
            position: self.request.imps.iter().take_while(|imp| !std::ptr::addr_eq(*imp, market.imp)).count(),
            on_deals: market.on_deals,
            outcome: market.explain(campaign),
        })
    }
}

impl<'a> Market<'a> {
    /// How `campaign`, which must be of this auction's book, fares here: the search, with only that campaign in it.
    pub fn explain(&self, campaign: &'a Campaign) -> Result<Candidate<'a>, Reason> {
        self.closed.map_or(Ok(()), Err)?;
        let mut alone = Block::default();
        alone.insert(campaign.index());
        match self.sift(&self.auction.viewer, &mut alone, campaign.index() / Block::CAMPAIGNS) {
            Ok(()) => self.judge(campaign, &Pods::default()),
            // The index knows only that no creative fits. The creatives know why.
            Err(reason) if reason < Reason::NoDeal => self.check_creatives(campaign).and(Err(reason)),
            Err(reason) => Err(reason),
        }
    }
}
