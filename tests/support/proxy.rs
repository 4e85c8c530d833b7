//! A loopback TCP proxy that misbehaves on request: it cuts, holds, delays, splits and swallows.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

/// How much of the clients' bytes is kept for [`Proxy::requests`].
const RECORDED_BYTES: usize = 1 << 20;

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    target: u16,
    closed: bool,
    refusing: bool,
    /// For requests, and for replies.
    holding: [bool; 2],
    delay: Duration,
    piece_bytes: Option<usize>,
    /// The client's and the server's socket of each connection that has not been cut.
    open: Vec<[Arc<TcpStream>; 2]>,
    accepted: usize,
    /// Connections with a lower number than these pass nothing on.
    cut_below: usize,
    swallowed_below: usize,
    requests: Vec<u8>,
}

impl Proxy {
    /// Forwards to this loopback port.
    pub fn start(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        proxy.retarget(target);
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.lock().closed) {
                shared.join(client);
            }
        });
        proxy
    }

    pub fn redis_url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Where new connections go.
    pub fn retarget(&self, port: u16) {
        self.change(|state| state.target = port);
    }

    /// Closes the open connections, and loses whatever is being held.
    pub fn cut(&self) {
        self.change(|state| {
            state.cut_below = state.accepted;
            state.open.drain(..).flatten().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        });
    }

    /// Whether new connections are closed at once. With [`Proxy::cut`], that is an outage.
    pub fn refuse(&self, refusing: bool) {
        self.change(|state| state.refusing = refusing);
    }

    /// The open connections go silent for good, without closing. New ones work.
    pub fn blackhole(&self) {
        self.change(|state| state.swallowed_below = state.accepted);
    }

    /// Whether the clients' bytes wait here.
    pub fn hold_requests(&self, holding: bool) {
        self.change(|state| state.holding[0] = holding);
    }

    /// Whether the server's bytes wait here.
    pub fn hold_replies(&self, holding: bool) {
        self.change(|state| state.holding[1] = holding);
    }

    /// Delays each read's bytes, in both directions.
    pub fn delay(&self, delay: Duration) {
        self.change(|state| state.delay = delay);
    }

    /// Passes bytes on in pieces of this size, with a short pause after each.
    pub fn split(&self, piece_bytes: usize) {
        self.change(|state| state.piece_bytes = Some(piece_bytes));
    }

    /// Sends bytes to the newest connection's client, as if from the server.
    pub fn inject(&self, bytes: &[u8]) {
        let client = self.shared.lock().open.last().expect("an open connection")[0].clone();
        drop((&*client).write_all(bytes));
    }

    /// How many connections it has put through.
    pub fn connections(&self) -> usize {
        self.shared.lock().accepted
    }

    /// The first mebibyte that clients have sent, held or not.
    pub fn requests(&self) -> String {
        String::from_utf8_lossy(&self.shared.lock().requests).into_owned()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.lock());
        self.shared.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.change(|state| state.closed = true);
        self.cut();
        // Ends the wait in `accept`.
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn join(self: &Arc<Self>, client: TcpStream) {
        let mut state = self.lock();
        let Some(Ok(server)) = (!state.refusing).then(|| TcpStream::connect(("127.0.0.1", state.target))) else {
            return;
        };
        let (sockets, number) = ([client, server].map(Arc::new), state.accepted);
        state.open.retain(|[client, _]| Arc::strong_count(client) > 1);
        state.open.push(sockets.clone());
        state.accepted += 1;
        for direction in 0..2 {
            let (shared, from, to) = (self.clone(), sockets[direction].clone(), sockets[1 - direction].clone());
            thread::spawn(move || shared.pump(number, direction, &from, &to));
        }
    }

    fn pump(&self, number: usize, direction: usize, mut from: &TcpStream, mut to: &TcpStream) {
        drop(to.set_nodelay(true));
        let mut buffer = vec![0; 64 << 10];
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            let (bytes, mut state) = (&buffer[..count], self.lock());
            if direction == 0 && state.requests.len() < RECORDED_BYTES {
                state.requests.extend(bytes);
            }
            let is_held = |state: &mut State| state.holding[direction] && number >= state.cut_below;
            let state = self.changed.wait_while(state, is_held).unwrap();
            let (is_swallowed, delay, piece_bytes) = (number < state.swallowed_below, state.delay, state.piece_bytes);
            drop(state);
            thread::sleep(delay);
            let mut pieces = bytes.chunks(piece_bytes.unwrap_or(usize::MAX)).filter(|_| !is_swallowed);
            let pause = || thread::sleep(Duration::from_micros(if piece_bytes.is_some() { 100 } else { 0 }));
            if pieces.any(|piece| to.write_all(piece).map(|()| pause()).is_err()) || count == 0 {
                if !is_swallowed {
                    drop(to.shutdown(Shutdown::Both));
                }
                return;
            }
        }
    }
}
