//! Blocking transactions that work alike on SQLite and PostgreSQL.
//!
//! A [`Database`] gives each thread a [`Connection`], and a connection runs one [`Transaction`] at a time: a write,
//! which excludes other writers and is durable once committed, or a snapshot, which delays nobody. Statements take
//! the parameters `$1`, `$2`, …, and many rows at once as an [`Input`].
//!
//! Each database implements the two traits of `backend.rs`. Nothing here knows what the tables mean.

#![allow(dead_code, unused_imports, reason = "the ledger, which uses all of it, is behind another feature")]

mod backend;
mod database;
mod error;
mod input;
#[cfg(feature = "postgres")]
mod postgres;
mod row;
mod schema;
pub(super) mod sqlite;
mod transaction;
mod value;

pub(crate) use database::{Connection, Database};
pub(crate) use error::{Cause, Error, RecentFailure};
pub(crate) use input::Input;
pub(crate) use row::Row;
pub(crate) use transaction::Transaction;
pub(super) use value::Kind;
pub use value::{Column, Value};
