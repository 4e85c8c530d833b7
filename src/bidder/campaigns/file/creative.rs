//! Reads one creative, and renders the part of a bid that never changes.

use std::collections::HashSet;

use serde::Serialize;

use super::findings::{Findings, check_placeholders, read_mime, read_size};
use super::html::Html;
use super::targeting::read_language;
use super::{native, stream};
use crate::bidder::campaigns::Creative;
use crate::bidder::campaigns::creative::{BannerAd, MRAID_1, Media, SKIPPABLE};
use crate::bidder::campaigns::markup::{CLICK_ID, CLICK_URL, Markup, Syntax};
use crate::bidder::document::{Node, Object};
use crate::bidder::openrtb::Codes;

const KEYS: &[&str] = &[
    "id",
    "banner",
    "video",
    "audio",
    "native",
    "adm",
    "attr",
    "api",
    "language",
    "iurl",
    "weight",
    "landing",
    "restricted_category",
];
/// Those from `adm` on may stand in the format's own object as well as in the creative.
const BANNER_KEYS: &[&str] = &["w", "h", "mimes", "adm", "api"];
const VIDEO_KEYS: &[&str] =
    &["w", "h", "linearity", "skip", "mimes", "duration", "protocol", "bitrate", "delivery", "adm", "api"];
const AUDIO_KEYS: &[&str] = VIDEO_KEYS.split_at(4).1;
const MAX_WEIGHT: u32 = 1_000_000;
/// How many of a campaign's first creatives are checked for hiding a later one.
const MAX_COMPARED: usize = 100;

/// What a campaign says of itself in each of its bids.
pub(super) struct Advertiser {
    pub campaign_id: Box<str>,
    pub adomain: Box<[Box<str>]>,
    pub cat: Box<[Box<str>]>,
    pub cattax: u32,
    pub bundle: Option<Box<str>>,
}

/// Reads the `id` of a campaign or a creative, which must not be among `taken`.
pub(super) fn read_id(object: &Object, taken: &mut HashSet<Box<str>>) -> Box<str> {
    let Some(node) = object.require("id", "\"shoes\"") else { return Box::default() };
    let id = node.name().inspect(|id| {
        if !taken.insert(id.clone()) {
            node.note("this id is used earlier in the list; give each its own");
        }
    });
    id.unwrap_or_default()
}

/// Reads a campaign's creatives.
pub(super) fn read_all(campaign: &Object, advertiser: &Advertiser) -> Box<[Creative]> {
    let list = campaign.require("creatives", "[{\"id\": …, \"banner\": {\"w\": 300, \"h\": 250}, \"adm\": …}]");
    let nodes = list.map(|list| list.some_items("add a creative")).unwrap_or_default();
    let mut ids = HashSet::new();
    let mut creatives: Vec<Creative> = Vec::with_capacity(nodes.len());
    for node in nodes {
        let Some(creative) = read(node, advertiser, &mut ids) else { continue };
        if let Some(earlier) = creatives.iter().take(MAX_COMPARED).find(|earlier| hides(earlier, &creative)) {
            let cure = "to rotate them, give each a \"weight\"";
            node.warn(format!(
                "{:?} comes first and fits wherever this does, so this never bids; {cure}",
                earlier.id()
            ));
        }
        creatives.push(creative);
    }
    creatives.into()
}

/// Whether `earlier` takes every impression that `later` fits.
fn hides(earlier: &Creative, later: &Creative) -> bool {
    let has_same_format = match (&earlier.media, &later.media) {
        (Media::Banner(a), Media::Banner(b)) => {
            (a.w, a.h, a.is_html) == (b.w, b.h, b.is_html) && a.mimes == b.mimes && b.kinds.covers(a.kinds)
        }
        (Media::Video(a), Media::Video(b)) | (Media::Audio(a), Media::Audio(b)) => {
            (a.duration, a.least_duration, a.protocol) == (b.duration, b.least_duration, b.protocol)
                && a.parts == b.parts
        }
        _ => false,
    };
    has_same_format
        && (earlier.weight.is_none() || later.weight.is_none())
        && later.attr.covers(earlier.attr)
        && later.api.covers(earlier.api)
        && later.language == earlier.language
        && later.restricted_category == earlier.restricted_category
        && later.has_iurl <= earlier.has_iurl
        && later.insecure >= earlier.insecure
        && later.calls_bill_url >= earlier.calls_bill_url
}

fn read_landing(node: Node) -> Option<Box<str>> {
    let url = node.text()?;
    let url = url.trim();
    if !url.contains("://") || url.contains(|c: char| c.is_control() || c == ' ') {
        return node.expected("a whole URL without spaces, starting with https://");
    }
    check_placeholders(node, url, &[CLICK_ID]);
    Some(url.into())
}

fn read(node: Node, advertiser: &Advertiser, ids: &mut HashSet<Box<str>>) -> Option<Creative> {
    let object = node.object(KEYS)?;
    let id = read_id(&object, ids);
    let mut attr: Vec<u32> = object.list("attr", |node| node.whole(1..=999_999));
    let language = object.get("language").and_then(read_language);
    let iurl = object.get("iurl").and_then(Node::text);
    let landing = object.get("landing").and_then(read_landing);
    let mut findings = Findings { has_landing: landing.is_some(), apis: read_apis(&object), ..Findings::default() };
    let media = read_media(&object, &mut findings)?;
    if let Some(node) = object.get("landing").filter(|_| !findings.has_click_url) {
        node.warn(format!("nothing leads here; put {CLICK_URL} where the ad has its link"));
    }
    if findings.is_skippable && !attr.contains(&SKIPPABLE) {
        attr.push(SKIPPABLE);
    }

    let apis = findings.apis;
    let mut members = BidMembers::default();
    members.add("cid", Some(&advertiser.campaign_id));
    members.add("mtype", Some(media.media_type() as u8));
    members.add("cat", (!advertiser.cat.is_empty()).then_some(&advertiser.cat));
    members.add("cattax", (advertiser.cattax != 1).then_some(advertiser.cattax));
    members.add("bundle", advertiser.bundle.as_ref());
    members.add("attr", (!attr.is_empty()).then_some(&attr));
    members.add("apis", (!apis.is_empty()).then_some(&apis));
    members.add("api", apis.first());
    members.add("language", language.as_ref());
    members.add("iurl", iurl.as_ref());
    members.describe(&media);
    Some(Creative {
        restricted_category: object.list("restricted_category", |node| node.whole(1..=u32::MAX)),
        has_iurl: iurl.is_some(),
        adomain_member: BidMembers::only("adomain", &advertiser.adomain),
        crid_member: BidMembers::only("crid", &id),
        id,
        media,
        attr: attr.into_iter().collect(),
        api: apis.into_iter().collect(),
        language,
        weight: object.whole("weight", MAX_WEIGHT),
        landing,
        insecure: findings.is_insecure,
        calls_bill_url: findings.calls_bill_url,
        names_click: findings.has_click_url || findings.has_click_id,
        bid_members: members.0.into(),
    })
}

fn read_apis(object: &Object) -> Vec<u32> {
    object.list("api", |node| node.whole(1..=Codes::HIGHEST))
}

#[derive(Default)]
struct BidMembers(Vec<u8>);

impl BidMembers {
    fn only(key: &str, value: impl Serialize) -> Box<[u8]> {
        let mut members = Self::default();
        members.add(key, Some(value));
        members.0.into()
    }

    fn add(&mut self, key: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            for text in [",\"", key, "\":"] {
                self.0.extend_from_slice(text.as_bytes());
            }
            serde_json::to_writer(&mut self.0, &value).expect("text and numbers are always JSON");
        }
    }

    fn describe(&mut self, media: &Media) {
        let (w, h) = match media {
            Media::Banner(banner) => (banner.w, banner.h),
            Media::Video(stream) | Media::Audio(stream) => {
                self.add("dur", (stream.duration > 0).then_some(stream.duration));
                self.add("protocol", (stream.protocol > 0).then_some(stream.protocol));
                (stream.w, stream.h)
            }
            Media::Native(_) => (0, 0),
        };
        self.add("w", (w > 0).then_some(w));
        self.add("h", (h > 0).then_some(h));
    }
}

fn read_media(object: &Object, findings: &mut Findings) -> Option<Media> {
    let mut given = ["banner", "video", "audio", "native"].into_iter().filter_map(|key| Some((key, object.get(key)?)));
    let Some((key, node)) = given.next() else {
        if !object.has_misspelling() {
            object.node.note("the creative has no format; add \"banner\", \"video\", \"audio\" or \"native\"");
        }
        return None;
    };
    for (_, extra) in given {
        extra.note(format!("the creative is already a {key}; make this a creative of its own"));
    }
    if key == "native" {
        if let Some(adm) = object.get("adm") {
            adm.note("native markup is built from the title, images and data; remove \"adm\"");
        }
        return Some(Media::Native(native::read(node, findings)?.into()));
    }
    let (keys, example) = match key {
        "banner" => (BANNER_KEYS, "\"<a href=…><img src=…></a>\""),
        "video" => (VIDEO_KEYS, "\"<VAST …>\""),
        _ => (AUDIO_KEYS, "\"<VAST …>\""),
    };
    let format = node.object(keys)?;
    findings.apis.extend(read_apis(&format));
    if let Some(inner) = object.get("adm").and(format.get("adm")) {
        inner.note("the creative has markup already; keep one \"adm\"");
    }
    let adm = format.get("adm").or_else(|| object.require("adm", example));
    let source = adm.and_then(|adm| findings.read(adm));
    Some(match key {
        "banner" => Media::Banner(read_banner(&format, &source.unwrap_or_default(), findings)),
        "video" => Media::Video(stream::read(&format, true, adm?, &source?, findings).into()),
        _ => Media::Audio(stream::read(&format, false, adm?, &source?, findings).into()),
    })
}

fn read_banner(banner: &Object, source: &str, findings: &mut Findings) -> BannerAd {
    let (w, h) = read_size(banner);
    let html = Html::read(&source.to_ascii_lowercase());
    findings.is_insecure |= html.is_insecure;
    // The later versions of MRAID are 5 and 6.
    if html.needs_mraid && !findings.apis.iter().any(|api| [MRAID_1, 5, 6].contains(api)) {
        findings.apis.push(MRAID_1);
    }
    let stated: Box<[_]> = banner.list("mimes", read_mime);
    let is_html = stated.is_empty();
    let mimes = if is_html { html.picture_types } else { stated };
    BannerAd { w, h, kinds: html.kinds, mimes, is_html, adm: Markup::new(source, Syntax::Html, findings.has_landing) }
}
