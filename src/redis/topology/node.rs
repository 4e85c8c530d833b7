//! One server's connection through its life: down, in the handshake, ready, and leaving.

use std::time::{Duration, Instant};

use super::fault::Fault;
use super::handshake::{Handshake, Progress};
use crate::engine::net::link::{Address, Change, Link};
use crate::redis::command::Command;
use crate::redis::job::{Job, Load, Recipient};
use crate::redis::pipeline::{Broken, Pipeline, Unsettled};
use crate::redis::reply::Reply;
use crate::redis::tracker::Tracker;
use crate::redis::trouble::Cause;

const NOT_READY_DELAY: Duration = Duration::from_millis(50);

/// What a node cannot deal with by itself.
pub(super) enum NodeEvent {
    /// The reply to the node's question. One ends each handshake.
    Answer(Reply),
    /// The server is there, but loading or busy.
    NotReady(Fault),
    /// Redis has answered this job with an error.
    Error(Box<Job>, String),
    /// The connection has ended or failed to begin. These jobs may be sent again. No event follows this one.
    Lost(Fault, Vec<Job>),
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum State {
    Down,
    Handshaking,
    /// The server was loading or busy, and the handshake goes on at this time.
    Paused(Instant),
    /// The only state in which callers' jobs may join the pipeline.
    Ready,
    /// It sends nothing more, and closes when the last reply is in.
    Leaving,
}

pub(super) struct Node {
    pub pipeline: Pipeline,
    state: State,
    handshake: Handshake,
    max_silence: Duration,
    /// Since when the server has been silent, or the connection idle.
    quiet_since: Instant,
}

impl Node {
    pub fn new(link: Link, handshake: Handshake, max_silence: Duration) -> Self {
        Self { pipeline: Pipeline::new(link), state: State::Down, handshake, max_silence, quiet_since: Instant::now() }
    }

    pub fn address(&self) -> &Address {
        self.pipeline.link.address()
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }

    /// Whether the handshake is over, so that its jobs may be callers'.
    pub fn is_in_use(&self) -> bool {
        matches!(self.state, State::Ready | State::Leaving)
    }

    /// Repeats the question, if the node is ready.
    pub fn ask(&mut self) {
        if self.is_ready() {
            self.push_own(self.handshake.question(), Recipient::Topology);
        }
    }

    /// Ends the connection without losing the replies that are owed.
    pub fn leave(&mut self) {
        if self.is_ready() {
            self.state = State::Leaving;
        }
    }

    /// Drops the connection.
    pub fn close(&mut self, fault: Fault, tracker: &mut Tracker) -> NodeEvent {
        let why = format!("lost the connection to {}: {}", self.address(), fault.why);
        self.state = State::Down;
        NodeEvent::Lost(fault, self.pipeline.disconnect(&why, tracker))
    }

    /// When [`Node::work`] next has something to do without an event from the socket.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        match self.state {
            State::Down => self.pipeline.link.deadline(),
            State::Paused(until) => Some(until),
            State::Leaving if self.pipeline.oldest_in_flight().is_none() => Some(now),
            State::Handshaking | State::Ready if self.pipeline.can_send() => Some(now),
            _ => Some(self.quiet_since + self.max_silence),
        }
    }

    /// Connects, reads and writes, as far as it can without waiting.
    pub fn work(&mut self, tracker: &mut Tracker, events: &mut Vec<NodeEvent>) {
        if self.state == State::Down {
            match self.pipeline.link.advance(tracker.now) {
                Some(Change::Connected) => self.begin_handshake(tracker),
                Some(Change::Unreachable(error)) => {
                    events.push(NodeEvent::Lost(Fault::of_socket(error), Vec::new()));
                    return;
                }
                None => return,
            }
        }
        if let Err(fault) = self.read_and_write(tracker, events) {
            events.push(self.close(fault, tracker));
        }
    }

    fn read_and_write(&mut self, tracker: &mut Tracker, events: &mut Vec<NodeEvent>) -> Result<(), Fault> {
        // Reading comes first, so that nothing is written to a connection that is known to have ended.
        self.read(tracker, events)?;
        self.check_clock(tracker.now)?;
        self.write(tracker)
    }

    fn read(&mut self, tracker: &mut Tracker, events: &mut Vec<NodeEvent>) -> Result<(), Fault> {
        let mut unsettled = Vec::new();
        let received = self.pipeline.receive(tracker, &mut unsettled);
        // What came before a break still counts, and often explains it.
        for reply in unsettled {
            match (reply, self.state) {
                (Unsettled::Error(job, message), _) => events.push(NodeEvent::Error(job, message)),
                (Unsettled::Answer(reply), State::Ready) => events.push(NodeEvent::Answer(reply)),
                (Unsettled::Answer(_), State::Leaving) => {}
                (Unsettled::Answer(reply), _) => self.continue_handshake(reply, tracker.now, events)?,
            }
        }
        let has_read = received.map_err(|broken| self.explain(broken))?;
        if has_read {
            self.quiet_since = tracker.now;
        }
        Ok(())
    }

    fn check_clock(&mut self, now: Instant) -> Result<(), Fault> {
        let is_reply_owed = self.pipeline.oldest_in_flight().is_some();
        match self.state {
            State::Leaving if !is_reply_owed => {
                return Err(Fault::transient(Cause::NoPrimary, "it is no longer the primary"));
            }
            State::Paused(until) if until <= now => self.push_handshake_step(now),
            State::Paused(_) => {}
            _ if now < self.quiet_since + self.max_silence => {}
            _ if is_reply_owed => {
                return Err(Fault::transient(Cause::Away, format!("it has been silent for {:?}", self.max_silence)));
            }
            _ if self.pipeline.is_empty() => {
                self.pipeline.shrink();
                self.push_own(Command::new("PING"), Recipient::Nobody);
            }
            _ => {}
        }
        Ok(())
    }

    fn write(&mut self, tracker: &mut Tracker) -> Result<(), Fault> {
        if self.state != State::Leaving {
            self.pipeline.send(tracker);
        }
        let written_before = self.pipeline.link.written();
        self.pipeline.link.flush().map_err(Fault::of_socket)?;
        // The silence counts from when the oldest command is sent in full. Later ones prove nothing.
        let oldest_was_unsent = self.pipeline.oldest_in_flight().is_some_and(|job| job.end() > written_before);
        if oldest_was_unsent && self.pipeline.link.written() > written_before {
            self.quiet_since = tracker.now;
        }
        Ok(())
    }

    fn explain(&self, broken: Broken) -> Fault {
        let may_want_tls = !self.is_in_use() && self.handshake.is_at_start() && !self.pipeline.link.uses_tls();
        let hint = if may_want_tls { "; if it expects TLS, write rediss://" } else { "" };
        match broken {
            Broken::Socket(error) if may_want_tls => Fault::transient(Cause::Away, format!("{error}{hint}")),
            Broken::Socket(error) => Fault::of_socket(error),
            Broken::Protocol(why) if self.is_in_use() => Fault::transient(Cause::Away, why),
            Broken::Protocol(why) => {
                let why = format!("it does not speak Redis's protocol ({why}); check the address{hint}");
                Fault::permanent(Cause::Misconfigured, why)
            }
        }
    }

    fn begin_handshake(&mut self, tracker: &mut Tracker) {
        assert!(self.pipeline.is_empty(), "no job may come before the login");
        self.handshake.restart();
        self.push_handshake_step(tracker.now);
        // A full or protected server says so unasked, and that must find a command to be the reply to.
        self.pipeline.send(tracker);
    }

    fn continue_handshake(&mut self, reply: Reply, now: Instant, events: &mut Vec<NodeEvent>) -> Result<(), Fault> {
        assert_eq!(self.state, State::Handshaking, "only a step that was sent has a reply");
        match self.handshake.advance(&reply)? {
            Progress::Next => self.push_handshake_step(now),
            Progress::Later(fault) => {
                self.state = State::Paused(now + NOT_READY_DELAY);
                events.push(NodeEvent::NotReady(fault));
            }
            Progress::Done => {
                self.state = State::Ready;
                events.push(NodeEvent::Answer(reply));
            }
        }
        Ok(())
    }

    fn push_handshake_step(&mut self, now: Instant) {
        self.state = State::Handshaking;
        self.quiet_since = now;
        self.push_own(self.handshake.command(), Recipient::Topology);
    }

    fn push_own(&mut self, command: Command, recipient: Recipient) {
        self.pipeline.push(Job::new(command, recipient, Load::default()));
    }
}
