//! EDN, the notation that Clojure's clients speak, translated to and from JSON in one pass with no tree.
//!
//! Keywords, symbols and characters become strings, sets and lists become arrays, and a tag gives way to
//! its value. In the other direction an object's keys become keywords where they can.

mod cursor;
mod read;
mod token;
mod write;

pub(super) use read::{only_element, to_json};
pub(super) use write::{Brackets, from_json};
