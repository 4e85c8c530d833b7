//! The few field types that every request is read through, so that each quirk of real traffic is handled once.
//!
//! `null` and `""` mean absent. Numbers may come in quotes, as `250.0` or as booleans, text as a number, and a list of
//! one as its lone value. Whatever else has the wrong shape is *illegible*: it is skipped and reported to the enclosing
//! object, never raised as an error, so a fault costs only the part of the request that it is in.
//!
//! Fields are filled in place. A derived `Deserialize` would move every struct up through each level above it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Currency;

/// Something that a JSON value is read into. Each method answers whether the value was legible.
pub(super) trait Field<'a>: Sized {
    /// The longest legible list of these.
    const MOST: usize = 1_000;

    fn scalar(&mut self, _value: Scalar<'a>) -> bool {
        false
    }

    fn list<A: SeqAccess<'a>>(&mut self, items: A) -> Result<bool, A::Error> {
        // Some encoders write an empty object as `[]`.
        Ok(skip_rest(items)? == 0)
    }

    fn object<A: MapAccess<'a>>(&mut self, members: A) -> Result<bool, A::Error> {
        IgnoredAny.visit_map(members).map(|_| false)
    }

    #[inline]
    fn read<D: Deserializer<'a>>(&mut self, json: D) -> Result<bool, D::Error> {
        json.deserialize_any(Fill(self))
    }
}

/// Reads a whole JSON document into `field`.
pub(super) fn read_document<'a>(text: &'a str, field: &mut impl Field<'a>) -> serde_json::Result<bool> {
    let mut json = serde_json::Deserializer::from_str(text);
    let legible = field.read(&mut json)?;
    json.end().map(|()| legible)
}

/// Makes a struct a [`Field`] that reads a JSON object. An illegible *rule* makes the whole object illegible, since we
/// could not keep it. An illegible *hint* is as good as absent.
macro_rules! object {
    ($type:ty as $this:ident $(, at most $most:expr)?;
     rules { $($rule:pat => $ruled:expr,)* } hints { $($hint:pat => $hinted:expr,)* }) => {
        impl<'a> $crate::bidder::openrtb::lenient::Field<'a> for $type {
            $(const MOST: usize = $most;)?

            fn object<A: serde::de::MapAccess<'a>>(&mut self, mut members: A) -> Result<bool, A::Error> {
                use $crate::bidder::openrtb::lenient::{Fill, Key};
                let $this = self;
                #[allow(unused_mut, reason = "some objects hold only hints")]
                let mut legible = true;
                let mut unescaped = String::new();
                while let Some(key) = members.next_key_seed(Key(&mut unescaped))? {
                    match key {
                        $($rule => legible &= members.next_value_seed(Fill(&mut $ruled))?,)*
                        $($hint => _ = members.next_value_seed(Fill(&mut $hinted))?,)*
                        _ => _ = members.next_value::<serde::de::IgnoredAny>()?,
                    }
                }
                Ok(legible)
            }
        }
    };
}
pub(super) use object;

/// A JSON value that is neither absent, a list nor an object.
pub(super) enum Scalar<'a> {
    Integer(i64),
    Fraction(f64),
    Text(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    #[inline]
    pub fn into_text(self) -> Name<'a> {
        #[cold]
        fn digits(number: impl ToString) -> Name<'static> {
            number.to_string().into()
        }
        match self {
            Self::Text(text) => text,
            Self::Integer(integer) => digits(integer),
            Self::Fraction(fraction) => digits(fraction),
        }
    }

    #[inline]
    fn number(&self) -> Option<f64> {
        match self {
            Self::Integer(integer) => Some(*integer as f64),
            Self::Fraction(fraction) => Some(*fraction),
            Self::Text(text) => text.trim().parse().ok().filter(|number: &f64| number.is_finite()),
        }
    }

    /// Rounded down, and held within `u32`.
    #[inline]
    fn whole(&self) -> Option<u32> {
        match self {
            Self::Integer(integer) => Some((*integer).clamp(0, u32::MAX.into()) as u32),
            other => other.number().map(|number| number as u32),
        }
    }
}

/// A size, a duration or a code. Zero means absent.
impl<'a> Field<'a> for u32 {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        value.whole().map(|whole| *self = whole).is_some()
    }
}

impl<'a> Field<'a> for i32 {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        value.number().map(|number| *self = number as i32).is_some()
    }
}

/// A list of names.
#[derive(Debug, Default)]
pub(crate) struct Names<'a>(Vec<Name<'a>>);

impl Names<'_> {
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|name| &**name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl<'a> Field<'a> for Names<'a> {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        self.0.scalar(value)
    }

    fn list<A: SeqAccess<'a>>(&mut self, items: A) -> Result<bool, A::Error> {
        self.0.list(items)
    }
}

impl<'a> Field<'a> for f64 {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        value.number().map(|number| *self = number).is_some()
    }
}

impl<'a> Field<'a> for Currency {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        // No campaign file has a rate for a currency that cannot be read, which is all that needs saying about it.
        *self = match value {
            Scalar::Text(code) => Currency::parse(&code).unwrap_or(Currency::UNKNOWN),
            _ => Currency::UNKNOWN,
        };
        true
    }
}

/// A CPM in millionths, rounded up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Micros(pub i64);

impl<'a> Field<'a> for Micros {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        let Some(number) = value.number() else { return false };
        // Dividing back gives the very float that was parsed, unless the text had more than six decimals.
        let nearest = (number * 1e6 + 0.5) as i64;
        self.0 = nearest.saturating_add(i64::from(nearest as f64 / 1e6 < number)).max(0);
        true
    }
}

/// A 0 or 1 where 1 is the stricter meaning, which therefore anything but a clear 0 takes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flag(pub bool);

impl<'a> Field<'a> for Flag {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        self.0 |= value.number() != Some(0.0) && !matches!(value, Scalar::Text(text) if text == "false");
        true
    }

    fn read<D: Deserializer<'a>>(&mut self, json: D) -> Result<bool, D::Error> {
        let legible = json.deserialize_any(Fill(self))?;
        self.0 |= !legible;
        Ok(true)
    }
}

/// Text. Empty means absent.
pub(crate) type Name<'a> = Cow<'a, str>;

impl<'a> Field<'a> for Name<'a> {
    const MOST: usize = 10_000;

    #[inline(always)]
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        *self = value.into_text();
        true
    }
}

/// Text that cannot borrow, because it was inside a string itself.
impl<'a> Field<'a> for String {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        *self = value.into_text().into_owned();
        true
    }
}

/// Text that identifies something. Sent as a number it keeps every digit, however many. Empty means absent.
#[derive(Debug, Default)]
pub(crate) struct Id<'a>(pub Name<'a>);

impl<'a> Field<'a> for Id<'a> {
    fn read<D: Deserializer<'a>>(&mut self, json: D) -> Result<bool, D::Error> {
        let raw = <&RawValue>::deserialize(json)?.get();
        self.0 = match raw.as_bytes() {
            [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => raw[1..raw.len() - 1].into(),
            [b'"', ..] => serde_json::from_str::<String>(raw).unwrap_or_default().into(),
            [b'0'..=b'9' | b'-', ..] => raw.into(),
            _ => return Ok(raw == "null"),
        };
        Ok(true)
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

impl<'a> Field<'a> for Codes {
    #[inline]
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        value.whole().map(|code| *self = self.with(code)).is_some()
    }

    fn list<A: SeqAccess<'a>>(&mut self, items: A) -> Result<bool, A::Error> {
        read_items(self, items)
    }
}

/// Reads every item of a list into the same `set`.
#[inline]
pub(super) fn read_items<'a, A: SeqAccess<'a>>(set: &mut impl Field<'a>, mut items: A) -> Result<bool, A::Error> {
    let mut legible = true;
    while let Some(item_legible) = items.next_element_seed(Fill(set))? {
        legible &= item_legible;
    }
    Ok(legible)
}

/// Implements [`Field`] for a type that holds another, by handing each value to the `$inner` that `$this` yields.
macro_rules! forward {
    ($this:ident => $inner:expr; $($method:ident: $access:ident),*) => {
        #[inline]
        fn scalar(&mut self, value: Scalar<'a>) -> bool {
            let $this = self;
            $inner.scalar(value)
        }

        $(#[inline]
        fn $method<A: $access<'a>>(&mut self, access: A) -> Result<bool, A::Error> {
            let $this = self;
            $inner.$method(access)
        })*
    };
}

impl<'a, T: Field<'a> + Default> Field<'a> for Option<T> {
    forward!(option => option.get_or_insert_default(); object: MapAccess);

    fn list<A: SeqAccess<'a>>(&mut self, items: A) -> Result<bool, A::Error> {
        Ok(skip_rest(items)? == 0)
    }
}

impl<'a, T: Field<'a>> Field<'a> for Box<T> {
    forward!(boxed => boxed.as_mut(); object: MapAccess, list: SeqAccess);
}

/// The next item of a list. It comes into being with its first value, so that absent ones leave no trace.
struct Next<'l, T>(&'l mut Vec<T>);

impl<'a, T: Field<'a> + Default> Field<'a> for Next<'_, T> {
    forward!(next => push_default(next.0); object: MapAccess);
}

#[inline(always)]
fn push_default<T: Default>(list: &mut Vec<T>) -> &mut T {
    let at = list.len();
    if list.capacity() == 0 {
        // Most lists are short, and the allocator is quickest with small blocks.
        *list = Vec::with_capacity((512 / size_of::<T>()).clamp(1, 8));
    }
    list.resize_with(at + 1, T::default);
    &mut list[at]
}

impl<'a, T: Field<'a> + Default> Field<'a> for Vec<T> {
    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        self.len() < T::MOST && Next(self).scalar(value)
    }

    fn object<A: MapAccess<'a>>(&mut self, members: A) -> Result<bool, A::Error> {
        if self.len() < T::MOST { Next(self).object(members) } else { IgnoredAny.visit_map(members).map(|_| false) }
    }

    fn list<A: SeqAccess<'a>>(&mut self, mut items: A) -> Result<bool, A::Error> {
        let mut legible = true;
        while self.len() < T::MOST {
            let Some(item_legible) = items.next_element_seed(Fill(&mut Next(self)))? else { return Ok(legible) };
            legible &= item_legible;
        }
        Ok(skip_rest(items)? == 0 && legible)
    }
}

fn skip_rest<'a, A: SeqAccess<'a>>(mut items: A) -> Result<usize, A::Error> {
    let mut count = 0;
    while items.next_element::<IgnoredAny>()?.is_some() {
        count += 1;
    }
    Ok(count)
}

/// A part of the request that keeps its illegibility to itself, so that the other parts can still be bid on.
#[derive(Debug, Default)]
pub(crate) struct Checked<T> {
    value: T,
    pub illegible: bool,
}

impl<T> Checked<T> {
    fn note(&mut self, legible: bool) -> bool {
        self.illegible |= !legible;
        true
    }
}

impl<T> Deref for Checked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'a, T: Field<'a>> Field<'a> for Checked<T> {
    const MOST: usize = T::MOST;

    fn scalar(&mut self, value: Scalar<'a>) -> bool {
        let legible = self.value.scalar(value);
        self.note(legible)
    }

    fn list<A: SeqAccess<'a>>(&mut self, items: A) -> Result<bool, A::Error> {
        self.value.list(items).map(|legible| self.note(legible))
    }

    fn object<A: MapAccess<'a>>(&mut self, members: A) -> Result<bool, A::Error> {
        self.value.object(members).map(|legible| self.note(legible))
    }
}

/// Hands serde's next value to a [`Field`].
pub(super) struct Fill<'f, T>(pub &'f mut T);

impl<'a, T: Field<'a>> DeserializeSeed<'a> for Fill<'_, T> {
    type Value = bool;

    #[inline]
    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<bool, D::Error> {
        self.0.read(json)
    }
}

impl<'a, T: Field<'a>> Visitor<'a> for Fill<'_, T> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<bool, E> {
        Ok(true)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<bool, E> {
        self.visit_i64(value.into())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<bool, E> {
        Ok(self.0.scalar(Scalar::Integer(value)))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<bool, E> {
        match i64::try_from(value) {
            Ok(value) => self.visit_i64(value),
            Err(_) => self.visit_str(&value.to_string()),
        }
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<bool, E> {
        Ok(self.0.scalar(Scalar::Fraction(value)))
    }

    fn visit_borrowed_str<E: Error>(self, value: &'a str) -> Result<bool, E> {
        Ok(value.is_empty() || self.0.scalar(Scalar::Text(value.into())))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<bool, E> {
        Ok(self.0.scalar(Scalar::Text(value.to_owned().into())))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, items: A) -> Result<bool, A::Error> {
        self.0.list(items)
    }

    fn visit_map<A: MapAccess<'a>>(self, members: A) -> Result<bool, A::Error> {
        self.0.object(members)
    }
}

/// Reads an object's key. One that holds an escape is kept in the string.
pub(super) struct Key<'k>(pub &'k mut String);

impl<'a: 'k, 'k> DeserializeSeed<'a> for Key<'k> {
    type Value = &'k str;

    #[inline]
    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<&'k str, D::Error> {
        json.deserialize_str(self)
    }
}

impl<'a: 'k, 'k> Visitor<'a> for Key<'k> {
    type Value = &'k str;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_borrowed_str<E: Error>(self, key: &'a str) -> Result<&'k str, E> {
        Ok(key)
    }

    #[cold]
    fn visit_str<E: Error>(self, key: &str) -> Result<&'k str, E> {
        key.clone_into(self.0);
        Ok(self.0)
    }
}
