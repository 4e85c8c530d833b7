//! One row of a query's result.

use super::error::{Cause, Error};
use super::value::Value;

/// Columns count from 0. Reading one as a type that it does not have is an error, never a default.
pub struct Row<'a>(pub(super) &'a [Value<'a>]);

impl<'a> Row<'a> {
    pub fn values(&self) -> &'a [Value<'a>] {
        self.0
    }

    pub fn integer(&self, column: usize) -> Result<i64, Error> {
        self.0.get(column).and_then(Value::as_integer).ok_or_else(|| self.mismatch(column, "an integer"))
    }

    pub fn text(&self, column: usize) -> Result<&'a str, Error> {
        self.0.get(column).and_then(Value::as_text).ok_or_else(|| self.mismatch(column, "text"))
    }

    pub fn optional_integer(&self, column: usize) -> Result<Option<i64>, Error> {
        if self.is_null(column) { Ok(None) } else { self.integer(column).map(Some) }
    }

    pub fn optional_text(&self, column: usize) -> Result<Option<&'a str>, Error> {
        if self.is_null(column) { Ok(None) } else { self.text(column).map(Some) }
    }

    fn is_null(&self, column: usize) -> bool {
        self.0.get(column) == Some(&Value::Null)
    }

    fn mismatch(&self, column: usize, wanted: &str) -> Error {
        let found = match self.0.get(column) {
            None => "missing",
            Some(Value::Null) => "NULL",
            Some(Value::Integer(_)) => "an integer",
            Some(Value::Text(_)) => "text or a fraction",
        };
        let message = format!("column {column} of a query should be {wanted}, and is {found}; was its table altered?");
        Error::new(Cause::Invalid, message)
    }
}
