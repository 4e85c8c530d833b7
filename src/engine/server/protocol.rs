//! What the engine asks of a wire protocol. A protocol sees bytes, never a socket.

use std::future::Future;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::engine::runtime::Refusal;

/// Framing, which runs on a worker, and answering, which runs on a business thread.
pub trait Protocol: Send + Sync + 'static {
    /// What one connection remembers between calls of [`Protocol::decode`].
    type Session: Send;
    /// A complete request.
    type Request: Send;
    /// The little that it takes to refuse a request after it has been handed over, such as its id.
    type Receipt: Copy + Send;

    /// Ordering and timeouts. It is called once, when the protocol is given to a server.
    fn rules(&self) -> Rules {
        Rules::default()
    }

    /// Starts a connection's session. `None` turns the peer away.
    fn open(&self, peer: SocketAddr) -> Option<Self::Session>;

    /// Takes at most one message from the front of `wire.input`. It must be quick and must not block.
    /// The engine keeps what is left, so this is also the place to refuse a message that is too long.
    fn decode(&self, session: &mut Self::Session, wire: &mut Wire) -> Step<Self::Request, Self::Receipt>;

    /// The reply's bytes, which may be none.
    fn respond(&self, request: Self::Request) -> impl Future<Output = Vec<u8>> + Send;

    /// Something that is dropped only once this request's reply is queued. A request that waits for that drop,
    /// and not for the end of `respond`, is certain to be answered later.
    fn keep_until_answered(&self, _request: &Self::Request) -> Option<Arc<dyn Send + Sync>> {
        None
    }

    /// Writes the reply to a request that `respond` will not answer. With no receipt, the request never
    /// arrived whole, and the connection closes.
    fn refuse(&self, receipt: Option<Self::Receipt>, why: Refusal, output: &mut Vec<u8>);
}

/// One connection, as [`Protocol::decode`] sees it.
pub struct Wire<'input, 'output> {
    /// Received bytes. Advance the slice past what you use.
    pub input: &'input [u8],
    /// Bytes to send, after the replies that are already due.
    pub output: &'output mut Vec<u8>,
    /// When the bytes were read.
    pub now: Instant,
    /// Whether the server is shutting down, so that the peer should be told to go elsewhere.
    pub draining: bool,
    /// Whether it has also stopped accepting, and waits only for its connections to fall quiet.
    pub stopping: bool,
}

/// What [`Protocol::decode`] found.
pub enum Step<Request, Receipt> {
    /// More bytes are needed.
    Incomplete,
    /// One part of a message is complete, such as a head. The next part gets a new [`Rules::arrival`].
    Advanced,
    /// A whole message needed no business thread, such as a ping.
    Handled,
    /// A request for [`Protocol::respond`].
    Request(Frame<Request, Receipt>),
    /// Nothing more can be understood. The connection closes once the replies it is owed are sent.
    Close,
}

/// A request, and how the engine should treat it.
pub struct Frame<Request, Receipt> {
    /// For [`Protocol::respond`].
    pub request: Request,
    /// For [`Protocol::refuse`].
    pub receipt: Receipt,
    /// How it fares under overload.
    pub priority: Priority,
    /// Whether the connection closes after its reply.
    pub last: bool,
}

/// How a request fares when there is more work than the business threads can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    /// Runs before the others, and has room kept for it in a full queue.
    Urgent,
    /// Waits its turn.
    #[default]
    Normal,
    /// Is refused, unrun, rather than wait longer than this for a thread.
    Perishable(Duration),
}

/// The order in which a connection's replies leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// As the requests came. They run one at a time.
    Request,
    /// As they finish. Reading pauses while `max_in_flight` requests are running.
    Completion {
        /// The limit for one connection.
        max_in_flight: u32,
    },
}

/// A protocol's ordering and timeouts. No deadline is renewed by a trickle of bytes.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// The order of replies.
    pub order: Order,
    /// From accepting a connection until its first message, or the first part of it, is complete.
    pub first_message: Duration,
    /// From the first byte of any message, or part, until its last.
    pub arrival: Duration,
    /// For a handler to answer, under [`Order::Request`].
    pub answer: Duration,
    /// For a peer that is owed bytes to read some.
    pub write_stall: Duration,
    /// Between a reply and the next request. Longer than a load balancer's usual 60 s, so that it closes first.
    pub idle: Duration,
}

impl Default for Rules {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            order: Order::Request,
            first_message: seconds(30),
            arrival: seconds(30),
            answer: seconds(60),
            write_stall: seconds(30),
            idle: seconds(620),
        }
    }
}
