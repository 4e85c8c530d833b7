//! The threads, and the hand-overs between them.
//!
//! ```text
//!           sockets            request + completion token
//! boss ───────────────► workers ────────────────────────► business threads
//! accepts               frame   ◄──────────────────────── run handlers
//!                                    reply + token
//! ```
//!
//! A [`Server`] runs any number of [`Protocol`]s on these threads. The rest of this module is what
//! handlers, and the clients in the layers above, are built from.

pub(crate) mod net;
pub(crate) mod runtime;
mod server;

pub use crate::telemetry::{log, metrics};
pub use runtime::{
    Abandoned, Promise, Refusal, Resolver, Sleep, before, block_on, promise, sleep, sleep_until, spawn, stopping,
    unblock,
};
pub use server::{
    Certificate, Config, Frame, Order, Priority, Protocol, Rules, Running, Server, Step, Wire, run, serve,
};
