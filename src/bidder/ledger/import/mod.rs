//! Bringing older money into the ledger, apart from the rounds. Each step is one transaction, or may be repeated.
//!
//! *Version 1* is the ledger that bidloop 0.1 kept.
//!
//! `version1.rs` upgrades a database where it lies, `redis.rs` takes over what version 1 kept in Redis, and `merge.rs`
//! adds a data folder's ledger to the one in PostgreSQL when `--database` is first given.

mod adopt;
mod merge;
mod redis;
mod version1;

pub use adopt::TIMEOUT;
pub use merge::{drop_merged, merge};
pub use redis::{take_over_redis, wait_for_old_instances};
pub use version1::{apply_limits, is_partial, upgrade};
