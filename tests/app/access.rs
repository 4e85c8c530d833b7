//! Who gets into the private port.

use crate::assert_says;
use crate::start_up::refusal_of;
use crate::support::Bidloop;
use crate::support::http::{self, Client};

const TOKEN: &str = "open-sesame-0123456789";
const GUARDED: [(&str, &str); 2] = [("GET", "/metrics"), ("POST", "/system/timestamp.json")];

fn status(server: &Bidloop, (method, path): (&str, &str), headers: &[(&str, &str)]) -> u16 {
    let body = if method == "POST" { "[]" } else { "" };
    Client::connect(server.private).unwrap().request(method, path, headers, body).unwrap().status
}

#[test]
fn a_private_port_beyond_loopback_needs_a_token() {
    assert_says(&refusal_of(&["--private", "0.0.0.0:0"]), &["--private 0.0.0.0", "set --private-token"]);
}

#[test]
fn a_token_that_no_client_could_send_is_refused_without_being_shown() {
    for token in ["two words", "sésame"] {
        let said = refusal_of(&["--private-token", token]);
        assert!(said.contains("--private-token") && !said.contains(token), "{said}");
    }
}

#[test]
fn without_a_token_only_loopback_names_are_served() {
    let server = Bidloop::start(&[], &[]);
    for target in GUARDED.into_iter().chain([("GET", "/")]) {
        for host in ["localhost", "LOCALHOST:8081", "127.0.0.1:8081", "[::1]:8081"] {
            assert_eq!(status(&server, target, &[("host", host)]), 200, "{host}");
        }
        for host in ["rebound.example:8081", "localhost.example", "127.0.0.1.example"] {
            assert_eq!(status(&server, target, &[("host", host)]), 403, "{host}");
        }
    }
}

#[test]
fn another_sites_page_is_refused() {
    let server = Bidloop::start(&[], &[]);
    let host = ("host", "localhost:8081");
    for target in GUARDED {
        for origin in ["https://other.example", "http://localhost:3000", "null"] {
            assert_eq!(status(&server, target, &[host, ("origin", origin)]), 403, "{origin}");
        }
        for site in ["cross-site", "same-site"] {
            let headers = [host, ("sec-fetch-site", site), ("sec-fetch-dest", "document")];
            assert_eq!(status(&server, target, &headers), 403, "{site}");
        }
        let own = [host, ("origin", "http://localhost:8081"), ("sec-fetch-site", "same-origin")];
        assert_eq!(status(&server, target, &own), 200);
    }
}

#[test]
fn another_site_may_link_to_the_status_page_but_not_frame_it() {
    let server = Bidloop::start(&[], &[]);
    let fetch_as = |use_| status(&server, ("GET", "/"), &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", use_)]);
    assert_eq!((fetch_as("document"), fetch_as("iframe")), (200, 403));
}

#[test]
fn with_a_token_everything_but_the_empty_page_needs_it() {
    let server = Bidloop::start(&[], &["--private-token", TOKEN]);
    for target in GUARDED {
        assert_eq!(status(&server, target, &[]), 401);
        for wrong in [format!("Bearer {}", &TOKEN[1..]), format!("Bearer {TOKEN}x"), format!("Basic {TOKEN}")] {
            assert_eq!(status(&server, target, &[("authorization", &wrong)]), 401, "{wrong}");
        }
        let right = format!("Bearer {TOKEN}");
        assert_eq!(status(&server, target, &[("authorization", &right), ("host", "bidder.example")]), 200);
    }
    assert_eq!(http::get(server.private, "/metrics").header("www-authenticate"), Some("Bearer"));
    assert_eq!(status(&server, ("GET", "/"), &[]), 200);
    assert_eq!(status(&server, ("GET", "/status/files/../../metrics"), &[]), 401);
}

#[test]
fn functions_that_change_things_take_post_only() {
    let server = Bidloop::start(&[], &[]);
    for function in
        ["campaigns/pause", "campaigns/resume", "campaigns/reload", "users/put", "users/forget", "log/write"]
    {
        assert_eq!(status(&server, ("GET", &format!("/{function}.json")), &[]), 405, "{function}");
    }
}

#[test]
fn the_public_port_offers_nothing_private() {
    let server = Bidloop::start(&[], &[]);
    for path in ["/", "/metrics", "/system/timestamp.json", "/campaigns/list.json"] {
        assert_eq!(http::get(server.public, path).status, 404, "{path}");
    }
}
