//! The calls that `bidding.rs` makes until it runs a `Search`.

use super::{Auction, BidResponse, Candidate, Step, Tokens};

impl Auction<'_> {
    /// Whether a search would ask for the user.
    pub fn needs_user(&self) -> bool {
        let mut search = self.search();
        loop {
            match search.step() {
                Step::NeedsUser => return true,
                Step::Offer(_) => {}
                Step::End => return false,
            }
        }
    }
}

/// A [`BidResponse`] with a buffer of its own.
pub struct Response<'a>(&'a Auction<'a>, Vec<u8>);

impl<'a> Response<'a> {
    /// Starts it.
    pub fn new(auction: &'a Auction<'a>) -> Self {
        Self(auction, Vec::new())
    }

    /// Adds a bid.
    pub fn add(&mut self, candidate: &Candidate, bid_id: &[u8], notice: &[u8], exp_seconds: u32) {
        let tokens = Tokens { bid_id, notice, click: bid_id, feedback: bid_id };
        BidResponse { auction: self.0, out: &mut self.1, start: 0 }.add(candidate, &tokens, exp_seconds);
    }

    /// Ends it.
    pub fn finish(mut self) -> Option<Vec<u8>> {
        BidResponse { auction: self.0, out: &mut self.1, start: 0 }.finish().then_some(self.1)
    }
}
