//! Instances, an exchange and a ledger through crashes, lost disks, lost answers, outages, jumping clocks, midnights
//! and changing budgets. The exchange keeps the one condition and nothing more: it drops a notice that is not
//! acknowledged in time, and otherwise sends what it likes, in any order.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::transact;
use crate::bidder::budget::plan::Limit;
use crate::bidder::budget::*;

const STEPS: usize = 140;
const CAMPAIGN: &str = "c";
/// Short, so that a run has a few midnights.
const DAY_MS: i64 = 20_000;

/// A way of getting it wrong. Each is put in from outside, so the rules themselves have no such switch.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mistake {
    AnyLossFreesMoney,
    CheapWinFreesItsSurplus,
    AcknowledgesBeforeTheCommit,
    DueOmitsTheLife,
}

struct Instance {
    allowance: Arc<Allowance>,
    leaseholder: Leaseholder,
    wanted: Vec<Wanted>,
    tick: Option<Tick>,
    /// How far its calendar clock is off.
    skew_ms: i64,
    /// Those that wait in memory, and on its disk.
    notices: Vec<Notice>,
    journal: Vec<Notice>,
    losses: Vec<Loss>,
    /// A round that is committed, and whose answer is on its way.
    in_flight: Option<(Round, Outcome, Moment)>,
}

/// A bid, as the exchange knows it.
struct Bid {
    ticket: Ticket,
    price: Nanos,
    received: Instant,
    is_lost_for_good: bool,
    /// The prices, if they were stated, of the notices that the exchange will invoice.
    win: Option<Option<Nanos>>,
    bill: Option<Option<Nanos>>,
}

struct World {
    random: Rng,
    mistake: Option<Mistake>,
    start: Instant,
    now: Instant,
    terms: Terms,
    losses_are_final: bool,
    charges_wins: bool,
    is_paced: bool,
    budgets: [Nanos; 2],
    ledger: State,
    is_away: bool,
    instances: Vec<Instance>,
    bids: BTreeMap<BidId, Bid>,
}

impl Instance {
    fn new(random: &mut Rng) -> Self {
        Self {
            allowance: Arc::new(Allowance::new(CAMPAIGN)),
            leaseholder: Leaseholder::new(LeaseId(random.u64(..))),
            wanted: Vec::new(),
            tick: None,
            skew_ms: 0,
            notices: Vec::new(),
            journal: Vec::new(),
            losses: Vec::new(),
            in_flight: None,
        }
    }
}

impl World {
    fn new(seed: u64, mistake: Option<Mistake>) -> Self {
        let mut random = Rng::with_seed(seed);
        let window_s = random.choice([2, 8, 30]).unwrap();
        let win_within_s = Some(random.u32(1..window_s)).filter(|_| random.u8(..3) == 0);
        let start = Instant::now();
        let mut world = Self {
            mistake,
            start,
            now: start,
            terms: Terms { route: Route(1), window_s, win_within_s },
            losses_are_final: random.bool(),
            charges_wins: random.u8(..4) > 0,
            is_paced: random.u8(..4) == 0,
            budgets: [Nanos::ZERO; 2],
            ledger: State::default(),
            is_away: false,
            instances: (0..random.usize(1..=3)).map(|_| Instance::new(&mut random)).collect(),
            bids: BTreeMap::new(),
            random,
        };
        world.change_budgets();
        world
    }

    fn change_budgets(&mut self) {
        let scale = self.random.choice([300, 2000, 1_000_000]).unwrap();
        self.budgets = [2, 1].map(|times| Nanos(self.random.i128(0..=scale * times)));
    }

    fn step(&mut self) {
        self.now += Duration::from_millis(self.random.u64(..900));
        let at = self.random.usize(..self.instances.len());
        match self.random.u8(..100) {
            0 => self.instances[at] = Instance::new(&mut self.random),
            1 => {
                let journal = take(&mut self.instances[at].journal);
                self.instances[at] = Instance { journal, ..Instance::new(&mut self.random) };
            }
            2 => self.is_away = true,
            3 => self.now += Duration::from_secs(self.random.u64(..30)),
            4 | 5 => self.instances[at].skew_ms = self.random.i64(-2 * DAY_MS..2 * DAY_MS),
            6 => self.change_budgets(),
            7..30 => self.is_away = false,
            _ => {}
        }
        for _ in 0..self.random.u8(..3) {
            self.bid(at);
        }
        for _ in 0..self.random.u8(..3) {
            self.notify();
        }
        self.run_round(at);
    }

    fn bid(&mut self, at: usize) {
        let price = Nanos(self.random.i128(1..=100));
        let deadline = self.now + self.random.choice([Duration::from_millis(100), MAX_TMAX]).unwrap();
        let instance = &mut self.instances[at];
        let (draw, urgency) = instance.allowance.draw(self.terms, price, self.now, deadline);
        if urgency.is_some() {
            instance.wanted.push(Wanted::new(&instance.allowance, self.terms));
        }
        if let Draw::Drawn(ticket) = draw {
            let bid = Bid { ticket, price, received: deadline, is_lost_for_good: false, win: None, bill: None };
            assert!(self.bids.insert(ticket.bid, bid).is_none(), "two bids have one id");
        }
    }

    /// Whether the exchange's promises let a win or a bill for this bid be acknowledged now.
    fn may_be_charged(&self, bid: &Bid) -> bool {
        let has_won = bid.win.is_some() || bid.bill.is_some();
        let wait = if has_won { Duration::from_secs(self.terms.window_s.into()) } else { self.terms.silence() };
        self.now <= bid.received + wait && (has_won || !bid.is_lost_for_good)
    }

    fn notify(&mut self) {
        let age = self.random.usize(..20);
        let Some(bid) = self.bids.values_mut().rev().nth(age) else { return };
        let at = self.random.usize(..self.instances.len());
        let kind = self.random.choice(Kind::ALL).unwrap();
        if kind == Kind::Loss {
            bid.is_lost_for_good = self.losses_are_final;
            let is_final = self.losses_are_final || self.mistake == Some(Mistake::AnyLossFreesMoney);
            let loss =
                Loss { bid: bid.ticket.bid, exchange: String::new(), drawn: bid.price, is_final, is_by_url: true };
            return self.instances[at].losses.push(loss);
        }
        let stated = Some(Nanos(self.random.i128(0..=bid.price.0))).filter(|_| self.random.u8(..4) > 0);
        let charge = Charge {
            cost: stated.unwrap_or(bid.price),
            is_charged: kind == Kind::Bill || self.charges_wins,
            is_estimated: stated.is_none(),
            is_above_bid: false,
            is_late: false,
        };
        let notice = Notice {
            bid: bid.ticket.bid,
            kind,
            campaign: CAMPAIGN.into(),
            day: bid.ticket.day,
            exchange: String::new(),
            drawn: bid.price,
            charge,
            delay_ms: 0,
            is_imported: false,
        };
        if self.mistake == Some(Mistake::AcknowledgesBeforeTheCommit) && self.may_be_charged(&self.bids[&notice.bid]) {
            self.invoice(&notice);
        }
        self.instances[at].notices.push(notice);
    }

    fn invoice(&mut self, notice: &Notice) {
        let bid = self.bids.get_mut(&notice.bid).unwrap();
        let known = if notice.kind == Kind::Win { &mut bid.win } else { &mut bid.bill };
        let stated = Some(notice.charge.cost).filter(|_| !notice.charge.is_estimated);
        *known = Some(known.flatten().or(stated));
    }

    fn plan(&self, now: UnixMs) -> Plan {
        let until_midnight = Duration::from_millis((DAY_MS - now.0 % DAY_MS) as u64);
        Plan {
            day: now.0 / DAY_MS,
            until_midnight,
            total: Limit { budget: Some(self.budgets[0]), spread_over: None },
            daily: Limit { budget: Some(self.budgets[1]), spread_over: self.is_paced.then_some(until_midnight) },
        }
    }

    fn run_round(&mut self, at: usize) {
        let now = self.now;
        let instance = &mut self.instances[at];
        if let Some((round, outcome, began)) = instance.in_flight.take() {
            return instance.leaseholder.finish(&round, &outcome, began, now);
        }
        let unix = UnixMs(10 * DAY_MS + (now - self.start).as_millis() as i64 + instance.skew_ms);
        let plan = self.plan(unix);
        let instance = &mut self.instances[at];
        let mut round = instance.leaseholder.begin(take(&mut instance.wanted), |_| Some(plan), now);
        round.tick = instance.tick.map(|tick| tick.next(now));
        round.losses = take(&mut instance.losses);
        let mut notices = take(&mut instance.journal);
        notices.append(&mut instance.notices);
        if self.is_away {
            instance.journal = notices;
            return instance.leaseholder.abandon(&round, now);
        }
        for notice in notices {
            if self.may_be_charged(&self.bids[&notice.bid]) {
                self.invoice(&notice);
                round.notices.push(notice);
            }
        }
        let outcome = self.commit(&round);

        let instance = &mut self.instances[at];
        if self.random.u8(..12) == 0 {
            instance.journal = round.notices.clone();
            return instance.leaseholder.abandon(&round, now);
        }
        let tick = Tick { ledger: self.ledger.clock, steady: now };
        let earlier = instance.tick.replace(tick);
        assert!(!earlier.is_some_and(|earlier| tick.has_slept_since(earlier)), "the ledger's clock outruns time");
        let began = Moment { steady: now, unix };
        if self.random.u8(..8) == 0 {
            instance.in_flight = Some((round, outcome, began));
        } else {
            instance.leaseholder.finish(&round, &outcome, began, now);
        }
    }

    fn commit(&mut self, round: &Round) -> Outcome {
        let outcome = transact(&mut self.ledger, round);
        for (ask, grant) in round.asks.iter().zip(&outcome.answers) {
            let Some(Ok(grant)) = grant else { continue };
            for (id, budget) in AccountId::pair(CAMPAIGN, ask.plan.day).iter().zip(self.budgets) {
                let account = &self.ledger.accounts[id];
                assert!(account.spent() + account.held <= budget, "a grant passes the budget");
            }
            if self.mistake == Some(Mistake::DueOmitsTheLife) {
                self.ledger.leases.get_mut(&ask.lease).unwrap().ends.0 -= grant.life.as_micros() as i64;
            }
        }
        for notice in round.notices.iter().filter(|_| self.mistake == Some(Mistake::CheapWinFreesItsSurplus)) {
            let Some(lease) = self.ledger.leases.get_mut(&notice.bid.lease) else { continue };
            let held = lease.held();
            lease.charged += notice.drawn - notice.charge.cost;
            for id in AccountId::pair(CAMPAIGN, lease.day) {
                self.ledger.accounts.get_mut(&id).unwrap().held -= held - lease.held();
            }
        }
        outcome
    }

    /// What the exchange will invoice for a bid, by its own reckoning.
    fn cost(&self, bid: &Bid) -> Nanos {
        let is_charged = bid.bill.is_some() || bid.win.is_some() && self.charges_wins;
        if is_charged { bid.bill.flatten().or(bid.win.flatten()).unwrap_or(bid.price) } else { Nanos::ZERO }
    }

    /// Grants keep `spent + held` within the budget, so it is enough that this covers the worst that can still happen.
    fn check(&self) -> Result<(), String> {
        for (id, account) in &self.ledger.accounts {
            let counts = |day| id.day == AccountId::TOTAL || id.day == day;
            let leased: Nanos = self.ledger.leases.values().filter(|lease| counts(lease.day)).map(Lease::held).sum();
            assert_eq!(account.held, leased);
            let bids = || self.bids.values().filter(|bid| counts(bid.ticket.day));
            let is_open = |bid: &Bid| self.may_be_charged(bid) && bid.bill.flatten().is_none();
            let worst: Nanos = bids().map(|bid| if is_open(bid) { bid.price } else { self.cost(bid) }).sum();
            if worst > account.spent() + account.held {
                return Err(format!("{id:?} may yet cost {worst:?}, and has only {account:?}"));
            }
            if self.mistake.is_none() {
                assert_eq!(account.spent(), bids().map(|bid| self.cost(bid)).sum(), "the ledger is not the invoice");
            }
        }
        Ok(())
    }
}

/// Gives how many bids were made.
fn run(seed: u64, mistake: Option<Mistake>) -> Result<usize, String> {
    let mut world = World::new(seed, mistake);
    for step in 0..STEPS {
        world.step();
        world.check().map_err(|fault| format!("seed {seed}, step {step}: {fault}"))?;
    }
    Ok(world.bids.len())
}

#[test]
fn hostile_timing_never_lets_a_campaign_pass_its_budget() {
    let setting = |name, default: u64| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let first = setting("BIDLOOP_FUZZ_SEED", 1) << 32;
    let runs = setting("BIDLOOP_FUZZ_ROUNDS", 2000);
    let bids: usize = (first..first + runs).map(|seed| run(seed, None).unwrap()).sum();
    assert!(bids as u64 > 10 * runs, "{bids} bids are too few to prove anything");
}

#[test]
fn the_simulation_catches_each_unsafe_variant_of_the_rules() {
    for mistake in [
        Mistake::AnyLossFreesMoney,
        Mistake::CheapWinFreesItsSurplus,
        Mistake::AcknowledgesBeforeTheCommit,
        Mistake::DueOmitsTheLife,
    ] {
        let caught = (0..2000).find(|seed| run(*seed, Some(mistake)).is_err());
        assert_eq!(caught.map(|seed| run(seed, None).is_ok()), Some(true), "{mistake:?}");
    }
}
