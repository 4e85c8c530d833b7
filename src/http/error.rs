//! One error type for a handler that can fail in several ways.

use std::fmt::Display;

use super::into_response::{IntoResponse, server_error};
use super::response::Response;

/// A response that ends a handler early. With `?`, anything that implements [`IntoResponse`] becomes one, and keeps
/// its status. Any other error must be told whose fault it is:
///
/// ```
/// use bidloop::http::{Error, Request};
///
/// async fn double((): (), request: Request) -> Result<String, Error> {
///     let number: u32 = request.param("number").parse().map_err(Error::bad_request)?;
///     Ok((2 * u64::from(number)).to_string())
/// }
/// ```
// It does not implement `IntoResponse` itself, since the `From` below would then overlap the standard library's.
#[derive(Debug)]
pub struct Error(Response);

impl Error {
    /// The client gets `status`, and `message` as plain text.
    pub fn new(status: u16, message: impl Display) -> Self {
        Self(Response::text(status, message))
    }

    /// The client gets a 400, and `message` as plain text.
    pub fn bad_request(message: impl Display) -> Self {
        Self::new(400, message)
    }

    /// The client gets a 500, and the log gets `cause`.
    pub fn internal(cause: impl Display) -> Self {
        Self(server_error(500, cause))
    }

    /// The response that the client gets.
    pub fn into_response(self) -> Response {
        self.0
    }
}

impl<E: IntoResponse> From<E> for Error {
    fn from(error: E) -> Self {
        Self(error.into_error_response())
    }
}

impl<T: IntoResponse> IntoResponse for Result<T, Error> {
    fn into_response(self) -> Response {
        self.map_or_else(Error::into_response, T::into_response)
    }
}
