//! What a connection reads and writes: a socket, in the clear or under TLS.

use std::io::{self, Read, Write};
use std::net::Shutdown;

use mio::net::TcpStream;

use crate::engine::net::tls;

/// A non-blocking stream of bytes. What it has accepted is on its way only once `flush` has succeeded.
pub(super) trait Stream: Read + Write {
    /// Tells the peer that nothing more will be written.
    fn close_output(&mut self) -> io::Result<()>;
}

pub(super) enum Socket {
    Plain(TcpStream),
    /// Boxed, so that a plain connection stays small.
    Tls(Box<tls::Stream<TcpStream>>),
}

impl Socket {
    pub(super) fn tcp(&mut self) -> &mut TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => stream.socket_mut(),
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.write(bytes),
            Self::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Tls(stream) => stream.flush(),
        }
    }
}

impl Stream for Socket {
    fn close_output(&mut self) -> io::Result<()> {
        if let Self::Tls(stream) = self {
            // Every reply has already left, so TLS's own farewell is not worth waiting for.
            drop(stream.close());
        }
        self.tcp().shutdown(Shutdown::Write)
    }
}
