//! The server: the boss, the workers and their connections.
//!
//! Read `protocol`, `boss`, `worker`, `connection`, `dispatch`, `admission` and `completion`, in that order, or
//! follow `docs/tour.md`.

mod admission;
mod arrival;
mod boss;
mod builder;
mod certificate;
mod completion;
mod config;
mod connection;
mod descriptors;
mod dispatch;
mod handshake;
mod phase;
mod protocol;
mod running;
mod stream;
#[cfg(test)]
mod tests;
mod worker;

pub use builder::{Server, run, serve};
pub use certificate::Certificate;
pub use config::Config;
pub use protocol::{Frame, Order, Priority, Protocol, Rules, Step, Wire};
pub use running::Running;
