//! Every call into libc, and with them all of the crate's `unsafe`.

#![allow(unsafe_code)]

mod calendar;

pub use calendar::{Civil, from_civil, to_civil};
