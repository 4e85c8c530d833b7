//! The versions of tables, which `bidloop_schema` records in both databases, and migrations between them.

use super::error::{Cause, Error};
use super::transaction::Transaction;

const CREATE_VERSIONS: &str =
    "CREATE TABLE IF NOT EXISTS bidloop_schema (name TEXT PRIMARY KEY, version BIGINT NOT NULL)";

impl Transaction<'_> {
    pub fn has_table(&mut self, name: &str) -> Result<bool, Error> {
        let sql = if self.is_postgres() {
            "SELECT 1 WHERE to_regclass(quote_ident($1)) IS NOT NULL"
        } else {
            "SELECT 1 FROM sqlite_schema WHERE type IN ('table', 'view') AND name = $1"
        };
        Ok(self.query_one(sql, &[name.into()], |row| row.integer(0))?.is_some())
    }

    pub fn version(&mut self, name: &str) -> Result<Option<i64>, Error> {
        if !self.has_table("bidloop_schema")? {
            return Ok(None);
        }
        self.query_one("SELECT version FROM bidloop_schema WHERE name = $1", &[name.into()], |row| row.integer(0))
    }

    pub fn set_version(&mut self, name: &str, version: i64) -> Result<(), Error> {
        self.lock_schema()?;
        let sql = "INSERT INTO bidloop_schema VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2";
        self.execute(sql, &[name.into(), version.into()])?;
        Ok(())
    }

    /// Brings `name` to the version `steps.len()`. The first step is the [script](Self::script) that creates
    /// version 1, and each later one leads to the next. Returns the version that it found, which is 0 for none.
    pub fn migrate(&mut self, name: &str, steps: &[&str]) -> Result<i64, Error> {
        let newest = steps.len() as i64;
        // Asking first spares a user who may not create tables.
        if self.version(name)? == Some(newest) {
            return Ok(newest);
        }
        self.lock_schema()?;
        let found = self.version(name)?.unwrap_or(0);
        if !(0..=newest).contains(&found) {
            return Err(self.wrong_version(name, found, newest));
        }
        for step in &steps[found as usize..] {
            self.script(step)?;
        }
        self.set_version(name, newest)?;
        Ok(found)
    }

    pub fn wrong_version(&self, name: &str, found: i64, known: i64) -> Error {
        let place = if self.is_postgres() { "PostgreSQL" } else { "events.db" };
        let (age, cure) = if found > known { ("a newer", "upgrade bidloop") } else { ("an older", "migrate it") };
        let message = format!(
            "table `{name}` in {place} has {age} schema, version {found}, and this program knows version {known}; \
             {cure}, or use another database"
        );
        Error::new(Cause::Refused, message)
    }

    /// Without this lock, instances that start together collide even with IF NOT EXISTS.
    pub fn lock_schema(&mut self) -> Result<(), Error> {
        if self.is_postgres() {
            self.script("SELECT pg_advisory_xact_lock(hashtext('bidloop_schema'))")?;
        }
        self.script(CREATE_VERSIONS)
    }
}
