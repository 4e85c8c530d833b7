//! Reads a video or an audio creative. What the campaign file leaves out is taken from the VAST.

use super::findings::{Findings, read_mime, read_optional_size};
use super::html;
use super::vast::{self, Vast};
use crate::bidder::campaigns::creative::{LINEAR, MediaFile, OVERLAY, StreamAd, StreamPart};
use crate::bidder::campaigns::markup::Markup;
use crate::bidder::document::{Node, Object};
use crate::bidder::openrtb::Codes;

/// What the campaign file says of the ad.
struct Stated {
    mimes: Vec<Box<str>>,
    size: Option<(u32, u32)>,
    duration: Option<u32>,
    bitrate: Option<u32>,
    delivery: Option<u32>,
    linearity: Option<u32>,
    protocols: Vec<u32>,
}

/// `format` is the creative's `video` or `audio`, and `source` is the text of `adm`.
pub(super) fn read(format: &Object, is_video: bool, adm: Node, source: &str, findings: &mut Findings) -> StreamAd {
    // XML allows nothing before its declaration.
    let source = source.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let stated = read_stated(format, is_video);
    let vast = read_vast(adm, source);
    findings.is_insecure |= vast.is_insecure;
    findings.is_skippable |= vast.is_skippable;
    if is_video {
        findings.is_skippable |= format.get("skip").and_then(Node::boolean) == Some(true);
    }

    let parts: Box<[StreamPart]> = match &vast.ads[..] {
        [] => [part(&vast::Ad::default(), &stated)].into(),
        ads => ads.iter().map(|ad| part(ad, &stated)).collect(),
    };
    declare_frameworks(&parts, findings);
    let (shortest, longest) = vast.seconds();
    let first_size = || parts[0].files.iter().map(|file| (file.w, file.h)).find(|&(w, h)| w > 0 && h > 0);
    let (w, h) = if is_video { stated.size.or_else(first_size).unwrap_or_default() } else { (0, 0) };
    // A bid names one version, so of several it is the document's own.
    let stated_protocol = stated.protocols.first().copied().filter(|_| !stated.protocols.contains(&vast.protocol));
    let ad = StreamAd {
        w,
        h,
        parts,
        duration: stated.duration.unwrap_or(longest),
        least_duration: stated.duration.unwrap_or(shortest),
        is_sequence: vast.ads.iter().filter(|ad| ad.is_in_sequence).count() > 1,
        needs_companion: vast.needs_companion,
        protocol: stated_protocol.unwrap_or(vast.protocol),
        adm: Markup::vast(source, findings.has_landing, &vast.impression_places),
    };
    warn_of_contradictions(format, &stated, &vast);
    note_unknowns(format, &ad, is_video, source);
    ad
}

fn read_stated(format: &Object, is_video: bool) -> Stated {
    let mimes = format.get("mimes").map(|list| list.some_items("name the media files' types")).unwrap_or_default();
    Stated {
        mimes: mimes.into_iter().filter_map(read_mime).collect(),
        size: if is_video { read_optional_size(format) } else { None },
        duration: format.whole("duration", 86_400),
        bitrate: format.whole("bitrate", 1_000_000),
        delivery: format.whole("delivery", 3),
        linearity: if is_video { format.whole("linearity", 2) } else { None },
        protocols: format.list("protocol", |node| node.whole(1..=Codes::HIGHEST)),
    }
}

fn read_vast(adm: Node, source: &str) -> Vast {
    if !source.contains("<VAST") && !source.contains("<DAAST") {
        adm.note("this is not VAST; write the XML itself, and put a tag's URL in a VAST wrapper");
    }
    match Vast::read(source) {
        Ok(vast) => {
            if vast.ads.is_empty() {
                adm.warn("the VAST has no <Ad> with an <InLine> or a <Wrapper>, so a player has nothing to show");
            }
            vast
        }
        Err(error) => {
            let cure = "close every tag, and write each & as &amp; or put its URL in CDATA";
            adm.warn(format!("the VAST cannot be read as XML ({error}), so players will refuse it; {cure}"));
            // Of the facts that can no longer be told for sure, these two restrict where it bids.
            let is_insecure = html::names_plain_http(&source.to_ascii_lowercase());
            Vast { is_insecure, is_skippable: source.contains("skipoffset="), ..Vast::default() }
        }
    }
}

fn part(ad: &vast::Ad, stated: &Stated) -> StreamPart {
    let is_stated = |file: &&MediaFile| stated.mimes.contains(&file.mime);
    let mut files: Vec<MediaFile> = ad.files.iter().filter(is_stated).cloned().collect();
    // A wrapper has no files, a file may state no type, and players of overlays often list only video types.
    let untyped = ad.files.iter().find(|file| file.mime.is_empty() || ad.is_overlay).cloned();
    if let Some(model) = untyped.or_else(|| ad.files.is_empty().then(MediaFile::default)) {
        files.extend(stated.mimes.iter().map(|mime| MediaFile { mime: mime.clone(), ..model.clone() }));
    }
    if files.is_empty() {
        files.extend(ad.files.iter().filter(|file| !file.mime.is_empty()).cloned());
    }
    for file in &mut files {
        file.min_bitrate = stated.bitrate.unwrap_or(file.min_bitrate);
        file.max_bitrate = stated.bitrate.unwrap_or(file.max_bitrate);
        file.delivery = stated.delivery.unwrap_or(file.delivery);
        if let Some((w, h)) = stated.size {
            file.w = w;
            file.h = h;
        }
    }
    let linearity = stated.linearity.unwrap_or(if ad.is_overlay { OVERLAY } else { LINEAR });
    StreamPart { linearity, files: files.into() }
}

/// An ad with no plain file to fall back on needs its files' framework wherever it plays, and its bids say so.
fn declare_frameworks(parts: &[StreamPart], findings: &mut Findings) {
    for part in parts {
        if let Some(first) = part.files.first().filter(|file| file.api > 0)
            && part.files.iter().all(|file| file.api == first.api)
            && !findings.apis.contains(&first.api)
        {
            findings.apis.push(first.api);
        }
    }
}

fn warn_of_contradictions(format: &Object, stated: &Stated, vast: &Vast) {
    let warn = |key: &str, message: String| format.get(key).unwrap_or(format.node).warn(message);
    let (_, seconds) = vast.seconds();
    if stated.duration.is_some_and(|duration| seconds > 0 && duration.abs_diff(seconds) > 1) {
        warn("duration", format!("the VAST plays for {seconds} seconds; remove this key, and that is used"));
    }
    if stated.duration.is_none() && matches!(&vast.ads[..], [ad] if ad.is_barely_over) {
        let meant = seconds - 1;
        let cost = format!("the VAST runs just over {meant} seconds, so it gets no bid where that is the limit");
        warn("duration", format!("{cost}; add \"duration\": {meant}"));
    }
    if vast.protocol > 0 && !stated.protocols.is_empty() && !stated.protocols.contains(&vast.protocol) {
        warn("protocol", format!("the VAST is of protocol {}; remove this key, and that is used", vast.protocol));
    }
    let may_have = |ad: &vast::Ad, mime: &str| {
        ad.is_overlay || ad.files.is_empty() || ad.files.iter().any(|file| file.mime.is_empty() || *file.mime == *mime)
    };
    let is_absent = |mime: &str| !vast.ads.is_empty() && !vast.ads.iter().any(|ad| may_have(ad, mime));
    if let Some(mime) = stated.mimes.iter().find(|mime| is_absent(mime)) {
        warn("mimes", format!("the VAST has no file of type {mime}; remove this key, and its own types are used"));
    }
}

/// Notes each fact that neither the campaign file nor the VAST gives.
fn note_unknowns(format: &Object, ad: &StreamAd, is_video: bool, source: &str) {
    // Every request lists the types it takes.
    if ad.parts.iter().any(|part| part.files.is_empty()) && format.get("mimes").is_none() {
        let example = if is_video { "[\"video/mp4\"]" } else { "[\"audio/mpeg\"]" };
        if source.to_ascii_lowercase().contains("<mediafile") {
            format.node.warn(format!("an ad's type cannot be read, so it never bids; add \"mimes\": {example}"));
        } else {
            format.require("mimes", example);
        }
        return;
    }
    let lacks_bitrate = |part: &StreamPart| {
        part.linearity == LINEAR && part.files.iter().all(|file| file.max_bitrate == 0 && file.api == 0)
    };
    let facts = [
        ("duration", ad.duration == 0),
        ("protocol", ad.protocol == 0),
        ("bitrate", ad.parts.iter().any(lacks_bitrate)),
    ];
    for (key, _) in facts.iter().filter(|(_, is_unknown)| *is_unknown) {
        format.node.warn(format!("the VAST gives no {key}, so it gets no bid where that is restricted; add \"{key}\""));
    }
}
