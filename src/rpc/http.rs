//! Functions over HTTP: `/<namespace>/<function>.<json|clj>`, with the arguments as the body.

use super::client::Error;
use super::fault::{Fault, FaultKind};
use super::format::Format;
use super::functions::Functions;
use super::limits::{MAX_ARGUMENT_BYTES, USUAL_MESSAGE_BYTES};
use crate::engine::net::buffer_pool;
use crate::http::{IntoResponse, Request, Response, Router, server_error};
use crate::text::url::percent_decode;

const PATTERN: &str = "/{namespace}/{function}";

impl Functions {
    /// The routes that call these functions. They let anyone in, so give them a [guard](Router::guard).
    pub fn routes(&self) -> Router<Self> {
        Router::new(self.clone())
            .route_borrowed("POST", PATTERN, answer)
            .route_borrowed("GET", PATTERN, answer)
            .body_limit(MAX_ARGUMENT_BYTES)
    }
}

async fn answer(functions: &Functions, request: Request) -> Response {
    let path = percent_decode(&request.path()[1..]).unwrap_or_default();
    let (name, format) = match path.rsplit_once(['.']) {
        Some((name, "json")) => (name, Format::Json),
        Some((name, "clj")) => (name, Format::Edn),
        _ => return Response::text(404, "not found; a function's path ends in .json or .clj"),
    };
    let Some(function) = functions.find(name) else {
        return failure(404, format, None);
    };
    if !function.is_read_only() && request.method() != "POST" {
        let message = "this function may change things, so it takes POST only";
        return failure(405, format, Some(message)).header("allow", "POST");
    }
    match function.call(format, request.body(), buffer_pool::take(USUAL_MESSAGE_BYTES)).await {
        Ok(result) => Response::new(200, content_type(format), result),
        Err(fault) => match fault.kind {
            FaultKind::Failed => failure(500, format, Some(&fault.message)),
            FaultKind::Invalid => failure(400, format, Some(&fault.message)),
            FaultKind::Busy => failure(503, format, Some(&fault.message)).header("retry-after", "1"),
        },
    }
}

fn failure(status: u16, format: Format, message: Option<&str>) -> Response {
    Response::new(status, content_type(format), format.encode(&message).expect("a message can be encoded"))
}

fn content_type(format: Format) -> &'static str {
    match format {
        Format::Json => "application/json",
        Format::Edn => "application/clj",
    }
}

/// For a handler that shares code with a function. Only the message of an invalid request reaches the client.
impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        match self.kind {
            FaultKind::Failed => server_error(500, self),
            FaultKind::Invalid => Response::text(400, self),
            FaultKind::Busy => server_error(503, self),
        }
    }
}

/// For a handler that calls another server: 503 if that one could not be asked, and otherwise 500.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let is_unavailable = matches!(self, Self::Busy | Self::NotSent(_));
        server_error(if is_unavailable { 503 } else { 500 }, self)
    }
}
