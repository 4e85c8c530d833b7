//! Callers whose every reply shows whom it was meant for. A call may fail during a fault, but never answer wrongly.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bidloop::rpc;
use serde_json::{Value, json};

use crate::support::http::Client;
use crate::support::{Bidloop, wait_until};

/// `soak/stamp`: writes to a key, and returns the key and what it read back.
pub const STAMP: &str =
    "-- keys: 1\nredis.call('SET', KEYS[1], ARGV[1])\nreturn {KEYS[1], redis.call('GET', KEYS[1])}\n";
const KEYS: u64 = 200;
const CALLS_AT_ONCE: u64 = 8;
const PAUSE: Duration = Duration::from_millis(25);

pub fn key(number: u64) -> String {
    format!("soak:{}", number % KEYS)
}

#[derive(Default)]
struct Shared {
    is_done: AtomicBool,
    numbers: AtomicU64,
    acknowledged: Mutex<Vec<String>>,
}

pub struct Callers {
    shared: Arc<Shared>,
    /// Each with its count of rounds in which every call succeeded.
    threads: Vec<(JoinHandle<()>, Arc<AtomicU64>)>,
}

impl Callers {
    pub fn start(servers: &[Bidloop]) -> Self {
        let mut callers = Self { shared: Arc::default(), threads: Vec::new() };
        for server in servers {
            let (rpc, private) = (rpc::Client::connect(server.rpc).unwrap(), server.private);
            for rpc in [rpc.clone(), rpc] {
                callers.repeat(move |shared| call_over_rpc(shared, &rpc));
                let mut connection = None;
                callers.repeat(move |shared| call_over_http(shared, private, &mut connection).is_some());
            }
        }
        callers
    }

    fn repeat(&mut self, mut round: impl FnMut(&Shared) -> bool + Send + 'static) {
        let (shared, successes) = (self.shared.clone(), Arc::new(AtomicU64::new(0)));
        let counted = successes.clone();
        let thread = thread::spawn(move || {
            while !shared.is_done.load(Relaxed) {
                counted.fetch_add(round(&shared).into(), Relaxed);
                thread::sleep(PAUSE);
            }
        });
        self.threads.push((thread, successes));
    }

    /// Waits until each caller has been served again.
    pub fn wait_for_successes(&self) {
        let goals = Vec::from_iter(self.threads.iter().map(|(_, successes)| successes.load(Relaxed) + 3));
        for ((thread, successes), goal) in self.threads.iter().zip(goals) {
            wait_until("calls to succeed", || {
                assert!(!thread.is_finished(), "a caller got a wrong reply");
                successes.load(Relaxed) >= goal
            });
        }
    }

    /// Gives the ids of the rows that were acknowledged.
    pub fn finish(self) -> Vec<String> {
        self.shared.is_done.store(true, Relaxed);
        self.threads.into_iter().for_each(|(thread, _)| thread.join().expect("a caller got a wrong reply"));
        std::mem::take(&mut self.shared.acknowledged.lock().unwrap())
    }
}

/// Calls that share a connection, and finish out of order.
fn call_over_rpc(shared: &Shared, client: &rpc::Client) -> bool {
    let first = shared.numbers.fetch_add(CALLS_AT_ONCE, Relaxed);
    let calls = Vec::from_iter((first..first + CALLS_AT_ONCE).map(|number| {
        let mine = json!([key(number), format!("call-{number}")]);
        let call = if number % 4 == 3 { client.call("system/echo", [&mine]) } else { client.call("soak/stamp", &mine) };
        (call, mine)
    }));
    let answered =
        calls.into_iter().filter_map(|(call, mine): (rpc::Pending<Value>, _)| Some((call.wait().ok()?, mine)));
    answered.inspect(|(reply, mine)| assert_eq!(reply, mine, "the reply to another call")).count() as u64
        == CALLS_AT_ONCE
}

/// Writes some rows, and then calls a Lua function.
fn call_over_http(shared: &Shared, server: SocketAddr, connection: &mut Option<Client>) -> Option<()> {
    let mut post = |function: &str, arguments: &Value| {
        let mut client = connection.take().or_else(|| Client::connect(server).ok())?;
        let reply = client.post(&format!("/{function}.json"), arguments.to_string()).ok()?;
        *connection = Some(client);
        assert!(reply.status == 200 || reply.status >= 500, "{}", reply.text());
        (reply.status == 200).then(|| reply.json())
    };
    let number = shared.numbers.fetch_add(1, Relaxed);
    let ids = Vec::from_iter((0..=number % 7).map(|row| format!("row-{number}-{row}")));
    let rows = Value::from_iter(ids.iter().map(|id| json!({"id": id, "unit": "soak", "field": "n", "value": number})));
    assert_eq!(post("log/write", &json!([rows]))?, ids.len(), "the reply to another write");
    shared.acknowledged.lock().unwrap().extend(ids);

    let mine = json!([key(number), format!("call-{number}")]);
    assert_eq!(post("soak/stamp", &mine)?, mine, "the reply to another call");
    Some(())
}
