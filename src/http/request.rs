//! A complete request, in one pooled buffer.

use std::any::Any;
use std::borrow::Cow;
use std::mem;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use super::pattern::Pattern;
use super::response::{Persistence, ResponseFraming};
use super::syntax::Malformed;
use super::target::Target;
use crate::engine::net::buffer_pool;
use crate::text::url;

/// What a handler is asked.
pub struct Request {
    /// The method, the path and the query; then each header's name and value, after its length in two bytes; then
    /// the body.
    pub(super) bytes: Vec<u8>,
    path_start: u32,
    query_start: u32,
    headers_start: u32,
    body_start: u32,
    peer: SocketAddr,
    received: Instant,
    /// Not a vector, which would take a request past the 128 bytes that the compiler moves without a call.
    extensions: Box<[Box<dyn Any + Send + Sync>]>,
    pub(super) framing: ResponseFraming,
    pub(super) route: Option<MatchedRoute>,
}

#[derive(Clone, Copy)]
pub(super) struct MatchedRoute {
    /// Its place among the router's routes.
    pub(super) index: usize,
    pub(super) pattern: &'static Pattern,
}

impl Request {
    /// Such as `GET`.
    pub fn method(&self) -> &str {
        self.text(0, self.path_start)
    }

    /// The path, still percent-encoded, without the query.
    pub fn path(&self) -> &str {
        self.text(self.path_start, self.query_start)
    }

    /// What follows the `?`, as it came.
    pub fn query_string(&self) -> &str {
        self.text(self.query_start, self.headers_start)
    }

    /// The decoded path segment that `{name}` matched.
    ///
    /// # Panics
    /// If the route's pattern has no such parameter.
    pub fn param(&self, name: &str) -> Cow<'_, str> {
        let Some(MatchedRoute { pattern, .. }) = self.route else {
            panic!("the request has matched no route, so it has no parameter {{{name}}}");
        };
        let Some(segment) = pattern.parameter(name, self.path()) else {
            panic!("the route {} has no parameter {{{name}}}", pattern.text());
        };
        // A path that does not decode was refused with its head.
        url::percent_decode(segment).unwrap_or_default()
    }

    /// The first value of a query parameter, decoded. `None` if it is absent, or does not decode to text.
    pub fn query(&self, name: &str) -> Option<Cow<'_, str>> {
        for (key, value) in url::query_pairs(self.query_string()) {
            if url::form_decode(key).as_deref() == Some(name) {
                return url::form_decode(value);
            }
        }
        None
    }

    /// Every header, in order. Values need not be UTF-8.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &self.bytes[self.headers_start as usize..self.body_start as usize];
        std::iter::from_fn(move || {
            let name = take_field(&mut rest)?;
            let value = take_field(&mut rest)?;
            Some((name, value))
        })
    }

    /// The first header of this name, in any case. An absolute request target overrides `Host`.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let (_, value) = self.headers().find(|(found, _)| found.eq_ignore_ascii_case(name.as_bytes()))?;
        Some(value)
    }

    /// The token of an `Authorization: Bearer` header.
    pub fn bearer_token(&self) -> Option<&[u8]> {
        let (scheme, token) = self.header("authorization")?.split_at_checked("bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
    }

    /// The whole body, with any chunking removed.
    pub fn body(&self) -> &[u8] {
        &self.bytes[self.body_start as usize..]
    }

    /// The body, read as JSON whatever its `Content-Type`. The error is a 400 that says what is wrong, and where.
    #[cfg(any(feature = "rpc", feature = "store"))]
    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T, super::error::Error> {
        serde_json::from_slice(self.body()).map_err(|error| {
            // serde quotes the value that it did not expect, which may be as long as the body.
            super::error::Error::bad_request(format_args!("wrong JSON: {}", crate::text::truncated(error, 400)))
        })
    }

    /// The other end of the connection. Behind a proxy, that is the proxy.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// When the worker read the head. Deadlines count from here.
    pub fn received(&self) -> Instant {
        self.received
    }

    /// Attaches a value for the handler, in place of any other of the same type.
    pub fn set_extension<T: Send + Sync + 'static>(&mut self, value: T) {
        let mut extensions = Vec::from(mem::take(&mut self.extensions));
        extensions.retain(|old| !old.is::<T>());
        extensions.push(Box::new(value));
        self.extensions = extensions.into();
    }

    /// The value of this type that middleware has attached.
    pub fn extension<T: 'static>(&self) -> Option<&T> {
        self.extensions.iter().find_map(|value| value.downcast_ref())
    }

    /// As bytes, which spares the router a check that they are UTF-8.
    pub(super) fn method_and_path(&self) -> (&[u8], &[u8]) {
        self.bytes[..self.query_start as usize].split_at(self.path_start as usize)
    }

    fn text(&self, start: u32, end: u32) -> &str {
        str::from_utf8(&self.bytes[start as usize..end as usize]).expect("these bytes were copied from a string")
    }
}

/// Building a request, for a test with no socket.
impl Request {
    /// A request from 127.0.0.1, with no headers and no body. `target` is a path, with any query.
    ///
    /// # Panics
    /// If a server would refuse the target.
    pub fn new(method: &str, target: &str) -> Self {
        match Target::parse(method, target) {
            Ok(target) => Self::start(method, &target, 0, (Ipv4Addr::LOCALHOST, 0).into(), Instant::now()),
            Err(Malformed(_, cause)) => panic!("{method} {target}: {cause}"),
        }
    }

    /// Adds a header.
    ///
    /// # Panics
    /// If its name or its value has 64 KiB or more.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let body = self.bytes.split_off(self.body_start as usize);
        self.push_header(name, value.as_ref());
        self.with_body(body)
    }

    /// Replaces the body.
    #[must_use]
    pub fn with_body(mut self, body: impl AsRef<[u8]>) -> Self {
        self.bytes.truncate(self.body_start as usize);
        self.bytes.extend_from_slice(body.as_ref());
        self
    }

    /// Replaces the peer's address.
    #[must_use]
    pub fn with_peer(mut self, peer: SocketAddr) -> Self {
        self.peer = peer;
        self
    }

    /// A request with room for `capacity` bytes. Its headers are pushed next, and its body is appended last.
    pub(super) fn start(method: &str, target: &Target, capacity: usize, peer: SocketAddr, received: Instant) -> Self {
        let mut bytes = buffer_pool::take(capacity);
        bytes.extend_from_slice(method.as_bytes());
        let path_start = bytes.len() as u32;
        bytes.extend_from_slice(target.path.as_bytes());
        let query_start = bytes.len() as u32;
        bytes.extend_from_slice(target.query.as_bytes());
        let headers_start = bytes.len() as u32;
        let mut request = Self {
            bytes,
            path_start,
            query_start,
            headers_start,
            body_start: headers_start,
            peer,
            received,
            extensions: Box::default(),
            framing: ResponseFraming { is_head: method == "HEAD", persistence: Persistence::Implied },
            route: None,
        };
        if let Some(authority) = target.authority {
            // It comes first, so `header` finds it before the client's own.
            request.push_header("host", authority.as_bytes());
        }
        request
    }

    pub(super) fn push_header(&mut self, name: &str, value: &[u8]) {
        push_field(&mut self.bytes, name.as_bytes());
        push_field(&mut self.bytes, value);
        self.body_start = self.bytes.len() as u32;
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        buffer_pool::put(mem::take(&mut self.bytes));
    }
}

fn push_field(bytes: &mut Vec<u8>, field: &[u8]) {
    let length = u16::try_from(field.len()).expect("a header is shorter than 64 KiB");
    bytes.extend_from_slice(&length.to_le_bytes());
    bytes.extend_from_slice(field);
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, after_length) = bytes.split_first_chunk()?;
    let (field, rest) = after_length.split_at(u16::from_le_bytes(*length).into());
    *bytes = rest;
    Some(field)
}
