//! Values as exchanges nearly always write them: in ASCII, without escapes, signs or exponents.
//!
//! Each function takes its value from the front of the input, or gives `None` and leaves the input anywhere, so it is
//! handed a copy. None of them calls another that is not inlined, which keeps that copy in registers.

use std::fmt;

use crate::sys::scan::Cursor;

/// Takes a string that is not empty.
#[inline(always)]
pub fn string<'a>(input: &mut Cursor<'a>) -> Option<&'a str> {
    if !input.take(b'"') {
        return None;
    }
    let text = input.take_plain();
    if text.is_empty() || !input.take(b'"') {
        return None;
    }
    Some(text)
}

/// Takes `separator`, a key and a colon, with the spaces that encoders put among them for people to read.
#[inline(always)]
pub fn spaced_key<'a>(input: &mut Cursor<'a>, separator: u8) -> Option<&'a str> {
    if !input.take(separator) {
        return None;
    }
    skip_space(input);
    let key = string(input)?;
    if !input.take(b':') {
        return None;
    }
    input.take(b' ');
    Some(key)
}

/// Takes a list of at most `most` strings, none of them empty.
#[inline(always)]
pub fn strings<'a>(input: &mut Cursor<'a>, most: usize) -> Option<PlainStrings<'a>> {
    take_past_space(input, b'[')?;
    if take_past_space(input, b'"').is_none() {
        return input.take(b']').then(PlainStrings::default);
    }
    let strings = PlainStrings(input.rest());
    for _ in 0..most {
        if input.take_plain().is_empty() || !input.take(b'"') {
            return None;
        }
        if input.take_all(b",\"") {
            continue;
        }
        if take_past_space(input, b']').is_some() {
            return Some(strings);
        }
        take_past_space(input, b',')?;
        take_past_space(input, b'"')?;
    }
    None
}

/// Takes a number of up to nine digits and nothing else.
#[inline(always)]
pub fn integer(input: &mut Cursor) -> Option<u32> {
    let mut value = u32::from(input.take_if(|byte| byte.is_ascii_digit())? - b'0');
    while let Some(byte) = input.take_if(is_in_word) {
        let digit = char::from(byte).to_digit(10)?;
        if value >= 100_000_000 {
            return None;
        }
        value = value * 10 + digit;
    }
    Some(value)
}

/// Takes a number such as `2.35`. Fifteen digits and their power of ten are both exact as floats, so dividing them
/// gives the same float as a full parser.
#[inline(always)]
pub fn decimal(input: &mut Cursor) -> Option<f64> {
    let mut digits = i64::from(input.take_if(|byte| byte.is_ascii_digit())? - b'0');
    // Zero until the point has been seen.
    let mut divisor = 0_i64;
    for _ in 0..15 {
        match input.take_if(is_in_word) {
            Some(digit @ b'0'..=b'9') => {
                digits = digits * 10 + i64::from(digit - b'0');
                divisor *= 10;
            }
            Some(b'.') if divisor == 0 => divisor = 1,
            Some(_) => return None,
            None => return Some(digits as f64 / divisor.max(1) as f64),
        }
    }
    None
}

/// Passes over what could be a number, `true`, `false` or `null`.
#[inline(always)]
pub fn word(input: &mut Cursor) -> Option<()> {
    input.take_if(is_in_word)?;
    while input.take_if(is_in_word).is_some() {}
    Some(())
}

#[inline(always)]
fn is_in_word(byte: u8) -> bool {
    const ANSWERS: [bool; 256] = {
        let mut answers = [false; 256];
        let mut byte = 0;
        while byte < answers.len() {
            answers[byte] = matches!(byte as u8, b'0'..=b'9' | b'.' | b'a'..=b'z' | b'-' | b'+' | b'E');
            byte += 1;
        }
        answers
    };
    ANSWERS[usize::from(byte)]
}

#[inline(always)]
fn take_past_space(input: &mut Cursor, byte: u8) -> Option<()> {
    if input.take(byte) {
        return Some(());
    }
    skip_space(input);
    input.take(byte).then_some(())
}

#[inline(always)]
pub fn skip_space(input: &mut Cursor) {
    while input.take_if(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t')).is_some() {
        // Indentation comes in pairs of spaces.
        while input.take_all(b"  ") {}
    }
}

/// The strings of a list that [`strings`] has accepted.
///
/// It holds the input from the next string's first letter to the end of the document, not only of the list, so that
/// the last string too can be searched a whole window at a time. It is empty once there are no more.
#[derive(Clone, Copy, Default)]
pub struct PlainStrings<'a>(&'a [u8]);

impl PlainStrings<'_> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Iterator for PlainStrings<'a> {
    type Item = &'a str;

    #[inline(always)]
    fn next(&mut self) -> Option<&'a str> {
        if self.is_empty() {
            return None;
        }
        let mut input = Cursor::new(self.0);
        let text = input.take_plain();
        input.take(b'"');
        self.0 = if input.take_all(b",\"") { input.rest() } else { past_spaced_comma(input) };
        Some(text)
    }
}

/// The input from the next string's first letter on, or nothing if the list ends first.
#[inline(always)]
fn past_spaced_comma(mut input: Cursor<'_>) -> &[u8] {
    while input.take_if(|byte| byte != b'"' && byte != b']').is_some() {}
    if input.take(b'"') { input.rest() } else { &[] }
}

/// Shows only the list, and not the rest of the document, which may identify a user.
impl fmt::Debug for PlainStrings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(*self).finish()
    }
}
