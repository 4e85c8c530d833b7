//! Why a body is not a bid request.

use std::fmt;

use super::imp::MAX_IMPRESSIONS;
use super::json::{Fault, MAX_HELD_BYTES};

/// The most that a compressed request may inflate to.
pub const MAX_INFLATED_BYTES: usize = 1 << 20;

/// Why a body is not a bid request. The answer is a 400. The message never quotes the body.
#[derive(Debug)]
#[non_exhaustive]
pub enum BadRequest {
    /// It starts like gzip, but is damaged.
    BadGzip,
    /// It inflates to more than [`MAX_INFLATED_BYTES`](super::gzip::MAX_INFLATED_BYTES).
    TooLarge,
    /// A string that the auction needs is not UTF-8.
    NotUtf8 {
        /// Where the first stray byte is.
        offset: usize,
    },
    /// It is not JSON.
    NotJson {
        /// How many bytes come before the fault.
        offset: usize,
        /// What should have come there.
        expected: &'static str,
    },
    /// It is not an object with an `id`.
    NoId,
    /// It has no impression with an `id`.
    NoImpression,
    /// It has more than 256 impressions.
    TooManyImpressions,
    /// Its lists, taken together, would need more than 4 MiB of memory.
    TooManyEntries,
}

impl From<Fault> for BadRequest {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Syntax { offset, expected } => Self::NotJson { offset, expected },
            Fault::NotUtf8 { offset } => Self::NotUtf8 { offset },
            Fault::TooMuchHeld => Self::TooManyEntries,
        }
    }
}

impl fmt::Display for BadRequest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BadGzip => write!(f, "the gzip data is damaged or cut short; send it whole, or uncompressed"),
            Self::TooLarge => write!(f, "the request inflates past {MAX_INFLATED_BYTES} bytes; send less"),
            Self::NotUtf8 { offset } => write!(f, "byte {offset} of the request is not UTF-8; encode it as UTF-8"),
            Self::NotJson { offset, expected } => {
                write!(f, "the request is not JSON: expected {expected} at byte {offset}")
            }
            Self::NoId => write!(f, "the request has no \"id\"; send one OpenRTB 2.x object with \"id\" and \"imp\""),
            Self::NoImpression => write!(f, "the request has no impression; \"imp\" must list objects with an \"id\""),
            Self::TooManyImpressions => write!(f, "the request has over {MAX_IMPRESSIONS} impressions; split it"),
            Self::TooManyEntries => write!(
                f,
                "the request's deals, sizes and other lists need over {} MiB of memory; split it",
                MAX_HELD_BYTES >> 20
            ),
        }
    }
}

impl std::error::Error for BadRequest {}
