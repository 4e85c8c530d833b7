//! Allow lists, which are consulted for campaign after campaign and so must not be searched from end to end.

use std::collections::BTreeSet;

use super::fields::{Field, Name, read_text};
use super::json::Reader;
use super::names;

const INLINE_NAMES: usize = 6;

/// A set of names, each spelt as the campaign file's reader spells it.
///
/// It keeps a 64-bit hash of each name instead of a copy. Two names share one too seldom to matter, and a sender who
/// contrived it would only allow what it could have listed.
#[derive(Debug, Default)]
pub(crate) struct Allowed {
    count: usize,
    first: [u64; INLINE_NAMES],
    #[allow(clippy::box_collection, reason = "a request has several of these, and nearly all are short or absent")]
    others: Option<Box<BTreeSet<u64>>>,
}

impl Allowed {
    /// Whether the request gave no such list, or an empty one.
    pub fn is_absent(&self) -> bool {
        self.count == 0
    }

    pub fn contains(&self, name: &str) -> bool {
        let hash = hash(name.bytes());
        self.first[..self.count.min(INLINE_NAMES)].contains(&hash)
            || self.others.as_ref().is_some_and(|others| others.contains(&hash))
    }

    pub(super) fn read_mimes(&mut self, json: &mut Reader) -> bool {
        self.read(json, |name| lower_case_hash(names::mime(name)))
    }

    pub(super) fn read_languages(&mut self, json: &mut Reader) -> bool {
        self.read(json, |name| lower_case_hash(names::language(name)))
    }

    pub(super) fn read_advertisers(&mut self, json: &mut Reader) -> bool {
        self.read(json, |name| lower_case_hash(names::advertiser(name).unwrap_or_default()))
    }

    pub(super) fn read_categories(&mut self, json: &mut Reader) -> bool {
        self.read(json, |name| hash(name.trim().bytes().map(|byte| byte.to_ascii_uppercase())))
    }

    pub(super) fn read_seats(&mut self, json: &mut Reader) -> bool {
        self.read(json, |name| hash(name.trim().bytes()))
    }

    #[inline(never)]
    fn read(&mut self, json: &mut Reader, hash_of: fn(&str) -> u64) -> bool {
        json.list(|json| {
            if self.count == Name::MOST {
                return json.skip_unless_absent();
            }
            // A tree's nodes are at least half full.
            json.hold(3 * size_of::<u64>());
            let Some(name) = json.plain_string() else { return read_text(json, |name| self.insert(hash_of(&name))) };
            self.insert(hash_of(name));
            true
        })
    }

    fn insert(&mut self, hash: u64) {
        match self.first.get_mut(self.count) {
            Some(place) => *place = hash,
            None => _ = self.others.get_or_insert_default().insert(hash),
        }
        self.count += 1;
    }
}

fn lower_case_hash(name: &str) -> u64 {
    hash(name.bytes().map(|byte| byte.to_ascii_lowercase()))
}

/// FNV-1a, which takes its bytes one at a time and so lets a name be respelt on the way.
fn hash(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
