//! A socket with TLS on it.

use std::io::{self, ErrorKind, Read, Write};

use rustls::Connection;

use super::errors::{closed_in_handshake, explain};

/// An encrypted socket, which keeps the two promises that a loop over edge-triggered epoll relies on:
///
/// - A read that does not fill its buffer has emptied both the socket and the stream, so an event will announce
///   the next byte.
/// - `WouldBlock` always comes from the socket, so an event will follow it.
///
/// It differs from a socket in one way: it can hold bytes that the kernel had no room for, from a write or from the
/// handshake. Call `flush` after writing and whenever the socket turns writable. All is sent when `flush` succeeds.
pub struct Stream<S> {
    session: Connection,
    socket: S,
    /// A read from a blocking socket returns its first bytes, since asking for more might wait for ever.
    pub(super) socket_blocks: bool,
    has_heard_peer: bool,
}

/// What one read from the socket showed.
#[derive(PartialEq)]
enum Input {
    MayHaveMore,
    Drained,
    Ended,
}

impl<S: Read + Write> Stream<S> {
    pub(super) fn new(session: Connection, socket: S) -> Self {
        Self { session, socket, socket_blocks: false, has_heard_peer: false }
    }

    /// The socket under the stream.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "PostgreSQL's client needs it"))]
    pub fn socket(&self) -> &S {
        &self.socket
    }

    /// The socket under the stream, to register or shut down.
    pub fn socket_mut(&mut self) -> &mut S {
        &mut self.socket
    }

    /// Whether the handshake is still unfinished.
    #[cfg(test)]
    pub fn is_handshaking(&self) -> bool {
        self.session.is_handshaking()
    }

    /// Whether any byte has come from the peer.
    pub fn has_heard_peer(&self) -> bool {
        self.has_heard_peer
    }

    /// The peer's certificate in DER, once the handshake has brought it.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "PostgreSQL's client needs it"))]
    pub fn peer_certificate(&self) -> Option<&[u8]> {
        Some(self.session.peer_certificates()?.first()?)
    }

    /// Takes the handshake as far as the socket allows. After `WouldBlock`, call it again on the next event.
    ///
    /// The peer's first data may arrive with the end of the handshake, so read afterwards without waiting.
    pub fn handshake(&mut self) -> io::Result<()> {
        while self.session.is_handshaking() {
            self.flush()?;
            if self.receive()? == Input::Ended {
                return Err(closed_in_handshake());
            }
        }
        self.flush()
    }

    /// Tells the peer that nothing more will be written, and flushes. It may be called again after `WouldBlock`.
    pub fn close(&mut self) -> io::Result<()> {
        self.session.send_close_notify();
        self.flush()
    }

    /// Reads from the socket once, decrypts, and sends whatever TLS itself has to answer.
    fn receive(&mut self) -> io::Result<Input> {
        let mut reader = ShortReadDetector { socket: &mut self.socket, was_short: false };
        let count = self.session.read_tls(&mut reader)?;
        let was_short = reader.was_short;
        self.has_heard_peer |= count > 0;
        let decrypted = self.session.process_new_packets();
        // After a failure, this sends the alert that tells the peer why. A broken socket shows in the next call.
        drop(self.flush());
        decrypted.map_err(explain)?;
        if count == 0 {
            return Ok(Input::Ended);
        }
        Ok(if was_short { Input::Drained } else { Input::MayHaveMore })
    }

    /// Moves decrypted bytes into `buffer`, and counts them.
    fn take_plaintext(&mut self, buffer: &mut [u8]) -> usize {
        // The only errors say that there are none.
        self.session.reader().read(buffer).unwrap_or(0)
    }
}

impl<S: Read + Write> Read for Stream<S> {
    /// A peer that closes without TLS's own farewell reads as an ordinary end. Many do, and every protocol here
    /// frames its messages, so a message that was cut short is still noticed.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = self.take_plaintext(buffer);
        while filled < buffer.len() {
            if filled > 0 && self.socket_blocks {
                break;
            }
            let input = match self.receive() {
                Ok(input) => input,
                Err(error) if filled > 0 && error.kind() != ErrorKind::InvalidData => break,
                Err(error) => return Err(error),
            };
            filled += self.take_plaintext(&mut buffer[filled..]);
            if input == Input::Ended || (input == Input::Drained && filled > 0) {
                break;
            }
        }
        Ok(filled)
    }
}

impl<S: Read + Write> Write for Stream<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Nothing is accepted while older bytes wait, which bounds what the stream holds.
        self.handshake()?;
        let accepted = self.session.writer().write(bytes)?;
        // Some of the bytes may leave before the socket fails, so they count as written. The next call fails.
        drop(self.flush());
        Ok(accepted)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.session.wants_write() {
            if self.session.write_tls(&mut self.socket)? == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
        }
        Ok(())
    }
}

/// Notes a read that did not fill its buffer, which saves the system call that would only say "nothing more".
struct ShortReadDetector<'a, S> {
    socket: &'a mut S,
    was_short: bool,
}

impl<S: Read> Read for ShortReadDetector<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.socket.read(buffer)?;
        self.was_short = count < buffer.len();
        Ok(count)
    }
}
