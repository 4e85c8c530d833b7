//! One blocking connection to PostgreSQL, which one thread uses at a time.
//!
//! After an error from the server it has been read up to `ReadyForQuery` and can go on. After any other it
//! must be dropped.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use postgres_protocol::{IsNull, Oid};

use super::target::Target;
use crate::engine::net::link::Address;
use crate::store::Value;

/// For connecting, and for each answer while logging in or checking that the server is there.
pub(super) const PROMPT: Duration = Duration::from_secs(5);
const LONGEST_MESSAGE: i32 = 128 << 20;
const READ_BYTES: usize = 64 << 10;

const INT8: Oid = 20;
const TEXT: Oid = 25;
/// bigint, smallint, integer, and numeric, which is what a sum of bigints is.
const NUMBERS: [Oid; 4] = [INT8, 21, 23, 1700];
/// A signature, no flags and no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: &[u8] = b"\xff\xff";

pub(super) enum Fault {
    /// The server said no, with this SQLSTATE.
    Server {
        code: String,
        message: String,
    },
    /// We will not go on with this server as it is set up.
    Unacceptable(String),
    Io(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

trait Socket: Read + Write + Send {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()>;
}

impl Socket for TcpStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout)).and(self.set_write_timeout(Some(timeout)))
    }
}

impl Socket for UnixStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout)).and(self.set_write_timeout(Some(timeout)))
    }
}

pub(super) struct Wire {
    socket: Box<dyn Socket>,
    input: BytesMut,
    output: BytesMut,
    /// The types of the columns that the running query returns.
    types: Vec<Oid>,
}

fn dial(address: &Address) -> io::Result<Box<dyn Socket>> {
    let (host, port) = match address {
        Address::Unix(path) => return Ok(Box::new(UnixStream::connect(path)?)),
        Address::Tcp(host, port) => (host.as_str(), *port),
    };
    let mut last_error = ErrorKind::AddrNotAvailable.into();
    for address in (host, port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, PROMPT) {
            Ok(socket) => return socket.set_nodelay(true).map(|()| Box::new(socket) as _),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

impl Wire {
    pub(super) fn connect(target: &Target) -> Result<Self, Fault> {
        let socket = dial(&target.address)?;
        let mut wire = Self { socket, input: BytesMut::new(), output: BytesMut::new(), types: Vec::new() };
        wire.set_timeout(PROMPT)?;
        let settings = [
            ("user", &*target.user),
            ("database", &target.database),
            ("application_name", &target.application_name),
            ("options", &target.options),
            ("client_encoding", "UTF8"),
        ];
        frontend::startup_message(settings.into_iter().filter(|(_, value)| !value.is_empty()), &mut wire.output)?;
        wire.log_in(target)?;
        wire.finish()?;
        Ok(wire)
    }

    fn log_in(&mut self, target: &Target) -> Result<(), Fault> {
        let missing = || Fault::Unacceptable("it wants a password; add one to the URL".into());
        let password = || target.password.as_deref().map(str::as_bytes).ok_or_else(missing);
        let mut scram: Option<ScramSha256> = None;
        // No method takes more steps than SCRAM's four.
        for _ in 0..4 {
            match (self.receive()?, &mut scram) {
                // With SCRAM under way, the server has yet to prove that it knows the password too.
                (Message::AuthenticationOk, None) => return Ok(()),
                (Message::AuthenticationSasl(_), None) => {
                    let scram = scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                    frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut self.output)?;
                }
                (Message::AuthenticationSaslContinue(challenge), Some(scram)) => {
                    scram.update(challenge.data())?;
                    frontend::sasl_response(scram.message(), &mut self.output)?;
                }
                (Message::AuthenticationSaslFinal(proof), Some(exchange)) => {
                    exchange.finish(proof.data())?;
                    scram = None;
                }
                (Message::AuthenticationMd5Password(challenge), None) => {
                    let hash = md5_hash(target.user.as_bytes(), password()?, challenge.salt());
                    frontend::password_message(hash.as_bytes(), &mut self.output)?;
                }
                (Message::ErrorResponse(error), _) => return Err(server_fault(&error)),
                _ => break,
            }
        }
        Err(Fault::Unacceptable(
            "it asks for a login that bidloop does not offer; use scram-sha-256 in pg_hba.conf".into(),
        ))
    }

    /// How long the server may stay silent, or leave our bytes unread.
    pub(super) fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket.set_timeout(timeout)
    }

    /// Runs statements as one transaction. It is implicit, so a failure to commit is an error like any other.
    pub(super) fn run(&mut self, statements: &str) -> Result<(), Fault> {
        frontend::query(statements, &mut self.output)?;
        self.finish()
    }

    /// Runs a binary `COPY … FROM STDIN` in one round trip. A server that refuses it skips the data.
    pub(super) fn copy(&mut self, statement: &str, rows: &[&[u8]]) -> Result<(), Fault> {
        frontend::query(statement, &mut self.output)?;
        let pieces = || [COPY_HEADER].into_iter().chain(rows.iter().copied()).chain([COPY_TRAILER]);
        self.output.put_u8(b'd');
        self.output.put_u32(4 + pieces().map(<[u8]>::len).sum::<usize>() as u32);
        pieces().for_each(|piece| self.output.put_slice(piece));
        frontend::copy_done(&mut self.output);
        self.finish()
    }

    /// Starts one statement. Follow it with [`Wire::next_row`] until that gives `None`, or with [`Wire::finish`].
    pub(super) fn start(&mut self, statement: &str, parameters: &[Value]) -> io::Result<()> {
        let type_of = |value: &Value| match value {
            Value::Null => 0,
            Value::Integer(_) => INT8,
            Value::Text(_) => TEXT,
        };
        let encode = |value: &Value, output: &mut BytesMut| {
            match value {
                Value::Null => return Ok(IsNull::Yes),
                Value::Integer(number) => output.put_i64(*number),
                Value::Text(text) => output.put_slice(text.as_bytes()),
            }
            Ok(IsNull::No)
        };
        let (binary, text) = ([1], [0]);
        frontend::parse("", statement, parameters.iter().map(type_of), &mut self.output)?;
        frontend::bind("", "", binary, parameters, encode, text, &mut self.output)
            .map_err(|_| ErrorKind::InvalidInput)?;
        frontend::describe(b'P', "", &mut self.output)?;
        frontend::execute("", 0, &mut self.output)?;
        frontend::sync(&mut self.output);
        Ok(())
    }

    /// `None` once the statement has ended and committed.
    pub(super) fn next_row(&mut self) -> Result<Option<DataRowBody>, Fault> {
        let mut refusal = None;
        loop {
            match self.receive() {
                Ok(Message::DataRow(row)) => return Ok(Some(row)),
                Ok(Message::RowDescription(row)) => {
                    self.types = row.fields().map(|field| Ok(field.type_oid())).collect()?
                }
                Ok(Message::ErrorResponse(error)) => refusal = Some(server_fault(&error)),
                Ok(Message::ReadyForQuery(_)) => return refusal.map_or(Ok(None), Err),
                Ok(_) => {}
                // A server that is closing the connection says why first.
                Err(error) => return Err(refusal.unwrap_or(error.into())),
            }
        }
    }

    pub(super) fn finish(&mut self) -> Result<(), Fault> {
        while self.next_row()?.is_some() {}
        Ok(())
    }

    pub(super) fn values<'a>(&self, row: &'a DataRowBody) -> io::Result<Vec<Value<'a>>> {
        let mut types = self.types.iter();
        let value = |range: Option<std::ops::Range<usize>>| {
            let is_number = NUMBERS.contains(types.next().ok_or(ErrorKind::InvalidData)?);
            let Some(range) = range else { return Ok(Value::Null) };
            let text = str::from_utf8(&row.buffer()[range]).map_err(io::Error::other)?;
            Ok(is_number.then(|| text.parse().ok()).flatten().map_or(text.into(), Value::Integer))
        };
        row.ranges().map(value).collect()
    }

    /// Sends what is waiting, and reads one message.
    fn receive(&mut self) -> io::Result<Message> {
        self.socket.write_all(&self.output)?;
        self.output.clear();
        loop {
            if Header::parse(&self.input)?.is_some_and(|header| header.len() > LONGEST_MESSAGE) {
                return Err(io::Error::other("its answer is too long, or is not PostgreSQL's"));
            }
            if let Some(message) = Message::parse(&mut self.input)? {
                return Ok(message);
            }
            let filled = self.input.len();
            self.input.resize(filled + READ_BYTES, 0);
            let outcome = self.socket.read(&mut self.input[filled..]);
            self.input.truncate(filled + outcome.as_ref().map_or(0, |count| *count));
            match outcome {
                Ok(0) => return Err(io::Error::other("it closed the connection")),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(ErrorKind::TimedOut.into()),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
    }
}

fn server_fault(error: &ErrorResponseBody) -> Fault {
    let field = |tag| {
        let found = error.fields().find(|field| Ok(field.type_() == tag)).ok().flatten();
        found.map_or_else(String::new, |field| String::from_utf8_lossy(field.value_bytes()).into_owned())
    };
    Fault::Server { code: field(b'C'), message: field(b'M') }
}
