//! Half-closes, slow peers, reused slots and crowds.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::process::Command;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use bidloop::engine::{Config, Rules, Server};
use bidloop::http::{Router, blocking};

use crate::examples::start_example;
use crate::fixture::{Fixture, config, get, router};
use crate::support::http::Client;
use crate::support::{Process, example, free_port, wait_until};

const SOON: Duration = Duration::from_millis(200);

#[test]
fn a_half_closed_client_gets_all_that_it_is_owed() {
    let server = Fixture::start();
    let mut client =
        server.send(get("/wait") + &get("/hello") + "GET /count HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf");
    client.socket().shutdown(Shutdown::Write).unwrap();
    server.gate.wait_for_entries(1);
    server.gate.open();
    assert_eq!([client.read_reply().unwrap().text(), client.read_reply().unwrap().text()], ["waited", "hello"]);
    assert!(client.is_closed());
    assert_eq!(server.gate.entered(), 1, "the request whose body was cut short did not run");
}

#[test]
fn a_refusal_reaches_a_client_that_is_still_sending() {
    let server = Fixture::start();
    assert_eq!(server.connect().post("/echo", vec![0; 8 << 20]).unwrap().status, 413);
}

#[test]
fn requests_that_were_buffered_are_served_with_no_further_event() {
    let server = Fixture::start();
    let mut client = server.connect();
    let mut writer = client.socket().try_clone().unwrap();
    let requests = String::from_iter((0..5000).map(|number| get(&format!("/say/{number}"))));
    let sending = std::thread::spawn(move || writer.write_all(requests.as_bytes()).unwrap());
    (0..5000).for_each(|number| assert_eq!(client.read_reply().unwrap().text(), number.to_string()));
    sending.join().unwrap();
}

#[test]
fn a_late_response_never_reaches_the_next_client_in_the_same_slot() {
    // With room for one connection, the newcomer is accepted only into the slot that the first has left.
    let server = Fixture::with(Config { max_connections: 1, ..config() }, Rules { answer: SOON, ..Rules::default() });
    let mut departed = server.send(get("/wait"));
    assert_eq!(departed.read_reply().unwrap().status, 504);
    drop(departed);
    // Its first request has the same number as the one that is still running.
    let mut newcomer = server.send(get("/block"));
    server.gate.wait_for_entries(2);
    server.gate.open();
    assert_ne!(newcomer.read_reply().unwrap().text(), "waited");
    assert_eq!(newcomer.get("/hello").unwrap().text(), "hello");
}

#[test]
fn an_answer_that_was_given_up_on_is_not_taken_for_the_next() {
    let server = Fixture::with(config(), Rules { answer: Duration::from_secs(1), ..Rules::default() });
    let mut client = server.connect();
    assert_eq!(client.get("/wait").unwrap().status, 504);
    client.send(get("/block")).unwrap();
    server.gate.wait_for_entries(2);
    server.gate.open();
    assert_ne!(client.read_reply().unwrap().text(), "waited");
    assert_eq!(client.get("/hello").unwrap().text(), "hello");
}

#[test]
fn a_crowd_waits_in_the_backlog_until_descriptors_come_free() {
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 64; exec \"$0\" \"$1\""]).arg(example("echo").get_program());
    let (process, address) = start_example(limited);
    let mut crowd = Vec::from_iter((0..100).map(|_| Client::connect(address).unwrap()));
    wait_until("accepting to pause", || process.log().contains("accept_paused"));
    assert!(process.open_files() < 50, "descriptors are kept for Redis and the journal");
    // No new connection arrives, so only the boss's timer can let the rest in.
    for mut client in crowd.drain(..) {
        assert_eq!(client.post("/echo", "in").unwrap().text(), "in");
    }
}

#[test]
fn accepting_resumes_after_descriptors_really_ran_out() {
    let (process, address) = start_example(example("echo"));
    let mut first = Client::connect(address).unwrap();
    assert_eq!(first.post("/echo", "in").unwrap().text(), "in");
    let set_limit = |soft: &str| {
        let status =
            Command::new("prlimit").args([format!("--pid={}", process.id()), format!("--nofile={soft}:")]).status();
        assert!(status.unwrap().success());
    };
    set_limit("3");
    let mut second = Client::connect(address).unwrap();
    wait_until("accept to fail", || process.log().contains("Too many open files"));
    assert_eq!(first.post("/echo", "still").unwrap().text(), "still");
    set_limit("256");
    assert_eq!(second.post("/echo", "in").unwrap().text(), "in");
}

#[test]
fn a_burst_larger_than_the_usual_backlog_is_kept() {
    let mut server = Server::new(config());
    let address = server.listen("127.0.0.1:0", router(&Default::default())).unwrap();
    // Nothing accepts yet, so beyond the backlog a connection could not be made.
    let burst =
        Vec::from_iter((0..400).map(|_| TcpStream::connect_timeout(&address, Duration::from_secs(10)).unwrap()));
    let _running = server.start().unwrap();
    for mut socket in burst {
        socket.write_all(get("/hello").as_bytes()).unwrap();
        socket.read_exact(&mut [0; 12]).unwrap();
    }
}

#[test]
fn a_trickle_does_not_renew_a_deadline() {
    let server = Fixture::with(config(), Rules { first_message: SOON * 5, arrival: SOON, ..Rules::default() });
    assert!(server.connect().is_closed(), "a silent client is dropped");
    for start in ["GET /hello HTTP/1.1\r\nA: ", "POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n"] {
        let mut client = server.send(start);
        client.socket().set_nonblocking(true).unwrap();
        wait_until("the server to give up", || client.send("a").is_err() || client.socket().peek(&mut [0]).is_ok());
        assert_eq!(client.read_reply().unwrap().status, 408);
    }
}

#[test]
fn an_idle_connection_outlasts_the_arrival_deadline_and_then_closes() {
    let patient = Fixture::with(config(), Rules { first_message: SOON * 5, arrival: SOON, ..Rules::default() });
    let mut idle = patient.connect();
    idle.get("/hello").unwrap();
    assert!(patient.connect().is_closed(), "more than both deadlines has passed");
    assert_eq!(idle.get("/hello").unwrap().status, 200);

    let hasty = Fixture::with(config(), Rules { idle: SOON, ..Rules::default() });
    let mut idle = hasty.connect();
    idle.get("/hello").unwrap();
    assert!(idle.is_closed());
}

#[test]
fn a_client_that_never_reads_is_paused_and_then_dropped() {
    let server =
        Fixture::with(Config { max_connections: 1, ..config() }, Rules { write_stall: SOON, ..Rules::default() });
    let _deaf = server.send(get("/large").repeat(200));
    assert_eq!(server.connect().get("/hello").unwrap().status, 200, "the only place has come free");
    assert!((1..50).contains(&server.gate.entered()), "{} MiB were produced", server.gate.entered());
}

#[test]
fn idle_connections_cost_little_memory() {
    let (process, address) = start_example(example("echo"));
    // Starting a server lifts this process's limit on open files.
    drop(Fixture::start());
    let connect = || {
        let mut client = Client::connect(address).unwrap();
        assert_eq!(client.post("/echo", [0; 2000]).unwrap().status, 200);
        client
    };
    let (_first, before) = (connect(), process.resident_kib());
    let crowd = Vec::from_iter((0..3000).map(|_| connect()));
    assert!(process.resident_kib() < before + crowd.len() as u64, "more than 1 KiB each");
}

#[test]
fn an_empty_line_after_a_body_is_not_the_start_of_a_request() {
    let request = "POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi\r\n";
    let server = Fixture::with(config(), Rules { arrival: SOON, idle: SOON * 2, ..Rules::default() });
    let mut client = server.send(request);
    assert_eq!(client.read_reply().unwrap().text(), "hi");
    assert!(client.is_closed(), "it is idle, so it gets no 408");

    let mut endless = server.send(format!("{request}{}", "\r\n".repeat(3)));
    assert_eq!([endless.read_reply().unwrap().status, endless.read_reply().unwrap().status], [200, 400]);
    server.running.as_ref().unwrap().drain();
    assert_eq!(server.send(request).read_reply().unwrap().header("connection"), Some("close"));
}

#[test]
fn a_crowd_at_one_address_does_not_take_every_place_that_comes_free() {
    let mut server = Server::new(Config { max_connections: 1, ..config() });
    let [crowded, other] = [(); 2].map(|()| server.listen("127.0.0.1:0", router(&Default::default())).unwrap());
    let _running = server.start().unwrap();
    let call = |address| {
        let mut client = Client::connect(address).unwrap();
        client.send("GET /hello HTTP/1.0\r\n\r\n").unwrap();
        client.socket().shutdown(Shutdown::Write).unwrap();
        client
    };
    let holder = Client::connect(crowded).unwrap();
    let (crowd, mut operator) = (Vec::from_iter((0..200).map(|_| call(crowded))), call(other));
    drop(holder);
    assert_eq!(operator.read_reply().unwrap().status, 200);
    let last = crowd.last().unwrap().socket();
    last.set_nonblocking(true).unwrap();
    assert!(last.peek(&mut [0]).is_err(), "the whole crowd was served first");
}

#[test]
fn a_reply_leaves_while_the_request_pipelined_behind_it_still_runs() {
    let server = Fixture::start();
    let mut client = server.send([get("/hello"), get("/wait"), get("/hello")].concat());
    assert_eq!(client.read_reply().unwrap().text(), "hello");
    server.gate.open();
    assert_eq!([(); 2].map(|()| client.read_reply().unwrap().text()), ["waited", "hello"]);
}

/// The test's own binary plays a server with 48 workers, whose 120 blocking handlers each hold three files.
#[test]
fn a_crowd_leaves_descriptors_for_every_worker_and_every_blocking_handler() {
    const PORT: &str = "BIDLOOP_TEST_PORT";
    const HANDLERS: usize = 120;
    if let Ok(port) = std::env::var(PORT) {
        let open_files = |all_have_opened: Arc<Barrier>, _| {
            let files = [(); 3].map(|()| std::fs::File::open("/dev/null"));
            all_have_opened.wait();
            files.iter().flatten().count().to_string()
        };
        let routes = Router::new(Arc::new(Barrier::new(HANDLERS))).get("/", blocking(open_files));
        let mut server = Server::new(Config { workers: 48, blocking_threads: HANDLERS, ..config() });
        server.listen(format!("127.0.0.1:{port}"), routes).unwrap();
        return server.run().unwrap();
    }
    // Starting a server lifts this process's limit on open files.
    drop(Fixture::start());
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "ulimit -n 1024; exec \"$0\" a_crowd_leaves_descriptors"])
        .arg(std::env::current_exe().unwrap());
    limited.env(PORT, address.port().to_string());
    let process = Process::start(limited);
    wait_until("it to listen", || TcpStream::connect(address).is_ok());
    let mut crowd = Vec::from_iter((0..1000).map(|_| Client::connect(address).unwrap()));
    wait_until("accepting to pause", || process.log().contains("accept_paused"));
    for client in &mut crowd[..HANDLERS] {
        client.send(get("/")).unwrap();
    }
    for client in &mut crowd[..HANDLERS] {
        assert_eq!(client.read_reply().unwrap().text(), "3");
    }
}
