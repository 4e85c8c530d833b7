//! From an array of arguments to a function's parameters, with errors that say which one is wrong.

use std::any::{TypeId, type_name};
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeOwned, Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::fault::Fault;
use super::format::Format;
use super::memory::Reservation;
use crate::text::{json, truncated};

/// An error quotes the value that it is about, which may be huge.
const MAX_CAUSE_BYTES: usize = 400;

/// A function's parameters: a tuple of up to six serde types.
pub trait Arguments: Sized + Send + 'static {
    #[doc(hidden)]
    const COUNT: usize;

    /// Whether every parameter takes its argument as unparsed text.
    #[doc(hidden)]
    fn are_all_raw() -> bool;

    /// `reading` is left naming the position and the type at which an error arose.
    #[doc(hidden)]
    fn read<'de, S: SeqAccess<'de>>(values: &mut S, reading: &mut Reading) -> Result<Self, S::Error>;
}

/// A function or closure whose parameters are the tuple `A`.
pub trait Callable<A>: Send + Sync + 'static {
    /// What it returns.
    type Output;

    #[doc(hidden)]
    fn call(&self, arguments: A) -> Self::Output;
}

/// The position, from 1, and the type of the argument that is being read.
type Reading = Option<(usize, &'static str)>;

macro_rules! arity {
    ($count:literal: $($name:ident $position:tt),*) => {
        #[allow(unused_variables, reason = "there may be no arguments")]
        impl<$($name: DeserializeOwned + Send + 'static),*> Arguments for ($($name,)*) {
            const COUNT: usize = $count;

            fn are_all_raw() -> bool {
                let are_raw: [bool; $count] = [$(is_raw::<$name>()),*];
                !are_raw.contains(&false)
            }

            fn read<'de, S: SeqAccess<'de>>(values: &mut S, reading: &mut Reading) -> Result<Self, S::Error> {
                Ok(($(next::<$name, S>(values, $position, reading)?,)*))
            }
        }

        #[allow(unused_variables, reason = "there may be no arguments")]
        impl<Function: Fn($($name),*) -> R + Send + Sync + 'static, R, $($name),*> Callable<($($name,)*)> for Function {
            type Output = R;

            fn call(&self, arguments: ($($name,)*)) -> R {
                self($(arguments.$position),*)
            }
        }
    };
}

arity!(0:);
arity!(1: A 0);
arity!(2: A 0, B 1);
arity!(3: A 0, B 1, C 2);
arity!(4: A 0, B 1, C 2, D 3);
arity!(5: A 0, B 1, C 2, D 3, E 4);
arity!(6: A 0, B 1, C 2, D 3, E 4, F 5);

fn next<'de, T: DeserializeOwned, S: SeqAccess<'de>>(
    values: &mut S,
    index: usize,
    reading: &mut Reading,
) -> Result<T, S::Error> {
    *reading = Some((index + 1, type_name::<T>()));
    match values.next_element()? {
        Some(argument) => Ok(argument),
        None => T::deserialize(LeftOut(PhantomData)),
    }
}

fn is_raw<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<Box<RawValue>>()
}

/// Decodes the arguments of the function `name`. Keep the reservation for as long as they live.
pub(super) fn decode<A: Arguments>(name: &str, format: Format, bytes: &[u8]) -> Result<(A, Reservation), Fault> {
    let json = to_json(name, format, bytes)?;
    let memory =
        if A::are_all_raw() { Reservation::for_copying(json.len())? } else { Reservation::for_parsing(&json)? };

    let mut reading = None;
    let error = match visit(&json, List { reading: &mut reading, arguments: PhantomData }) {
        Ok(arguments) => return Ok((arguments, memory)),
        Err(error) => error,
    };
    match reading {
        Some((position, kind)) if error.is_data() => {
            let kind = without_paths(kind);
            Err(Fault::failed(format_args!("{name}: argument {position} must be {kind}: {}", cause_of(&error))))
        }
        _ => Err(unreadable(name, &cause_of(&error))),
    }
}

pub(super) fn to_json<'a>(name: &str, format: Format, bytes: &'a [u8]) -> Result<Cow<'a, str>, Fault> {
    format.to_json(bytes).map_err(|cause| unreadable(name, &cause))
}

/// Shows `visitor` the one value that `json` must be.
fn visit<'de, V: Visitor<'de>>(json: &'de str, visitor: V) -> serde_json::Result<V::Value> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let value = reader.deserialize_any(visitor)?;
    reader.end()?;
    Ok(value)
}

/// The place is of use only in a syntax error, and EDN's were found before it became JSON.
pub(super) fn cause_of(error: &serde_json::Error) -> String {
    let cause = truncated(error, MAX_CAUSE_BYTES);
    let has_place = !cause.ends_with('…');
    if error.is_data() && has_place { json::without_place(error) } else { cause }
}

pub(super) fn unreadable(name: &str, cause: &str) -> Fault {
    Fault::failed(format_args!("{name}: wrong arguments: {cause}"))
}

/// `Vec<String>` for `alloc::vec::Vec<alloc::string::String>`, and plain words for the type that takes anything.
fn without_paths(kind: &str) -> String {
    if kind == type_name::<Box<RawValue>>() {
        return "a value".into();
    }
    let words = kind.split_inclusive(|character: char| !character.is_alphanumeric() && character != '_');
    words.filter(|word| !word.ends_with(':')).collect()
}

/// Reads the array of arguments.
struct List<'a, A> {
    reading: &'a mut Reading,
    arguments: PhantomData<A>,
}

impl<'de, A: Arguments> Visitor<'de> for List<'_, A> {
    type Value = A;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of arguments")
    }

    /// `null` stands for no arguments.
    fn visit_unit<E: de::Error>(self) -> Result<A, E> {
        self.visit_seq(SeqDeserializer::new(std::iter::empty::<()>()))
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut values: S) -> Result<A, S::Error> {
        let arguments = A::read(&mut values, self.reading)?;
        *self.reading = None;
        match values.next_element()? {
            Some(IgnoredAny) => Err(de::Error::custom(format_args!("too many; it takes {}", A::COUNT))),
            None => Ok(arguments),
        }
    }
}

/// An argument that was left out. Only an `Option` can be made of it.
struct LeftOut<E>(PhantomData<E>);

impl<'de, E: de::Error> Deserializer<'de> for LeftOut<E> {
    type Error = E;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, E> {
        Err(E::custom("it is missing"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, E> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
