//! Write-behind: the batcher, SQLite, forwarding to PostgreSQL, and the device log.

#[path = "../support/mod.rs"]
mod support;

mod batcher;
#[cfg(feature = "postgres")]
mod connecting;
mod crashes;
mod device_log;
mod fixture;
#[cfg(feature = "postgres")]
mod forwarding;
#[cfg(feature = "postgres")]
mod hostile;
mod large_calls;
mod log_index;
mod tables;
mod transactions;
