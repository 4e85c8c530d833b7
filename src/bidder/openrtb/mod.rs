//! OpenRTB 2.5 and 2.6 bid requests, as exchanges really send them.
//!
//! A [`Request`] borrows from the body it was parsed from and belongs to the handler that parsed it. This module
//! knows nothing of campaigns: it says what the exchange offers and restricts, and the auction decides.

mod allowed;
pub mod gzip;
mod imp;
mod lenient;
pub(crate) mod names;
mod native;
mod price;
mod request;

pub(crate) use allowed::Allowed;
pub use imp::Imp;
pub(crate) use imp::{Banner, Deal, Floor, Format, Stream};
pub(crate) use lenient::{Checked, Codes};
pub(crate) use native::{Asset, ImageAsset, Native, NativeRequest};
pub(crate) use price::parse_scaled;
pub use price::{Currency, parse_micros, write_micros};
pub(crate) use request::MAX_USER_ID_BYTES;
pub use request::{BadRequest, Request};
