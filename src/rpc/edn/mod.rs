//! EDN, the notation that Clojure's clients speak, translated to and from JSON in one pass with no tree.
//!
//! Keywords, symbols and characters become strings, sets and lists become arrays, and a tag gives way to
//! its value. In the other direction an object's keys become keywords where they can.

mod read;
mod write;

pub(super) use read::{only_element, to_json};
pub(super) use write::{Brackets, from_json};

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
fn find(bytes: &[u8], is_wanted: impl Fn(u8) -> bool) -> Option<usize> {
    const BLOCK: usize = 16;
    let is_clear = |block: &&[u8; BLOCK]| !block.iter().fold(false, |found, byte| found | is_wanted(*byte));
    let clear = BLOCK * bytes.as_chunks().0.iter().take_while(is_clear).count();
    bytes[clear..].iter().position(|byte| is_wanted(*byte)).map(|at| clear + at)
}
