//! All of the crate's `unsafe`: calls into libc, vector instructions and raw pointers, each behind a safe interface.

#![allow(unsafe_code)]

mod atomic_box;
#[cfg(feature = "bidder")]
pub(crate) mod base64;
mod calendar;
mod errno;
mod exit;
mod mutex;
#[cfg(feature = "bidder")]
mod process;
#[cfg(feature = "bidder")]
mod random;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod resolver;
#[cfg(feature = "bidder")]
pub(crate) mod scan;
mod scheduling;
mod signals;
mod sockets;

use errno::check;

pub(crate) use atomic_box::AtomicBox;
#[cfg(feature = "store")]
pub(crate) use calendar::from_civil;
pub(crate) use calendar::{Civil, to_civil};
pub(crate) use exit::at_exit;
pub(crate) use mutex::lock;
#[cfg(feature = "bidder")]
pub(crate) use process::{kill_with_parent, send_signal};
#[cfg(feature = "bidder")]
pub(crate) use random::random_bytes;
pub(crate) use scheduling::{lower_priority, run_in_batches, runs_in_batches, stop_running_in_batches};
pub(crate) use signals::{Signal, Signals};
pub(crate) use sockets::{raise_open_file_limit, tune_listener};
