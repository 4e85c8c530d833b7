//! Two tables, and short ways to fill and query them.

use std::ops::Range;
use std::path::Path;

use bidloop::store::{Column, Config, Error, Reader, Rows, Store, Table, Value, Writer};
use tempfile::TempDir;

pub const COLUMNS: &[Column] = &[Column::integer("id"), Column::text("note").nullable(), Column::integer("time")];
pub static EVENTS: Table = Table::new("events", 1, COLUMNS).indexes(&[&["note", "time"]]).expires_by("time");
pub static LEDGER: Table = Table::new("ledger", 1, COLUMNS).essential().expires_by("time");

pub struct Fixture {
    pub events: Writer,
    pub ledger: Writer,
    pub store: Store,
    pub folder: TempDir,
}

impl Fixture {
    pub fn open(config: Config) -> Self {
        Self::open_in(TempDir::new().unwrap(), config)
    }

    pub fn open_in(folder: TempDir, config: Config) -> Self {
        let store = Store::open(folder.path(), config).unwrap();
        Self { events: store.attach(&EVENTS).unwrap(), ledger: store.attach(&LEDGER).unwrap(), store, folder }
    }

    pub fn reopen(self, config: Config) -> Self {
        self.store.close();
        Self::open_in(self.folder, config)
    }

    pub fn count(&self, table: &str) -> i64 {
        select(self.store.reader(), &format!("SELECT count(*) FROM {table}"), &[])[0][0].as_integer().unwrap()
    }
}

#[cfg(feature = "postgres")]
pub fn forwarding_to(url: String) -> Config {
    Config { database: Some(url), ..Config::default() }
}

pub fn rows(table: &'static Table, ids: Range<i64>, note: &str) -> Rows {
    let mut rows = Rows::new(table);
    ids.for_each(|id| rows.push(&[id.into(), note.into(), 0.into()]).unwrap());
    rows
}

/// From SQLite.
pub fn select(reader: &Reader, sql: &str, parameters: &[Value]) -> Vec<Vec<Value<'static>>> {
    let mut rows = Vec::new();
    reader.journal(sql, parameters, collect(&mut rows)).unwrap();
    rows
}

pub fn collect(rows: &mut Vec<Vec<Value<'static>>>) -> impl FnMut(&[Value]) -> Result<(), Error> {
    |row| {
        rows.push(row.iter().map(Value::to_static).collect());
        Ok(())
    }
}

/// A connection such as another program would open.
pub fn sqlite(folder: &Path) -> rusqlite::Connection {
    rusqlite::Connection::open(folder.join("events.db")).unwrap()
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, Error>, words: &str) -> Error {
    let error = outcome.err().expect("a refusal");
    assert!(error.to_string().contains(words), "{error}");
    error
}
