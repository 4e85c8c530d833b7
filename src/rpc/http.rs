//! Functions over HTTP: `/<namespace>/<function>.<json|clj>`, with the arguments as the body.

use super::outcome::Blame;
use super::{Format, Functions, MAX_ARGUMENT_BYTES};
use crate::engine::net::buffer_pool;
use crate::http::{Request, Response, Router};
use crate::text::url::percent_decode;

const PATTERN: &str = "/{namespace}/{function}";

impl Functions {
    /// The routes that call these functions. They let anyone in, so give them a [guard](Router::guard).
    pub fn routes(&self) -> Router<Self> {
        Router::new(self.clone()).post(PATTERN, answer).get(PATTERN, answer).body_limit(MAX_ARGUMENT_BYTES)
    }
}

async fn answer(functions: Functions, request: Request) -> Response {
    let path = percent_decode(&request.path()[1..]).unwrap_or_default();
    let (name, format, content_type) = match path.rsplit_once(['.']) {
        Some((name, "json")) => (name, Format::Json, "application/json"),
        Some((name, "clj")) => (name, Format::Edn, "application/clj"),
        _ => return Response::text(404, "not found; a function's path ends in .json or .clj"),
    };
    let refusal = |status, message: Option<&str>| {
        Response::new(status, content_type, format.encode(&message).expect("any string can be encoded"))
    };
    let Some(function) = functions.find(name) else { return refusal(404, None) };
    if !function.is_read_only() && request.method() != "POST" {
        return refusal(405, Some("this function may change things, so it takes POST only")).header("allow", "POST");
    }
    match function.call(format, request.body(), buffer_pool::take(0)).await {
        Ok(result) => Response::new(200, content_type, result),
        Err(fault) => match fault.blame {
            Blame::Function => refusal(500, Some(&fault.message)),
            Blame::Caller => refusal(400, Some(&fault.message)),
            Blame::Load => refusal(503, Some(&fault.message)).header("retry-after", "1"),
        },
    }
}
