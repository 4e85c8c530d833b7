//! A table's description, and the SQL that follows from it.

use super::sql::{self, Column, Transaction};
use crate::batch::Error;

/// A table that is alike in SQLite and PostgreSQL. Its rows are inserted, and never updated.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub(super) name: &'static str,
    pub(super) version: i64,
    pub(super) columns: &'static [Column],
    pub(super) indexes: &'static [&'static [&'static str]],
    pub(super) essential: bool,
    pub(super) time_column: Option<&'static str>,
}

impl Table {
    /// The first column is `id`, and a row whose id is already stored is skipped. Raise `version` when the
    /// columns change.
    pub const fn new(name: &'static str, version: i64, columns: &'static [Column]) -> Self {
        Self { name, version, columns, indexes: &[], essential: false, time_column: None }
    }

    /// Indexes, each a list of columns. `id` has one already.
    pub const fn indexes(self, indexes: &'static [&'static [&'static str]]) -> Self {
        Self { indexes, ..self }
    }

    /// Gives its rows their own queue and a reserve in the journal, which other tables' traffic cannot fill.
    /// A row that PostgreSQL refuses is never set aside: it stays in the journal, and is offered again.
    /// Retention leaves it alone.
    pub const fn essential(self) -> Self {
        Self { essential: true, ..self }
    }

    /// Names the column of Unix milliseconds that retention goes by. Without one, no row expires.
    pub const fn expires_by(self, time_column: &'static str) -> Self {
        Self { time_column: Some(time_column), ..self }
    }

    /// Names go into SQL as they are, so they must be plain.
    pub(super) fn check_description(&self) -> Result<(), Error> {
        let has_column = |name: &&str| self.columns.iter().any(|column| column.name == *name);
        let fault = if !is_plain(self.name) || !self.columns.iter().all(|column| is_plain(column.name)) {
            "names may hold only a-z, 0-9 and _"
        } else if self.columns.first().is_none_or(|first| first.name != "id" || first.nullable) {
            "its first column must be `id`, and not nullable"
        } else if !self.indexes.concat().iter().chain(&self.time_column).all(has_column) {
            "an index or `expires_by` names a column that it lacks"
        } else {
            return Ok(());
        };
        Err(Error::Rejected(format!("the description of table `{}` is wrong: {fault}", self.name)))
    }

    /// Says whether the database has the table, and refuses another version of it.
    pub(super) fn is_in(&self, transaction: &mut Transaction) -> Result<bool, sql::Error> {
        match transaction.version(self.name)? {
            Some(found) if found != self.version => Err(transaction.wrong_version(self.name, found, self.version)),
            _ => transaction.has_table(self.name),
        }
    }

    /// Asking first spares a user who may only insert, and a disk that is full.
    pub(super) fn create_if_missing(&self, connection: &mut sql::Connection) -> Result<(), sql::Error> {
        let mut transaction = connection.append()?;
        if self.is_in(&mut transaction)? {
            return Ok(());
        }
        transaction.set_version(self.name, self.version)?;
        let name = self.name;
        let columns = Vec::from_iter(self.columns.iter().map(Column::definition)).join(", ");
        transaction.script(&format!("CREATE TABLE IF NOT EXISTS \"{name}\" ({columns}, UNIQUE (id)) {{strict}}"))?;
        self.create_indexes(&mut transaction)?;
        transaction.commit()
    }

    pub(super) fn create_indexes(&self, transaction: &mut Transaction) -> Result<(), sql::Error> {
        let name = self.name;
        for index in self.indexes {
            let suffix = index.join("_");
            let columns = index.join("\", \"");
            transaction
                .script(&format!("CREATE INDEX IF NOT EXISTS \"{name}_by_{suffix}\" ON \"{name}\" (\"{columns}\")"))?;
        }
        Ok(())
    }

    /// Inserts the rows of `input` whose ids are new, and counts them.
    pub(super) fn insert(&self, transaction: &mut Transaction, input: &sql::Input) -> Result<u64, sql::Error> {
        // OR FAIL saves SQLite from preparing to undo one statement, since a failure undoes the whole transaction.
        let insert = if transaction.is_postgres() { "INSERT" } else { "INSERT OR FAIL" };
        let sql = format!(
            "{insert} INTO \"{}\" ({}) SELECT * FROM input WHERE true ON CONFLICT (id) DO NOTHING",
            self.name,
            self.column_names()
        );
        transaction.execute_with(input, &sql, &[])
    }

    pub(super) fn column_names(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|column| format!("\"{}\"", column.name))).join(", ")
    }
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
}
