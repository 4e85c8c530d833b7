//! What a bid must offer: the floor that governs it, in the open auction or on a deal.

use super::{Auction, Reason, admits_seat, pod};
use crate::bidder::campaigns::{Campaign, Creative, Rate};
use crate::bidder::openrtb::{Checked, Currency, Deal, DurationFloors, Floor, Imp, names};

/// What a market or a deal asks of a bid's price.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    pub currency: Currency,
    pub rate: Rate,
    /// The lowest price, in the book's currency, that still meets the floor once it is converted for the response.
    pub floor_micros: i64,
    /// The agreed price in the response's currency, if there is one.
    pub fixed_micros: Option<i64>,
}

impl Terms {
    #[inline]
    pub fn new(auction: &Auction, floor: Floor, is_fixed: bool) -> Result<Self, Reason> {
        let (currency, rate) = auction.currency?;
        let asked = match floor.micros.0 {
            // Exchanges drop a bid of nothing.
            0 => 1,
            micros if floor.currency == currency => micros,
            micros => rate.floor_from_book(auction.book.rate(floor.currency).ok_or(Reason::Currency)?.to_book(micros)),
        };
        let asked = auction.exchange.price.round_up(asked);
        Ok(Self { currency, rate, floor_micros: rate.to_book(asked), fixed_micros: is_fixed.then_some(asked) })
    }

    /// The terms for one creative. The first floor that exists governs: the deal's for the ad's length, the deal's
    /// plain one, the slot's for the ad's length, and the impression's.
    pub fn of(auction: &Auction, imp: &Imp, deal: Option<&Deal>, creative: &Creative) -> Result<Self, Reason> {
        let slot = pod::stream_slot(imp, creative);
        if let Some(deal) = deal {
            let by_length =
                if slot.is_some() { for_length(&deal.duration_floors, deal.floor, creative)? } else { None };
            let floor = by_length.unwrap_or(deal.floor);
            if floor.micros.0 > 0 {
                return Self::new(auction, floor, deal.is_fixed_price());
            }
            Reason::DealTerms.unless(!deal.is_fixed_price())?;
        }
        let by_length = match slot {
            Some(slot) => for_length(&slot.duration_floors, imp.floor, creative)?,
            None => None,
        };
        Self::new(auction, by_length.unwrap_or(imp.floor), false)
    }

    #[inline]
    pub fn met_by(self, campaign: &Campaign) -> Result<Self, Reason> {
        Reason::Floor.unless(campaign.cpm_micros() >= self.floor_micros).map(|()| self)
    }
}

/// The floor that covers the creative's length, if any does. It is in the currency of the `plain` floor.
fn for_length(floors: &DurationFloors, plain: Floor, creative: &Creative) -> Result<Option<Floor>, Reason> {
    if !floors.apply() {
        return Ok(None);
    }
    Reason::DurationFloor.unless(creative.duration() > 0)?;
    Ok(floors.for_duration(creative.duration()).map(|micros| Floor { micros, ..plain }))
}

/// Whether the open auction's floor differs from one creative to the next.
#[inline]
pub(super) fn depend_on_length(imp: &Imp) -> bool {
    [&imp.video, &imp.audio].into_iter().flatten().any(|slot| slot.duration_floors.apply())
}

/// Whether a deal is open to our seat and to the campaign's advertiser.
pub(super) fn admit_to_deal(auction: &Auction, deal: &Checked<Deal>, campaign: &Campaign) -> Result<(), Reason> {
    let is_listed = |name| deal.wadomain.contains(name);
    let admits_advertiser = deal.wadomain.is_absent()
        || campaign.adomain.iter().all(|domain| names::host_and_parents(domain).any(is_listed));
    Reason::DealTerms.unless(!deal.illegible && admits_seat(auction.exchange, &deal.wseat) && admits_advertiser)
}
