//! Percent-encoding, query strings, and the URLs that name servers.

use std::borrow::Cow;
use std::net::Ipv6Addr;
use std::ops::Range;

/// Decodes each `%XX` once. `None` for a broken escape, or a result that is not UTF-8.
pub fn percent_decode(text: &str) -> Option<Cow<'_, str>> {
    if !text.contains('%') {
        return Some(Cow::Borrowed(text));
    }
    let mut pieces = text.as_bytes().split(|byte| *byte == b'%');
    let mut bytes = pieces.next()?.to_vec();
    for piece in pieces {
        let digit = |at: usize| char::from(*piece.get(at)?).to_digit(16);
        bytes.push((digit(0)? * 16 + digit(1)?) as u8);
        bytes.extend(&piece[2..]);
    }
    String::from_utf8(bytes).ok().map(Cow::Owned)
}

/// Decodes a query's name or value, in which `+` also stands for a space.
pub(crate) fn form_decode(text: &str) -> Option<Cow<'_, str>> {
    if !text.contains('+') {
        return percent_decode(text);
    }
    let with_spaces = text.replace('+', " ");
    Some(Cow::Owned(percent_decode(&with_spaces)?.into_owned()))
}

/// Appends `bytes`, escaping all but letters, digits and `-._~`.
#[cfg(feature = "bidder")]
pub fn percent_encode(bytes: &[u8], output: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    for &byte in bytes {
        if is_unreserved(byte) {
            output.push(byte);
        } else {
            output.extend([b'%', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]);
        }
    }
}

/// The names and values of a query string, still encoded.
pub fn query_pairs(query: &str) -> impl Iterator<Item = (&str, &str)> {
    query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

/// Splits `host`, `host:port` or `[v6]:port`. The host comes without brackets, and may be empty.
pub fn split_host_port(text: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = find_host_and_port(text.as_bytes())?;
    Some((&text[host], port))
}

/// Like [`split_host_port`], for bytes that need not be text. It gives the host's place.
#[inline]
pub(crate) fn find_host_and_port(text: &[u8]) -> Option<(Range<usize>, Option<u16>)> {
    let (host, rest) = if text.starts_with(b"[") {
        let bracket = text.iter().position(|byte| *byte == b']')?;
        str::from_utf8(&text[1..bracket]).ok()?.parse::<Ipv6Addr>().ok()?;
        (1..bracket, &text[bracket + 1..])
    } else {
        let length = text.iter().take_while(|byte| is_unreserved(**byte)).count();
        (0..length, &text[length..])
    };
    match rest {
        [] | [b':'] => Some((host, None)),
        [b':', digits @ ..] => Some((host, Some(parse_port(digits)?))),
        _ => None,
    }
}

fn parse_port(digits: &[u8]) -> Option<u16> {
    let mut port = 0;
    for &digit in digits {
        port = u16::try_from(u32::from(port) * 10 + char::from(digit).to_digit(10)?).ok()?;
    }
    Some(port)
}

/// Whether `byte` means only itself anywhere in a URL: letters, digits and `-._~`.
pub(crate) fn is_unreserved(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte: u8 = 0;
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b'~');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// `scheme://user:password@hosts/path?query`. It has no `Debug`, to keep the password out of logs.
pub struct Url<'a> {
    /// As written.
    pub scheme: &'a str,
    /// Decoded; empty if absent.
    pub user: String,
    /// Decoded. A `+` stays a plus.
    pub password: Option<String>,
    /// For [`split_host_port`]. Some schemes allow several, with commas between.
    pub hosts: &'a str,
    /// Decoded, with its leading slash; empty if absent.
    pub path: String,
    /// For [`query_pairs`].
    pub query: &'a str,
}

impl<'a> Url<'a> {
    /// The error never quotes the text, which may hold a password.
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.trim().split_once("://").ok_or("it does not start with a scheme and ://")?;
        // Splitting at the last @ lets a password hold / ? # and @ unescaped.
        let (login, rest) = rest.rsplit_once('@').filter(|_| !rest.starts_with('/')).unwrap_or(("", rest));
        // But after `/path?name=` it may as well stand in an option, and a guess could send a secret to the wrong host.
        if ['/', '?', '='].into_iter().try_fold(login, |rest, mark| Some(rest.split_once(mark)?.1)).is_some() {
            return Err("its login is unclear; write %40 for an @ in an option, and %3F for a ? in a password");
        }
        let (user, password) = login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let decode =
            |part| percent_decode(part).map(Cow::into_owned).ok_or("it has a % that is not an escape; write %25");
        Ok(Self {
            scheme,
            user: decode(user)?,
            password: password.map(decode).transpose()?,
            hosts,
            path: decode(path)?,
            query,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_split_off_first_and_decoded_once() {
        let url = Url::parse("redis://ann:p@s#/+=%2540@[::1]:7000/2?a=b").unwrap();
        assert_eq!((&*url.user, url.password.as_deref()), ("ann", Some("p@s#/+=%40")));
        assert_eq!((split_host_port(url.hosts), &*url.path, url.query), (Some(("::1", Some(7000))), "/2", "a=b"));
    }

    #[test]
    fn broken_escapes_and_ports_are_refused() {
        assert_eq!(["%", "%4", "%+1", "%zz", "%ff"].map(percent_decode), [None, None, None, None, None]);
        assert_eq!(["a:+1", "a:65536", "a b", "[a]", "a:1:2"].map(split_host_port), [None; 5]);
    }
}
