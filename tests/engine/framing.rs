//! Where requests begin and end, and what responses look like.

use std::net::Shutdown;

use bidloop::http::Router;

use crate::fixture::{Fixture, get};

const CHUNKED: &str = "POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";

fn post(headers: &str) -> String {
    format!("POST /echo HTTP/1.1\r\nHost: a\r\n{headers}\r\n\r\n")
}

/// Each request gets `status` and a closed connection, and the request behind it never runs.
#[track_caller]
fn assert_refused<R: AsRef<[u8]>>(status: u16, requests: impl IntoIterator<Item = R>) {
    let server = Fixture::start();
    for request in requests {
        let shown = String::from_utf8_lossy(&request.as_ref()[..request.as_ref().len().min(200)]).into_owned();
        let mut client = server.send([request.as_ref(), get("/count").as_bytes()].concat());
        let reply = client.read_reply().unwrap();
        assert_eq!((reply.status, reply.header("connection")), (status, Some("close")), "{shown:?}");
        assert!(client.is_closed(), "{shown:?}");
    }
    assert_eq!(server.gate.entered(), 0);
}

#[test]
fn two_ways_of_framing_one_body_are_refused() {
    let old = "POST /echo HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n".to_owned();
    assert_refused(400, [post("Content-Length: 5\r\nTransfer-Encoding: chunked"), old].map(|head| head + "0\r\n\r\n"));
}

#[test]
fn a_length_is_digits_and_does_not_contradict_itself() {
    let lengths = ["+5", "-1", "", "0x5", "5 5", "5, 6", "99999999999999999999999", "5\r\nContent-Length: 6"];
    assert_refused(400, lengths.map(|length| post(&format!("Content-Length: {length}"))));
    let server = Fixture::start();
    assert_eq!(server.send(post("Content-Length: 2\r\ncontent-length: 02") + "hi").read_reply().unwrap().text(), "hi");
}

#[test]
fn the_only_transfer_coding_is_one_chunked() {
    let with = |codings| post(&format!("Transfer-Encoding: {codings}")) + "0\r\n\r\n";
    assert_refused(
        400,
        ["gzip", "", "chunked, gzip", "chunked, chunked", "chunked\r\nTransfer-Encoding: chunked"].map(with),
    );
    assert_refused(501, ["gzip, chunked", "gzip\r\nTransfer-Encoding: chunked"].map(with));
    assert_eq!(Fixture::start().send(with("ChUnKeD")).read_reply().unwrap().status, 200);
}

#[test]
fn a_chunk_is_hex_digits_and_exact_line_ends() {
    let chunks = [
        "\r\n",
        "g\r\n",
        "+2\r\nhi\r\n",
        " 2\r\nhi\r\n",
        "2 \r\nhi\r\n",
        "2\nhi\r\n",
        "2\r\nhi\n",
        "2\r\nhix\r\n",
        "10000000000000002\r\nhi\r\n",
        "2;a\nb\r\nhi\r\n",
        "2;a=\0\r\nhi\r\n",
        "2;\r\nhi\r\n",
        "2;a=\"b\r\nhi\r\n",
        "0\r\nno colon\r\n\r\n",
    ];
    assert_refused(400, chunks.map(|chunk| format!("{CHUNKED}{chunk}0\r\n\r\n")));
}

#[test]
fn extensions_and_trailers_are_dropped_and_bounded() {
    let server = Fixture::start();
    let body = "2;a=b ; c=\"d\\\";\"\r\nhe\r\nA\r\nllo, world\r\n0\r\nSecret: 1\r\n\r\n";
    let mut client = server.send(format!("{CHUNKED}{body}{}{body}", CHUNKED.replace("/echo", "/header/secret")));
    assert_eq!(client.read_reply().unwrap().text(), "hello, world");
    assert_eq!(client.read_reply().unwrap().status, 404);

    let extension = format!("1;{}\r\nx\r\n", "e".repeat(1000));
    assert_refused(
        431,
        [extension.repeat(40), format!("0\r\n{}", "A: bcdefgh\r\n".repeat(4000))]
            .map(|body| CHUNKED.to_owned() + &body),
    );
    assert_refused(431, [format!("{CHUNKED}0\r\nA: {}\r\n\r\n", "b".repeat(8 << 10))]);
    assert_refused(413, [CHUNKED.to_owned() + &format!("80000\r\n{}\r\n", "x".repeat(0x80000)).repeat(2) + "1\r\n"]);
}

#[test]
fn there_is_exactly_one_valid_host() {
    let hosts = ["", "Host: a\r\nHost: a\r\n", "Host: a b\r\n", "Host: a:b\r\n", "Host: u@a\r\n", "Host: a/b\r\n"];
    assert_refused(400, hosts.map(|host| format!("GET /hello HTTP/1.1\r\n{host}\r\n")));
    assert_eq!(
        Fixture::start().send("GET /hello HTTP/1.1\r\nHost: [::1]:80\r\n\r\n").read_reply().unwrap().status,
        200
    );
}

#[test]
fn a_target_is_a_path_or_an_absolute_url() {
    assert_refused(
        400,
        ["hello", "*", "/hello#part", "/%zz", "/%ff", "/hello?a=%4", "ftp://a/hello", "http:///hello"].map(get),
    );
    let server = Fixture::start();
    let mut client = server.connect();
    assert_eq!(client.post("http://b:81/header/host", "").unwrap().text(), "b:81");
    assert_eq!(client.request("OPTIONS", "*", &[], "").unwrap().status, 204);
}

#[test]
fn a_request_that_is_built_keeps_its_parts_apart_in_whatever_order_they_are_added() {
    let request = bidloop::http::Request::new("PUT", "http://b:81?a=1&b=%ff&a=2");
    let request = request.with_header("Empty", "").with_body("body").with_header("Host", "c");
    assert_eq!((request.method(), request.path(), request.body()), ("PUT", "/", &b"body"[..]));
    assert_eq!((request.query("a").as_deref(), request.query("b")), (Some("1"), None));
    let headers = [("host", "b:81"), ("Empty", ""), ("Host", "c")];
    assert!(request.headers().eq(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes()))));
}

#[test]
fn a_header_may_be_empty() {
    let server = Fixture::start();
    for value in ["", "  "] {
        let response = server.connect().request("POST", "/header/x-empty", &[("x-empty", value)], "body").unwrap();
        assert_eq!((response.status, response.text()), (200, "".into()));
    }
}

#[test]
fn a_target_is_ascii_and_never_a_tunnel() {
    assert_refused(400, ["/say/é", "/query?q=é"].map(get));
    assert_refused(501, ["CONNECT a.example:443 HTTP/1.1\r\nHost: a.example:443\r\n\r\n"]);
}

#[test]
fn a_later_minor_version_is_served_and_another_major_one_is_named() {
    let server = Fixture::start();
    let mut client = server.send("POST /echo HTTP/1.2\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi");
    assert_eq!(client.read_reply().unwrap().text(), "hi");
    assert_eq!(client.get("/hello").unwrap().status, 200);
    assert_refused(505, ["GET /hello HTTP/2.0\r\nHost: a\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]);
    assert_refused(400, ["GET /hello HTTP/1.23\r\nHost: a\r\n\r\n", "GET /hello HTTP/1.2\r\n\r\n"]);
}

#[test]
fn a_leading_crlf_is_tolerated_and_bare_line_feeds_are_not() {
    assert_eq!(Fixture::start().send(format!("\r\n{}", get("/hello"))).read_reply().unwrap().status, 200);
    assert_refused(400, ["GET /hello HTTP/1.1\nHost: a\r\n\r\n", "GET /hello HTTP/1.1\r\nHost: a\r\n\n", "\n"]);
    assert_refused(400, ["\r\n".repeat(20_000)]);
}

#[test]
fn each_size_limit_has_its_status() {
    assert_refused(414, [17_000, 40_000].map(|length| get(&format!("/{}", "a".repeat(length)))));
    assert_refused(431, [post(&format!("A: {}", "b".repeat(33_000))), post(&vec!["A: b"; 130].join("\r\n"))]);
    assert_refused(413, [post("Content-Length: 1048577")]);

    let server = Fixture::start();
    assert_eq!(server.connect().get(&format!("/say/{}", "a".repeat(8000))).unwrap().body.len(), 8000);
    assert_eq!(server.connect().post("/echo", vec![7; 1 << 20]).unwrap().body, vec![7; 1 << 20]);
    assert_eq!(
        server.send(b"POST /header/a HTTP/1.1\r\nHost: a\r\nA: \xff\r\n\r\n").read_reply().unwrap().body,
        [0xff]
    );
}

#[test]
fn continue_comes_before_the_body_and_after_earlier_responses() {
    let server = Fixture::start();
    let mut client = server.send(get("/wait") + &post("Expect: 100-Continue\r\nContent-Length: 2"));
    server.gate.wait_for_entries(1);
    server.gate.open();
    assert_eq!(client.read_reply().unwrap().text(), "waited");
    let interim = client.read_head().unwrap();
    assert_eq!((interim.status, interim.header("content-length")), (100, None));
    client.send("hi").unwrap();
    assert_eq!(client.read_reply().unwrap().text(), "hi");

    assert_refused(413, [post("Expect: 100-continue\r\nContent-Length: 9999999")]);
    let mut old = server.send("POST /echo HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
    old.socket().shutdown(Shutdown::Write).unwrap();
    assert!(old.is_closed(), "HTTP/1.0 gets no 100");
}

#[test]
fn an_unwanted_body_is_never_taken_for_a_request() {
    let server = Fixture::start();
    let mut client = server.connect();
    assert_eq!(client.post("/missing", get("/count")).unwrap().status, 404);
    assert_eq!(client.request("GET", "/hello", &[], get("/count")).unwrap().text(), "hello");
    assert_eq!(client.get("/count").unwrap().text(), "0");
}

#[test]
fn head_204_and_304_have_no_body() {
    let server = Fixture::start();
    let mut client = server.connect();
    for (target, status) in [("/hello", 200), ("/missing", 404), ("/panic", 500)] {
        let length = client.get(target).unwrap().body.len().to_string();
        let head = client.request("HEAD", target, &[], "").unwrap();
        assert_eq!((head.status, head.header("content-length")), (status, Some(&*length)));
    }
    for status in [204, 304] {
        let reply = client.get(&format!("/status/{status}")).unwrap();
        assert_eq!((reply.status, reply.header("content-length")), (status, None));
    }
    client.send("HEAD /hello HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(client.read_head().unwrap().status, 400);
    assert!(client.is_closed());
}

#[test]
fn the_server_writes_the_headers_that_frame_a_response() {
    let server = Fixture::start();
    let mut client = server.connect();
    assert!(client.get("/missing").unwrap().header("date").unwrap().ends_with(" GMT"));
    let wrong_method = client.post("/hello", "").unwrap();
    assert_eq!((wrong_method.status, wrong_method.header("allow")), (405, Some("GET, HEAD")));
    assert_eq!(client.get("/set?name=x&value=y").unwrap().header("x"), Some("y"));
    for query in ["name=x&value=a%0d%0ab:c", "name=x&value=%00", "name=x%0a&value=y", "name=Content-Length&value=0"] {
        assert_eq!(client.get(&format!("/set?{query}")).unwrap().status, 500, "{query}");
    }
}

#[test]
fn a_connection_lasts_as_long_as_its_version_and_tokens_say() {
    let server = Fixture::start();
    for head in ["GET /hello HTTP/1.0\r\n", "GET /hello HTTP/1.1\r\nHost: a\r\nConnection: te, CLOSE\r\n"] {
        let mut client = server.send(format!("{head}\r\n{}", get("/count")));
        assert_eq!(client.read_reply().unwrap().header("connection"), Some("close"));
        assert!(client.is_closed());
    }
    let mut client = server.send("GET /hello HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n");
    assert_eq!(client.read_reply().unwrap().header("connection"), Some("keep-alive"));
    assert_eq!(client.get("/count").unwrap().text(), "0");
}

#[test]
fn pipelined_replies_keep_their_order_even_when_the_worker_writes_them() {
    let server = Fixture::start();
    let mut client = server.send(get("/wait") + &get("/count") + "nonsense\r\n\r\n");
    server.gate.wait_for_entries(1);
    assert_eq!(server.connect().get("/count").unwrap().text(), "1", "the second request has not run");
    server.gate.open();
    assert_eq!(client.read_reply().unwrap().text(), "waited");
    assert_eq!(client.read_reply().unwrap().text(), "2");
    assert_eq!(client.read_reply().unwrap().status, 400);
}

#[test]
fn paths_and_queries_are_decoded_once() {
    let server = Fixture::start();
    let mut client = server.connect();
    assert_eq!(client.get("/say/a%2Fb+%2541%C3%A9").unwrap().text(), "a/b+%41é");
    assert_eq!(client.get("/say/nothing").unwrap().text(), "", "a literal wins over a parameter");
    assert_eq!(client.get("/query?p=1&q=a+b%26%2B&q=second").unwrap().text(), "a b&+");
    assert_eq!([client.get("/say/").unwrap().status, client.get("/say/a/b").unwrap().status], [404, 404]);
}

#[test]
fn a_route_that_could_never_match_as_written_is_refused_at_the_start() {
    let add = |router: Router, pattern| router.get(pattern, |(), _| async { "" });
    for pattern in ["hello", "/{name}.json", "/file.{kind}", "/{}", "/{*rest}", "/a?b", "/a/{other}"] {
        let refused = std::panic::catch_unwind(|| drop(add(add(Router::new(()), "/a/{name}"), pattern)));
        assert!(refused.is_err(), "{pattern}");
    }
    let merged = std::panic::catch_unwind(|| drop(add(Router::new(()), "/a").merge(add(Router::new(()), "/a"))));
    assert!(merged.is_err());
}
