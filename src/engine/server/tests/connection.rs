use std::cell::RefCell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::engine::net::Readiness;
use crate::engine::server::admission::Admission;
use crate::engine::server::completion::CompletionToken;
use crate::engine::server::connection::{Connection, LINGERING_CLOSE, Next, STOPPING_GRACE, Turn};
use crate::engine::server::dispatch::{Decoded, Framer, Port};
use crate::engine::server::stream::Stream;
use crate::engine::{Order, Refusal, Rules, Wire};

const SECOND: Duration = Duration::from_secs(1);
const MAX_BYTES: usize = 10_000;
const MULTIPLEXED: Order = Order::Completion { max_in_flight: 8 };

/// All that the test and the connection share.
#[derive(Default)]
struct World {
    unread: Vec<u8>,
    has_input_ended: bool,
    written: Vec<u8>,
    writes: usize,
    /// How many more bytes the peer will take. `None` is any number.
    room: Option<usize>,
    /// Whether the stream holds bytes that it cannot flush, as TLS may.
    cannot_flush: bool,
    is_output_closed: bool,
    dispatched: Vec<CompletionToken>,
}

/// The stream; and a codec for lines, in which a line that ends with `.` is the last.
#[derive(Clone, Default)]
struct Fake(Rc<RefCell<World>>);

impl Read for Fake {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut world = self.0.borrow_mut();
        if world.unread.is_empty() && !world.has_input_ended {
            return Err(ErrorKind::WouldBlock.into());
        }
        let count = world.unread.as_slice().read(buffer)?;
        world.unread.drain(..count);
        Ok(count)
    }
}

impl Write for Fake {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut world = self.0.borrow_mut();
        let count = bytes.len().min(world.room.unwrap_or(usize::MAX));
        if count == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        world.room = world.room.map(|room| room - count);
        world.written.extend(&bytes[..count]);
        world.writes += 1;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.0.borrow().cannot_flush { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
    }
}

impl Stream for Fake {
    fn close_output(&mut self) -> io::Result<()> {
        self.0.borrow_mut().is_output_closed = true;
        Ok(())
    }
}

impl Framer for Fake {
    fn decode(&mut self, wire: &mut Wire, token: CompletionToken, _: usize) -> Decoded {
        let Some(end) = wire.input.iter().position(|byte| *byte == b'\n') else { return Decoded::Nothing };
        let is_last = wire.input[..end].ends_with(b".");
        wire.input = &wire.input[end + 1..];
        self.0.borrow_mut().dispatched.push(token);
        Decoded::Message { is_dispatched: true, is_last }
    }

    fn refuse(&mut self, why: Refusal, output: &mut Vec<u8>) {
        output.extend(format!("{why:?}").bytes());
    }
}

struct FakePort(Rules, Admission);

impl Port for FakePort {
    fn open(self: Rc<Self>, _: SocketAddr) -> Option<Box<dyn Framer>> {
        None
    }

    fn rules(&self) -> &Rules {
        &self.0
    }

    fn admission(&self) -> &Admission {
        &self.1
    }
}

/// Plays the worker, the peer and the clock.
struct Rig {
    connection: Connection<Fake>,
    world: Rc<RefCell<World>>,
    port: Rc<FakePort>,
    turn: Turn,
}

impl Rig {
    fn new(order: Order) -> Self {
        let rules = Rules {
            order,
            first_message: 100 * SECOND,
            arrival: 10 * SECOND,
            answer: 20 * SECOND,
            write_stall: 30 * SECOND,
            idle: 200 * SECOND,
        };
        let port = Rc::new(FakePort(rules, Admission::new(1, MAX_BYTES)));
        let fake = Fake::default();
        let token = CompletionToken { slot: 0, generation: 7, request: 0 };
        let turn = Turn { now: Instant::now(), is_draining: false, stopping_since: None, may_hold_replies: true };
        let connection = Connection::new(fake.clone(), port.clone(), Box::new(fake.clone()), token, turn.now);
        Self { connection, world: fake.0, port, turn }
    }

    fn serve(&mut self) -> Next {
        self.connection.readiness = Readiness::FRESH;
        self.connection.readiness.readable = true;
        let mut next = Next::ServeAgain;
        while next == Next::ServeAgain {
            next = self.connection.serve(&self.turn, &mut [0; 4096]);
        }
        next
    }

    fn send(&mut self, text: &str) -> Next {
        self.world.borrow_mut().unread.extend(text.bytes());
        self.serve()
    }

    fn reply(&mut self, request: usize, text: &str) -> Next {
        let token = self.world.borrow().dispatched[request];
        self.connection.complete(token, text.into(), self.turn.now);
        self.serve()
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.connection.deadline(self.turn.stopping_since)? - self.turn.now)
    }

    fn time_out(&mut self) -> Next {
        self.turn.now += self.time_left().expect("a deadline");
        self.connection.time_out(self.turn.now);
        self.serve()
    }

    fn written(&self) -> String {
        String::from_utf8(self.world.borrow().written.clone()).unwrap()
    }
}

#[test]
fn a_client_that_never_speaks_is_dropped_without_a_word() {
    let mut rig = Rig::new(Order::Request);
    assert_eq!(rig.time_left(), Some(100 * SECOND));
    assert_eq!(rig.time_out(), Next::Drop);
    assert_eq!(rig.written(), "");
}

#[test]
fn a_half_sent_first_message_has_no_longer_than_any_other() {
    let mut rig = Rig::new(MULTIPLEXED);
    rig.send("half");
    assert_eq!(rig.time_left(), Some(10 * SECOND));

    let mut late = Rig::new(MULTIPLEXED);
    late.turn.now += 95 * SECOND;
    late.send("half");
    assert_eq!(late.time_left(), Some(5 * SECOND), "nor does its first byte extend the time since the opening");
}

#[test]
fn a_trickle_does_not_renew_a_deadline_and_ends_in_a_lingering_close() {
    let mut rig = Rig::new(Order::Request);
    rig.send("first\n");
    rig.reply(0, "");
    rig.send("a");
    rig.turn.now += 9 * SECOND;
    rig.send("b");
    assert_eq!(rig.time_left(), Some(SECOND));

    assert_eq!(rig.time_out(), Next::Wait);
    assert_eq!(rig.written(), "SlowSender");
    assert!(rig.world.borrow().is_output_closed);
    assert_eq!(rig.send("c\n"), Next::Wait);
    assert_eq!(rig.world.borrow().dispatched.len(), 1, "what comes now is discarded");
    assert_eq!(rig.time_left(), Some(LINGERING_CLOSE));
    assert_eq!(rig.time_out(), Next::Drop);
}

#[test]
fn a_half_sent_message_is_timed_while_other_requests_run() {
    let mut rig = Rig::new(MULTIPLEXED);
    rig.send("slow\n");
    assert_eq!(rig.time_left(), None);
    rig.send("half");
    assert_eq!(rig.time_left(), Some(10 * SECOND));
    rig.time_out();
    assert!(!rig.world.borrow().is_output_closed, "a reply is still owed");
    rig.reply(0, " done");
    assert_eq!(rig.written(), "SlowSender done");
    assert!(rig.world.borrow().is_output_closed);
}

#[test]
fn idleness_counts_from_the_last_reply() {
    for order in [Order::Request, MULTIPLEXED] {
        let mut rig = Rig::new(order);
        rig.send("a\n");
        rig.turn.now += 15 * SECOND;
        rig.reply(0, "A");
        assert_eq!(rig.time_left(), Some(200 * SECOND));
        assert_eq!(rig.time_out(), Next::Drop);
    }
}

#[test]
fn a_reply_that_was_given_up_on_does_not_pass_for_the_next() {
    let mut rig = Rig::new(Order::Request);
    rig.send("slow\n");
    assert_eq!(rig.time_left(), Some(20 * SECOND));
    rig.time_out();
    rig.send("next\n");
    rig.reply(0, " late");
    rig.reply(1, " timely");
    assert_eq!(rig.written(), "SlowHandler timely");
}

#[test]
fn a_reply_for_an_earlier_owner_of_the_slot_is_dropped() {
    let mut rig = Rig::new(MULTIPLEXED);
    rig.send("mine\n");
    let earlier = CompletionToken { generation: 6, ..rig.world.borrow().dispatched[0] };
    rig.connection.complete(earlier, "theirs".into(), rig.turn.now);
    rig.reply(0, "mine");
    assert_eq!(rig.written(), "mine");
}

#[test]
fn a_slow_reader_has_a_new_deadline_only_when_it_takes_bytes() {
    let mut rig = Rig::new(Order::Request);
    rig.world.borrow_mut().room = Some(1);
    rig.send("a\n");
    rig.reply(0, "long");
    rig.turn.now += 10 * SECOND;
    rig.serve();
    assert_eq!(rig.time_left(), Some(20 * SECOND));
    rig.world.borrow_mut().room = Some(1);
    rig.serve();
    assert_eq!(rig.time_left(), Some(30 * SECOND));
    assert_eq!(rig.time_out(), Next::Drop);
    assert_eq!(rig.written(), "lo");
}

#[test]
fn a_connection_does_not_close_on_bytes_that_its_stream_still_holds() {
    let mut rig = Rig::new(Order::Request);
    rig.send("last.\n");
    rig.world.borrow_mut().cannot_flush = true;
    rig.reply(0, "bye");
    assert!(!rig.world.borrow().is_output_closed);
    assert_eq!(rig.time_left(), Some(30 * SECOND));
    rig.world.borrow_mut().cannot_flush = false;
    rig.serve();
    assert!(rig.world.borrow().is_output_closed);
}

#[test]
fn a_client_that_has_ended_its_input_gets_its_replies_and_needs_no_lingering() {
    let mut rig = Rig::new(MULTIPLEXED);
    rig.world.borrow_mut().has_input_ended = true;
    rig.send("a\nb\nhalf");
    rig.serve();
    assert_eq!(rig.reply(1, "B"), Next::Wait);
    assert_eq!(rig.reply(0, "A"), Next::Drop);
    assert_eq!(rig.written(), "BA");
}

#[test]
fn pipelined_replies_share_a_write_until_the_worker_releases_them() {
    let mut rig = Rig::new(Order::Request);
    rig.send("a\nb\nc\nd\n");
    assert_eq!(rig.reply(0, "A"), Next::ReleaseReplies);
    assert_eq!(rig.reply(1, "B"), Next::ReleaseReplies);
    assert_eq!(rig.written(), "");
    rig.turn.may_hold_replies = false;
    assert_eq!(rig.serve(), Next::Wait);
    assert_eq!(rig.written(), "AB");
    assert_eq!(rig.world.borrow().writes, 1);
}

#[test]
fn a_message_that_passes_the_ports_memory_is_refused_and_the_memory_comes_back() {
    let mut rig = Rig::new(Order::Request);
    rig.send(&"x".repeat(MAX_BYTES + 1));
    assert!(rig.port.1.is_out_of_memory());
    rig.send("x");
    assert_eq!(rig.written(), "Overloaded");
    assert!(!rig.port.1.is_out_of_memory());
}

#[test]
fn stopping_gives_a_quiet_client_a_short_grace() {
    let mut rig = Rig::new(Order::Request);
    rig.send("a\n");
    rig.turn.is_draining = true;
    rig.turn.stopping_since = Some(rig.turn.now);
    rig.turn.now += 5 * SECOND;
    rig.reply(0, "A");
    assert_eq!(rig.time_left(), Some(STOPPING_GRACE), "it was never warned, and may send another request");
    rig.send("b\n");
    rig.reply(1, "B");
    assert_eq!(rig.time_left(), Some(Duration::ZERO), "it has been warned now");
}
