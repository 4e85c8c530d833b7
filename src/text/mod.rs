//! Values as text, and back: times, URLs and digits.

pub(crate) mod digits;
#[cfg(any(feature = "rpc", feature = "store"))]
pub(crate) mod json;
pub mod time;
pub mod url;
