//! A blocking socket with timeouts: TCP, Unix, or TLS over TCP.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::engine::net::{link, tls};

pub(super) trait Socket: Read + Write + Send {
    /// How long the server may stay silent, or leave our bytes unread.
    fn set_timeout(&self, timeout: Duration) -> io::Result<()>;

    /// What a login can be bound to, over TLS.
    fn certificate_digest(&self) -> Option<Vec<u8>> {
        None
    }
}

impl Socket for TcpStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout))?;
        self.set_write_timeout(Some(timeout))
    }
}

impl Socket for UnixStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout))?;
        self.set_write_timeout(Some(timeout))
    }
}

impl Socket for tls::Stream<TcpStream> {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket().set_timeout(timeout)
    }

    #[cfg(feature = "tls")]
    fn certificate_digest(&self) -> Option<Vec<u8>> {
        super::binding::digest(self.peer_certificate()?)
    }
}

/// Tries each address that the name has now.
pub(super) fn dial_tcp(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut last_error = ErrorKind::AddrNotAvailable.into();
    for address in link::look_up(host, port)? {
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                socket.set_timeout(timeout)?;
                return Ok(socket);
            }
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}
