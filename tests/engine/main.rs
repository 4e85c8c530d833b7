//! The engine and HTTP, through real sockets.

mod examples;
mod fixture;
mod framing;
mod guides;
mod handlers;
mod hostile;
mod imports;
mod library;
mod overload;
mod protocols;
mod shutdown;
mod sockets;
#[path = "../support/mod.rs"]
mod support;
mod tasks;
#[cfg(feature = "tls")]
mod tls;
