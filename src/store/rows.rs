//! Values, and rows packed into one buffer.
//!
//! The packing is that of PostgreSQL's binary COPY, so forwarding needs no second encoder: a count of fields,
//! then each field's length (-1 for NULL) and bytes, all big-endian.

use rusqlite::types::ValueRef;

use super::table::Kind;
use super::{Column, Error, Table, Value};

/// Well within what PostgreSQL can index.
const LONGEST_ID: usize = 1024;

impl Value<'_> {
    pub(super) fn as_field(&self) -> ValueRef<'_> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
        }
    }
}

/// Rows of one table that commit together.
#[derive(Clone, Debug)]
pub struct Rows {
    pub(super) table: &'static Table,
    pub(super) packed: Vec<u8>,
    count: usize,
}

impl Rows {
    /// None yet.
    pub fn new(table: &'static Table) -> Self {
        Self { table, packed: Vec::new(), count: 0 }
    }

    /// Adds a row, with a value for each column in order. What either database would refuse is refused here.
    pub fn push(&mut self, row: &[Value]) -> Result<(), Error> {
        let Table { name, columns, .. } = self.table;
        if row.len() != columns.len() {
            return Err(Error::Rejected(format!("`{name}` has {} columns, not {}", columns.len(), row.len())));
        }
        for (column, value) in columns.iter().zip(row) {
            check(column, value).map_err(|fault| Error::Rejected(format!("`{}` {fault}", column.name)))?;
        }
        self.packed.reserve(2 + row.iter().map(|value| 4 + value.as_text().map_or(8, str::len)).sum::<usize>());
        self.push_fields(row.iter().map(Value::as_field));
        Ok(())
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn push_fields<'a>(&mut self, fields: impl Iterator<Item = ValueRef<'a>>) {
        self.count += 1;
        self.packed.extend((self.table.columns.len() as i16).to_be_bytes());
        let mut put = |length: i32, bytes: &[u8]| {
            self.packed.extend_from_slice(&length.to_be_bytes());
            self.packed.extend_from_slice(bytes);
        };
        for field in fields {
            match field {
                ValueRef::Integer(number) => put(8, &number.to_be_bytes()),
                ValueRef::Text(text) => put(text.len() as i32, text),
                _ => put(-1, &[]),
            }
        }
    }
}

fn check(column: &Column, value: &Value) -> Result<(), String> {
    Err(match (column.kind, value) {
        (_, Value::Null) if !column.nullable => "may not be null".into(),
        (Kind::Integer, Value::Text(_)) => "must be an integer".into(),
        (Kind::Text, Value::Integer(_)) => "must be text".into(),
        (_, Value::Text(text)) if text.contains('\0') => {
            "holds a NUL character, which SQL text cannot; remove it".into()
        }
        (_, Value::Text(id)) if id.len() > LONGEST_ID && column.name == "id" => {
            format!("is longer than {LONGEST_ID} bytes")
        }
        _ => return Ok(()),
    })
}

/// The fields of the row at the front of `packed`, which moves on as they are read.
pub(super) fn unpack<'a>(table: &Table, packed: &mut &'a [u8]) -> impl Iterator<Item = ValueRef<'a>> {
    fn number<const N: usize>(packed: &mut &[u8]) -> [u8; N] {
        let (bytes, rest) = packed.split_first_chunk().expect("rows are packed whole");
        *packed = rest;
        *bytes
    }
    number::<2>(packed);
    table.columns.iter().map(move |column| match (i32::from_be_bytes(number(packed)), column.kind) {
        (-1, _) => ValueRef::Null,
        (_, Kind::Integer) => ValueRef::Integer(i64::from_be_bytes(number(packed))),
        (length, Kind::Text) => ValueRef::Text(packed.split_off(..length as usize).expect("rows are packed whole")),
    })
}
