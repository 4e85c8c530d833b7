//! RESP2, Redis's wire format. This file sees bytes, never a socket.
//!
//! The IO thread only finds where a reply ends, with a [`Scanner`]. The caller's thread looks inside.

use std::fmt;

use crate::text::digits;

const MAX_REPLY_BYTES: usize = 512 << 20;
const MAX_NESTING: usize = 128;
/// Enough for any `i64`, and too few to overflow a `u64`.
const MAX_DIGITS: usize = 19;

/// A reply or a part of one, borrowed from a [`Reply`](super::Reply). Looking at it allocates nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    /// A missing string.
    Nil,
    /// A missing array, which is not an empty one.
    NilArray,
    /// An integer.
    Integer(i64),
    /// A string of any bytes.
    Bytes(&'a [u8]),
    /// A short status, such as `OK`.
    Status(&'a [u8]),
    /// An error. Callers see these only inside arrays.
    Error(&'a [u8]),
    /// An array, nested at most 128 deep.
    Array(Items<'a>),
}

/// An iterator over an array's elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Items<'a> {
    left: usize,
    /// Exactly the elements that are left.
    bytes: &'a [u8],
}

impl<'a> Value<'a> {
    /// `bytes` are one whole value, which a [`Scanner`] has passed.
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        let (mut value, length) = head(bytes).ok().flatten().expect("scanned bytes");
        if let Self::Array(items) = &mut value {
            items.bytes = &bytes[length..];
        }
        value
    }

    pub(super) fn encode(self, output: &mut Vec<u8>) {
        match self {
            Self::Nil => put_number(output, b'$', -1),
            Self::NilArray => put_number(output, b'*', -1),
            Self::Integer(number) => put_number(output, b':', number),
            Self::Bytes(bytes) => put_string(output, |output| output.extend_from_slice(bytes)),
            Self::Status(line) => output.extend([b"+", line, b"\r\n"].concat()),
            Self::Error(line) => output.extend([b"-", line, b"\r\n"].concat()),
            Self::Array(items) => {
                put_number(output, b'*', items.left as i64);
                output.extend_from_slice(items.bytes);
            }
        }
    }
}

impl<'a> Items<'a> {
    pub(super) fn new(left: usize, bytes: &'a [u8]) -> Self {
        Self { left, bytes }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        self.left = self.left.checked_sub(1)?;
        let (mut value, mut end) = head(self.bytes).ok()??;
        if let Value::Array(items) = &mut value {
            let start = end;
            let mut owed = items.left;
            while owed > 0 {
                let (inner, length) = head(&self.bytes[end..]).ok()??;
                owed = owed - 1 + elements(inner);
                end += length;
            }
            items.bytes = &self.bytes[start..end];
        }
        self.bytes = &self.bytes[end..];
        Some(value)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Items<'_> {}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nil => f.write_str("nil"),
            Self::NilArray => f.write_str("nil array"),
            Self::Integer(number) => number.fmt(f),
            Self::Bytes(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::Status(line) => write!(f, "+{}", line.escape_ascii()),
            Self::Error(line) => write!(f, "-{}", line.escape_ascii()),
            Self::Array(items) => items.fmt(f),
        }
    }
}

impl fmt::Debug for Items<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(*self).finish()
    }
}

/// Why bytes are not a reply.
pub(super) type Malformed = &'static str;

const TOO_LARGE: Malformed = "a reply is over 512 MiB";

/// Finds where replies end. It resumes where it stopped, so a reply that comes in pieces is read once.
#[derive(Default)]
pub(super) struct Scanner {
    /// Where the next value starts.
    at: usize,
    /// How much input there was when a value was last found unfinished.
    seen: usize,
    /// Values still to come after the next one.
    owed: usize,
    /// For each open array, what will be owed once it is complete.
    open: Vec<usize>,
    too_deep: bool,
}

/// A whole reply is at the front of the input.
#[derive(Debug, PartialEq)]
pub(super) struct Scanned {
    pub length: usize,
    /// It is well formed, and so need not cost the connection, but no caller may recurse into it.
    pub too_deep: bool,
}

impl Scanner {
    /// `Ok(None)` means that the reply is unfinished: keep the bytes and call again with more.
    pub fn scan(&mut self, input: &[u8]) -> Result<Option<Scanned>, Malformed> {
        // A long status or error has no stated length, so only its new bytes are searched for its end.
        let in_line = self.seen > self.at && matches!(input[self.at], b'+' | b'-');
        if !in_line || input[self.seen..].contains(&b'\n') {
            while let Some((value, length)) = head(&input[self.at..])? {
                self.at += length;
                if self.at > MAX_REPLY_BYTES {
                    return Err(TOO_LARGE);
                }
                if self.enter(value) {
                    let scanned = Scanned { length: self.at, too_deep: self.too_deep };
                    self.at = 0;
                    self.seen = 0;
                    self.too_deep = false;
                    return Ok(Some(scanned));
                }
            }
        }
        self.seen = input.len();
        if self.seen > MAX_REPLY_BYTES { Err(TOO_LARGE) } else { Ok(None) }
    }

    /// Counts a value, and says whether it was the reply's last.
    fn enter(&mut self, value: Value) -> bool {
        match elements(value) {
            0 => {
                while self.open.last() == Some(&self.owed) {
                    self.open.pop();
                }
            }
            _ if self.open.len() == MAX_NESTING => self.too_deep = true,
            _ => self.open.push(self.owed),
        }
        let owed = self.owed + elements(value);
        self.owed = owed.saturating_sub(1);
        owed == 0
    }
}

/// The message of a whole reply, if it is an error.
pub(super) fn error_message(reply: &[u8]) -> Option<String> {
    let line = reply.strip_prefix(b"-")?.strip_suffix(b"\r\n")?;
    Some(String::from_utf8_lossy(line).into_owned())
}

fn elements(value: Value) -> usize {
    if let Value::Array(items) = value { items.left } else { 0 }
}

/// The scalar or the array header at the front of `input`, and its length.
#[inline(always)]
fn head(input: &[u8]) -> Result<Option<(Value<'_>, usize)>, Malformed> {
    let Some((&kind, rest)) = input.split_first() else { return Ok(None) };
    if let b'+' | b'-' = kind {
        let Some(end) = rest.iter().position(|byte| *byte == b'\n') else { return Ok(None) };
        let line = rest[..end].strip_suffix(b"\r").ok_or("a line does not end in CRLF")?;
        return Ok(Some((if kind == b'+' { Value::Status(line) } else { Value::Error(line) }, end + 2)));
    }
    if !matches!(kind, b':' | b'$' | b'*') {
        return Err("a value is of no known type");
    }
    let Some((number, length)) = number(rest)? else { return Ok(None) };
    let rest = &rest[length..];
    let size = number as usize;
    let (value, body) = match (kind, number) {
        (b':', _) => (Value::Integer(number), 0),
        (b'$', -1) => (Value::Nil, 0),
        (_, -1) => (Value::NilArray, 0),
        (_, ..0) => return Err("a length is negative"),
        _ if size > MAX_REPLY_BYTES => return Err(TOO_LARGE),
        (b'*', _) => (Value::Array(Items { left: size, bytes: &[] }), 0),
        _ => match rest.get(size..size + 2) {
            Some(b"\r\n") => (Value::Bytes(&rest[..size]), size + 2),
            Some(_) => return Err("a string is longer than its stated length"),
            None => return Ok(None),
        },
    };
    Ok(Some((value, 1 + length + body)))
}

/// The number on the line at the front of `input`, and the line's length.
#[inline]
fn number(input: &[u8]) -> Result<Option<(i64, usize)>, Malformed> {
    const BROKEN: Malformed = "a number is malformed";
    let is_negative = input.first() == Some(&b'-');
    let mut rest = &input[usize::from(is_negative)..];
    let mut magnitude = 0u64;
    let mut digits = 0;
    while let [digit @ b'0'..=b'9', after @ ..] = rest
        && digits < MAX_DIGITS
    {
        magnitude = magnitude * 10 + u64::from(digit - b'0');
        digits += 1;
        rest = after;
    }
    match rest {
        [b'\r', b'\n', ..] if digits > 0 => {
            let number = if is_negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() };
            Ok(Some((number.ok_or(BROKEN)?, input.len() - rest.len() + 2)))
        }
        [] | [b'\r'] => Ok(None),
        _ => Err(BROKEN),
    }
}

pub(super) fn put_signed(output: &mut Vec<u8>, number: i64) {
    if number < 0 {
        output.push(b'-');
    }
    digits::put(output, number.unsigned_abs());
}

pub(super) fn put_number(output: &mut Vec<u8>, kind: u8, number: i64) {
    output.push(kind);
    put_signed(output, number);
    output.extend_from_slice(b"\r\n");
}

/// Appends what `fill` appends, as one string. Its length is measured afterwards, so it cannot be wrong.
#[inline(always)]
pub(super) fn put_string(output: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    // Room for one digit, which is enough for most strings. A longer string is moved along.
    output.extend_from_slice(b"$0\r\n");
    let start = output.len();
    fill(output);
    let length = output.len() - start;
    output.extend_from_slice(b"\r\n");
    if length < 10 {
        output[start - 3] += length as u8;
    } else {
        insert_long_length(output, start, length);
    }
}

/// Replaces the one digit before the string at `start`.
fn insert_long_length(output: &mut Vec<u8>, start: usize, mut length: usize) {
    let end = output.len();
    let more_digits = length.ilog10() as usize;
    output.resize(end + more_digits, 0);
    output.copy_within(start - 2..end, start - 2 + more_digits);
    for digit in output[start - 3..start - 2 + more_digits].iter_mut().rev() {
        *digit = b'0' + (length % 10) as u8;
        length /= 10;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_bytes_scan_alike_whole_and_one_at_a_time() {
        let sample = b"*5\r\n+OK\r\n*2\r\n$-1\r\n*0\r\n$4\r\na\r\nb\r\n-ERR no\r\n:-12\r\n";
        for (at, byte) in (0..sample.len()).flat_map(|at| b"\r\n*$:+-019x".map(|byte| (at, byte))) {
            let mut scanner = Scanner::default();
            let mut bytes = *sample;
            bytes[at] = byte;
            let resumed = (0..=bytes.len()).map(|end| scanner.scan(&bytes[..end])).find(|found| *found != Ok(None));
            assert_eq!(resumed.unwrap_or(Ok(None)), Scanner::default().scan(&bytes), "{}", bytes.escape_ascii());
        }
    }
}
