//! What signals mean to `serve`, from its first moment to its last.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};

use crate::engine::runtime::spawn_thread;
use crate::sys::{self, Signal};
use crate::telemetry::log;

const MAX_WAITING: usize = 16;

/// The signals that wait for the main thread. They stay caught until the process ends, so a second one cannot cut the
/// stopping short.
pub struct Signals {
    waiting: Receiver<Signal>,
    is_starting: Arc<AtomicBool>,
}

impl Signals {
    /// Until [`Signals::end_start`], a reload waits, and a stop ends the process at once: a start can take long, and
    /// every step of it survives a crash.
    pub fn catch() -> io::Result<Self> {
        let mut caught = sys::Signals::catch()?;
        let (sender, waiting) = sync_channel(MAX_WAITING);
        let is_starting = Arc::new(AtomicBool::new(true));
        let signals = Self { waiting, is_starting: is_starting.clone() };
        spawn_thread("stopper", move || {
            while let Ok(signal) = caught.wait() {
                if signal == Signal::Hangup {
                    // If there is no room, a reload is waiting already.
                    let _ = sender.try_send(signal);
                } else if is_starting.load(Ordering::SeqCst) {
                    log::info("stopping", "the start is given up");
                    std::process::exit(0);
                } else {
                    let _ = sender.send(signal);
                }
            }
        })?;
        Ok(signals)
    }

    /// Call it before the first request is taken.
    pub fn end_start(&self) {
        self.is_starting.store(false, Ordering::SeqCst);
    }

    /// Blocks until the next signal, and says whether it asks for a reload rather than a stop.
    pub fn wait_for_reload(&self) -> bool {
        self.waiting.recv() == Ok(Signal::Hangup)
    }
}
