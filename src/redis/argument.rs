//! Rust values as the arguments of a command.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use crate::text::digits;

/// A value past this size makes a command's buffer grow anyway.
const LARGE_BYTES: usize = 256;

/// What can be an argument: text, bytes, a number or `format_args!`. A tuple is its parts joined, as in
/// `("user:", id)`, which builds a key without allocating.
pub trait Argument {
    /// Appends the argument's bytes, and leaves the rest of `output` alone.
    fn append_to(&self, output: &mut Vec<u8>);
}

macro_rules! arguments {
    ($($($type:ty),* => |$value:ident, $output:ident| $append:expr;)*) => {$($(
        impl Argument for $type {
            #[inline(always)]
            fn append_to(&self, $output: &mut Vec<u8>) {
                let $value = self;
                $append
            }
        }
    )*)*};
}
arguments! {
    str, String, Cow<'_, str>, Box<str>, Arc<str> => |text, output| put_bytes(output, text.as_bytes());
    [u8], Vec<u8> => |bytes, output| put_bytes(output, bytes);
    u16, u32, usize => |number, output| digits::put(output, *number as u64);
    u64 => |number, output| digits::put(output, *number);
    i32, isize => |number, output| digits::put_signed(output, *number as i64);
    i64 => |number, output| digits::put_signed(output, *number);
    f64, fmt::Arguments<'_> => |value, output| drop(write!(output, "{value}"));
}

/// Leaves room for what follows, so that a large value is not moved again for two more bytes.
#[inline(always)]
fn put_bytes(output: &mut Vec<u8>, bytes: &[u8]) {
    if bytes.len() > LARGE_BYTES {
        output.reserve(bytes.len() + 32);
    }
    output.extend_from_slice(bytes);
}

impl<const N: usize> Argument for [u8; N] {
    #[inline(always)]
    fn append_to(&self, output: &mut Vec<u8>) {
        output.extend_from_slice(self);
    }
}

impl<T: Argument + ?Sized> Argument for &T {
    #[inline(always)]
    fn append_to(&self, output: &mut Vec<u8>) {
        T::append_to(self, output);
    }
}

macro_rules! tuples {
    ($($($type:ident $index:tt)*;)*) => {$(
        impl<$($type: Argument),*> Argument for ($($type),*) {
            #[inline(always)]
            fn append_to(&self, output: &mut Vec<u8>) {
                $(self.$index.append_to(output);)*
            }
        }
    )*};
}
tuples!(A 0 B 1; A 0 B 1 C 2; A 0 B 1 C 2 D 3;);
