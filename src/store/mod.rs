//! Tables in SQLite, and write-behind from there into PostgreSQL.
//!
//! ```text
//! Writer::write ─► batcher's thread ─► SQLite ─► forwarder's thread ─► PostgreSQL
//!        ▲               │               ▲               │
//!        └─ acknowledged ┘               └─── delete ────┘
//! ```
//!
//! SQLite is the database, or with PostgreSQL the journal in front of it. A table's owner describes it as a
//! [`Table`], gets a [`Writer`] from [`Store::attach`], and queries through [`Store::reader`].
//!
//! ```
//! use bidloop::store::{Column, Config, Error, Store, Table};
//!
//! static VISITS: Table = Table::new("visits", 1, &[Column::text("id"), Column::integer("time")]);
//!
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open(folder.path(), Config::default())?;
//! store.attach(&VISITS)?.write_row(&["first".into(), 1000.into()]).wait()?;
//! store.reader().everywhere("SELECT id FROM visits WHERE time >= $1", &[1000.into()], |row| {
//!     assert_eq!(row[0].as_text(), Some("first"));
//!     Ok::<_, Error>(())
//! })?;
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

mod backlog;
mod config;
mod error;
mod forwarder;
mod handle;
mod installments;
mod journal;
mod parts;
mod reader;
mod retention;
mod room;
mod rows;
#[doc(hidden)]
pub mod sql;
mod table;
mod writer;

pub use config::Config;
pub use handle::Store;
pub use reader::Reader;
pub use rows::Rows;
pub use sql::{Column, Value};
pub use table::Table;
pub use writer::Writer;

pub use crate::batch::Error;
