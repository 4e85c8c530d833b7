//! A complete request, in one pooled buffer.

use std::any::Any;
use std::borrow::Cow;
use std::mem;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use super::pattern::Pattern;
use super::response::{Persistence, ResponseFraming};
use super::span::Span;
use super::syntax::Malformed;
use super::target::Target;
use crate::engine::net::buffer_pool;
use crate::text::url;

/// What a handler is asked.
pub struct Request {
    /// The head as it came; then a [`Span`] for each header's name and for its value; then the body.
    pub(super) bytes: Vec<u8>,
    spans_start: u32,
    body_start: u32,
    method: Span,
    path: Span,
    query: Span,
    peer: SocketAddr,
    received: Instant,
    #[expect(clippy::box_collection, reason = "few requests have any, and a request is moved often")]
    extensions: Option<Box<Vec<Box<dyn Any + Send + Sync>>>>,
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
        self.text(self.method)
    }

    /// The path, still percent-encoded, without the query.
    pub fn path(&self) -> &str {
        self.text(self.path)
    }

    /// What follows the `?`, as it came.
    pub fn query_string(&self) -> &str {
        self.text(self.query)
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
        let [value] = self.queries([name]);
        value
    }

    /// Like [`Request::query`], for several parameters in one pass.
    pub(crate) fn queries<const N: usize>(&self, names: [&str; N]) -> [Option<Cow<'_, str>>; N] {
        let mut values = [None; N];
        for (key, value) in url::query_pairs(self.query_string()) {
            let Some(key) = url::form_decode(key) else { continue };
            if let Some(position) = names.iter().position(|name| *name == key) {
                values[position].get_or_insert(value);
            }
            if values.iter().all(Option::is_some) {
                break;
            }
        }
        values.map(|value| url::form_decode(value?))
    }

    /// Every header, in order. Values need not be UTF-8.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.header_spans().map(|[name, value]| (name.within(&self.bytes), value.within(&self.bytes)))
    }

    /// The first header of this name, in any case. An absolute request target overrides `Host`.
    #[inline]
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let mut same_length = self.header_spans().filter(|[found, _]| found.len() == name.len());
        let [_, value] =
            same_length.find(|[found, _]| found.within(&self.bytes).eq_ignore_ascii_case(name.as_bytes()))?;
        Some(value.within(&self.bytes))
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
        let extensions = self.extensions.get_or_insert_default();
        extensions.retain(|old| !old.is::<T>());
        extensions.push(Box::new(value));
    }

    /// The value of this type that middleware has attached.
    pub fn extension<T: 'static>(&self) -> Option<&T> {
        self.extensions.as_ref()?.iter().find_map(|value| value.downcast_ref())
    }

    /// As bytes, which spares the router a check that they are UTF-8.
    pub(super) fn method_and_path(&self) -> (&[u8], &[u8]) {
        (self.method.within(&self.bytes), self.path.within(&self.bytes))
    }

    fn text(&self, span: Span) -> &str {
        str::from_utf8(span.within(&self.bytes)).expect("these bytes were copied from a string")
    }

    fn header_spans(&self) -> impl Iterator<Item = [Span; 2]> {
        let (spans, _) = self.bytes[self.spans_start as usize..self.body_start as usize].as_chunks();
        spans.as_chunks().0.iter().map(|[name, value]| [Span::from_bytes(*name), Span::from_bytes(*value)])
    }

    /// A request without its body, for which it has `body_room`. The parts of the head must be slices of `head`.
    #[inline]
    pub(super) fn of_head(
        head: &[u8],
        (method, target, headers): (&[u8], &Target, &[httparse::Header]),
        body_room: usize,
        peer: SocketAddr,
        received: Instant,
    ) -> Self {
        let mut bytes = buffer_pool::take(head.len() + headers.len() * 2 * Span::BYTES + body_room);
        bytes.extend_from_slice(head);
        for header in headers {
            let spans = [Span::of(header.name.as_bytes(), head).to_bytes(), Span::of(header.value, head).to_bytes()];
            bytes.extend_from_slice(spans.as_flattened());
        }
        Self {
            spans_start: head.len() as u32,
            body_start: bytes.len() as u32,
            bytes,
            method: Span::of(method, head),
            path: Span::of(target.path.as_bytes(), head),
            query: Span::of(target.query.as_bytes(), head),
            peer,
            received,
            extensions: None,
            framing: ResponseFraming { is_head: method == b"HEAD", persistence: Persistence::Implied },
            route: None,
        }
    }

    /// If the target is a whole URL, its host comes first, so `header` finds it before the client's own.
    pub(super) fn take_host_from(&mut self, target: &Target) {
        if let Some(authority) = target.authority {
            self.insert_header(0, "host", authority.as_bytes());
        }
    }

    /// Adds a header that was not in the head, after `position` others.
    #[cold]
    fn insert_header(&mut self, position: usize, name: &str, value: &[u8]) {
        let after_head = self.bytes.split_off(self.spans_start as usize);
        self.bytes.extend_from_slice(name.as_bytes());
        self.bytes.extend_from_slice(value);
        assert!(self.bytes.len() <= u16::MAX.into(), "a request's head is shorter than 64 KiB");
        let (name, value) = self.bytes[self.spans_start as usize..].split_at(name.len());
        let spans = [name, value].map(|part| Span::of(part, &self.bytes).to_bytes());

        let body_length = after_head.len() - (self.body_start - self.spans_start) as usize;
        let (earlier_spans, rest) = after_head.split_at(position * 2 * Span::BYTES);
        self.spans_start = self.bytes.len() as u32;
        self.bytes.extend([earlier_spans, spans.as_flattened(), rest].concat());
        self.body_start = (self.bytes.len() - body_length) as u32;
    }
}

/// Building a request, for a test with no socket.
impl Request {
    /// A request from 127.0.0.1, with no headers and no body. `target` is a path, with any query.
    ///
    /// # Panics
    /// If a server would refuse the target, or the method is tens of kilobytes long.
    pub fn new(method: &str, target: &str) -> Self {
        let head = [method, target].concat();
        assert!(head.len() <= u16::MAX.into(), "a request's head is shorter than 64 KiB");
        let (method, text) = head.split_at(method.len());
        let target =
            Target::parse(method, text).unwrap_or_else(|Malformed(_, cause)| panic!("{method} {text}: {cause}"));
        let peer = (Ipv4Addr::LOCALHOST, 0).into();
        let mut request = Self::of_head(head.as_bytes(), (method.as_bytes(), &target, &[]), 0, peer, Instant::now());
        request.take_host_from(&target);
        request
    }

    /// Adds a header.
    ///
    /// # Panics
    /// If that brings the head to 64 KiB, which is twice what a server takes.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let position = self.header_spans().count();
        self.insert_header(position, name, value.as_ref());
        self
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
}

impl Drop for Request {
    fn drop(&mut self) {
        buffer_pool::put(mem::take(&mut self.bytes));
    }
}
