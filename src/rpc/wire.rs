//! The packets of slacker's protocol, versions 5 and 6. This codec sees bytes, never a socket.
//!
//! A packet has no total length: its end is found by reading its fields. Integers are big-endian.

use std::fmt;

use super::limits::{MAX_ARGUMENT_BYTES, MAX_RESULT_BYTES};

/// The result codes, which stand in a response or in an error packet.
pub mod code {
    /// The function returned.
    pub const SUCCESS: u8 = 0;
    /// There is no such function.
    pub const NOT_FOUND: u8 = 11;
    /// The function failed, or its arguments were wrong.
    pub const EXCEPTION: u8 = 12;
    /// There was no room for the call, and it did not run.
    pub const BUSY: u8 = 13;
    /// The packet's version is unknown.
    pub const BAD_VERSION: u8 = 20;
    /// Packets of this type are not served.
    pub const BAD_TYPE: u8 = 21;
}

/// What a [`Body::Inspect`] can ask for.
pub mod inspection {
    /// The names of the functions that start with the argument.
    pub const FUNCTIONS: u8 = 0;
    /// The description of the function that the argument names.
    pub const DESCRIPTION: u8 = 1;
    /// The clients that have said hello.
    pub const CLIENTS: u8 = 2;
}

/// The byte that follows the header, and says which [`Body`] comes.
mod packet_type {
    pub const REQUEST: u8 = 0;
    pub const RESPONSE: u8 = 1;
    pub const PING: u8 = 2;
    pub const PONG: u8 = 3;
    pub const ERROR: u8 = 4;
    pub const AUTH_REQUEST: u8 = 5;
    pub const AUTH_ACK: u8 = 6;
    pub const INSPECT: u8 = 7;
    pub const INSPECT_ACK: u8 = 8;
    pub const INTERRUPT: u8 = 9;
    pub const CLIENT_HELLO: u8 = 10;
    pub const SERVER_HELLO: u8 = 11;
}

/// Version 6's empty list of extensions.
pub const NO_EXTENSIONS: &[u8] = &[0];

/// What every packet starts with, and what a reply copies from its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// 5 or 6.
    pub version: u8,
    /// The transaction id.
    pub id: i32,
}

/// The rest of a packet. `extensions` are kept as they came, count and all; version 5 has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
pub enum Body<'a> {
    /// A call of `namespace/function`.
    Request { content_type: u8, name: &'a [u8], arguments: &'a [u8], extensions: &'a [u8] },
    /// A call's result, or with another [`code`] its exception.
    Response { content_type: u8, code: u8, result: &'a [u8], extensions: &'a [u8] },
    /// Asks for a pong.
    Ping,
    /// Answers a ping.
    Pong,
    /// A bare [`code`].
    Error(u8),
    /// Defined, but used by nobody.
    AuthRequest(&'a [u8]),
    /// Defined, but used by nobody.
    AuthAck(u8),
    /// Asks for an [`inspection`]. The argument is EDN.
    Inspect { command: u8, argument: &'a [u8] },
    /// The answer, in EDN.
    InspectAck(&'a [u8]),
    /// Stops the call with this id.
    Interrupt(i32),
    /// A client's library version, and its name.
    ClientHello { library: &'a [u8], name: &'a [u8] },
    /// A server's library version.
    ServerHello(&'a [u8]),
}

/// Why the end of a packet cannot be found, or is not worth waiting for. Nothing after it can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// The version is neither 5 nor 6.
    Version,
    /// The packet's type is unknown.
    Type(Header),
    /// The payload has more than this many bytes.
    TooLong(Header, usize),
    /// There are more than 127 extensions.
    Extensions(Header),
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Version => f.write_str("the bytes are not version 5 or 6 of the RPC protocol"),
            Self::Type(_) => f.write_str("a packet is of an unknown type"),
            Self::TooLong(_, max_bytes) => {
                write!(f, "a payload is longer than {} MiB; send it in parts", max_bytes >> 20)
            }
            Self::Extensions(_) => f.write_str("a packet has more than 127 extensions"),
        }
    }
}

impl std::error::Error for Malformed {}

/// Decodes the packet at the front of `input`, and counts the bytes that it took.
/// `Ok(None)` means that it is unfinished: keep the bytes, and call again with more.
pub fn decode(input: &[u8]) -> Result<Option<(Header, Body<'_>, usize)>, Malformed> {
    let mut fields = Fields(input);
    match fields.packet() {
        Ok((header, body)) => Ok(Some((header, body, input.len() - fields.0.len()))),
        Err(NoPacket::Unfinished) => Ok(None),
        Err(NoPacket::Malformed(why)) => Err(why),
    }
}

enum NoPacket {
    Unfinished,
    Malformed(Malformed),
}

/// The bytes that are still to be read. A *short* field follows its length in two bytes, and a *long* one in four.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn packet(&mut self) -> Result<(Header, Body<'a>), NoPacket> {
        let version @ (5 | 6) = self.byte()? else { return Err(NoPacket::Malformed(Malformed::Version)) };
        let header = Header { version, id: i32::from_be_bytes(self.array()?) };
        let body = match self.byte()? {
            packet_type::REQUEST => Body::Request {
                content_type: self.byte()?,
                name: self.short()?,
                arguments: self.long(header, MAX_ARGUMENT_BYTES)?,
                extensions: self.extensions(header)?,
            },
            packet_type::RESPONSE => Body::Response {
                content_type: self.byte()?,
                code: self.byte()?,
                result: self.long(header, MAX_RESULT_BYTES)?,
                extensions: self.extensions(header)?,
            },
            packet_type::PING => Body::Ping,
            packet_type::PONG => Body::Pong,
            packet_type::ERROR => Body::Error(self.byte()?),
            packet_type::AUTH_REQUEST => Body::AuthRequest(self.short()?),
            packet_type::AUTH_ACK => Body::AuthAck(self.byte()?),
            packet_type::INSPECT => Body::Inspect { command: self.byte()?, argument: self.short()? },
            packet_type::INSPECT_ACK => Body::InspectAck(self.short()?),
            packet_type::INTERRUPT => Body::Interrupt(i32::from_be_bytes(self.array()?)),
            packet_type::CLIENT_HELLO => Body::ClientHello { library: self.short()?, name: self.short()? },
            packet_type::SERVER_HELLO => Body::ServerHello(self.short()?),
            _ => return Err(NoPacket::Malformed(Malformed::Type(header))),
        };
        Ok((header, body))
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], NoPacket> {
        self.0.split_off(..count).ok_or(NoPacket::Unfinished)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], NoPacket> {
        self.take(N)?.try_into().map_err(|_| NoPacket::Unfinished)
    }

    fn byte(&mut self) -> Result<u8, NoPacket> {
        self.array().map(|[byte]| byte)
    }

    fn short(&mut self) -> Result<&'a [u8], NoPacket> {
        let length = u16::from_be_bytes(self.array()?);
        self.take(length.into())
    }

    fn long(&mut self, header: Header, max_bytes: usize) -> Result<&'a [u8], NoPacket> {
        let length = u32::from_be_bytes(self.array()?) as usize;
        if length > max_bytes {
            Err(NoPacket::Malformed(Malformed::TooLong(header, max_bytes)))
        } else {
            self.take(length)
        }
    }

    fn extensions(&mut self, header: Header) -> Result<&'a [u8], NoPacket> {
        let start = self.0;
        if header.version > 5 {
            let count = i8::try_from(self.byte()?).map_err(|_| NoPacket::Malformed(Malformed::Extensions(header)))?;
            for _ in 0..count {
                let _id = self.take(2)?;
                let _value = self.short()?;
            }
        }
        Ok(&start[..start.len() - self.0.len()])
    }
}

/// Appends a packet.
///
/// # Panics
/// If a field is too long for its count: 65,535 bytes, or 4 GiB for a payload.
pub fn encode(header: Header, body: Body, output: &mut Vec<u8>) {
    output.push(header.version);
    output.extend(header.id.to_be_bytes());
    match body {
        Body::Request { content_type, name, arguments, extensions } => {
            output.extend([packet_type::REQUEST, content_type]);
            put_short(name, output);
            put_payload(header, arguments, extensions, output);
        }
        Body::Response { content_type, code, result, extensions } => {
            output.extend([packet_type::RESPONSE, content_type, code]);
            put_payload(header, result, extensions, output);
        }
        Body::Ping => output.push(packet_type::PING),
        Body::Pong => output.push(packet_type::PONG),
        Body::Error(code) => output.extend([packet_type::ERROR, code]),
        Body::AuthRequest(text) => {
            output.push(packet_type::AUTH_REQUEST);
            put_short(text, output);
        }
        Body::AuthAck(verdict) => output.extend([packet_type::AUTH_ACK, verdict]),
        Body::Inspect { command, argument } => {
            output.extend([packet_type::INSPECT, command]);
            put_short(argument, output);
        }
        Body::InspectAck(result) => {
            output.push(packet_type::INSPECT_ACK);
            put_short(result, output);
        }
        Body::Interrupt(id) => {
            output.push(packet_type::INTERRUPT);
            output.extend(id.to_be_bytes());
        }
        Body::ClientHello { library, name } => {
            output.push(packet_type::CLIENT_HELLO);
            put_short(library, output);
            put_short(name, output);
        }
        Body::ServerHello(library) => {
            output.push(packet_type::SERVER_HELLO);
            put_short(library, output);
        }
    }
}

fn put_short(field: &[u8], output: &mut Vec<u8>) {
    let length = u16::try_from(field.len()).expect("a short field");
    output.extend(length.to_be_bytes());
    output.extend_from_slice(field);
}

fn put_payload(header: Header, payload: &[u8], extensions: &[u8], output: &mut Vec<u8>) {
    output.extend([0; 4]);
    let start = output.len();
    output.extend_from_slice(payload);
    end_payload(header, start, extensions, output);
}

/// Completes a request or response whose payload was written in place from `start` on. To begin one,
/// [`encode`] it with no bytes of payload or extensions.
pub(super) fn end_payload(header: Header, start: usize, extensions: &[u8], output: &mut Vec<u8>) {
    let length = u32::try_from(output.len() - start).expect("a payload under 4 GiB");
    output[start - 4..start].copy_from_slice(&length.to_be_bytes());
    if header.version > 5 {
        output.extend(extensions);
    }
}

/// Numbers a packet that is already encoded.
pub(super) fn set_id(packet: &mut [u8], id: i32) {
    packet[1..5].copy_from_slice(&id.to_be_bytes());
}
