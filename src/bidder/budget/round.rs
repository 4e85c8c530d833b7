//! A round: the only way in which the ledger's money changes. It ticks, charges, shrinks, releases and grants.
//!
//! The caller loads the part of the [`State`] that a [`Round`] names, applies the round, and stores the result, all in
//! one transaction. Only after the commit may it acknowledge a notice or draw on a grant. A round whose commit may have
//! been lost can safely be repeated, as long as its asks are closed instead of repeated.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::account::{Account, AccountId, Tally};
use super::lease::{BidId, Lease, LeaseId, MAX_TMAX, Route, Terms};
use super::notice::{Charges, Evidence, Loss, Notice};
use super::plan::{Plan, Refusal};
use super::units::{LedgerTime, Nanos};

/// The life of a lease that others may be short of, and the longest of any.
const SHORT_LIFE: Duration = Duration::from_secs(1);
const LONG_LIFE: Duration = Duration::from_secs(30);

/// What one instance brings to the ledger.
#[derive(Default)]
pub struct Round {
    /// `None` stops the clock, so that nothing is released while older notices still wait.
    pub tick: Option<LedgerTime>,
    pub notices: Vec<Notice>,
    pub losses: Vec<Loss>,
    pub usages: Vec<Usage>,
    pub asks: Vec<Ask>,
    /// Leaves the asks unanswered.
    pub withholds_grants: bool,
}

/// How far an instance has drawn on a lease.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub lease: LeaseId,
    pub bids: u16,
    pub drawn: Nanos,
    /// If it has finished drawing: the time until the last of the bids has reached its exchange.
    pub ends_in: Option<Duration>,
}

/// A request for a lease.
#[derive(Clone, Debug)]
pub struct Ask {
    pub lease: LeaseId,
    pub campaign: String,
    pub plan: Plan,
    pub terms: Terms,
    pub demand: Demand,
    /// Whether it stands in for the asks before it, and so is answered only if they are refused.
    pub is_runner_up: bool,
}

/// How much an instance could use.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// Of one bid.
    pub price: Nanos,
    /// Of all the bids that are waiting.
    pub waiting: Nanos,
    pub per_second: Nanos,
    pub least: Nanos,
    pub most: Nanos,
}

/// A lease, as its instance is told of it.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    pub amount: Nanos,
    /// For how long it may be drawn on, counted from before the round began.
    pub life: Duration,
}

/// The part of the ledger that a round touches.
#[derive(Clone, Default)]
pub struct State {
    pub clock: LedgerTime,
    /// The routes by which a notice has come. On any other, silence may mean a wrong URL, so nothing is released.
    pub proven: BTreeSet<Route>,
    /// By the exchange's name.
    pub evidence: BTreeMap<String, Evidence>,
    pub charges: BTreeMap<BidId, Charges>,
    /// Those that the round names, and those that are due. A lease that is released is removed.
    pub leases: BTreeMap<LeaseId, Lease>,
    pub accounts: BTreeMap<AccountId, Account>,
}

/// What a round has done.
#[derive(Default)]
pub struct Outcome {
    /// For each notice, what it added to its accounts; `None` if it was no news.
    pub changes: Vec<Option<Tally>>,
    /// For each ask; `None` if it was not considered.
    pub answers: Vec<Option<Result<Grant, Refusal>>>,
    /// The campaigns that got money back.
    pub freed: BTreeSet<String>,
}

impl Round {
    /// The leases to load, beside those that are due.
    pub fn leases(&self) -> BTreeSet<LeaseId> {
        let noticed = self.notices.iter().map(|notice| notice.bid.lease);
        let lost = self.losses.iter().map(|loss| loss.bid.lease);
        noticed.chain(lost).chain(self.usages.iter().map(|usage| usage.lease)).collect()
    }

    /// The accounts to load, once the leases are loaded.
    pub fn accounts(&self, leases: &BTreeMap<LeaseId, Lease>) -> BTreeSet<AccountId> {
        let mut days = BTreeSet::new();
        days.extend(self.notices.iter().map(|notice| (&notice.campaign, notice.day)));
        days.extend(self.asks.iter().map(|ask| (&ask.campaign, ask.plan.day)));
        days.extend(leases.values().map(|lease| (&lease.campaign, lease.day)));
        days.into_iter().flat_map(|(campaign, day)| AccountId::pair(campaign, day)).collect()
    }

    pub fn apply(&self, state: &mut State) -> Outcome {
        let mut outcome = Outcome::default();
        state.clock = state.clock.max(self.tick.unwrap_or_default());
        for notice in &self.notices {
            outcome.changes.push(state.charge(notice, &mut outcome.freed));
        }
        for loss in &self.losses {
            state.lose(loss, &mut outcome.freed);
        }
        for usage in &self.usages {
            state.shrink(usage, &mut outcome.freed);
        }
        for id in Vec::from_iter(state.leases.keys().copied()) {
            state.release_if_due(id, &mut outcome.freed);
        }
        for choices in self.asks.chunk_by(|_, next| next.is_runner_up) {
            let mut is_settled = self.withholds_grants;
            for ask in choices {
                let answer = if is_settled { None } else { Some(state.grant(ask)) };
                is_settled |= matches!(answer, Some(Ok(_)));
                outcome.answers.push(answer);
            }
        }
        outcome
    }
}

impl State {
    fn charge(&mut self, notice: &Notice, freed: &mut BTreeSet<String>) -> Option<Tally> {
        assert!(notice.charge.cost <= notice.drawn, "a bid never costs more than it drew");
        let charges = self.charges.entry(notice.bid).or_default();
        let before = charges.tally();
        if !charges.add(notice.kind, notice.charge) {
            return None;
        }
        let mut change = charges.tally();
        change.subtract(&before);
        self.change_accounts(&notice.campaign, notice.day, |account| {
            account.tally.add(&change);
            if notice.is_imported {
                account.imported += change.spent;
            }
        });
        if change.spent < Nanos::ZERO {
            freed.insert(notice.campaign.clone());
        }

        let is_first = change.wins == 1;
        let mut follows_loss = false;
        if let Some(mut lease) = self.take_lease(notice.bid.lease) {
            if is_first {
                lease.won += notice.drawn;
                follows_loss = !lease.hear(notice.bid.index);
            }
            if follows_loss {
                lease.lost = (lease.lost - notice.drawn).max(Nanos::ZERO);
            }
            lease.charged += change.spent;
            let pace = &mut self.total(&lease.campaign).pace;
            if lease.is_paced {
                pace.charge(change.spent);
            }
            if lease.is_decided {
                pace.learn(Nanos::ZERO, change.spent, notice.drawn);
            }
            self.proven.insert(lease.terms.route);
            self.put_lease(notice.bid.lease, lease);
        }
        if is_first && !notice.is_imported {
            let evidence = self.evidence.entry(notice.exchange.clone()).or_default();
            evidence.wins += 1;
            evidence.wins_after_loss += i64::from(follows_loss);
            evidence.slowest_first_notice_ms = evidence.slowest_first_notice_ms.max(notice.delay_ms);
        }
        Some(change)
    }

    fn lose(&mut self, loss: &Loss, freed: &mut BTreeSet<String>) {
        let Some(mut lease) = self.take_lease(loss.bid.lease) else { return };
        // A loss counts only as a bid's first notice: not twice, and not after a win.
        if lease.hear(loss.bid.index) {
            self.evidence.entry(loss.exchange.clone()).or_default().losses += 1;
            if loss.is_final {
                lease.lost += loss.drawn;
                freed.insert(lease.campaign.clone());
            }
        }
        if loss.is_by_url {
            self.proven.insert(lease.terms.route);
        }
        self.put_lease(loss.bid.lease, lease);
    }

    fn shrink(&mut self, usage: &Usage, freed: &mut BTreeSet<String>) {
        let Some(mut lease) = self.take_lease(usage.lease) else { return };
        assert!(usage.drawn <= lease.amount, "no more is drawn than was granted");
        let new_bids = usage.bids.saturating_sub(lease.bids);
        lease.bids += new_bids;
        self.change_accounts(&lease.campaign, lease.day, |account| account.tally.bids += i64::from(new_bids));
        if let Some(ends_in) = usage.ends_in {
            let undrawn = lease.amount - usage.drawn;
            if lease.is_paced {
                self.total(&lease.campaign).pace.give_back(undrawn, lease.price);
            }
            if undrawn > Nanos::ZERO {
                freed.insert(lease.campaign.clone());
            }
            lease.amount = usage.drawn;
            lease.ends = lease.ends.min(self.clock + ends_in);
            lease.is_closed = true;
        }
        self.put_lease(usage.lease, lease);
    }

    fn release_if_due(&mut self, id: LeaseId, freed: &mut BTreeSet<String>) {
        let mut lease = self.take_lease(id).expect("it was just listed");
        let held = lease.held();
        let is_proven = lease.terms.route == Route::TRUSTED || self.proven.contains(&lease.terms.route);
        let clock = self.clock;
        let is_due = |lease: &Lease| is_proven && lease.due() <= clock;

        let is_all_heard = lease.is_closed && lease.won + lease.lost >= lease.amount;
        if !lease.is_decided && (is_all_heard || is_due(&lease)) {
            lease.is_decided = true;
            self.total(&lease.campaign).pace.learn(lease.amount, lease.charged, lease.price);
        }
        let is_over = lease.is_decided && (lease.won == Nanos::ZERO || is_due(&lease));
        if lease.held() < held || is_over && held > Nanos::ZERO {
            freed.insert(lease.campaign.clone());
        }
        if !is_over {
            self.put_lease(id, lease);
        }
    }

    fn grant(&mut self, ask: &Ask) -> Result<Grant, Refusal> {
        let Ask { plan, demand, .. } = ask;
        let [total_id, today_id] = AccountId::pair(&ask.campaign, plan.day);
        let today = self.accounts[&today_id].clone();
        let total = self.accounts.get_mut(&total_id).expect("the round named it");
        let wanted = slice(ask, plan.room(total, &today));
        let allowed = plan.allow(total, &today, demand.price, wanted.amount, self.clock)?;
        let amount = demand.price * (allowed.0 / demand.price.0);
        let life = wanted.life.min(plan.until_midnight);

        let mut lease = Lease::new(ask.campaign.clone(), plan.day, ask.terms, amount, self.clock + life + MAX_TMAX);
        lease.price = demand.price;
        lease.is_paced = plan.rate(total, &today).is_some();
        if lease.is_paced {
            total.pace.lease(amount, demand.price);
        }
        self.put_lease(ask.lease, lease);
        let room = plan.room(&self.accounts[&total_id], &self.accounts[&today_id]);
        assert!(room >= Nanos::ZERO, "what is spent and held fits the budget");
        Ok(Grant { amount, life })
    }

    /// Takes a lease out of the state and its accounts. Changing it between this and [`State::put_lease`] is what keeps
    /// every account's `held` equal to the sum over its leases.
    fn take_lease(&mut self, id: LeaseId) -> Option<Lease> {
        let lease = self.leases.remove(&id)?;
        self.change_accounts(&lease.campaign, lease.day, |account| {
            account.held -= lease.held();
            assert!(account.held >= Nanos::ZERO, "an account holds what its leases hold");
        });
        Some(lease)
    }

    pub fn put_lease(&mut self, id: LeaseId, lease: Lease) {
        self.change_accounts(&lease.campaign, lease.day, |account| account.held += lease.held());
        let twin = self.leases.insert(id, lease);
        assert!(twin.is_none(), "a lease is granted once");
    }

    fn change_accounts(&mut self, campaign: &str, day: i64, change: impl Fn(&mut Account)) {
        for id in AccountId::pair(campaign, day) {
            change(self.accounts.get_mut(&id).expect("the round named it"));
        }
    }

    fn total(&mut self, campaign: &str) -> &mut Account {
        let id = AccountId { campaign: campaign.into(), day: AccountId::TOTAL };
        self.accounts.get_mut(&id).expect("the round named it")
    }
}

/// The lease that suits a demand. One that lasts takes about a hundredth of the room, so that an instance whose traffic
/// stops starves nobody. A brief one takes up to an eighth, or what the waiting bids need.
fn slice(ask: &Ask, room: Nanos) -> Grant {
    let demand = ask.demand;
    let longest = (ask.terms.silence() / 4).clamp(SHORT_LIFE, LONG_LIFE);
    let lasts_s = room.as_f64() / 100.0 / demand.per_second.as_f64().max(1.0);
    let life_s = lasts_s.clamp(SHORT_LIFE.as_secs_f64(), longest.as_secs_f64());
    let wanted = Nanos((demand.per_second.as_f64() * life_s) as i128).clamp(demand.least, demand.most);
    let amount = wanted.min(Nanos(room.0 / 8)).max(demand.waiting);
    Grant { amount, life: if amount * 50 > room { SHORT_LIFE } else { Duration::from_secs_f64(life_s) } }
}
