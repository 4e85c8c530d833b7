//! OpenRTB 2.5 and 2.6 bid requests, as exchanges really send them.
//!
//! A [`Request`] borrows from the body it was parsed from and belongs to the handler that parsed it. This module
//! knows nothing of campaigns: it says what the exchange offers and restricts, and the auction decides.

#![allow(dead_code, unused_imports)]

mod allowed;
mod extensions;
mod floors;
pub mod gzip;
mod imp;
mod lenient;
pub(crate) mod names;
mod native;
mod price;
mod request;

pub(crate) use allowed::Allowed;
pub(crate) use extensions::{Dsa, Feedback};
pub(crate) use floors::{DurationFloors, Floor};
pub use imp::Imp;
pub(crate) use imp::{Banner, Deal, Format, Stream};
pub(crate) use lenient::{Checked, Codes, Micros, Names};
pub(crate) use native::{Asset, ImageAsset, Native, NativeRequest};
pub(crate) use price::parse_scaled;
pub use price::{Currency, parse_micros, write_micros};
pub(crate) use request::MAX_USER_ID_BYTES;
pub use request::{BadRequest, Request};
