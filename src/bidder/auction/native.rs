//! Fills a native request's assets from a creative.

use crate::bidder::campaigns::creative::{NativeAd, NativeImage, NativeText};
use crate::bidder::campaigns::markup::{Blank, Markup};
use crate::bidder::openrtb::{Asset, Checked, ImageAsset, Native, NativeRequest};
use crate::text::digits;

/// Whether `ad` fills every required asset and at least one, and its trackers will be called.
pub(super) fn fits(request: &NativeRequest, ad: &NativeAd) -> bool {
    (ad.pixels.is_empty() || takes_pixels(request))
        && request.assets.iter().all(|asset| !asset.required.0 || fill(asset, ad).is_some())
        && request.assets.iter().any(|asset| fill(asset, ad).is_some())
}

/// Whether the slot calls the URLs of impression pixels.
pub(super) fn takes_pixels(request: &NativeRequest) -> bool {
    const IMPRESSION: u32 = 1;
    const PIXEL: u32 = 1;
    let offers = &request.eventtrackers;
    offers.is_empty() || offers.iter().any(|offer| offer.event == IMPRESSION && offer.methods.contains(PIXEL))
}

/// The asset's id, and the first part of `ad` that suits it. Text is never cut to fit.
fn fill<'c>(asset: &Checked<Asset>, ad: &'c NativeAd) -> Option<(u32, &'c Markup)> {
    let id = asset.id.filter(|_| !asset.illegible)?;
    let text = |texts: &'c [NativeText], kind, len| {
        texts.iter().find(|text| text.kind == kind && (len == 0 || text.characters <= len)).map(|text| &text.member)
    };
    let member = match (&asset.title, &asset.data, &asset.img) {
        (Some(title), None, None) => text(&ad.titles, 0, title.len),
        (None, Some(data), None) => text(&ad.data, data.kind, data.len),
        (None, None, Some(wanted)) => ad.images.iter().find(|image| suits(wanted, image)).map(|image| &image.member),
        _ => None,
    };
    Some((id, member?))
}

fn suits(wanted: &ImageAsset, image: &NativeImage) -> bool {
    let side = |ours, exact, least| if least > 0 { ours >= least } else { exact == 0 || ours == exact };
    (wanted.kind == 0 || wanted.kind == image.kind)
        && side(image.w, wanted.w, wanted.wmin)
        && side(image.h, wanted.h, wanted.hmin)
        && (wanted.mimes.is_absent() || image.mime.as_ref().is_some_and(|mime| wanted.mimes.contains(mime)))
}

/// Appends the reply, escaped for the inside of the `adm` string.
///
/// `wrap` puts it inside `{"native":…}` whatever the request's version. `bill_pixel` adds the bill URL to its pixels.
pub(super) fn write(
    out: &mut Vec<u8>,
    slot: &Native,
    ad: &NativeAd,
    wrap: bool,
    bill_pixel: bool,
    fill_blank: &impl Fn(&mut Vec<u8>, Blank),
) {
    let request = slot.request();
    let wrap = wrap || slot.wants_wrapper();
    if wrap {
        out.extend_from_slice(br#"{\"native\":"#);
    }
    out.extend_from_slice(br#"{\"assets\":["#);
    for (n, (id, member)) in request.assets.iter().filter_map(|asset| fill(asset, ad)).enumerate() {
        out.extend_from_slice(if n == 0 { br#"{\"id\":"# } else { br#",{\"id\":"# });
        digits::put(out, id.into());
        out.push(b',');
        member.write(out, fill_blank);
        out.push(b'}');
    }
    out.extend_from_slice(b"],");
    ad.link.write(out, fill_blank);
    if let Some(privacy) = ad.privacy.as_ref().filter(|_| request.privacy.0) {
        out.push(b',');
        privacy.write(out, fill_blank);
    }
    if bill_pixel || !ad.pixels.is_empty() {
        write_pixels(out, request, ad, bill_pixel, fill_blank);
    }
    out.extend_from_slice(if wrap { b"}}" } else { b"}" });
}

/// Native 1.2 takes pixels as `eventtrackers`, and earlier versions as `imptrackers`.
fn write_pixels(
    out: &mut Vec<u8>,
    request: &NativeRequest,
    ad: &NativeAd,
    bill_pixel: bool,
    fill_blank: &impl Fn(&mut Vec<u8>, Blank),
) {
    let (key, before_url, after_url) = if request.eventtrackers.is_empty() {
        (r#",\"imptrackers\":["#, r#"\""#, r#"\""#)
    } else {
        (r#",\"eventtrackers\":["#, r#"{\"event\":1,\"method\":1,\"url\":\""#, r#"\"}"#)
    };
    out.extend_from_slice(key.as_bytes());
    for position in 0..ad.pixels.len() + usize::from(bill_pixel) {
        if position > 0 {
            out.push(b',');
        }
        out.extend_from_slice(before_url.as_bytes());
        match ad.pixels.get(position) {
            Some(url) => url.write(out, fill_blank),
            None => fill_blank(out, Blank::BillUrl { ampersand: "&" }),
        }
        out.extend_from_slice(after_url.as_bytes());
    }
    out.push(b']');
}
