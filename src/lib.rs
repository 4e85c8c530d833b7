//! A hand-rolled epoll server, and what is built on it.
//!
//! ```text
//!            sockets            request + completion token           commands
//! boss ───────────────► workers ──────────────────────────► business ────────► Redis IO ══► Redis
//! accepts               mio loops:                          threads:  ◄──────── one pipeline
//!                       framing only ◄───────────────────── handlers   replies  per node
//!                                      response + token         │
//!                                                               └─ rows ─► batcher ─► SQLite ─► PostgreSQL
//! ```
//!
//! From the bottom up:
//!
//! - [`engine`] has the threads, the executor and the [`Promise`](engine::Promise), and runs any
//!   [`Protocol`](engine::Protocol).
//! - [`http`] is one such protocol, with a router. Start there, and hand the router to [`serve`].
//! - [`redis`] puts every thread's commands into one pipeline, and [`batch`] turns many rows into few writes.
//!   Both also work with no server around them.
//! - `rpc` offers functions over a multiplexed wire and over HTTP, `store` keeps rows in SQLite and PostgreSQL,
//!   and `bidder` answers OpenRTB. Each is behind the feature of its name.
//!
//! `docs/rust-guide.md` builds a first service, and `docs/tour.md` follows one request through the source.

#[cfg(feature = "bidder")]
#[doc(hidden)]
pub mod app;
pub mod batch;
#[cfg(feature = "bidder")]
pub mod bidder;
#[cfg(feature = "store")]
#[doc(hidden)]
pub mod device_log;
pub mod engine;
pub mod http;
pub mod redis;
#[cfg(feature = "rpc")]
pub mod rpc;
#[cfg(feature = "store")]
pub mod store;
mod sys;
mod telemetry;
mod text;

pub use engine::serve;
