//! The request line and headers. httparse checks their syntax; their meaning is checked here.
//!
//! Wherever two servers could disagree about where a request ends, the request is refused.

use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::time::Instant;

use super::body::BodyReader;
use super::request::Request;
use super::response::Persistence;
use super::span::Span;
use super::syntax::{MAX_HEAD_BYTES, Malformed, parse_number};
use super::target::{LONG_TARGET, Target};
use crate::text::url;

const MAX_HEADERS: usize = 128;

const LONG_HEAD: Malformed = Malformed(431, "the request's head has more than 32 KiB or 128 headers");
const BAD_SYNTAX: Malformed = Malformed(400, "the request line or a header is not valid HTTP/1.x");

/// A request whose body is still to be read.
pub(super) struct Head {
    pub(super) request: Request,
    /// The client waits for `100 Continue` before it sends the body.
    pub(super) expects_continue: bool,
    body: BodyReader,
}

impl Head {
    /// Moves body bytes from the front of `input` into the request, and says whether the body is complete.
    pub(super) fn read_body(&mut self, input: &mut &[u8]) -> Result<bool, Malformed> {
        self.body.read(input, &mut self.request.bytes)
    }
}

/// Takes a head from the front of `input`. `Ok(None)` means that it is unfinished, and nothing was taken.
///
/// An earlier call found no end of a head in the first `searched` bytes, so one that trickles in is not parsed
/// again for each byte.
#[inline]
pub(super) fn decode(
    input: &mut &[u8],
    searched: usize,
    max_body_bytes: usize,
    peer: SocketAddr,
    now: Instant,
) -> Result<Option<Head>, Malformed> {
    let mut window = &input[..input.len().min(MAX_HEAD_BYTES)];
    // One empty line may come first. httparse would skip any number.
    if matches!(window, [b'\n', ..] | [b'\r', b'\n', b'\r' | b'\n', ..]) {
        return Err(Malformed(400, "empty lines stand where a request should"));
    }
    if searched > 0 && !has_empty_line(&window[searched.saturating_sub(2)..]) {
        return unfinished(window);
    }

    let downgraded;
    let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut spare_headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut []);
    let mut outcome = parsed.parse_with_uninit_headers(window, &mut headers);
    if outcome == Err(httparse::Error::Version) {
        downgraded = as_version_1_1(window)?;
        window = &downgraded;
        outcome = parsed.parse_with_uninit_headers(window, &mut spare_headers);
    }
    let length = match outcome {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) => return unfinished(window),
        Err(httparse::Error::TooManyHeaders) => return Err(LONG_HEAD),
        Err(_) => return Err(BAD_SYNTAX),
    };
    let text = &window[..length];
    if has_bare_line_feed(text, parsed.headers) {
        return Err(Malformed(400, "lines must end in CRLF"));
    }

    let method = parsed.method.unwrap_or_default();
    let target = Target::parse(method, parsed.path.unwrap_or_default())?;
    let framing = FramingHeaders::read(&parsed)?;
    let body = framing.body_reader(max_body_bytes)?;

    // A declared length alone reserves nothing: the room is at most twice what has arrived.
    let body_room = framing.content_length.unwrap_or(0).min(2 * (input.len() - length));
    // httparse may give a common method as a constant, and the request needs its place in the text.
    let method = &text.trim_ascii_start()[..method.len()];
    let mut request = Request::of_head(text, (method, &target, parsed.headers), body_room, peer, now);
    request.take_host_from(&target);
    request.framing.persistence = framing.persistence();
    *input = &input[length..];
    Ok(Some(Head { request, body, expects_continue: framing.expects_continue && !framing.is_version_1_0 }))
}

fn unfinished(window: &[u8]) -> Result<Option<Head>, Malformed> {
    if window.len() < MAX_HEAD_BYTES {
        Ok(None)
    } else if window.contains(&b'\n') {
        Err(LONG_HEAD)
    } else {
        Err(LONG_TARGET)
    }
}

fn has_empty_line(bytes: &[u8]) -> bool {
    bytes.windows(3).any(|three| matches!(three, [b'\n', b'\r', b'\n'] | [_, b'\n', b'\n']))
}

/// Every line ends just before a header's name, or else before the empty line.
fn has_bare_line_feed(head: &[u8], headers: &[httparse::Header]) -> bool {
    let follows_crlf =
        |header: &httparse::Header| Span::of(header.name.as_bytes(), head).before(head).ends_with(b"\r\n");
    !(head.ends_with(b"\r\n\r\n") && headers.iter().all(follows_crlf))
}

/// A later minor version is to be served as the latest that we know (RFC 9110, 2.5), but httparse refuses it.
#[cold]
fn as_version_1_1(window: &[u8]) -> Result<Vec<u8>, Malformed> {
    let from_version = window.splitn(3, |byte| *byte == b' ').nth(2).unwrap_or_default();
    match from_version.strip_prefix(b"HTTP/") {
        Some([b'1', b'.', b'2'..=b'9', ..]) => {
            let minor_digit = window.len() - from_version.len() + "HTTP/1.".len();
            let mut copy = window.to_vec();
            copy[minor_digit] = b'1';
            Ok(copy)
        }
        Some([b'0' | b'2'..=b'9', ..]) => Err(Malformed(505, "this server speaks HTTP/1.0 and HTTP/1.1")),
        _ => Err(BAD_SYNTAX),
    }
}

/// What a head says about where its body ends, and about the connection afterwards.
#[derive(Default)]
struct FramingHeaders {
    is_version_1_0: bool,
    hosts: usize,
    content_length: Option<usize>,
    has_transfer_encoding: bool,
    times_chunked: usize,
    ends_chunked: bool,
    has_unknown_coding: bool,
    asks_to_close: bool,
    asks_to_keep_alive: bool,
    expects_continue: bool,
}

impl FramingHeaders {
    fn read(parsed: &httparse::Request) -> Result<Self, Malformed> {
        let mut framing = Self { is_version_1_0: parsed.version == Some(0), ..Self::default() };
        for header in parsed.headers.iter() {
            framing.note(header.name, header.value)?;
        }
        if framing.hosts > 1 || (framing.hosts == 0 && !framing.is_version_1_0) {
            return Err(Malformed(400, "a request needs exactly one Host header"));
        }
        Ok(framing)
    }

    fn note(&mut self, name: &str, value: &[u8]) -> Result<(), Malformed> {
        if is_named(name, b"host") {
            self.hosts += 1;
            if url::find_host_and_port(value).is_none() {
                return Err(Malformed(400, "Host is not a host and port"));
            }
        } else if is_named(name, b"content-length") {
            let length = parse_number(value, 10);
            let contradicts = self.content_length.is_some() && self.content_length != length;
            if length.is_none() || contradicts {
                return Err(Malformed(400, "Content-Length is not one whole number"));
            }
            self.content_length = length;
        } else if is_named(name, b"transfer-encoding") {
            self.has_transfer_encoding = true;
            for coding in list_items(value) {
                self.ends_chunked = coding.eq_ignore_ascii_case(b"chunked");
                if self.ends_chunked {
                    self.times_chunked += 1;
                } else {
                    self.has_unknown_coding = true;
                }
            }
        } else if is_named(name, b"connection") {
            self.asks_to_close |= list_has(value, b"close");
            self.asks_to_keep_alive |= list_has(value, b"keep-alive");
        } else if is_named(name, b"expect") {
            self.expects_continue |= list_has(value, b"100-continue");
        }
        Ok(())
    }

    fn body_reader(&self, max_bytes: usize) -> Result<BodyReader, Malformed> {
        if !self.has_transfer_encoding {
            BodyReader::of_length(self.content_length.unwrap_or(0), max_bytes)
        } else if self.is_version_1_0 || self.content_length.is_some() {
            Err(Malformed(400, "Transfer-Encoding cannot be used with Content-Length or HTTP/1.0"))
        } else if !self.ends_chunked || self.times_chunked > 1 {
            Err(Malformed(400, "Transfer-Encoding must end in one `chunked`"))
        } else if self.has_unknown_coding {
            Err(Malformed(501, "the only Transfer-Encoding served is `chunked`"))
        } else {
            Ok(BodyReader::chunked(max_bytes))
        }
    }

    fn persistence(&self) -> Persistence {
        if self.asks_to_close {
            Persistence::Close
        } else if !self.is_version_1_0 {
            Persistence::Implied
        } else if self.asks_to_keep_alive {
            Persistence::ConfirmKeepAlive
        } else {
            Persistence::Close
        }
    }
}

/// Compares in any case, with a word of small letters and dashes. Of the bytes that a name may have, only a capital
/// becomes one of those by gaining the bit 0x20.
fn is_named<const N: usize>(name: &str, word: &[u8; N]) -> bool {
    <[u8; N]>::try_from(name.as_bytes()).is_ok_and(|name| name.map(|byte| byte | 0x20) == *word)
}

fn list_items(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

fn list_has(value: &[u8], wanted: &[u8]) -> bool {
    list_items(value).any(|item| item.eq_ignore_ascii_case(wanted))
}
