//! The request line and headers. httparse checks their syntax; their meaning is checked here.
//!
//! Wherever two servers could disagree about where a request ends, the request is refused.

use std::mem::MaybeUninit;

use super::body::Body;
use super::request::{Request, push_field};
use super::response::{Persistence, ResponseFraming};
use super::{MAX_HEAD_BYTES, Malformed};
use crate::engine::Wire;
use crate::engine::net::buffer_pool;
use crate::text::url;

const MAX_HEADERS: usize = 128;
const MAX_TARGET_BYTES: usize = 16 << 10;

const LONG_TARGET: Malformed = Malformed(414, "the request target is longer than 16 KiB");
const LONG_HEAD: Malformed = Malformed(431, "the request's head has more than 32 KiB or 128 headers");

/// A request whose body is still to be read.
pub(super) struct Head {
    pub(super) request: Request,
    pub(super) body: Body,
    pub(super) expects_continue: bool,
}

/// Takes a head from the front of the input. `searched` is how much is known to hold no end of a head,
/// so that one which trickles in is not parsed again for each byte.
pub(super) fn decode(wire: &mut Wire, searched: &mut usize, max_body_bytes: usize) -> Result<Option<Head>, Malformed> {
    let input = &wire.input[..wire.input.len().min(MAX_HEAD_BYTES)];
    // One empty line may come first. httparse would skip any number.
    if matches!(input, [b'\n', ..] | [b'\r', b'\n', b'\r' | b'\n', ..]) {
        return Err(Malformed(400, "empty lines stand where a request should"));
    }
    let is_blank_line = |bytes: &[u8]| matches!(bytes, [b'\n', b'\r', b'\n'] | [_, b'\n', b'\n']);
    let may_be_whole = *searched == 0 || input[searched.saturating_sub(2)..].windows(3).any(is_blank_line);

    let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut []);
    let length = match may_be_whole.then(|| parsed.parse_with_uninit_headers(input, &mut headers)) {
        Some(Ok(httparse::Status::Complete(length))) => length,
        Some(Err(httparse::Error::TooManyHeaders)) => return Err(LONG_HEAD),
        Some(Err(_)) => return Err(Malformed(400, "the request line or a header is not valid HTTP/1.x")),
        _ if input.len() == MAX_HEAD_BYTES => {
            return Err(if input.contains(&b'\n') { LONG_HEAD } else { LONG_TARGET });
        }
        _ => {
            *searched = input.len();
            return Ok(None);
        }
    };
    if has_bare_line_feed(&input[..length]) {
        return Err(Malformed(400, "lines must end in CRLF"));
    }
    let head = interpret(&parsed, length, wire, max_body_bytes)?;
    (wire.input, *searched) = (&wire.input[length..], 0);
    Ok(Some(head))
}

fn has_bare_line_feed(head: &[u8]) -> bool {
    // No early exit, so that the compiler can vectorise the loop.
    let pairs = head.iter().zip(&head[1..]);
    pairs.fold(false, |found, (before, byte)| found | ((*byte == b'\n') & (*before != b'\r')))
}

fn interpret(parsed: &httparse::Request, length: usize, wire: &Wire, max_body_bytes: usize) -> Result<Head, Malformed> {
    let (method, is_1_0) = (parsed.method.unwrap_or_default(), parsed.version == Some(0));
    let (authority, path, query) = split_target(method, parsed.path.unwrap_or_default())?;
    let mut facts = Facts::default();
    parsed.headers.iter().try_for_each(|header| facts.note(header.name, header.value))?;
    if facts.hosts > 1 || (facts.hosts == 0 && !is_1_0) {
        return Err(Malformed(400, "a request needs exactly one Host header"));
    }
    let body = facts.body(is_1_0, max_body_bytes)?;

    // Room for up to twice what is here of the body. A declared length alone reserves nothing.
    let body_room = facts.length.unwrap_or(0).min(2 * (wire.input.len() - length));
    let mut bytes = buffer_pool::take(length + body_room + 2 * parsed.headers.len());
    let host = authority.into_iter().flat_map(|authority| ["host", authority]);
    [method, path, query].into_iter().chain(host).for_each(|field| push_field(&mut bytes, field.as_bytes()));
    for header in parsed.headers.iter() {
        push_field(&mut bytes, header.name.as_bytes());
        push_field(&mut bytes, header.value);
    }
    let persistence = match (facts.close, is_1_0, facts.keep_alive) {
        (true, ..) | (_, true, false) => Persistence::Close,
        (_, true, true) => Persistence::ConfirmKeepAlive,
        (_, false, _) => Persistence::Implied,
    };
    let framing = ResponseFraming { is_head: method == "HEAD", persistence };
    let request = Request { body_start: bytes.len(), bytes, received: wire.now, framing, route: None };
    Ok(Head { request, body, expects_continue: facts.expects_continue && !is_1_0 })
}

/// The authority of an absolute target, the path, and the query.
fn split_target<'a>(method: &str, target: &'a str) -> Result<(Option<&'a str>, &'a str, &'a str), Malformed> {
    const INVALID: Malformed = Malformed(400, "the request target is not a path or an http URL");
    if target.len() > MAX_TARGET_BYTES {
        return Err(LONG_TARGET);
    }
    let (mut path, query) = target.split_once(['?']).unwrap_or((target, ""));
    let mut authority = None;
    if !path.starts_with('/') && (method, target) != ("OPTIONS", "*") {
        let is_http = |scheme: &str| scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https");
        let (_, rest) = path.split_once("://").filter(|(scheme, _)| is_http(scheme)).ok_or(INVALID)?;
        let (host, rest) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
        url::split_host_port(host).filter(|(name, _)| !name.is_empty()).ok_or(INVALID)?;
        (authority, path) = (Some(host), rest);
    }
    let is_escape =
        |after: &str| after.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    if target.contains('#') || !query.split('%').skip(1).all(is_escape) || url::percent_decode(path).is_none() {
        return Err(Malformed(400, "the request target has a fragment or a bad percent escape"));
    }
    Ok((authority, path, query))
}

/// What the headers say about framing.
#[derive(Default)]
struct Facts {
    hosts: usize,
    length: Option<usize>,
    has_codings: bool,
    times_chunked: usize,
    ends_chunked: bool,
    has_unknown_coding: bool,
    close: bool,
    keep_alive: bool,
    expects_continue: bool,
}

impl Facts {
    fn note(&mut self, name: &str, value: &[u8]) -> Result<(), Malformed> {
        let is = |wanted: &str| name.eq_ignore_ascii_case(wanted);
        let tokens = || value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii).filter(|token| !token.is_empty());
        let has = |wanted: &[u8]| tokens().any(|token| token.eq_ignore_ascii_case(wanted));
        if is("host") {
            self.hosts += 1;
            str::from_utf8(value)
                .ok()
                .and_then(url::split_host_port)
                .ok_or(Malformed(400, "Host is not a host and port"))?;
        } else if is("content-length") {
            let length = parse_number(value, 10).filter(|length| self.length.is_none_or(|earlier| earlier == *length));
            self.length = Some(length.ok_or(Malformed(400, "Content-Length is not one whole number"))?);
        } else if is("transfer-encoding") {
            self.has_codings = true;
            for coding in tokens() {
                self.ends_chunked = coding.eq_ignore_ascii_case(b"chunked");
                self.times_chunked += usize::from(self.ends_chunked);
                self.has_unknown_coding |= !self.ends_chunked;
            }
        } else if is("connection") {
            self.close |= has(b"close");
            self.keep_alive |= has(b"keep-alive");
        } else if is("expect") {
            self.expects_continue |= has(b"100-continue");
        }
        Ok(())
    }

    fn body(&self, is_1_0: bool, max_bytes: usize) -> Result<Body, Malformed> {
        if !self.has_codings {
            Body::of_length(self.length.unwrap_or(0), max_bytes)
        } else if is_1_0 || self.length.is_some() {
            Err(Malformed(400, "Transfer-Encoding cannot be used with Content-Length or HTTP/1.0"))
        } else if !self.ends_chunked || self.times_chunked > 1 {
            Err(Malformed(400, "Transfer-Encoding must end in one `chunked`"))
        } else if self.has_unknown_coding {
            Err(Malformed(501, "the only Transfer-Encoding served is `chunked`"))
        } else {
            Ok(Body::chunked(max_bytes))
        }
    }
}

/// Digits only, and at least one: `str::parse` would also take a plus sign.
pub(super) fn parse_number(digits: &[u8], radix: u32) -> Option<usize> {
    digits.first()?;
    digits.iter().try_fold(0_usize, |sum, digit| {
        sum.checked_mul(radix as usize)?.checked_add(char::from(*digit).to_digit(radix)? as usize)
    })
}
