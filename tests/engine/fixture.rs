//! A server in this process, with handlers that a test can hold back and release.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use bidloop::engine::{Config, Priority, Refusal, Resolver, Rules, Running, Server, promise};
use bidloop::http::{Request, Response, Router, blocking};

use crate::support::http::Client;
use crate::support::wait_until;

#[derive(Default)]
pub struct Gate {
    /// How many handlers have started.
    entered: AtomicUsize,
    /// Whether it is open, and the async handlers that wait for it.
    state: Mutex<(bool, Vec<Resolver<(), Refusal>>)>,
    opened: Condvar,
}

impl Gate {
    pub fn entered(&self) -> usize {
        self.entered.load(SeqCst)
    }

    pub fn wait_for_entries(&self, count: usize) {
        wait_until("handlers to start", || self.entered() >= count);
    }

    pub fn open(&self) {
        let mut state = self.state.lock().unwrap();
        state.0 = true;
        state.1.drain(..).for_each(|waiter| waiter.resolve(Ok(())));
        self.opened.notify_all();
    }

    /// Holds the thread.
    pub fn block(&self) {
        self.entered.fetch_add(1, SeqCst);
        drop(self.opened.wait_while(self.state.lock().unwrap(), |state| !state.0));
    }

    /// Leaves the thread to others.
    pub async fn pass(&self) {
        let (waiter, opened) = promise();
        match &mut *self.state.lock().unwrap() {
            (true, _) => waiter.resolve(Ok(())),
            (false, waiters) => waiters.push(waiter),
        }
        self.entered.fetch_add(1, SeqCst);
        opened.await.unwrap();
    }
}

pub fn thread_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

pub fn router(gate: &Arc<Gate>) -> Router<Arc<Gate>> {
    let count = |gate: Arc<Gate>, _| async move { gate.entered.fetch_add(1, SeqCst).to_string() };
    Router::new(gate.clone())
        .get("/hello", |_, _| async { "hello" })
        .post("/echo", |_, request: Request| async move { request.body().to_vec() })
        .get("/say/{word}", |_, request: Request| async move { request.param("word").into_owned() })
        .get("/say/nothing", |_, _| async { "" })
        .get("/query", |_, request: Request| async move { request.query("q").map(String::from) })
        .post(
            "/header/{name}",
            |_, request: Request| async move { request.header(&request.param("name")).map(Vec::from) },
        )
        .get("/set", |_, request: Request| async move {
            Response::empty(200).header(&request.query("name").unwrap(), &request.query("value").unwrap())
        })
        .get("/status/{code}", |_, request: Request| async move {
            Response::text(request.param("code").parse().unwrap(), "body")
        })
        .get("/large", |gate: Arc<Gate>, _| async move {
            gate.entered.fetch_add(1, SeqCst);
            vec![b'x'; 1 << 20]
        })
        .get("/thread", |_, _| async { thread_name() })
        .get("/panic", |_, _| async { panic!("on purpose") as String })
        .get("/blocking-panic", blocking(|_, _| -> String { panic!("on purpose") }))
        .get("/count", count)
        .get("/urgent", |_, _| async { "urgent" })
        .priority(Priority::Urgent)
        .get("/perishable", count)
        .priority(Priority::Perishable(Duration::from_millis(20)))
        .get("/wait", |gate: Arc<Gate>, _| async move {
            gate.pass().await;
            "waited"
        })
        .get("/wait-urgently", |gate: Arc<Gate>, _| async move {
            gate.pass().await;
            "waited"
        })
        .priority(Priority::Urgent)
        .get("/hog", |gate: Arc<Gate>, _| async move {
            gate.block();
            "hogged"
        })
        .get(
            "/block",
            blocking(|gate: Arc<Gate>, _| {
                gate.block();
                thread_name()
            }),
        )
}

pub struct Fixture {
    pub address: SocketAddr,
    pub gate: Arc<Gate>,
    pub running: Option<Running>,
}

impl Fixture {
    pub fn start() -> Self {
        Self::with(config(), Rules::default())
    }

    pub fn with(config: Config, rules: Rules) -> Self {
        let (gate, mut server) = (Arc::default(), Server::new(config));
        let address = server.listen("127.0.0.1:0", router(&gate).timeouts(rules)).unwrap();
        Self { address, gate, running: Some(server.start().unwrap()) }
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address).unwrap()
    }

    /// A new connection on which `bytes` have been sent.
    pub fn send(&self, bytes: impl AsRef<[u8]>) -> Client {
        let mut client = self.connect();
        client.send(bytes).unwrap();
        client
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        self.gate.open();
        if let Some(running) = self.running.take() {
            running.shutdown();
        }
    }
}

/// One worker and two business threads, whatever the machine.
pub fn config() -> Config {
    Config { workers: 1, threads: 2, ..Config::default() }
}

pub fn get(target: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: a\r\n\r\n")
}
