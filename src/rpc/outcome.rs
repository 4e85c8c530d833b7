//! What a function may return.

use std::error::Error;
use std::fmt::{self, Display};

use serde::ser::{self, Impossible, Serialize, Serializer};

use super::fault::Fault;
use super::format::Format;

/// What a function may return: any serde value, or a `Result` of one whose error is a [`Fault`], a
/// string, an [`Error`] or a boxed one. `KIND` only keeps these cases apart, and is always inferred.
pub trait Outcome<const KIND: u8> {
    #[doc(hidden)]
    fn write(self, format: Format, output: &mut Vec<u8>) -> Result<(), Fault>;
}

impl<T: Serialize> Outcome<0> for T {
    fn write(self, format: Format, output: &mut Vec<u8>) -> Result<(), Fault> {
        self.serialize(ResultProbe { format, output }).unwrap_or_else(|NotAResult| format.write(&self, output))
    }
}

impl<T: Serialize> Outcome<1> for Result<T, Fault> {
    fn write(self, format: Format, output: &mut Vec<u8>) -> Result<(), Fault> {
        format.write(&self?, output)
    }
}

impl<T: Serialize, E: Error> Outcome<2> for Result<T, E> {
    fn write(self, format: Format, output: &mut Vec<u8>) -> Result<(), Fault> {
        format.write(&self.map_err(Fault::failed)?, output)
    }
}

impl<T: Serialize> Outcome<3> for Result<T, Box<dyn Error + Send + Sync>> {
    fn write(self, format: Format, output: &mut Vec<u8>) -> Result<(), Fault> {
        format.write(&self?, output)
    }
}

/// `Result<T, String>` is itself a serde value, and no trait bound can tell it from the others. This
/// serializer can, so that its error is a failure and not a success that reads `{"Err": …}`.
struct ResultProbe<'a> {
    format: Format,
    output: &'a mut Vec<u8>,
}

#[derive(Debug)]
struct NotAResult;

impl Display for NotAResult {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("not a Result")
    }
}

impl Error for NotAResult {}

impl ser::Error for NotAResult {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

macro_rules! decline {
    ($($method:ident $(<$value:ident>)? ($($argument:ty),*) -> $result:ident;)*) => {$(
        fn $method$(<$value: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Result<Self::$result, NotAResult> {
            Err(NotAResult)
        }
    )*};
}

type Name = &'static str;
type Never = Impossible<Result<(), Fault>, NotAResult>;

impl Serializer for ResultProbe<'_> {
    type Ok = Result<(), Fault>;
    type Error = NotAResult;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<Self::Ok, NotAResult> {
        match (name, variant) {
            ("Result", "Ok") => Ok(self.format.write(value, self.output)),
            ("Result", "Err") => Ok(Err(match serde_json::to_value(value) {
                Ok(serde_json::Value::String(message)) => Fault::failed(message),
                Ok(other) => Fault::failed(other),
                Err(error) => Fault::failed(error),
            })),
            _ => Err(NotAResult),
        }
    }

    decline! {
        serialize_bool(bool) -> Ok; serialize_char(char) -> Ok; serialize_f32(f32) -> Ok; serialize_f64(f64) -> Ok;
        serialize_i8(i8) -> Ok; serialize_i16(i16) -> Ok; serialize_i32(i32) -> Ok; serialize_i64(i64) -> Ok;
        serialize_u8(u8) -> Ok; serialize_u16(u16) -> Ok; serialize_u32(u32) -> Ok; serialize_u64(u64) -> Ok;
        serialize_str(&str) -> Ok; serialize_bytes(&[u8]) -> Ok; serialize_none() -> Ok; serialize_some<T>(&T) -> Ok;
        serialize_unit() -> Ok; serialize_unit_struct(Name) -> Ok; serialize_unit_variant(Name, u32, Name) -> Ok;
        serialize_newtype_struct<T>(Name, &T) -> Ok;
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_struct(Name, usize) -> SerializeStruct;
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant;
    }
}
