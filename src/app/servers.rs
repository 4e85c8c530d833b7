//! The two servers of `serve`: one for the exchanges' port, and one for the private and RPC ports.
//!
//! They share no thread, queue or memory allowance. So whatever an operator calls, and however large its arguments
//! and result are, no bid waits behind it.

use std::io;
use std::thread;
use std::time::Duration;

use crate::engine::{Config, Running, Server};
use crate::sys;

use super::{Options, Result};

/// Reports and explanations can keep every blocking thread busy. At this niceness, ten of them weigh as much with
/// the kernel's scheduler as one thread that bids.
const OPERATORS_BLOCKING_NICENESS: u8 = 10;
/// Calls that wait or run on each of the two ports. Together they are at most half of what the Redis client takes.
const OPERATORS_QUEUE: usize = 8192;

pub struct Servers {
    pub exchanges: Server,
    pub operators: Server,
}

/// Dropping it stops both servers, and waits for the requests in flight.
pub struct RunningServers(Vec<Running>);

impl Servers {
    pub fn new(options: &Options) -> Result<Self> {
        let default = Config::default();
        let common = Config {
            workers: options.optional_number("workers", 1..=1024)?.unwrap_or(default.workers),
            threads: options.optional_number("threads", 1..=1024)?.unwrap_or(default.threads),
            blocking_threads: options.number("blocking-threads", 1..=10_000)?,
            max_connections: options.number("max-connections", 1..=100_000_000)?,
            backlog: options.number("backlog", 1..=1_000_000)?,
            ..default
        };
        let operators = Config {
            queue: OPERATORS_QUEUE,
            blocking_niceness: OPERATORS_BLOCKING_NICENESS,
            // The process has one limit on open files, and the exchanges must always find some left.
            max_connections: common.max_connections.min(sys::raise_open_file_limit()? / 4),
            ..common.clone()
        };
        let exchanges = Config { gather: Duration::from_micros(options.number("gather", 0..=100_000)?), ..common };
        Ok(Self { exchanges: Server::new(exchanges), operators: Server::new(operators) })
    }

    pub fn start(self) -> io::Result<RunningServers> {
        let mut running = RunningServers(Vec::new());
        running.0.push(self.exchanges.start()?);
        running.0.push(self.operators.start()?);
        Ok(running)
    }
}

impl RunningServers {
    pub fn drain(&self) {
        for server in &self.0 {
            server.drain();
        }
    }
}

impl Drop for RunningServers {
    fn drop(&mut self) {
        // At the same time, so that neither goes on accepting while the other waits.
        thread::scope(|scope| {
            for server in self.0.drain(..) {
                scope.spawn(|| server.shutdown());
            }
        });
    }
}
