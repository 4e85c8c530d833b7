//! How a client talks, and the packets that follow from that.

use std::time::Duration;

use serde::Serialize;

use super::error::Error;
use crate::rpc::edn::Brackets;
use crate::rpc::format::Format;
use crate::rpc::limits::{MAX_ARGUMENT_BYTES, USUAL_MESSAGE_BYTES};
use crate::rpc::wire::{self, Body, Header, Malformed, NO_EXTENSIONS};

/// How a [`Client`](crate::rpc::Client) talks.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    /// JSON, unless set. Every slacker server has EDN.
    pub format: Format,
    /// How long a call may take, from being made until its reply: 30 s, unless set.
    pub timeout: Duration,
    /// Speaks version 5, for servers that do not know 6.
    pub version_5: bool,
    /// Says hello with this name, so that the server lists the client. Servers before slacker 0.17 stall on a hello.
    pub name: Option<String>,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self { format: Format::Json, timeout: Duration::from_secs(30), version_5: false, name: None }
    }
}

impl ClientConfig {
    /// The IO thread fills in the ids.
    pub(super) fn header(&self) -> Header {
        Header { version: if self.version_5 { 5 } else { 6 }, id: 0 }
    }

    pub(in crate::rpc) fn encode_call(&self, name: &str, arguments: &impl Serialize) -> Result<Vec<u8>, Error> {
        let header = self.header();
        let name = check_short_field(name.as_bytes())?;
        let mut packet = Vec::with_capacity(USUAL_MESSAGE_BYTES);
        let opening = Body::Request { content_type: self.format as u8, name, arguments: &[], extensions: &[] };
        wire::encode(header, opening, &mut packet);

        let start = packet.len();
        if let Err(error) = self.format.write_with(Brackets::Vector, arguments, &mut packet) {
            return Err(Error::NotSent(format!("the arguments cannot be encoded: {error}")));
        }
        // serde writes `()` as null, and means no arguments.
        if matches!(&packet[start..], b"null" | b"nil") {
            packet.truncate(start);
            packet.extend_from_slice(b"[]");
        }
        if packet.len() - start > MAX_ARGUMENT_BYTES {
            return Err(Error::NotSent(Malformed::TooLong(header, MAX_ARGUMENT_BYTES).to_string()));
        }
        if packet.get(start) != Some(&b'[') {
            return Err(Error::NotSent("the arguments must be an array or a tuple, such as `(x,)`".into()));
        }
        wire::end_payload(header, start, NO_EXTENSIONS, &mut packet);
        Ok(packet)
    }

    pub(super) fn encode_inspection(&self, command: u8, name: &str) -> Result<Vec<u8>, Error> {
        let argument = Format::Edn.encode(&name).map_err(Error::NotSent)?;
        let mut packet = Vec::new();
        wire::encode(self.header(), Body::Inspect { command, argument: check_short_field(&argument)? }, &mut packet);
        Ok(packet)
    }
}

/// For a field whose length is written in two bytes.
pub(super) fn check_short_field(name: &[u8]) -> Result<&[u8], Error> {
    if name.len() > usize::from(u16::MAX) {
        return Err(Error::NotSent("a name is longer than 65,535 bytes".into()));
    }
    Ok(name)
}
