//! Stopping without failing a request.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread::JoinHandle;
use std::time::Duration;

use bidloop::engine::{Config, Rules};
use bidloop::http::Router;

use crate::examples::start_example;
use crate::fixture::{Fixture, config, get};
use crate::support::http::Client;
use crate::support::{Process, example, free_port, wait_until};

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

/// The test's own binary plays the program.
#[test]
fn a_signal_stops_every_server_of_a_process_and_then_has_its_usual_effect_again() {
    const PORTS: &str = "BIDLOOP_TEST_PORTS";
    if let Ok(ports) = std::env::var(PORTS) {
        std::thread::scope(|scope| {
            for port in ports.split(',') {
                scope.spawn(move || bidloop::serve(format!("127.0.0.1:{port}"), Router::new(())).unwrap());
            }
        });
        std::io::stderr().write_all(b"both have stopped").unwrap();
        loop {
            std::thread::park();
        }
    }
    let ports = [free_port(), free_port()];
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    this_test.arg("a_signal_stops_every_server").env(PORTS, format!("{},{}", ports[0], ports[1]));
    let mut process = Process::start(this_test);
    for port in ports {
        let address = SocketAddr::from(([127, 0, 0, 1], port));
        wait_until("it to serve", || Client::connect(address).is_ok_and(|mut client| client.get("/").is_ok()));
    }
    process.signal("TERM");
    wait_until("both servers to stop", || process.log().contains("both have stopped"));
    process.signal("TERM");
    assert_eq!(process.wait().signal(), Some(libc::SIGTERM));
}
