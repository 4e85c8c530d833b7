//! RESP2, Redis's wire format. This file sees bytes, never a socket.
//!
//! The IO thread only finds where a reply ends, with a [`Scanner`]. The caller's thread looks inside.

use std::{fmt, mem};

use super::argument::Argument;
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
    #[inline]
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        head(bytes).expect("scanned bytes").0
    }

    pub(super) fn encode(self, output: &mut Vec<u8>) {
        match self {
            Self::Nil => put_number(output, b'$', -1),
            Self::NilArray => put_number(output, b'*', -1),
            Self::Integer(number) => put_number(output, b':', number),
            Self::Bytes(bytes) => put_string(output, bytes),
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

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        self.left = self.left.checked_sub(1)?;
        let (mut value, mut rest) = head(self.bytes).ok()?;
        if let Value::Array(items) = &mut value {
            items.bytes = rest.split_off(..length_of(items.left, rest)?)?;
        }
        self.bytes = rest;
        Some(value)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Items<'_> {}

/// How many bytes the first `count` values of `input` take.
#[inline(never)]
fn length_of(mut count: usize, input: &[u8]) -> Option<usize> {
    let mut rest = input;
    while count > 0 {
        let (value, after) = head(rest).ok()?;
        count = count - 1 + elements(value);
        rest = after;
    }
    Some(input.len() - rest.len())
}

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

/// Why there is no value at the front of some bytes.
#[derive(Debug)]
enum Stop {
    Unfinished,
    Malformed(Malformed),
}

/// Finds where replies end. It resumes where it stopped, so a reply that comes in pieces is read once.
#[derive(Default)]
pub(super) struct Scanner {
    /// Where the next value starts.
    at: usize,
    /// How much input there was when a value was last found unfinished.
    seen: usize,
    /// Values still to come after the next one.
    owed: usize,
    /// For the latest array and those around it, what is owed once each is complete.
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
            match self.pass_values(input) {
                Ok(length) if length > MAX_REPLY_BYTES => return Err(TOO_LARGE),
                Ok(length) => return Ok(Some(self.finish(length))),
                Err(Stop::Malformed(why)) => return Err(why),
                Err(Stop::Unfinished) => {}
            }
        }
        self.seen = input.len();
        if self.seen > MAX_REPLY_BYTES { Err(TOO_LARGE) } else { Ok(None) }
    }

    /// Passes over values up to the reply's last, and returns where that ends.
    fn pass_values(&mut self, input: &[u8]) -> Result<usize, Stop> {
        let mut rest = &input[self.at..];
        loop {
            let (value, after) = head(rest).inspect_err(|_| self.at = input.len() - rest.len())?;
            rest = after;
            if elements(value) > 0 {
                self.open_array(elements(value));
            }
            if self.owed == 0 {
                return Ok(input.len() - rest.len());
            }
            self.owed -= 1;
        }
    }

    fn open_array(&mut self, elements: usize) {
        // Only an array can add to the depth, so only here are those that have ended taken off.
        while self.open.last().is_some_and(|owed_after| *owed_after > self.owed) {
            self.open.pop();
        }
        if self.open.len() == MAX_NESTING {
            self.too_deep = true;
        } else {
            self.open.push(self.owed);
        }
        self.owed += elements;
    }

    fn finish(&mut self, length: usize) -> Scanned {
        self.at = 0;
        self.seen = 0;
        self.open.clear();
        Scanned { length, too_deep: mem::take(&mut self.too_deep) }
    }
}

/// The message of a whole reply, if it is an error.
#[inline]
pub(super) fn error_message(reply: &[u8]) -> Option<String> {
    let line = reply.strip_prefix(b"-")?.strip_suffix(b"\r\n")?;
    Some(String::from_utf8_lossy(line).into_owned())
}

fn elements(value: Value) -> usize {
    if let Value::Array(items) = value { items.left } else { 0 }
}

/// The scalar or the array header at the front of `input`, and the bytes after it. An array is given all of those.
#[inline(always)]
fn head(input: &[u8]) -> Result<(Value<'_>, &[u8]), Stop> {
    match input {
        [b'$', rest @ ..] => match size(rest)? {
            (Some(size), rest) => string(size, rest).map(|(bytes, rest)| (Value::Bytes(bytes), rest)),
            (None, rest) => Ok((Value::Nil, rest)),
        },
        [b'*', rest @ ..] => match size(rest)? {
            (Some(size), rest) => Ok((Value::Array(Items::new(size, rest)), rest)),
            (None, rest) => Ok((Value::NilArray, rest)),
        },
        [b':', rest @ ..] => number(rest).map(|(number, rest)| (Value::Integer(number), rest)),
        [b'+', rest @ ..] => line(rest).map(|(line, rest)| (Value::Status(line), rest)),
        [b'-', rest @ ..] => line(rest).map(|(line, rest)| (Value::Error(line), rest)),
        [] => Err(Stop::Unfinished),
        _ => Err(Stop::Malformed("a value is of no known type")),
    }
}

/// The size of a string or an array, which is `None` for a missing one.
#[inline(always)]
fn size(input: &[u8]) -> Result<(Option<usize>, &[u8]), Stop> {
    let digit = |byte: &u8| usize::from(byte - b'0');
    // Nearly all sizes have one or two characters, and need no loop.
    if let Some(rest) = input.strip_prefix(b"-1\r\n") {
        return Ok((None, rest));
    }
    match input {
        [ones @ b'0'..=b'9', b'\r', b'\n', rest @ ..] => Ok((Some(digit(ones)), rest)),
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', rest @ ..] => {
            Ok((Some(10 * digit(tens) + digit(ones)), rest))
        }
        _ => match number(input)? {
            (-1, rest) => Ok((None, rest)),
            (..0, _) => Err(Stop::Malformed("a length is negative")),
            (size, _) if size > MAX_REPLY_BYTES as i64 => Err(Stop::Malformed(TOO_LARGE)),
            (size, rest) => Ok((Some(size as usize), rest)),
        },
    }
}

#[inline(always)]
fn string(size: usize, input: &[u8]) -> Result<(&[u8], &[u8]), Stop> {
    let (bytes, rest) = input.split_at_checked(size).ok_or(Stop::Unfinished)?;
    match rest.split_first_chunk() {
        Some((b"\r\n", rest)) => Ok((bytes, rest)),
        Some(_) => Err(Stop::Malformed("a string is longer than its stated length")),
        None => Err(Stop::Unfinished),
    }
}

fn line(input: &[u8]) -> Result<(&[u8], &[u8]), Stop> {
    let end = input.iter().position(|byte| *byte == b'\n').ok_or(Stop::Unfinished)?;
    let line = input[..end].strip_suffix(b"\r").ok_or(Stop::Malformed("a line does not end in CRLF"))?;
    Ok((line, &input[end + 1..]))
}

fn number(input: &[u8]) -> Result<(i64, &[u8]), Stop> {
    const BROKEN: Stop = Stop::Malformed("a number is malformed");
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
        [b'\r', b'\n', rest @ ..] if digits > 0 => {
            let number = if is_negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() };
            Ok((number.ok_or(BROKEN)?, rest))
        }
        [] | [b'\r'] => Err(Stop::Unfinished),
        _ => Err(BROKEN),
    }
}

#[inline]
pub(super) fn put_number(output: &mut Vec<u8>, kind: u8, number: i64) {
    if let 0..10 = number {
        output.extend_from_slice(&[kind, b'0' + number as u8, b'\r', b'\n']);
    } else {
        output.push(kind);
        digits::put_signed(output, number);
        output.extend_from_slice(b"\r\n");
    }
}

/// Appends `argument` as one string. Its length is measured afterwards, so it cannot be wrong.
#[inline(always)]
pub(super) fn put_string(output: &mut Vec<u8>, argument: impl Argument) {
    // Room for one digit, which is enough for most strings. A longer string is moved along.
    output.extend_from_slice(b"$0\r\n");
    let start = output.len();
    argument.append_to(output);
    let length = output.len() - start;
    output.extend_from_slice(b"\r\n");
    match length {
        ..10 => output[start - 3] = b'0' + length as u8,
        10..100 => {
            output[start - 3] = b'0' + length as u8 / 10;
            output.insert(start - 2, b'0' + length as u8 % 10);
        }
        _ => insert_long_length(output, start, length),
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
    fn only_arrays_within_one_another_count_as_depth() {
        let is_too_deep = |reply: String| Scanner::default().scan(reply.as_bytes()).unwrap().unwrap().too_deep;
        let nested = |depth: usize| "*1\r\n".repeat(depth) + ":1\r\n";
        assert!(!is_too_deep(format!("*200\r\n{}", nested(MAX_NESTING - 1).repeat(200))));
        assert!(is_too_deep(format!("*2\r\n{}{}", nested(1), nested(MAX_NESTING))));
    }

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
