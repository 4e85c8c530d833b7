//! What a handler answers, and its bytes. The server alone writes the headers that frame it.

use std::cell::RefCell;
use std::fmt::Display;

use super::{is_token_byte, is_value_byte};
use crate::engine::Refusal;
use crate::engine::net::buffer_pool;
use crate::telemetry::log;
use crate::text::{digits, time};

const TEXT: &str = "text/plain; charset=utf-8";
const SERVER_HEADERS: [&str; 5] = ["content-length", "transfer-encoding", "connection", "keep-alive", "date"];

/// A status, headers and a body.
#[derive(Clone, Debug)]
pub struct Response {
    status: u16,
    content_type: Option<&'static str>,
    /// Whole lines.
    headers: Vec<u8>,
    body: Vec<u8>,
}

/// What a request implies for the framing of its response.
#[derive(Clone, Copy)]
pub struct ResponseFraming {
    pub(super) is_head: bool,
    pub(super) persistence: Persistence,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Persistence {
    Implied,
    ConfirmKeepAlive,
    Close,
}

impl Response {
    /// A response with no body. `status` is a final one: from 200 to 599.
    pub fn empty(status: u16) -> Self {
        assert!((200..600).contains(&status), "{status} is not a final HTTP status");
        Self { status, content_type: None, headers: Vec::new(), body: Vec::new() }
    }

    /// A response with a body.
    pub fn new(status: u16, content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        assert!(are_value_bytes(content_type), "{content_type:?} is not a content type");
        Self { content_type: Some(content_type), body: body.into(), ..Self::empty(status) }
    }

    /// A line of plain text.
    pub fn text(status: u16, message: impl Display) -> Self {
        Self::new(status, TEXT, format!("{message}\n"))
    }

    /// Adds a header.
    ///
    /// # Panics
    /// If it could split the response, or is one that the server writes. The client then gets a 500.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let is_valid = !name.is_empty() && name.as_bytes().iter().all(is_token_byte) && are_value_bytes(value);
        assert!(is_valid, "the header {name:?} has a character that HTTP forbids");
        assert!(!SERVER_HEADERS.iter().any(|own| own.eq_ignore_ascii_case(name)), "only the server writes {name}");
        if name.eq_ignore_ascii_case("content-type") {
            self.content_type = None;
        }
        append(&mut self.headers, &[name, ": ", value, "\r\n"]);
        self
    }

    /// The status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    pub(super) fn encode(self, framing: ResponseFraming, output: &mut Vec<u8>) {
        let has_body = !matches!(self.status, 204 | 304);
        output.reserve(192 + self.headers.len() + self.body.len());
        output.extend(b"HTTP/1.1 ");
        digits::put(output, self.status.into());
        append(output, &[" ", reason(self.status), "\r\ndate: "]);
        append_date(output);
        if has_body {
            output.extend(b"\r\ncontent-length: ");
            digits::put(output, self.body.len() as u64);
        }
        if let Some(content_type) = self.content_type {
            append(output, &["\r\ncontent-type: ", content_type]);
        }
        output.extend(match framing.persistence {
            Persistence::Implied => b"\r\n".as_slice(),
            Persistence::ConfirmKeepAlive => b"\r\nconnection: keep-alive\r\n",
            Persistence::Close => b"\r\nconnection: close\r\n",
        });
        output.extend(&self.headers);
        output.extend(b"\r\n");
        if has_body && !framing.is_head {
            output.extend(&self.body);
        }
        buffer_pool::put(self.body);
    }
}

fn are_value_bytes(text: &str) -> bool {
    text.as_bytes().iter().fold(true, |valid, byte| valid & is_value_byte(byte))
}

fn append(output: &mut Vec<u8>, parts: &[&str]) {
    parts.iter().for_each(|part| output.extend(part.as_bytes()));
}

/// Formats the date once a second.
fn append_date(output: &mut Vec<u8>) {
    thread_local!(static DATE: RefCell<(i64, String)> = const { RefCell::new((i64::MIN, String::new())) });
    let now = time::now_ms();
    DATE.with_borrow_mut(|(second, text)| {
        if *second != now / 1000 {
            (*second, *text) = (now / 1000, time::format_http_date(now));
        }
        output.extend(text.as_bytes());
    });
}

/// A status line's reason is for people, and may be empty.
fn reason(status: u16) -> &'static str {
    match status {
        200 => "OK",
        204 => "No Content",
        400 => "Bad Request",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "Not Found",
        405 => "Method Not Allowed",
        408 => "Request Timeout",
        410 => "Gone",
        413 => "Content Too Large",
        414 => "URI Too Long",
        415 => "Unsupported Media Type",
        431 => "Request Header Fields Too Large",
        500 => "Internal Server Error",
        501 => "Not Implemented",
        503 => "Service Unavailable",
        504 => "Gateway Timeout",
        _ => "",
    }
}

/// What a handler may return.
pub trait IntoResponse {
    /// The response that stands for this value.
    fn into_response(self) -> Response;
}

impl IntoResponse for Response {
    fn into_response(self) -> Response {
        self
    }
}

impl IntoResponse for String {
    fn into_response(self) -> Response {
        Response::new(200, TEXT, self)
    }
}

impl IntoResponse for &'static str {
    fn into_response(self) -> Response {
        Response::new(200, TEXT, self)
    }
}

impl IntoResponse for Vec<u8> {
    fn into_response(self) -> Response {
        Response::new(200, "application/octet-stream", self)
    }
}

/// `None` is a 404.
impl<T: IntoResponse> IntoResponse for Option<T> {
    fn into_response(self) -> Response {
        self.map_or_else(|| Response::text(404, "not found"), T::into_response)
    }
}

/// An error is a 500. Its text goes to the log, not to the client.
impl<T: IntoResponse, E: Display> IntoResponse for Result<T, E> {
    fn into_response(self) -> Response {
        self.map(T::into_response).unwrap_or_else(|error| {
            log::warn("handler_failed", error);
            Response::text(500, "the request failed; the server's log has the cause")
        })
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
