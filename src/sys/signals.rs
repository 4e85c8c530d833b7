//! Signals, delivered as messages so that ordinary code can wait for them.
//!
//! The handler writes a byte to a pipe. One thread reads the pipe, and tells everyone who is listening.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::{mem, ptr, thread};

use slab::Slab;

use super::{check, lock};

/// The signals that a server acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub(crate) enum Signal {
    /// SIGHUP: reload.
    Hangup = libc::SIGHUP,
    /// SIGINT: stop.
    Interrupt = libc::SIGINT,
    /// SIGTERM: stop.
    Terminate = libc::SIGTERM,
}

const CAUGHT: [Signal; 3] = [Signal::Hangup, Signal::Interrupt, Signal::Terminate];
/// A listener that has this many unread misses further ones.
const MAX_UNREAD: usize = 1024;
const NO_PIPE: i32 = -1;

/// The pipe's writing end. It is never closed, so the handler cannot write to a reused descriptor.
static PIPE: AtomicI32 = AtomicI32::new(NO_PIPE);
static LISTENERS: Mutex<Listeners> = Mutex::new(Listeners { senders: Slab::new(), earlier_actions: Vec::new() });

struct Listeners {
    senders: Slab<SyncSender<Signal>>,
    /// What each of [`CAUGHT`] did before there was a listener.
    earlier_actions: Vec<libc::sigaction>,
}

/// One listener's stream of signals. When the last is dropped, each signal has the effect that it had before.
pub(crate) struct Signals {
    receiver: Receiver<Signal>,
    key: usize,
}

impl Signals {
    /// From now on, each [`Signal`] waits here, and at every other listener, instead of ending the process.
    pub(crate) fn catch() -> io::Result<Self> {
        let mut listeners = lock(&LISTENERS);
        if PIPE.load(Ordering::SeqCst) == NO_PIPE {
            start_relay()?;
        }
        if listeners.senders.is_empty() {
            listeners.earlier_actions = CAUGHT.into_iter().map(install_handler).collect();
        }
        let (sender, receiver) = sync_channel(MAX_UNREAD);
        Ok(Self { receiver, key: listeners.senders.insert(sender) })
    }

    /// Blocks until the next signal.
    pub(crate) fn wait(&mut self) -> io::Result<Signal> {
        self.receiver.recv().map_err(io::Error::other)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let mut listeners = lock(&LISTENERS);
        listeners.senders.remove(self.key);
        if !listeners.senders.is_empty() {
            return;
        }
        for (signal, earlier) in CAUGHT.into_iter().zip(&listeners.earlier_actions) {
            // SAFETY: the same call gave us this action for this signal, and now only reads it.
            unsafe { libc::sigaction(signal as libc::c_int, earlier, ptr::null_mut()) };
        }
    }
}

fn start_relay() -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    // SAFETY: the call takes integers, and `writer` keeps the descriptor open. A handler must never block.
    check(unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) })?;
    thread::Builder::new().name("signals".into()).spawn(move || relay(reader))?;
    PIPE.store(writer.into_raw_fd(), Ordering::SeqCst);
    Ok(())
}

fn relay(mut pipe: PipeReader) {
    let mut byte = [0];
    while pipe.read_exact(&mut byte).is_ok() {
        let signal = CAUGHT.into_iter().find(|signal| *signal as u8 == byte[0]).expect("only the handler writes");
        for (_, sender) in &lock(&LISTENERS).senders {
            let _ = sender.try_send(signal);
        }
    }
}

/// Returns the action that it replaces.
fn install_handler(signal: Signal) -> libc::sigaction {
    let handler: extern "C" fn(libc::c_int) = write_to_pipe;
    // SAFETY: zeros are a valid `sigaction`, and the first call only fills it in. `write_to_pipe` has the signature
    // of a handler and does only what a handler may. Both calls fail only for a signal that cannot be caught.
    unsafe {
        let mut earlier = mem::zeroed();
        libc::sigaction(signal as libc::c_int, ptr::null(), &mut earlier);
        libc::signal(signal as libc::c_int, handler as libc::sighandler_t);
        earlier
    }
}

extern "C" fn write_to_pipe(signal: libc::c_int) {
    let byte = signal as u8;
    // SAFETY: `write` is allowed in a signal handler and reads one byte of a live local. `errno` is this
    // thread's own, and is put back because the interrupted code may be about to read it.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(PIPE.load(Ordering::SeqCst), (&raw const byte).cast(), 1);
        *libc::__errno_location() = errno;
    }
}
