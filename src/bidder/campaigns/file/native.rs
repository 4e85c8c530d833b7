//! Reads a native creative into the pieces that a reply is put together from.

use serde_json::{Value, json};

use super::findings::{Findings, read_mime, read_optional_size};
use super::html::picture_type;
use crate::bidder::campaigns::creative::{NativeAd, NativeImage, NativeText};
use crate::bidder::campaigns::markup::{BID_ID, BILL_URL, Markup, Syntax};
use crate::bidder::document::{Node, Object};

/// The keys of a native creative, and then the data asset types of the Native specification, from 1.
const KEYS: &[&str] = &[
    "title",
    "link",
    "images",
    "icon",
    "logo",
    "trackers",
    "clicktrackers",
    "privacy",
    "data",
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
const DATA_TYPES: &[&str] = KEYS.split_at(9).1;
/// Its image asset types, from 1.
const IMAGE_TYPES: &[&str] = &["icon", "logo", "main"];

pub(super) fn read(node: Node, findings: &mut Findings) -> Option<NativeAd> {
    let native = node.object(KEYS)?;
    let link = read_link(&native, findings);
    let privacy = native.get("privacy").and_then(|node| findings.read_link(node));
    let titles = native.require("title", "\"Shoes for the long run\"");
    let titles = titles.map(|node| node.some_items("add a title")).unwrap_or_default().into_iter();
    let title = |node: Node| read_text(node.unwrapped(&["text"])?, 0, |text| member("title", json!({"text": text})));
    let mut data = read_named_data(&native);
    match native.get("data") {
        Some(node) if node.json.starts_with('[') => data.extend(node.items().into_iter().filter_map(read_typed_data)),
        Some(node) => data.extend(node.object(DATA_TYPES).iter().flat_map(read_named_data)),
        None => {}
    }
    let mut images = Vec::new();
    for (key, kind) in [("images", 3), ("icon", 1), ("logo", 2)] {
        images.append(&mut native.list(key, |node| read_image(node, kind, findings)));
    }
    let pixels: Vec<String> = native.list("trackers", |node| findings.read_resource(node));
    let inside_quotes = |url: &String| {
        let quoted = json!(url).to_string();
        Markup::new(&quoted[1..quoted.len() - 1], Syntax::Json, false)
    };
    Some(NativeAd {
        link: Markup::new(&format!("\"link\":{link}"), Syntax::Json, findings.has_landing),
        privacy: privacy.map(|url| member("privacy", url.into())),
        titles: titles.filter_map(title).collect(),
        data,
        images,
        pixels: pixels.iter().map(inside_quotes).collect(),
    })
}

/// Reads `link`, which is a URL or an object, into the object of a reply.
fn read_link(native: &Object, findings: &mut Findings) -> Value {
    let mut link = json!({});
    let mut url = native.require("link", "\"https://shoes.example/\"");
    let mut trackers: Vec<String> = native.list("clicktrackers", |node| findings.read_resource(node));
    if let Some(node) = url.filter(|node| node.json.starts_with('{')) {
        let Some(object) = node.object(&["url", "clicktrackers", "fallback"]) else { return link };
        url = object.require("url", "\"https://shoes.example/\"");
        trackers.append(&mut object.list("clicktrackers", |node| findings.read_resource(node)));
        if let Some(fallback) = object.get("fallback") {
            link["fallback"] = findings.read_link(fallback).into();
        }
    }
    link["url"] = url.and_then(|node| findings.read_link(node)).into();
    if !trackers.is_empty() {
        link["clicktrackers"] = trackers.into();
    }
    link
}

/// Reads texts such as `"desc": "…"`.
fn read_named_data(object: &Object) -> Vec<NativeText> {
    (1..).zip(DATA_TYPES).flat_map(|(kind, key)| object.list::<_, Vec<_>>(key, |node| read_data(node, kind))).collect()
}

/// Reads `{"type": 2, "value": "…"}`.
fn read_typed_data(node: Node) -> Option<NativeText> {
    let data = node.object(&["type", "value"])?;
    let kind = data.require("type", "\"desc\"").and_then(|node| read_kind(node, DATA_TYPES));
    read_data(data.require("value", "\"Light and fast\"")?, kind?)
}

fn read_data(node: Node, kind: u32) -> Option<NativeText> {
    read_text(node, kind, |text| member("data", json!({"value": text})))
}

/// Reads an asset's type, by its name or its number.
fn read_kind(node: Node, names: &[&str]) -> Option<u32> {
    if node.scaled(0).is_some() { node.whole(1..=names.len() as u32) } else { Some(node.choice(names)? as u32 + 1) }
}

fn member(key: &str, value: Value) -> Markup {
    Markup::new(&format!("\"{key}\":{value}"), Syntax::Json, false)
}

fn read_text(node: Node, kind: u32, render: impl Fn(&str) -> Markup) -> Option<NativeText> {
    // Ratings, prices and counts are text in a reply, but people write them as numbers.
    let text = if node.json.starts_with(|c: char| c.is_ascii_digit()) { node.json.into() } else { node.text()? };
    if text.contains(BID_ID) || text.contains(BILL_URL) {
        node.note("placeholders work only in a native creative's URLs; move it to \"link\" or \"trackers\"");
    } else if text.contains("{{") {
        node.warn("nothing is filled in in a native creative's texts, so the braces are shown to the user");
    }
    Some(NativeText { kind, characters: text.chars().count() as u32, member: render(&text) })
}

/// Reads an image, or its address alone. A side that is not stated is zero, and suits only assets that leave it open.
fn read_image(node: Node, usual_kind: u32, findings: &mut Findings) -> Option<NativeImage> {
    let (url, kind, size, mime) = if node.json.starts_with('"') {
        (Some(node), None, None, None)
    } else {
        let image = node.object(&["type", "url", "w", "h", "mime"])?;
        let url = image.require("url", "\"https://cdn.example/shoes.png\"");
        let kind = image.get("type").and_then(|node| read_kind(node, IMAGE_TYPES));
        (url, kind, read_optional_size(&image), image.get("mime").and_then(read_mime))
    };
    let url = findings.read_resource(url?)?;
    let (w, h) = size.unwrap_or_default();
    Some(NativeImage {
        kind: kind.unwrap_or(usual_kind),
        w,
        h,
        mime: mime.or_else(|| picture_type(&url.to_ascii_lowercase()).map(Box::from)),
        member: member("img", if size.is_some() { json!({"url": url, "w": w, "h": h}) } else { json!({"url": url}) }),
    })
}
