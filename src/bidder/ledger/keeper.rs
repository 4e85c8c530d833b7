//! The ledger's thread. It runs a round a few times a second, and sooner for a notice or a bid that waits.

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::actions::{self, Actions};
use super::campaigns;
use super::folder::{Folder, JOURNAL_PAGE, Memory};
use super::follower::Follower;
use super::handle::{FRESH_FOR, Ledger};
use super::head::Head;
use super::inbox::{MAX_WAITING, MAX_WAITING_ACTIONS, Mail};
use super::notices::{Details, LATEST_NOTICE, Record};
use super::snapshot::Snapshot;
use super::{open, round};
use crate::bidder::Error;
use crate::bidder::budget::{LeaseId, Leaseholder, Moment, Nanos, Outcome, Round, Tick, Wanted};
use crate::bidder::token::Signer;
use crate::engine::runtime::random;
use crate::redis;
use crate::store::sql::{Connection, Database, Transaction};
use crate::sys::lock;
use crate::telemetry::log;
use crate::telemetry::metrics::Histogram;

const ROUND_INTERVAL: Duration = Duration::from_millis(250);
/// A commit costs much more than a notice. So while notices overlap, the keeper rests for this many times as long as
/// its last round took, and more of them share the next. A bid that waits ends the rest.
const REST_PER_ROUND: u32 = 4;
const MAX_REST: Duration = Duration::from_millis(5);
/// The most asks in one round, which keeps the ledger's lock short. The rest go into the next, at once.
const MAX_ASKS: usize = 250;
/// How often the data folder notes how far PostgreSQL has got.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Keeper {
    ledger: Arc<Ledger>,
    connection: Connection,
    local: Database,
    redis: redis::Client,
    /// The longest window of a bid that was made before this start.
    longest_window: Duration,
    folder: Folder,
    saved: Instant,
    leaseholder: Leaseholder,
    tick: Option<Tick>,
    /// Notices of failed rounds that the journal could not take either.
    unsaved: Vec<Record>,
    follower: Follower,
    round_times: Histogram,
}

/// A round that has been committed.
struct Committed {
    head: Head,
    outcome: Outcome,
    has_more: bool,
    /// When it held the lock.
    locked: Instant,
}

impl Keeper {
    /// Opens the ledger and runs a first round. It fails only for what waiting will not cure.
    pub fn start(
        ledger: Arc<Ledger>,
        local: Database,
        redis: &redis::Client,
        longest_window: Duration,
    ) -> Result<Self, Error> {
        let mut keeper = Self {
            connection: ledger.database.connection(),
            folder: Folder::open(&local)?,
            local,
            redis: redis.clone(),
            longest_window,
            saved: Instant::now(),
            leaseholder: Leaseholder::new(LeaseId(random())),
            tick: None,
            unsaved: Vec::new(),
            follower: Follower::default(),
            round_times: Histogram::of_times("bidloop_ledger_round_seconds", "The time that a round takes.", &[]),
            ledger,
        };
        match keeper.work(Mail::default()) {
            Err(error @ Error::Invalid(_)) => Err(error),
            _ => Ok(keeper),
        }
    }

    pub fn run(mut self) {
        let mut has_failed = false;
        let mut rest = Duration::ZERO;
        loop {
            let mail = self.next_mail(rest, has_failed);
            let began = Instant::now();
            let is_last = mail.is_last;
            let is_busy = mail.observers.len() > 1;
            if is_last {
                self.leaseholder.reset(|_| true, began);
            }
            has_failed = self.work(mail).is_err();
            rest = if is_busy { MAX_REST.min(began.elapsed() * REST_PER_ROUND) } else { Duration::ZERO };
            if is_last || self.saved.elapsed() >= SAVE_INTERVAL {
                self.save_progress();
            }
            if is_last {
                return;
            }
        }
    }

    fn next_mail(&self, rest: Duration, has_failed: bool) -> Mail {
        let inbox = &self.ledger.inbox;
        if has_failed {
            // A ledger that is failing is not hurried.
            inbox.wait(ROUND_INTERVAL, |mail| mail.is_last);
        } else {
            inbox.wait(rest, |mail| mail.is_urgent);
            inbox.wait(ROUND_INTERVAL - rest, |mail| mail.is_urgent || !mail.observers.is_empty());
        }
        inbox.take()
    }

    /// Runs a round for this mail, and answers everyone who waits for it.
    fn work(&mut self, mut mail: Mail) -> Result<(), Error> {
        self.unsaved.append(&mut mail.records);
        let outcome = self.open().and_then(|()| self.run_round(&mut mail));
        match &outcome {
            Ok(()) => mail.observers.drain(..).for_each(|observer| observer.resolve(Ok(()))),
            Err(error) => {
                self.report_failure(error.to_string());
                self.journal_unsaved();
                // Their allowances will not ask a second time.
                self.ledger.inbox.post(false, |next| next.wanted.append(&mut mail.wanted));
                // Nor does anyone send a click again.
                let actions = take(&mut mail.actions).into_iter().take(MAX_WAITING_ACTIONS);
                self.ledger.inbox.post(false, |next| next.actions.extend(actions));
            }
        }
        // Dropping a waiter wakes it too.
        drop(self.ledger.inbox.post(false, |next| take(&mut next.bidders)));
        outcome
    }

    fn open(&mut self) -> Result<(), Error> {
        if self.ledger.opened().is_ok() {
            return Ok(());
        }
        open::open(&self.ledger, &self.local, &mut self.folder, &self.redis, self.longest_window)
    }

    fn run_round(&mut self, mail: &mut Mail) -> Result<(), Error> {
        // A journal that cannot be read must not keep new notices from the ledger.
        let journal = self.folder.read_journal().inspect_err(|error| log::error("journal_unread", error));
        let journal = journal.unwrap_or_default();
        let has_backlog = journal.len() == JOURNAL_PAGE;
        let last_of_journal = journal.last().cloned();
        let from_journal = journal.len();
        let records = journal.into_iter().chain(take(&mut self.unsaved));
        let (notices, details): (Vec<_>, Vec<_>) = records.map(|record| (record.notice, record.details)).unzip();

        let began = self.ledger.now();
        let snapshot = self.ledger.snapshot();
        let mut round = self.begin(mail, &snapshot, began);
        round.notices = notices;
        let committed = self.commit(&mut round, &details, &mail.actions, &snapshot, has_backlog);
        match &committed {
            Ok(committed) => self.leaseholder.finish(&round, &committed.outcome, began, Instant::now()),
            Err(_) => self.leaseholder.abandon(&round, Instant::now()),
        }
        let Committed { head, has_more, locked, .. } = committed.inspect_err(|_| {
            let records = round.notices.into_iter().zip(details).map(|(notice, details)| Record { notice, details });
            self.unsaved = records.skip(from_journal).collect();
        })?;
        self.round_times.record_time(began.steady.elapsed());

        let tick = Tick { ledger: head.clock, steady: locked };
        let has_slept = self.tick.replace(tick).is_some_and(|earlier| tick.has_slept_since(earlier));
        self.folder.memory.round = head.round;
        self.ledger.follow_clock(head.now, locked);
        *lock(&self.ledger.keys) = head.keys.keys().filter_map(|key| Signer::from_hex(key)).collect();
        if let Some(Err(error)) = last_of_journal.map(|last| self.folder.forget_journal(&last)) {
            log::error("journal_uncleared", error);
        }
        if head.is_halted || has_slept {
            // The ledger may no longer have these leases.
            self.leaseholder.reset(|_| true, Instant::now());
        }
        if let Some(new) = self.follower.follow(&self.ledger, &mut self.connection, head.revisions)? {
            self.put_in_force(new, &snapshot);
        }
        self.report_commit(began.steady, &head);
        self.ledger.inbox.post(has_more || has_backlog, |_| ());
        Ok(())
    }

    fn begin(&mut self, mail: &mut Mail, snapshot: &Snapshot, now: Moment) -> Round {
        let mut asks = 0;
        let is_too_many = |wanted: &Wanted| {
            asks += 1 + wanted.runners_up.len();
            asks > MAX_ASKS
        };
        if let Some(fitting) = mail.wanted.iter().position(is_too_many) {
            let rest = mail.wanted.split_off(fitting.max(1));
            self.ledger.inbox.post(true, |next| drop(next.wanted.splice(..0, rest)));
        }
        let mut round = self.leaseholder.begin(take(&mut mail.wanted), |id| snapshot.plan(id, now.unix), now.steady);
        round.losses = take(&mut mail.losses);
        if mail.wants_bid_counts {
            round.usages.extend(self.leaseholder.open_usages());
        }
        round
    }

    fn commit(
        &mut self,
        round: &mut Round,
        details: &[Details],
        actions: &Actions,
        snapshot: &Snapshot,
        has_backlog: bool,
    ) -> Result<Committed, Error> {
        let memory = &self.folder.memory;
        Head::change(&mut self.connection, |transaction, head| {
            let locked = Instant::now();
            if memory.ledger.as_ref() != Some(&head.id) {
                return Err("the database now holds another ledger; restore the one that was there".into());
            }
            head.round += 1;
            head.is_halted |= !note_round(transaction, memory, head.round)?;
            round.tick = self.tick.map(|tick| tick.next(locked)).filter(|_| !has_backlog && !head.is_halted);
            check_asks(transaction, head, snapshot, round)?;
            let (outcome, has_more) = round::run(transaction, head, round, details)?;
            actions::insert(transaction, head, actions)?;

            if outcome.answers.iter().flatten().any(Result::is_ok) {
                head.currency.get_or_insert_with(|| snapshot.book.currency().to_string());
            }
            // Generous, since it must also cover a lease's life.
            let window_s = round.asks.iter().map(|ask| ask.terms.window_s).max().unwrap_or(0);
            head.keep_key(&self.ledger.signer.to_hex(), Duration::from_secs(window_s.into()) + LATEST_NOTICE * 2);
            let clock = head.clock;
            head.keys.retain(|_, until| *until > clock);
            Ok(Committed { head: head.clone(), outcome, has_more, locked })
        })
    }

    fn put_in_force(&mut self, new: Snapshot, old: &Snapshot) {
        self.leaseholder.reset(|id| !new.has_same_limits(old, id), Instant::now());
        self.ledger.publish(Arc::new(new));
        // The leases that were just closed go back at once.
        self.ledger.inbox.post(true, |_| ());
    }

    fn report_commit(&self, began: Instant, head: &Head) {
        self.ledger.change_health(|health| {
            if began.elapsed() < FRESH_FOR {
                health.heard = Some(began);
            }
            health.latest_revision = head.revisions.campaigns;
            health.trouble.clone_from(&self.follower.trouble);
            health.is_halted = head.is_halted;
            health.has_open_leases = self.leaseholder.has_open_leases();
        });
    }

    fn report_failure(&self, why: String) {
        self.ledger.change_health(|health| {
            if health.trouble.as_ref() != Some(&why) {
                log::warn("round_failed", format_args!("{why}; trying again"));
            }
            health.trouble = Some(why);
            health.has_open_leases = self.leaseholder.has_open_leases();
        });
    }

    fn journal_unsaved(&mut self) {
        if self.unsaved.is_empty() {
            return;
        }
        match self.folder.write_journal(&self.unsaved) {
            Ok(()) => self.unsaved.clear(),
            Err(error) => {
                log::error("journal_unwritten", format_args!("notices wait in memory: {error}"));
                self.unsaved.truncate(MAX_WAITING);
            }
        }
    }

    fn save_progress(&mut self) {
        self.saved = Instant::now();
        if self.ledger.is_shared()
            && let Err(error) = self.folder.save_memory()
        {
            log::error("folder_unwritten", error);
        }
    }
}

/// The asks come from the instance's snapshot, which may be behind. This holds them to what the ledger now says.
fn check_asks(transaction: &mut Transaction, head: &Head, snapshot: &Snapshot, round: &mut Round) -> Result<(), Error> {
    round.withholds_grants = head.is_halted || snapshot.revisions.pauses != head.revisions.pauses;
    if snapshot.revisions.campaigns == head.revisions.campaigns {
        return Ok(());
    }
    // Until the first grant has fixed the currency, the edit may have changed it.
    round.withholds_grants |= head.currency.as_deref() != Some(snapshot.book.currency().as_str());
    let budgets = campaigns::read_budgets(transaction, round.asks.iter().map(|ask| ask.campaign.as_str()))?;
    for ask in &mut round.asks {
        ask.plan.lower_to(budgets.get(&ask.campaign).copied().unwrap_or([Some(Nanos::ZERO); 2]));
    }
    Ok(())
}

/// Notes an instance's latest round, and says whether the ledger still had the one that the instance remembers. If
/// not, the database has gone back in time.
fn note_round(transaction: &mut Transaction, memory: &Memory, round: i64) -> Result<bool, Error> {
    let instance = memory.instance.as_str();
    let sql = "UPDATE instances SET round = $2 WHERE id = $1 AND round >= $3";
    if transaction.execute(sql, &[instance.into(), round.into(), memory.round.into()])? == 1 {
        return Ok(true);
    }
    let sql = "INSERT INTO instances VALUES ($1, $2, NULL) ON CONFLICT (id) DO UPDATE SET round = excluded.round";
    transaction.execute(sql, &[instance.into(), round.into()])?;
    Ok(memory.round == 0)
}
