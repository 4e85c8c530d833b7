//! Many rows in one buffer, which a statement sees as the table `input`.
//!
//! A field is packed as an element of PostgreSQL's binary arrays: its length in four bytes (-1 for NULL), and then
//! its bytes, all big-endian.

use super::error::{Cause, Error};
use super::value::{Column, Kind, Value};

const NULL_LENGTH: i32 = -1;

#[derive(Clone, Debug)]
pub struct Input {
    columns: &'static [Column],
    packed: Vec<u8>,
    rows: usize,
}

impl Input {
    pub fn new(columns: &'static [Column]) -> Self {
        Self { columns, packed: Vec::new(), rows: 0 }
    }

    /// Adds a row, with a value for each column in order. What either database would refuse is refused here.
    pub fn push(&mut self, row: &[Value]) -> Result<(), Error> {
        if row.len() != self.columns.len() {
            let message = format!("the table has {} columns, not {}", self.columns.len(), row.len());
            return Err(Error::new(Cause::Invalid, message));
        }
        let mut bytes = 0;
        for (column, value) in self.columns.iter().zip(row) {
            if let Some(fault) = fault(column, value) {
                return Err(Error::new(Cause::BadRow, format!("`{}` {fault}", column.name)));
            }
            bytes += 4 + value.as_text().map_or(8, str::len);
        }
        self.packed.reserve(bytes);
        for value in row {
            match value {
                Value::Null => self.packed.extend(NULL_LENGTH.to_be_bytes()),
                Value::Integer(number) => self.push_field(&number.to_be_bytes()),
                Value::Text(text) => self.push_field(text.as_bytes()),
            }
        }
        self.rows += 1;
        Ok(())
    }

    fn push_field(&mut self, bytes: &[u8]) {
        self.packed.extend((bytes.len() as i32).to_be_bytes());
        self.packed.extend_from_slice(bytes);
    }

    pub fn append(&mut self, other: &Self) {
        assert_eq!(self.columns.len(), other.columns.len(), "only rows of one shape are joined");
        self.packed.extend_from_slice(&other.packed);
        self.rows += other.rows;
    }

    /// Copies of its rows, in order and `rows` at a time.
    pub(in crate::store) fn chunks(&self, rows: usize) -> impl Iterator<Item = Self> {
        let mut fields = self.fields();
        (0..self.rows).step_by(rows).map(move |first| {
            let mut chunk = Self::new(self.columns);
            chunk.rows = rows.min(self.rows - first);
            for Field(bytes) in fields.by_ref().take(chunk.rows * self.columns.len()) {
                chunk.packed.extend_from_slice(bytes);
            }
            chunk
        })
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn bytes(&self) -> usize {
        self.packed.len()
    }

    pub(super) fn columns(&self) -> &'static [Column] {
        self.columns
    }

    /// Every field, row after row.
    pub(super) fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let mut rest = &self.packed[..];
        std::iter::from_fn(move || {
            let length = i32::from_be_bytes(*rest.first_chunk()?);
            let (field, after) = rest.split_at(4 + length.max(0) as usize);
            rest = after;
            Some(Field(field))
        })
    }

    /// Puts `WITH input (columns) AS (source)` in front of a statement, which may have a `WITH` of its own.
    pub(super) fn define(&self, source: &str, sql: &str) -> String {
        let names = Vec::from_iter(self.columns.iter().map(|column| format!("\"{}\"", column.name))).join(", ");
        match sql.trim_start().strip_prefix("WITH ") {
            Some(rest) => format!("WITH input ({names}) AS ({source}), {rest}"),
            None => format!("WITH input ({names}) AS ({source}) {sql}"),
        }
    }
}

/// A field with its length in front.
pub(super) struct Field<'a>(pub &'a [u8]);

impl<'a> Field<'a> {
    /// `None` for NULL.
    pub(super) fn content(&self) -> Option<&'a [u8]> {
        let (length, content) = self.0.split_at(4);
        (length != NULL_LENGTH.to_be_bytes()).then_some(content)
    }
}

fn fault(column: &Column, value: &Value) -> Option<&'static str> {
    match (column.kind, value) {
        (_, Value::Null) if !column.nullable => Some("may not be null"),
        (Kind::Integer, Value::Text(_)) => Some("must be an integer"),
        (Kind::Text, Value::Integer(_)) => Some("must be text"),
        (_, Value::Text(text)) if text.contains('\0') => {
            Some("holds a NUL character, which SQL text cannot; remove it")
        }
        _ => None,
    }
}
