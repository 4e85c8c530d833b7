//! A protocol of your own: `line_protocol PORT` answers each line of text with that line in capitals.

use std::net::SocketAddr;

use bidloop::engine::{Frame, Priority, Protocol, Refusal, Step, Wire};

const LONGEST_LINE: usize = 4096;

struct Shout;

impl Protocol for Shout {
    type Session = ();
    type Request = Vec<u8>;
    type Receipt = ();

    fn open(&self, _peer: SocketAddr) -> Option<()> {
        Some(())
    }

    /// Runs on a worker, so it only finds where the request ends.
    fn decode(&self, (): &mut (), wire: &mut Wire) -> Step<Vec<u8>, ()> {
        match wire.input.iter().take(LONGEST_LINE).position(|byte| *byte == b'\n') {
            Some(end) => {
                let line;
                (line, wire.input) = wire.input.split_at(end + 1);
                Step::Request(Frame { request: line.to_vec(), receipt: (), priority: Priority::Normal, last: false })
            }
            None if wire.input.len() < LONGEST_LINE => Step::Incomplete,
            None => {
                wire.output.extend(b"error: the line is too long\n");
                Step::Close
            }
        }
    }

    /// Runs on a business thread, where it could also await Redis or a timer.
    async fn respond(&self, line: Vec<u8>) -> Vec<u8> {
        String::from_utf8_lossy(&line).to_uppercase().into_bytes()
    }

    fn refuse(&self, _: Option<()>, why: Refusal, output: &mut Vec<u8>) {
        output.extend(format!("error: {why}\n").bytes());
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("usage: line_protocol PORT")?.parse()?;
    Ok(bidloop::serve(("127.0.0.1", port), Shout)?)
}
