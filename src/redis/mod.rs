//! A Redis client for one server, a cluster or a Sentinel group.
//!
//! One IO thread owns every connection, and puts the commands of all callers into one pipeline per node.
//! Callers encode commands and decode replies on their own threads. It needs no server around it.
//!
//! ```no_run
//! use bidloop::redis::{Client, Command, Script};
//!
//! # fn main() -> Result<(), bidloop::redis::Error> {
//! let redis = Client::connect("redis://127.0.0.1:6379")?;
//! let visits: i64 = redis.call(Command::new("INCR").arg("visits")).wait()?; // or `.await`
//!
//! let double = Script::new("return redis.call('INCRBY', KEYS[1], ARGV[1])");
//! let doubled: i64 = redis.call(double.call(1).arg("visits").arg(visits)).wait()?;
//! # Ok(())
//! # }
//! ```
//!
//! To see how it works, read `io_thread.rs` and then `pipeline.rs`. Finding servers, logging in and trying again
//! are all in `topology/`, which those two files do not need.

// On the caller's thread.
mod argument;
mod client;
mod command;
mod error;
mod reply;
mod script;
mod settings;
mod sha1;

// On both sides.
mod call;
mod catalog;
mod resp;
mod slot;
mod trouble;

// On the IO thread.
mod io_thread;
mod job;
mod pipeline;
mod script_cache;
mod topology;
mod tracker;

pub use argument::Argument;
pub use client::{Client, Pending, Pipelined};
pub use command::Command;
pub use error::Error;
pub use reply::{FromReply, Reply};
pub use resp::{Items, Value};
pub use script::Script;
pub use settings::Settings;
pub use slot::slot_of;
pub use trouble::{Cause, Trouble};
