//! A complete request, in one allocation.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use super::response::ResponseFraming;
use crate::engine::net::buffer_pool;
use crate::text::url;

/// What a handler is asked.
pub struct Request {
    /// Method, path and query, then each header's name and value, all with a two-byte length; then the body.
    pub(super) bytes: Vec<u8>,
    pub(super) body_start: usize,
    pub(super) received: Instant,
    pub(super) framing: ResponseFraming,
    /// The index and the pattern of the route that matched.
    pub(super) route: Option<(usize, Arc<str>)>,
}

/// Appends one of the fields that precede the body. The head's limit keeps it under 64 KiB.
pub(super) fn push_field(bytes: &mut Vec<u8>, field: &[u8]) {
    bytes.extend((field.len() as u16).to_le_bytes());
    bytes.extend(field);
}

impl Request {
    fn fields(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..self.body_start];
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let field;
            (field, rest) = after.split_at(u16::from_le_bytes(*length).into());
            Some(field)
        })
    }

    fn text_field(&self, index: usize) -> &str {
        self.fields().nth(index).and_then(|field| str::from_utf8(field).ok()).unwrap_or_default()
    }

    /// Such as `GET`.
    pub fn method(&self) -> &str {
        self.text_field(0)
    }

    /// The path, still percent-encoded, without the query.
    pub fn path(&self) -> &str {
        self.text_field(1)
    }

    /// What follows the `?`, as it came.
    pub fn query_string(&self) -> &str {
        self.text_field(2)
    }

    /// The decoded path segment that `{name}` matched.
    ///
    /// # Panics
    /// If the route's pattern has no such parameter.
    pub fn param(&self, name: &str) -> Cow<'_, str> {
        let pattern = self.route.as_ref().map_or("", |(_, pattern)| pattern);
        let is_wanted =
            |(part, _): &(&str, &str)| part.strip_prefix('{').and_then(|part| part.strip_suffix('}')) == Some(name);
        match segments(pattern).zip(segments(self.path())).find(is_wanted) {
            Some((_, segment)) => url::percent_decode(segment).unwrap_or_default(),
            None => panic!("the route {pattern} has no parameter {{{name}}}"),
        }
    }

    /// The first value of a query parameter, decoded. `None` if it is absent, or does not decode to text.
    pub fn query(&self, name: &str) -> Option<Cow<'_, str>> {
        fn decode(text: &str) -> Option<Cow<'_, str>> {
            if !text.contains('+') {
                return url::percent_decode(text);
            }
            Some(url::percent_decode(&text.replace('+', " "))?.into_owned().into())
        }
        decode(url::query_pairs(self.query_string()).find(|(key, _)| decode(key).as_deref() == Some(name))?.1)
    }

    /// Every header, in order. Values need not be UTF-8.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut fields = self.fields().skip(3);
        std::iter::from_fn(move || fields.next().zip(fields.next()))
    }

    /// The first header of this name, in any case. An absolute request target overrides `Host`.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().find(|(found, _)| found.eq_ignore_ascii_case(name.as_bytes())).map(|(_, value)| value)
    }

    /// The token of an `Authorization: Bearer` header.
    pub fn bearer_token(&self) -> Option<&[u8]> {
        let (scheme, token) = self.header("authorization")?.split_at_checked("bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
    }

    /// The whole body, with any chunking removed.
    pub fn body(&self) -> &[u8] {
        &self.bytes[self.body_start..]
    }

    /// When the worker read the head. Deadlines count from here.
    pub fn received(&self) -> Instant {
        self.received
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        buffer_pool::put(std::mem::take(&mut self.bytes));
    }
}

/// Splits at slashes. For strings this short, a set of one is quicker than a search for a `char`.
pub(super) fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split(['/'])
}
