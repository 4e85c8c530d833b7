//! What a single token of EDN means: a number, a character or a name.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// The number in JSON's notation. `1N` and `1.5M` lose their letter, and a ratio such as `1/4` is divided out.
pub(super) fn number_as_json(token: &str) -> Option<Cow<'_, str>> {
    let number = token.strip_prefix('+').unwrap_or(token);
    let number = number.strip_suffix(['N', 'M']).unwrap_or(number);
    if is_json_number(number) {
        return Some(number.into());
    }
    let (numerator, denominator) = number.split_once('/')?;
    let numerator: i128 = numerator.parse().ok()?;
    let denominator: i128 = denominator.parse().ok()?;
    if denominator == 0 {
        return None;
    }
    let quotient = numerator as f64 / denominator as f64;
    Some(quotient.to_string().into())
}

fn is_json_number(number: &str) -> bool {
    // Most numbers are plain digits, which need no parser.
    let is_plain = !number.starts_with('0') && number.bytes().all(|byte| byte.is_ascii_digit());
    is_plain || serde_json::from_str::<IgnoredAny>(number).is_ok()
}

/// The character that a backslash and `name` stand for, as in `\a`, `\space` and `\u00e9`.
pub(super) fn character(name: &str) -> Option<char> {
    if let Ok(single) = name.parse() {
        return Some(single);
    }
    match name {
        "newline" => Some('\n'),
        "space" => Some(' '),
        "tab" => Some('\t'),
        "return" => Some('\r'),
        "formfeed" => Some('\x0c'),
        "backspace" => Some('\x08'),
        _ => {
            let digits = name.strip_prefix('u').filter(|digits| digits.len() == 4)?;
            let code = u32::from_str_radix(digits, 16).ok()?;
            char::from_u32(code)
        }
    }
}

/// The namespace to put before a key of the map `#:namespace{…}`, and the name to put after it.
///
/// A key that has a namespace of its own keeps it, and `_/name` has none.
pub(super) fn qualify<'a>(namespace: Option<&'a str>, name: &'a str) -> (Option<&'a str>, &'a str) {
    if namespace.is_none() || !name.contains('/') {
        return (namespace, name);
    }
    match name.strip_prefix("_/") {
        Some(bare) if starts_a_name(bare) => (None, bare),
        _ => (None, name),
    }
}

pub(super) fn starts_a_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || "*!_?$%&=<>".contains(first))
}
