//! The packets of slacker's protocol, versions 5 and 6. This codec sees bytes, never a socket.
//!
//! A packet has no total length: its end is found by reading its fields. Integers are big-endian.

use std::fmt;

use super::{MAX_ARGUMENT_BYTES, MAX_RESULT_BYTES};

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
    /// Asks for the functions (0), one's description (1) or the clients (2). The argument is EDN.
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
            Self::TooLong(_, most) => write!(f, "a payload is longer than {} MiB; send it in parts", most >> 20),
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
        Err(Stop::Unfinished) => Ok(None),
        Err(Stop::Malformed(why)) => Err(why),
    }
}

enum Stop {
    Unfinished,
    Malformed(Malformed),
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn packet(&mut self) -> Result<(Header, Body<'a>), Stop> {
        let version @ (5 | 6) = self.byte()? else { return Err(Stop::Malformed(Malformed::Version)) };
        let header = Header { version, id: i32::from_be_bytes(self.array()?) };
        let body = match self.byte()? {
            0 => Body::Request {
                content_type: self.byte()?,
                name: self.short()?,
                arguments: self.long(header, MAX_ARGUMENT_BYTES)?,
                extensions: self.extensions(header)?,
            },
            1 => Body::Response {
                content_type: self.byte()?,
                code: self.byte()?,
                result: self.long(header, MAX_RESULT_BYTES)?,
                extensions: self.extensions(header)?,
            },
            2 => Body::Ping,
            3 => Body::Pong,
            4 => Body::Error(self.byte()?),
            5 => Body::AuthRequest(self.short()?),
            6 => Body::AuthAck(self.byte()?),
            7 => Body::Inspect { command: self.byte()?, argument: self.short()? },
            8 => Body::InspectAck(self.short()?),
            9 => Body::Interrupt(i32::from_be_bytes(self.array()?)),
            10 => Body::ClientHello { library: self.short()?, name: self.short()? },
            11 => Body::ServerHello(self.short()?),
            _ => return Err(Stop::Malformed(Malformed::Type(header))),
        };
        Ok((header, body))
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], Stop> {
        self.0.split_off(..count).ok_or(Stop::Unfinished)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Stop> {
        self.take(N)?.try_into().map_err(|_| Stop::Unfinished)
    }

    fn byte(&mut self) -> Result<u8, Stop> {
        self.array().map(|[byte]| byte)
    }

    fn short(&mut self) -> Result<&'a [u8], Stop> {
        let length = u16::from_be_bytes(self.array()?);
        self.take(length.into())
    }

    fn long(&mut self, header: Header, most: usize) -> Result<&'a [u8], Stop> {
        let length = u32::from_be_bytes(self.array()?) as usize;
        if length > most { Err(Stop::Malformed(Malformed::TooLong(header, most))) } else { self.take(length) }
    }

    fn extensions(&mut self, header: Header) -> Result<&'a [u8], Stop> {
        let start = self.0;
        if header.version > 5 {
            let count = i8::try_from(self.byte()?).map_err(|_| Stop::Malformed(Malformed::Extensions(header)))?;
            for _ in 0..count {
                let (_id, _value) = (self.take(2)?, self.short()?);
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
    let mut put = |kind: &[u8], shorts: &[&[u8]], payload: Option<(&[u8], &[u8])>| {
        output.push(header.version);
        output.extend(header.id.to_be_bytes());
        output.extend(kind);
        for short in shorts {
            output.extend(u16::try_from(short.len()).expect("a short field").to_be_bytes());
            output.extend(*short);
        }
        if let Some((payload, extensions)) = payload {
            output.extend([0; 4]);
            let start = output.len();
            output.extend(payload);
            end_payload(header, start, extensions, output);
        }
    };
    match body {
        Body::Request { content_type, name, arguments, extensions } => {
            put(&[0, content_type], &[name], Some((arguments, extensions)));
        }
        Body::Response { content_type, code, result, extensions } => {
            put(&[1, content_type, code], &[], Some((result, extensions)));
        }
        Body::Ping => put(&[2], &[], None),
        Body::Pong => put(&[3], &[], None),
        Body::Error(code) => put(&[4, code], &[], None),
        Body::AuthRequest(text) => put(&[5], &[text], None),
        Body::AuthAck(verdict) => put(&[6, verdict], &[], None),
        Body::Inspect { command, argument } => put(&[7, command], &[argument], None),
        Body::InspectAck(result) => put(&[8], &[result], None),
        Body::Interrupt(id) => {
            let [a, b, c, d] = id.to_be_bytes();
            put(&[9, a, b, c, d], &[], None);
        }
        Body::ClientHello { library, name } => put(&[10], &[library, name], None),
        Body::ServerHello(library) => put(&[11], &[library], None),
    }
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
