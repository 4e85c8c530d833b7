//! Why a connection cannot be used.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use crate::engine::net::tls::is_tls_failure;
use crate::redis::trouble::Cause;

pub(super) struct Fault {
    pub cause: Cause,
    pub why: String,
    /// Waiting will not help: a person has to change something.
    pub is_permanent: bool,
}

impl Fault {
    pub fn transient(cause: Cause, why: impl Display) -> Self {
        Self { cause, why: why.to_string(), is_permanent: false }
    }

    pub fn permanent(cause: Cause, why: impl Display) -> Self {
        Self { cause, why: why.to_string(), is_permanent: true }
    }

    pub fn of_socket(error: io::Error) -> Self {
        if !is_tls_failure(&error) {
            return Self::transient(Cause::Away, error);
        }
        // A handshake that merely breaks off may be a load balancer with no server behind it yet.
        Self { cause: Cause::Tls, is_permanent: error.kind() == ErrorKind::InvalidData, why: error.to_string() }
    }
}
