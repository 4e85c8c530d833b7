//! The real protocol, Lua and tables on a real Redis, with time and every step in the test's hands.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use bidloop::bidder::campaigns::{Book, Rate};
use bidloop::bidder::money::*;
use bidloop::bidder::openrtb::Currency;
use bidloop::engine::block_on;
use bidloop::redis::{Client, Command};
use bidloop::store::{self, Store};
use tempfile::TempDir;

use crate::support::Redis;

pub const DAY_MS: i64 = 86_400_000;
/// 2030-01-01T00:00:00Z.
pub const NEW_YEAR_MS: i64 = 21_915 * DAY_MS;

#[derive(Default)]
pub struct Time {
    pub true_ms: AtomicI64,
    /// How far Redis's clock is ahead.
    pub redis_skew_ms: AtomicI64,
}

struct SkewedClock {
    time: Arc<Time>,
    started_ms: i64,
    skew_ms: i64,
}

impl Clock for SkewedClock {
    fn steady_ms(&self) -> i64 {
        self.time.true_ms.load(Relaxed) - self.started_ms
    }

    fn wall_ms(&self) -> i64 {
        self.time.true_ms.load(Relaxed) + self.skew_ms
    }

    fn redis_ms(&self) -> Option<i64> {
        Some(self.time.true_ms.load(Relaxed) + self.time.redis_skew_ms.load(Relaxed))
    }
}

pub struct World {
    pub time: Arc<Time>,
    pub client: Client,
    pub file: String,
    pub window_s: u32,
    pub redis: Redis,
}

/// What outlives an instance's process.
pub struct Machine {
    pub store: Store,
    skew_ms: i64,
    folder: TempDir,
}

pub struct Instance {
    pub treasury: Arc<Treasury>,
    pub syncer: Syncer,
    pub archivist: Archivist,
}

/// A bid, as the exchange remembers it.
#[derive(Clone, Copy)]
pub struct Bid {
    pub ticket: Ticket,
    pub campaign: &'static str,
    pub nanos: i64,
    time_ms: i64,
    window_s: u32,
}

impl Machine {
    pub fn new(skew_ms: i64, database: Option<String>) -> Self {
        // Memory is as good as a disk here, where only processes crash, and it syncs faster.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let store = Store::open(folder.path(), store::Config { database, ..Default::default() }).unwrap();
        Self { store, skew_ms, folder }
    }

    /// Opens the store again, to delete notices after a day.
    pub fn with_retention(self) -> Self {
        self.reopened(store::Config { retention: Some(Duration::from_secs(86_400)), ..Default::default() })
    }

    pub fn with_database(self, database: Option<String>) -> Self {
        self.reopened(store::Config { database, ..Default::default() })
    }

    fn reopened(self, config: store::Config) -> Self {
        self.store.close();
        Self { store: Store::open(self.folder.path(), config).unwrap(), ..self }
    }

    pub fn count(&self, table: &str) -> i64 {
        let mut count = 0;
        let note = |row: &[store::Value]| {
            count = row[0].as_integer().unwrap();
            Ok::<_, store::Error>(())
        };
        self.store.reader().journal(&format!("SELECT count(*) FROM {table}"), &[], note).unwrap();
        count
    }
}

impl World {
    pub fn new(file: String, window_s: u32, start_ms: i64) -> Self {
        let redis = Redis::start_with(&["--enable-debug-command", "yes"]);
        let time = Arc::new(Time { true_ms: start_ms.into(), ..Time::default() });
        Self { time, client: Client::connect(&redis.url()).unwrap(), file, window_s, redis }
    }

    pub fn now_ms(&self) -> i64 {
        self.time.true_ms.load(Relaxed)
    }

    pub fn pass(&self, ms: i64) {
        self.time.true_ms.fetch_add(ms, Relaxed);
    }

    pub fn boot(&self, machine: &Machine) -> Instance {
        self.try_to_boot(machine).unwrap()
    }

    pub fn try_to_boot(&self, machine: &Machine) -> Result<Instance, bidloop::bidder::Error> {
        let window = Duration::from_secs(self.window_s.into());
        let settings = Settings { window, charges_wins: true, is_alone: false, signer: Signer::new(b"secret") };
        let clock =
            Arc::new(SkewedClock { time: self.time.clone(), started_ms: self.now_ms(), skew_ms: machine.skew_ms });
        let book = Book::parse(self.file.as_bytes()).unwrap();
        let (treasury, syncer, archivist) = Treasury::open(book, settings, &self.client, &machine.store, clock)?;
        Ok(Instance { treasury, syncer, archivist })
    }

    /// Lets the instances work in turn until all may bid.
    pub fn calm(&self, instances: &mut [Instance]) {
        for turn in 0..400 {
            instances.iter_mut().for_each(Instance::work);
            if turn > 1 && instances.iter().all(|instance| instance.treasury.obstacle().is_none()) {
                return;
            }
            self.pass(250);
        }
        panic!("bidding did not resume");
    }

    /// The entries of one of the money's hashes, besides the one that keeps it from being empty.
    pub fn size_of(&self, hash: &str) -> i64 {
        self.client.call::<i64>(Command::new("HLEN").arg(("bidloop:{money}:1:", hash))).wait().unwrap() - 1
    }

    pub fn flush(&self) {
        self.client.call::<()>(Command::new("FLUSHALL")).wait().unwrap();
    }
}

impl Instance {
    pub fn work(&mut self) {
        self.syncer.round();
        self.archivist.work().unwrap();
    }

    /// An error says whether a round might bring the money.
    pub fn draw(&self, campaign: &'static str, nanos: i64) -> Result<Bid, bool> {
        let (edition, now) = (self.treasury.edition(), self.treasury.now());
        let window_s = self.treasury.window_s(Window::Usual);
        match self.treasury.draw(&edition, edition.book.campaign(campaign).unwrap(), Window::Usual, nanos, now) {
            Draw::Drawn(ticket) => Ok(Bid { ticket, campaign, nanos, time_ms: now.unix_ms, window_s }),
            Draw::Refused(_) => Err(false),
            Draw::Wait(_) => Err(true),
        }
    }

    /// Waits for a hold, as a request does.
    pub fn bid(&mut self, campaign: &'static str, nanos: i64) -> Option<Bid> {
        loop {
            match self.draw(campaign, nanos) {
                Err(true) => self.syncer.round(),
                outcome => return outcome.ok(),
            }
        }
    }

    /// Returns once all the notices are in the ledger.
    pub fn settle(&self, notices: impl IntoIterator<Item = (Bid, Kind, i64)>) {
        let written = Vec::from_iter(notices.into_iter().map(|(bid, kind, nanos)| {
            let price = format!("{}.{:06}", nanos / 1_000_000, nanos % 1_000_000);
            self.treasury.settle(&Notice { kind, claim: bid.claim(), price: &price, reason: "" })
        }));
        written.into_iter().for_each(|written| drop(written.wait().unwrap()));
    }

    pub fn account(&self, campaign: &str) -> Account {
        let edition = self.treasury.edition();
        block_on(self.treasury.accounts(&edition.book, &[edition.book.campaign(campaign).unwrap()])).unwrap().unwrap()
            [0]
    }
}

impl Bid {
    fn claim(&self) -> Claim<'static> {
        Claim {
            bid: self.ticket.bid,
            time_ms: self.time_ms,
            window_s: self.window_s,
            day: self.ticket.day,
            cost_nanos: self.nanos,
            currency: Currency::USD,
            rate: Rate::PAR,
            is_test: false,
            exchange: "",
            auction: "auction",
            campaign: self.campaign,
            creative: "ad",
            deal: "",
            user: "",
            cap_s: 0,
        }
    }
}
