//! HTTP as a protocol of the engine: finding where each request ends in a stream of bytes.
//!
//! A request is a *head* (the request line and the headers, up to an empty line) and then a *body*, whose length
//! the head gives. TCP may cut that anywhere, so half a request is no error: `decode` takes what it can use, and
//! the engine calls it again when more has come. [`Expecting`] remembers how far it got.
//!
//! `decode` runs on a worker and never calls a handler. `respond` runs on a business thread and never sees a
//! socket. The engine runs one request of a connection at a time, so responses keep their order.
//!
//! A body is always read to its end, or else the connection closes. Otherwise its bytes would be taken for the
//! next request.

use std::mem;
use std::net::SocketAddr;
use std::time::Instant;

use super::head::{self, Head};
use super::into_response::IntoResponse;
use super::request::Request;
use super::response::{Persistence, Response, ResponseFraming};
use super::router::Router;
use super::syntax::Malformed;
use crate::engine::{Frame, Protocol, Refusal, Rules, Step, Wire};

/// What one connection remembers between reads.
pub struct Session {
    peer: SocketAddr,
    expecting: Expecting,
}

/// The part of a request that comes next.
enum Expecting {
    /// The first `searched` bytes are known to hold no end of a head.
    Head { searched: usize },
    /// The rest of this head's body. It is boxed so that an idle connection stays small. Most requests arrive in
    /// one read, and never get here.
    Body(Box<Head>),
    /// The empty line that old clients send after a body, or else a head.
    StrayLine,
}

const NEW_HEAD: Expecting = Expecting::Head { searched: 0 };

type HttpStep = Step<Request, ResponseFraming>;

impl<State: Clone + Send + Sync + 'static> Protocol for Router<State> {
    type Session = Session;
    type Request = Request;
    type Receipt = ResponseFraming;

    fn rules(&self) -> Rules {
        self.rules
    }

    fn open(&self, peer: SocketAddr) -> Option<Session> {
        Some(Session { peer, expecting: NEW_HEAD })
    }

    fn decode(&self, session: &mut Session, wire: &mut Wire) -> HttpStep {
        match mem::replace(&mut session.expecting, NEW_HEAD) {
            Expecting::Head { searched } => self.read_head(session, wire, searched),
            Expecting::Body(head) => self.read_rest_of_body(session, wire, head),
            Expecting::StrayLine => self.skip_stray_line(session, wire),
        }
    }

    fn respond(&self, request: Request) -> impl Future<Output = Vec<u8>> {
        let framing = request.framing;
        let received = request.received();
        let destination = self.destination_of(&request);
        let running = self.run(request);

        async move {
            let response = running.await;
            // One reading of the clock serves both the metrics and the `Date` header.
            let now = Instant::now();
            destination.record(response.status(), now - received);
            response.into_bytes(framing, now)
        }
    }

    fn refuse(&self, framing: Option<ResponseFraming>, why: Refusal, output: &mut Vec<u8>) {
        // With no receipt, the request never arrived whole, and the engine closes the connection.
        let framing = framing.unwrap_or(ResponseFraming::closing(false));
        why.into_response().append_to(output, framing, Instant::now());
    }
}

impl<State: Clone + Send + Sync + 'static> Router<State> {
    /// Reads a head, and as much of its body as came with it.
    fn read_head(&self, session: &mut Session, wire: &mut Wire, searched: usize) -> HttpStep {
        let mut head = match head::decode(&mut wire.input, searched, self.max_body_bytes, session.peer, wire.now) {
            Ok(Some(head)) => head,
            Ok(None) => {
                session.expecting = Expecting::Head { searched: wire.input.len() };
                return Step::Incomplete;
            }
            Err(malformed) => return self.reject(malformed, wire.input.starts_with(b"HEAD "), wire),
        };
        match head.read_body(&mut wire.input) {
            Ok(true) => self.hand_over(session, wire, head.request),
            Ok(false) => {
                if head.expects_continue {
                    wire.output.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
                }
                session.expecting = Expecting::Body(Box::new(head));
                // The body gets a deadline of its own.
                Step::Advanced
            }
            Err(malformed) => self.reject(malformed, head.request.framing.is_head, wire),
        }
    }

    fn read_rest_of_body(&self, session: &mut Session, wire: &mut Wire, mut head: Box<Head>) -> HttpStep {
        match head.read_body(&mut wire.input) {
            Ok(true) => self.hand_over(session, wire, head.request),
            Ok(false) => {
                session.expecting = Expecting::Body(head);
                Step::Incomplete
            }
            Err(malformed) => self.reject(malformed, head.request.framing.is_head, wire),
        }
    }

    /// Left in the buffer, the line would be timed as a head that never ends.
    fn skip_stray_line(&self, session: &mut Session, wire: &mut Wire) -> HttpStep {
        match wire.input {
            b"\r" => {
                session.expecting = Expecting::StrayLine;
                Step::Incomplete
            }
            [b'\r', b'\n', rest @ ..] => {
                wire.input = rest;
                Step::Handled
            }
            _ => self.read_head(session, wire, 0),
        }
    }

    /// Gives a whole request to the engine, which queues it for a business thread.
    fn hand_over(&self, session: &mut Session, wire: &Wire, mut request: Request) -> HttpStep {
        session.expecting = Expecting::StrayLine;

        // A server that is shutting down sends the client away, but first serves what it has already pipelined.
        let is_last_buffered = matches!(wire.input, b"" | b"\r\n");
        if wire.draining && is_last_buffered {
            request.framing.persistence = Persistence::Close;
        }

        // The route is found here, on the worker, because its priority decides whether the request is admitted.
        let priority = self.assign_route(&mut request);
        let receipt = request.framing;
        let last = receipt.persistence == Persistence::Close;
        Step::Request(Frame { request, receipt, priority, last })
    }

    /// Answers from the worker, and closes: after bytes that make no sense, the next request cannot be found.
    fn reject(&self, Malformed(status, cause): Malformed, is_head: bool, wire: &mut Wire) -> HttpStep {
        (self.on_malformed)(status);
        Response::text(status, cause).append_to(wire.output, ResponseFraming::closing(is_head), wire.now);
        Step::Close
    }
}
