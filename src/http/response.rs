//! What a handler answers, and its bytes. The server alone writes the headers that frame it.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::mem;
use std::ops::Deref;
use std::time::{Duration, Instant};

use super::syntax::{is_token_byte, is_value_byte};
use crate::engine::net::buffer_pool;
use crate::text::{digits, time};

pub(super) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
const SERVER_HEADERS: [&str; 5] = ["content-length", "transfer-encoding", "connection", "keep-alive", "date"];
/// Enough for the status line and the headers that the server writes.
const USUAL_HEAD_BYTES: usize = 192;
const USUAL_RESPONSE_BYTES: usize = 2 << 10;
const DATE_LINE_BYTES: usize = "date: Sun, 06 Nov 1994 08:49:37 GMT\r\n".len();

thread_local! {
    /// The length of the last head that this thread put in front of a [`BodyBuffer`].
    static LAST_HEAD_BYTES: Cell<usize> = const { Cell::new(USUAL_HEAD_BYTES) };
    /// The `Date` header, and when it stops being true.
    static DATE: Cell<Option<([u8; DATE_LINE_BYTES], Instant)>> = const { Cell::new(None) };
}

/// A status, headers and a body.
#[derive(Clone)]
pub struct Response {
    status: u16,
    content_type: Option<&'static str>,
    /// Whole lines.
    headers: Vec<u8>,
    body: BodyBuffer,
}

/// What a request implies for the framing of its response.
#[derive(Clone, Copy)]
pub struct ResponseFraming {
    /// The answer to HEAD is the answer to GET without its body.
    pub(super) is_head: bool,
    pub(super) persistence: Persistence,
}

/// Whether the connection stays open after a response.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Persistence {
    /// It does, which HTTP/1.1 need not say.
    Implied,
    /// It does, which HTTP/1.0 must be told.
    ConfirmKeepAlive,
    Close,
}

impl ResponseFraming {
    pub(super) fn closing(is_head: bool) -> Self {
        Self { is_head, persistence: Persistence::Close }
    }
}

/// A body that is rendered straight into the pooled buffer that goes to the socket.
///
/// The buffer starts with room for the head, which cannot be written until the body's length is known. The room is
/// as long as the last such head, so among responses that are alike, the body keeps its place in the buffer.
///
/// ```
/// use bidloop::http::{BodyBuffer, Response};
///
/// let mut body = BodyBuffer::new();
/// body.as_vec().extend_from_slice(b"[1,2]");
/// assert_eq!(Response::from_buffer(200, "application/json", body).body(), b"[1,2]");
/// ```
#[derive(Clone)]
pub struct BodyBuffer {
    bytes: Vec<u8>,
    head_room: usize,
}

impl BodyBuffer {
    /// An empty body.
    pub fn new() -> Self {
        let head_room = LAST_HEAD_BYTES.get();
        let mut bytes = buffer_pool::take(USUAL_RESPONSE_BYTES);
        bytes.resize(head_room, 0);
        Self { bytes, head_room }
    }

    /// The buffer to append to. Leave the room for the head, which it already holds, as it is.
    pub fn as_vec(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    fn without_room(bytes: Vec<u8>) -> Self {
        Self { bytes, head_room: 0 }
    }
}

impl Default for BodyBuffer {
    fn default() -> Self {
        Self::new()
    }
}

/// The body so far.
impl Deref for BodyBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.head_room..]
    }
}

impl Drop for BodyBuffer {
    fn drop(&mut self) {
        buffer_pool::put(mem::take(&mut self.bytes));
    }
}

impl Response {
    /// A response with no body. `status` is a final one: from 200 to 599.
    pub fn empty(status: u16) -> Self {
        Self::assemble(status, None, BodyBuffer::without_room(Vec::new()))
    }

    /// A response with a body.
    pub fn new(status: u16, content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self::from_buffer(status, content_type, BodyBuffer::without_room(body.into()))
    }

    /// A response whose body was rendered in place.
    pub fn from_buffer(status: u16, content_type: &'static str, body: BodyBuffer) -> Self {
        assert!(is_header_value(content_type), "{content_type:?} is not a content type");
        Self::assemble(status, Some(content_type), body)
    }

    /// A line of plain text.
    pub fn text(status: u16, message: impl Display) -> Self {
        Self::new(status, PLAIN_TEXT, format!("{message}\n"))
    }

    /// A value as JSON.
    ///
    /// # Panics
    /// If the value has no JSON form, as a map with tuples for keys has not. The client then gets a 500.
    #[cfg(any(feature = "rpc", feature = "store"))]
    pub fn json(status: u16, value: &(impl serde::Serialize + ?Sized)) -> Self {
        let mut body = BodyBuffer::new();
        serde_json::to_writer(body.as_vec(), value).expect("the response has a JSON form");
        Self::from_buffer(status, "application/json", body)
    }

    fn assemble(status: u16, content_type: Option<&'static str>, body: BodyBuffer) -> Self {
        assert!((200..600).contains(&status), "{status} is not a final HTTP status");
        Self { status, content_type, headers: Vec::new(), body }
    }

    /// Adds a header.
    ///
    /// # Panics
    /// If it could split the response, or is one that the server writes. The client then gets a 500.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let is_valid = !name.is_empty() && name.as_bytes().iter().all(is_token_byte) && is_header_value(value);
        assert!(is_valid, "the header {name:?} has a character that HTTP forbids");
        assert!(!SERVER_HEADERS.iter().any(|own| own.eq_ignore_ascii_case(name)), "only the server writes {name}");
        if name.eq_ignore_ascii_case("content-type") {
            self.content_type = None;
        }
        if self.headers.is_empty() {
            self.headers = buffer_pool::take(USUAL_HEAD_BYTES);
        }
        write_header(&mut self.headers, name, value);
        self
    }

    /// The status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The first header of this name, in any case. Those that the server writes are not there yet.
    pub fn header_value(&self, name: &str) -> Option<&str> {
        if self.content_type.is_some() && name.eq_ignore_ascii_case("content-type") {
            return self.content_type;
        }
        let lines = str::from_utf8(&self.headers).expect("headers are written from strings").lines();
        let mut headers = lines.filter_map(|line| line.split_once(": "));
        let (_, value) = headers.find(|(found, _)| found.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The bytes for the socket, in the body's own buffer if that has room for a head.
    pub(super) fn into_bytes(mut self, framing: ResponseFraming, now: Instant) -> Vec<u8> {
        let head_room = self.body.head_room;
        if head_room == 0 || !self.sends_body(framing) {
            let mut output = buffer_pool::take(USUAL_HEAD_BYTES + self.headers.len() + self.body.len());
            self.append_to(&mut output, framing, now);
            return output;
        }

        // The head is written behind the body, and then moved in front of it.
        let body_length = self.body.len();
        let mut output = mem::take(&mut self.body.bytes);
        let body_end = output.len();
        self.write_head(&mut output, body_length, framing, now);
        if output.len() - body_end == head_room {
            output.copy_within(body_end.., 0);
            output.truncate(body_end);
        } else {
            let head = output.split_off(body_end);
            LAST_HEAD_BYTES.set(head.len());
            output.splice(..head_room, head);
        }
        buffer_pool::put(self.headers);
        output
    }

    pub(super) fn append_to(self, output: &mut Vec<u8>, framing: ResponseFraming, now: Instant) {
        self.write_head(output, self.body.len(), framing, now);
        if self.sends_body(framing) {
            output.extend_from_slice(&self.body);
        }
        buffer_pool::put(self.headers);
    }

    fn may_have_body(&self) -> bool {
        !matches!(self.status, 204 | 304)
    }

    fn sends_body(&self, framing: ResponseFraming) -> bool {
        self.may_have_body() && !framing.is_head
    }

    fn write_head(&self, output: &mut Vec<u8>, body_length: usize, framing: ResponseFraming, now: Instant) {
        write_status_line(output, self.status);
        write_date(output, now);
        if self.may_have_body() {
            output.extend_from_slice(b"content-length: ");
            digits::put(output, body_length as u64);
            output.extend_from_slice(b"\r\n");
        }
        if let Some(content_type) = self.content_type {
            write_header(output, "content-type", content_type);
        }
        match framing.persistence {
            Persistence::Implied => {}
            Persistence::ConfirmKeepAlive => write_header(output, "connection", "keep-alive"),
            Persistence::Close => write_header(output, "connection", "close"),
        }
        if !self.headers.is_empty() {
            output.extend_from_slice(&self.headers);
        }
        output.extend_from_slice(b"\r\n");
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("content_type", &self.content_type)
            .field("headers", &String::from_utf8_lossy(&self.headers))
            .field("body", &String::from_utf8_lossy(&self.body))
            .finish()
    }
}

fn is_header_value(text: &str) -> bool {
    text.as_bytes().iter().all(is_value_byte)
}

#[inline(always)]
fn write_header(output: &mut Vec<u8>, name: &str, value: &str) {
    output.extend_from_slice(name.as_bytes());
    output.extend_from_slice(b": ");
    output.extend_from_slice(value.as_bytes());
    output.extend_from_slice(b"\r\n");
}

fn write_status_line(output: &mut Vec<u8>, status: u16) {
    let mut start = *b"HTTP/1.1 000 ";
    for (digit, value) in start["HTTP/1.1 ".len()..].iter_mut().zip([status / 100, status / 10 % 10, status % 10]) {
        *digit += value as u8;
    }
    output.extend_from_slice(&start);
    output.extend_from_slice(reason_phrase(status).as_bytes());
    output.extend_from_slice(b"\r\n");
}

/// Reads the wall clock, and formats it, only once a second.
fn write_date(output: &mut Vec<u8>, now: Instant) {
    let line = match DATE.get() {
        Some((line, expires)) if now < expires => line,
        _ => renew_date(now),
    };
    output.extend_from_slice(&line);
}

#[cold]
fn renew_date(now: Instant) -> [u8; DATE_LINE_BYTES] {
    let now_ms = time::now_ms();
    let rest_of_second = Duration::from_millis(1000 - now_ms.rem_euclid(1000) as u64);
    let line = format!("date: {}\r\n", time::format_http_date(now_ms));
    let line = line.as_bytes().try_into().expect("a year has four digits");
    DATE.set(Some((line, now + rest_of_second)));
    line
}

/// The phrase is for people, and may be empty.
fn reason_phrase(status: u16) -> &'static str {
    match status {
        200 => "OK",
        201 => "Created",
        204 => "No Content",
        302 => "Found",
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
        429 => "Too Many Requests",
        431 => "Request Header Fields Too Large",
        500 => "Internal Server Error",
        501 => "Not Implemented",
        503 => "Service Unavailable",
        504 => "Gateway Timeout",
        505 => "HTTP Version Not Supported",
        _ => "",
    }
}
