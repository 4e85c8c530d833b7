//! Stopping, and restarting behind a load balancer.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{io, thread};

use tempfile::TempDir;

use crate::support::http::{self, Client};
use crate::support::postgres::Postgres;
use crate::support::{Bidloop, Process, Redis, wait_for, wait_until};
use crate::{CAMPAIGNS, REQUEST, output_of, serve};

#[test]
fn sigterm_and_sigint_stop_it_cleanly() {
    for signal in ["TERM", "INT"] {
        let mut server = Bidloop::start(&[], &[]);
        server.process.signal(signal);
        assert!(server.process.wait().success());
    }
}

/// A server that is stuck in its start, reading the campaign file from a pipe, and the other end of that pipe.
fn start_slowly(folder: &Path) -> (Process, File) {
    let file = folder.join("campaigns.json");
    output_of(Command::new("mkfifo").arg(&file));
    let server = Process::start(serve(folder));
    // Opening returns once the server has opened its end.
    (server, File::create(file).unwrap())
}

#[test]
fn sighup_during_the_start_becomes_a_reload_once_it_is_up() {
    let folder = TempDir::new().unwrap();
    let (mut server, mut pipe) = start_slowly(folder.path());
    server.signal("HUP");
    fs::remove_file(folder.path().join("campaigns.json")).unwrap();
    fs::write(folder.path().join("campaigns.json"), CAMPAIGNS).unwrap();
    pipe.write_all(br#"{"campaigns": []}"#).unwrap();
    drop(pipe);
    wait_until("the campaigns that came with the signal", || {
        assert!(!server.has_exited());
        server.log().contains("trouble_over: no_campaigns")
    });
}

#[test]
fn sigterm_during_the_start_ends_it_at_once_and_leaves_a_folder_that_serves() {
    let folder = TempDir::new().unwrap();
    let (mut server, _pipe) = start_slowly(folder.path());
    server.signal("TERM");
    assert!(server.wait().success());
    fs::remove_file(folder.path().join("campaigns.json")).unwrap();
    let mut next = Process::start(serve(folder.path()));
    wait_until("the next start", || {
        assert!(!next.has_exited());
        next.log().contains("Try: curl")
    });
}

#[test]
fn readyz_fails_as_soon_as_draining_begins_while_requests_are_still_served() {
    let server = Bidloop::start(&[("campaigns.json", CAMPAIGNS)], &["--drain-delay", "3600"]);
    server.wait_until_ready();
    let mut client = Client::connect(server.public).unwrap();
    server.process.signal("TERM");
    // Closing a keep-alive connection is the first that a client can see of draining.
    wait_until("a reply that ends the connection", || {
        client.get("/healthz").unwrap().header("connection") == Some("close")
    });
    assert!(client.is_closed());
    let readiness = http::get(server.public, "/readyz");
    assert_eq!(readiness.status, 503);
    crate::assert_says(&readiness.text(), &["not ready\ndraining: "]);
    assert_eq!(http::get(server.public, "/healthz").status, 200);
}

#[test]
fn a_rolling_restart_fails_no_request() {
    let redis = Redis::start();
    let postgres = Postgres::start();
    let flags = ["--redis", &redis.url(), "--database", &postgres.url(), "--drain-delay", "2"];
    let mut servers = [(); 2].map(|()| Bidloop::start(&[("campaigns.json", CAMPAIGNS)], &flags));
    servers.iter().for_each(Bidloop::wait_until_ready);
    let balancer = balance(servers.each_ref().map(|server| server.public));
    let (answered, connections, done) = (AtomicUsize::new(0), AtomicUsize::new(0), AtomicBool::new(false));
    const CLIENTS: usize = 4;

    // It never retries, and reconnects only when a reply tells it to.
    let client = || {
        let mut connection = None;
        while !done.load(Relaxed) {
            let open = connection.get_or_insert_with(|| {
                connections.fetch_add(1, Relaxed);
                Client::connect(balancer).unwrap()
            });
            let reply = open.post("/bid", REQUEST).expect("an answer");
            assert!(matches!(reply.status, 200 | 204), "{}: {}", reply.status, reply.text());
            connection.take_if(|_| reply.header("connection") == Some("close"));
            answered.fetch_add(1, Relaxed);
        }
    };
    let let_traffic_flow = || {
        let goal = answered.load(Relaxed) + 200;
        wait_until("more answers", || answered.load(Relaxed) >= goal);
    };
    thread::scope(|scope| {
        (0..CLIENTS).for_each(|_| drop(scope.spawn(client)));
        let rolled = scope.spawn(|| {
            for server in &mut servers {
                let_traffic_flow();
                server.process.signal("TERM");
                assert!(server.process.wait().success());
                server.restart();
                server.wait_until_ready();
            }
            let_traffic_flow();
        });
        let outcome = rolled.join();
        done.store(true, Relaxed);
        outcome.unwrap();
    });
    assert!(connections.into_inner() >= 2 * CLIENTS, "every client must have been moved for this to prove anything");
}

/// A TCP balancer: it gives each new connection to the next backend that is ready, and knows nothing of requests.
fn balance(backends: [SocketAddr; 2]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let is_ready = |backend: &SocketAddr| {
        Client::connect(*backend).and_then(|mut client| client.get("/readyz")).is_ok_and(|reply| reply.status == 200)
    };
    thread::spawn(move || {
        let mut turns = backends.into_iter().cycle();
        for client in listener.incoming().map(Result::unwrap) {
            let backend = TcpStream::connect(wait_for("a ready backend", || turns.next().filter(is_ready))).unwrap();
            relay(client.try_clone().unwrap(), backend.try_clone().unwrap());
            relay(backend, client);
        }
    });
    address
}

fn relay(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        drop(io::copy(&mut from, &mut to));
        drop(to.shutdown(Shutdown::Write));
    });
}
