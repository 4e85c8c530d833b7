//! One client's connection: its socket, what is buffered, and what it is waiting for.
//!
//! Only its worker touches it. Bytes are read into the worker's buffer and decoded there, so a
//! connection owns memory only while a message is half here or a reply is half gone.

use std::io;
use std::mem;
use std::net::Shutdown;
use std::time::{Duration, Instant};

use mio::net::TcpStream;

use super::dispatch::{Answer, CompletionToken, Dispatcher, Framed, Framer};
use super::protocol::{Order, Refusal, Rules, Wire};
use crate::engine::net::buffer_pool;
use crate::engine::net::readiness::Readiness;

/// With this much unsent, nothing more is read or dispatched.
const MAX_OUTPUT: usize = 256 << 10;
/// Up to this much may wait for later replies.
const MAX_HELD_OUTPUT: usize = 16 << 10;
/// When memory is short, a message may still arrive up to this size, so that health checks and notices
/// outlast a flood of large ones.
const SMALL_MESSAGE: usize = 4 << 10;
/// After this many reads the other connections get their turn.
const READS_PER_TURN: usize = 4;
/// A codec that takes no bytes in this many steps in a row is stuck, and would hold the worker for ever.
const MAX_EMPTY_STEPS: u8 = 16;
/// How long input is discarded before closing. Closing on unread input would reset the last reply away.
const LINGERING_CLOSE: Duration = Duration::from_secs(2);
/// On shutdown, how long a quiet peer has to send the request that it may already have started on.
const STOPPING_GRACE: Duration = Duration::from_secs(1);

/// What a worker lends to the connection that it is serving.
pub(super) struct Turn {
    pub(super) now: Instant,
    pub(super) draining: bool,
    pub(super) stopping_since: Option<Instant>,
    pub(super) may_hold: bool,
    pub(super) read_buffer: Box<[u8]>,
    pub(super) dispatcher: Dispatcher,
}

/// What the worker should do with a connection next.
#[derive(PartialEq, Eq)]
pub(super) enum Next {
    Wait,
    /// It has more to read, and no event will say so again.
    ServeAgain,
    /// It is keeping replies back, so that those of the requests behind them can share their write.
    Hold,
    Drop,
}

/// What the connection's clock is timing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiting {
    FirstMessage,
    RestOfMessage,
    Answer,
    RoomToWrite,
    NextRequest,
    LingeringClose,
}

pub(super) struct Connection {
    socket: TcpStream,
    framer: Box<dyn Framer>,
    rules: Rules,
    /// The token for the next request.
    token: CompletionToken,
    in_flight: u32,
    /// Received and not decoded: `input[decoded..]`.
    input: Vec<u8>,
    decoded: usize,
    /// What the codec has taken of a message that is not yet whole.
    partial_bytes: usize,
    /// The steps that it has completed since it last took a byte.
    empty_steps: u8,
    /// Unsent: `output[sent..]`.
    output: Vec<u8>,
    sent: usize,
    /// Its share of the dispatcher's `held_bytes`.
    counted_bytes: usize,
    pub(super) readiness: Readiness,
    at_end_of_input: bool,
    /// No further request will be taken.
    closing: bool,
    /// The codec has had a message during which it could tell the peer to go elsewhere.
    warned: bool,
    waiting: Waiting,
    since: Instant,
}

impl Connection {
    pub(super) fn new(
        socket: TcpStream,
        framer: Box<dyn Framer>,
        rules: Rules,
        token: CompletionToken,
        now: Instant,
    ) -> Self {
        Self {
            socket,
            framer,
            rules,
            token,
            in_flight: 0,
            input: Vec::new(),
            decoded: 0,
            partial_bytes: 0,
            empty_steps: 0,
            output: Vec::new(),
            sent: 0,
            counted_bytes: 0,
            readiness: Readiness::FRESH,
            at_end_of_input: false,
            closing: false,
            warned: false,
            waiting: Waiting::FirstMessage,
            since: now,
        }
    }

    /// Queues a reply, unless it is for an earlier owner of the slot or for a request that was given up on.
    pub(super) fn accept(&mut self, Answer { token, reply, .. }: Answer) {
        let is_latest = self.in_flight > 0 && token.request.wrapping_add(1) == self.token.request;
        if token.generation != self.token.generation || (self.rules.order == Order::Request && !is_latest) {
            return;
        }
        self.in_flight -= 1;
        if self.output.is_empty() {
            self.output = reply;
        } else {
            self.output.extend(&reply);
            buffer_pool::put(reply);
        }
    }

    /// Writes, decodes and reads as far as it can, and restarts the clock if the wait has changed.
    pub(super) fn serve(&mut self, turn: &mut Turn) -> Next {
        let next = self.pump(turn).unwrap_or(Next::Drop);
        let bytes = if next == Next::Drop { 0 } else { self.input.len() + self.partial_bytes + self.output.len() };
        turn.dispatcher.held_bytes = turn.dispatcher.held_bytes + bytes - mem::replace(&mut self.counted_bytes, bytes);
        next
    }

    fn pump(&mut self, turn: &mut Turn) -> io::Result<Next> {
        let is_pipelining = turn.may_hold && self.is_pipelining();
        if !is_pipelining {
            self.flush(turn.now)?;
        }
        // Requests that were already running go on adding replies, however much is unsent.
        if self.rules.order != Order::Request && self.output.len() - self.sent > turn.dispatcher.max_bytes {
            return Ok(Next::Drop);
        }
        if self.closing && self.in_flight == 0 && self.output.is_empty() {
            return self.say_goodbye(turn);
        }
        self.decode_buffered(turn);
        for _ in 0..READS_PER_TURN {
            if self.readiness.readable && self.takes_requests() {
                self.read_and_decode(turn)?;
            }
        }
        let stalled = !self.takes_requests();
        let holds = is_pipelining && self.in_flight > 0;
        if !holds {
            self.flush(turn.now)?;
        }
        let waiting = match self.waiting {
            _ if holds => Waiting::Answer,
            _ if !self.output.is_empty() => Waiting::RoomToWrite,
            _ if self.in_flight > 0 => Waiting::Answer,
            _ if self.closing => return self.say_goodbye(turn),
            Waiting::FirstMessage => Waiting::FirstMessage,
            _ if self.partial_bytes + self.input.len() > 0 => Waiting::RestOfMessage,
            _ => Waiting::NextRequest,
        };
        if waiting != self.waiting {
            (self.waiting, self.since) = (waiting, turn.now);
        }
        Ok(match self.takes_requests() && (self.readiness.readable || stalled) {
            true => Next::ServeAgain,
            false if holds => Next::Hold,
            false => Next::Wait,
        })
    }

    /// Whether small replies are due, and further requests are waiting for their turn.
    fn is_pipelining(&self) -> bool {
        self.rules.order == Order::Request
            && !self.input.is_empty()
            && (1..MAX_HELD_OUTPUT).contains(&self.output.len())
            && self.waiting != Waiting::RoomToWrite
    }

    fn takes_requests(&self) -> bool {
        let max_in_flight = match self.rules.order {
            Order::Request => 1,
            Order::Completion { max_in_flight } => max_in_flight,
        };
        !self.closing && self.in_flight < max_in_flight && self.output.len() - self.sent < MAX_OUTPUT
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.readiness.read(&mut self.socket, buffer)?;
        if count == Some(0) {
            (self.at_end_of_input, self.closing) = (true, true);
        }
        Ok(count.unwrap_or(0))
    }

    fn read_and_decode(&mut self, turn: &mut Turn) -> io::Result<()> {
        let mut buffer = mem::take(&mut turn.read_buffer);
        let outcome = self.read(&mut buffer).map(|count| {
            if self.input.is_empty() {
                let used = self.decode(&buffer[..count], turn);
                self.input.extend(&buffer[used..count]);
            } else {
                self.input.drain(..mem::take(&mut self.decoded));
                self.input.extend(&buffer[..count]);
                self.decode_buffered(turn);
            }
        });
        // While a request runs, what is buffered behind it is no half message, and a refusal would pass for its reply.
        let unfinished = self.partial_bytes + self.input.len() - self.decoded;
        if turn.dispatcher.is_out_of_memory() && self.takes_requests() && unfinished > SMALL_MESSAGE {
            self.give_up_on_message(Refusal::Overloaded);
        }
        turn.read_buffer = buffer;
        outcome
    }

    fn decode_buffered(&mut self, turn: &mut Turn) {
        let input = mem::take(&mut self.input);
        self.decoded += self.decode(&input[self.decoded..], turn);
        if self.decoded < input.len() && !self.closing {
            self.input = input;
        } else {
            self.decoded = 0;
        }
    }

    /// Returns how many bytes the codec took.
    fn decode(&mut self, bytes: &[u8], turn: &mut Turn) -> usize {
        let mut rest = bytes;
        while !rest.is_empty() && self.takes_requests() {
            let (draining, stopping) = (turn.draining, turn.stopping_since.is_some());
            let mut wire = Wire { input: rest, output: &mut self.output, now: turn.now, draining, stopping };
            let framed = self.framer.advance(&mut wire, self.token, self.partial_bytes, &mut turn.dispatcher);
            self.partial_bytes += rest.len() - wire.input.len();
            if wire.input.len() < rest.len() {
                self.empty_steps = 0;
            }
            rest = wire.input;
            match framed {
                Framed::Incomplete => break,
                Framed::Advanced => {}
                Framed::Whole { dispatched, last } => {
                    self.in_flight += u32::from(dispatched);
                    self.token.request = self.token.request.wrapping_add(1);
                    (self.partial_bytes, self.closing, self.warned) = (0, last, turn.draining);
                }
            }
            self.empty_steps += 1;
            self.closing |= self.empty_steps > MAX_EMPTY_STEPS;
            (self.waiting, self.since) = (Waiting::RestOfMessage, turn.now);
        }
        bytes.len() - rest.len()
    }

    fn flush(&mut self, now: Instant) -> io::Result<()> {
        while let Some(count) = self.readiness.write(&mut self.socket, &self.output[self.sent..])? {
            self.sent += count;
            if self.waiting == Waiting::RoomToWrite {
                self.since = now;
            }
        }
        if self.sent == self.output.len() {
            buffer_pool::put(mem::take(&mut self.output));
            self.sent = 0;
        } else if self.sent > self.output.len() / 2 {
            self.output.drain(..mem::take(&mut self.sent));
        }
        Ok(())
    }

    fn give_up_on_message(&mut self, why: Refusal) {
        self.framer.refuse(why, &mut self.output);
        (self.input, self.decoded, self.closing) = (Vec::new(), 0, true);
    }

    fn say_goodbye(&mut self, turn: &mut Turn) -> io::Result<Next> {
        if self.waiting != Waiting::LingeringClose && !self.at_end_of_input {
            self.socket.shutdown(Shutdown::Write)?;
            (self.waiting, self.since) = (Waiting::LingeringClose, turn.now);
        }
        self.read(&mut turn.read_buffer)?;
        Ok(match (self.at_end_of_input, self.readiness.readable) {
            (true, _) => Next::Drop,
            (false, true) => Next::ServeAgain,
            (false, false) => Next::Wait,
        })
    }

    /// When the current wait runs out.
    pub(super) fn deadline(&self, stopping_since: Option<Instant>) -> Option<Instant> {
        let is_quiet = self.partial_bytes + self.input.len() == 0;
        let timeout = match (self.waiting, stopping_since) {
            (Waiting::FirstMessage | Waiting::NextRequest, Some(stop)) if is_quiet => {
                // A peer that was never warned takes a late reply as leave to send another request.
                return Some(if self.warned { self.since.min(stop) } else { self.since } + STOPPING_GRACE);
            }
            (Waiting::FirstMessage, _) => self.rules.first_message,
            (Waiting::RestOfMessage, _) => self.rules.arrival,
            (Waiting::Answer, _) if self.rules.order == Order::Request => self.rules.answer,
            (Waiting::Answer, _) => return None,
            (Waiting::RoomToWrite, _) => self.rules.write_stall,
            (Waiting::NextRequest, _) => self.rules.idle,
            (Waiting::LingeringClose, _) => LINGERING_CLOSE,
        };
        self.since.checked_add(timeout)
    }

    /// Call when the deadline has passed.
    pub(super) fn time_out(&mut self, turn: &mut Turn) -> Next {
        match self.waiting {
            Waiting::Answer => {
                self.framer.refuse(Refusal::SlowHandler, &mut self.output);
                self.in_flight = 0;
            }
            Waiting::FirstMessage | Waiting::RestOfMessage if self.partial_bytes + self.input.len() > 0 => {
                self.give_up_on_message(Refusal::SlowSender);
            }
            _ => {
                turn.dispatcher.held_bytes -= mem::take(&mut self.counted_bytes);
                return Next::Drop;
            }
        }
        self.serve(turn)
    }
}
