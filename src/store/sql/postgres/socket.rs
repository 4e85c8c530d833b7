//! A blocking socket with timeouts.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::engine::net::link::Address;

pub(super) trait Socket: Read + Write + Send {
    /// How long the server may stay silent, or leave our bytes unread.
    fn set_timeout(&self, timeout: Duration) -> io::Result<()>;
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

pub(super) fn dial(address: &Address, timeout: Duration) -> io::Result<Box<dyn Socket>> {
    let socket: Box<dyn Socket> = match address {
        Address::Unix(path) => Box::new(UnixStream::connect(path)?),
        Address::Tcp(host, port) => Box::new(dial_tcp(host, *port, timeout)?),
    };
    socket.set_timeout(timeout)?;
    Ok(socket)
}

fn dial_tcp(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut last_error = ErrorKind::AddrNotAvailable.into();
    for address in (host, port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                return Ok(socket);
            }
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}
