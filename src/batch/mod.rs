//! Write-behind: many callers' rows become few large writes.
//!
//! ```text
//! any thread ── submit ──► bounded queue ──► the batcher's thread ──► Sink::write(batch)
//!      ▲                                              │
//!      └───────────── promise, once written ──────────┘
//! ```
//!
//! One thread owns the [`Sink`]. It takes whatever has queued up while the last write was under way, so
//! batches grow with load and a lone row leaves at once.

mod batcher;
mod config;
mod error;
mod flusher;
mod queue;
mod sink;

pub use batcher::Batcher;
pub use config::Config;
pub use error::{Error, Failure};
pub use sink::{Item, Sink};
