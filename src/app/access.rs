//! Who may reach the private port.
//!
//! On loopback the danger is a web page in the operator's own browser, which can send requests here
//! directly or by pointing its own host name at 127.0.0.1. Elsewhere a token is required.

use std::net::{IpAddr, SocketAddr};

use crate::http::{Request, Response};
use crate::text::url::split_host_port;

use super::{Options, Result, status};

/// The check that every request to the private port must pass.
pub fn private_guard(options: &Options, address: SocketAddr) -> Result<impl Fn(&Request) -> Option<Response> + use<>> {
    let token = options.text("private-token").map(str::to_owned);
    if token.is_none() && !is_loopback(address.ip()) {
        let cure = "set --private-token, or use 127.0.0.1";
        return Err(
            format!("--private {address} lets other machines pause campaigns and call functions; {cure}").into()
        );
    }
    if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err("--private-token travels in a header, so it takes printable ASCII and no spaces".into());
    }
    Ok(move |request: &Request| {
        let host = request.header("host").and_then(|host| str::from_utf8(host).ok()).unwrap_or("localhost");
        if is_from_another_site(request, host) {
            return Some(Response::text(403, "requests from other sites are refused"));
        }
        match &token {
            None if is_loopback_host(host) => None,
            None => {
                Some(Response::text(403, "without --private-token, the Host must be localhost or a loopback address"))
            }
            // The page itself holds no data, and asks for the token.
            Some(_) if status::is_part_of_page(request.path()) => None,
            Some(token) if request.bearer_token().is_some_and(|given| is_same_secret(given, token.as_bytes())) => None,
            Some(_) => {
                Some(Response::text(401, "send --private-token as a bearer token").header("www-authenticate", "Bearer"))
            }
        }
    })
}

fn is_from_another_site(request: &Request, host: &str) -> bool {
    let is_own = |origin: &[u8]| {
        let authority = origin.strip_prefix(b"http://").or(origin.strip_prefix(b"https://"));
        authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host.as_bytes()))
    };
    // Following a link to the status page shows the other site nothing.
    let is_visit = || request.path() == "/" && request.header("sec-fetch-dest") == Some(b"document");
    request.header("origin").is_some_and(|origin| !is_own(origin))
        || (!matches!(request.header("sec-fetch-site"), None | Some(b"same-origin" | b"none")) && !is_visit())
}

/// Whether `ip` can only mean this machine, as `::ffff:127.0.0.1` also does.
pub fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

/// Whether `host` or `host:port` can only mean this machine.
pub fn is_loopback_host(host: &str) -> bool {
    let Some((name, _)) = split_host_port(host) else { return false };
    // The usual address needs no parsing.
    name == "127.0.0.1" || name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
}

/// Compares in a time that does not tell how much of a guess was right.
pub fn is_same_secret(given: &[u8], secret: &[u8]) -> bool {
    given.len() == secret.len()
        && given.iter().zip(secret).fold(0, |difference, (a, b)| std::hint::black_box(difference | (a ^ b))) == 0
}
