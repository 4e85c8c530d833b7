//! The values that a handler may return, and the response that each stands for.

use std::convert::Infallible;
use std::error::Error;
use std::fmt::Display;
use std::io;

use super::response::{PLAIN_TEXT, Response};
use crate::engine::Refusal;
use crate::telemetry::log;
use crate::{batch, redis};

/// What a handler may return. Implement it for an error type of your own, and `Err` answers with its status.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no HTTP status, so a handler cannot return it",
    note = "for an error, return `Result<_, bidloop::http::Error>`, and convert with `.map_err(Error::bad_request)` for \
            a 400 or `.map_err(Error::internal)` for a 500",
    note = "for a value, use `Response::json` or `Response::text`"
)]
pub trait IntoResponse: Sized {
    /// The response that stands for this value.
    fn into_response(self) -> Response;

    /// The response that stands for this value in an `Err`. It differs for `()`, text and bytes, which would
    /// be a success.
    #[doc(hidden)]
    fn into_error_response(self) -> Response {
        self.into_response()
    }
}

/// A failure that is not the client's. Its cause may name files or hosts, so it goes to the log only.
pub(crate) fn server_error(status: u16, cause: impl Display) -> Response {
    log::warn("handler_failed", cause);
    Response::text(status, "the request failed; the server's log has the cause")
}

impl IntoResponse for Response {
    fn into_response(self) -> Response {
        self
    }
}

/// 204, with no body.
impl IntoResponse for () {
    fn into_response(self) -> Response {
        Response::empty(204)
    }

    fn into_error_response(self) -> Response {
        server_error(500, "a handler returned `Err(())`")
    }
}

impl IntoResponse for String {
    fn into_response(self) -> Response {
        Response::new(200, PLAIN_TEXT, self)
    }

    fn into_error_response(self) -> Response {
        server_error(500, self)
    }
}

impl IntoResponse for &'static str {
    fn into_response(self) -> Response {
        Response::new(200, PLAIN_TEXT, self)
    }

    fn into_error_response(self) -> Response {
        server_error(500, self)
    }
}

impl IntoResponse for Vec<u8> {
    fn into_response(self) -> Response {
        Response::new(200, "application/octet-stream", self)
    }

    fn into_error_response(self) -> Response {
        server_error(500, String::from_utf8_lossy(&self))
    }
}

/// `None` is a 404.
impl<T: IntoResponse> IntoResponse for Option<T> {
    fn into_response(self) -> Response {
        match self {
            Some(value) => value.into_response(),
            None => Response::text(404, "not found"),
        }
    }
}

/// An error answers with its own status.
impl<T: IntoResponse, E: IntoResponse> IntoResponse for Result<T, E> {
    fn into_response(self) -> Response {
        match self {
            Ok(value) => value.into_response(),
            Err(error) => error.into_error_response(),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Overloaded => Response::text(503, self).header("retry-after", "1"),
            Self::Panicked => Response::text(500, self),
            Self::SlowSender => Response::text(408, self),
            Self::SlowHandler => Response::text(504, self),
        }
    }
}

/// 503 if Redis could not be asked, and otherwise 500.
impl IntoResponse for redis::Error {
    fn into_response(self) -> Response {
        let is_unavailable = matches!(self, Self::Overloaded | Self::NotRun(_));
        server_error(if is_unavailable { 503 } else { 500 }, self)
    }
}

/// 503 if the same rows may be accepted later, and otherwise 500.
impl IntoResponse for batch::Error {
    fn into_response(self) -> Response {
        server_error(if self.is_retryable() { 503 } else { 500 }, self)
    }
}

impl IntoResponse for io::Error {
    fn into_response(self) -> Response {
        server_error(500, self)
    }
}

impl IntoResponse for Box<dyn Error> {
    fn into_response(self) -> Response {
        server_error(500, self)
    }
}

impl IntoResponse for Box<dyn Error + Send + Sync> {
    fn into_response(self) -> Response {
        server_error(500, self)
    }
}

impl IntoResponse for Infallible {
    fn into_response(self) -> Response {
        match self {}
    }
}
