//! A transaction, on either database.

use std::ops::ControlFlow;
use std::time::Duration;

use super::backend::{Access, Dialect, Session, Statement};
use super::error::{Cause, Error, RecentFailure};
use super::input::Input;
use super::row::Row;
use super::value::Value;

/// Dropping it rolls it back. After one failure every later step fails too, so no half of it can commit.
pub struct Transaction<'a> {
    session: &'a mut dyn Session,
    dialect: Dialect,
    /// Where a write leaves word of how it went.
    health: Option<&'a RecentFailure>,
    failure: Option<Error>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(session: &'a mut dyn Session, dialect: Dialect, health: Option<&'a RecentFailure>) -> Self {
        Self { session, dialect, health, failure: None }
    }

    pub(super) fn begin(&mut self, access: Access, timeout: Duration) -> Result<(), Error> {
        self.step(|session| session.begin(access, timeout))
    }

    pub fn is_postgres(&self) -> bool {
        self.dialect == Dialect::Postgres
    }

    /// Runs one statement, and returns how many rows it changed.
    pub fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<u64, Error> {
        let statement = Statement { sql, parameters, input: None };
        self.step(|session| session.run(statement, &mut |_| ControlFlow::Continue(())))
    }

    /// Runs one statement, and collects what `read` makes of each row. A `read` that returns `()` streams.
    pub fn query<T, E: From<Error>>(
        &mut self,
        sql: &str,
        parameters: &[Value],
        read: impl FnMut(&Row) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        self.collect(Statement { sql, parameters, input: None }, read)
    }

    /// [`Self::query`] for a statement that returns one row at most.
    pub fn query_one<T, E: From<Error>>(
        &mut self,
        sql: &str,
        parameters: &[Value],
        read: impl FnMut(&Row) -> Result<T, E>,
    ) -> Result<Option<T>, E> {
        Ok(self.query(sql, parameters, read)?.into_iter().next())
    }

    /// Shows `each` the rows of a query until it has had enough. Stopping early ends the transaction.
    pub fn scan<E: From<Error>>(
        &mut self,
        sql: &str,
        parameters: &[Value],
        each: impl FnMut(&Row) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        self.visit(Statement { sql, parameters, input: None }, each)
    }

    /// [`Self::execute`] for a statement that reads the table `input`, such as
    /// `INSERT INTO t SELECT * FROM input WHERE true ON CONFLICT (id) DO NOTHING`. SQLite's grammar needs that `WHERE`.
    ///
    /// PostgreSQL gets all rows in one round trip. SQLite runs the statement for a few rows at a time, so it must
    /// treat each row by itself: no aggregate, and no key twice in an update. Without rows, nothing is run.
    pub fn execute_with(&mut self, input: &Input, sql: &str, parameters: &[Value]) -> Result<u64, Error> {
        if input.is_empty() {
            return Ok(0);
        }
        let statement = Statement { sql, parameters, input: Some(input) };
        self.step(|session| session.run(statement, &mut |_| ControlFlow::Continue(())))
    }

    /// [`Self::query`] with the table `input`. With `RETURNING id`, an insert tells which rows were new.
    pub fn query_with<T, E: From<Error>>(
        &mut self,
        input: &Input,
        sql: &str,
        parameters: &[Value],
        read: impl FnMut(&Row) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        if input.is_empty() {
            return Ok(Vec::new());
        }
        self.collect(Statement { sql, parameters, input: Some(input) }, read)
    }

    /// Runs statements that define tables. `{text}` and `{integer}` stand for the column types, and `{strict}`
    /// after a table's columns makes SQLite enforce them.
    pub fn script(&mut self, sql: &str) -> Result<(), Error> {
        let (text, integer, strict) = match self.dialect {
            Dialect::Sqlite => ("TEXT", "INTEGER", "STRICT"),
            Dialect::Postgres => ("TEXT COLLATE \"C\"", "BIGINT", ""),
        };
        let sql = sql.replace("{text}", text).replace("{integer}", integer).replace("{strict}", strict);
        self.step(|session| session.script(&sql))
    }

    /// Returns once the changes are on disk. See [`Error::outcome_unknown`].
    pub fn commit(mut self) -> Result<(), Error> {
        self.step(|session| session.commit())?;
        if let Some(health) = self.health {
            health.clear();
        }
        Ok(())
    }

    fn collect<T, E: From<Error>>(
        &mut self,
        statement: Statement,
        mut read: impl FnMut(&Row) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        let mut results = Vec::new();
        self.visit(statement, |row| {
            results.push(read(row)?);
            Ok::<_, E>(ControlFlow::Continue(()))
        })?;
        Ok(results)
    }

    fn visit<E: From<Error>>(
        &mut self,
        statement: Statement,
        mut each: impl FnMut(&Row) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        let mut last = Ok(ControlFlow::Continue(()));
        self.step(|session| {
            session.run(statement, &mut |row| {
                last = each(row);
                last.as_ref().map_or(ControlFlow::Break(()), |flow| *flow)
            })
        })?;
        if !matches!(last, Ok(ControlFlow::Continue(()))) {
            self.failure = Some(Error::new(Cause::Invalid, "a query of this transaction was stopped halfway"));
        }
        last.map(drop)
    }

    fn step<T>(&mut self, action: impl FnOnce(&mut dyn Session) -> Result<T, Error>) -> Result<T, Error> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let outcome = action(self.session);
        if let Err(error) = &outcome {
            self.failure = Some(error.clone());
            if let Some(health) = self.health
                && !matches!(error.cause, Cause::Invalid | Cause::BadRow)
            {
                health.record(error);
            }
        }
        outcome
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.session.end();
    }
}
