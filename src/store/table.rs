//! A table's description, and the SQL that follows from it.

pub(super) use super::sql::Kind;
use super::{Column, Error};

/// Records the version of every table, in both databases.
pub(super) const CREATE_VERSIONS: &str =
    "CREATE TABLE IF NOT EXISTS bidloop_schema (name TEXT PRIMARY KEY, version BIGINT NOT NULL)";
pub(super) const SELECT_VERSION: &str = "SELECT version FROM bidloop_schema WHERE name = $1";

/// A table that is alike in SQLite and PostgreSQL. Its rows are inserted, and never updated.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub(super) name: &'static str,
    pub(super) version: i64,
    pub(super) columns: &'static [Column],
    pub(super) indexes: &'static [&'static [&'static str]],
    pub(super) remote_index: Option<&'static [&'static str]>,
    pub(super) forwarded: bool,
    pub(super) essential: bool,
    pub(super) time_column: Option<&'static str>,
}

impl Table {
    /// The first column is `id`, and a row whose id is already stored is skipped. Raise `version` when the
    /// columns change.
    pub const fn new(name: &'static str, version: i64, columns: &'static [Column]) -> Self {
        Self {
            name,
            version,
            columns,
            indexes: &[],
            remote_index: None,
            forwarded: true,
            essential: false,
            time_column: None,
        }
    }

    /// Indexes, each a list of columns. `id` has one already.
    pub const fn indexes(self, indexes: &'static [&'static [&'static str]]) -> Self {
        Self { indexes, ..self }
    }

    /// An index that only PostgreSQL keeps.
    pub(super) const fn remote_index(self, columns: &'static [&'static str]) -> Self {
        Self { remote_index: Some(columns), ..self }
    }

    /// Keeps its rows in SQLite even when there is a PostgreSQL.
    pub const fn local(self) -> Self {
        Self { forwarded: false, ..self }
    }

    /// Gives its rows their own queue and a reserve in the journal, which other tables' traffic cannot fill.
    /// A row that PostgreSQL refuses is never set aside: it stays in the journal, and is offered again.
    /// Retention leaves it alone until [`Writer::spare`](super::Writer::spare) says which rows are needed.
    pub const fn essential(self) -> Self {
        Self { essential: true, ..self }
    }

    /// Names the column of Unix milliseconds that retention goes by. Without one, no row expires.
    pub const fn expires_by(self, time_column: &'static str) -> Self {
        Self { time_column: Some(time_column), ..self }
    }

    /// Names go into SQL as they are, so they must be plain.
    pub(super) fn check_description(&self) -> Result<(), Error> {
        let in_name = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        let names = || self.columns.iter().map(|column| column.name);
        let mut mentioned = self.indexes.iter().copied().flatten().chain(&self.time_column);
        let fault = if !names().chain([self.name]).all(|name| !name.is_empty() && name.bytes().all(in_name)) {
            "names may hold only a-z, 0-9 and _"
        } else if self.columns.first().is_none_or(|first| first.name != "id" || first.nullable) {
            "its first column must be `id`, and not nullable"
        } else if !mentioned.all(|wanted| names().any(|name| name == *wanted)) {
            "an index or `expires_by` names a column that it lacks"
        } else {
            return Ok(());
        };
        Err(Error::Rejected(format!("the description of table `{}` is wrong: {fault}", self.name)))
    }

    pub(super) fn check_version(&self, found: i64, place: &str) -> Result<(), Error> {
        let Self { name, version, .. } = self;
        let (age, cure) = if found > *version { ("a newer", "upgrade bidloop") } else { ("an older", "migrate it") };
        if found == *version {
            return Ok(());
        }
        Err(Error::Rejected(format!(
            "table `{name}` in {place} has {age} schema, version {found}, and this program knows version {version}; \
             {cure}, or use another database"
        )))
    }

    /// The statements that create it, given a database's words for the kinds and its table options.
    pub(super) fn create_sql(&self, type_name: fn(Kind) -> &'static str, options: &str) -> String {
        let Self { name, version, .. } = self;
        let columns = self.list(|_, column| {
            let null = if column.nullable { "" } else { " NOT NULL" };
            format!("\"{}\" {}{null}", column.name, type_name(column.kind))
        });
        let mut sql = format!("CREATE TABLE IF NOT EXISTS \"{name}\" ({columns}, UNIQUE (id)){options};");
        for index in self.indexes.iter().chain(&self.remote_index) {
            let (suffix, columns) = (index.join("_"), index.join("\", \""));
            sql += &format!("CREATE INDEX IF NOT EXISTS \"{name}_by_{suffix}\" ON \"{name}\" (\"{columns}\");");
        }
        sql + &format!("INSERT INTO bidloop_schema VALUES ('{name}', {version}) ON CONFLICT (name) DO NOTHING;")
    }

    pub(super) fn column_names(&self) -> String {
        self.list(|_, column| format!("\"{}\"", column.name))
    }

    /// Something for each column and its position from 1, with commas between.
    pub(super) fn list(&self, each: impl Fn(usize, &Column) -> String) -> String {
        Vec::from_iter(self.columns.iter().zip(1..).map(|(column, position)| each(position, column))).join(", ")
    }
}
