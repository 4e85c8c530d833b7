//! The binary, as an operator meets it.

#[path = "../support/mod.rs"]
mod support;

#[test]
fn it_is_healthy_and_stops_on_sigterm() {
    let mut server = support::Bidloop::start(&[], &[]);
    assert_eq!(support::http::get(server.public, "/healthz").text(), "ok\n");
    server.process.signal("TERM");
    assert!(server.process.wait().success());
}
