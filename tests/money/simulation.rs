//! Three instances under a seeded storm: crashes between any two steps, lost calls and answers, a Redis that comes
//! back empty or stale, skewed clocks and midnight. After every bid, even the worst outcome must fit the budgets.
//!
//! `BIDLOOP_SIMULATIONS` sets how many seeds each test runs.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use bidloop::bidder::Error;
use bidloop::bidder::money::{Kind, Response, Round};
use bidloop::redis::Command;
use fastrand::Rng;
use serde_json::json;

use crate::campaign;
use crate::support::postgres::Postgres;
use crate::world::{Bid, DAY_MS, Instance, Machine, NEW_YEAR_MS, World};

const WINDOW_MS: i64 = 20_000;
const OFFSET_MS: i64 = 19_800_000;
const PRICE: i64 = 2_500_500;
/// Each campaign with its total and daily budgets, in nanos.
const BUDGETS: [(&str, i64, i64); 3] =
    [("small", 40_000_000, i64::MAX), ("large", 400_000_000, i64::MAX), ("daily", 200_000_000, 60_000_000)];

#[derive(Clone, Copy, PartialEq)]
enum Ledgers {
    /// Each instance has its own, and gets any notice.
    Apart,
    /// Each has its own, and gets all notices of some bids. Hours pass, so that they are folded.
    Partitioned,
    /// One PostgreSQL. Hours pass.
    Shared,
}

struct Placed {
    bid: Bid,
    /// The most that it can yet come to, going by the notices acknowledged.
    exposure: i64,
    is_billed: bool,
    /// When it stops counting, if it lost and no notice will say so.
    forgotten_ms: i64,
}

struct Letter {
    placed: usize,
    kind: Kind,
    nanos: i64,
}

enum Stage {
    Resting,
    Begun(Round),
    Answered(Round, Result<Response, Error>),
}

struct Host {
    machine: Machine,
    process: Option<(Instance, Stage)>,
    heard_ms: i64,
}

struct Storm {
    world: World,
    random: Rng,
    ledgers: Ledgers,
    hosts: Vec<Host>,
    placed: Vec<Placed>,
    /// By when they are sent.
    letters: BTreeMap<(i64, usize, u64), Letter>,
    /// Calls that their senders gave up on, and that Redis may yet run.
    strays: Vec<Round>,
    snapshot: Vec<(Vec<u8>, Vec<u8>)>,
    wins_all: bool,
}

impl Storm {
    fn new(seed: u64, ledgers: Ledgers, database: Option<String>) -> Self {
        let budget = |total: i64, daily: i64| {
            let daily = (daily < i64::MAX).then_some(daily as f64 / 1e9);
            json!({"budget": {"total": total as f64 / 1e9, "daily": daily, "pacing": "asap"}})
        };
        let campaigns = BUDGETS.map(|(id, total, daily)| campaign(id, PRICE as f64 / 1e6, budget(total, daily)));
        let file = json!({"utc_offset": "+05:30", "campaigns": campaigns}).to_string();
        let mut random = Rng::with_seed(seed);
        let world = World::new(file, (WINDOW_MS / 1000) as u32, NEW_YEAR_MS - OFFSET_MS - random.i64(20_000..60_000));
        let machines = [(); 3].map(|()| Machine::new(random.i64(-600_000..600_000), database.clone()));
        let hosts = machines.map(|machine| Host { machine, process: None, heard_ms: 0 }).into();
        let (placed, letters, strays, snapshot) = Default::default();
        Self { world, random, ledgers, hosts, placed, letters, strays, snapshot, wins_all: false }
    }

    fn run(mut self) {
        self.calm();
        for half in 0..2 {
            (0..1000).for_each(|_| self.step());
            assert!(!self.placed.is_empty(), "a storm without bids proves nothing");
            self.drain();
            self.check_accounts();
            if half == 0 && self.ledgers != Ledgers::Apart {
                self.let_hours_pass();
            }
        }
        self.spend_the_rest();
        self.world.flush();
        self.drain();
        self.check_accounts();
        let ids = HashSet::<_>::from_iter(self.placed.iter().map(|placed| placed.bid.ticket.bid));
        assert_eq!(ids.len(), self.placed.len(), "two bids have one id");
    }

    fn step(&mut self) {
        let host = self.random.usize(..self.hosts.len());
        match self.random.u32(..1000) {
            0..250 => (0..self.random.u32(1..6)).for_each(|_| self.try_to_bid(host)),
            250..750 => self.advance_round(host),
            750..820 => self.hosts[host].process.iter_mut().for_each(|(instance, _)| drop(instance.archivist.work())),
            820..920 => self.world.pass(self.random.i64(0..400)),
            920..930 => self.world.pass(self.random.i64(1000..4000)),
            930..936 => self.hosts[host].process = None,
            936..960 => drop(self.instance(host)),
            960..970 => drop(self.strays.pop().map(|round| round.send())),
            // Left to chance, faults would keep bidding stopped for most of the time.
            970..985 if self.hosts.iter().flat_map(|host| &host.process).any(is_stopped) => self.calm(),
            970..985 => {}
            985..995 => self.take_snapshot(),
            995..998 => self.fail_over(),
            _ => self.world.flush(),
        }
        self.deliver(self.world.now_ms());
        // The promise holds while no instance is silent for a whole window.
        for host in 0..self.hosts.len() {
            if self.world.now_ms() - self.hosts[host].heard_ms > WINDOW_MS - 5000 {
                self.whole_round(host);
            }
        }
    }

    fn instance(&mut self, host: usize) -> &mut Instance {
        let Host { machine, process, .. } = &mut self.hosts[host];
        &mut process.get_or_insert_with(|| (self.world.boot(machine), Stage::Resting)).0
    }

    fn advance_round(&mut self, host: usize) {
        let Some((instance, stage)) = &mut self.hosts[host].process else { return };
        let lost = || Err(Error::Unavailable("the network lost it".into()));
        *stage = match (std::mem::replace(stage, Stage::Resting), self.random.u32(..40)) {
            (Stage::Resting, _) => Stage::Begun(instance.syncer.begin()),
            (Stage::Begun(round), 0) => {
                self.strays.push(round);
                self.hosts[host].process = None;
                return;
            }
            (Stage::Begun(round), 1) => Stage::Answered(round, lost()),
            (Stage::Begun(round), fate) => {
                let response = round.send().unwrap();
                Stage::Answered(round, if fate == 2 { lost() } else { Ok(response) })
            }
            (Stage::Answered(round, response), _) => {
                instance.syncer.end(round, response);
                Stage::Resting
            }
        };
    }

    fn whole_round(&mut self, host: usize) {
        self.instance(host);
        while !matches!(self.hosts[host].process, Some((_, Stage::Resting))) {
            self.advance_round(host);
            self.instance(host);
        }
        self.instance(host).syncer.round();
        self.hosts[host].heard_ms = self.world.now_ms();
    }

    fn take_snapshot(&mut self) {
        let call = |command| self.world.client.call::<Vec<u8>>(command).wait().unwrap();
        let keys: Vec<Vec<u8>> = self.world.client.call(Command::new("KEYS").arg("*")).wait().unwrap();
        self.snapshot = keys.into_iter().map(|key| (call(Command::new("DUMP").arg(&key)), key)).collect();
    }

    /// A replica takes over, which has an old state and a clock of its own.
    fn fail_over(&mut self) {
        self.world.flush();
        let restores = self.snapshot.iter().map(|(dump, key)| Command::new("RESTORE").arg(key).arg(0).arg(dump));
        for command in restores.chain([Command::new("DEBUG").arg("CHANGE-REPL-ID")]) {
            self.world.client.call::<()>(command).wait().unwrap();
        }
        self.world.time.redis_skew_ms.store(self.random.i64(-400..400), Relaxed);
        // A call does not outlive its connection.
        self.strays.clear();
    }

    fn try_to_bid(&mut self, host: usize) {
        let Some((instance, _)) = &self.hosts[host].process else { return };
        let nanos = if self.random.bool() { PRICE } else { self.random.i64(PRICE / 3..PRICE) };
        if let Ok(bid) = instance.draw(BUDGETS[self.random.usize(..BUDGETS.len())].0, nanos) {
            self.clear(bid);
        }
    }

    /// Decides the auction, and checks the budgets against the worst that could come of all open ones.
    fn clear(&mut self, bid: Bid) {
        let now_ms = self.world.now_ms();
        let days = [-1000, 1000].map(|leeway| ((now_ms + OFFSET_MS + leeway) / DAY_MS) as i32);
        assert!(days.contains(&bid.ticket.day), "a bid is charged to another day");
        let won = self.random.i64(bid.nanos / 2..=bid.nanos);
        let notices = match if self.wins_all { 0 } else { self.random.u32(..8) } {
            0 | 1 => vec![(Kind::Win, won), (Kind::Bill, won - self.random.i64(0..1000))],
            2 => vec![(Kind::Win, won)],
            3 => vec![(Kind::Bill, won)],
            4 => vec![],
            _ => vec![(Kind::Loss, 0)],
        };
        let forgotten_ms = if notices.is_empty() { now_ms + WINDOW_MS } else { i64::MAX };
        for (kind, nanos) in notices {
            for _ in 0..self.random.u32(1..3) {
                let delay_ms = if self.random.u32(..3) == 0 { WINDOW_MS - 4000 } else { self.random.i64(0..3000) };
                let letter = Letter { placed: self.placed.len(), kind, nanos };
                self.letters.insert((now_ms + delay_ms, letter.placed, self.random.u64(..)), letter);
            }
        }
        self.placed.push(Placed { bid, exposure: bid.nanos, is_billed: false, forgotten_ms });
        let (_, total, daily) = BUDGETS.into_iter().find(|(id, ..)| *id == bid.campaign).unwrap();
        assert!(self.exposure(bid.campaign, None) <= total, "{} may pass its total budget", bid.campaign);
        assert!(self.exposure(bid.campaign, Some(bid.ticket.day)) <= daily, "the daily budget may be passed");
    }

    fn exposure(&self, campaign: &str, day: Option<i32>) -> i64 {
        let counts = |Placed { bid, forgotten_ms, .. }: &&Placed| {
            bid.campaign == campaign
                && day.is_none_or(|day| day == bid.ticket.day)
                && *forgotten_ms > self.world.now_ms()
        };
        self.placed.iter().filter(counts).map(|placed| placed.exposure).sum()
    }

    fn deliver(&mut self, until_ms: i64) {
        while let Some(first) = self.letters.first_entry().filter(|first| first.key().0 <= until_ms) {
            let Letter { placed, kind, nanos } = first.remove();
            let host = if self.ledgers == Ledgers::Partitioned { placed } else { self.random.usize(..) } % 3;
            let (bid, was_down) = (self.placed[placed].bid, self.hosts[host].process.is_none());
            self.instance(host).settle([(bid, kind, nanos)]);
            // So that notices also wait in the journals of instances that are down.
            self.hosts[host].process.take_if(|_| was_down && self.random.u32(..4) > 0);
            let placed = &mut self.placed[placed];
            if !placed.is_billed {
                (placed.exposure, placed.is_billed) = (nanos, kind == Kind::Bill);
            }
        }
    }

    fn calm(&mut self) {
        self.strays.clear();
        let mut instances = Vec::from_iter((0..3).map(|host| {
            self.whole_round(host);
            self.hosts[host].process.take().unwrap().0
        }));
        self.world.calm(&mut instances);
        for (host, instance) in self.hosts.iter_mut().zip(instances) {
            (host.process, host.heard_ms) = (Some((instance, Stage::Resting)), self.world.now_ms());
        }
    }

    /// Delivers every notice, and lets every hold lapse.
    fn drain(&mut self) {
        self.deliver(i64::MAX);
        for _ in 0..4 {
            self.calm();
            self.world.pass(WINDOW_MS / 2);
        }
        self.calm();
    }

    fn check_accounts(&mut self) {
        for (id, ..) in BUDGETS {
            let account = self.instance(0).account(id);
            assert_eq!(account.spent_nanos(), self.exposure(id, None).into(), "{id}");
            assert_eq!(account.spent_today_nanos(), self.exposure(id, Some(account.day as i32)).into(), "{id}, today");
            let billed = self.placed.iter().filter(|placed| placed.bid.campaign == id && placed.is_billed);
            assert_eq!((account.bills, account.held_micros()), (billed.count() as i64, 0), "{id}");
        }
        assert_eq!(self.world.size_of("holds"), 0);
    }

    /// Old bids leave Redis and the journal, and are folded into totals.
    fn let_hours_pass(&mut self) {
        assert!(self.world.size_of("charges") > 0);
        crate::support::wait_until("old bids to be folded", || {
            self.world.pass(1_000_000);
            self.calm();
            self.hosts.iter().all(|host| host.machine.count("totals") > 0) && self.world.size_of("charges") == 0
        });
        assert!(self.hosts.iter().all(|host| host.machine.count("holds") == 0));
    }

    fn spend_the_rest(&mut self) {
        self.wins_all = true;
        let (id, total, _) = BUDGETS[1];
        while self.exposure(id, None) < total / 100 * 99 {
            let (before, host) = (self.placed.len(), self.random.usize(..3));
            while let Some(bid) = self.instance(host).bid(id, PRICE) {
                self.clear(bid);
            }
            assert!(self.placed.len() > before, "money is left that cannot be spent");
            self.drain();
        }
    }
}

fn is_stopped((instance, _): &(Instance, Stage)) -> bool {
    instance.treasury.obstacle().is_some()
}

fn for_seeds(quick: u64, run: impl Fn(u64)) {
    for seed in 1..=std::env::var("BIDLOOP_SIMULATIONS").map_or(quick, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        run(seed);
    }
}

#[test]
fn no_storm_passes_a_budget_or_miscounts_when_each_instance_has_its_own_ledger() {
    for_seeds(2, |seed| Storm::new(seed, Ledgers::Apart, None).run());
}

#[test]
fn no_storm_passes_a_budget_or_miscounts_once_old_notices_are_folded() {
    for_seeds(2, |seed| Storm::new(1000 + seed, Ledgers::Partitioned, None).run());
}

#[test]
fn no_storm_passes_a_budget_or_miscounts_with_one_postgresql() {
    let postgres = Postgres::start();
    for_seeds(1, |seed| {
        postgres.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        Storm::new(2000 + seed, Ledgers::Shared, Some(postgres.url())).run();
    });
}
