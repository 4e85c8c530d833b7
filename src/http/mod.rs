//! HTTP/1.1: framing on the workers, and a router whose handlers run on the business threads.
//!
//! ```no_run
//! use bidloop::http::{Request, Router};
//!
//! async fn greet(greeting: &'static str, request: Request) -> String {
//!     format!("{greeting}, {}!", request.param("name"))
//! }
//!
//! # fn main() -> std::io::Result<()> {
//! bidloop::serve("127.0.0.1:8080", Router::new("Hello").get("/greet/{name}", greet))
//! # }
//! ```
//!
//! To follow a request through the source, start at `framing.rs`.

mod body;
mod endpoint;
mod error;
mod framing;
mod handler;
mod head;
mod into_response;
mod pattern;
mod request;
mod response;
mod router;
mod span;
mod syntax;
mod target;

pub use error::Error;
pub use handler::{BorrowingHandler, Next, blocking};
pub use into_response::IntoResponse;
pub use request::Request;
pub use response::{BodyBuffer, Response};
pub use router::Router;

#[cfg(feature = "rpc")]
pub(crate) use into_response::server_error;
