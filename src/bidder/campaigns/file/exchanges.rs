//! Reads `exchanges`. A preset is read exactly as a profile is, and the profile is then read on top of it.

use serde_json::{Map, Value};

use super::findings::check_placeholders;
use crate::bidder::document::{self, Node, Object};
use crate::bidder::exchanges::{
    ChargeOn, DEFAULT, Exchange, Exchanges, Notices, PRESETS, Requirements, SYNC_PLACEHOLDERS, Unit,
};

const KEYS: &[&str] = &[
    "preset",
    "seat",
    "notices",
    "win_within",
    "losses",
    "charge_on",
    "price",
    "first_price",
    "click",
    "ext",
    "bid_ext",
    "bid_ext_by_format",
    "max_bytes",
    "max_bids",
    "vast_by_url",
    "native_wrapper",
    "requires",
    "sync_url",
];
/// In the order of `mtype`.
const FORMATS: &[&str] = &["banner", "video", "audio", "native"];
const NOTICES: &[&str] = &["nurl", "burl", "lurl", "markup", "feedback"];
const REQUIREMENTS: &[&str] = &[
    "seat",
    "cat",
    "iurl",
    "one_adomain",
    "unique_crid",
    "billing_id",
    "restricted_category",
    "storeurl",
    "click_macro",
];
const MAX_EXT_BYTES: usize = 16 << 10;

/// Reads the file's `exchanges`, if it has any. `seat` is the file's own, for the profiles that name none.
pub(super) fn read(node: Option<Node>, seat: Option<&str>) -> Exchanges {
    let plain = Exchange { seat: seat.map(Box::from), ..Exchange::default() };
    let mut named: Vec<(Box<str>, Exchange)> = Vec::new();
    let example = "an object such as {\"adx\": {\"preset\": \"google\"}}";
    for (key, value) in node.and_then(|node| node.members().or_else(|| node.expected(example))).unwrap_or_default() {
        let (Some(name), Some(exchange)) = (key.name(), read_profile(value, &plain)) else { continue };
        if named.iter().any(|(earlier, _)| *earlier == name) {
            key.note("this exchange is given twice; keep one");
        }
        let is_default = *name == *DEFAULT;
        named.push((name, Exchange { is_default, ..exchange }));
    }
    let default = match named.iter().position(|(_, exchange)| exchange.is_default) {
        Some(position) => named.remove(position).1,
        None => plain,
    };
    Exchanges { named, default }
}

fn read_profile(node: Node, plain: &Exchange) -> Option<Exchange> {
    let profile = node.object(KEYS)?;
    let mut draft = Draft { exchange: plain.clone(), ext: Map::new(), bid_ext: Default::default() };
    if let Some(name) = profile.get("preset") {
        let (_, json) = PRESETS[name.choice(&PRESETS.map(|(name, _)| name))?];
        let applied = document::read(json.as_bytes(), |root| root.object(KEYS).map(|preset| draft.apply(&preset)));
        applied.expect("the presets have no faults");
    }
    draft.apply(&profile);
    let exchange = draft.finish();
    check(&exchange, &profile);
    Some(exchange)
}

/// Notes the keys that contradict each other, where that would lose bids or money.
fn check(exchange: &Exchange, profile: &Object) {
    let Notices { nurl, burl, markup, .. } = exchange.notices;
    if !nurl && !burl && !markup {
        profile.node.note("no notice would ever be charged; add \"nurl\", \"burl\" or \"markup\" to \"notices\"");
    }
    if exchange.vast_by_url && !burl && !markup {
        profile.node.note("with \"vast_by_url\", no notice would charge a video; add \"burl\" to \"notices\"");
    }
    if let Some(node) = profile.get("win_within").filter(|_| !nurl || exchange.vast_by_url) {
        node.note("this exchange's bids do not all carry a win notice in \"nurl\"; remove \"win_within\"");
    }
    if exchange.requires.seat && exchange.seat.is_none() {
        profile.node.note("this exchange needs your seat there; add it, as in \"seat\": \"123\"");
    }
}

/// A profile whose `ext` objects can still be added to.
struct Draft {
    exchange: Exchange,
    ext: Map<String, Value>,
    bid_ext: [Map<String, Value>; 4],
}

impl Draft {
    /// Replaces whatever `profile` states, and keeps the rest.
    fn apply(&mut self, profile: &Object) {
        let exchange = &mut self.exchange;
        set(&mut exchange.seat, profile.get("seat").map(Node::name));
        set(&mut exchange.notices, profile.get("notices").map(read_notices));
        set(&mut exchange.win_within, profile.whole("win_within", 86_400).map(Some));
        set(&mut exchange.losses_are_final, choose(profile, "losses", [("advisory", false), ("final", true)]));
        let charge_on = choose(profile, "charge_on", [("win", ChargeOn::Win), ("bill", ChargeOn::Bill)]);
        set(&mut exchange.charge_on, charge_on.map(Some));
        set(&mut exchange.max_bytes, profile.whole("max_bytes", u32::MAX).map(|bytes| Some(bytes as usize)));
        set(&mut exchange.max_bids, profile.whole("max_bids", u32::MAX).map(|bids| bids as usize));
        set(&mut exchange.is_first_price, profile.get("first_price").and_then(Node::boolean));
        set(&mut exchange.vast_by_url, profile.get("vast_by_url").and_then(Node::boolean));
        set(&mut exchange.native_wrapper, profile.get("native_wrapper").and_then(Node::boolean));
        set(&mut exchange.requires, profile.get("requires").map(read_requirements));
        set(&mut exchange.sync_url, profile.get("sync_url").map(read_sync_url));
        self.apply_price(profile);
        self.apply_click(profile);
        self.apply_ext(profile);
    }

    fn apply_price(&mut self, profile: &Object) {
        let keys = &["macro", "unit", "encrypted", "decimals", "in_losses"];
        let Some(stated) = profile.get("price").and_then(|node| node.object(keys)) else { return };
        let price = &mut self.exchange.price;
        if let Some(node) = stated.get("macro") {
            set(&mut price.placeholder, node.text().and_then(|_| read_macro(node)));
        }
        let units = [("cpm", Unit::Cpm), ("impression_micros", Unit::ImpressionMicros)];
        set(&mut price.unit, choose(&stated, "unit", units));
        set(&mut price.is_encrypted, stated.get("encrypted").and_then(Node::boolean));
        let decimals = stated.get("decimals").and_then(|node| node.whole(0..=6));
        set(&mut price.step_micros, decimals.map(|decimals| 10i64.pow(6 - decimals)));
        set(&mut price.is_in_losses, stated.get("in_losses").and_then(Node::boolean));
    }

    fn apply_click(&mut self, profile: &Object) {
        let keys = &["macro", "escape", "script"];
        let Some(stated) = profile.get("click").and_then(|node| node.object(keys)) else { return };
        let click = &mut self.exchange.click;
        set(&mut click.placeholder, stated.get("macro").and_then(read_macro));
        set(&mut click.escapes_target, stated.get("escape").and_then(Node::boolean));
        // The file's own JSON string, less its quotes, is already escaped for the response.
        let script = stated.get("script").filter(|node| node.text().is_some());
        set(&mut click.script, script.map(|node| node.json[1..node.json.len() - 1].into()));
    }

    fn apply_ext(&mut self, profile: &Object) {
        merge(&mut self.ext, &read_members(profile.get("ext")));
        let shared = read_members(profile.get("bid_ext"));
        let by_format = profile.get("bid_ext_by_format").and_then(|node| node.object(FORMATS));
        for (members, format) in self.bid_ext.iter_mut().zip(FORMATS) {
            merge(members, &shared);
            merge(members, &read_members(by_format.as_ref().and_then(|formats| formats.get(format))));
        }
    }

    fn finish(self) -> Exchange {
        let without_braces = |members: Map<String, Value>| {
            let object = Value::Object(members).to_string();
            Box::from(&object[1..object.len() - 1])
        };
        Exchange { ext: without_braces(self.ext), bid_ext: self.bid_ext.map(without_braces), ..self.exchange }
    }
}

fn set<T>(field: &mut T, stated: Option<T>) {
    if let Some(value) = stated {
        *field = value;
    }
}

/// The meaning of the word under `key`.
fn choose<T: Copy, const N: usize>(object: &Object, key: &str, meanings: [(&str, T); N]) -> Option<T> {
    let position = object.get(key)?.choice(&meanings.map(|(word, _)| word))?;
    Some(meanings[position].1)
}

/// Those of `words` that a list names.
fn read_words(node: Node, words: &[&'static str]) -> Vec<&'static str> {
    node.items().into_iter().filter_map(|item| Some(words[item.choice(words)?])).collect()
}

fn read_notices(node: Node) -> Notices {
    let words = read_words(node, NOTICES);
    let has = |word| words.contains(&word);
    Notices {
        nurl: has("nurl"),
        burl: has("burl"),
        lurl: has("lurl"),
        markup: has("markup"),
        feedback: has("feedback"),
    }
}

fn read_requirements(node: Node) -> Requirements {
    let words = read_words(node, REQUIREMENTS);
    let has = |word| words.contains(&word);
    Requirements {
        seat: has("seat"),
        cat: has("cat"),
        iurl: has("iurl"),
        one_adomain: has("one_adomain"),
        unique_crid: has("unique_crid"),
        billing_id: has("billing_id"),
        restricted_category: has("restricted_category"),
        storeurl: has("storeurl"),
        click_macro: has("click_macro"),
    }
}

/// A macro is copied into JSON, HTML, XML and URLs as it is, so it may hold nothing that one of them would escape.
fn read_macro(node: Node) -> Option<Box<str>> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"$%{}[]:_-.".contains(&byte);
    let text = node.string().filter(|text| text.len() <= 64 && text.bytes().all(is_plain));
    text.map(Box::from).or_else(|| node.expected("the exchange's macro alone, such as \"${AUCTION_PRICE}\""))
}

fn read_sync_url(node: Node) -> Option<Box<str>> {
    let text = node.text()?;
    let url = text.trim();
    let is_web = url.starts_with("https://") || url.starts_with("http://");
    if is_web && url.contains("{{uid}}") && url.bytes().all(|byte| byte.is_ascii_graphic()) {
        check_placeholders(node, url, &SYNC_PLACEHOLDERS);
        return Some(url.into());
    }
    node.expected("a whole URL with {{uid}} in it, such as \"https://exchange.example/setuid?id={{uid}}\"")
}

fn read_members(node: Option<Node>) -> Map<String, Value> {
    let Some(node) = node else { return Map::new() };
    let members = serde_json::from_str(node.json).ok().filter(|_| node.json.len() <= MAX_EXT_BYTES);
    let wanted = format_args!("an object of at most {} KiB, such as {{\"crtype\": \"HTML\"}}", MAX_EXT_BYTES >> 10);
    members.or_else(|| node.expected(wanted)).unwrap_or_default()
}

/// A member that is `null` removes the preset's.
fn merge(members: &mut Map<String, Value>, stated: &Map<String, Value>) {
    members.extend(stated.clone());
    members.retain(|_, value| !value.is_null());
}
