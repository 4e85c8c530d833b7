//! Why the bidder could not do what it was asked.

use std::{fmt, io};

use crate::engine::Abandoned;
use crate::http::{IntoResponse, Response, server_error};
use crate::redis;
use crate::store::{self, sql};
use crate::text::spelling::closest;
use crate::text::truncated;

/// Each message names the cause.
#[derive(Debug)]
pub enum Error {
    /// The request is at fault, so repeating it will not help.
    Invalid(String),
    /// Redis or a database cannot do it now, and nothing was changed.
    Unavailable(String),
    /// Redis or a database failed or fell silent, perhaps after making a change.
    Failed(String),
    /// A thread could not start, or output could not be written.
    Io(io::Error),
}

impl Error {
    /// Refuses a name that is not among the `known`, and suggests the nearest, or else the cure `otherwise`.
    pub(super) fn unknown(cause: &str, typed: &str, known: &[&str], otherwise: &str) -> Self {
        let cure = closest(typed, known).map_or(otherwise.into(), |meant| format!("did you mean {meant:?}?"));
        Self::Invalid(format!("{cause} {:?}; {cure}", truncated(typed, 200)))
    }

    pub(super) fn no_campaign<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::unknown("there is no campaign", typed, &Vec::from_iter(known), "campaigns/list shows the ids")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Invalid(why) | Self::Unavailable(why) | Self::Failed(why) => f.write_str(why),
            Self::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        match self {
            Self::Invalid(why) => Response::text(400, why),
            Self::Unavailable(why) => server_error(503, why),
            Self::Failed(_) | Self::Io(_) => server_error(500, self),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Abandoned> for Error {
    fn from(_: Abandoned) -> Self {
        "the bidder has stopped".into()
    }
}

impl From<redis::Error> for Error {
    fn from(error: redis::Error) -> Self {
        if error.may_have_run() { Self::Failed(error.to_string()) } else { Self::Unavailable(error.to_string()) }
    }
}

impl From<sql::Error> for Error {
    fn from(error: sql::Error) -> Self {
        if error.outcome_unknown { Self::Failed(error.message) } else { Self::Unavailable(error.message) }
    }
}

macro_rules! unavailable {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self::Unavailable(cause.to_string())
            }
        }
    )*};
}
unavailable!(&str, store::Error, serde_json::Error);
