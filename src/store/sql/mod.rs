//! Blocking transactions that work alike on SQLite and PostgreSQL.
//!
//! A [`Database`] gives each thread a [`Connection`], and a connection runs one [`Transaction`] at a time: a write,
//! which excludes other writers and is durable once committed, or a snapshot, which delays nobody. Statements take
//! the parameters `$1`, `$2`, …, and many rows at once as an [`Input`].
//!
//! Each database implements the two traits of `backend.rs`. Nothing here knows what the tables mean.
//! The module is public only so that tests can run it against real servers.

mod backend;
mod database;
mod error;
mod input;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod row;
mod schema;
pub(super) mod sqlite;
mod transaction;
mod value;

pub use database::{Connection, Database};
pub use error::{Cause, Error, RecentFailure};
pub use input::Input;
pub use pool::Pool;
pub use row::Row;
pub use transaction::Transaction;
pub use value::{Column, Value};
