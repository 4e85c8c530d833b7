//! One pass through a request's markets, which stops whenever the caller has something to decide or to fetch.

use super::market::{Market, Markets, Step};
use super::pod::Pods;
use super::viewer::Viewer;
use super::{Auction, Candidate, Reason};
use crate::bidder::campaigns::Campaign;
use crate::bidder::campaigns::index::Block;

/// The search for a request's bids. It judges each campaign once in each market, and asks for the user only when a
/// campaign with segments or a cap is the best that is left.
#[derive(Clone)]
pub struct Search<'a> {
    auction: &'a Auction<'a>,
    markets: Markets<'a>,
    market: Option<Market<'a>>,
    /// What this search has learnt of the user. `None` leaves that to the auction.
    viewer: Option<Viewer<'a>>,
    pods: Pods<'a>,
    /// The campaigns that are not to be offered again. Empty until there is one.
    ruled_out: Vec<Block>,
    bids: usize,
    closest: Reason,
}

impl<'a> Auction<'a> {
    /// Starts the search for bids.
    #[inline]
    pub fn search(&'a self) -> Search<'a> {
        let viewer = (!self.is_looked_up).then_some(Viewer::Pending);
        let mut markets = Markets::new(self);
        let market = markets.next();
        Search {
            auction: self,
            markets,
            market,
            viewer,
            pods: Pods::default(),
            ruled_out: Vec::new(),
            bids: 0,
            closest: Reason::NoCampaigns,
        }
    }
}

impl<'a> Search<'a> {
    /// Goes on to the next thing that needs the caller.
    pub fn step(&mut self) -> Step<'a> {
        while let Some(market) = &mut self.market {
            match market.advance(self.viewer.as_ref().unwrap_or(&self.auction.viewer), &self.pods, &self.ruled_out) {
                Step::End => {
                    self.closest = self.closest.max(market.reason());
                    self.market = self.markets.next();
                }
                Step::NeedsUser => {
                    // The user is asked for once, and stays unavailable unless the caller says otherwise.
                    self.viewer = None;
                    if self.auction.user_id().is_some() {
                        return Step::NeedsUser;
                    }
                }
                offer => return offer,
            }
        }
        Step::End
    }

    /// Answers [`Step::NeedsUser`] with the user's segments, separated by commas: empty for a user who was looked up
    /// and not found. If the look-up failed, do not call it.
    pub fn set_segments(&mut self, segments: impl AsRef<[u8]>) {
        self.set_segment_names(segments.as_ref().split(|&byte| byte == b','));
    }

    pub(crate) fn set_segment_names<'n>(&mut self, names: impl Iterator<Item = &'n [u8]>) {
        self.viewer = Some(Viewer::with_record(&self.auction.person, names));
    }

    /// Answers [`Step::Offer`]: the candidate has bid. That ends its market, unless it is a pod with room left.
    pub fn accept(&mut self, candidate: &Candidate<'a>) {
        let has_room = self.pods.place(candidate.imp(), candidate.campaign(), candidate.creative());
        self.bids += 1;
        if self.bids >= self.auction.exchange.max_bids {
            self.market = None;
        } else if !has_room {
            self.market = self.markets.next();
        }
    }

    /// Answers [`Step::Offer`]: the candidate cannot bid, for this reason.
    pub fn veto(&mut self, reason: Reason) {
        self.closest = self.closest.max(reason);
    }

    /// Keeps the campaign just offered out of all later markets, where it would only be vetoed again.
    pub(crate) fn rule_out(&mut self, campaign: &Campaign) {
        let number = campaign.index() / Block::CAMPAIGNS;
        if self.ruled_out.len() <= number {
            self.ruled_out.resize(number + 1, Block::default());
        }
        self.ruled_out[number].insert(campaign.index());
    }

    /// After a search without a bid: what stopped the campaign that came closest.
    pub fn reason(&self) -> Reason {
        self.closest
    }
}
