//! Replies, and their conversion to Rust types on the caller's thread.

use std::any::type_name;
use std::str::FromStr;
use std::{fmt, mem};

use super::error::Error;
use super::resp::{Items, Scanner, Value};
use crate::engine::net::buffer_pool;

/// A reply of any shape, as the bytes that Redis sent.
#[derive(Clone, PartialEq, Eq)]
pub struct Reply(pub(super) Vec<u8>);

impl Reply {
    /// Checks that `bytes` are exactly one reply in RESP2.
    pub fn from_wire(bytes: Vec<u8>) -> Result<Self, Error> {
        match Scanner::default().scan(&bytes).map_err(|why| Error::Unexpected(why.into()))? {
            Some(scanned) if scanned.too_deep => Err(too_deep()),
            Some(scanned) if scanned.length == bytes.len() => Ok(Self(bytes)),
            _ => Err(Error::Unexpected("the bytes are not exactly one reply".into())),
        }
    }

    /// The bytes that Redis sent, in which every string of [`Reply::value`] lies.
    #[cfg(feature = "bidder")]
    pub(crate) fn as_wire(&self) -> &[u8] {
        &self.0
    }

    /// Looks inside.
    #[inline]
    pub fn value(&self) -> Value<'_> {
        Value::of(&self.0)
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        buffer_pool::put(mem::take(&mut self.0));
    }
}

pub(super) fn too_deep() -> Error {
    Error::Unexpected("arrays are nested more than 128 deep".into())
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.value().fmt(f)
    }
}

impl<'a> Value<'a> {
    /// Converts to a Rust type.
    pub fn parse<T: FromReply>(self) -> Result<T, Error> {
        T::from_value(self)
    }

    /// The bytes of a string or a status.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) | Self::Status(bytes) = self { Some(bytes) } else { None }
    }

    /// A string or a status, if it is UTF-8.
    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// The elements of an array.
    pub fn items(self) -> Option<Items<'a>> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub(super) fn error(self) -> Option<String> {
        if let Self::Error(message) = self { Some(String::from_utf8_lossy(message).into_owned()) } else { None }
    }

    /// The error for a value that is no `T`. It never quotes a string, which may be somebody's secret.
    fn mismatch<T>(self) -> Error {
        let found = match self {
            Self::Error(_) => return Error::Server(self.error().unwrap_or_default()),
            Self::Nil | Self::NilArray => "nil (ask for an Option)".into(),
            Self::Integer(number) => format!("the integer {number}"),
            Self::Bytes(bytes) | Self::Status(bytes) => format!("a string of {} bytes", bytes.len()),
            Self::Array(items) => format!("an array of {}", items.len()),
        };
        Error::Unexpected(format!("{found} cannot be read as {}", type_name::<T>()))
    }

    fn number<T: FromStr>(self) -> Option<T> {
        self.as_str()?.parse().ok()
    }
}

/// A type that a reply can become.
///
/// | Reply | Types |
/// |---|---|
/// | any | [`Reply`]; `()`, which fails only on an error |
/// | string or status | `Vec<u8>`, `String`; a number, if it spells one |
/// | integer | the integer types, `f64`, `bool`, `String` |
/// | nil | `Option<T>` |
/// | array | `Vec<T>`, `[T; N]`, tuples |
/// | error inside an array | `Result<T, Error>` |
pub trait FromReply: Sized {
    /// Converts a reply or a part of one.
    fn from_value(value: Value) -> Result<Self, Error>;

    /// Converts a whole reply. Types that can keep its buffer override this.
    fn from_reply(reply: Reply) -> Result<Self, Error> {
        Self::from_value(reply.value())
    }
}

impl FromReply for Reply {
    fn from_value(value: Value) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        value.encode(&mut bytes);
        Self::from_wire(bytes)
    }

    fn from_reply(reply: Reply) -> Result<Self, Error> {
        Ok(reply)
    }
}

impl FromReply for () {
    fn from_value(value: Value) -> Result<Self, Error> {
        match value {
            Value::Error(_) => Err(value.mismatch::<Self>()),
            Value::Array(mut items) => items.try_for_each(Self::from_value),
            _ => Ok(()),
        }
    }
}

impl FromReply for Vec<u8> {
    fn from_value(value: Value) -> Result<Self, Error> {
        match value {
            Value::Integer(number) => Ok(number.to_string().into()),
            _ => value.as_bytes().map(Self::from).ok_or_else(|| value.mismatch::<Self>()),
        }
    }

    fn from_reply(mut reply: Reply) -> Result<Self, Error> {
        let Some(length) = reply.value().as_bytes().map(<[u8]>::len) else { return reply.value().parse() };
        let mut bytes = mem::take(&mut reply.0);
        let end = bytes.len() - b"\r\n".len();
        bytes.copy_within(end - length..end, 0);
        bytes.truncate(length);
        Ok(bytes)
    }
}

impl FromReply for String {
    fn from_value(value: Value) -> Result<Self, Error> {
        text(value.parse()?)
    }

    fn from_reply(reply: Reply) -> Result<Self, Error> {
        text(Vec::from_reply(reply)?)
    }
}

fn text(bytes: Vec<u8>) -> Result<String, Error> {
    String::from_utf8(bytes).map_err(|_| Error::Unexpected("a string is not UTF-8; ask for a Vec<u8>".into()))
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl FromReply for $type {
            fn from_value(value: Value) -> Result<Self, Error> {
                let number = if let Value::Integer(number) = value { number.try_into().ok() } else { value.number() };
                number.ok_or_else(|| value.mismatch::<Self>())
            }
        }
    )*};
}
integers!(i32 i64 u16 u32 u64 usize);

impl FromReply for f64 {
    fn from_value(value: Value) -> Result<Self, Error> {
        let number = if let Value::Integer(number) = value { Some(number as Self) } else { value.number() };
        number.ok_or_else(|| value.mismatch::<Self>())
    }
}

impl FromReply for bool {
    /// Nil is false and `OK` is true, as with Lua's booleans and `SET NX`.
    fn from_value(value: Value) -> Result<Self, Error> {
        match value {
            Value::Nil | Value::Integer(0) | Value::Bytes(b"0") => Ok(false),
            Value::Status(b"OK") | Value::Integer(1) | Value::Bytes(b"1") => Ok(true),
            _ => Err(value.mismatch::<Self>()),
        }
    }
}

impl<T: FromReply> FromReply for Option<T> {
    fn from_value(value: Value) -> Result<Self, Error> {
        if let Value::Nil | Value::NilArray = value { Ok(None) } else { value.parse().map(Some) }
    }

    fn from_reply(reply: Reply) -> Result<Self, Error> {
        if let b"$-1\r\n" | b"*-1\r\n" = &reply.0[..] { Ok(None) } else { T::from_reply(reply).map(Some) }
    }
}

impl<T: FromReply> FromReply for Result<T, Error> {
    fn from_value(value: Value) -> Result<Self, Error> {
        Ok(value.parse())
    }
}

impl<T: FromReply> FromReply for Vec<T> {
    fn from_value(value: Value) -> Result<Self, Error> {
        value.items().ok_or_else(|| value.mismatch::<Self>())?.map(T::from_value).collect()
    }
}

impl<T: FromReply, const N: usize> FromReply for [T; N] {
    fn from_value(value: Value) -> Result<Self, Error> {
        value.parse::<Vec<T>>()?.try_into().map_err(|_| value.mismatch::<Self>())
    }
}

macro_rules! tuples {
    ($($length:literal: $($type:ident)*;)*) => {$(
        impl<$($type: FromReply),*> FromReply for ($($type,)*) {
            fn from_value(value: Value) -> Result<Self, Error> {
                let items = value.items().filter(|items| items.len() == $length);
                let mut items = items.ok_or_else(|| value.mismatch::<Self>())?;
                Ok(($($type::from_value(items.next().expect("the length was checked"))?,)*))
            }
        }
    )*};
}
tuples!(1: A; 2: A B; 3: A B C; 4: A B C D; 5: A B C D E; 6: A B C D E F;);
