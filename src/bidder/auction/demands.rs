//! What an exchange, or the law, demands of a bid beyond OpenRTB's own restrictions.

use super::{Auction, Reason, native};
use crate::bidder::campaigns::creative::Media;
use crate::bidder::campaigns::{Campaign, Creative, Dsa, MediaType};
use crate::bidder::exchanges::Exchange;
use crate::bidder::openrtb::{Deal, Imp};

/// The `dsarequired` from which a bid without `ext.dsa` is rejected.
const DSA_REQUIRED: u32 = 2;
/// The values of `pubrender` that decide who must show the notice.
const PUBLISHER_CANNOT: u32 = 0;
const PUBLISHER_WILL: u32 = 2;
/// JavaScript, in a banner's `btype`.
const SCRIPT: u32 = 3;

#[inline]
pub(super) fn check_campaign(auction: &Auction, campaign: &Campaign) -> Result<(), Reason> {
    Reason::Dsa.unless(auction.request.dsa().dsarequired < DSA_REQUIRED || dsa(auction, campaign).is_some())?;
    Reason::ExchangeRule.unless(!auction.exchange.requires.cat || !campaign.cat.is_empty())
}

/// What the bid says under `ext.dsa`. A notice that nobody would show, or that both sides would, gets a bid rejected
/// even where the notice is optional.
#[inline]
pub(super) fn dsa<'c>(auction: &Auction, campaign: &'c Campaign) -> Option<&'c Dsa> {
    let asked = auction.request.dsa();
    if asked.dsarequired == 0 {
        return None;
    }
    let ours = campaign.dsa()?;
    let clash = if ours.adrender { PUBLISHER_WILL } else { PUBLISHER_CANNOT };
    (asked.pubrender != Some(clash)).then_some(ours)
}

#[inline]
pub(super) fn check_creative(
    auction: &Auction,
    imp: &Imp,
    campaign: &Campaign,
    creative: &Creative,
) -> Result<(), Reason> {
    let exchange = auction.exchange;
    if creative.media_type() == MediaType::Banner {
        Reason::ExchangeRule.unless(!exchange.requires.iurl || creative.has_iurl)?;
        let bars_scripts = || imp.banner.as_ref().is_some_and(|slot| slot.btype.contains(SCRIPT));
        Reason::BannerType.unless(!(adds_click_script(auction) && bars_scripts()))?;
    }
    if exchange.notices.markup {
        Reason::Insecure.unless(!imp.secure.0 || auction.notices.is_https())?;
        Reason::ExchangeRule.unless(can_carry_tracker(imp, creative))?;
    }
    if exchange.requires.restricted_category {
        let is_allowed = |category| imp.ext.allowed_restricted_category.contains(category);
        Reason::ExcludedCreative.unless(creative.restricted_category.iter().all(is_allowed))?;
    }
    Reason::ExcludedCreative.unless(!imp.ext.excludes_creative(crid(auction, campaign, creative)))
}

/// Whether a tracker that calls the bill URL can be added to the ad, and would be called.
fn can_carry_tracker(imp: &Imp, creative: &Creative) -> bool {
    match &creative.media {
        Media::Banner(_) => true,
        Media::Video(ad) | Media::Audio(ad) => ad.adm.has_place_for_tracker(),
        Media::Native(_) => imp.native.as_ref().is_some_and(|slot| native::takes_pixels(slot.request())),
    }
}

/// Whether banners are followed by the script that reports their clicks to the exchange.
#[inline]
pub(super) fn adds_click_script(auction: &Auction) -> bool {
    auction.request.wants_click_macro() && !auction.exchange.click.script.is_empty()
}

/// The name by which the exchange knows the creative.
#[inline]
pub(super) fn crid<'a>(auction: &Auction<'a>, campaign: &Campaign, creative: &'a Creative) -> &'a str {
    if auction.exchange.requires.unique_crid { auction.book.unique_ids.get(campaign, creative) } else { creative.id() }
}

/// The account to bill, where the exchange wants one: the campaign's own, or else the first on offer.
#[inline]
pub(super) fn billing_id<'a>(
    exchange: &Exchange,
    imp: &'a Imp,
    deal: Option<&'a Deal>,
    campaign: &Campaign,
) -> Result<Option<&'a str>, Reason> {
    if !exchange.requires.billing_id {
        return Ok(None);
    }
    let on_deal = deal.map(|deal| &deal.ext.billing_id).filter(|ids| !ids.is_empty());
    let mut offered = on_deal.unwrap_or(&imp.ext.billing_id).iter();
    match campaign.billing_id {
        Some(ours) => offered.find(|id| id.parse() == Ok(ours)).map(Some).ok_or(Reason::BillingId),
        None => Ok(offered.next()),
    }
}
