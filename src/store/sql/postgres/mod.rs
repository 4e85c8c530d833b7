//! PostgreSQL, over its own protocol.
//!
//! Nothing outlives a transaction on the server: settings are `SET LOCAL`, locks end with it, and statements have no
//! names. So a pooler such as PgBouncer may give each transaction another connection.

mod client;
mod failure;
mod login;
mod session;
mod socket;

pub(super) use session::Server;
