//! Fills a native request's assets from a creative.

use crate::bidder::campaigns::creative::{NativeAd, NativeImage, NativeText};
use crate::bidder::campaigns::markup::{Blank, Markup};
use crate::bidder::openrtb::{Asset, Checked, ImageAsset, Native, NativeRequest};
use crate::text::digits;

/// Whether `ad` fills every required asset and at least one, and its trackers will be called.
pub(super) fn fits(request: &NativeRequest, ad: &NativeAd) -> bool {
    const IMPRESSION: u32 = 1;
    const PIXEL: u32 = 1;
    let offers = &request.eventtrackers;
    let takes_pixels =
        offers.is_empty() || offers.iter().any(|it| it.event == IMPRESSION && it.methods.contains(PIXEL));
    (takes_pixels || ad.trackers.is_none())
        && request.assets.iter().all(|asset| !asset.required.0 || fill(asset, ad).is_some())
        && request.assets.iter().any(|asset| fill(asset, ad).is_some())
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
pub(super) fn write(out: &mut Vec<u8>, slot: &Native, ad: &NativeAd, fill_blank: &impl Fn(&mut Vec<u8>, Blank)) {
    let request = slot.request();
    if slot.wants_wrapper() {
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
    if let Some((eventtrackers, imptrackers)) = &ad.trackers {
        out.push(b',');
        if request.eventtrackers.is_empty() { imptrackers } else { eventtrackers }.write(out, fill_blank);
    }
    out.extend_from_slice(if slot.wants_wrapper() { b"}}" } else { b"}" });
}
