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

mod body;
mod framing;
mod head;
mod request;
mod response;
mod router;

pub use request::Request;
pub use response::{IntoResponse, Response};
pub use router::{Router, blocking};

/// The most bytes in a request line and its headers, and in a chunked body's extensions and trailers.
const MAX_HEAD_BYTES: usize = 32 << 10;

/// Why bytes are not a request: the status to close the connection with, and the cause.
struct Malformed(u16, &'static str);

/// Whether `byte` may stand in a method or a header's name.
fn is_token_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte)
}

/// Whether `byte` may stand in a header's value.
fn is_value_byte(byte: &u8) -> bool {
    *byte == b'\t' || !byte.is_ascii_control()
}
