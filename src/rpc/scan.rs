//! Looking through JSON or EDN without parsing it.

use super::limits::MAX_NESTING;

/// What parsing takes for each value or key, and on top of that for a string, an array and an object. These are the
/// costs of a `serde_json::Value`, the largest thing that arguments commonly become.
const VALUE_BYTES: usize = 32;
const STRING_BYTES: usize = 32;
const ARRAY_BYTES: usize = 128;
const OBJECT_BYTES: usize = 640;

/// The most that one byte of JSON adds to [`parsed_bytes`].
pub(super) const MAX_GROWTH: usize = 1 + OBJECT_BYTES;

/// About how much memory `json` would take as a tree. `[{"":0},{"":0},…]` takes a hundred times its length.
pub(super) fn parsed_bytes(json: &str) -> usize {
    let mut total = json.len();
    for byte in outside_strings(json.as_bytes()) {
        total += match byte {
            b',' | b':' => VALUE_BYTES,
            b'"' => STRING_BYTES,
            b'[' => ARRAY_BYTES,
            b'{' => OBJECT_BYTES,
            _ => 0,
        };
    }
    total
}

/// serde_json has a limit of its own, but not for the values that it skips or keeps raw.
pub(super) fn is_too_deep(json: &[u8]) -> bool {
    // Most texts have too few brackets for a closer look.
    if json.len() <= MAX_NESTING || count_opening_brackets(json) <= MAX_NESTING {
        return false;
    }
    let mut depth: usize = 0;
    for byte in outside_strings(json) {
        match byte {
            b'[' | b'{' if depth == MAX_NESTING => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// Those in strings count too. A block's count fits in a byte, which lets the compiler use vector instructions.
fn count_opening_brackets(text: &[u8]) -> usize {
    let mut total = 0;
    for block in text.chunks(128) {
        let count: u8 = block.iter().map(|byte| u8::from((*byte == b'[') | (*byte == b'{'))).sum();
        total += usize::from(count);
    }
    total
}

/// The bytes of `json`, with each string reduced to its opening quote.
fn outside_strings(mut json: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let byte = *json.split_off_first()?;
        if byte == b'"' {
            let end = string_length(json).map_or(json.len(), |length| length + 1);
            json = &json[end..];
        }
        Some(byte)
    })
}

/// The bytes before the closing quote, given those after the opening one. Both notations agree on this.
pub(super) fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += find(bytes.get(at..)?, |byte| (byte == b'"') | (byte == b'\\'))?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// Like `position`, but it tests whole blocks first, which the compiler turns into vector instructions.
pub(super) fn find(bytes: &[u8], is_wanted: impl Fn(u8) -> bool) -> Option<usize> {
    const BLOCK: usize = 16;
    let is_clear = |block: &&[u8; BLOCK]| !block.iter().fold(false, |found, byte| found | is_wanted(*byte));
    let clear = BLOCK * bytes.as_chunks().0.iter().take_while(is_clear).count();
    bytes[clear..].iter().position(|byte| is_wanted(*byte)).map(|at| clear + at)
}
