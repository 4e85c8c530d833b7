//! A request's lists, held so that ordinary ones need no allocation.

use std::ops::Deref;

use super::fields::{Field, Name};
use super::json::{PlainStrings, Reader};

/// Reads an item into the place that `push` makes for it, in a list that has `length` items so far.
#[inline(always)]
fn read_item<'a, 'l, T: Field<'a> + 'l>(
    json: &mut Reader<'a>,
    length: usize,
    push: impl FnOnce() -> &'l mut T,
) -> bool {
    if length == T::MOST || json.is_at_list_or_absent() {
        return json.skip_unless_absent();
    }
    // A vector grows by doubling.
    json.hold(2 * size_of::<T>());
    push().read(json)
}

fn push_default<T: Default>(items: &mut Vec<T>) -> &mut T {
    let place = items.len();
    items.resize_with(place + 1, T::default);
    &mut items[place]
}

impl<'a, T: Field<'a> + Default> Field<'a> for Vec<T> {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.list(|json| read_item(json, self.len(), || push_default(self)))
    }
}

/// A list that has room for `N` items in itself, and moves to the heap when there are more.
#[derive(Debug)]
pub(crate) enum List<T, const N: usize> {
    Inline { items: [T; N], length: u8 },
    Heap(Vec<T>),
}

impl<T: Default, const N: usize> Default for List<T, N> {
    #[inline(always)]
    fn default() -> Self {
        Self::Inline { items: std::array::from_fn(|_| T::default()), length: 0 }
    }
}

impl<T: Default, const N: usize> List<T, N> {
    #[inline]
    fn push_default(&mut self) -> &mut T {
        if matches!(self, Self::Inline { length, .. } if usize::from(*length) == N) {
            self.move_to_heap();
        }
        match self {
            Self::Inline { items, length } => {
                *length += 1;
                &mut items[usize::from(*length) - 1]
            }
            Self::Heap(items) => push_default(items),
        }
    }

    #[inline(never)]
    fn move_to_heap(&mut self) {
        if let Self::Inline { items, .. } = std::mem::replace(self, Self::Heap(Vec::new())) {
            let mut moved = Vec::with_capacity(2 * N);
            moved.extend(items);
            *self = Self::Heap(moved);
        }
    }
}

impl<T, const N: usize> List<T, N> {
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::Inline { items, length } => &items[..N.min(usize::from(*length))],
            Self::Heap(items) => items,
        }
    }
}

impl<T, const N: usize> Deref for List<T, N> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.as_slice()
    }
}

impl<'a, T: Field<'a> + Default, const N: usize> Field<'a> for List<T, N> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.list(|json| read_item(json, self.len(), || self.push_default()))
    }
}

/// A list of names, such as a block list.
#[derive(Debug)]
pub(crate) enum Names<'a> {
    /// Every item is a plain string, and so can be used as it lies in the request.
    Plain(PlainStrings<'a>),
    /// Never empty.
    #[allow(clippy::box_collection, reason = "it makes a list two words, and a request has a dozen")]
    Decoded(Box<Vec<Name<'a>>>),
}

impl Default for Names<'_> {
    fn default() -> Self {
        Self::Plain(PlainStrings::default())
    }
}

impl<'a> Names<'a> {
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        let (mut plain, mut decoded) = match self {
            Self::Plain(names) => (*names, [].iter()),
            Self::Decoded(names) => (PlainStrings::default(), names.iter()),
        };
        std::iter::from_fn(move || plain.next().or_else(|| decoded.next().map(|name| &**name)))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Plain(names) if names.is_empty())
    }

    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.iter().count() }
    }

    /// Adds the next value's names to those that are here, since a request that repeats a block list means both.
    #[inline(never)]
    fn decode(&mut self, json: &mut Reader<'a>) -> bool {
        if self.is_empty() {
            // A broken list is refused before any memory is set aside for it.
            json.check_list();
        }
        let mut names = match std::mem::take(self) {
            Self::Plain(names) => {
                let names = Vec::from_iter(names.map(Name::Borrowed));
                json.hold(2 * size_of_val(names.as_slice()));
                names
            }
            Self::Decoded(names) => *names,
        };
        let legible = names.read(json);
        if !names.is_empty() {
            *self = Self::Decoded(Box::new(names));
        }
        legible
    }
}

impl<'a> Field<'a> for Names<'a> {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        if let Self::Plain(kept) = self
            && kept.is_empty()
            && let Some(names) = json.plain_strings(Name::MOST)
        {
            *kept = names;
            return true;
        }
        self.decode(json)
    }
}
