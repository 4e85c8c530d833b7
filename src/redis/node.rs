//! One connection and its pipeline. Only the IO thread touches it.
//!
//! Redis answers in the order asked, so a reply belongs to the oldest job in flight. All that keeps that
//! true is dropped together with the socket.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::mem;
use std::time::{Duration, Instant};

use super::command::Form;
use super::job::{Job, Sink, Turn};
use super::refusal::Refusal;
use super::resp::{Scanned, Scanner};
use super::script::Digest;
use super::settings::Login;
use super::{Command, Error, Reply, Value, reply};
use crate::engine::earliest;
use crate::engine::link::{Change, Link};

/// Redis holds unread replies in memory, so only this many jobs are in flight.
const MOST_IN_FLIGHT: usize = 4096;
/// After this much in one write, it is time to read.
const BATCH_BYTES: usize = 256 << 10;
const MOST_SCRIPTS: usize = 4096;
const NOT_READY_DELAY: Duration = Duration::from_millis(50);

/// What a node cannot deal with by itself.
pub(super) enum News {
    /// The reply to the node's question, which is `first` at the end of a handshake.
    Answer {
        reply: Reply,
        first: bool,
    },
    /// The server is there, but loading or busy.
    NotReady(Fault),
    Refused(Job, Refusal),
    /// The connection has ended or failed to begin. These jobs may be sent again.
    Lost(Fault, Vec<Job>),
}

pub(super) struct Fault {
    pub why: String,
    /// Waiting will not help: a person has to change something.
    pub lasting: bool,
}

impl Fault {
    pub fn passing(why: impl Display) -> Self {
        Self { why: why.to_string(), lasting: false }
    }

    pub fn lasting(why: impl Display) -> Self {
        Self { why: why.to_string(), lasting: true }
    }
}

/// The handshake goes a step at a time, since a command behind a failed AUTH or SELECT would still run.
#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Down,
    Auth,
    Select,
    /// The others succeed even while Redis is loading.
    Ping,
    Question,
    Ready,
    /// It sends nothing more, and closes when the last reply is in.
    Leaving,
}

pub(super) struct Node {
    pub link: Link,
    login: Login,
    /// What the topology wants to know from this server.
    question: Command,
    silence: Duration,
    /// Since when the server has been silent, or the connection idle.
    quiet_since: Instant,
    session: Session,
}

/// The state of one connection.
#[derive(Default)]
struct Session {
    phase: Phase,
    /// When to repeat the handshake's step.
    repeat_at: Option<Instant>,
    /// The first `in_flight` are written, or in the link's buffer.
    jobs: VecDeque<Job>,
    in_flight: usize,
    scanner: Scanner,
    /// How many replies the oldest job has had, and the first error among them with its position.
    replies: usize,
    first_error: Option<(usize, String)>,
    /// The scripts sent in full, each with the last explicit pipeline that sent it.
    scripts: BTreeMap<Digest, u64>,
}

impl Node {
    pub fn new(link: Link, login: Login, question: Command, silence: Duration) -> Self {
        Self { link, login, question, silence, quiet_since: Instant::now(), session: Session::default() }
    }

    pub fn is_ready(&self) -> bool {
        self.session.phase == Phase::Ready
    }

    /// Whether the handshake is over, so that its jobs may be callers'.
    pub fn has_greeted(&self) -> bool {
        matches!(self.session.phase, Phase::Ready | Phase::Leaving)
    }

    pub fn is_idle(&self) -> bool {
        self.session.jobs.is_empty()
    }

    /// For a node that is ready.
    pub fn enqueue(&mut self, job: Job) {
        self.session.jobs.push_back(job);
    }

    /// Repeats the question, if the node is ready.
    pub fn ask(&mut self, now: Instant) {
        if self.is_ready() {
            self.enqueue(Job::new(self.question.clone(), Sink::Node, 0, now));
        }
    }

    /// Ends the connection without losing the replies that are owed.
    pub fn leave(&mut self) {
        if self.is_ready() {
            self.session.phase = Phase::Leaving;
        }
    }

    /// When [`Node::work`] next has something to do without an event.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let has_left = self.session.phase == Phase::Leaving && self.session.in_flight == 0;
        match self.session.phase {
            Phase::Down => self.link.deadline(),
            _ if has_left || self.can_send() => Some(now),
            _ => self.session.repeat_at.or(Some(self.quiet_since + self.silence)),
        }
    }

    /// One turn: connects, reads and writes as far as it can without waiting.
    pub fn work(&mut self, turn: &mut Turn, news: &mut impl FnMut(News)) {
        if let Err(fault) = self.try_work(turn, news) {
            news(self.close(fault, turn));
        }
    }

    fn try_work(&mut self, turn: &mut Turn, news: &mut impl FnMut(News)) -> Result<(), Fault> {
        match self.link.advance(turn.now) {
            Some(Change::Connected) => self.begin(Phase::Auth, turn.now),
            Some(Change::Unreachable(error)) => news(News::Lost(Fault::passing(error), Vec::new())),
            None => {}
        }
        if self.session.phase == Phase::Down {
            return Ok(());
        }
        // Reading comes first, so that nothing is written to a connection that is known to have ended.
        while self.link.fill().map_err(Fault::passing)? {
            self.quiet_since = turn.now;
            self.read_replies(turn, news)?;
        }
        self.keep_time(turn.now)?;
        self.write(turn)
    }

    fn keep_time(&mut self, now: Instant) -> Result<(), Fault> {
        if self.session.repeat_at.take_if(|at| *at <= now).is_some() {
            self.begin(self.session.phase, now);
        }
        match (self.session.phase, self.session.in_flight) {
            (Phase::Leaving, 0) => return Err(Fault::passing("it is no longer the primary")),
            _ if now < self.quiet_since + self.silence => {}
            (Phase::Ready, 0) if self.is_idle() => self.enqueue(Job::new(Command::new("PING"), Sink::Nobody, 0, now)),
            (_, 0) => {}
            _ => return Err(Fault::passing(format_args!("it has been silent for {:?}", self.silence))),
        }
        Ok(())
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
        self.session.phase = phase;
        self.enqueue(Job::new(command, Sink::Node, 0, now));
    }

    fn continue_handshake(&mut self, reply: Reply, now: Instant, news: &mut impl FnMut(News)) -> Result<(), Fault> {
        let phase = self.session.phase;
        if let Err(Error::Server(message)) = reply.value().parse::<()>() {
            match (phase, message.split(' ').next()) {
                _ if Refusal::of(&message) == Some(Refusal::Later) => {
                    self.session.repeat_at = Some(now + NOT_READY_DELAY);
                    news(News::NotReady(Fault::passing(message)));
                    return Ok(());
                }
                _ if message.contains("max number of clients") => return Err(Fault::passing(message)),
                (Phase::Question, _) | (Phase::Ping, Some("NOPERM")) => {}
                // Only the code: a server that lacks AUTH quotes the arguments in its error.
                (Phase::Auth, code) => {
                    let code = code.unwrap_or_default();
                    return Err(Fault::lasting(format_args!("it refuses the login ({code}); check user and password")));
                }
                (Phase::Select, _) if !message.starts_with("NOAUTH") => {
                    return Err(Fault::lasting(format_args!("it refuses the database ({message}); check the URL")));
                }
                (_, Some("NOAUTH")) => return Err(Fault::lasting("it asks for a password; give one")),
                _ => return Err(Fault::lasting(message)),
            }
        }
        match phase {
            Phase::Auth => self.begin(Phase::Select, now),
            Phase::Select => self.begin(Phase::Ping, now),
            Phase::Ping => self.begin(Phase::Question, now),
            _ => {
                self.session.phase = Phase::Ready;
                news(News::Answer { reply, first: true });
            }
        }
        Ok(())
    }

    fn can_send(&self) -> bool {
        let Session { phase, jobs, in_flight, .. } = &self.session;
        *in_flight < jobs.len().min(MOST_IN_FLIGHT) && self.link.unwritten() < BATCH_BYTES && *phase != Phase::Leaving
    }

    fn write(&mut self, turn: &mut Turn) -> Result<(), Fault> {
        let mut commands = 0;
        while self.can_send() {
            let Session { jobs, in_flight, scripts, .. } = &mut self.session;
            if turn.is_past(&jobs[*in_flight]) {
                turn.give_up(&mut jobs.remove(*in_flight).expect("it can be sent"), "its deadline passed first");
                continue;
            }
            if *in_flight == 0 {
                self.quiet_since = turn.now;
            }
            let job = &mut jobs[*in_flight];
            let position = |link: &Link| link.written() + link.unwritten() as u64;
            let start = position(&self.link);
            encode(job, scripts, self.link.output());
            job.span = start..position(&self.link);
            commands += if job.is_awaited() { job.command.replies() as u64 } else { 0 };
            *in_flight += 1;
        }
        turn.count_write(commands);
        let before = self.link.written();
        self.link.flush().map_err(Fault::passing)?;
        // A server cannot answer a command that it is still receiving.
        if self.link.written() > before && self.session.jobs.front().is_some_and(|oldest| oldest.span.end > before) {
            self.quiet_since = turn.now;
        }
        Ok(())
    }

    fn read_replies(&mut self, turn: &mut Turn, news: &mut impl FnMut(News)) -> Result<(), Fault> {
        while !self.link.input().is_empty() {
            if self.session.in_flight == 0 {
                return Err(Fault::passing("it sent a reply that nobody asked for"));
            }
            let scanned = self.session.scanner.scan(self.link.input()).map_err(|why| self.garbled(why))?;
            let Some(scanned) = scanned else { break };
            let own_reply = self.session.take_reply(self.link.input(), &scanned, turn, news);
            self.link.consume(scanned.length);
            match (own_reply, self.session.phase) {
                (None, Phase::Ready) => self.link.mark_healthy(),
                (Some(reply), Phase::Ready) => news(News::Answer { reply, first: false }),
                (None, _) | (_, Phase::Leaving) => {}
                (Some(reply), _) => self.continue_handshake(reply, turn.now, news)?,
            }
        }
        Ok(())
    }

    fn garbled(&mut self, why: &str) -> Fault {
        // Asking again would cost the next connection too.
        self.session.jobs[0].command.idempotent = false;
        match self.session.phase {
            Phase::Ready | Phase::Leaving => Fault::passing(why),
            _ => Fault::lasting(format_args!("it does not speak Redis's protocol ({why}); check the address")),
        }
    }

    /// Drops the connection, and fails each job that may have run and must not run twice.
    pub fn close(&mut self, fault: Fault, turn: &mut Turn) -> News {
        let Session { jobs, in_flight, .. } = mem::take(&mut self.session);
        let (why, mut again) = (format!("lost the connection to {}: {}", self.link.address(), fault.why), Vec::new());
        for (position, mut job) in jobs.into_iter().enumerate() {
            let was_sent = position < in_flight && job.span.start < self.link.written();
            if was_sent {
                (job.may_have_run, job.refusal) = (true, None);
            }
            if job.is_awaited() && (!was_sent || job.command.idempotent) {
                again.push(job);
            } else {
                turn.give_up(&mut job, &why);
            }
        }
        self.link.disconnect(turn.now);
        News::Lost(fault, again)
    }

    /// Fails the jobs that are past their deadlines. Returns the next deadline, and whether a reply was overdue.
    pub fn expire(&mut self, turn: &mut Turn) -> (Option<Instant>, bool) {
        let (mut position, mut next, mut overdue) = (0, None, false);
        self.session.jobs.retain_mut(|job| {
            position += 1;
            if !job.is_awaited() {
            } else if !turn.is_past(job) {
                next = earliest(next, job.command.deadline);
            } else if position <= self.session.in_flight {
                overdue = true;
                job.command.bytes = Vec::new();
                turn.answer(job, Err(Error::OutcomeUnknown("no reply came before the deadline".into())));
            } else {
                turn.give_up(job, "its deadline passed first");
                return false;
            }
            true
        });
        (next, overdue)
    }
}

fn encode(job: &Job, scripts: &mut BTreeMap<Digest, u64>, output: &mut Vec<u8>) {
    if job.asking.is_some() {
        output.extend_from_slice(b"*1\r\n$6\r\nASKING\r\n");
    }
    job.command.encode(output, |script| {
        // An explicit pipeline sends the source anew: a call repeated after NOSCRIPT would lose its place.
        let pipeline = if let Sink::Part(gather, _) = &job.sink { Some(gather.number) } else { None };
        let known = scripts.get(&script.digest()).is_some_and(|last| pipeline.is_none_or(|this| this == *last));
        if known && !job.needs_source {
            return false;
        }
        if scripts.len() == MOST_SCRIPTS {
            scripts.clear();
        }
        scripts.insert(script.digest(), pipeline.unwrap_or_default());
        true
    });
}

impl Session {
    /// Gives the reply at the front of `input` to the oldest job. Returns it if the client itself asked.
    fn take_reply(
        &mut self,
        input: &[u8],
        scanned: &Scanned,
        turn: &mut Turn,
        news: &mut impl FnMut(News),
    ) -> Option<Reply> {
        let (bytes, job) = (&input[..scanned.length], &mut self.jobs[0]);
        let error = (bytes[0] == b'-').then(|| String::from_utf8_lossy(&bytes[1..bytes.len() - 2]).into_owned());
        self.replies += 1;
        // Counted from 1, with 0 for the reply to ASKING.
        let position = self.replies - usize::from(job.asking.is_some());
        if position < job.command.replies() {
            if position > 0 && self.first_error.is_none() {
                self.first_error = error.map(|message| (position, message));
            }
            return None;
        }
        let (mut job, first_error) = (self.jobs.pop_front()?, self.first_error.take());
        (self.in_flight, self.replies) = (self.in_flight - 1, 0);
        let outcome = match (error, first_error) {
            _ if matches!(job.sink, Sink::Node) => {
                return Some(Reply(if scanned.too_deep { b"*-1\r\n" } else { bytes }.into()));
            }
            _ if scanned.too_deep => Err(reply::too_deep()),
            (None, _) => Ok(job.reply_from(bytes)),
            (_, Some((1, why))) => {
                Err(Error::OutcomeUnknown(format!("MULTI was refused ({why}), so the commands were run singly")))
            }
            (Some(last), first) => {
                let of_exec = last.strip_prefix("EXECABORT Transaction discarded because of: ").map(str::to_owned);
                let message = first.map(|(_, message)| message).or(of_exec).unwrap_or(last);
                match (Refusal::of(&message), &job.command.form) {
                    (Some(refusal), _) if job.is_awaited() => {
                        job.refusal = Some(message.into());
                        news(News::Refused(job, refusal));
                        return None;
                    }
                    (_, Form::Transaction) if !job.may_have_run => Err(Error::NotRun(message)),
                    _ => Err(Error::Server(message)),
                }
            }
        };
        turn.finish(&mut job, outcome);
        None
    }
}

/// The message of a reply that is an error.
pub(super) fn error_in(reply: &Reply) -> Option<String> {
    if let Value::Error(message) = reply.value() { Some(String::from_utf8_lossy(message).into_owned()) } else { None }
}
