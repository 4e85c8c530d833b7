//! RPC as a protocol of the engine.
//!
//! The worker answers pings and hellos, and notes interrupts. Calls and inspections go to the business
//! threads. Serial mode is kept by [`calls`], not by the engine, so the connection is still being read
//! while a call runs.

mod calls;
mod inspect;
mod network;

use std::net::SocketAddr;
use std::sync::Arc;

pub use network::Network;

use self::calls::{Calls, Ticket};
use self::inspect::{Clients, Presence};
use super::functions::Kind;
use super::outcome::Blame;
use super::wire::{self, Body, Header, Malformed, NO_EXTENSIONS, code};
use super::{Fault, Format, Functions, MAX_RESULT_BYTES, USUAL_MESSAGE_BYTES};
use crate::engine::{Frame, Order, Priority, Protocol, Refusal, Rules, Step, Wire};
use crate::telemetry::log;
use crate::telemetry::metrics::Counter;

/// With this many calls of one connection unanswered, it is not read.
const MAX_CALLS_IN_FLIGHT: u32 = 1024;

/// Serves [`Functions`] over the wire: give it to [`Server::listen`](crate::engine::Server::listen).
pub struct Service {
    functions: Functions,
    serial: bool,
    allowed: Option<Vec<Network>>,
    clients: Arc<Clients>,
    successes: Counter,
    failures: Counter,
}

/// One connection.
pub struct Session {
    peer: SocketAddr,
    calls: Arc<Calls>,
    presence: Option<Presence>,
}

/// A call or an inspection, copied out of the worker's buffer.
pub struct Request {
    packet: Vec<u8>,
    ticket: Option<Arc<Ticket>>,
}

impl Service {
    /// Runs a connection's calls in parallel. The wire has no authentication, so only loopback peers get in.
    pub fn new(functions: Functions) -> Self {
        let count = |result| Counter::new("bidloop_rpc_calls_total", "RPC calls run.", &[("result", result)]);
        let (successes, failures) = (count("success"), count("failure"));
        Self { functions, serial: false, allowed: None, clients: Clients::new(), successes, failures }
    }

    /// Runs each connection's calls one after another. Connections still run in parallel.
    #[must_use]
    pub fn serial(self) -> Self {
        Self { serial: true, ..self }
    }

    /// Lets in the peers of these networks, and no others.
    #[must_use]
    pub fn allow(self, networks: Vec<Network>) -> Self {
        Self { allowed: Some(networks), ..self }
    }

    /// The reply, which is empty if the call was interrupted.
    async fn call(&self, header: Header, request: Body<'_>, ticket: &Ticket) -> Vec<u8> {
        let Body::Request { content_type, name, arguments, extensions } = request else { unreachable!() };
        let mut reply = Vec::new();
        ticket.wait_for_turn().await;
        let Some(format) = Format::of_content_type(content_type) else {
            let message = format!("content type {content_type} is not served; use json (1) or clj (2)");
            write_exception(header, Format::Json, &message, NO_EXTENSIONS, &mut reply);
            return reply;
        };
        let Some(function) = str::from_utf8(name).ok().and_then(|name| self.functions.find(name)) else {
            wire::encode(header, Body::Error(code::NOT_FOUND), &mut reply);
            return reply;
        };

        let mut success = Vec::with_capacity(USUAL_MESSAGE_BYTES);
        let opening = Body::Response { content_type, code: code::SUCCESS, result: &[], extensions: &[] };
        wire::encode(header, opening, &mut success);
        let start = success.len();
        let running = std::pin::pin!(function.call(format, arguments, success));
        let fault = match ticket.unless_interrupted(running, function.kind != Kind::Blocking).await {
            None => return reply,
            Some(Ok(mut success)) if success.len() - start <= MAX_RESULT_BYTES => {
                self.successes.add(1);
                wire::end_payload(header, start, extensions, &mut success);
                return success;
            }
            Some(Ok(_)) => Fault::failed(Malformed::TooLong(header, MAX_RESULT_BYTES)),
            Some(Err(fault)) => fault,
        };
        self.failures.add(1);
        match fault.blame {
            Blame::Load => wire::encode(header, Body::Error(code::BUSY), &mut reply),
            Blame::Function | Blame::Caller => write_exception(header, format, &fault.message, extensions, &mut reply),
        }
        reply
    }
}

impl Protocol for Service {
    type Session = Session;
    type Request = Request;
    type Receipt = Header;

    fn rules(&self) -> Rules {
        let default = Rules::default();
        // A client may connect long before its first call.
        Rules {
            order: Order::Completion { max_in_flight: MAX_CALLS_IN_FLIGHT },
            first_message: default.idle,
            ..default
        }
    }

    fn open(&self, peer: SocketAddr) -> Option<Session> {
        let ip = peer.ip().to_canonical();
        if !self.allowed.as_ref().map_or(ip.is_loopback(), |allowed| allowed.iter().any(|network| network.contains(ip)))
        {
            log::warn("rpc_refused", format_args!("{ip} is not in the networks that may use the RPC port"));
            return None;
        }
        Some(Session { peer, calls: Calls::new(self.serial), presence: None })
    }

    fn decode(&self, session: &mut Session, wire: &mut Wire) -> Step<Request, Header> {
        let (header, body, length) = match wire::decode(wire.input) {
            Ok(Some(packet)) => packet,
            Ok(None) => return Step::Incomplete,
            Err(why) => {
                write_last_words(why, wire.output);
                return Step::Close;
            }
        };
        let packet;
        (packet, wire.input) = wire.input.split_at(length);
        let hand_over = |ticket| {
            let request = Request { packet: packet.to_vec(), ticket };
            Step::Request(Frame { request, receipt: header, priority: Priority::Normal, last: false })
        };
        let reply = match body {
            // The wire cannot say "go elsewhere" without failing a call, so a server that only drains still serves.
            Body::Request { .. } if wire.stopping => Body::Error(code::BUSY),
            Body::Request { .. } => return hand_over(Some(session.calls.enter(header.id).into())),
            Body::Inspect { .. } => return hand_over(None),
            Body::Ping => Body::Pong,
            Body::Interrupt(id) => {
                session.calls.interrupt(id);
                return Step::Handled;
            }
            Body::ClientHello { library, name } => {
                session.presence = Some(self.clients.greet(session.peer, library, name));
                if header.version == 5 {
                    return Step::Handled;
                }
                // The field is for a version of slacker, which we are not.
                Body::ServerHello(b"")
            }
            _ => Body::Error(code::BAD_TYPE),
        };
        wire::encode(header, reply, wire.output);
        Step::Handled
    }

    async fn respond(&self, Request { packet, ticket }: Request) -> Vec<u8> {
        match (wire::decode(&packet), &ticket) {
            (Ok(Some((header, request, _))), Some(ticket)) => self.call(header, request, ticket).await,
            (Ok(Some((header, Body::Inspect { command, argument }, _))), None) => {
                let (answer, mut reply) =
                    (inspect::answer(command, argument, &self.functions, &self.clients), Vec::new());
                let body = answer.as_deref().map_or(Body::Error(code::EXCEPTION), Body::InspectAck);
                wire::encode(header, body, &mut reply);
                reply
            }
            _ => unreachable!("only whole calls and inspections are handed over"),
        }
    }

    fn keep_until_answered(&self, request: &Request) -> Option<Arc<dyn Send + Sync>> {
        Some(request.ticket.as_ref().filter(|_| self.serial)?.clone())
    }

    fn refuse(&self, header: Option<Header>, why: Refusal, output: &mut Vec<u8>) {
        if let Some(header) = header {
            wire::encode(
                header,
                Body::Error(if why == Refusal::Overloaded { code::BUSY } else { code::EXCEPTION }),
                output,
            );
        }
    }
}

fn write_exception(header: Header, format: Format, message: &str, extensions: &[u8], output: &mut Vec<u8>) {
    let result = &format.encode(&message).expect("any string can be encoded");
    wire::encode(
        header,
        Body::Response { content_type: format as u8, code: code::EXCEPTION, result, extensions },
        output,
    );
}

fn write_last_words(why: Malformed, output: &mut Vec<u8>) {
    match why {
        Malformed::Version => wire::encode(Header { version: 5, id: 0 }, Body::Error(code::BAD_VERSION), output),
        Malformed::Type(header) => wire::encode(header, Body::Error(code::BAD_TYPE), output),
        // A plain string reads the same in EDN.
        Malformed::TooLong(header, _) | Malformed::Extensions(header) => {
            write_exception(header, Format::Json, &why.to_string(), NO_EXTENSIONS, output);
        }
    }
}
