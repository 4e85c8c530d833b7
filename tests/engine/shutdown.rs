//! Stopping without failing a request.

use std::net::TcpStream;
use std::thread::JoinHandle;
use std::time::Duration;

use bidloop::engine::{Config, Rules};

use crate::examples::start_example;
use crate::fixture::{Fixture, config, get};
use crate::support::http::Client;
use crate::support::{example, wait_until};

fn stop_with_a_busy_client_and_an_idle_one() -> (Fixture, Client, Client, JoinHandle<()>) {
    let mut server = Fixture::start();
    let (busy, mut idle) = (server.send(get("/wait")), server.connect());
    idle.get("/hello").unwrap();
    server.gate.wait_for_entries(1);
    let running = server.running.take();
    (server, busy, idle, std::thread::spawn(|| running.unwrap().shutdown()))
}

#[test]
fn stopping_refuses_new_connections_and_finishes_what_is_in_flight() {
    let (server, mut busy, mut idle, stopping) = stop_with_a_busy_client_and_an_idle_one();
    wait_until("the listener to close", || TcpStream::connect(server.address).is_err());
    assert!(idle.is_closed());
    assert!(!stopping.is_finished());
    server.gate.open();
    assert_eq!(busy.read_reply().unwrap().text(), "waited");
    stopping.join().unwrap();
}

#[test]
fn while_draining_a_connection_is_closed_between_requests() {
    let server = Fixture::start();
    let mut client = server.connect();
    assert_eq!(client.get("/hello").unwrap().header("connection"), None);
    server.running.as_ref().unwrap().drain();
    let last = client.get("/hello").unwrap();
    assert_eq!((last.status, last.header("connection")), (200, Some("close")));
    assert!(client.is_closed());
    assert_eq!(server.connect().get("/hello").unwrap().status, 200);
}

#[test]
fn a_handler_that_never_ends_cannot_prevent_stopping() {
    let mut server = Fixture::with(Config { stop_timeout: Duration::from_millis(50), ..config() }, Rules::default());
    let mut stuck = server.send(get("/hog"));
    server.gate.wait_for_entries(1);
    server.running.take().unwrap().shutdown();
    assert!(stuck.is_closed());
}

#[test]
fn a_signal_lets_requests_finish_and_exits_with_success() {
    for signal in ["TERM", "INT"] {
        let (mut process, address) = start_example(example("echo"));
        let mut client = Client::connect(address).unwrap();
        assert_eq!(client.post("/echo", "up").unwrap().text(), "up");
        client.send("POST /echo/after/200 HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nlate").unwrap();
        process.signal(signal);
        assert_eq!(client.read_reply().unwrap().text(), "late");
        drop(client);
        assert!(process.wait().success());
    }
}

#[test]
fn a_client_whose_answer_took_long_is_told_before_its_connection_closes() {
    let (server, mut busy, mut idle, stopping) = stop_with_a_busy_client_and_an_idle_one();
    assert!(idle.is_closed());
    // Stopping began before the close, so after this its grace is certainly over.
    std::thread::sleep(Duration::from_secs(1));
    server.gate.open();
    assert_eq!(busy.read_reply().unwrap().header("connection"), None);
    assert_eq!(busy.get("/hello").unwrap().header("connection"), Some("close"));
    drop(busy);
    stopping.join().unwrap();
}

#[test]
fn signals_have_their_usual_effect_again_once_nobody_waits_for_them() {
    let caught = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status
            .lines()
            .find(|line| line.starts_with("SigCgt"))
            .map(|mask| u64::from_str_radix(&mask[8..], 16).unwrap() & 0xffff)
    };
    let (before, signals) = (caught(), bidloop::sys::Signals::catch().unwrap());
    assert_ne!(caught(), before);
    drop(signals);
    assert_eq!(caught(), before);
}
