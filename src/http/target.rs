//! The request target: what stands between the method and the version.

use super::syntax::Malformed;
use crate::text::url;

const MAX_TARGET_BYTES: usize = 16 << 10;

pub(super) const LONG_TARGET: Malformed = Malformed(414, "the request target is longer than 16 KiB");
const NOT_A_TARGET: Malformed = Malformed(400, "the request target is not a path or an http URL");

/// A target in its parts. Each is a slice of its text, and still percent-encoded.
pub(super) struct Target<'a> {
    /// The host and port, if the target is a whole URL.
    pub(super) authority: Option<&'a str>,
    pub(super) path: &'a str,
    pub(super) query: &'a str,
}

impl<'a> Target<'a> {
    #[inline]
    pub(super) fn parse(method: &str, text: &'a str) -> Result<Self, Malformed> {
        if text.len() > MAX_TARGET_BYTES {
            return Err(LONG_TARGET);
        }
        if method == "CONNECT" {
            return Err(Malformed(501, "this server is not a proxy, so it does not serve CONNECT"));
        }
        // No early exit, so that the compiler can vectorise the search of a long query.
        let needs_check = text.bytes().fold(false, |found, byte| found | matches!(byte, b'%' | b'#' | 0x80..));
        let has_escapes = needs_check && check_characters(text.as_bytes())?;

        let (before_query, query) = match text.bytes().position(|byte| byte == b'?') {
            Some(mark) => (&text[..mark], &text[mark + 1..]),
            None => text.split_at(text.len()),
        };
        let mut target = Self { authority: None, path: before_query, query };
        let asks_about_server = method == "OPTIONS" && text == "*";
        if !before_query.starts_with('/') && !asks_about_server {
            let (authority, path) = split_url(before_query).ok_or(NOT_A_TARGET)?;
            target.authority = Some(authority);
            target.path = path;
        }
        if has_escapes && url::percent_decode(target.path).is_none() {
            return Err(Malformed(400, "the request's path does not decode to UTF-8"));
        }
        Ok(target)
    }
}

/// Says whether there is a percent escape. httparse has already refused spaces and control characters.
fn check_characters(text: &[u8]) -> Result<bool, Malformed> {
    let mut has_escapes = false;
    for (at, byte) in text.iter().enumerate() {
        match byte {
            b'%' => {
                let digits = text.get(at + 1..at + 3);
                // Browsers send a placeholder such as `%%PRICE%%` as it stands, and the rest of that query still counts.
                let is_doubled = text[at..].starts_with(b"%%") || text[..at].ends_with(b"%");
                if !is_doubled && !digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)) {
                    return Err(Malformed(400, "the request target has a bad percent escape"));
                }
                has_escapes = true;
            }
            b'#' => return Err(Malformed(400, "the request target has a fragment")),
            0x80.. => return Err(Malformed(400, "the request target is not ASCII; percent-encode it")),
            _ => {}
        }
    }
    Ok(has_escapes)
}

/// The authority and the path of an `http` or `https` URL.
#[cold]
fn split_url(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once("://")?;
    if !scheme.eq_ignore_ascii_case("http") && !scheme.eq_ignore_ascii_case("https") {
        return None;
    }
    let (authority, path) = match rest.find('/') {
        Some(slash) => rest.split_at(slash),
        // The path is `/`, which the text has after its scheme.
        None => (rest, &text[scheme.len() + 1..][..1]),
    };
    let (host, _port) = url::split_host_port(authority)?;
    if host.is_empty() { None } else { Some((authority, path)) }
}
