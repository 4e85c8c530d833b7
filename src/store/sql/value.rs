//! Values, and the columns that hold them.

use std::borrow::Cow;

/// What a column or a parameter holds. It converts from `i64`, `&str`, `String` and their `Option`s.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value<'a> {
    /// NULL.
    Null,
    /// A whole number.
    Integer(i64),
    /// Text.
    Text(Cow<'a, str>),
}

impl Value<'_> {
    /// The number, if it is one.
    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }

    /// The text, if it is text.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// A copy that borrows nothing.
    pub fn to_static(&self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(*number),
            Self::Text(text) => text.to_string().into(),
        }
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Integer,
}

/// One column of a table.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub(in crate::store) name: &'static str,
    pub(super) kind: Kind,
    pub(in crate::store) nullable: bool,
}

impl Column {
    /// UTF-8 without NUL, which sorts by its bytes in both databases.
    pub const fn text(name: &'static str) -> Self {
        Self { name, kind: Kind::Text, nullable: false }
    }

    /// A signed 64-bit integer.
    pub const fn integer(name: &'static str) -> Self {
        Self { name, kind: Kind::Integer, nullable: false }
    }

    /// Allows NULL.
    pub const fn nullable(self) -> Self {
        Self { nullable: true, ..self }
    }

    /// Its part of a `CREATE TABLE` script.
    pub(in crate::store) fn definition(&self) -> String {
        let kind = if self.kind == Kind::Text { "{text}" } else { "{integer}" };
        let constraint = if self.nullable { "" } else { " NOT NULL" };
        format!("\"{}\" {kind}{constraint}", self.name)
    }
}
