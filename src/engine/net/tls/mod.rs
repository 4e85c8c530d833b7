//! TLS, as one more kind of stream.
//!
//! A [`Client`] or a [`Server`] wraps a connected socket in a [`Stream`], which is read and written like the socket.
//! Without the feature `tls`, the same types exist but cannot be made: their constructors fail with an error that
//! names the feature. Callers therefore need no `cfg`, and have no path that falls back to the clear.

#[cfg(not(feature = "tls"))]
mod absent;
#[cfg(feature = "tls")]
mod client;
#[cfg(feature = "tls")]
mod errors;
#[cfg(feature = "tls")]
mod identity;
#[cfg(feature = "tls")]
mod provider;
#[cfg(feature = "tls")]
mod server;
#[cfg(feature = "tls")]
mod stream;
#[cfg(all(test, feature = "tls"))]
mod tests;
mod trust;

#[cfg(not(feature = "tls"))]
pub use absent::{Client, Identity, Server, Stream, handshake_timed_out, is_tls_failure};
pub use trust::Trust;
#[cfg(feature = "tls")]
pub use {
    client::Client, errors::handshake_timed_out, errors::is_tls_failure, identity::Identity, server::Server,
    stream::Stream,
};
