//! SQLite: the file `events.db`.
//!
//! The process has one connection that writes, and threads take turns with it. Each thread has its own for
//! snapshots, which the write-ahead log keeps from delaying the writer.

mod connect;
mod fair_lock;
mod file;
mod reserve;
mod statement;
mod writer;

pub(in crate::store) use file::{FILE_NAME, File};
