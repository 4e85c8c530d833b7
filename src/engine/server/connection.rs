//! One client's connection: its stream, what is buffered, and the state machine that says what it may do next.
//!
//! Only its worker touches it. It never reads a clock and never waits: the worker brings the time, and asks for the
//! next deadline. Bytes are read into the worker's buffer and decoded there, so a connection owns memory only
//! while a message is half here or a reply is half gone.
//!
//! ```text
//! Opened ──► ReceivingFirst          Receiving
//!                  │                  ▲     │
//!                  │    half a message│     │the rest of it
//!                  │                  │     ▼
//!                  └────────────────►  Ready ──── no room ────► Paused
//!                   a whole message          ◄─── room again ───
//!
//! from any of those ──► Closing ──► Lingering ──► Closed
//!    (a last request, a refusal, or the end of the input)
//! ```

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::completion::CompletionToken;
use super::dispatch::{Decoded, Framer, Port};
use super::protocol::{Order, Wire};
use super::stream::Stream;
use crate::engine::net::{Buffer, Readiness};
use crate::engine::runtime::{Refusal, earliest};
use crate::telemetry::log;

/// With this much unsent, nothing more is read or dispatched.
const MAX_OUTPUT_BYTES: usize = 256 << 10;
/// Up to this much may wait for the replies of pipelined requests.
const MAX_HELD_BYTES: usize = 16 << 10;
/// When memory is short, a message may still arrive up to this size, so that health checks and notices
/// outlast a flood of large ones.
const SMALL_MESSAGE_BYTES: usize = 4 << 10;
/// After this many reads the other connections get their turn.
const READS_PER_TURN: usize = 4;
/// A codec that takes no bytes in this many steps in a row is stuck, and would hold the worker for ever.
const MAX_EMPTY_STEPS: u8 = 16;
/// How long input is discarded before closing. Closing on unread input would reset the last reply away.
pub(super) const LINGERING_CLOSE: Duration = Duration::from_secs(2);
/// On shutdown, how long a quiet peer has to send the request that it may already have started on.
pub(super) const STOPPING_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// No byte has come yet.
    Opened,
    /// The first message has begun. The time since the opening still counts.
    ReceivingFirst {
        opened_at: Instant,
    },
    /// Between messages.
    Ready,
    /// A later message, or a later part of one, has begun.
    Receiving,
    /// Too many requests are running or too much is unsent, so nothing is read. TCP then slows the client down.
    Paused,
    /// No further request is taken. The replies that are owed are still sent.
    Closing {
        has_input_ended: bool,
    },
    /// All is sent and our side is shut. Input is discarded until the peer closes too.
    Lingering,
    Closed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Event {
    /// Some of a message is here, and the codec needs more.
    MessageBegun,
    PartDecoded,
    MessageDecoded,
    OutOfRoom,
    RoomRegained,
    /// The protocol has called a message the last, or a message was given up on.
    NoMoreRequests,
    InputEnded,
    /// Nothing is running and nothing is unsent.
    NothingOwed,
    /// The stream has failed, or the peer is not worth waiting for.
    Aborted,
}

impl State {
    /// Every transition. `None` leaves the state, and the clock that started at `since`, as they are.
    fn after(self, event: Event, since: Instant) -> Option<Self> {
        match (self, event) {
            (_, Event::Aborted) => Some(Self::Closed),
            (Self::Lingering, Event::InputEnded) => Some(Self::Closed),
            (Self::Closing { has_input_ended: true }, Event::NothingOwed) => Some(Self::Closed),
            (Self::Closing { has_input_ended: false }, Event::NothingOwed) => Some(Self::Lingering),
            (Self::Closing { .. } | Self::Lingering | Self::Closed, _) => None,

            (_, Event::InputEnded) => Some(Self::Closing { has_input_ended: true }),
            (_, Event::NoMoreRequests) => Some(Self::Closing { has_input_ended: false }),
            (Self::Paused, Event::RoomRegained) => Some(Self::Ready),
            (Self::Paused, _) => None,

            (_, Event::OutOfRoom) => Some(Self::Paused),
            (_, Event::MessageDecoded) => Some(Self::Ready),
            (_, Event::PartDecoded) => Some(Self::Receiving),
            (Self::Opened, Event::MessageBegun) => Some(Self::ReceivingFirst { opened_at: since }),
            (Self::Ready, Event::MessageBegun) => Some(Self::Receiving),
            // More of the same message does not restart its clock, so a trickle cannot keep a connection open.
            (_, Event::MessageBegun | Event::RoomRegained | Event::NothingOwed) => None,
        }
    }

    fn takes_requests(self) -> bool {
        matches!(self, Self::Opened | Self::ReceivingFirst { .. } | Self::Ready | Self::Receiving)
    }
}

/// What a worker tells the connections that it serves in one turn.
pub(super) struct Turn {
    pub(super) now: Instant,
    pub(super) is_draining: bool,
    pub(super) stopping_since: Option<Instant>,
    /// Whether replies may wait for those of the requests pipelined behind them.
    pub(super) may_hold_replies: bool,
}

/// What the worker should do with a connection next.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// Wait for an event, a completion or the deadline.
    Wait,
    /// Serve it in the next turn: it has more to do, and no event will say so.
    ServeAgain,
    /// Serve it soon in a turn that holds no replies.
    ReleaseReplies,
    Drop,
}

pub(super) struct Connection<S> {
    stream: S,
    pub(super) readiness: Readiness,
    port: Rc<dyn Port>,
    /// The port's, which each message consults several times.
    order: Order,
    state: State,
    /// When the state was entered or, in `Ready`, when the last reply came or left.
    since: Instant,
    incoming: Incoming,
    /// The token for the next request.
    token: CompletionToken,
    in_flight: u32,
    output: Buffer,
    /// Since when the peer has been owed bytes without taking any.
    blocked_since: Option<Instant>,
    /// What the port's admission has been told that this connection holds.
    counted_bytes: usize,
}

/// The message that is arriving.
struct Incoming {
    framer: Box<dyn Framer>,
    /// Received, and not yet taken by the codec.
    buffer: Buffer,
    /// What the codec has taken of a message that is not yet whole.
    taken_bytes: usize,
    /// The steps that the codec has completed since it last took a byte.
    empty_steps: u8,
    /// The codec has had a message during which it could tell the peer to go elsewhere.
    has_warned: bool,
}

impl<S: Stream> Connection<S> {
    pub(super) fn new(
        stream: S,
        port: Rc<dyn Port>,
        framer: Box<dyn Framer>,
        token: CompletionToken,
        now: Instant,
    ) -> Self {
        Self {
            stream,
            readiness: Readiness::FRESH,
            order: port.rules().order,
            port,
            state: State::Opened,
            since: now,
            incoming: Incoming { framer, buffer: Buffer::default(), taken_bytes: 0, empty_steps: 0, has_warned: false },
            token,
            in_flight: 0,
            output: Buffer::default(),
            blocked_since: None,
            counted_bytes: 0,
        }
    }

    /// How many messages it has decoded. The count wraps.
    pub(super) fn messages(&self) -> u32 {
        self.token.request
    }

    /// Queues a reply, unless it is for an earlier owner of the slot or for a request that was given up on.
    pub(super) fn complete(&mut self, token: CompletionToken, reply: Vec<u8>, now: Instant) {
        if token.generation != self.token.generation {
            return;
        }
        let is_awaited = self.in_flight > 0 && token.request.wrapping_add(1) == self.token.request;
        if self.is_ordered() && !is_awaited {
            return;
        }
        self.in_flight = self.in_flight.checked_sub(1).expect("a request is completed once");
        if self.output.len() + reply.len() > MAX_OUTPUT_BYTES {
            self.queue_large_output(reply, now);
        } else {
            self.output.append(reply);
        }
        self.restart_idle_clock(now);
    }

    /// Admission cannot foresee a reply's size, so requests that were already running could bring any amount.
    fn queue_large_output(&mut self, reply: Vec<u8>, now: Instant) {
        if self.port.admission().is_out_of_memory() {
            log::warn("reply_dropped", "unsent replies fill a port's memory, so a connection with more is closed");
            self.apply(Event::Aborted, now);
        } else {
            self.output.append(reply);
        }
        self.count_memory();
    }

    /// Does all that can be done without waiting. `scratch` is the worker's buffer for reads.
    pub(super) fn serve(&mut self, turn: &Turn, scratch: &mut [u8]) -> Next {
        if self.exchange_bytes(turn, scratch).is_err() {
            self.apply(Event::Aborted, turn.now);
        }
        self.count_memory();
        let has_input = self.readiness.readable;
        match self.state {
            State::Closed => Next::Drop,
            State::Paused if self.has_room() => Next::ServeAgain,
            State::Lingering if has_input => Next::ServeAgain,
            state if state.takes_requests() && has_input => Next::ServeAgain,
            _ if !self.output.is_empty() && self.blocked_since.is_none() => Next::ReleaseReplies,
            _ => Next::Wait,
        }
    }

    fn exchange_bytes(&mut self, turn: &Turn, scratch: &mut [u8]) -> io::Result<()> {
        let may_hold = turn.may_hold_replies && self.is_pipelining();
        if !may_hold {
            self.write(turn.now)?;
        }
        self.check_room(turn.now);
        self.decode_buffered(turn);
        for _ in 0..READS_PER_TURN {
            if !self.readiness.readable || !self.state.takes_requests() {
                break;
            }
            self.read_and_decode(turn, scratch)?;
        }
        if !may_hold || self.in_flight == 0 {
            self.write(turn.now)?;
        }
        self.close_if_finished(turn.now, scratch)
    }

    fn apply(&mut self, event: Event, now: Instant) {
        if let Some(state) = self.state.after(event, self.since) {
            self.state = state;
            self.since = now;
        }
    }

    fn read_and_decode(&mut self, turn: &Turn, scratch: &mut [u8]) -> io::Result<()> {
        let bytes = self.read(scratch, turn.now)?;
        if self.incoming.buffer.is_empty() {
            let taken = self.decode(bytes, turn);
            self.incoming.buffer.extend(&bytes[taken..]);
        } else {
            self.incoming.buffer.extend(bytes);
            self.decode_buffered(turn);
        }
        // Only while it takes requests: what waits behind a running request is no half message, and a refusal
        // would pass for that request's reply.
        let is_large = self.incoming.bytes() > SMALL_MESSAGE_BYTES;
        if is_large && self.state.takes_requests() && self.port.admission().is_out_of_memory() {
            self.give_up_on_message(Refusal::Overloaded, turn.now);
        }
        Ok(())
    }

    fn read<'a>(&mut self, scratch: &'a mut [u8], now: Instant) -> io::Result<&'a [u8]> {
        let count = self.readiness.read(&mut self.stream, scratch)?;
        if count == Some(0) {
            self.apply(Event::InputEnded, now);
        }
        Ok(&scratch[..count.unwrap_or(0)])
    }

    fn decode_buffered(&mut self, turn: &Turn) {
        if self.incoming.bytes() > 0 {
            let mut buffer = std::mem::take(&mut self.incoming.buffer);
            let taken = self.decode(buffer.as_slice(), turn);
            buffer.consume(taken);
            self.incoming.buffer = buffer;
        }
    }

    /// Shows `bytes` to the codec for as long as there is room for requests, and returns how many it took.
    /// Half a message is no error: the rest of the bytes are kept, and shown again with more.
    fn decode(&mut self, bytes: &[u8], turn: &Turn) -> usize {
        let mut rest = bytes;
        while !rest.is_empty() && self.state.takes_requests() {
            match self.incoming.step(&mut rest, &mut self.output, self.token, turn) {
                Decoded::Nothing => break,
                Decoded::Part => self.apply(Event::PartDecoded, turn.now),
                Decoded::Message { is_dispatched, is_last } => {
                    self.in_flight += u32::from(is_dispatched);
                    self.token.request = self.token.request.wrapping_add(1);
                    self.apply(if is_last { Event::NoMoreRequests } else { Event::MessageDecoded }, turn.now);
                }
            }
            if self.incoming.empty_steps > MAX_EMPTY_STEPS {
                self.apply(Event::NoMoreRequests, turn.now);
            }
            self.check_room(turn.now);
        }
        if !rest.is_empty() || self.incoming.taken_bytes > 0 {
            self.apply(Event::MessageBegun, turn.now);
        }
        bytes.len() - rest.len()
    }

    fn give_up_on_message(&mut self, why: Refusal, now: Instant) {
        self.incoming.framer.refuse(why, self.output.back());
        self.apply(Event::NoMoreRequests, now);
    }

    fn check_room(&mut self, now: Instant) {
        self.apply(if self.has_room() { Event::RoomRegained } else { Event::OutOfRoom }, now);
    }

    fn has_room(&self) -> bool {
        let max_in_flight = match self.order {
            Order::Request => 1,
            Order::Completion { max_in_flight } => max_in_flight,
        };
        self.in_flight < max_in_flight && self.output.len() < MAX_OUTPUT_BYTES
    }

    fn is_ordered(&self) -> bool {
        self.order == Order::Request
    }

    /// Whether small replies are due, and further requests are waiting for their turn.
    fn is_pipelining(&self) -> bool {
        !self.incoming.buffer.is_empty()
            && (1..MAX_HELD_BYTES).contains(&self.output.len())
            && self.blocked_since.is_none()
            && self.is_ordered()
    }

    /// Writes until all is sent or the stream is full. Most calls find nothing to write.
    #[inline(always)]
    fn write(&mut self, now: Instant) -> io::Result<()> {
        while let Some(count) = self.readiness.write(&mut self.stream, self.output.as_slice())? {
            self.output.consume(count);
            self.blocked_since = None;
            self.restart_idle_clock(now);
        }
        if self.readiness.flush(&mut self.stream)? && self.output.is_empty() {
            self.blocked_since = None;
            return Ok(());
        }
        self.blocked_since.get_or_insert(now);
        Ok(())
    }

    fn restart_idle_clock(&mut self, now: Instant) {
        if self.state == State::Ready {
            self.since = now;
        }
    }

    fn close_if_finished(&mut self, now: Instant, scratch: &mut [u8]) -> io::Result<()> {
        if let State::Closing { has_input_ended } = self.state {
            self.incoming.buffer = Buffer::default();
            if self.in_flight > 0 || self.blocked_since.is_some() {
                return Ok(());
            }
            if !has_input_ended {
                self.stream.close_output()?;
            }
            self.apply(Event::NothingOwed, now);
        }
        if self.state == State::Lingering {
            self.read(scratch, now)?;
        }
        Ok(())
    }

    fn count_memory(&mut self) {
        let bytes = if self.state == State::Closed { 0 } else { self.incoming.bytes() + self.output.len() };
        if bytes != self.counted_bytes {
            self.port.admission().recount(self.counted_bytes, bytes);
            self.counted_bytes = bytes;
        }
    }

    /// When [`Connection::time_out`] is due. `None` is never.
    pub(super) fn deadline(&self, stopping_since: Option<Instant>) -> Option<Instant> {
        let rules = self.port.rules();
        if let Some(blocked_since) = self.blocked_since {
            return blocked_since.checked_add(rules.write_stall);
        }
        let after = |timeout| self.since.checked_add(timeout);
        match (self.state, stopping_since) {
            (State::ReceivingFirst { opened_at }, _) => {
                earliest(opened_at.checked_add(rules.first_message), after(rules.arrival))
            }
            (State::Receiving, _) => after(rules.arrival),
            (State::Paused | State::Closing { .. }, _) if self.is_ordered() => after(rules.answer),
            (State::Paused | State::Closing { .. } | State::Closed, _) => None,
            (State::Lingering, _) => after(LINGERING_CLOSE),
            (State::Ready, _) if self.in_flight > 0 => None,
            (State::Opened, None) => after(rules.first_message),
            (State::Ready, None) => after(rules.idle),
            // A peer that was never warned takes a late reply as leave to send another request.
            (State::Opened | State::Ready, Some(_)) if !self.incoming.has_warned => after(STOPPING_GRACE),
            (State::Opened | State::Ready, Some(stop)) => Some(self.since.min(stop) + STOPPING_GRACE),
        }
    }

    /// Call when the deadline has passed, and then serve the connection.
    pub(super) fn time_out(&mut self, now: Instant) {
        match self.state {
            _ if self.blocked_since.is_some() => self.apply(Event::Aborted, now),
            State::ReceivingFirst { .. } | State::Receiving => self.give_up_on_message(Refusal::SlowSender, now),
            State::Paused | State::Closing { .. } if self.in_flight > 0 => {
                // The handler runs on. `complete` will know its reply by the token, and drop it.
                self.incoming.framer.refuse(Refusal::SlowHandler, self.output.back());
                self.in_flight = 0;
            }
            // Its reply has just come.
            State::Paused | State::Closing { .. } => {}
            State::Opened | State::Ready | State::Lingering | State::Closed => self.apply(Event::Aborted, now),
        }
    }
}

impl Incoming {
    fn bytes(&self) -> usize {
        self.taken_bytes + self.buffer.len()
    }

    /// Calls the codec once, and moves `input` past what it took.
    fn step(&mut self, input: &mut &[u8], output: &mut Buffer, token: CompletionToken, turn: &Turn) -> Decoded {
        let mut wire = Wire {
            input,
            output: output.back(),
            now: turn.now,
            draining: turn.is_draining,
            stopping: turn.stopping_since.is_some(),
        };
        let decoded = self.framer.decode(&mut wire, token, self.taken_bytes);
        let taken = input.len().saturating_sub(wire.input.len());
        *input = &input[taken..];
        self.taken_bytes += taken;
        if taken > 0 {
            self.empty_steps = 0;
        }
        match decoded {
            Decoded::Nothing => return decoded,
            Decoded::Part => {}
            Decoded::Message { .. } => {
                self.taken_bytes = 0;
                self.has_warned = turn.is_draining;
            }
        }
        self.empty_steps += 1;
        decoded
    }
}
