//! A bid's markup: the creative's own, with its blanks filled and the exchange's trackers added.

use super::links::{Links, NoticeBase, Tokens, put};
use super::{Auction, Candidate, demands, fit, native};
use crate::bidder::campaigns::Creative;
use crate::bidder::campaigns::creative::{BannerAd, Media};
use crate::bidder::exchanges::Exchange;
use crate::text::digits;

/// Appends the member `adm`, and the ratio of a banner that fits by its shape.
pub(super) fn put_markup(out: &mut Vec<u8>, auction: &Auction, candidate: &Candidate, links: &Links) {
    let (imp, media) = (candidate.imp(), &candidate.creative().media);
    let fill = |out: &mut Vec<u8>, blank| links.fill(out, blank);
    put(out, [b",\"adm\":\""]);
    match media {
        Media::Banner(ad) => put_banner(out, auction, ad, links),
        Media::Video(ad) | Media::Audio(ad) => ad.adm.write(out, &fill),
        Media::Native(ad) => {
            let (slot, exchange) = (imp.native.as_ref().expect("the creative fits"), auction.exchange);
            native::write(out, slot, ad, exchange.native_wrapper, exchange.notices.markup, &fill);
        }
    }
    out.push(b'"');
    if let (Media::Banner(ad), Some(slot)) = (media, &imp.banner)
        && let Some(size) = fit::flexible_size(slot, ad)
    {
        put(out, [b",\"wratio\":"]);
        digits::put(out, size.wratio.into());
        put(out, [b",\"hratio\":"]);
        digits::put(out, size.hratio.into());
    }
}

fn put_banner(out: &mut Vec<u8>, auction: &Auction, ad: &BannerAd, links: &Links) {
    ad.adm.write(out, &|out, blank| links.fill_in_banner(out, blank));
    if auction.exchange.notices.markup {
        put(out, [br#"<img src=\""#]);
        links.put_tracker(out, b"&amp;");
        put(out, [br#"\" width=\"1\" height=\"1\" style=\"position:absolute;top:0;left:0\" alt=\"\">"#]);
    }
    if demands::adds_click_script(auction) {
        put(out, [b"<script>", auction.exchange.click.script.as_bytes(), b"</script>"]);
    }
}

/// The VAST document of a bid that left it to its `nurl`. `None` if the creative is neither video nor audio.
pub(crate) fn vast(creative: &Creative, exchange: &Exchange, base: &NoticeBase, tokens: &Tokens) -> Option<String> {
    let (Media::Video(ad) | Media::Audio(ad)) = &creative.media else { return None };
    let links = Links { base, exchange, tokens, has_multiplier: false };
    // Markup is kept as the inside of a JSON string.
    let mut json = vec![b'"'];
    ad.adm.write(&mut json, &|out, blank| links.fill(out, blank));
    json.push(b'"');
    serde_json::from_slice(&json).ok()
}
