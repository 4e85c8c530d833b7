//! Signals, delivered as bytes on a pipe so that ordinary code can wait for them.

use std::io::{self, PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{mem, ptr};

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

/// The process's stream of signals. Dropping it gives each the effect that it had before.
pub struct Signals {
    pipe: PipeReader,
    earlier: [libc::sigaction; CAUGHT.len()],
}

impl Signals {
    /// From now on, each [`Signal`] waits here instead of ending the process.
    pub fn catch() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let writer = writer.into_raw_fd();
        // SAFETY: the call takes integers, and we own the descriptor. A handler must never block.
        check(unsafe { libc::fcntl(writer, libc::F_SETFL, libc::O_NONBLOCK) })?;
        PIPE.store(writer, Ordering::SeqCst);
        let handler: extern "C" fn(libc::c_int) = forward;
        // SAFETY: zeros are a valid `sigaction`, and the first call only fills it in. `forward` has the signature of
        // a handler and does only what a handler may. Both calls fail only for a signal that cannot be caught.
        let catch = |signal| unsafe {
            let mut earlier = mem::zeroed();
            libc::sigaction(signal as libc::c_int, ptr::null(), &mut earlier);
            libc::signal(signal as libc::c_int, handler as libc::sighandler_t);
            earlier
        };
        Ok(Self { pipe: reader, earlier: CAUGHT.map(catch) })
    }

    /// Blocks until the next signal.
    pub fn wait(&mut self) -> io::Result<Signal> {
        let mut byte = [0];
        self.pipe.read_exact(&mut byte)?;
        CAUGHT.into_iter().find(|signal| *signal as u8 == byte[0]).ok_or(io::ErrorKind::InvalidData.into())
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (signal, earlier) in CAUGHT.into_iter().zip(self.earlier) {
            // SAFETY: the same call gave us this action for this signal, and now only reads it.
            unsafe { libc::sigaction(signal as libc::c_int, &earlier, ptr::null_mut()) };
        }
    }
}
