//! A new connection on its way to the thread that will own it.

use std::net::SocketAddr;

use super::descriptors::Permit;
use super::stream::Socket;
use crate::engine::runtime::Sender;

/// The most connections that may wait for one thread.
pub(super) const MAX_WAITING_ARRIVALS: usize = 1024;

pub(super) struct Arrival {
    pub(super) stream: Socket,
    pub(super) peer: SocketAddr,
    /// The index of the listener that accepted it.
    pub(super) port: usize,
    pub(super) permit: Permit,
}

/// Deals messages to several threads in turn.
pub(super) struct Dealer<T> {
    threads: Vec<Sender<T>>,
    next: usize,
}

impl<T> Dealer<T> {
    pub(super) fn new(threads: Vec<Sender<T>>) -> Self {
        Self { threads, next: 0 }
    }

    /// Passes over a thread that is behind, and hands the message back if all of them are.
    pub(super) fn deal(&mut self, mut message: T) -> Result<(), T> {
        for _ in 0..self.threads.len() {
            let thread = &self.threads[self.next];
            self.next = (self.next + 1) % self.threads.len();
            match thread.send(message) {
                Ok(()) => return Ok(()),
                Err(returned) => message = returned,
            }
        }
        Err(message)
    }
}
