//! OpenRTB 2.5 and 2.6 bid requests, as exchanges really send them.
//!
//! A [`Request`] borrows from the body it was parsed from and belongs to the handler that parsed it. This module
//! knows nothing of campaigns: it says what the exchange offers and restricts, and the auction decides.
//!
//! It has three layers. `json` walks a document and skips what nobody asks for. `fields`, `lists` and `allowed` turn
//! values into types, forgiving what real traffic gets wrong. Each object of OpenRTB is then one `match` on its keys.

mod allowed;
mod context;
mod error;
mod extensions;
mod fields;
mod floors;
pub mod gzip;
mod imp;
mod json;
mod lists;
pub(crate) mod names;
mod native;
mod price;
mod request;
mod user;

pub(crate) use allowed::Allowed;
pub use error::BadRequest;
pub(crate) use extensions::{Dsa, Feedback};
pub(crate) use fields::{Checked, Codes, Flag};
pub(crate) use floors::{DurationFloors, Floor};
pub use imp::Imp;
pub(crate) use imp::{Banner, Deal, Format, Stream};
pub(crate) use native::{Asset, ImageAsset, Native, NativeRequest};
pub(crate) use price::parse_scaled;
pub use price::{Currency, parse_micros, write_micros};
pub(crate) use request::MAX_USER_ID_BYTES;
pub use request::Request;
pub(crate) use user::{Signals, us_privacy_allows};
