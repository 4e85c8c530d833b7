//! One server's connection: its handshake, its health, and the bytes of its pipeline. Only the IO thread
//! touches it.

use std::fmt::Display;
use std::time::{Duration, Instant};

use super::job::{Job, Recipient, Turn};
use super::pipeline::{Disposition, Pipeline};
use super::rejection::Rejection;
use super::settings::Login;
use super::{Command, Reply};
use crate::engine::net::link::{Change, Link};

/// After this much in one write, it is time to read.
const BATCH_BYTES: usize = 256 << 10;
const NOT_READY_DELAY: Duration = Duration::from_millis(50);

/// What a node cannot deal with by itself.
pub(super) enum NodeEvent {
    /// The reply to the node's question. One ends each handshake.
    Answer(Reply),
    /// The server is there, but loading or busy.
    NotReady(Fault),
    /// Redis has not run this job, and another try may work.
    Refused(Box<Job>, Rejection),
    /// The connection has ended or failed to begin. These jobs may be sent again.
    Lost(Fault, Vec<Job>),
}

pub(super) struct Fault {
    pub why: String,
    /// Waiting will not help: a person has to change something.
    pub is_lasting: bool,
}

impl Fault {
    pub fn passing(why: impl Display) -> Self {
        Self { why: why.to_string(), is_lasting: false }
    }

    pub fn lasting(why: impl Display) -> Self {
        Self { why: why.to_string(), is_lasting: true }
    }
}

/// The handshake goes a step at a time, since a command behind a failed AUTH or SELECT would still run.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Down,
    Auth,
    Select,
    /// The other steps succeed even while Redis is loading.
    Ping,
    Question,
    Ready,
    /// It sends nothing more, and closes when the last reply is in.
    Leaving,
}

pub(super) struct Node {
    pub link: Link,
    /// Callers' jobs may join it only while the node is ready.
    pub pipeline: Pipeline,
    phase: Phase,
    login: Login,
    /// What the topology wants to know from this server.
    question: Command,
    /// When to repeat the handshake's step.
    repeat_at: Option<Instant>,
    silence: Duration,
    /// Since when the server has been silent, or the connection idle.
    quiet_since: Instant,
}

impl Node {
    pub fn new(link: Link, login: Login, question: Command, silence: Duration) -> Self {
        let (pipeline, phase, quiet_since) = (Pipeline::default(), Phase::Down, Instant::now());
        Self { link, pipeline, phase, login, question, repeat_at: None, silence, quiet_since }
    }

    pub fn is_ready(&self) -> bool {
        self.phase == Phase::Ready
    }

    /// Whether the handshake is over, so that its jobs may be callers'.
    pub fn is_in_use(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Leaving)
    }

    /// Repeats the question, if the node is ready.
    pub fn ask(&mut self, now: Instant) {
        if self.is_ready() {
            self.send_own(self.question.clone(), Recipient::Node, now);
        }
    }

    /// Ends the connection without losing the replies that are owed.
    pub fn leave(&mut self) {
        if self.is_ready() {
            self.phase = Phase::Leaving;
        }
    }

    /// Drops the connection.
    pub fn close(&mut self, fault: Fault, turn: &mut Turn) -> NodeEvent {
        let why = format!("lost the connection to {}: {}", self.link.address(), fault.why);
        let again = self.pipeline.abandon(self.link.written(), &why, turn);
        self.link.disconnect(turn.now);
        (self.phase, self.repeat_at) = (Phase::Down, None);
        NodeEvent::Lost(fault, again)
    }

    /// When [`Node::work`] next has something to do without an event.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        match self.phase {
            Phase::Down => self.link.deadline(),
            _ if self.has_left() || self.can_send() => Some(now),
            _ => self.repeat_at.or(Some(self.quiet_since + self.silence)),
        }
    }

    /// One turn: connects, reads and writes as far as it can without waiting.
    pub fn work(&mut self, turn: &mut Turn, events: &mut Vec<NodeEvent>) {
        match self.link.advance(turn.now) {
            Some(Change::Connected) => {
                self.begin(Phase::Auth, turn.now);
                // A full or protected server says so unasked, and that must find a command to be the reply to.
                self.pipeline.send(self.link.output(), turn);
            }
            Some(Change::Unreachable(error)) => events.push(NodeEvent::Lost(Fault::passing(error), Vec::new())),
            None => {}
        }
        if self.phase != Phase::Down {
            // Reading comes first, so that nothing is written to a connection that is known to have ended.
            let worked =
                self.read(turn, events).and_then(|()| self.keep_time(turn.now)).and_then(|()| self.write(turn));
            events.extend(worked.err().map(|fault| self.close(fault, turn)));
        }
    }

    fn read(&mut self, turn: &mut Turn, events: &mut Vec<NodeEvent>) -> Result<(), Fault> {
        while self.link.fill().map_err(Fault::passing)? {
            self.quiet_since = turn.now;
            while !self.link.input().is_empty() {
                let received = self.pipeline.receive(self.link.input(), turn).map_err(|why| self.garbled(why))?;
                let Some((left, length)) = received else { break };
                self.link.consume(length);
                match (left, self.phase) {
                    (Disposition::Nothing, _) => self.link.mark_healthy(),
                    (Disposition::Refused(job, rejection), _) => events.push(NodeEvent::Refused(job, rejection)),
                    (Disposition::OwnReply(reply), Phase::Ready) => events.push(NodeEvent::Answer(reply)),
                    (Disposition::OwnReply(_), Phase::Leaving) => {}
                    (Disposition::OwnReply(reply), _) => events.extend(self.continue_handshake(reply, turn.now)?),
                }
            }
        }
        Ok(())
    }

    fn garbled(&self, why: &str) -> Fault {
        if self.is_in_use() {
            return Fault::passing(why);
        }
        Fault::lasting(format_args!("it does not speak Redis's protocol ({why}); check the address"))
    }

    fn keep_time(&mut self, now: Instant) -> Result<(), Fault> {
        if self.has_left() {
            return Err(Fault::passing("it is no longer the primary"));
        }
        if self.repeat_at.take_if(|at| *at <= now).is_some() {
            self.begin(self.phase, now);
        }
        if now >= self.quiet_since + self.silence && self.repeat_at.is_none() {
            if !self.pipeline.in_flight.is_empty() {
                return Err(Fault::passing(format_args!("it has been silent for {:?}", self.silence)));
            }
            if self.pipeline.is_empty() {
                // Also a good time to give back the room that a burst took.
                self.pipeline.waiting.shrink_to_fit();
                self.send_own(Command::new("PING"), Recipient::Nobody, now);
            }
        }
        Ok(())
    }

    fn has_left(&self) -> bool {
        self.phase == Phase::Leaving && self.pipeline.in_flight.is_empty()
    }

    fn can_send(&self) -> bool {
        self.pipeline.can_send() && self.link.unwritten() < BATCH_BYTES && self.phase != Phase::Leaving
    }

    fn write(&mut self, turn: &mut Turn) -> Result<(), Fault> {
        let (mut commands, before) = (0, self.link.written());
        while self.can_send() {
            commands += self.pipeline.send(self.link.output(), turn);
        }
        turn.count_write(commands as u64);
        self.link.flush().map_err(Fault::passing)?;
        // The silence counts from when the oldest command is sent in full. Later ones prove nothing.
        let oldest_was_unsent = self.pipeline.in_flight.front().is_some_and(|oldest| oldest.span.end > before);
        if oldest_was_unsent && self.link.written() > before {
            self.quiet_since = turn.now;
        }
        Ok(())
    }

    fn send_own(&mut self, command: Command, sink: Recipient, now: Instant) {
        self.pipeline.waiting.push_back(Job::new(command, sink, 0, now));
    }

    /// Takes the first step of the handshake that applies, from `phase` on.
    fn begin(&mut self, phase: Phase, now: Instant) {
        let Login { user, password, database } = &self.login;
        let command = match phase {
            Phase::Auth if password.is_none() => return self.begin(Phase::Select, now),
            Phase::Auth => Command::new("AUTH").args(Some(user).filter(|user| !user.is_empty())).args(password),
            Phase::Select if *database == 0 => return self.begin(Phase::Ping, now),
            Phase::Select => Command::new("SELECT").arg(database),
            Phase::Ping => Command::new("PING"),
            _ => self.question.clone(),
        };
        (self.phase, self.quiet_since) = (phase, now);
        self.send_own(command, Recipient::Node, now);
    }

    fn continue_handshake(&mut self, reply: Reply, now: Instant) -> Result<Option<NodeEvent>, Fault> {
        if let Some(message) = reply.value().error() {
            if Rejection::of(&message) == Some(Rejection::Later) {
                self.repeat_at = Some(now + NOT_READY_DELAY);
                return Ok(Some(NodeEvent::NotReady(Fault::passing(message))));
            }
            self.excuse(&message)?;
        }
        match self.phase {
            Phase::Auth => self.begin(Phase::Select, now),
            Phase::Select => self.begin(Phase::Ping, now),
            Phase::Ping => self.begin(Phase::Question, now),
            _ => self.phase = Phase::Ready,
        }
        Ok(self.is_ready().then_some(NodeEvent::Answer(reply)))
    }

    /// Whether the handshake can go on after this error.
    fn excuse(&self, message: &str) -> Result<(), Fault> {
        Err(match (self.phase, message.split(' ').next().unwrap_or_default()) {
            _ if message.contains("max number of clients") => Fault::passing(message),
            // A server that cannot save refuses PING along with writes, and still serves reads.
            (Phase::Question, _) | (Phase::Ping, "NOPERM" | "MISCONF") => return Ok(()),
            (_, "NOAUTH") => Fault::lasting("it asks for a password; give one"),
            // Only the code: a server that lacks AUTH quotes the arguments in its error.
            (Phase::Auth, code) => {
                Fault::lasting(format_args!("it refuses the login ({code}); check user and password"))
            }
            (Phase::Select, _) => Fault::lasting(format_args!("it refuses the database ({message}); check the URL")),
            _ => Fault::lasting(message),
        })
    }
}
