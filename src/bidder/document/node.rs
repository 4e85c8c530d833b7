//! Reads JSON values strictly, noting each fault and carrying on.
//!
//! A [`Node`] is a slice of the file's own text. So a fault needs to record only where its value starts, and the line,
//! the campaign and the key are worked out afterwards, for the few files that have any.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;
use std::ops::RangeInclusive;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::fault::MAX_SHOWN;
use crate::bidder::openrtb::parse_scaled;
use crate::text::spelling::closest;

/// The longest id, domain or other name.
pub const MAX_NAME_BYTES: usize = 255;

/// Other ordinary names for the keys of creatives, and the key that each stands for.
const SPELLINGS: &[(&str, &str)] = &[
    ("width", "w"),
    ("height", "h"),
    ("dur", "duration"),
    ("mime", "mimes"),
    ("protocols", "protocol"),
    ("apis", "api"),
    ("vast", "adm"),
    ("url", "link"),
    ("image", "images"),
    ("img", "images"),
    ("imptrackers", "trackers"),
    ("description", "desc"),
    ("body", "desc"),
    ("cta", "ctatext"),
    ("sponsor", "sponsored"),
];

/// Keys that are often put one level too high or too low, and where they belong. Removing one would widen a campaign.
const HOMES: &[(&[&str], &str)] = &[
    (
        &["country", "region", "city", "zip", "site", "domain", "devicetype", "os", "hour", "weekday", "segment"],
        "the campaign's \"target\" or \"exclude\"",
    ),
    (&["total", "daily", "pacing"], "the campaign's \"budget\""),
    (&["cap", "start", "end", "cat", "deals", "exclude"], "the campaign itself"),
    (&["attr", "weight", "landing"], "the creative itself"),
    (&["w", "h"], "the creative's \"banner\" or \"video\""),
];

/// The address of a value, and a message about it.
pub(super) type Note = (usize, String);

/// What has been noted about one document.
#[derive(Default)]
pub(super) struct Notes {
    pub faults: RefCell<Vec<Note>>,
    pub warnings: RefCell<Vec<Note>>,
}

/// One value in the file. A reader that returns `None` has noted why.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub json: &'a str,
    notes: &'a Notes,
}

impl<'a> Node<'a> {
    pub(super) fn root(text: &'a str, notes: &'a Notes) -> Self {
        Self { json: text.trim_ascii(), notes }
    }

    /// Tells this value from every other in the document.
    pub fn address(self) -> usize {
        self.json.as_ptr().addr()
    }

    /// Notes a fault, which keeps the document from loading.
    pub fn note(self, message: impl Into<String>) {
        self.add_to(&self.notes.faults, message.into());
    }

    /// Notes something that loads, but cannot work as it seems to be meant.
    pub fn warn(self, message: impl Into<String>) {
        self.add_to(&self.notes.warnings, message.into());
    }

    /// Whether any fault has been noted in the document so far.
    pub fn document_has_faults(self) -> bool {
        !self.notes.faults.borrow().is_empty()
    }

    fn add_to(self, notes: &RefCell<Vec<Note>>, message: String) {
        let mut notes = notes.borrow_mut();
        // One past the limit shows that there were more.
        if notes.len() <= MAX_SHOWN {
            notes.push((self.address(), message));
        }
    }

    /// Notes that the value is not `wanted`.
    pub fn expected<T>(self, wanted: impl fmt::Display) -> Option<T> {
        let found = match self.json.as_bytes().first() {
            Some(b'{') => "an object".into(),
            Some(b'[') => "a list".into(),
            _ => shorten(self.json),
        };
        self.note(format!("found {found}; write {wanted}"));
        None
    }

    fn child(self, value: &'a RawValue) -> Self {
        Self { json: value.get(), ..self }
    }

    /// The keys and values, if this is an object.
    pub fn members(self) -> Option<Vec<(Self, Self)>> {
        let Members(members) = self.json.starts_with('{').then(|| serde_json::from_str(self.json).ok())??;
        Some(members.into_iter().map(|(key, value)| (self.child(key), self.child(value))).collect())
    }

    /// The items of a list. A lone value is a list of one.
    pub fn items(self) -> Vec<Self> {
        match self.json.starts_with('[').then(|| serde_json::from_str::<Vec<&RawValue>>(self.json)) {
            Some(Ok(items)) => items.into_iter().map(|item| self.child(item)).collect(),
            _ => vec![self],
        }
    }

    /// Like [`Self::items`], but an empty list is a fault that `cure` mends.
    pub fn some_items(self, cure: &str) -> Vec<Self> {
        let items = self.items();
        if items.is_empty() {
            self.note(format!("the list is empty; {cure}"));
        }
        items
    }

    /// An object that may have these keys, each once.
    pub fn object(self, keys: &'static [&'static str]) -> Option<Object<'a>> {
        let members = self.members().or_else(|| self.expected(format_args!("an object with {}", one_of(keys))))?;
        let mut object = Object { node: self, keys, values: vec![None; keys.len()], misspelt: Vec::new() };
        for (key, value) in members {
            let name = key.string().unwrap_or_default();
            let position = |name: &str| keys.iter().position(|known| *known == name);
            let respelt = || position(SPELLINGS.iter().find(|(other, _)| *other == name)?.1);
            if let Some(at) = position(&name).or_else(respelt) {
                if object.values[at].replace(value).is_some() {
                    key.note("this key is given twice; keep one");
                }
            } else if let Some(meant) = closest(&name, keys) {
                key.note(format!("unknown key; did you mean \"{meant}\"?"));
                object.misspelt.push(meant);
            } else if let Some((_, home)) = HOMES.iter().find(|(strays, _)| strays.contains(&&*name)) {
                key.note(format!("unknown key here; move it to {home}"));
            } else {
                key.note(format!("unknown key; remove it, or use {}", one_of(keys)));
            }
        }
        Some(object)
    }

    /// The value itself, or what it holds if it is written as an object with only `key`.
    pub fn unwrapped(self, key: &'static [&'static str; 1]) -> Option<Self> {
        if self.json.starts_with('{') { self.object(key)?.require(key[0], "\"…\"") } else { Some(self) }
    }

    /// The contents, if this is a string. Notes nothing.
    pub fn string(self) -> Option<Cow<'a, str>> {
        let inner = self.json.strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') { serde_json::from_str(self.json).ok().map(Cow::Owned) } else { Some(inner.into()) }
    }

    /// A string that is not blank.
    pub fn text(self) -> Option<Cow<'a, str>> {
        self.string().filter(|text| !text.trim().is_empty()).or_else(|| self.expected("some text in double quotes"))
    }

    /// A short string or a number's digits, without spaces around it.
    pub fn name(self) -> Option<Box<str>> {
        let text = if self.json.bytes().all(|byte| byte.is_ascii_digit()) { self.json.into() } else { self.text()? };
        let name = text.trim();
        if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return self.expected(format_args!("one line of at most {MAX_NAME_BYTES} bytes"));
        }
        Some(name.into())
    }

    /// A number, in quotes or not, times ten to the power of `decimals`. Notes nothing.
    pub fn scaled(self, decimals: i16) -> Option<i64> {
        parse_scaled(self.string().as_deref().unwrap_or(self.json).trim(), decimals)
    }

    pub fn whole(self, range: RangeInclusive<u32>) -> Option<u32> {
        let thousandths = || self.scaled(3).filter(|thousandths| thousandths % 1000 == 0);
        let number = self.json.parse().ok().or_else(|| u32::try_from(thousandths()? / 1000).ok());
        let number = number.filter(|number| range.contains(number));
        number.or_else(|| self.expected(format_args!("a whole number from {} to {}", range.start(), range.end())))
    }

    pub fn boolean(self) -> Option<bool> {
        match self.json.trim_matches('"') {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => self.expected("true or false"),
        }
    }

    /// The position of this string among `words`, in any case.
    pub fn choice(self, words: &[&str]) -> Option<usize> {
        let word = self.string().unwrap_or_default();
        words.iter().position(|known| known.eq_ignore_ascii_case(word.trim())).or_else(|| self.expected(one_of(words)))
    }
}

/// An object whose keys have been checked.
pub struct Object<'a> {
    pub node: Node<'a>,
    keys: &'static [&'static str],
    values: Vec<Option<Node<'a>>>,
    misspelt: Vec<&'static str>,
}

impl<'a> Object<'a> {
    /// The value of `key`, unless it is absent or `null`.
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        let at = self.keys.iter().position(|known| *known == key).expect("only listed keys are asked for");
        self.values[at].filter(|value| value.json != "null")
    }

    /// The value of `key`. If there is none, notes that one like `example` is needed.
    pub fn require(&self, key: &str, example: &str) -> Option<Node<'a>> {
        let value = self.get(key);
        if value.is_none() && !self.misspelt.contains(&key) {
            self.node.note(format!("\"{key}\" is missing; add it, as in \"{key}\": {example}"));
        }
        value
    }

    /// The whole number under `key`, from 1 to `most`.
    pub fn whole(&self, key: &str, most: u32) -> Option<u32> {
        self.get(key)?.whole(1..=most)
    }

    /// Whether a missing key may only be misspelt, which has been noted already.
    pub fn has_misspelling(&self) -> bool {
        !self.misspelt.is_empty()
    }

    /// What `read` makes of each item under `key`.
    pub fn list<T, C: FromIterator<T>>(&self, key: &str, read: impl FnMut(Node<'a>) -> Option<T>) -> C {
        self.get(key).map(Node::items).unwrap_or_default().into_iter().filter_map(read).collect()
    }
}

/// An object's members in order, repeats included.
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Members(Vec::with_capacity(8)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// The start of `text`, on one line, for quoting in a message.
pub fn shorten(text: &str) -> String {
    let mut short: String = text.chars().take(60).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.chars().nth(60).is_some() {
        short.push('…');
    }
    short
}

fn one_of(words: &[&str]) -> String {
    let quoted: Vec<_> = words.iter().map(|word| format!("\"{word}\"")).collect();
    match quoted.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => quoted.concat(),
    }
}
