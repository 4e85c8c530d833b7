//! What epoll has said about one socket. Events are edge-triggered, so each is remembered until it is used up.

use std::io::{self, ErrorKind, Read, Write};

use mio::event::Event;

pub(crate) struct Readiness {
    pub(crate) readable: bool,
    writable: bool,
    /// The end of the input is still to be read, so a short read does not prove the socket empty.
    peer_closed: bool,
}

impl Readiness {
    /// For a socket that has just been registered.
    pub(crate) const FRESH: Self = Self { readable: false, writable: true, peer_closed: false };

    pub(crate) fn notice(&mut self, event: &Event) {
        self.peer_closed |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.peer_closed;
        self.writable |= event.is_writable() || event.is_error();
    }

    /// Reads once. `None` means nothing for now, and 0 the end of the input.
    pub(crate) fn read(&mut self, socket: &mut impl Read, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        if !self.readable {
            return Ok(None);
        }
        let count = unless_blocked(socket.read(buffer))?;
        // Stopping at a short read saves the call that would only say "nothing".
        self.readable = count.is_some_and(|count| count == buffer.len() || (count > 0 && self.peer_closed));
        Ok(count)
    }

    /// Writes once. `None` means that there is no room for now, or nothing to write.
    pub(crate) fn write(&mut self, socket: &mut impl Write, bytes: &[u8]) -> io::Result<Option<usize>> {
        if !self.writable || bytes.is_empty() {
            return Ok(None);
        }
        let count = unless_blocked(socket.write(bytes))?;
        self.writable = count.is_some();
        Ok(count)
    }

    /// Sends what the stream itself holds back, as TLS may, and says whether all has gone.
    pub(crate) fn flush(&mut self, stream: &mut impl Write) -> io::Result<bool> {
        if self.writable {
            self.writable = unless_blocked(stream.flush())?.is_some();
        }
        Ok(self.writable)
    }
}

fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}
