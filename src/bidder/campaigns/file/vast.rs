//! What a VAST document says about itself, ad by ad and file by file. Zero means that it does not say.

use roxmltree::{Document, Node, ParsingOptions};

use super::html::{self, Html};
use crate::bidder::campaigns::creative::{MediaFile, PROGRESSIVE, STREAMING, VPAID_1, VPAID_2};
use crate::bidder::openrtb::names;

/// The parser goes one call deeper for each open element, so this also bounds its stack.
const MAX_NODES: u32 = 4_000;

#[derive(Default)]
pub(super) struct Vast {
    pub ads: Vec<Ad>,
    /// OpenRTB's number for the version, and that of a wrapper if any ad is one.
    pub protocol: u32,
    pub is_skippable: bool,
    pub is_insecure: bool,
    /// The offsets at which an `<Impression>` may be added: one for each ad, ascending.
    pub impression_places: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Ad {
    /// Whether it has a `sequence`, and so plays one after another with the others that do.
    pub is_in_sequence: bool,
    pub is_overlay: bool,
    pub seconds: u32,
    /// The alternatives it comes in. One that states no type has an empty `mime`.
    pub files: Vec<MediaFile>,
}

impl Vast {
    pub fn read(xml: &str) -> Result<Self, roxmltree::Error> {
        let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
        let document = Document::parse_with_options(xml, options)?;
        let root = document.root_element();
        let mut vast = Self { is_insecure: root.descendants().any(loads_over_http), ..Self::default() };
        let mut has_wrapper = false;
        for ad in root.children().filter(|child| is(*child, "Ad")) {
            let Some(body) = ad.children().find(|child| is(*child, "InLine") || is(*child, "Wrapper")) else {
                continue;
            };
            has_wrapper |= is(body, "Wrapper");
            vast.is_skippable |= find(body, "Linear").any(|linear| attribute(linear, "skipoffset").is_some());
            vast.impression_places.extend(impression_place(body));
            vast.ads.push(read_ad(ad, body));
        }
        vast.protocol = inline_and_wrapper_codes(root).map_or(0, |codes| codes[usize::from(has_wrapper)]);
        Ok(vast)
    }

    /// The least and the most seconds that a player may spend on it: on the whole sequence, or on any one other ad.
    pub fn seconds(&self) -> (u32, u32) {
        if self.ads.iter().any(|ad| ad.seconds == 0) {
            return (0, 0);
        }
        let in_sequence = self.ads.iter().filter(|ad| ad.is_in_sequence).map(|ad| ad.seconds);
        let sequence = in_sequence.fold(0, u32::saturating_add);
        let alone = || self.ads.iter().filter(|ad| !ad.is_in_sequence).map(|ad| ad.seconds);
        let shortest = if sequence > 0 { sequence } else { alone().min().unwrap_or(0) };
        (shortest, alone().fold(sequence, u32::max))
    }
}

fn read_ad(ad: Node, body: Node) -> Ad {
    let is_in_sequence = attribute(ad, "sequence").is_some();
    // What later versions have in `<Linear>`, VAST 1.0 has in `<Video>`.
    if let Some(linear) = find(body, "Linear").next().or_else(|| find(body, "Video").next()) {
        let seconds = find(linear, "Duration").next().and_then(|duration| seconds(&text(duration)));
        let files = find(linear, "MediaFile").map(read_media_file).collect();
        return Ad { is_in_sequence, is_overlay: false, seconds: seconds.unwrap_or(0), files };
    }
    let overlays: Vec<Node> = find(body, "NonLinear").collect();
    let suggested = overlays.iter().filter_map(|overlay| seconds(attribute(*overlay, "minSuggestedDuration")?));
    Ad {
        is_in_sequence,
        is_overlay: !overlays.is_empty(),
        seconds: suggested.max().unwrap_or(0),
        files: overlays.iter().flat_map(|overlay| overlay.children()).filter_map(read_resource).collect(),
    }
}

fn read_media_file(file: Node) -> MediaFile {
    let mime = mime(attribute(file, "type").unwrap_or_default());
    let is_streamed = match attribute(file, "delivery") {
        Some(delivery) => delivery.eq_ignore_ascii_case("streaming"),
        None => mime.ends_with("mpegurl") || mime.ends_with("dash+xml"),
    };
    // An adaptive stream states a range in place of one rate.
    let fixed = number(file, "bitrate");
    let least = if fixed > 0 { fixed } else { number(file, "minBitrate") };
    let most = if fixed > 0 { fixed } else { number(file, "maxBitrate") };
    MediaFile {
        api: framework(file, &mime),
        mime,
        min_bitrate: if least > 0 { least } else { most },
        max_bitrate: most.max(least),
        delivery: if is_streamed { STREAMING } else { PROGRESSIVE },
        w: number(file, "width"),
        h: number(file, "height"),
    }
}

/// Reads one of the forms that an overlay comes in.
fn read_resource(resource: Node) -> Option<MediaFile> {
    let overlay = resource.parent_element()?;
    let mime = if is(resource, "StaticResource") {
        mime(attribute(resource, "creativeType").unwrap_or_default())
    } else if is(resource, "HTMLResource") || is(resource, "IFrameResource") {
        "text/html".into()
    } else {
        return None;
    };
    Some(MediaFile {
        api: framework(overlay, &mime),
        mime,
        w: number(overlay, "width"),
        h: number(overlay, "height"),
        ..MediaFile::default()
    })
}

/// The framework without which a file cannot play. Ad servers also label plain video files `VPAID`.
fn framework(file: Node, mime: &str) -> u32 {
    let says_vpaid = attribute(file, "apiFramework").is_some_and(|name| name.to_ascii_lowercase().starts_with("vpaid"));
    match mime {
        "application/x-shockwave-flash" if says_vpaid => VPAID_1,
        "text/javascript" => VPAID_2,
        _ if says_vpaid && !mime.starts_with("video/") && !mime.starts_with("audio/") => VPAID_2,
        _ => 0,
    }
}

fn mime(stated: &str) -> Box<str> {
    let without_codecs = stated.split(';').next().unwrap_or(stated);
    names::mime(without_codecs).to_ascii_lowercase().into()
}

/// OpenRTB's two numbers for the document's version.
fn inline_and_wrapper_codes(root: Node) -> Option<[u32; 2]> {
    if is(root, "DAAST") {
        return Some([9, 10]);
    }
    let mut parts = attribute(root, "version")?.split('.');
    Some(match (parts.next()?, parts.next().unwrap_or("0")) {
        ("1", _) => [1, 4],
        ("2", _) => [2, 5],
        ("3", _) => [3, 6],
        ("4", "0") => [7, 8],
        ("4", "1") => [11, 12],
        ("4", "2") => [13, 14],
        ("4", "3") => [15, 16],
        _ => return None,
    })
}

/// Beside the ad's own `<Impression>`, or else where the schema would have it.
fn impression_place(body: Node) -> Option<usize> {
    let named = |name| body.children().find(|child| is(*child, name));
    let next = named("Impression").or_else(|| named("Creatives")).map(|element| element.range().start);
    next.or_else(|| Some(body.last_element_child()?.range().end))
}

/// Whether an element names something that the player loads over plain HTTP. Where a click leads is not loaded.
fn loads_over_http(element: Node) -> bool {
    let is_only_shown = ["AdSystem", "AdTitle", "Advertiser", "Description"].iter().any(|name| is(element, name));
    if !element.is_element() || is_only_shown || element.tag_name().name().ends_with("ClickThrough") {
        return false;
    }
    let text = text(element).to_ascii_lowercase();
    if is(element, "HTMLResource") { Html::read(&text).is_insecure } else { html::names_plain_http(&text) }
}

/// A time such as `00:00:14.9`, rounded up.
fn seconds(clock: &str) -> Option<u32> {
    let mut total = 0.0;
    for part in clock.trim().splitn(3, ':') {
        total = total * 60.0 + part.parse::<f64>().ok().filter(|part| (0.0..=86_400.0).contains(part))?;
    }
    Some(f64::ceil(total) as u32)
}

fn is(node: Node, name: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(name)
}

/// The elements of this name under `parent`, but for those in extensions, which may hold anything.
fn find<'d, 'x>(parent: Node<'d, 'x>, name: &'static str) -> impl Iterator<Item = Node<'d, 'x>> {
    let is_extension = |node: Node| is(node, "Extensions") || is(node, "CreativeExtensions");
    parent.descendants().filter(move |node| is(*node, name) && !node.ancestors().any(is_extension))
}

fn text(element: Node) -> String {
    element.children().filter(Node::is_text).filter_map(|child| child.text()).collect()
}

fn attribute<'d>(element: Node<'d, '_>, name: &str) -> Option<&'d str> {
    let attribute = element.attributes().find(|attribute| attribute.name().eq_ignore_ascii_case(name))?;
    Some(attribute.value().trim()).filter(|value| !value.is_empty())
}

fn number(element: Node, name: &str) -> u32 {
    attribute(element, name).and_then(|digits| digits.parse::<f64>().ok()).map_or(0, |number| number.round() as u32)
}
