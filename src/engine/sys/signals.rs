//! Signals, delivered as bytes on a pipe so that ordinary code can wait for them.

use std::io::{self, PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, Ordering};

use super::check;

/// The signals that a server acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Signal {
    /// SIGHUP: reload.
    Hangup = libc::SIGHUP,
    /// SIGINT: stop.
    Interrupt = libc::SIGINT,
    /// SIGTERM: stop.
    Terminate = libc::SIGTERM,
}

const CAUGHT: [Signal; 3] = [Signal::Hangup, Signal::Interrupt, Signal::Terminate];

/// The pipe's writing end. It is never closed, so the handler cannot write to a reused descriptor.
static PIPE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn forward(signal: libc::c_int) {
    let byte = signal as u8;
    // SAFETY: `write` is allowed in a signal handler and reads one byte of a live local. `errno` is this
    // thread's own, and is put back because the interrupted code may be about to read it.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(PIPE.load(Ordering::SeqCst), (&raw const byte).cast(), 1);
        *libc::__errno_location() = errno;
    }
}

/// The process's stream of signals.
pub struct Signals(PipeReader);

impl Signals {
    /// From now on, each [`Signal`] waits here instead of ending the process.
    pub fn catch() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let writer = writer.into_raw_fd();
        // SAFETY: the call takes integers, and we own the descriptor. A handler must never block.
        check(unsafe { libc::fcntl(writer, libc::F_SETFL, libc::O_NONBLOCK) })?;
        PIPE.store(writer, Ordering::SeqCst);
        for signal in CAUGHT {
            let handler: extern "C" fn(libc::c_int) = forward;
            // SAFETY: `forward` has the signature of a handler and does only what a handler may.
            if unsafe { libc::signal(signal as libc::c_int, handler as libc::sighandler_t) } == libc::SIG_ERR {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(Self(reader))
    }

    /// Blocks until the next signal.
    pub fn wait(&mut self) -> io::Result<Signal> {
        let mut byte = [0];
        self.0.read_exact(&mut byte)?;
        CAUGHT.into_iter().find(|signal| *signal as u8 == byte[0]).ok_or(io::ErrorKind::InvalidData.into())
    }
}
