//! What a store's caller hears of a database's error: whether to try again.

use super::sql::{self, Cause};
use crate::batch::Error;

impl From<sql::Error> for Error {
    fn from(error: sql::Error) -> Self {
        match error.cause {
            Cause::Refused | Cause::Invalid | Cause::BadRow => Self::Rejected(error.message),
            _ => Self::Unavailable(error.message),
        }
    }
}

pub(super) fn no_thread(error: std::io::Error) -> Error {
    Error::Unavailable(format!("cannot start a thread: {error}; raise `ulimit -u`"))
}
