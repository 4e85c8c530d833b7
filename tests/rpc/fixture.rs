//! A server in this process whose calls a test can hold and release, and a peer that speaks in packets.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bidloop::engine::{Config, Running, Server, sleep};
use bidloop::rpc::wire::{self, Body, Header, NO_EXTENSIONS};
use bidloop::rpc::{Client, ClientConfig, Functions, Service};

use crate::support::{TIMEOUT, wait_until};

const GLANCE: Duration = Duration::from_millis(2);

/// The tags of the held calls that have started, in order, and of those that may finish.
#[derive(Clone, Default)]
pub struct Gate(Arc<Mutex<(Vec<u32>, Vec<u32>)>>);

impl Gate {
    pub fn started(&self) -> Vec<u32> {
        self.0.lock().unwrap().0.clone()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        wait_until("calls to start", || self.started().len() >= count);
    }

    pub fn release(&self, tag: u32) {
        self.0.lock().unwrap().1.push(tag);
    }

    fn enter(&self, tag: u32) -> impl Fn() -> bool + use<> {
        self.0.lock().unwrap().0.push(tag);
        let gate = self.clone();
        move || gate.0.lock().unwrap().1.contains(&tag)
    }
}

pub struct Demo {
    pub functions: Functions,
    pub gate: Gate,
    pub parallel: SocketAddr,
    pub serial: SocketAddr,
    pub http: SocketAddr,
    /// Dropping the demo shuts this down, unless a test has taken it.
    pub running: Option<Running>,
}

impl Drop for Demo {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            running.shutdown();
        }
    }
}

impl Demo {
    pub fn start() -> Self {
        Self::start_with("127.0.0.1:0".parse().unwrap(), hasty())
    }

    pub fn start_with(address: SocketAddr, config: Config) -> Self {
        let (gate, mut server) = (Gate::default(), Server::new(config));
        let functions = demo_functions(&gate);
        let parallel = server.listen(address, Service::new(functions.clone())).unwrap();
        let serial = server.listen("127.0.0.1:0", Service::new(functions.clone()).serial()).unwrap();
        let http = server.listen("127.0.0.1:0", functions.routes()).unwrap();
        Self { functions, gate, parallel, serial, http, running: Some(server.start().unwrap()) }
    }

    pub fn client(&self) -> Client {
        Client::connect_with(self.parallel, patient()).unwrap()
    }
}

/// For a server that cuts its calls off when it is dropped.
pub fn hasty() -> Config {
    Config { stop_timeout: GLANCE, ..Config::default() }
}

pub fn patient() -> ClientConfig {
    ClientConfig { timeout: TIMEOUT, ..ClientConfig::default() }
}

/// `demo/` is what the captured servers offered.
fn demo_functions(gate: &Gate) -> Functions {
    let functions = Functions::default();
    functions.add_system();
    functions.add_echo("demo/echo x");
    let add = async |a: Option<i64>, b: Option<i64>| a.unwrap_or(0) + b.unwrap_or(0);
    functions.add("demo/add", "", add).read_only();
    functions.add("demo/nothing", "", async || ()).read_only();
    functions.add("demo/numbers", "", async |count: u32| Vec::from_iter(0..count));
    functions.add("demo/boom", "", async || Err::<(), _>("java.lang.RuntimeException: boom")).read_only();
    functions.add("demo/opaque", "", async || BTreeMap::from([((1, 2), 3)]));
    for name in ["demo/timestamp", "demo/ext"] {
        functions.add(name, "", async || 0);
    }
    let (for_async, for_blocking) = (gate.clone(), gate.clone());
    functions.add("test/hold", "", move |tag: u32| {
        let is_released = for_async.enter(tag);
        async move {
            while !is_released() {
                sleep(GLANCE * 10).await;
            }
            tag
        }
    });
    functions.add_blocking("test/block", "", move |tag: u32| {
        let is_released = for_blocking.enter(tag);
        wait_until("a release", is_released);
        tag
    });
    functions
}

pub fn packet(id: i32, body: Body) -> Vec<u8> {
    let mut bytes = Vec::new();
    wire::encode(Header { version: 6, id }, body, &mut bytes);
    bytes
}

pub fn call(id: i32, name: &str, arguments: &str) -> Vec<u8> {
    let (name, arguments) = (name.as_bytes(), arguments.as_bytes());
    packet(id, Body::Request { content_type: 1, name, arguments, extensions: NO_EXTENSIONS })
}

pub fn success(id: i32, result: &str) -> Vec<u8> {
    packet(id, Body::Response { content_type: 1, code: 0, result: result.as_bytes(), extensions: NO_EXTENSIONS })
}

pub fn parts(packet: &[u8]) -> (Header, Body<'_>) {
    let (header, body, _) = wire::decode(packet).unwrap().unwrap();
    (header, body)
}

/// Either end of a connection.
pub struct Peer {
    socket: TcpStream,
    input: Vec<u8>,
}

impl Peer {
    pub fn connect(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    pub fn accept(listener: &TcpListener) -> Self {
        Self::new(listener.accept().unwrap().0)
    }

    fn new(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self { socket, input: Vec::new() }
    }

    pub fn send(&mut self, packets: &[Vec<u8>]) {
        self.socket.write_all(&packets.concat()).unwrap();
    }

    /// The next packet, or `None` when the connection ends.
    pub fn receive(&mut self) -> Option<Vec<u8>> {
        loop {
            if let Some((_, _, length)) = wire::decode(&self.input).unwrap() {
                return Some(self.input.drain(..length).collect());
            }
            let mut buffer = [0; 4096];
            let count = self.socket.read(&mut buffer).unwrap();
            self.input.extend(buffer.get(..count).filter(|_| count > 0)?);
        }
    }

    /// The next packet that is not a client's ping.
    pub fn receive_call(&mut self) -> Vec<u8> {
        std::iter::repeat_with(|| self.receive().unwrap()).find(|packet| parts(packet).1 != Body::Ping).unwrap()
    }

    /// Proves that the server has read everything sent so far, and owes nothing before the pong.
    #[track_caller]
    pub fn ping(&mut self) {
        self.send(&[packet(77, Body::Ping)]);
        assert_eq!(self.receive(), Some(packet(77, Body::Pong)));
    }
}
