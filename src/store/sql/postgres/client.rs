//! One blocking connection: statements out, and messages in.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DataRowBody, Header, Message};
use postgres_protocol::message::frontend;
use postgres_protocol::{IsNull, Oid};

use super::failure::Failure;
use super::socket::Socket;
use crate::store::sql::backend::{EachRow, Statement};
use crate::store::sql::input::Input;
use crate::store::sql::row::Row;
use crate::store::sql::value::{Kind, Value};

const MAX_MESSAGE_BYTES: i32 = 128 << 20;
const READ_BYTES: usize = 64 << 10;
/// A buffer that one large statement has grown past this is given back.
const KEPT_BYTES: usize = 8 << 20;

// The numbers by which PostgreSQL knows its types.
const INFERRED: Oid = 0;
const BOOL: Oid = 16;
const INT8: Oid = 20;
const INT2: Oid = 21;
const INT4: Oid = 23;
const TEXT: Oid = 25;
const TEXT_ARRAY: Oid = 1009;
const INT8_ARRAY: Oid = 1016;
/// What a sum of bigints is.
const NUMERIC: Oid = 1700;

const TEXT_FORMAT: i16 = 0;
const BINARY_FORMAT: i16 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Idle,
    InTransaction,
    /// The server has not finished answering. A connection that is left so cannot be used again.
    Answering,
}

pub(super) struct Client {
    socket: Box<dyn Socket>,
    received: BytesMut,
    scratch: Box<[u8]>,
    /// Sent by the next `receive`.
    pub output: BytesMut,
    pub state: State,
}

/// A parameter in binary form. `None` is NULL.
struct Parameter {
    kind: Oid,
    bytes: Option<Vec<u8>>,
}

impl Client {
    pub(super) fn new(socket: Box<dyn Socket>) -> Self {
        let scratch = vec![0; READ_BYTES].into();
        Self { socket, received: BytesMut::new(), scratch, output: BytesMut::new(), state: State::Idle }
    }

    pub(super) fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket.set_timeout(timeout)
    }

    /// Runs statements without parameters, in one round trip.
    pub(super) fn script(&mut self, sql: &str) -> Result<(), Failure> {
        self.state = State::Answering;
        frontend::query(sql, &mut self.output)?;
        self.read_answer(&mut |_| ControlFlow::Continue(()))?;
        Ok(())
    }

    /// Runs one statement in one round trip, and returns how many rows it changed.
    pub(super) fn run(&mut self, statement: Statement, each: EachRow) -> Result<u64, Failure> {
        self.state = State::Answering;
        let mut parameters = Vec::from_iter(statement.parameters.iter().map(scalar));
        let mut sql = statement.sql.to_owned();
        // Each column of the input goes as one array, so that the statement does not grow with the rows.
        if let Some(input) = statement.input {
            let first = parameters.len() + 1;
            parameters.extend(arrays(input));
            // After SELECT they are read in step. After FROM, each would first be copied into a table of its own.
            let columns = Vec::from_iter((first..=parameters.len()).map(|number| format!("unnest(${number})")));
            sql = input.define(&format!("SELECT {}", columns.join(", ")), &sql);
        }
        let write = |parameter: &Parameter, output: &mut BytesMut| match &parameter.bytes {
            Some(bytes) => {
                output.put_slice(bytes);
                Ok(IsNull::No)
            }
            None => Ok(IsNull::Yes),
        };
        frontend::parse("", &sql, parameters.iter().map(|parameter| parameter.kind), &mut self.output)?;
        frontend::bind("", "", [BINARY_FORMAT], &parameters, write, [TEXT_FORMAT], &mut self.output)
            .map_err(|_| io::Error::other("the statement is too large"))?;
        frontend::describe(b'P', "", &mut self.output)?;
        frontend::execute("", 0, &mut self.output)?;
        frontend::sync(&mut self.output);
        self.read_answer(each)
    }

    /// Reads until the server is ready again, or `each` has had enough.
    fn read_answer(&mut self, each: EachRow) -> Result<u64, Failure> {
        let mut types = Vec::new();
        let mut outcome = Ok(0);
        loop {
            let message = match self.receive() {
                Ok(message) => message,
                // A server that is closing the connection says why first.
                Err(error) => return outcome.and(Err(error.into())),
            };
            match message {
                Message::RowDescription(columns) => {
                    types = columns.fields().map(|field| Ok(field.type_oid())).collect()?;
                }
                Message::DataRow(row) => {
                    let flow = each(&Row(&values(&row, &types)?));
                    if flow.is_break() {
                        return outcome;
                    }
                }
                Message::CommandComplete(done) if outcome.is_ok() => outcome = Ok(changed_rows(done.tag()?)),
                Message::ErrorResponse(error) => outcome = Err(Failure::from_server(&error)),
                Message::ReadyForQuery(ready) => {
                    self.state = if ready.status() == b'I' { State::Idle } else { State::InTransaction };
                    return outcome;
                }
                _ => {}
            }
        }
    }

    /// Sends what is waiting, and reads one message.
    pub(super) fn receive(&mut self) -> io::Result<Message> {
        self.send()?;
        loop {
            if Header::parse(&self.received)?.is_some_and(|header| header.len() > MAX_MESSAGE_BYTES) {
                return Err(io::Error::other("its answer is too long, or is not PostgreSQL's"));
            }
            if let Some(message) = Message::parse(&mut self.received)? {
                return Ok(message);
            }
            match self.socket.read(&mut self.scratch) {
                Ok(0) => return Err(io::Error::other("it closed the connection")),
                Ok(count) => self.received.extend_from_slice(&self.scratch[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn send(&mut self) -> io::Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        self.socket.write_all(&self.output)?;
        self.output.clear();
        if self.output.capacity() > KEPT_BYTES {
            self.output = BytesMut::new();
        }
        self.socket.flush()
    }
}

/// A tag is, for example, `INSERT 0 25` or `SELECT 3`.
fn changed_rows(tag: &str) -> u64 {
    match tag.rsplit_once(' ') {
        Some((command, count)) if command != "SELECT" => count.parse().unwrap_or(0),
        _ => 0,
    }
}

fn scalar(value: &Value) -> Parameter {
    match value {
        Value::Null => Parameter { kind: INFERRED, bytes: None },
        Value::Integer(number) => Parameter { kind: INT8, bytes: Some(number.to_be_bytes().into()) },
        Value::Text(text) => Parameter { kind: TEXT, bytes: Some(text.as_bytes().into()) },
    }
}

fn arrays(input: &Input) -> Vec<Parameter> {
    let types = |kind| if kind == Kind::Text { (TEXT, TEXT_ARRAY) } else { (INT8, INT8_ARRAY) };
    let mut arrays = Vec::new();
    for column in input.columns() {
        let mut array = Vec::new();
        array.put_u32(1); // Dimensions.
        array.put_u32(column.nullable.into());
        array.put_u32(types(column.kind).0);
        array.put_u32(input.len() as u32);
        array.put_u32(1); // The index of the first element.
        arrays.push(array);
    }
    for (field, column) in input.fields().zip((0..arrays.len()).cycle()) {
        arrays[column].extend_from_slice(field.0);
    }
    let columns = input.columns().iter().zip(arrays);
    columns.map(|(column, array)| Parameter { kind: types(column.kind).1, bytes: Some(array) }).collect()
}

fn values<'a>(row: &'a DataRowBody, types: &[Oid]) -> io::Result<Vec<Value<'a>>> {
    let mut values = Vec::with_capacity(types.len());
    let mut ranges = row.ranges();
    for kind in types {
        let Some(range) = ranges.next()?.ok_or(ErrorKind::InvalidData)? else {
            values.push(Value::Null);
            continue;
        };
        let text = str::from_utf8(&row.buffer()[range]).map_err(io::Error::other)?;
        values.push(match *kind {
            // As SQLite has it.
            BOOL => Value::Integer((text == "t").into()),
            INT2 | INT4 | INT8 | NUMERIC => text.parse().map_or(text.into(), Value::Integer),
            _ => text.into(),
        });
    }
    Ok(values)
}
