//! Two instances on a Redis Cluster and PostgreSQL, under traffic of every kind, while each part fails in turn.
//!
//! It goes through the faults twice, and then again until `BIDLOOP_SOAK_SECONDS` have passed.

#![cfg(feature = "postgres")]

#[path = "../support/mod.rs"]
mod support;

mod callers;
#[path = "../money/exchange.rs"]
mod exchange;

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use callers::Callers;
use exchange::{Exchange, Owed, Plan};
use support::cluster::Cluster;
use support::postgres::Postgres;
use support::{Bidloop, http, wait_until};

const LEDGER_KEY: &str = "bidloop:ledger:2";
const REQUEST: &str = r#"{"id": "probe", "tmax": 1000, "imp": [{"id": "1", "banner": {"w": 728, "h": 90}}]}"#;
/// About fifty wins.
const TIGHT_BUDGET_NANOS: i64 = 200_000_000;
/// SQLite's page caches and the allocator's arenas take a while to fill.
const MEMORY_SLACK_KIB: u64 = 8 << 10;
/// For connections that happen to be closing or opening.
const FILES_SLACK: usize = 4;

type Fault = fn(&mut Fleet, usize);

const FAULTS: [(&str, Fault); 5] = [
    ("killing a primary", Fleet::kill_a_primary),
    ("moving slots", Fleet::move_slots),
    ("stopping PostgreSQL", Fleet::stop_postgres),
    ("killing an instance", Fleet::kill_an_instance),
    ("losing a disk", Fleet::lose_a_disk),
];

#[test]
fn replies_rows_budgets_and_memory_survive_every_fault() {
    let seconds = std::env::var("BIDLOOP_SOAK_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (mut fleet, began) = (Fleet::start(), Instant::now());
    let mut footprints = Vec::new();
    for round in (0..).take_while(|round| *round < 2 || began.elapsed() < Duration::from_secs(seconds)) {
        for (name, fault) in FAULTS {
            println!("{:5.1} s: {name}, after {} bids", began.elapsed().as_secs_f64(), fleet.exchange.bids());
            fleet.add_a_tight_campaign();
            fault(&mut fleet, round);
            fleet.wait_until_all_is_served();
        }
        footprints
            .push(fleet.servers.each_ref().map(|server| (server.process.resident_kib(), server.process.open_files())));
    }
    println!("KiB and descriptors of each instance, after each round: {footprints:?}");
    for (server, (first_kib, first_files)) in fleet.servers.iter().zip(footprints[0]) {
        assert!(server.process.resident_kib() <= first_kib + MEMORY_SLACK_KIB, "memory grew");
        wait_until("descriptors to be as few as before", || server.process.open_files() <= first_files + FILES_SLACK);
        assert!(!server.process.log().contains("panic"));
    }

    let Fleet { exchange, callers, servers, postgres, cluster: _cluster, lost_rows, .. } = fleet;
    let owed = exchange.finish();
    let mut acknowledged = callers.finish();
    acknowledged.retain(|id| !lost_rows.contains(id));
    for server in &servers {
        let is_forwarded =
            || http::get(server.private, "/metrics").text().contains("\nbidloop_journal_backlog_rows 0\n");
        wait_until("the journal to be forwarded", is_forwarded);
    }
    assert_each_row_is_stored_once(&postgres, &acknowledged);
    assert_money_is_right(&servers, &owed);
}

fn assert_each_row_is_stored_once(postgres: &Postgres, acknowledged: &[String]) {
    let stored = postgres.sql("select id from device_log");
    let distinct = HashSet::<_>::from_iter(stored.lines());
    assert_eq!(distinct.len(), stored.lines().count(), "a row was stored twice");
    let lost = Vec::from_iter(acknowledged.iter().filter(|id| !distinct.contains(id.as_str())));
    assert!(lost.is_empty(), "acknowledged and lost: {lost:?}");
    println!("all {} acknowledged rows are in PostgreSQL", acknowledged.len());
}

fn assert_money_is_right(servers: &[Bidloop], owed: &BTreeMap<String, Owed>) {
    let figures = |account: &Value| [account["wins"].as_i64(), account["spent_micros"].as_i64()];
    for (id, owed) in owed {
        let invoice = [Some(owed.wins), Some(owed.nanos / 1000)];
        let ledger = servers[0].call("campaigns/report", json!([{"campaign": id}]));
        assert_eq!(figures(&ledger["total"]), invoice, "{id} in the ledger");
        for server in servers {
            assert_eq!(figures(&server.call("campaigns/spend", json!([id]))), invoice, "{id} in its account");
        }
    }
    let mut ran_out = 0;
    for (id, owed) in owed.iter().filter(|(id, _)| id.starts_with("tight")) {
        assert!(owed.nanos <= TIGHT_BUDGET_NANOS, "{id} was overspent: {owed:?}");
        let state = servers[0].call("campaigns/spend", json!([id]))["state"].clone();
        ran_out += usize::from(state == "spent" || state == "held");
    }
    assert!(ran_out > 0, "a budget must run out for this to prove anything: {owed:?}");
    println!("all {} campaigns' spend equals the exchange's invoice, and is within budget", owed.len());
}

/// A large campaign with a cap, one that only probes ask for, and `tight` that outbid them until they run out.
fn campaign_file(tight: usize) -> String {
    let campaign = |id: &str, cpm: f64, total: f64, (w, h)| {
        let creatives = json!([{"id": id, "banner": {"w": w, "h": h}, "adm": "ad"}]);
        json!({"id": id, "adomain": ["a.example"], "cpm": cpm, "budget": {"total": total}, "creatives": creatives})
    };
    let mut campaigns = vec![campaign("large", 2.0, 1e5, (300, 250)), campaign("probed", 2.0, 1e5, (728, 90))];
    campaigns[0]["cap"] = json!({"impressions": 100, "seconds": 60});
    let budget = TIGHT_BUDGET_NANOS as f64 / 1e9;
    campaigns.extend((0..tight).map(|number| campaign(&format!("tight-{number}"), 5.0, budget, (300, 250))));
    json!({"exchanges": {"default": {"losses": "final"}}, "campaigns": campaigns}).to_string()
}

struct Fleet {
    exchange: Exchange,
    callers: Callers,
    servers: [Bidloop; 2],
    cluster: Cluster,
    postgres: Postgres,
    tight_campaigns: usize,
    lost_rows: HashSet<String>,
}

impl Fleet {
    fn start() -> Self {
        let (cluster, postgres) = (Cluster::with_replicas(3), Postgres::start());
        let (redis, database) = (cluster.url_of_all(), postgres.url());
        let secret = "--secret=one-secret-for-both-instances-0123";
        let flags = ["--redis", &redis, "--database", &database, secret, "--notice-window=30"];
        let files = [("campaigns.json", &*campaign_file(0)), ("functions/soak/stamp.lua", callers::STAMP)];
        let servers = [(); 2].map(|()| Bidloop::start(&files, &flags));
        let exchange = Exchange::start(Plan::new(servers.iter().map(|server| server.public)));
        let fleet = Self {
            exchange,
            callers: Callers::start(&servers),
            servers,
            cluster,
            postgres,
            tight_campaigns: 0,
            lost_rows: HashSet::new(),
        };
        fleet.wait_until_all_is_served();
        fleet
    }

    /// So that the next fault strikes while a budget is running out.
    fn add_a_tight_campaign(&mut self) {
        self.tight_campaigns += 1;
        for server in &self.servers {
            std::fs::write(server.folder.path().join("campaigns.json"), campaign_file(self.tight_campaigns)).unwrap();
            server.call("campaigns/reload", json!([]));
        }
        self.exchange.wait_for_bids(40);
    }

    fn wait_until_all_is_served(&self) {
        for server in &self.servers {
            wait_until("each instance to bid", || http::post(server.public, "/bid", REQUEST).status == 200);
        }
        self.exchange.wait_for_bids(150);
        self.callers.wait_for_successes();
    }

    /// The one with the ledger's id in even rounds, and another in odd ones.
    fn kill_a_primary(&mut self, round: usize) {
        let owner = self.cluster.owner_of(LEDGER_KEY);
        let other = || (0..).map(callers::key).find(|key| self.cluster.owner_of(key) != owner).unwrap();
        let key = if round.is_multiple_of(2) { LEDGER_KEY.into() } else { other() };
        let killed = self.cluster.kill_primary_of(&key);
        self.cluster.owner_of(&key);
        self.wait_until_all_is_served();
        self.cluster.revive(killed);
        wait_until("the old primary to become a replica", || self.cluster.primaries().len() == 3);
        self.cluster.wait_until_healthy();
    }

    fn move_slots(&mut self, round: usize) {
        for key in [LEDGER_KEY.into(), callers::key(round as u64)] {
            let owner = self.cluster.owner_of(&key);
            let heir = self.cluster.primaries().into_iter().find(|primary| *primary != owner).unwrap();
            let moving = self.cluster.begin_move(self.cluster.slot_of(&key), heir);
            moving.carry(&[&key]);
            moving.finish();
        }
    }

    /// In good order in even rounds, and by `kill -9` in odd ones. Bidding stops meanwhile, and nothing else may.
    fn stop_postgres(&mut self, round: usize) {
        if round.is_multiple_of(2) {
            self.postgres.stop()
        } else {
            self.postgres.kill()
        }
        for server in &self.servers {
            wait_until("each instance to stop bidding", || http::post(server.public, "/bid", REQUEST).status == 204);
        }
        self.callers.wait_for_successes();
        self.postgres.restart();
    }

    /// Always the second, so that the first lives long enough to show a leak.
    fn kill_an_instance(&mut self, _round: usize) {
        self.servers[1].process.kill();
        self.exchange.wait_for_bids(50);
        self.servers[1].restart();
    }

    /// Rows of the device log are acknowledged on that disk, so they may be lost with it. No money may.
    fn lose_a_disk(&mut self, _round: usize) {
        self.servers[1].process.kill();
        let data = self.servers[1].folder.path().join("bidloop-data");
        let journal = rusqlite::Connection::open(data.join("events.db")).unwrap();
        let mut rows = journal.prepare("SELECT id FROM device_log").unwrap();
        self.lost_rows.extend(rows.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap));
        std::fs::remove_dir_all(data).unwrap();
        self.exchange.wait_for_bids(50);
        self.servers[1].restart();
    }
}
