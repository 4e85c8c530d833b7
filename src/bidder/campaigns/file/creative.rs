//! Reads one creative, and renders the part of a bid that never changes.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::inspect::{self, Vast};
use super::native;
use super::targeting::read_language;
use crate::bidder::campaigns::Creative;
use crate::bidder::campaigns::creative::{BannerAd, Media, Rendition, SKIPPABLE, StreamAd};
use crate::bidder::campaigns::markup::{self, BID_ID, BILL_URL, Markup, Syntax};
use crate::bidder::document::{Node, Object};
use crate::bidder::openrtb::{Codes, names};
use crate::text::spelling::edit_distance;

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
const MAX_MARKUP_BYTES: usize = 256 << 10;
const MAX_WEIGHT: u32 = 1_000_000;
const MAX_PIXELS: u32 = 20_000;

/// What a campaign says of itself in each of its bids.
pub(super) struct Advertiser {
    pub campaign_id: Box<str>,
    pub adomain: Box<[Box<str>]>,
    pub cat: Box<[Box<str>]>,
    pub cattax: u32,
    pub bundle: Option<Box<str>>,
}

/// What a creative's markup shows about it, so that nobody has to declare it.
#[derive(Default)]
pub(super) struct Findings {
    pub has_landing: bool,
    insecure: bool,
    calls_bill_url: bool,
    skippable: bool,
    apis: Vec<u32>,
}

impl Findings {
    /// Reads markup or an address, and takes note of what is in it.
    pub fn read(&mut self, node: Node) -> Option<String> {
        let source = node.text()?;
        if source.len() > MAX_MARKUP_BYTES {
            return node.expected(format_args!("at most {} KiB, and load the rest by URL", MAX_MARKUP_BYTES >> 10));
        }
        if source.contains("{{") {
            check_placeholders(node, &source);
            self.calls_bill_url |= source.contains(BILL_URL);
        }
        self.insecure |= markup::is_insecure(&source);
        Some(source.into_owned())
    }
}

/// Other templates use double braces too, so only a near miss of one of ours is a fault.
fn check_placeholders(node: Node, source: &str) {
    for piece in source.split("{{").skip(1) {
        let Some((typed, _)) = piece.split_once("}}").filter(|(typed, _)| typed.len() < 16) else { continue };
        let typed = typed.trim_start_matches('{');
        let folded = typed.trim().to_ascii_lowercase();
        for placeholder in [BID_ID, BILL_URL] {
            let name = placeholder.trim_matches(['{', '}']);
            if typed != name && edit_distance(folded.as_bytes(), name.as_bytes()) <= 1 {
                return node
                    .note(format!("{{{{{}}}}} would not be filled in; write {placeholder}", typed.escape_debug()));
            }
        }
    }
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
    nodes.into_iter().filter_map(|node| read(node, advertiser, &mut ids)).collect()
}

fn read_landing(node: Node) -> Option<Box<str>> {
    let url = node.text()?;
    let url = url.trim();
    if !url.contains("://") || url.contains(|c: char| c.is_control() || c == ' ') {
        return node.expected("a whole URL without spaces, starting with https://");
    }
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
    if findings.skippable && !attr.contains(&SKIPPABLE) {
        attr.push(SKIPPABLE);
    }

    let (mut members, apis) = (BidMembers::default(), findings.apis);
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
        insecure: findings.insecure,
        calls_bill_url: findings.calls_bill_url,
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
            [",\"", key, "\":"].iter().for_each(|text| self.0.extend_from_slice(text.as_bytes()));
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
        _ => (if key == "video" { VIDEO_KEYS } else { AUDIO_KEYS }, "\"<VAST …>\""),
    };
    let format = node.object(keys)?;
    findings.apis.extend(read_apis(&format));
    if let Some(inner) = object.get("adm").and(format.get("adm")) {
        inner.note("the creative has markup already; keep one \"adm\"");
    }
    let adm = format.get("adm").or_else(|| object.require("adm", example));
    let source = adm.and_then(|adm| findings.read(adm)).unwrap_or_default();
    if key == "banner" {
        return Some(Media::Banner(read_banner(&format, &source, findings.has_landing)));
    }
    if let Some(adm) = adm.filter(|_| !source.is_empty() && !source.contains("<VAST") && !source.contains("<DAAST")) {
        adm.note("this is not VAST; write the XML itself, and put a tag's URL in a VAST wrapper");
    }
    let says_skip = key == "video" && format.get("skip").and_then(Node::boolean) == Some(true);
    findings.skippable = says_skip || source.contains("skipoffset=");
    let stream = read_stream(&format, key == "video", &source, findings.has_landing).into();
    Some(if key == "video" { Media::Video(stream) } else { Media::Audio(stream) })
}

/// A size that may be left out, but not by half.
pub(super) fn read_optional_size(object: &Object) -> Option<(u32, u32)> {
    object.get("w").or(object.get("h")).map(|_| read_size(object))
}

fn read_size(object: &Object) -> (u32, u32) {
    let side = |key, example| object.require(key, example).and_then(|node| node.whole(1..=MAX_PIXELS)).unwrap_or(0);
    (side("w", "300"), side("h", "250"))
}

pub(super) fn read_mime(node: Node) -> Option<Box<str>> {
    let name = Some(node.name()?).filter(|name| name.split('/').count() == 2);
    let name = name.or_else(|| node.expected("one MIME type, such as \"video/mp4\" or \"image/png\""))?;
    Some(names::mime(&name).to_ascii_lowercase().into())
}

fn read_banner(banner: &Object, source: &str, has_landing: bool) -> BannerAd {
    const TEXT: u32 = 1;
    const TAGS: [(&str, u32); 3] = [("<img", 2), ("<script", 3), ("<iframe", 4)];
    let (w, h) = read_size(banner);
    let folded = source.to_ascii_lowercase();
    let kinds: Codes = TAGS.iter().filter(|(tag, _)| folded.contains(tag)).map(|(_, kind)| *kind).collect();
    let kinds = if kinds.is_empty() { kinds.with(TEXT) } else { kinds };
    let declared: Box<[_]> = banner.list("mimes", read_mime);
    let is_html = declared.is_empty();
    let mimes = if is_html { inspect::picture_types(&folded) } else { declared };
    BannerAd { w, h, kinds, mimes, is_html, adm: Markup::new(source, Syntax::Html, has_landing) }
}

/// What the file leaves out is read from the VAST.
fn read_stream(stream: &Object, is_video: bool, source: &str, has_landing: bool) -> StreamAd {
    const LINEAR: u32 = 1;
    const OVERLAY: u32 = 2;
    const STREAMING: u32 = 1;
    const PROGRESSIVE: u32 = 2;
    let folded = source.to_ascii_lowercase();
    let vast = Vast::read(&folded);
    let size = || read_optional_size(stream).or(vast.files.iter().map(|file| file.size).find(|&(w, h)| w.min(h) > 0));
    let (w, h) = is_video.then(size).flatten().unwrap_or_default();
    // A bid names one version, so of several it is the document's own.
    let protocols: Vec<u32> = stream.list("protocol", |node| node.whole(1..=Codes::HIGHEST));
    let protocol = protocols.first().copied().filter(|_| !protocols.contains(&vast.protocol));
    let linearity = is_video.then(|| stream.whole("linearity", 2)).flatten();
    let is_streamed = !vast.files.is_empty() && vast.files.iter().all(|file| file.is_streamed);
    StreamAd {
        w,
        h,
        files: read_renditions(stream, &vast, if is_video { "[\"video/mp4\"]" } else { "[\"audio/mpeg\"]" }),
        duration: stream.whole("duration", 86_400).unwrap_or(vast.seconds),
        protocol: protocol.unwrap_or(vast.protocol),
        linearity: linearity.unwrap_or(if vast.is_overlay { OVERLAY } else { LINEAR }),
        delivery: stream.whole("delivery", 3).unwrap_or(if is_streamed { STREAMING } else { PROGRESSIVE }),
        adm: Markup::new(source, Syntax::Xml, has_landing),
    }
}

fn read_renditions(stream: &Object, vast: &Vast, example: &str) -> Box<[Rendition]> {
    // Every request lists the types it takes, so a creative of no known type could never bid.
    let mimes = if vast.files.is_empty() { stream.require("mimes", example) } else { stream.get("mimes") };
    let mimes = mimes.map(|node| node.some_items("name the media files' types")).unwrap_or_default();
    let mimes: BTreeSet<_> = mimes.into_iter().filter_map(read_mime).collect();
    let bitrate = stream.whole("bitrate", 1_000_000);
    let found = vast.files.iter().filter(|file| mimes.is_empty() || mimes.contains(file.mime));
    let files = found.map(|file| (file.mime, file.bitrate)).chain(mimes.iter().map(|mime| (&**mime, 0)));
    files.map(|(mime, found)| Rendition { mime: mime.into(), bitrate: bitrate.unwrap_or(found) }).collect()
}
