//! Allow lists, which are consulted for campaign after campaign and so must not be searched from end to end.

use std::collections::BTreeSet;

use serde::de::SeqAccess;

use super::lenient::{Field, Name, Scalar, read_items};
use super::names;

/// A list of names, each spelt as the campaign file's reader spells it.
#[derive(Debug, Default)]
pub(crate) struct Allowed(Option<BTreeSet<Box<str>>>);

impl Allowed {
    /// Whether the request gave no such list, or an empty one.
    pub fn is_absent(&self) -> bool {
        self.0.is_none()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|names| names.contains(name))
    }

    pub(super) fn of_mimes(&mut self) -> Listing<'_> {
        Listing(self, |name| names::mime(name).to_ascii_lowercase())
    }

    pub(super) fn of_languages(&mut self) -> Listing<'_> {
        Listing(self, |name| names::language(name).to_ascii_lowercase())
    }

    pub(super) fn of_advertisers(&mut self) -> Listing<'_> {
        Listing(self, |name| names::advertiser(name).unwrap_or_default().to_ascii_lowercase())
    }

    pub(super) fn of_categories(&mut self) -> Listing<'_> {
        Listing(self, |name| name.trim().to_ascii_uppercase())
    }

    pub(super) fn of_seats(&mut self) -> Listing<'_> {
        Listing(self, |name| name.trim().into())
    }
}

/// A list being read, and how its names are to be spelt.
pub(super) struct Listing<'l>(&'l mut Allowed, fn(&str) -> String);

impl<'a> Field<'a> for Listing<'_> {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        let Self(Allowed(names), spell) = self;
        let names = names.get_or_insert_default();
        let has_room = names.len() < Name::MOST;
        if has_room {
            names.insert(spell(&value.into_text()).into());
        }
        has_room
    }

    fn list<A: SeqAccess<'a>>(&mut self, items: A) -> Result<bool, A::Error> {
        read_items(self, items)
    }
}
