//! Whether a creative keeps an impression's restrictions.

use super::reason::first_success;
use super::{Auction, Reason, native};
use crate::bidder::campaigns::creative::{BannerAd, Media, MediaFile, SKIPPABLE, StreamAd};
use crate::bidder::campaigns::index::{Block, Index};
use crate::bidder::campaigns::{Creative, MediaType};
use crate::bidder::openrtb::{Banner, Checked, Format, Imp, Native, Request, Stream};

/// Adds to `block` every campaign that [`check`] could pass, and gives the reason that applies to the rest.
pub(super) fn add_campaigns_that_may_fit(imp: &Imp, index: &Index, block: &mut Block, number: usize) -> Reason {
    let mut misfit = Reason::Format;
    match banner_slot(imp) {
        Ok(banner) => {
            let any_banner = index.with_media(MediaType::Banner);
            for size in banner.sizes() {
                let is_one_size = size.is_exact() && !size.is_flexible();
                let set = if is_one_size { index.with_size(size.w, size.h) } else { Some(any_banner) };
                if let Some(set) = set {
                    set.add_to(block, number);
                }
            }
            if !any_banner.is_empty() {
                misfit = Reason::Size;
            }
        }
        Err(reason) => misfit = reason,
    }
    let mut add = |media, slot: Result<(), Reason>| match slot {
        Ok(()) => index.with_media(media).add_to(block, number),
        Err(reason) => misfit = misfit.max(reason),
    };
    add(MediaType::Video, stream_slot(imp.video.as_deref()).map(drop));
    add(MediaType::Audio, stream_slot(imp.audio.as_deref()).map(drop));
    add(MediaType::Native, native_slot(imp).map(drop));
    misfit
}

pub(super) fn check(auction: &Auction, imp: &Imp, creative: &Creative) -> Result<(), Reason> {
    let stream = |slot, ad| {
        let slot = stream_slot(slot)?;
        check_stream(slot, ad, creative).map(|()| (slot.battr, slot.api))
    };
    let (battr, api) = match &creative.media {
        Media::Banner(ad) => {
            let slot = banner_slot(imp)?;
            check_banner(auction.request, imp, slot, ad)?;
            (slot.battr, slot.api)
        }
        Media::Video(ad) => stream(imp.video.as_deref(), ad)?,
        Media::Audio(ad) => stream(imp.audio.as_deref(), ad)?,
        Media::Native(ad) => {
            let slot = native_slot(imp)?;
            Reason::NativeAssets.unless(native::fits(slot.request(), ad))?;
            (slot.battr, slot.api)
        }
    };
    Reason::BlockedAttribute.unless(!battr.meets(creative.attr))?;
    Reason::Api.unless(api.covers(creative.api))?;
    Reason::CreativeLanguage.unless(allows_language(auction.request, creative))?;
    let insecure = creative.insecure || creative.calls_bill_url && !auction.notices.is_https();
    Reason::Insecure.unless(!(imp.secure.0 && insecure))
}

#[inline]
fn legible<T>(slot: Option<&Checked<T>>) -> Result<&T, Reason> {
    let slot = slot.ok_or(Reason::Format)?;
    Reason::InvalidFormat.unless(!slot.illegible).map(|()| &**slot)
}

#[inline]
fn banner_slot<'i>(imp: &'i Imp) -> Result<&'i Banner, Reason> {
    let slot = legible(imp.banner.as_ref())?;
    Reason::InvalidFormat.unless(imp.instl.0 || names_a_size(slot)).map(|()| slot)
}

#[inline]
fn stream_slot<'i>(slot: Option<&'i Checked<Stream>>) -> Result<&'i Stream<'i>, Reason> {
    let slot = legible(slot)?;
    Reason::InvalidFormat.unless(!slot.mimes.is_absent()).map(|()| slot)
}

#[inline]
fn native_slot<'i>(imp: &'i Imp) -> Result<&'i Native, Reason> {
    let slot = legible(imp.native.as_deref())?;
    Reason::InvalidFormat.unless(!slot.request().assets.is_empty()).map(|()| slot)
}

fn names_a_size(slot: &Banner) -> bool {
    slot.sizes().iter().any(|size| size.is_exact() || size.is_flexible())
}

fn has_exact_size(slot: &Banner, ad: &BannerAd) -> bool {
    slot.sizes().iter().any(|size| (size.w, size.h) == (ad.w, ad.h))
}

/// The flexible size that `ad` relies on, having none of the exact ones.
pub(super) fn flexible_size<'s>(slot: &'s Banner, ad: &BannerAd) -> Option<&'s Format> {
    let fits = |size: &&Format| {
        size.is_flexible() && same_shape((ad.w, ad.h), (size.wratio, size.hratio)) && ad.w >= size.wmin
    };
    slot.formats.iter().find(fits).filter(|_| !has_exact_size(slot, ad))
}

fn same_shape(a: (u32, u32), b: (u32, u32)) -> bool {
    u64::from(a.0) * u64::from(b.1) == u64::from(a.1) * u64::from(b.0)
}

fn check_banner(request: &Request, imp: &Imp, slot: &Banner, ad: &BannerAd) -> Result<(), Reason> {
    let fits_screen = || {
        let (w, h) = request.device.screen();
        imp.instl.0 && !names_a_size(slot) && ad.w <= w && ad.h <= h
    };
    Reason::Size.unless(has_exact_size(slot, ad) || flexible_size(slot, ad).is_some() || fits_screen())?;
    let loads_are_listed = || !ad.mimes.is_empty() && ad.mimes.iter().all(|mime| slot.mimes.contains(mime));
    Reason::Mime
        .unless(slot.mimes.is_absent() || loads_are_listed() || ad.is_html && slot.mimes.contains("text/html"))?;
    Reason::BannerType.unless(!slot.btype.meets(ad.kinds))
}

/// What the creative does not state is zero, which passes only where there is no limit.
fn check_stream(slot: &Stream, ad: &StreamAd, creative: &Creative) -> Result<(), Reason> {
    let has_duration = match &*slot.rqddurs {
        [] => ad.least_duration >= slot.minduration && is_at_most(ad.duration, slot.maxduration),
        exact => ad.duration > 0 && exact.contains(&ad.duration) && exact.contains(&ad.least_duration),
    };
    let has_protocol = slot.protocols.is_empty() || ad.protocol > 0 && slot.protocols.contains(ad.protocol);
    let allows_skip = slot.skip != Some(0) || !creative.attr.contains(SKIPPABLE);
    let has_companion = slot.has_companion || !ad.needs_companion;
    for part in &ad.parts {
        // Some encoders write a linearity that is not set as 0.
        let has_linearity = slot.linearity.allows(part.linearity) || slot.linearity.contains(0);
        // The player picks one file, so that one must keep every restriction.
        let check_file = |file: &MediaFile| {
            Reason::Mime.unless(slot.mimes.contains(&file.mime))?;
            Reason::Duration.unless(has_duration)?;
            Reason::Protocol.unless(has_protocol)?;
            Reason::Bitrate
                .unless(file.max_bitrate >= slot.minbitrate && is_at_most(file.min_bitrate, slot.maxbitrate))?;
            let has_shape = slot.boxingallowed != Some(0) || fills_player(file, slot);
            Reason::Playback.unless(has_shape && slot.delivery.allows(file.delivery))?;
            Reason::Playback.unless(allows_skip && has_linearity && has_companion)?;
            Reason::Api.unless(file.api == 0 || slot.api.contains(file.api))
        };
        first_success(part.files.iter().map(check_file)).map_err(|reason| reason.max(Reason::Mime))?;
    }
    Ok(())
}

/// Whether the file has the player's shape to within a pixel, as 854 by 480 has that of 16 by 9.
fn fills_player(file: &MediaFile, slot: &Stream) -> bool {
    let [w, h, player_w, player_h] = [file.w, file.h, slot.w, slot.h].map(u64::from);
    w > 0 && (w * player_h).abs_diff(h * player_w) <= player_h
}

/// Zero is no limit, and also a value that nobody has stated.
fn is_at_most(value: u32, limit: u32) -> bool {
    limit == 0 || (1..=limit).contains(&value)
}

fn allows_language(request: &Request, creative: &Creative) -> bool {
    const WORDLESS: &str = "xx";
    let is_allowed = |ours| ours == WORDLESS || request.wlang.contains(ours);
    request.wlang.is_absent() || creative.language.as_deref().is_some_and(is_allowed)
}
