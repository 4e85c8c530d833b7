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
    /// Whether it forbids playing without a banner beside the player.
    pub needs_companion: bool,
    /// The offsets at which an `<Impression>` may be added: one for each ad, ascending.
    pub impression_places: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Ad {
    /// Whether it has a `sequence`, and so plays one after another with the others that do.
    pub is_in_sequence: bool,
    pub is_overlay: bool,
    /// Rounded up.
    pub seconds: u32,
    /// Whether that rounding was for a few frames only, as in 15.015 seconds.
    pub is_barely_over: bool,
    /// The alternatives it comes in. One that states no type has an empty `mime`.
    pub files: Vec<MediaFile>,
}

impl Vast {
    pub fn read(xml: &str) -> Result<Self, roxmltree::Error> {
        // An entity could stand for whole elements, which then have no place in the text.
        let allow_dtd = !xml.contains("<!ENTITY");
        let options = ParsingOptions { nodes_limit: MAX_NODES, allow_dtd, ..ParsingOptions::default() };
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
            vast.needs_companion |= find(body, "CompanionAds").any(is_required);
            vast.impression_places.extend(impression_place(body));
            vast.ads.extend(read_ad(ad, body));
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

/// An `<Ad>` whose videos have different `sequence` numbers plays them in turn, and so is read as several.
fn read_ad(ad: Node, body: Node) -> Vec<Ad> {
    // What later versions have in `<Linear>`, VAST 1.0 has in `<Video>`.
    let mut linears: Vec<Node> = find(body, "Linear").chain(find(body, "Video")).collect();
    linears.dedup_by_key(|linear| attribute(linear.parent_element()?, "sequence"));
    let is_in_sequence = attribute(ad, "sequence").is_some() || linears.len() > 1;
    if linears.is_empty() {
        return vec![read_overlay(body, is_in_sequence)];
    }
    linears.into_iter().map(|linear| read_linear(linear, is_in_sequence)).collect()
}

fn read_linear(linear: Node, is_in_sequence: bool) -> Ad {
    let exact = find(linear, "Duration").next().and_then(|duration| seconds(&text(duration))).unwrap_or(0.0);
    Ad {
        is_in_sequence,
        is_overlay: false,
        seconds: exact.ceil() as u32,
        is_barely_over: exact > 1.0 && exact.fract() > 0.0 && exact.fract() < 0.25,
        files: find(linear, "MediaFile").map(read_media_file).collect(),
    }
}

fn read_overlay(body: Node, is_in_sequence: bool) -> Ad {
    let overlays: Vec<Node> = find(body, "NonLinear").collect();
    let suggested = overlays.iter().filter_map(|overlay| seconds(attribute(*overlay, "minSuggestedDuration")?));
    Ad {
        is_in_sequence,
        is_overlay: !overlays.is_empty(),
        seconds: suggested.fold(0.0, f64::max).ceil() as u32,
        is_barely_over: false,
        files: overlays.iter().flat_map(|overlay| overlay.children()).filter_map(read_resource).collect(),
    }
}

fn is_required(companions: Node) -> bool {
    let says = |word: &str| attribute(companions, "required").is_some_and(|value| value.eq_ignore_ascii_case(word));
    (says("all") || says("any")) && find(companions, "Companion").next().is_some()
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
    const NOT_LOADED: [&str; 6] = ["AdSystem", "AdTitle", "Advertiser", "Category", "Description", "Mezzanine"];
    if !element.is_element()
        || NOT_LOADED.iter().any(|name| is(element, name))
        || element.tag_name().name().ends_with("ClickThrough")
    {
        return false;
    }
    let text = text(element).to_ascii_lowercase();
    if is(element, "HTMLResource") { Html::read(&text).is_insecure } else { html::names_plain_http(&text) }
}

/// A time such as `00:00:14.9`.
fn seconds(clock: &str) -> Option<f64> {
    let mut total = 0.0;
    for part in clock.trim().splitn(3, ':') {
        total = total * 60.0 + part.parse::<f64>().ok().filter(|part| (0.0..=86_400.0).contains(part))?;
    }
    Some(total)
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
