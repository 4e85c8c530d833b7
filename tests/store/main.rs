//! Write-behind: the batcher, SQLite, forwarding to PostgreSQL, and the device log.

#[path = "../support/mod.rs"]
mod support;

mod fixture;
#[cfg(feature = "postgres")]
mod forwarding;
mod tables;
