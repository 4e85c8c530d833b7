//! A bid that the request allows, and its price.

use super::Auction;
use super::terms::Terms;
use crate::bidder::campaigns::{Campaign, Creative, MediaType, Rate};
use crate::bidder::exchanges::{Exchange, Multiplier};
use crate::bidder::openrtb::{Currency, Deal, Imp, Request};

/// The impression's multiplier, unless that is out of range.
#[inline]
pub(super) fn multiplier(imp: &Imp) -> Option<Multiplier> {
    let Some(stated) = imp.qty.multiplier else { return Some(Multiplier::ONE) };
    Multiplier::from_millionths((stated * 1e6).round() as i64)
}

/// A campaign and a creative that may bid on an impression.
///
/// Prices are CPMs in micros, and so also the impression's cost in nanos. They are in the book's currency, except for
/// [`Self::bid_micros`].
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    request: &'a Request<'a>,
    exchange: &'a Exchange,
    imp: &'a Imp<'a>,
    campaign: &'a Campaign,
    creative: &'a Creative,
    pub(super) deal: Option<&'a Deal<'a>>,
    terms: Terms,
    price_micros: i64,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(
        auction: &Auction<'a>,
        imp: &'a Imp<'a>,
        campaign: &'a Campaign,
        creative: &'a Creative,
        deal: Option<&'a Deal<'a>>,
        terms: Terms,
    ) -> Self {
        let price_micros = if terms.fixed_micros.is_some() { terms.floor_micros } else { campaign.cpm_micros() };
        Self {
            request: auction.request,
            exchange: auction.exchange,
            imp,
            campaign,
            creative,
            deal,
            terms,
            price_micros,
        }
    }

    /// The request.
    pub fn request(&self) -> &'a Request<'a> {
        self.request
    }

    /// The impression.
    pub fn imp(&self) -> &'a Imp<'a> {
        self.imp
    }

    /// The campaign.
    pub fn campaign(&self) -> &'a Campaign {
        self.campaign
    }

    /// The creative that bids.
    pub fn creative(&self) -> &'a Creative {
        self.creative
    }

    /// The deal that it bids on, or `None` in the open auction.
    pub fn deal_id(&self) -> Option<&'a str> {
        self.deal.map(|deal| &*deal.id.0)
    }

    /// The price of the bid: the campaign's CPM, a deal's fixed price, or what [`Self::at_price`] set.
    pub fn price_micros(&self) -> i64 {
        self.price_micros
    }

    /// How many impressions a win is billed as, at most.
    pub fn multiplier(&self) -> Multiplier {
        multiplier(self.imp).expect("a market with a bad multiplier is closed")
    }

    /// The most that winning can cost, and so the money to set aside: the price, times the multiplier.
    pub fn cost_nanos(&self) -> i64 {
        self.multiplier().times(self.price_micros)
    }

    /// The lowest price that the seller takes. It is above zero.
    pub fn floor_micros(&self) -> i64 {
        self.terms.floor_micros
    }

    /// The same bid at another price, or `None` if that is below the floor. It never goes above the campaign's CPM, and
    /// a deal's fixed price stays as it is.
    #[must_use]
    pub fn at_price(mut self, micros: i64) -> Option<Self> {
        if self.terms.fixed_micros.is_none() {
            self.price_micros = micros.min(self.campaign.cpm_micros());
        }
        (micros >= self.terms.floor_micros).then_some(self)
    }

    /// The currency of the response, and so of the price in its notices.
    pub fn currency(&self) -> Currency {
        self.terms.currency
    }

    /// The rate between [`Self::currency`] and the book's.
    pub fn rate(&self) -> Rate {
        self.terms.rate
    }

    /// The price as the response states it, in [`Self::currency`].
    pub fn bid_micros(&self) -> i64 {
        let converted = || self.exchange.price.round_down(self.terms.rate.from_book(self.price_micros));
        self.terms.fixed_micros.unwrap_or_else(converted)
    }

    /// How long the ad may take to show, and so its notices to come: the longer of `imp.exp` and what is usual.
    pub fn delay_seconds(&self) -> u32 {
        let (imp, media) = (self.imp, self.creative.media_type());
        let is_stream = matches!(media, MediaType::Video | MediaType::Audio);
        let is_stitched = imp.ssai >= 2 || imp.audio.as_ref().is_some_and(|audio| audio.stitched.0);
        let minutes = match media {
            _ if is_stream && is_stitched => 60,
            _ if imp.instl.0 || self.request.dooh.is_some() => 30,
            _ if self.request.app.is_none() => 1,
            MediaType::Banner => 5,
            MediaType::Native => 10,
            MediaType::Video | MediaType::Audio => 30,
        };
        imp.exp.max(minutes * 60)
    }
}
