//! What can go wrong with a connection, and which [`Cause`] each case is.

use std::fmt::Display;
use std::io;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;

use crate::engine::net::tls::is_tls_failure;
use crate::store::sql::error::{Cause, Error};

pub(super) const LOCK_NOT_AVAILABLE: &str = "55P03";
const CHECK_VIOLATION: &str = "23514";
/// PgBouncer gives all its errors this code, so only their words tell a refusal from an outage.
const PROTOCOL_VIOLATION: &str = "08P01";
const POOLER_REFUSALS: [&str; 7] = [
    "authentication failed",
    "no such database",
    "no such user",
    "does not exist",
    "login rejected",
    "SSL required",
    "unsupported startup parameter",
];

pub(super) enum Failure {
    /// The server said no, with this SQLSTATE.
    Server {
        code: String,
        message: String,
    },
    /// We will not go on with this server as it is set up.
    Unacceptable(String),
    Io(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        // A blocking socket reports its timeout as `WouldBlock`.
        if error.kind() == io::ErrorKind::WouldBlock {
            Self::Io(io::ErrorKind::TimedOut.into())
        } else if is_tls_failure(&error) {
            Self::Unacceptable(error.to_string())
        } else {
            Self::Io(error)
        }
    }
}

impl Failure {
    pub(super) fn from_server(error: &ErrorResponseBody) -> Self {
        let field = |tag| match error.fields().find(|field| Ok(field.type_() == tag)) {
            Ok(Some(field)) => String::from_utf8_lossy(field.value_bytes()).into_owned(),
            _ => String::new(),
        };
        // A row that breaks a row-level security policy has the code of a missing permission, and is one row's fault.
        let code = if field(b'R') == "ExecWithCheckOptions" { CHECK_VIOLATION.into() } else { field(b'C') };
        Self::Server { code, message: field(b'M') }
    }

    pub(super) fn has_code(&self, wanted: &str) -> bool {
        matches!(self, Self::Server { code, .. } if code == wanted)
    }

    pub(super) fn is_timeout(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::TimedOut)
    }

    pub(super) fn is_login_refused(&self) -> bool {
        matches!(self, Self::Server { code, message } if cause_of(code, message) == Cause::Refused)
    }

    pub(super) fn explain(&self, address: impl Display) -> Error {
        match self {
            Self::Io(error) => Error::new(Cause::Away, format!("PostgreSQL at {address} is away: {error}")),
            Self::Unacceptable(reason) => {
                Error::new(Cause::Refused, format!("cannot use PostgreSQL at {address}: {reason}"))
            }
            Self::Server { code, message } => {
                let cause = cause_of(code, message);
                let cure = if cause == Cause::Refused { "; check --database" } else { "" };
                Error::new(cause, format!("PostgreSQL at {address} says: {message} ({code}){cure}"))
            }
        }
    }
}

fn cause_of(code: &str, message: &str) -> Cause {
    match code {
        PROTOCOL_VIOLATION if POOLER_REFUSALS.iter().any(|words| message.contains(words)) => Cause::Refused,
        // A permission is missing.
        "42501" => Cause::Refused,
        "53100" => Cause::DiskFull,
        // A value is too large to index.
        "54000" => Cause::BadRow,
        // A lock or a statement has timed out.
        LOCK_NOT_AVAILABLE | "57014" => Cause::Busy,
        "XX001" | "XX002" => Cause::Damaged,
        _ => match code.get(..2) {
            // A login, a database or a schema is wrong.
            Some("28" | "3D" | "3F") => Cause::Refused,
            // Bad data, or a broken constraint.
            Some("22" | "23") => Cause::BadRow,
            Some("0A" | "21" | "42") => Cause::Invalid,
            // A deadlock.
            Some("40") => Cause::Busy,
            _ => Cause::Away,
        },
    }
}
