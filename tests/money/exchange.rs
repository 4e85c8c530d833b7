//! An exchange for tests. It sends bid requests to several servers, holds auctions, sends delayed and repeated
//! notices to any of them until one acknowledges, and keeps its own account. Servers may come and go meanwhile.
//!
//! It needs `crate::support`, and shares no code with the server.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::http::{Client, Reply};
use crate::support::wait_until;

#[derive(Clone)]
pub struct Plan {
    pub servers: Vec<SocketAddr>,
    /// How many send bid requests. Twice as many send notices.
    pub connections: u64,
    /// Between one connection's requests.
    pub pause: Duration,
    pub win_rate: f64,
    /// The share of notices that are sent twice.
    pub repeat_rate: f64,
    pub longest_delay: Duration,
    pub seed: u64,
    /// Makes a request, whose id is then replaced.
    pub request: fn(&mut Rng) -> Value,
}

impl Plan {
    /// A few hundred requests a second for a 300x250 banner, half of them won.
    pub fn new(servers: impl IntoIterator<Item = SocketAddr>) -> Self {
        Self {
            servers: servers.into_iter().collect(),
            connections: 12,
            pause: Duration::from_millis(20),
            win_rate: 0.5,
            repeat_rate: 0.2,
            longest_delay: Duration::from_millis(300),
            seed: 1,
            request: |random| {
                let user = format!("user-{}", random.u32(..1000));
                json!({"tmax": 1000, "imp": [{"id": "1", "banner": {"w": 300, "h": 250}}], "user": {"id": user}})
            },
        }
    }
}

/// What the exchange will invoice for one campaign.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owed {
    pub wins: i64,
    pub nanos: i64,
}

pub struct Exchange {
    shared: Arc<Shared>,
    bidders: Vec<JoinHandle<()>>,
    notifiers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    owed: Mutex<BTreeMap<String, Owed>>,
    /// Paths by when they are due, and a number that tells them apart.
    notices: Mutex<BTreeMap<(Instant, u64), String>>,
    unacknowledged: AtomicU64,
    numbers: AtomicU64,
    bids: AtomicU64,
    max_bids: AtomicU64,
    stops_bidding: AtomicBool,
    stops_notifying: AtomicBool,
}

impl Exchange {
    pub fn start(plan: Plan) -> Self {
        let shared = Arc::new(Shared { max_bids: u64::MAX.into(), ..Shared::default() });
        let spawn = |number: u64, work: fn(Caller)| {
            let connections = plan.servers.iter().map(|_| None).collect();
            let random = Rng::with_seed(plan.seed * 1000 + number);
            let caller = Caller { plan: plan.clone(), shared: shared.clone(), random, connections };
            thread::spawn(move || work(caller))
        };
        let bidders = (0..plan.connections).map(|number| spawn(number, Caller::hold_auctions)).collect();
        let notifiers = (plan.connections..3 * plan.connections).map(|number| spawn(number, Caller::notify)).collect();
        Self { shared, bidders, notifiers }
    }

    /// How many bids it has received.
    pub fn bids(&self) -> u64 {
        self.shared.bids.load(Relaxed)
    }

    /// Sends no requests while it has received this many bids.
    pub fn limit_bids(&self, most: u64) {
        self.shared.max_bids.store(most, Relaxed);
    }

    /// Waits for `count` more bids, which shows that bidding is on.
    #[track_caller]
    pub fn wait_for_bids(&self, count: u64) {
        let wanted = self.bids() + count;
        self.shared.max_bids.fetch_max(wanted, Relaxed);
        wait_until("more bids", || self.bids() >= wanted);
    }

    /// By campaign, including wins whose notices are yet to be sent.
    pub fn owed(&self) -> BTreeMap<String, Owed> {
        self.shared.owed.lock().unwrap().clone()
    }

    /// Stops the auctions, waits until every notice is acknowledged, and gives the final account.
    #[track_caller]
    pub fn finish(mut self) -> BTreeMap<String, Owed> {
        self.shared.stops_bidding.store(true, Relaxed);
        self.bidders.drain(..).for_each(|thread| thread.join().expect("a wrong answer to a bid request"));
        wait_until("every notice to be acknowledged", || {
            assert!(!self.notifiers.iter().any(JoinHandle::is_finished), "a notice was turned down");
            self.shared.unacknowledged.load(Relaxed) == 0
        });
        self.owed()
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.shared.stops_bidding.store(true, Relaxed);
        self.shared.stops_notifying.store(true, Relaxed);
    }
}

/// One thread, with a connection to each server.
struct Caller {
    plan: Plan,
    shared: Arc<Shared>,
    random: Rng,
    connections: Vec<Option<Client>>,
}

impl Caller {
    /// Posts to any server. `None` if that is down, or busy.
    fn post(&mut self, path: &str, body: &str) -> Option<Reply> {
        let server = self.random.usize(..self.connections.len());
        let connection = self.connections[server].take();
        let mut client = connection.or_else(|| Client::connect(self.plan.servers[server]).ok())?;
        let reply = client.post(path, body).ok()?;
        self.connections[server] = Some(client).filter(|_| reply.header("connection") != Some("close"));
        Some(reply).filter(|reply| reply.status != 503)
    }

    fn hold_auctions(mut self) {
        while !self.shared.stops_bidding.load(Relaxed) {
            thread::sleep(self.plan.pause);
            if self.shared.bids.load(Relaxed) >= self.shared.max_bids.load(Relaxed) {
                continue;
            }
            let mut request = (self.plan.request)(&mut self.random);
            request["id"] = format!("auction-{}", self.shared.numbers.fetch_add(1, Relaxed)).into();
            let Some(reply) = self.post("/bid", &request.to_string()).filter(|reply| reply.status != 204) else {
                continue;
            };
            let response = reply.json();
            assert_eq!(response["id"], request["id"], "the answer to another request");
            response["seatbid"][0]["bid"].as_array().unwrap().iter().for_each(|bid| self.clear(bid));
        }
    }

    /// A won bid gets a win, a bill or both. The bill may be for less.
    fn clear(&mut self, bid: &Value) {
        let offer = (bid["price"].as_f64().unwrap() * 1e6).round() as i64;
        if self.random.f64() >= self.plan.win_rate {
            self.schedule(&bid["lurl"], offer + 1);
        } else {
            let won = self.random.i64(offer / 2..=offer);
            let billed = if self.random.bool() { won } else { won - won / 10 };
            let notices = [&[("nurl", won)][..], &[("burl", billed)], &[("nurl", won), ("burl", billed)]];
            let notices = notices[self.random.usize(..5).min(2)];
            let mut owed = self.shared.owed.lock().unwrap();
            let owed_here = owed.entry(bid["cid"].as_str().unwrap().into()).or_default();
            *owed_here = Owed { wins: owed_here.wins + 1, nanos: owed_here.nanos + notices.last().unwrap().1 };
            drop(owed);
            notices.iter().for_each(|(url, micros)| self.schedule(&bid[url], *micros));
        }
        self.shared.bids.fetch_add(1, Relaxed);
    }

    fn schedule(&mut self, url: &Value, cpm_micros: i64) {
        let path = notice_path(url, &format!("{}.{:06}", cpm_micros / 1_000_000, cpm_micros % 1_000_000));
        for _ in 0..1 + u8::from(self.random.f64() < self.plan.repeat_rate) {
            self.shared.unacknowledged.fetch_add(1, Relaxed);
            let due = Instant::now() + self.plan.longest_delay.mul_f64(self.random.f64());
            self.shared.notices.lock().unwrap().insert((due, self.shared.numbers.fetch_add(1, Relaxed)), path.clone());
        }
    }

    fn notify(mut self) {
        while !self.shared.stops_notifying.load(Relaxed) {
            let mut notices = self.shared.notices.lock().unwrap();
            let due = notices.first_entry().filter(|first| first.key().0 <= Instant::now());
            let due = due.map(|first| first.remove_entry());
            drop(notices);
            let Some(((_, number), path)) = due else {
                thread::sleep(Duration::from_millis(20));
                continue;
            };
            if let Some(reply) = self.post(&path, "") {
                assert_eq!(reply.status, 204, "{path}: {}", reply.text());
                self.shared.unacknowledged.fetch_sub(1, Relaxed);
            } else {
                self.shared.notices.lock().unwrap().insert((Instant::now() + Duration::from_millis(20), number), path);
            }
        }
    }
}

/// A notice URL with its macros filled in, and without its host, so that any server can be sent it.
pub fn notice_path(url: &Value, price: &str) -> String {
    let url = url.as_str().unwrap().replace("${AUCTION_PRICE}", price).replace("${AUCTION_LOSS}", "102");
    format!("/{}", url.splitn(4, '/').last().unwrap())
}
