//! Values as text, and back: times, URLs and digits.

#[cfg(feature = "bidder")]
pub(crate) mod base64;
#[cfg(feature = "bidder")]
pub(crate) mod csv;
pub(crate) mod digits;
#[cfg(feature = "bidder")]
pub(crate) mod fold;
#[cfg(any(feature = "rpc", feature = "store"))]
pub(crate) mod json;
#[cfg(feature = "bidder")]
pub(crate) mod spelling;
#[cfg(all(test, feature = "bidder"))]
mod tests;
pub mod time;
mod truncate;
pub mod url;

pub(crate) use truncate::truncated;
