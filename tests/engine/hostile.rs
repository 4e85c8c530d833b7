//! Corrupted bytes, given to the codecs directly.

use std::time::Instant;

use bidloop::engine::{Protocol, Step, Wire};
use bidloop::http::Router;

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
            match step {
                Step::Request(frame) => {
                    let request = frame.request;
                    assert!(request.body().len() <= BODY_LIMIT);
                    let has_line_break = |bytes: &[u8]| bytes.contains(&b'\r') || bytes.contains(&b'\n');
                    assert!(!request.headers().any(|(name, value)| has_line_break(name) || has_line_break(value)));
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
fn the_codec_never_waits_for_a_line_that_has_no_end() {
    let chunked = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
    let starts =
        ["GET /".into(), "GET / HTTP/1.1\r\nA: ".into(), format!("{chunked}1;a="), format!("{chunked}0\r\nA: ")];
    let router = Router::new(());
    for start in starts {
        let bytes = start.clone() + &"a".repeat(33 << 10);
        let mut session = router.open(([127, 0, 0, 1], 1).into()).unwrap();
        let output = &mut Vec::new();
        let mut wire = Wire { input: bytes.as_bytes(), output, now: Instant::now(), draining: false, stopping: false };
        let mut step = Step::Advanced;
        while matches!(step, Step::Advanced) {
            step = router.decode(&mut session, &mut wire);
        }
        assert!(matches!(step, Step::Close), "{start:?}");
    }
}
