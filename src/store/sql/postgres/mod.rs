//! PostgreSQL, over its own protocol.
//!
//! Nothing outlives a transaction on the server: settings are `SET LOCAL`, locks end with it, and statements have no
//! names. So a pooler such as PgBouncer may give each transaction another connection.

#[cfg(feature = "tls")]
mod binding;
mod client;
mod connect;
mod encryption;
mod failure;
mod login;
mod passfile;
mod session;
mod settings;
mod socket;
mod target;

pub(super) use session::Server;
