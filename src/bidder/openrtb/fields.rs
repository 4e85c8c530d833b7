//! The few types that every value of a request is read into, so that each quirk of real traffic is handled once.
//!
//! `null`, `""` and `[]` mean absent. Numbers may come in quotes, as `250.0` or as booleans, text as a number, and a
//! list of one as its lone value. Whatever else has the wrong shape is *illegible*: it is skipped and reported to the
//! enclosing object, never raised as an error, so a fault costs only the part of the request that it is in.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use super::Currency;
use super::json::{Reader, Scalar};

/// Something that a JSON value is read into. It is filled in place, so that no struct is moved up through its parents.
///
/// The large and the rare keep their `read` out of line. Inlined, they would make their parent too large for the
/// compiler to join its `match` to the reader's loop.
pub(super) trait Field<'a> {
    /// The longest legible list of these.
    const MOST: usize = 1_000;

    /// Takes the next value, and says whether it was legible. An object passes on the answers of the members that
    /// restrict a bid, since we cannot keep a restriction that we cannot read.
    fn read(&mut self, json: &mut Reader<'a>) -> bool;

    /// Takes a value that restricts nothing, so that an illegible one is as good as absent.
    #[inline(always)]
    fn hint(&mut self, json: &mut Reader<'a>) -> bool {
        self.read(json);
        true
    }
}

/// Reads the member `wanted` of an object as a hint, and skips the others.
pub(super) fn hint_in<'a>(json: &mut Reader<'a>, wanted: &str, field: &mut impl Field<'a>) -> bool {
    json.object(|json, key| if key == wanted { field.hint(json) } else { json.skip() });
    true
}

/// Hands a number to `keep`, unless the value is absent or illegible.
#[inline(never)]
fn read_number(json: &mut Reader, keep: impl FnOnce(f64)) -> bool {
    let number = match json.plain_decimal() {
        Some(number) => Some(number),
        None => match json.scalar() {
            Scalar::Absent => return true,
            value => value.number(),
        },
    };
    number.map(keep).is_some()
}

/// Hands text to `keep`, unless the value is absent or illegible.
#[inline(never)]
pub(super) fn read_text<'a>(json: &mut Reader<'a>, keep: impl FnOnce(Cow<'a, str>)) -> bool {
    match json.scalar() {
        Scalar::Absent => true,
        value => value.into_text().map(keep).is_some(),
    }
}

/// A size, a duration or a code: rounded down, and held within the type. Zero means absent.
impl Field<'_> for u32 {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader) -> bool {
        let Some(integer) = json.plain_integer() else { return read_number(json, |number| *self = number as u32) };
        *self = integer;
        true
    }
}

impl Field<'_> for f64 {
    fn read(&mut self, json: &mut Reader) -> bool {
        read_number(json, |number| *self = number)
    }
}

impl Field<'_> for Currency {
    fn read(&mut self, json: &mut Reader) -> bool {
        // No campaign file has a rate for a currency that cannot be read, which is all that needs saying about it.
        let mut keep = |code: &str| *self = Currency::parse(code).unwrap_or(Currency::UNKNOWN);
        let Some(code) = json.plain_string() else { return read_text(json, |code| keep(&code)) };
        keep(code);
        true
    }
}

/// A CPM in millionths, rounded up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Micros(pub i64);

impl Field<'_> for Micros {
    fn read(&mut self, json: &mut Reader) -> bool {
        read_number(json, |number| {
            // Dividing back gives the very float that was parsed, unless the text had more than six decimals.
            let nearest = (number * 1e6 + 0.5) as i64;
            self.0 = nearest.saturating_add(i64::from(nearest as f64 / 1e6 < number)).max(0);
        })
    }
}

/// A 0 or 1 where 1 is the stricter meaning, which therefore anything but a clear 0 takes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flag(pub bool);

impl Field<'_> for Flag {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader) -> bool {
        let Some(integer) = json.plain_integer() else { return self.read_any(json) };
        self.0 |= integer != 0;
        true
    }
}

impl Flag {
    #[inline(never)]
    fn read_any(&mut self, json: &mut Reader) -> bool {
        self.0 |= match json.scalar() {
            Scalar::Absent => false,
            Scalar::Text(text) if text == "false" => false,
            value => value.number() != Some(0.0),
        };
        true
    }
}

/// Text. Empty means absent. It borrows from the request unless it holds an escape.
pub(crate) enum Name<'a> {
    Borrowed(&'a str),
    #[allow(clippy::box_collection, reason = "it makes a name two words, and a request has dozens")]
    Decoded(Box<String>),
}

impl Default for Name<'_> {
    fn default() -> Self {
        Self::Borrowed("")
    }
}

impl<'a> From<Cow<'a, str>> for Name<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        match text {
            Cow::Borrowed(text) => Self::Borrowed(text),
            Cow::Owned(text) => Self::Decoded(Box::new(text)),
        }
    }
}

impl Deref for Name<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Decoded(text) => text,
        }
    }
}

impl fmt::Debug for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        str::fmt(self, f)
    }
}

impl<'a> Field<'a> for Name<'a> {
    const MOST: usize = 10_000;

    #[inline(never)]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        // With nothing to free, the usual case calls no function, and so saves no registers.
        if let Self::Borrowed(kept) = self
            && let Some(text) = json.plain_string()
        {
            *kept = text;
            return true;
        }
        self.decode(json)
    }
}

impl<'a> Name<'a> {
    #[inline(never)]
    fn decode(&mut self, json: &mut Reader<'a>) -> bool {
        let legible = read_text(json, |text| *self = text.into());
        if let Self::Decoded(text) = self {
            json.hold(size_of::<String>() + text.capacity());
        }
        legible
    }
}

/// Text that identifies something. Sent as a number it keeps every digit, however many. Empty means absent.
#[derive(Debug, Default)]
pub(crate) struct Id<'a>(pub Name<'a>);

impl<'a> Field<'a> for Id<'a> {
    #[inline(always)]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        // Read as 1 and 0, booleans would make one user of many.
        if matches!(json.peek(), Some(b't' | b'f')) { json.skip_unless_absent() } else { self.0.read(json) }
    }
}

/// A set of the specification's small enumeration values. All from 63 up, which are exchanges' own, count as one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Codes(u64);

impl Codes {
    /// The highest code that is told apart from every other.
    pub const HIGHEST: u32 = 62;

    pub fn with(self, code: u32) -> Self {
        Self(self.0 | 1 << code.min(Self::HIGHEST + 1))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, code: u32) -> bool {
        self.meets(Self::default().with(code))
    }

    /// Reads the set as an allow list, where none listed allows all.
    pub fn allows(self, code: u32) -> bool {
        self.is_empty() || self.contains(code)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }
}

impl FromIterator<u32> for Codes {
    fn from_iter<I: IntoIterator<Item = u32>>(codes: I) -> Self {
        codes.into_iter().fold(Self::default(), Self::with)
    }
}

impl Field<'_> for Codes {
    fn read(&mut self, json: &mut Reader) -> bool {
        json.list(|json| {
            let Some(code) = json.plain_integer() else {
                return read_number(json, |code| *self = self.with(code as u32));
            };
            *self = self.with(code);
            true
        })
    }
}

impl<'a, T: Field<'a> + Default> Field<'a> for Option<T> {
    #[inline]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        if json.is_at_list_or_absent() { json.skip_unless_absent() } else { self.get_or_insert_default().read(json) }
    }
}

impl<'a, T: Field<'a>> Field<'a> for Box<T> {
    #[inline(never)]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        json.hold(size_of::<T>());
        self.as_mut().read(json)
    }
}

/// A part of the request that keeps its illegibility to itself, so that the other parts can still be bid on.
#[derive(Debug, Default)]
pub(crate) struct Checked<T> {
    value: T,
    pub illegible: bool,
}

impl<T> Deref for Checked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'a, T: Field<'a>> Field<'a> for Checked<T> {
    const MOST: usize = T::MOST;

    #[inline]
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        self.illegible |= !self.value.read(json);
        true
    }
}

/// A value that was passed over, and is read only if it turns out to matter.
#[derive(Clone, Copy, Default)]
pub(super) struct Deferred<'a>(Option<&'a [u8]>);

impl<'a> Deferred<'a> {
    /// A reader that stands before the value, if there was one.
    pub fn reader(self) -> Option<Reader<'a>> {
        self.0.map(Reader::new)
    }
}

impl<'a> Field<'a> for Deferred<'a> {
    fn read(&mut self, json: &mut Reader<'a>) -> bool {
        self.0 = Some(json.rest());
        json.skip()
    }
}
