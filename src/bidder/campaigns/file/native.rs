//! Reads a native creative into the pieces that a reply is put together from.

use serde_json::{Value, json};

use super::creative::{Findings, read_mime, read_size};
use super::node::Node;
use crate::bidder::campaigns::creative::{NativeAd, NativeImage, NativeText};
use crate::bidder::campaigns::markup::{BID_ID, BILL_URL, Markup, Syntax};

/// The data asset types of the Native specification, from 1.
const DATA_TYPES: &[&str] = &[
    "sponsored",
    "desc",
    "rating",
    "likes",
    "downloads",
    "price",
    "saleprice",
    "phone",
    "address",
    "desc2",
    "displayurl",
    "ctatext",
];
/// Its image asset types, from 1.
const IMAGE_TYPES: &[&str] = &["icon", "logo", "main"];

pub(super) fn read(node: Node, findings: &mut Findings) -> Option<NativeAd> {
    let native = node.object(&["title", "link", "images", "data", "trackers"])?;
    let link = native.require("link", "\"https://shoes.example/\"").and_then(|node| read_url(node, findings));
    let titles = native.require("title", "\"Shoes for the long run\"");
    let titles = titles.map(|node| node.some_items("add a title")).unwrap_or_default().into_iter();
    let mut data = Vec::new();
    if let Some(object) = native.get("data").and_then(|node| node.object(DATA_TYPES)) {
        for (kind, key) in (1..).zip(DATA_TYPES) {
            data.append(
                &mut object.list(key, |node| read_text(node, kind, |text| member("data", json!({"value": text})))),
            );
        }
    }
    let pixels: Vec<String> = native.list("trackers", |node| read_url(node, findings));
    let events = pixels.iter().map(|url| json!({"event": 1, "method": 1, "url": url})).collect();
    Some(NativeAd {
        link: member("link", json!({"url": link})),
        titles: titles.filter_map(|node| read_text(node, 0, |text| member("title", json!({"text": text})))).collect(),
        data,
        images: native.list("images", |node| read_image(node, findings)),
        trackers: (!pixels.is_empty()).then(|| (member("eventtrackers", events), member("imptrackers", json!(pixels)))),
    })
}

fn member(key: &str, value: Value) -> Markup {
    Markup::new(&format!("\"{key}\":{value}"), Syntax::Json)
}

fn read_text(node: Node, kind: u32, render: impl Fn(&str) -> Markup) -> Option<NativeText> {
    // Ratings, prices and counts are text in a reply, but people write them as numbers.
    let text = if node.json.starts_with(|c: char| c.is_ascii_digit()) { node.json.into() } else { node.text()? };
    if text.contains(BID_ID) || text.contains(BILL_URL) {
        node.note("placeholders work only in a native creative's URLs; move it to \"link\" or \"trackers\"");
    }
    Some(NativeText { kind, characters: text.chars().count() as u32, member: render(&text) })
}

fn read_url(node: Node, findings: &mut Findings) -> Option<String> {
    let url = findings.read(node)?.trim().to_owned();
    if url.contains("://") || url == BILL_URL {
        Some(url)
    } else {
        node.expected("a whole URL, starting with https://")
    }
}

fn read_image(node: Node, findings: &mut Findings) -> Option<NativeImage> {
    let image = node.object(&["type", "url", "w", "h", "mime"])?;
    let kind = image.require("type", "\"main\"").and_then(|node| node.choice(IMAGE_TYPES));
    let url = image.require("url", "\"https://cdn.example/shoes.png\"").and_then(|node| read_url(node, findings));
    let (w, h) = read_size(&image);
    let mime = image.get("mime").and_then(read_mime);
    Some(NativeImage {
        kind: kind? as u32 + 1,
        w,
        h,
        mime,
        member: member("img", json!({"url": url?, "w": w, "h": h})),
    })
}
