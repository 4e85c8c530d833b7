//! `paced PORT REQUESTS-FILE CONNECTIONS RATE SECONDS WIN-PERCENT LOSS-PERCENT`: a load generator.
//!
//! Requests leave at random moments, as from many independent senders, whether or not earlier ones have been answered,
//! and latency counts from when each was due. At a rate of 0, each leaves as soon as a connection is free.
//!
//! Of the bids that come back, the given shares get a win and a bill, or a loss. Those notices count as requests.

#[allow(dead_code, reason = "only its reading of replies is needed")]
#[path = "../../../../load.rs"]
mod load;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use rustix::event::{PollFd, PollFlags};

struct Connection {
    socket: TcpStream,
    input: Vec<u8>,
    due: Instant,
}

fn main() -> io::Result<()> {
    let words = Vec::from_iter(std::env::args());
    let number = |at: usize| words[at].parse::<u32>().expect("a whole number");
    let file = std::fs::read(&words[2])?;
    let rate = f64::from(number(4));
    let length = Duration::from_secs(number(5).into());
    let wins = 0..number(6);
    let losses = wins.end..wins.end + number(7);

    let mut poll = Poll::new()?;
    let mut connections = Vec::new();
    for index in 0..number(3) as usize {
        let socket = std::net::TcpStream::connect(("127.0.0.1", number(1) as u16))?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let mut socket = TcpStream::from_std(socket);
        poll.registry().register(&mut socket, Token(index), Interest::READABLE)?;
        connections.push(Connection { socket, input: Vec::new(), due: Instant::now() });
    }
    // Without it, timers are up to 50 µs late and requests would leave in clumps.
    rustix::thread::set_current_timer_slack(1.try_into().ok())?;

    let mut requests = split_requests(&file).into_iter().cycle();
    let mut notices: VecDeque<Vec<u8>> = VecDeque::new();
    let mut free = VecDeque::from_iter(0..connections.len());
    let mut events = Events::with_capacity(256);
    let mut buffer = vec![0; 1 << 16];
    let mut random = fastrand::Rng::with_seed(1);
    let mut latencies = Vec::new();
    let mut errors = 0;
    let start = Instant::now();
    let mut next_due = start;
    while start.elapsed() < length {
        while next_due <= Instant::now() {
            let Some(index) = free.pop_front() else { break };
            let connection = &mut connections[index];
            connection.due = if rate > 0.0 { next_due } else { Instant::now() };
            match notices.pop_front() {
                Some(notice) => send(&mut connection.socket, &notice)?,
                None => send(&mut connection.socket, requests.next().expect("a request"))?,
            }
            if rate > 0.0 {
                next_due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate);
            }
        }
        wait(&poll, if free.is_empty() { Duration::from_millis(1) } else { next_due - Instant::now() })?;
        poll.poll(&mut events, Some(Duration::ZERO))?;
        for event in &events {
            let connection = &mut connections[event.token().0];
            let count = connection.socket.read(&mut buffer).unwrap_or(0);
            connection.input.extend(&buffer[..count]);
            let Some(status) = load::status_if_whole(&connection.input) else { continue };
            errors += usize::from(status >= 300);
            latencies.push(connection.due.elapsed().as_micros());
            if status == 200 {
                let fate = random.u32(..100);
                if wins.contains(&fate) {
                    notices.extend(["nurl", "burl"].map(|key| notice(&connection.input, key)));
                } else if losses.contains(&fate) {
                    notices.push_back(notice(&connection.input, "lurl"));
                }
            }
            connection.input.clear();
            free.push_back(event.token().0);
        }
    }
    latencies.sort_unstable();
    let count = latencies.len();
    println!("RESULT {count} {} {} {} {errors}", length.as_micros(), latencies[count / 2], latencies[count * 99 / 100]);
    Ok(())
}

/// Each request in the file comes after a line with its length.
fn split_requests(mut file: &[u8]) -> Vec<&[u8]> {
    let mut requests = Vec::new();
    while let Some(line_end) = file.iter().position(|byte| *byte == b'\n') {
        let length = String::from_utf8_lossy(&file[..line_end]).parse().expect("a length");
        let (request, rest) = file[line_end + 1..].split_at(length);
        requests.push(request);
        file = rest;
    }
    requests
}

/// A call of the URL that a bid has under `key`.
fn notice(reply: &[u8], key: &str) -> Vec<u8> {
    let reply = String::from_utf8_lossy(reply);
    let (_, url) = reply.split_once(&format!("\"{key}\":\"http://")).expect("a bid has each notice's URL");
    let target = &url[url.find('/').expect("a path")..url.find('"').expect("a closing quote")];
    // The price is below every campaign's bid.
    let target = target.replace("${AUCTION_PRICE}", "0.4").replace("${AUCTION_LOSS}", "102");
    format!("GET {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").into_bytes()
}

fn send(socket: &mut TcpStream, mut request: &[u8]) -> io::Result<()> {
    while !request.is_empty() {
        match socket.write(request) {
            Ok(count) => request = &request[count..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                rustix::event::poll(&mut [PollFd::new(socket, PollFlags::OUT)], None)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// mio would round its timeout up to a millisecond.
fn wait(poll: &Poll, time: Duration) -> io::Result<()> {
    let timeout = time.try_into().map_err(io::Error::other)?;
    rustix::event::poll(&mut [PollFd::new(&poll.registry().as_fd(), PollFlags::IN)], Some(&timeout))?;
    Ok(())
}
