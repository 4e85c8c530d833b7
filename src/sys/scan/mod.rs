//! The searches that reading JSON spends its time in, with vector instructions where the processor has them.
//!
//! Each search is written once. Only the step that turns bytes into bits has a vector and a portable form.

mod cursor;
mod nested;

pub use cursor::{Cursor, split_plain};
pub use nested::nested_length;
