//! HTTP as a protocol of the engine: a head, then a body, then the router.
//!
//! One request of a connection runs at a time, so replies keep their order and unsafe methods never
//! overlap. A body is always read to its end, or the connection closes: its bytes are never taken for a request.

use std::mem;
use std::net::SocketAddr;

use super::head::{self, Head};
use super::response::{Persistence, ResponseFraming};
use super::{IntoResponse, Malformed, Request, Response, Router};
use crate::engine::net::buffer_pool;
use crate::engine::{Frame, Protocol, Refusal, Rules, Step, Wire};

/// Where one connection stands within a request.
#[derive(Default)]
pub struct Session {
    searched: usize,
    /// A request has just ended.
    may_skip_line: bool,
    /// Boxed, so that an idle connection stays small.
    awaiting_body: Option<Box<Head>>,
}

impl<State: Clone + Send + Sync + 'static> Protocol for Router<State> {
    type Session = Session;
    type Request = Request;
    type Receipt = ResponseFraming;

    fn rules(&self) -> Rules {
        self.rules
    }

    fn open(&self, _: SocketAddr) -> Option<Session> {
        Some(Session::default())
    }

    fn decode(&self, session: &mut Session, wire: &mut Wire) -> Step<Request, ResponseFraming> {
        // Old clients send an empty line after a body. Left waiting, it would be timed as a head that never ends.
        if session.may_skip_line && wire.input == b"\r" {
            return Step::Incomplete;
        }
        if let (true, [b'\r', b'\n', rest @ ..]) = (mem::take(&mut session.may_skip_line), wire.input) {
            wire.input = rest;
            return Step::Handled;
        }
        let is_head = session
            .awaiting_body
            .as_ref()
            .map_or(wire.input.starts_with(b"HEAD "), |head| head.request.framing.is_head);
        self.read_request(session, wire).unwrap_or_else(|Malformed(status, cause)| {
            Response::text(status, cause)
                .encode(ResponseFraming { is_head, persistence: Persistence::Close }, wire.output);
            Step::Close
        })
    }

    async fn respond(&self, request: Request) -> Vec<u8> {
        let framing = request.framing;
        let (response, mut reply) = (self.answer(request).await, buffer_pool::take(0));
        response.encode(framing, &mut reply);
        reply
    }

    fn refuse(&self, framing: Option<ResponseFraming>, why: Refusal, output: &mut Vec<u8>) {
        why.into_response()
            .encode(framing.unwrap_or(ResponseFraming { is_head: false, persistence: Persistence::Close }), output);
    }
}

impl<State: Clone + Send + Sync + 'static> Router<State> {
    fn read_request(
        &self,
        session: &mut Session,
        wire: &mut Wire,
    ) -> Result<Step<Request, ResponseFraming>, Malformed> {
        if let Some(mut head) = session.awaiting_body.take() {
            if head.body.read(&mut wire.input, &mut head.request.bytes)? {
                return Ok(self.frame(head.request, session, wire));
            }
            session.awaiting_body = Some(head);
            return Ok(Step::Incomplete);
        }
        let Some(mut head) = head::decode(wire, &mut session.searched, self.max_body_bytes)? else {
            return Ok(Step::Incomplete);
        };
        if head.body.read(&mut wire.input, &mut head.request.bytes)? {
            return Ok(self.frame(head.request, session, wire));
        }
        if head.expects_continue {
            wire.output.extend(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        session.awaiting_body = Some(Box::new(head));
        Ok(Step::Advanced)
    }

    fn frame(&self, mut request: Request, session: &mut Session, wire: &Wire) -> Step<Request, ResponseFraming> {
        session.may_skip_line = true;
        // Requests that the client has already pipelined are served before it is sent away.
        if wire.draining && matches!(wire.input, b"" | b"\r\n") {
            request.framing.persistence = Persistence::Close;
        }
        let (priority, receipt) = (self.assign(&mut request), request.framing);
        Step::Request(Frame { request, receipt, priority, last: receipt.persistence == Persistence::Close })
    }
}
