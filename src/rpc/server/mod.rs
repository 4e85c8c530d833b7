//! RPC as a protocol of the engine.
//!
//! The worker answers pings and hellos, and notes interrupts. Calls and inspections go to the business
//! threads. Serial mode is kept by [`calls`], not by the engine, so the connection is still being read
//! while a call runs.

mod calls;
mod inspect;
mod network;

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;

pub use network::Network;

use self::calls::{CallGuard, CallsInFlight};
use self::inspect::{ClientList, ListedClient};
use super::fault::{Fault, FaultKind};
use super::format::Format;
use super::functions::{Functions, Kind};
use super::limits::{MAX_RESULT_BYTES, USUAL_MESSAGE_BYTES};
use super::wire::{self, Body, Header, Malformed, NO_EXTENSIONS, code};
use crate::engine::{Frame, Order, Priority, Protocol, Refusal, Rules, Step, Wire};
use crate::telemetry::log;
use crate::telemetry::metrics::Counter;

/// With this many calls of one connection unanswered, it is not read.
const MAX_CALLS_IN_FLIGHT: u32 = 1024;

/// Serves [`Functions`] over the wire: give it to [`Server::listen`](crate::engine::Server::listen).
pub struct Service {
    functions: Functions,
    is_serial: bool,
    /// `None` is loopback.
    allowed: Option<Vec<Network>>,
    clients: Arc<ClientList>,
    successes: Counter,
    failures: Counter,
}

/// One connection.
pub struct Session {
    peer: SocketAddr,
    calls: Arc<CallsInFlight>,
    /// From its hello on.
    listed: Option<ListedClient>,
}

/// A call or an inspection, copied out of the worker's buffer.
pub struct Request {
    packet: Vec<u8>,
    /// An inspection has none.
    guard: Option<Arc<CallGuard>>,
}

impl Service {
    /// Runs a connection's calls in parallel. The wire has no authentication, so only loopback peers get in.
    pub fn new(functions: Functions) -> Self {
        let counter = |result| Counter::new("bidloop_rpc_calls_total", "RPC calls run.", &[("result", result)]);
        Self {
            functions,
            is_serial: false,
            allowed: None,
            clients: ClientList::new(),
            successes: counter("success"),
            failures: counter("failure"),
        }
    }

    /// Runs each connection's calls one after another. Connections still run in parallel.
    #[must_use]
    pub fn serial(self) -> Self {
        Self { is_serial: true, ..self }
    }

    /// Lets in the peers of these networks, and no others.
    #[must_use]
    pub fn allow(self, networks: Vec<Network>) -> Self {
        Self { allowed: Some(networks), ..self }
    }

    fn allows(&self, ip: IpAddr) -> bool {
        match &self.allowed {
            Some(networks) => networks.iter().any(|network| network.contains(ip)),
            None => ip.is_loopback(),
        }
    }

    /// The reply, which is empty if the call was interrupted.
    async fn call(&self, header: Header, request: Body<'_>, guard: &CallGuard) -> Vec<u8> {
        let Body::Request { content_type, name, arguments, extensions } = request else {
            unreachable!("only a call has a guard");
        };
        guard.wait_for_earlier_calls().await;
        let Some(format) = Format::of_content_type(content_type) else {
            let message = format!("content type {content_type} is not served; use json (1) or clj (2)");
            return exception(header, Format::Json, &message, NO_EXTENSIONS);
        };
        let Some(function) = str::from_utf8(name).ok().and_then(|name| self.functions.find(name)) else {
            return packet(header, Body::Error(code::NOT_FOUND));
        };

        // The function appends its result to the start of a successful reply.
        let success =
            packet(header, Body::Response { content_type, code: code::SUCCESS, result: &[], extensions: &[] });
        let result_start = success.len();
        let running = pin!(function.call(format, arguments, success));
        let can_be_stopped = function.kind != Kind::Blocking;
        let fault = match guard.unless_interrupted(running, can_be_stopped).await {
            None => return Vec::new(),
            Some(Ok(mut success)) if success.len() - result_start <= MAX_RESULT_BYTES => {
                self.successes.add(1);
                wire::end_payload(header, result_start, extensions, &mut success);
                return success;
            }
            // EDN can be longer than the JSON that it was made from.
            Some(Ok(_)) => Fault::failed(Malformed::TooLong(header, MAX_RESULT_BYTES)),
            Some(Err(fault)) => fault,
        };
        self.failures.add(1);
        match fault.kind {
            FaultKind::Busy => packet(header, Body::Error(code::BUSY)),
            FaultKind::Failed | FaultKind::Invalid => exception(header, format, &fault.message, extensions),
        }
    }

    fn inspect(&self, header: Header, request: Body) -> Vec<u8> {
        let Body::Inspect { command, argument } = request else {
            unreachable!("only calls and inspections are handed over");
        };
        match inspect::answer(command, argument, &self.functions, &self.clients) {
            Some(answer) => packet(header, Body::InspectAck(&answer)),
            None => packet(header, Body::Error(code::EXCEPTION)),
        }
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
        if !self.allows(ip) {
            log::warn("rpc_refused", format_args!("{ip} is not in the networks that may use the RPC port"));
            return None;
        }
        Some(Session { peer, calls: CallsInFlight::new(self.is_serial), listed: None })
    }

    fn decode(&self, session: &mut Session, wire: &mut Wire) -> Step<Request, Header> {
        let (header, body, length) = match wire::decode(wire.input) {
            Ok(Some(decoded)) => decoded,
            Ok(None) => return Step::Incomplete,
            Err(why) => {
                wire.output.extend(protocol_error(why));
                return Step::Close;
            }
        };
        let bytes = &wire.input[..length];
        wire.input = &wire.input[length..];
        match body {
            // The wire cannot say "go elsewhere" without failing a call, so a server that only drains still serves.
            Body::Request { .. } if wire.stopping => wire::encode(header, Body::Error(code::BUSY), wire.output),
            Body::Request { .. } => return hand_over(header, bytes, Some(session.calls.enter(header.id))),
            Body::Inspect { .. } => return hand_over(header, bytes, None),
            Body::Ping => wire::encode(header, Body::Pong, wire.output),
            Body::Interrupt(id) => session.calls.interrupt(id),
            Body::ClientHello { library, name } => {
                session.listed = Some(self.clients.add(session.peer, library, name));
                if header.version > 5 {
                    // The field is for a version of slacker, which we are not.
                    wire::encode(header, Body::ServerHello(b""), wire.output);
                }
            }
            _ => wire::encode(header, Body::Error(code::BAD_TYPE), wire.output),
        }
        Step::Handled
    }

    async fn respond(&self, request: Request) -> Vec<u8> {
        let Ok(Some((header, body, _))) = wire::decode(&request.packet) else {
            unreachable!("the worker has decoded this packet once already");
        };
        match &request.guard {
            Some(guard) => self.call(header, body, guard).await,
            None => self.inspect(header, body),
        }
    }

    /// In serial mode the next call starts only when this one's reply is queued, so replies keep their order.
    fn keep_until_answered(&self, request: &Request) -> Option<Arc<dyn Send + Sync>> {
        match &request.guard {
            Some(guard) if self.is_serial => Some(guard.clone()),
            _ => None,
        }
    }

    fn refuse(&self, header: Option<Header>, why: Refusal, output: &mut Vec<u8>) {
        if let Some(header) = header {
            let code = if why == Refusal::Overloaded { code::BUSY } else { code::EXCEPTION };
            wire::encode(header, Body::Error(code), output);
        }
    }
}

fn hand_over(header: Header, packet: &[u8], guard: Option<CallGuard>) -> Step<Request, Header> {
    let request = Request { packet: packet.to_vec(), guard: guard.map(Arc::new) };
    Step::Request(Frame { request, receipt: header, priority: Priority::Normal, last: false })
}

fn packet(header: Header, body: Body) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_MESSAGE_BYTES);
    wire::encode(header, body, &mut bytes);
    bytes
}

fn exception(header: Header, format: Format, message: &str, extensions: &[u8]) -> Vec<u8> {
    let result = &format.encode(&message).expect("a message can be encoded");
    packet(header, Body::Response { content_type: format as u8, code: code::EXCEPTION, result, extensions })
}

/// The last packet of a connection whose bytes cannot be followed any further.
fn protocol_error(why: Malformed) -> Vec<u8> {
    match why {
        Malformed::Version => packet(Header { version: 5, id: 0 }, Body::Error(code::BAD_VERSION)),
        Malformed::Type(header) => packet(header, Body::Error(code::BAD_TYPE)),
        // A plain string reads the same in EDN.
        Malformed::TooLong(header, _) | Malformed::Extensions(header) => {
            exception(header, Format::Json, &why.to_string(), NO_EXTENSIONS)
        }
    }
}
