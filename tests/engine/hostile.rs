//! Corrupted bytes, given to the codecs directly.

use std::time::Instant;

use bidloop::engine::{Protocol, Step, Wire};
use bidloop::http::Router;
use bidloop::text::{time, url};

use crate::support::mutations;

const BODY_LIMIT: usize = 64;

const REQUESTS: [&str; 4] = [
    "GET /say/a%20b?q=1+2&r HTTP/1.1\r\nHost: [::1]:80\r\nAuthorization: Bearer x\r\n\r\nGET / HTTP/1.0\r\n\r\n",
    "POST http://a:1/echo HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\nConnection: keep-alive\r\n\r\nhello",
    "POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2;a=\"b\"\r\nhi\r\n3\r\nyou\r\n0\r\nA: b\r\n\r\n",
    "\r\nOPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n\r\n\r\nGET / HTTP/1.0\r\n\r\n",
];

/// The requests that `bytes` hold when they arrive `piece` at a time.
fn requests_in(router: &Router, bytes: &[u8], piece: usize) -> Vec<(String, Option<String>, Vec<u8>)> {
    let (mut session, mut found) = (router.open(([127, 0, 0, 1], 1).into()).unwrap(), Vec::new());
    let (mut taken, mut arrived) = (0, 0);
    while arrived < bytes.len() {
        arrived = bytes.len().min(arrived + piece);
        while taken < arrived {
            let mut wire = Wire {
                input: &bytes[taken..arrived],
                output: &mut Vec::new(),
                now: Instant::now(),
                draining: false,
                stopping: false,
            };
            let step = router.decode(&mut session, &mut wire);
            taken = arrived - wire.input.len();
            assert!(wire.input.len() <= 32 << 10 || !matches!(step, Step::Incomplete), "the codec waits for too much");
            match step {
                Step::Request(frame) => {
                    let request = frame.request;
                    assert!(request.body().len() <= BODY_LIMIT && request.bearer_token() != Some(b"\n"));
                    found.push((request.path().into(), request.query("q").map(String::from), request.body().into()));
                }
                Step::Close => return found,
                Step::Incomplete => break,
                Step::Advanced | Step::Handled => {}
            }
        }
    }
    found
}

#[test]
fn hostile_http_gives_the_same_requests_however_it_is_cut() {
    let router = Router::new(()).get("/say/{word}", |(), _| async { "" }).body_limit(BODY_LIMIT);
    assert_eq!(requests_in(&router, REQUESTS.concat().as_bytes(), 1).len(), 6);
    for (round, bytes) in mutations(&REQUESTS).enumerate() {
        let (whole, cut) = (requests_in(&router, &bytes, usize::MAX / 2), requests_in(&router, &bytes, 1 + round % 7));
        assert!(whole == cut, "round {round}");
    }
}

#[test]
fn hostile_urls_and_timestamps_are_refused_or_round_trip() {
    let samples = ["redis://a:p%40ss@[::1]:6379/0?x=1", "2027-01-01T09:30:00.25+01:00", "2028-02-29", "a%C3%A9%2f"];
    for bytes in mutations(&samples) {
        let text = String::from_utf8_lossy(&bytes);
        if let Ok(parsed) = url::Url::parse(&text) {
            assert!(url::split_host_port(parsed.hosts).is_none_or(|(host, _)| parsed.hosts.contains(host)));
        }
        let mut encoded = Vec::new();
        url::percent_encode(text.as_bytes(), &mut encoded);
        assert_eq!(url::percent_decode(str::from_utf8(&encoded).unwrap()), Some(text.clone()));
        assert!(url::percent_decode(&text).is_none_or(|decoded| decoded.len() <= text.len()));
        if let Some(ms) = time::parse_rfc3339(&text).or(time::parse_date(&text)).filter(|ms| (0..1 << 47).contains(ms))
        {
            assert_eq!(time::parse_rfc3339(&time::format_rfc3339(ms)), Some(ms));
        }
    }
}
