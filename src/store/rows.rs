//! Rows on their way into a table.

use super::sql::{Input, Value};
use super::table::Table;
use crate::batch::Error;

/// Well within what PostgreSQL can index.
const MAX_ID_BYTES: usize = 1024;

/// Rows of one table that commit together.
#[derive(Clone, Debug)]
pub struct Rows {
    pub(super) table: &'static Table,
    pub(super) input: Input,
}

impl Rows {
    /// None yet.
    pub fn new(table: &'static Table) -> Self {
        Self { table, input: Input::new(table.columns) }
    }

    /// Adds a row, with a value for each column in order. What either database would refuse is refused here.
    pub fn push(&mut self, row: &[Value]) -> Result<(), Error> {
        if row.first().and_then(Value::as_text).is_some_and(|id| id.len() > MAX_ID_BYTES) {
            return Err(Error::Rejected(format!("`id` is longer than {MAX_ID_BYTES} bytes")));
        }
        Ok(self.input.push(row)?)
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.input.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.input.is_empty()
    }
}
