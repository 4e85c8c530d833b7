//! A JSON reader that does only the work it is asked for. It knows nothing of OpenRTB.
//!
//! The caller walks the document, and either reads or skips each value. A skipped value is not checked: the reader
//! only finds its end. Nothing here recurses, so no input can exhaust the stack.
//!
//! No step returns an error. The first fault is kept and the rest of the input dropped, which ends every loop, and
//! [`Reader::finish`] reports it.
//!
//! A step first tries what exchanges nearly always send, which is ASCII without spaces or escapes. The general form
//! is a function of its own, so that the usual one stays small enough to inline.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use crate::sys::scan::{nested_length, split_plain};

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
    rest: &'a [u8],
    length: usize,
    held_bytes: usize,
    fault: Option<Fault>,
}

impl<'a> Reader<'a> {
    pub fn new(document: &'a [u8]) -> Self {
        let rest = document.strip_prefix("\u{feff}".as_bytes()).unwrap_or(document);
        Self { rest, length: document.len(), held_bytes: 0, fault: None }
    }

    /// Checks that the document ends here, and that nothing was wrong on the way.
    pub fn finish(mut self) -> Result<(), Fault> {
        if self.peek().is_some() {
            self.expected("the end");
        }
        self.fault.map_or(Ok(()), Err)
    }

    /// The first byte of the next value.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        match self.rest {
            [byte @ b'!'..=u8::MAX, ..] => Some(*byte),
            _ => self.peek_past_space(),
        }
    }

    #[inline(never)]
    fn peek_past_space(&mut self) -> Option<u8> {
        // Indentation comes in runs.
        let mut rest = self.rest;
        loop {
            if let Some(after) = rest.strip_prefix(b"    ") {
                rest = after;
            } else if let [b' ' | b'\n' | b'\r' | b'\t', after @ ..] = rest {
                rest = after;
            } else {
                self.rest = rest;
                return rest.first().copied();
            }
        }
    }

    /// Whether the next value starts with `byte`.
    #[inline(always)]
    pub fn is_at(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) || self.peek() == Some(byte)
    }

    /// The input from here on, for reading a value again later.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Goes back to a place that [`Self::rest`] gave.
    pub fn rewind(&mut self, rest: &'a [u8]) {
        if self.fault.is_none() {
            self.rest = rest;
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
        let mut separator = b'{';
        let mut unusual_key = Cow::Borrowed("");
        loop {
            let key = if let Some(key) = self.plain_key(separator) {
                key
            } else if let [b'}', after @ ..] = self.rest {
                self.rest = after;
                return legible;
            } else if self.any_key(separator, &mut unusual_key) {
                &unusual_key
            } else {
                return legible;
            };
            legible &= member(self, key);
            separator = b',';
        }
    }

    /// Calls `item` to read or skip each item of a list. A lone value counts as a list of one. True if all the calls
    /// say so.
    #[inline(always)]
    pub fn list(&mut self, mut item: impl FnMut(&mut Self) -> bool) -> bool {
        let is_list = self.take(b'[');
        if is_list && self.take(b']') {
            return true;
        }
        let mut legible = true;
        loop {
            legible &= item(self);
            if !is_list {
                return legible;
            }
            if !self.take(b',') {
                self.expect(b']', "`,` or `]`");
                return legible;
            }
        }
    }

    /// Takes a string of ASCII without escapes, if one comes next and is not empty.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Option<&'a str> {
        if !self.is_at(b'"') {
            return None;
        }
        let (text, [b'"', after @ ..]) = split_plain(self.rest.get(1..)?) else { return None };
        if text.is_empty() {
            return None;
        }
        self.rest = after;
        Some(text)
    }

    /// Takes a number of up to nine digits and nothing else, if one comes next.
    #[inline(always)]
    pub fn plain_integer(&mut self) -> Option<u32> {
        self.peek();
        let [first @ b'0'..=b'9', rest @ ..] = self.rest else { return None };
        let mut value = u32::from(first - b'0');
        let mut rest = rest;
        loop {
            match rest {
                [digit @ b'0'..=b'9', after @ ..] if value < 100_000_000 => {
                    value = value * 10 + u32::from(digit - b'0');
                    rest = after;
                }
                [b',' | b'}' | b']' | b' ' | b'\n', ..] => {
                    self.rest = rest;
                    return Some(value);
                }
                _ => return None,
            }
        }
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
    #[inline(always)]
    pub fn take_absent(&mut self) -> bool {
        self.peek();
        self.rest = match self.rest {
            [b'n', b'u', b'l', b'l', after @ ..] | [b'"', b'"', after @ ..] => after,
            [b'[', inside @ ..] => match inside.trim_ascii_start() {
                [b']', after @ ..] => after,
                _ => return false,
            },
            _ => return false,
        };
        true
    }

    /// Passes over the next value. It gives true, as the answer for a member that nobody needs.
    #[inline(never)]
    pub fn skip(&mut self) -> bool {
        match self.peek() {
            Some(b'"') => self.skip_string(),
            Some(b'{' | b'[') => self.skip_nested(),
            _ => {
                if self.word().is_empty() {
                    self.expected("a value");
                }
            }
        }
        true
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
        match nested_length(self.rest) {
            Some(length) => self.rest = &self.rest[length..],
            None => self.fail(Fault::Syntax { offset: self.length, expected: "a closing bracket" }),
        }
    }

    /// The input must be at a quote.
    #[inline(always)]
    fn skip_string(&mut self) {
        let mut rest = &self.rest[1..];
        loop {
            match split_plain(rest).1 {
                [b'"', after @ ..] => {
                    self.rest = after;
                    return;
                }
                [b'\\', _, after @ ..] | [_, after @ ..] => rest = after,
                [] => return self.fail(Fault::Syntax { offset: self.length, expected: "a closing quote" }),
            }
        }
    }

    /// The input must be at a quote. `None` if the string cannot be decoded.
    fn any_string(&mut self) -> Option<Cow<'a, str>> {
        if let Some(text) = self.plain_string() {
            return Some(text.into());
        }
        let offset = self.offset();
        let start = self.rest;
        self.skip_string();
        if self.fault.is_some() {
            return None;
        }
        match str::from_utf8(&start[..start.len() - self.rest.len()]) {
            Ok(quoted) if quoted.contains('\\') => serde_json::from_str::<String>(quoted).ok().map(Cow::Owned),
            Ok(quoted) => Some(quoted[1..quoted.len() - 1].into()),
            Err(error) => {
                self.fail(Fault::NotUtf8 { offset: offset + error.valid_up_to() });
                None
            }
        }
    }

    /// Takes `separator`, a key and a colon, if they come without spaces or escapes.
    #[inline(always)]
    fn plain_key(&mut self, separator: u8) -> Option<&'a str> {
        let inside = self.rest.strip_prefix(&[separator, b'"'])?;
        let (key, after) = split_plain(inside);
        self.rest = after.strip_prefix(b"\":")?;
        Some(key)
    }

    /// Takes `separator`, a key and a colon, however they are written; or else the object's end, and gives false.
    #[inline(never)]
    fn any_key(&mut self, separator: u8, key: &mut Cow<'a, str>) -> bool {
        if !self.take(separator) {
            self.expect(b'}', "`,` or `}`");
            return false;
        }
        if separator == b'{' && self.take(b'}') {
            return false;
        }
        if !self.is_at(b'"') {
            self.expected("a key in quotes");
            return false;
        }
        *key = match self.plain_string() {
            Some(plain) => plain.into(),
            None => self.any_string().unwrap_or_default(),
        };
        self.expect(b':', "`:`");
        self.fault.is_none()
    }

    /// Takes what could be a number, `true`, `false` or `null`.
    #[inline(always)]
    fn word(&mut self) -> &'a [u8] {
        let is_in_word = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b'a'..=b'z' | b'-' | b'+' | b'E');
        let (word, after) = self.rest.split_at(self.rest.iter().take_while(is_in_word).count());
        self.rest = after;
        word
    }

    /// Takes `byte` if it comes next.
    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.is_at(byte);
        if is_next {
            self.rest = &self.rest[1..];
        }
        is_next
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8, name: &'static str) {
        if !self.take(byte) {
            self.expected(name);
        }
    }

    fn offset(&self) -> usize {
        self.length - self.rest.len()
    }

    #[cold]
    fn expected(&mut self, expected: &'static str) {
        self.fail(Fault::Syntax { offset: self.offset(), expected });
    }

    #[cold]
    fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
        self.rest = &[];
    }
}

impl<'a> Scalar<'a> {
    /// The value of a number, also of one in quotes. A boolean is 1 or 0.
    pub fn number(&self) -> Option<f64> {
        let number = match self {
            Self::Number(digits) => short_decimal(digits).or_else(|| str::from_utf8(digits).ok()?.parse().ok()),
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

/// Reads a number such as `2.35`. Fifteen digits and their power of ten are both exact as floats, so dividing them
/// gives the same float as a full parser.
fn short_decimal(text: &[u8]) -> Option<f64> {
    if text.len() > 15 {
        return None;
    }
    let mut digits = 0;
    let mut divisor = None;
    for byte in text {
        match byte {
            b'0'..=b'9' => {
                digits = digits * 10 + i64::from(byte - b'0');
                divisor = divisor.map(|divisor| divisor * 10);
            }
            b'.' if divisor.is_none() => divisor = Some(1_i64),
            _ => return None,
        }
    }
    Some(digits as f64 / divisor.unwrap_or(1) as f64)
}

/// The strings of a list in which [`Reader::plain_string`] has accepted every item.
#[derive(Clone)]
pub struct PlainStrings<'a>(pub &'a [u8]);

impl<'a> Iterator for PlainStrings<'a> {
    type Item = &'a str;

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        loop {
            match self.0 {
                [b'"', inside @ ..] => {
                    let (text, after) = split_plain(inside);
                    self.0 = after.get(1..)?;
                    return Some(text);
                }
                [] | [b']', ..] => return None,
                [_, after @ ..] => self.0 = after,
            }
        }
    }
}
