//! An HTTP load generator that sends on a schedule, so that a slow server cannot slow the load down.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

/// The status of a reply, and its latency from when the request was due.
pub type Outcome = (u16, Duration);

struct Connection {
    socket: TcpStream,
    input: Vec<u8>,
    due: Instant,
}

/// Sends `requests` round and round at `rate` a second. Each must be small enough for one write.
pub fn offer(address: SocketAddr, requests: &[&[u8]], connections: usize, rate: f64, length: Duration) -> Vec<Outcome> {
    let (mut poll, mut events, mut buffer) = (Poll::new().unwrap(), Events::with_capacity(256), vec![0; 64 << 10]);
    let mut connections = Vec::from_iter((0..connections).map(|index| {
        let socket = std::net::TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).and(socket.set_nonblocking(true)).unwrap();
        let mut socket = TcpStream::from_std(socket);
        poll.registry().register(&mut socket, Token(index), Interest::READABLE).unwrap();
        Connection { socket, input: Vec::new(), due: Instant::now() }
    }));
    let (mut free, mut overdue) = (VecDeque::from_iter(0..connections.len()), VecDeque::new());
    let (start, mut scheduled, mut requests, mut outcomes) = (Instant::now(), 0, requests.iter().cycle(), Vec::new());
    while start.elapsed() < length {
        let due_by_now = (start.elapsed().as_secs_f64() * rate) as usize;
        overdue.extend(std::iter::repeat_n(Instant::now(), due_by_now - std::mem::replace(&mut scheduled, due_by_now)));
        let sendable = overdue.len().min(free.len());
        for (index, due) in free.drain(..sendable).zip(overdue.drain(..sendable)) {
            connections[index].due = due;
            connections[index].socket.write_all(requests.next().unwrap()).unwrap();
        }
        poll.poll(&mut events, Some(Duration::from_millis(1))).unwrap();
        for Token(index) in events.iter().map(mio::event::Event::token) {
            let Connection { socket, input, due } = &mut connections[index];
            let count = socket.read(&mut buffer).unwrap_or(0);
            input.extend(&buffer[..count]);
            if let Some(status) = status_if_whole(input) {
                outcomes.push((status, due.elapsed()));
                input.clear();
                free.push_back(index);
            }
        }
    }
    outcomes
}

/// The status of the reply in `input`, once all of it has come.
pub fn status_if_whole(input: &[u8]) -> Option<u16> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut reply = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = reply.parse(input).unwrap() else { return None };
    let length = reply.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = length.map_or(0, |header| str::from_utf8(header.value).unwrap().parse().unwrap());
    reply.code.filter(|_| input.len() == head + length)
}

/// The latency that `percent` of the outcomes are within, in milliseconds.
pub fn percentile_ms(outcomes: &mut [Outcome], percent: usize) -> f64 {
    outcomes.select_nth_unstable_by_key(outcomes.len() * percent / 100, |(_, latency)| *latency).1.1.as_secs_f64() * 1e3
}
