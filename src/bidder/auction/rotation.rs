//! Which of a campaign's creatives bids.

use std::hash::{Hash, Hasher};

use super::{Auction, Reason};
use crate::bidder::campaigns::index::QuickHasher;
use crate::bidder::campaigns::{Campaign, Creative};
use crate::bidder::openrtb::Imp;

/// What `attempt` makes of the first creative that it accepts, or else the reason of the one that came closest.
///
/// If that creative has a weight, it draws lots with the later ones that have a weight and are accepted too.
#[inline]
pub(super) fn pick<'c, T>(
    auction: &Auction,
    imp: &Imp,
    campaign: &'c Campaign,
    attempt: impl Fn(&'c Creative) -> Result<T, Reason>,
) -> Result<T, Reason> {
    let mut closest = Reason::NoCampaigns;
    let mut creatives = campaign.creatives().iter();
    while let Some(creative) = creatives.next() {
        let mut chosen = match attempt(creative) {
            Ok(success) => success,
            Err(reason) => {
                closest = closest.max(reason);
                continue;
            }
        };
        let Some(weight) = creative.weight else { return Ok(chosen) };

        // Lots come from the request and the moment, so an auction needs no random state, and explains itself truly.
        let mut lots = QuickHasher::default();
        (auction.request.id(), imp.id(), auction.now_ms).hash(&mut lots);
        let mut total_weight = u64::from(weight);
        for rival in creatives {
            let Some(weight) = rival.weight.map(u64::from) else { continue };
            let Ok(success) = attempt(rival) else { continue };
            // Taking over by its share of the weights so far gives each its share of all in the end.
            total_weight += weight;
            lots.write_u64(total_weight);
            if lots.finish() % total_weight < weight {
                chosen = success;
            }
        }
        return Ok(chosen);
    }
    Err(closest)
}
