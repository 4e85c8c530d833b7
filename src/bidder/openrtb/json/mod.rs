//! A JSON reader that does only the work it is asked for. It knows nothing of OpenRTB.
//!
//! The caller walks the document, and either reads or skips each value. A skipped value is not checked: the reader
//! only finds its end. Nothing here recurses, so no input can exhaust the stack.
//!
//! No step returns an error. The first fault is kept and the rest of the input dropped, which ends every loop, and
//! [`Reader::finish`] reports it.
//!
//! A step first tries what exchanges nearly always send, which `plain` reads. The general form is a function of its
//! own, so that the usual one stays small.

mod plain;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use plain::PlainStrings;

use crate::sys::scan::{Cursor, nested_length};

/// The most memory that may be set aside for what one document holds.
pub const MAX_HELD_BYTES: usize = 4 << 20;

/// Why a document could not be read. Offsets count bytes from its start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Syntax { offset: usize, expected: &'static str },
    NotUtf8 { offset: usize },
    TooMuchHeld,
}

/// A value as seen by a caller that wants a single one.
#[derive(Debug)]
pub enum Scalar<'a> {
    /// `null`, `""`, or the `[]` that some encoders write for any empty thing.
    Absent,
    Boolean(bool),
    /// As it was written.
    Number(&'a [u8]),
    Text(Cow<'a, str>),
    /// An object, a list of something, or a string with a broken escape.
    Other,
}

/// A place in a document.
pub struct Reader<'a> {
    input: Cursor<'a>,
    length: usize,
    held_bytes: usize,
    fault: Option<Fault>,
}

impl<'a> Reader<'a> {
    pub fn new(document: &'a [u8]) -> Self {
        let rest = document.strip_prefix("\u{feff}".as_bytes()).unwrap_or(document);
        Self { input: Cursor::new(rest), length: document.len(), held_bytes: 0, fault: None }
    }

    /// Checks that the document ends here, and that nothing was wrong on the way.
    pub fn finish(&mut self) -> Result<(), Fault> {
        if self.peek().is_some() {
            self.expected("the end");
        }
        self.fault.map_or(Ok(()), Err)
    }

    /// The first byte of the next value.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        match self.input.peek() {
            Some(byte @ b'!'..) => Some(byte),
            _ => self.peek_past_space(),
        }
    }

    #[inline(never)]
    fn peek_past_space(&mut self) -> Option<u8> {
        plain::skip_space(&mut self.input);
        self.input.peek()
    }

    /// Whether the next value starts with `byte`.
    #[inline(always)]
    pub fn is_at(&mut self, byte: u8) -> bool {
        self.input.peek() == Some(byte) || self.peek() == Some(byte)
    }

    /// The input from here on, for reading a value again later.
    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.input.rest()
    }

    /// Finds any fault in the outline of the next list, and stays where it is if there is none.
    pub fn check_list(&mut self) {
        let start = self.input;
        if self.is_at(b'[') {
            self.list(Self::skip);
        }
        if self.fault.is_none() {
            self.input = start;
        }
    }

    /// Counts memory that the caller sets aside. Three bytes of input can ask for a struct of hundreds.
    pub fn hold(&mut self, bytes: usize) {
        self.held_bytes += bytes;
        if self.held_bytes > MAX_HELD_BYTES {
            self.fail(Fault::TooMuchHeld);
        }
    }

    /// Has `read` read a document that came inside a string of this one. A fault in its syntax stays there.
    pub fn embedded(&mut self, document: &str, read: impl FnOnce(&mut Reader) -> bool) -> bool {
        let mut inner = Reader::new(document.as_bytes());
        let legible = read(&mut inner);
        self.hold(inner.held_bytes);
        legible && inner.finish().is_ok()
    }

    /// Calls `member` with each key of an object, to read or skip the value. True if all the calls say so, or if there
    /// is no value. Any other kind of value is skipped, and gives false.
    #[inline(always)]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> bool) -> bool {
        if !self.is_at(b'{') {
            return self.skip_unless_absent();
        }
        let mut legible = true;
        // What stands before the next key's first letter.
        let mut lead = b"{\"";
        let mut decoded_key = None;
        loop {
            // Every way to a key ends in the one assignment below, which lets the compiler go from each length of key
            // straight into `member`.
            let mut ahead = self.input;
            let key = if let Some(key) = ahead.take_short_key(lead) {
                key
            } else if self.input.take(b'}') {
                return legible;
            } else if let Some(key) = self.spaced_key(lead[0], &mut decoded_key) {
                ahead = self.input;
                key
            } else {
                return legible;
            };
            self.input = ahead;
            legible &= member(self, key);
            lead = b",\"";
        }
    }

    /// Calls `item` to read or skip each item of a list. A lone value counts as a list of one. True if all the calls
    /// say so.
    #[inline(always)]
    pub fn list(&mut self, mut item: impl FnMut(&mut Self) -> bool) -> bool {
        let is_list = self.take(b'[');
        if is_list && self.peek() == Some(b']') {
            return self.take(b']');
        }
        let mut legible = true;
        loop {
            legible &= item(self);
            if !is_list {
                return legible;
            }
            if !self.input.take(b',') {
                let has_ended = self.input.take(b']') || !self.any_comma();
                if has_ended {
                    return legible;
                }
            }
            // The plain forms start with no space.
            self.peek();
        }
    }

    /// Takes a comma past any space; or else the list's end, and gives false.
    #[inline(never)]
    fn any_comma(&mut self) -> bool {
        let has_more = self.take(b',');
        if !has_more {
            self.expect(b']', "`,` or `]`");
        }
        has_more
    }

    /// Takes a string of ASCII without escapes, if one starts right here and is not empty.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Option<&'a str> {
        self.attempt(plain::string)
    }

    /// Takes a list of at most `most` strings that [`Self::plain_string`] would take, if one comes next.
    #[inline(always)]
    pub fn plain_strings(&mut self, most: usize) -> Option<PlainStrings<'a>> {
        self.attempt(|input| plain::strings(input, most))
    }

    /// Takes a number of up to nine digits and nothing else, if one starts right here.
    #[inline(always)]
    pub fn plain_integer(&mut self) -> Option<u32> {
        self.attempt(plain::integer)
    }

    /// Takes a short number without a sign or an exponent, if one starts right here.
    #[inline(always)]
    pub fn plain_decimal(&mut self) -> Option<f64> {
        self.attempt(plain::decimal)
    }

    /// Moves on only if `take` finds what it is after.
    #[inline(always)]
    fn attempt<T>(&mut self, take: impl FnOnce(&mut Cursor<'a>) -> Option<T>) -> Option<T> {
        let mut ahead = self.input;
        let value = take(&mut ahead)?;
        self.input = ahead;
        Some(value)
    }

    /// Takes the next value, whatever it is.
    pub fn scalar(&mut self) -> Scalar<'a> {
        if self.take_absent() {
            return Scalar::Absent;
        }
        match self.peek() {
            Some(b'"') => self.any_string().map_or(Scalar::Other, Scalar::Text),
            Some(b'{' | b'[') => {
                self.skip();
                Scalar::Other
            }
            _ => match self.word() {
                b"true" => Scalar::Boolean(true),
                b"false" => Scalar::Boolean(false),
                number @ [b'0'..=b'9', ..] | number @ [b'-', b'0'..=b'9', ..] => Scalar::Number(number),
                word => {
                    self.fail(Fault::Syntax { offset: self.offset() - word.len(), expected: "a value" });
                    Scalar::Other
                }
            },
        }
    }

    /// Takes the next value if it is [absent](Scalar::Absent), and says whether it was.
    fn take_absent(&mut self) -> bool {
        self.peek();
        let after = match self.rest() {
            [b'n', b'u', b'l', b'l', after @ ..] | [b'"', b'"', after @ ..] => after,
            [b'[', inside @ ..] => match inside.trim_ascii_start() {
                [b']', after @ ..] => after,
                _ => return false,
            },
            _ => return false,
        };
        self.input = Cursor::new(after);
        true
    }

    /// Whether the next value is a list or [absent](Scalar::Absent), and so not one thing.
    #[inline(always)]
    pub fn is_at_list_or_absent(&mut self) -> bool {
        match self.peek() {
            Some(b'[') => true,
            Some(b'"') => self.rest().starts_with(b"\"\""),
            Some(b'n') => self.rest().starts_with(b"null"),
            _ => false,
        }
    }

    /// Passes over the next value. It gives true, as the answer for a member that nobody needs.
    #[inline(never)]
    pub fn skip(&mut self) -> bool {
        if self.plain_string().is_none() && self.attempt(plain::word).is_none() {
            self.skip_any();
        }
        true
    }

    #[inline(never)]
    fn skip_any(&mut self) {
        match self.peek() {
            Some(b'"') => self.skip_string(),
            Some(b'{' | b'[') => self.skip_nested(),
            _ => {
                if self.word().is_empty() {
                    self.expected("a value");
                }
            }
        }
    }

    /// Passes over a value of the wrong kind, and says whether it was only absent.
    #[inline(never)]
    pub fn skip_unless_absent(&mut self) -> bool {
        let is_absent = self.take_absent();
        if !is_absent {
            self.skip();
        }
        is_absent
    }

    #[inline(never)]
    fn skip_nested(&mut self) {
        match nested_length(self.rest()) {
            Some(length) => self.input.advance(length),
            None => self.fail(Fault::Syntax { offset: self.length, expected: "a closing bracket" }),
        }
    }

    /// The input must be at a quote.
    #[inline(always)]
    fn skip_string(&mut self) {
        self.input.take(b'"');
        loop {
            self.input.take_plain();
            match self.input.take_if(|_| true) {
                Some(b'"') => return,
                Some(b'\\') => self.input.advance(1),
                Some(_) => {}
                None => return self.fail(Fault::Syntax { offset: self.length, expected: "a closing quote" }),
            }
        }
    }

    /// The input must be at a quote. `None` if the string cannot be decoded.
    fn any_string(&mut self) -> Option<Cow<'a, str>> {
        if let Some(text) = self.plain_string() {
            return Some(text.into());
        }
        let offset = self.offset();
        let start = self.rest();
        self.skip_string();
        if self.fault.is_some() {
            return None;
        }
        match str::from_utf8(&start[..start.len() - self.rest().len()]) {
            Ok(quoted) if quoted.contains('\\') => serde_json::from_str::<String>(quoted).ok().map(Cow::Owned),
            Ok(quoted) => Some(quoted[1..quoted.len() - 1].into()),
            Err(error) => {
                self.fail(Fault::NotUtf8 { offset: offset + error.valid_up_to() });
                None
            }
        }
    }

    /// Takes `separator`, a key and a colon; or else the object's end. An unusual key is kept in `decoded`.
    #[inline(never)]
    fn spaced_key<'k>(&mut self, separator: u8, decoded: &'k mut Option<Cow<'a, str>>) -> Option<&'k str> {
        self.attempt(|input| plain::spaced_key(input, separator)).or_else(|| self.any_key(separator, decoded))
    }

    /// The same as [`Self::spaced_key`], however the key is written.
    #[inline(never)]
    fn any_key<'k>(&mut self, separator: u8, decoded: &'k mut Option<Cow<'a, str>>) -> Option<&'k str> {
        if !self.take(separator) {
            self.expect(b'}', "`,` or `}`");
            return None;
        }
        if separator == b'{' && self.take(b'}') {
            return None;
        }
        if !self.is_at(b'"') {
            self.expected("a key in quotes");
            return None;
        }
        let key = decoded.insert(self.any_string().unwrap_or_default());
        self.expect(b':', "`:`");
        self.fault.is_none().then_some(key)
    }

    /// Takes what could be a number, `true`, `false` or `null`.
    #[inline(always)]
    fn word(&mut self) -> &'a [u8] {
        let start = self.rest();
        self.attempt(plain::word);
        &start[..start.len() - self.rest().len()]
    }

    /// Takes `byte` if it comes next.
    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        self.input.take(byte) || self.peek().is_some() && self.input.take(byte)
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8, name: &'static str) {
        if !self.take(byte) {
            self.expected(name);
        }
    }

    fn offset(&self) -> usize {
        self.length - self.rest().len()
    }

    #[cold]
    fn expected(&mut self, expected: &'static str) {
        self.fail(Fault::Syntax { offset: self.offset(), expected });
    }

    #[cold]
    fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
        self.input = Cursor::new(&[]);
    }
}

impl<'a> Scalar<'a> {
    /// The value of a number, also of one in quotes. A boolean is 1 or 0.
    pub fn number(&self) -> Option<f64> {
        let number = match self {
            Self::Number(digits) => str::from_utf8(digits).ok()?.parse().ok(),
            Self::Text(text) => text.trim().parse().ok(),
            Self::Boolean(value) => Some(f64::from(*value)),
            Self::Absent | Self::Other => None,
        };
        number.filter(|number| number.is_finite())
    }

    /// The text of a string, or of a number as it was written. A boolean is 1 or 0.
    pub fn into_text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Text(text) => Some(text),
            Self::Number(digits) => Some(String::from_utf8_lossy(digits)),
            Self::Boolean(value) => Some(if value { "1" } else { "0" }.into()),
            Self::Absent | Self::Other => None,
        }
    }
}
