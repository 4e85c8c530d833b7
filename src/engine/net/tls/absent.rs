//! The types of a build without the feature `tls`. Their constructors fail, so no value of them exists.

#![allow(dead_code, reason = "these mirror the real types, whose users may be left out too")]

use std::convert::Infallible;
use std::io::{self, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::path::Path;

use super::trust::Trust;

fn missing_feature() -> io::Error {
    io::Error::new(ErrorKind::Unsupported, "this build has no TLS; build it with `make`, or add the feature `tls`")
}

/// Always false, since no TLS is spoken.
pub fn is_tls_failure(_: &io::Error) -> bool {
    false
}

/// Never called, since no handshake begins.
pub fn handshake_timed_out() -> io::Error {
    missing_feature()
}

/// A certificate and its key.
#[derive(Clone, Debug)]
pub enum Identity {}

/// The side that connects.
#[derive(Clone, Debug)]
pub enum Client {}

/// The side that accepts.
#[derive(Clone, Debug)]
pub enum Server {}

/// An encrypted socket.
pub struct Stream<S>(Infallible, PhantomData<S>);

impl Identity {
    pub fn load(_certificate: &Path, _key: &Path) -> io::Result<Self> {
        Err(missing_feature())
    }
}

impl Client {
    pub fn new(_: Trust, _: Option<&Identity>) -> io::Result<Self> {
        Err(missing_feature())
    }

    pub fn with_aliases(_: Trust, _: Option<&Identity>, _aliases: &[&str]) -> io::Result<Self> {
        Err(missing_feature())
    }

    pub fn connect<S: Read + Write>(&self, _host: &str, _: S) -> io::Result<Stream<S>> {
        match *self {}
    }

    pub fn connect_blocking<S: Read + Write>(&self, _host: &str, _: S) -> io::Result<Stream<S>> {
        match *self {}
    }
}

impl Server {
    pub fn new(identity: Identity) -> io::Result<Self> {
        match identity {}
    }

    pub fn replace_identity(&self, identity: Identity) {
        match identity {}
    }

    pub fn check_dates(&self) -> Result<(), String> {
        match *self {}
    }

    pub fn accept<S: Read + Write>(&self, _: S) -> io::Result<Stream<S>> {
        match *self {}
    }
}

impl<S: Read + Write> Stream<S> {
    pub fn socket(&self) -> &S {
        match self.0 {}
    }

    pub fn socket_mut(&mut self) -> &mut S {
        match self.0 {}
    }

    pub fn has_heard_peer(&self) -> bool {
        match self.0 {}
    }

    pub fn peer_certificate(&self) -> Option<&[u8]> {
        match self.0 {}
    }

    pub fn handshake(&mut self) -> io::Result<()> {
        match self.0 {}
    }

    pub fn close(&mut self) -> io::Result<()> {
        match self.0 {}
    }
}

impl<S> Read for Stream<S> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match self.0 {}
    }
}

impl<S> Write for Stream<S> {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        match self.0 {}
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.0 {}
    }
}
