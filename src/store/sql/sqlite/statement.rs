//! Running one statement: its parameters and input go in, and its rows come out.

use std::ops::ControlFlow;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection};

use crate::store::sql::backend::{EachRow, Statement};
use crate::store::sql::error::{Cause, Error};
use crate::store::sql::input::Field;
use crate::store::sql::row::Row;
use crate::store::sql::value::{Kind, Value};

/// A statement of many rows opens its tables and indexes once for all of them.
const ROWS_PER_SLICE: usize = 32;

/// Returns how many rows were changed.
pub(super) fn run(connection: &Connection, statement: Statement, each: EachRow) -> Result<u64, Error> {
    let changes_before = connection.total_changes();
    if statement.input.is_some() {
        run_in_slices(connection, statement, each)?;
    } else {
        let mut prepared = prepare(connection, statement.sql, statement.parameters, 0)?;
        let _ = step(&mut prepared, each)?;
    }
    Ok(connection.total_changes() - changes_before)
}

/// Two sizes of slice serve any input, so the cache of statements stays small.
fn run_in_slices(connection: &Connection, statement: Statement, each: EachRow) -> Result<(), Error> {
    let Some(input) = statement.input else { return Ok(()) };
    let width = input.columns().len();
    let one_row = format!("({})", vec!["?"; width].join(", "));
    let mut fields = input.fields().zip(input.columns().iter().cycle());
    for (rows, slices) in [(ROWS_PER_SLICE, input.len() / ROWS_PER_SLICE), (1, input.len() % ROWS_PER_SLICE)] {
        if slices == 0 {
            continue;
        }
        let sql = input.define(&format!("VALUES {}", vec![one_row.as_str(); rows].join(", ")), statement.sql);
        let mut prepared = prepare(connection, &sql, statement.parameters, rows * width)?;
        for _ in 0..slices {
            for position in 1..=rows * width {
                let (field, column) = fields.next().expect("the rows were counted");
                prepared.raw_bind_parameter(position, unpack(&field, column.kind))?;
            }
            if step(&mut prepared, each)?.is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Gives each `$N` its value. They follow the input's placeholders.
fn prepare<'a>(
    connection: &'a Connection,
    sql: &str,
    parameters: &[Value],
    input_placeholders: usize,
) -> Result<CachedStatement<'a>, Error> {
    let mut prepared = connection.prepare_cached(sql)?;
    // To SQLite `$2` is a name, whose position is where it first appears.
    for position in input_placeholders + 1..=prepared.parameter_count() {
        let name = prepared.parameter_name(position).unwrap_or("?");
        let index = name.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok()?.checked_sub(1));
        let value = match index.and_then(|index| parameters.get(index)) {
            Some(Value::Null) => ValueRef::Null,
            Some(Value::Integer(number)) => ValueRef::Integer(*number),
            Some(Value::Text(text)) => ValueRef::Text(text.as_bytes()),
            None => return Err(Error::new(Cause::Invalid, format!("the parameter {name} has no value"))),
        };
        prepared.raw_bind_parameter(position, value)?;
    }
    Ok(prepared)
}

fn step(prepared: &mut CachedStatement, each: EachRow) -> Result<ControlFlow<()>, Error> {
    let mut rows = prepared.raw_query();
    while let Some(row) = rows.next()? {
        let width = row.as_ref().column_count();
        let values = Vec::from_iter((0..width).map(|column| to_value(row.get_ref_unwrap(column))));
        if each(&Row(&values)).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn unpack<'a>(field: &Field<'a>, kind: Kind) -> ValueRef<'a> {
    match (field.content(), kind) {
        (None, _) => ValueRef::Null,
        (Some(bytes), Kind::Text) => ValueRef::Text(bytes),
        (Some(bytes), Kind::Integer) => {
            ValueRef::Integer(i64::from_be_bytes(bytes.try_into().expect("an integer is packed in eight bytes")))
        }
    }
}

fn to_value(field: ValueRef<'_>) -> Value<'_> {
    match field {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(text) | ValueRef::Blob(text) => Value::Text(String::from_utf8_lossy(text)),
    }
}
