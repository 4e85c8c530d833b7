//! Reads a creative's markup and addresses, and gathers what they show about it.

use super::html;
use crate::bidder::campaigns::markup::{BID_ID, BILL_URL, CLICK_ID, CLICK_URL, PLACEHOLDERS};
use crate::bidder::document::{Node, Object};
use crate::bidder::openrtb::names;
use crate::text::spelling::edit_distance;

const MAX_MARKUP_BYTES: usize = 256 << 10;
const MAX_PIXELS: u32 = 20_000;

/// What is known of a creative so far.
#[derive(Default)]
pub(super) struct Findings {
    pub has_landing: bool,
    pub has_click_url: bool,
    pub has_click_id: bool,
    pub calls_bill_url: bool,
    pub is_insecure: bool,
    pub is_skippable: bool,
    /// The frameworks that it needs.
    pub apis: Vec<u32>,
}

impl Findings {
    /// Reads markup or an address, and takes note of its placeholders.
    pub fn read(&mut self, node: Node) -> Option<String> {
        let source = node.text()?;
        if source.len() > MAX_MARKUP_BYTES {
            return node.expected(format_args!("at most {} KiB, and load the rest by URL", MAX_MARKUP_BYTES >> 10));
        }
        if source.contains("{{") {
            check_placeholders(node, &source, &PLACEHOLDERS);
            self.calls_bill_url |= source.contains(BILL_URL);
            self.has_click_url |= source.contains(CLICK_URL);
            self.has_click_id |= source.contains(CLICK_ID);
            if source.contains(CLICK_URL) && !self.has_landing {
                node.warn(format!("{CLICK_URL} is sent as it is, since it has nowhere to lead; add a \"landing\""));
            }
        }
        Some(source.into_owned())
    }

    /// Reads an address that a click leads to.
    pub fn read_link(&mut self, node: Node) -> Option<String> {
        let url = self.read(node)?.trim().to_owned();
        if url.contains("://") || url == BILL_URL || url == CLICK_URL && self.has_landing {
            Some(url)
        } else {
            node.expected("a whole URL, starting with https://")
        }
    }

    /// Reads an address that the page loads.
    pub fn read_resource(&mut self, node: Node) -> Option<String> {
        let url = self.read_link(node)?;
        self.is_insecure |= html::names_plain_http(&url.to_ascii_lowercase());
        Some(url)
    }
}

/// Notes the first name in double braces that is not among the `filled`.
///
/// Other templates use such braces too, so it is a fault only if it nearly is one that money depends on.
pub(super) fn check_placeholders(node: Node, source: &str, filled: &[&str]) {
    let mut has_warned = false;
    for piece in source.split("{{").skip(1) {
        let Some((typed, _)) = piece.split_once("}}").filter(|(typed, _)| typed.len() <= 40) else { continue };
        let typed = typed.trim_start_matches('{');
        let placeholder = format!("{{{{{}}}}}", typed.escape_debug());
        if filled.contains(&placeholder.as_str()) {
            continue;
        }
        let folded = typed.trim().to_ascii_lowercase();
        let is_near = |known: &&&str| edit_distance(folded.as_bytes(), known.trim_matches(['{', '}']).as_bytes()) <= 1;
        let is_name =
            !folded.is_empty() && folded.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        match filled.iter().find(is_near) {
            Some(&meant @ (BID_ID | BILL_URL)) if typed.len() < 16 => {
                return node.note(format!("{placeholder} would not be filled in; write {meant}"));
            }
            _ if has_warned || !is_name => continue,
            Some(meant) => node.warn(format!("{placeholder} is sent as it is; did you mean {meant}?")),
            None => node.warn(format!("{placeholder} is sent as it is; bidloop fills in only {}", filled.join(", "))),
        }
        has_warned = true;
    }
}

/// A size that may be left out, but not by half.
pub(super) fn read_optional_size(object: &Object) -> Option<(u32, u32)> {
    object.get("w").or(object.get("h")).map(|_| read_size(object))
}

pub(super) fn read_size(object: &Object) -> (u32, u32) {
    let side = |key, example| object.require(key, example).and_then(|node| node.whole(1..=MAX_PIXELS)).unwrap_or(0);
    (side("w", "300"), side("h", "250"))
}

pub(super) fn read_mime(node: Node) -> Option<Box<str>> {
    let name = node.name()?;
    if name.split('/').count() != 2 {
        return node.expected("one MIME type, such as \"video/mp4\" or \"image/png\"");
    }
    Some(names::mime(&name).to_ascii_lowercase().into())
}
