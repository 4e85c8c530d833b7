//! The client's IO thread. Only it touches the socket and the calls in flight.
//!
//! Each turn writes all the calls that have gathered. Every call has the same timeout, so the oldest is
//! always the next to expire.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use mio::Token;

use super::error::Error;
use super::shared::{Call, Encoded, Shared};
use crate::engine::Resolver;
use crate::engine::net::Poller;
use crate::engine::net::link::{Address, Change, Link};
use crate::engine::runtime::{Receiver, earliest};
use crate::rpc::format::Format;
use crate::rpc::wire::{self, Body, code};

/// Beyond this, calls wait outside the link's buffer, where a timeout can still withdraw them.
const MAX_BUFFERED_BYTES: usize = 256 << 10;
/// A server that has been silent this long is pinged.
const PING_AFTER: Duration = Duration::from_secs(1);
/// A server that has been silent this long counts as failing.
const FAILING_AFTER: Duration = Duration::from_secs(3);
/// A connection that has been silent this much longer than a call may take is replaced.
const RECONNECT_MARGIN: Duration = Duration::from_secs(10);
/// Ids run from 1 to this, and start again.
const MAX_ID: u64 = i32::MAX as u64;

struct Connection<'a> {
    shared: &'a Shared,
    link: Link,
    unsent: VecDeque<Call>,
    /// By number, which unlike an id never wraps.
    sent: BTreeMap<u64, Sent>,
    next_number: u64,
    last_heard: Instant,
    next_ping: Instant,
}

struct Sent {
    deadline: Instant,
    /// Where its packet ends in the connection's stream.
    end: u64,
    resolver: Resolver<Encoded, Error>,
}

pub(super) fn run(address: Address, mut poller: Poller, new_calls: &Receiver<Call>, shared: &Shared) {
    let now = Instant::now();
    let mut connection = Connection {
        shared,
        link: Link::new(address, Token(0), &poller),
        unsent: VecDeque::new(),
        sent: BTreeMap::new(),
        next_number: 0,
        last_heard: now,
        next_ping: now,
    };
    while !shared.is_finished() {
        connection.take_turn(new_calls, Instant::now());
        let has_work = || !new_calls.is_empty() || shared.is_finished();
        for event in poller.wait(connection.deadline(), has_work) {
            connection.link.notice(event);
        }
    }
}

impl Connection<'_> {
    fn take_turn(&mut self, new_calls: &Receiver<Call>, now: Instant) {
        // Reading comes first, so that no call is written to a connection that has already ended.
        if let Err(error) = self.read(now) {
            self.disconnect(&error, now);
        }
        new_calls.receive(&mut self.unsent);
        match self.link.advance(now) {
            Some(Change::Connected) => self.say_hello(now),
            Some(Change::Unreachable(error)) => {
                self.shared.is_failing.store(true, Ordering::Relaxed);
                self.withdraw(|_| true, &error);
            }
            None => {}
        }
        self.expire(now);
        if self.link.is_up()
            && let Err(error) = self.ping_if_silent(now).and_then(|()| self.write())
        {
            self.disconnect(&error, now);
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let oldest_unsent = self.unsent.front().map(|call| call.deadline);
        let oldest_sent = self.sent.values().next().map(|call| call.deadline);
        let ping = self.link.is_up().then_some(self.next_ping);
        earliest(earliest(oldest_unsent, oldest_sent), earliest(ping, self.link.deadline()))
    }

    fn note_sign_of_life(&mut self, now: Instant) {
        self.last_heard = now;
        self.next_ping = now + PING_AFTER;
    }

    fn say_hello(&mut self, now: Instant) {
        self.note_sign_of_life(now);
        let config = &self.shared.config;
        if let Some(name) = config.name.as_ref().filter(|_| !config.version_5) {
            let hello = Body::ClientHello { library: env!("CARGO_PKG_VERSION").as_bytes(), name: name.as_bytes() };
            wire::encode(config.header(), hello, self.link.output());
        }
    }

    /// TCP alone does not notice a server whose machine has vanished.
    fn ping_if_silent(&mut self, now: Instant) -> io::Result<()> {
        if now < self.next_ping {
            return Ok(());
        }
        let silence = now - self.last_heard;
        if silence > self.shared.config.timeout + RECONNECT_MARGIN {
            return Err(io::Error::other("the server does not answer pings"));
        }
        if silence >= FAILING_AFTER {
            self.shared.is_failing.store(true, Ordering::Relaxed);
        }
        self.next_ping = now + PING_AFTER;
        wire::encode(self.shared.config.header(), Body::Ping, self.link.output());
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        loop {
            while self.link.unwritten() < MAX_BUFFERED_BYTES
                && let Some(Call { mut packet, deadline, resolver }) = self.unsent.pop_front()
            {
                self.shared.release_bytes(packet.len());
                wire::set_id(&mut packet, (self.next_number % MAX_ID + 1) as i32);
                self.link.output().extend(packet);
                let end = self.link.written() + self.link.unwritten() as u64;
                self.sent.insert(self.next_number, Sent { deadline, end, resolver });
                self.next_number += 1;
            }
            self.link.flush()?;
            if self.unsent.is_empty() || self.link.unwritten() > 0 {
                return Ok(());
            }
        }
    }

    fn read(&mut self, now: Instant) -> io::Result<()> {
        while self.link.fill()? {
            while let Some((header, body, length)) = wire::decode(self.link.input()).map_err(io::Error::other)? {
                if body == Body::Error(code::BAD_VERSION) {
                    return Err(io::Error::other(
                        "the server does not know this version of the protocol; try version 5",
                    ));
                }
                // A late reply finds no call, and is dropped.
                if let Some(outcome) = outcome(body, self.shared.config.format)
                    && let Some(call) = self.number(header.id).and_then(|number| self.sent.remove(&number))
                {
                    self.shared.finish(call.resolver, outcome);
                }
                self.link.consume(length);
                self.link.mark_healthy();
            }
            self.note_sign_of_life(now);
            self.shared.is_failing.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The number of the latest call that had this id.
    fn number(&self, id: i32) -> Option<u64> {
        let first = u64::try_from(id).ok()?.checked_sub(1)?;
        let latest = self.next_number.checked_sub(1)?;
        Some(latest - latest.checked_sub(first)? % MAX_ID)
    }

    fn expire(&mut self, now: Instant) {
        while let Some(oldest) = self.sent.first_entry().filter(|oldest| oldest.get().deadline <= now) {
            self.shared.finish(oldest.remove().resolver, Err(Error::TimedOut));
        }
        self.withdraw(|call| call.deadline <= now, &io::ErrorKind::TimedOut.into());
    }

    /// Fails the oldest unsent calls, for as long as `is_due` holds.
    fn withdraw(&mut self, is_due: impl Fn(&Call) -> bool, cause: &io::Error) {
        while self.unsent.front().is_some_and(&is_due)
            && let Some(call) = self.unsent.pop_front()
        {
            self.shared.release_bytes(call.packet.len());
            let cause = format!("cannot reach {}: {cause}", self.link.address());
            self.shared.finish(call.resolver, Err(Error::NotSent(cause)));
        }
    }

    fn disconnect(&mut self, cause: &io::Error, now: Instant) {
        self.shared.is_failing.store(true, Ordering::Relaxed);
        let cause = format!("{}: {cause}", self.link.address());
        for call in std::mem::take(&mut self.sent).into_values() {
            let error = if call.end <= self.link.written() { Error::Lost } else { Error::NotSent };
            self.shared.finish(call.resolver, Err(error(cause.clone())));
        }
        self.link.disconnect(now);
    }
}

/// `None` for a packet that ends no call.
fn outcome(reply: Body, format: Format) -> Option<Result<Encoded, Error>> {
    let (code, payload) = match reply {
        Body::Response { code: code::SUCCESS, result, .. } => {
            return Some(Ok(Encoded { format, bytes: result.into() }));
        }
        Body::InspectAck(result) => return Some(Ok(Encoded { format: Format::Edn, bytes: result.into() })),
        Body::Response { code, result, .. } => (code, result),
        Body::Error(code) => (code, b"the server could not answer".as_slice()),
        _ => return None,
    };
    Some(Err(match code {
        code::NOT_FOUND => Error::NoSuchFunction,
        code::BUSY => Error::Busy,
        // A JVM in debug mode sends a map with a stack trace, which is shown as it is.
        code::EXCEPTION => {
            Error::Exception(format.decode(payload).unwrap_or_else(|_| String::from_utf8_lossy(payload).into()))
        }
        other => Error::Code(other),
    }))
}
