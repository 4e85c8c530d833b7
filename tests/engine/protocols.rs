//! Protocols and handlers that misbehave, and what they cannot do to the worker.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bidloop::engine::{Config, Frame, Order, Priority, Protocol, Refusal, Rules, Server, Step, Wire};
use bidloop::http::Router;

use crate::fixture::config;
use crate::support::http::{self, Client};

/// Takes every 32 bytes for a ping, and notes the turn in which each came.
#[derive(Clone, Default)]
struct Pings {
    panics: bool,
    turns: Arc<Mutex<Vec<(Instant, usize)>>>,
}

impl Protocol for Pings {
    type Session = ();
    type Request = ();
    type Receipt = ();

    fn open(&self, _: SocketAddr) -> Option<()> {
        assert!(!self.panics, "on purpose");
        Some(())
    }

    fn decode(&self, (): &mut (), wire: &mut Wire) -> Step<(), ()> {
        let ping;
        (ping, wire.input) = wire.input.split_at(wire.input.len().min(32));
        let mut turns = self.turns.lock().unwrap();
        match turns.last_mut() {
            Some((turn, bytes)) if *turn == wire.now => *bytes += ping.len(),
            _ => turns.push((wire.now, ping.len())),
        }
        Step::Handled
    }

    async fn respond(&self, (): ()) -> Vec<u8> {
        unreachable!("pings need no handler")
    }

    fn refuse(&self, _: Option<()>, _: Refusal, _: &mut Vec<u8>) {}
}

/// Answers each byte with a MiB, many at once.
struct Amplifier;

impl Protocol for Amplifier {
    type Session = ();
    type Request = ();
    type Receipt = ();

    fn rules(&self) -> Rules {
        Rules { order: Order::Completion { max_in_flight: 64 }, write_stall: Duration::MAX, ..Rules::default() }
    }

    fn open(&self, _: SocketAddr) -> Option<()> {
        Some(())
    }

    fn decode(&self, (): &mut (), wire: &mut Wire) -> Step<(), ()> {
        wire.input = &wire.input[1..];
        Step::Request(Frame { request: (), receipt: (), priority: Priority::Normal, last: false })
    }

    async fn respond(&self, (): ()) -> Vec<u8> {
        // Spread over several turns, as replies that take work are.
        bidloop::engine::sleep(Duration::from_millis(fastrand::u64(..200))).await;
        vec![0; 1 << 20]
    }

    fn refuse(&self, _: Option<()>, _: Refusal, _: &mut Vec<u8>) {}
}

/// Never takes an `s` or an `r`, and panics in answering and in refusing anything else but a `.`.
struct Faulty;

impl Protocol for Faulty {
    type Session = ();
    type Request = u8;
    type Receipt = ();

    fn open(&self, _: SocketAddr) -> Option<()> {
        Some(())
    }

    fn decode(&self, (): &mut (), wire: &mut Wire) -> Step<u8, ()> {
        if wire.input[0] == b's' {
            return Step::Handled;
        }
        let request = wire.input[0];
        wire.input = &wire.input[usize::from(request != b'r')..];
        Step::Request(Frame { request, receipt: (), priority: Priority::Normal, last: request == b'.' })
    }

    async fn respond(&self, request: u8) -> Vec<u8> {
        assert_eq!(request, b'.', "on purpose");
        b"fine".into()
    }

    fn refuse(&self, _: Option<()>, _: Refusal, output: &mut Vec<u8>) {
        output.extend(b"half");
        panic!("on purpose");
    }
}

#[test]
fn a_codec_that_is_stuck_or_panics_in_refusing_costs_no_thread() {
    let mut server = Server::new(Config { threads: 1, ..config() });
    let address = server.listen("127.0.0.1:0", Faulty).unwrap();
    let _running = server.start().unwrap();
    let replies = ["s", "r", "p."].map(|requests| {
        let mut client = Client::connect(address).unwrap();
        client.send(requests).unwrap();
        std::io::read_to_string(client.socket()).unwrap()
    });
    assert_eq!(replies, ["", "", "fine"]);
}

#[test]
fn a_peer_that_reads_none_of_many_large_replies_is_dropped_when_memory_runs_out() {
    let mut server = Server::new(Config { buffer_bytes: 1 << 20, max_connections: 1, ..config() });
    let amplifier = server.listen("127.0.0.1:0", Amplifier).unwrap();
    let _running = server.start().unwrap();
    let mut deaf = Client::connect(amplifier).unwrap();
    deaf.send([0; 64]).unwrap();
    let mut next = Client::connect(amplifier).unwrap();
    next.send([0]).unwrap();
    assert!(!next.is_closed(), "the only place has come free, and the memory with it");
}

#[test]
fn two_floods_each_get_one_share_of_a_turn() {
    let (pings, mut server) = (Pings::default(), Server::new(config()));
    let address = server.listen("127.0.0.1:0", pings.clone()).unwrap();
    let _running = server.start().unwrap();
    let flood = || TcpStream::connect(address).unwrap().write_all(&vec![0; 64 << 20]).unwrap();
    std::thread::scope(|scope| _ = [scope.spawn(flood), scope.spawn(flood)]);
    let most = pings.turns.lock().unwrap().iter().map(|(_, bytes)| *bytes).max().unwrap();
    assert!(most <= 512 << 10, "{most} bytes were read in one turn");
}

#[test]
fn a_panic_in_opening_costs_that_connection() {
    let mut server = Server::new(config());
    let broken = server.listen("127.0.0.1:0", Pings { panics: true, ..Pings::default() }).unwrap();
    let sound = server.listen("127.0.0.1:0", Router::new(())).unwrap();
    let _running = server.start().unwrap();
    assert!(Client::connect(broken).unwrap().is_closed());
    assert_eq!(http::get(sound, "/").status, 404);
}

#[test]
fn a_handler_that_nothing_can_wake_gives_its_place_back() {
    let rules = Rules { answer: Duration::from_secs(10), ..Rules::default() };
    let router = Router::new(()).get("/never", |(), _| std::future::pending::<String>()).timeouts(rules);
    let mut server = Server::new(Config { queue: 1, ..config() });
    let address = server.listen("127.0.0.1:0", router).unwrap();
    let _running = server.start().unwrap();
    assert_eq!(["/never", "/"].map(|target| http::get(address, target).status), [504, 404]);
}

/// Echoes each byte. It panics in keeping a `k`, and whenever a session ends.
struct Careless;

struct PanicsWhenDropped;

impl Drop for PanicsWhenDropped {
    fn drop(&mut self) {
        panic!("on purpose");
    }
}

impl Protocol for Careless {
    type Session = PanicsWhenDropped;
    type Request = u8;
    type Receipt = ();

    fn open(&self, _: SocketAddr) -> Option<PanicsWhenDropped> {
        Some(PanicsWhenDropped)
    }

    fn decode(&self, _: &mut PanicsWhenDropped, wire: &mut Wire) -> Step<u8, ()> {
        let request = wire.input[0];
        wire.input = &wire.input[1..];
        Step::Request(Frame { request, receipt: (), priority: Priority::Normal, last: request == b'.' })
    }

    fn keep_until_answered(&self, request: &u8) -> Option<Arc<dyn Send + Sync>> {
        assert_ne!(*request, b'k', "on purpose");
        Some(Arc::new(PanicsWhenDropped))
    }

    async fn respond(&self, request: u8) -> Vec<u8> {
        vec![request]
    }

    fn refuse(&self, _: Option<()>, why: Refusal, output: &mut Vec<u8>) {
        output.extend(format!("{why:?}").bytes());
    }
}

#[test]
fn a_panic_in_keeping_or_in_dropping_costs_no_thread_and_no_place() {
    let mut server = Server::new(Config { threads: 1, queue: 1, max_connections: 1, ..config() });
    let address = server.listen("127.0.0.1:0", Careless).unwrap();
    let running = server.start().unwrap();
    for _ in 0..3 {
        let mut client = Client::connect(address).unwrap();
        client.send("ak.").unwrap();
        assert_eq!(std::io::read_to_string(client.socket()).unwrap(), "aPanicked.");
    }
    running.shutdown();
}
