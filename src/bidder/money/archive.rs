//! The archive thread's state: it replays the ledger into Redis, and keeps the journal short.
//!
//! All long reads are here, so that the sync thread never waits for SQL. The two meet in [`Progress`].

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ledger::{Days, Tally, Watch};
use super::messages::{Answer, Base, Entries};
use super::{CLOCK_SLACK_MS, Treasury, due_at_earliest};
use crate::bidder::Error;
use crate::engine::block_on;
use crate::sys::lock;
use crate::telemetry::log;

const ENTRIES_PER_PAGE: usize = 1000;
const TIDY_INTERVAL_MS: i64 = 10_000;
const FOLD_INTERVAL_MS: i64 = 600_000;
/// Folding stays this far behind Redis's horizon, so that a replica that lags is still of use.
const FOLD_LAG_MS: i64 = 300_000;
/// How long each step of telling of latecomers waits for PostgreSQL.
const TELLING_TIMEOUT: Duration = Duration::from_secs(2);

/// What Redis lacks from this instance.
#[derive(Clone, PartialEq)]
struct Gap {
    epoch: String,
    /// Tells apart two gaps of one epoch.
    number: u64,
    since_ms: i64,
    horizon_ms: i64,
    lacks_bases: bool,
}

#[derive(Default)]
pub(super) struct Progress {
    gap: Option<Gap>,
    gaps: u64,
    /// The last that Redis told of, in this run or an earlier one.
    epoch: String,
    /// The epoch in which Redis has all of the ledger, except for what is in the inbox.
    pub(super) caught_up: String,
    /// Notices from before this are in the ledger's final place.
    pub(super) stored_ms: i64,
    pub(super) folded_ms: i64,
    /// Redis's times, while it is open: holds due before the first have lapsed, and bids due before the second are final.
    cleared_ms: Option<(i64, i64)>,
    pub(super) is_stopping: bool,
}

impl Progress {
    /// Notes that the inbox has let entries go.
    pub(super) fn fall_behind(&mut self) {
        (self.gap, self.caught_up) = (None, String::new());
    }

    /// Says whether there is a new gap.
    pub(super) fn follow(&mut self, answer: &Answer) -> bool {
        self.cleared_ms = answer.open.then_some((answer.lapsed, answer.horizon));
        self.epoch.clone_from(&answer.epoch);
        let is_new = self.caught_up != answer.epoch && self.gap.as_ref().is_none_or(|gap| gap.epoch != answer.epoch);
        if is_new {
            self.gaps += 1;
            let Answer { since, horizon, lacks_bases, .. } = *answer;
            let (epoch, since_ms) = (answer.epoch.clone(), since - CLOCK_SLACK_MS);
            self.gap = Some(Gap { epoch, number: self.gaps, since_ms, horizon_ms: horizon, lacks_bases });
            self.caught_up.clear();
        }
        is_new
    }
}

/// See the [module](super).
pub struct Archivist {
    treasury: Arc<Treasury>,
    watch: Watch,
    gaps_seen: u64,
    next_tidy_ms: i64,
    next_fold_ms: i64,
}

impl Archivist {
    pub(super) fn new(treasury: Arc<Treasury>, epoch: String) -> Result<Self, Error> {
        lock(&treasury.progress).folded_ms = treasury.ledger.folded_ms()?;
        lock(&treasury.progress).epoch.clone_from(&epoch);
        let watch = Watch { time_ms: treasury.now().unix_ms, epoch };
        Ok(Self { treasury, watch, gaps_seen: 0, next_tidy_ms: i64::MIN, next_fold_ms: i64::MIN })
    }

    /// Does whatever is due. After an error, call it again.
    pub fn work(&mut self) -> Result<(), Error> {
        let watched = self.watch_forwarding();
        let (gap, cleared_ms) = {
            let progress = lock(&self.treasury.progress);
            self.gaps_seen = progress.gaps;
            (progress.gap.clone(), progress.cleared_ms)
        };
        let outcome = match (&gap, cleared_ms) {
            (Some(gap), _) => self.catch_up(gap),
            (None, Some((lapsed_ms, horizon_ms))) => self.tidy(lapsed_ms, horizon_ms),
            (None, None) => Ok(()),
        };
        // Work that was overtaken has not failed.
        let outcome = outcome.or_else(|error| self.carry_on(gap.as_ref()).map_or(Ok(()), |()| Err(error)));
        outcome.and(watched).and(self.pass_on_arrivals())
    }

    /// The last work, after the last round. An error means that latecomers are left for the next start to tell of.
    pub fn finish(mut self) -> Result<(), Error> {
        self.watch_forwarding()?;
        self.treasury.ledger.finish_forwarding(self.watch.time_ms, TELLING_TIMEOUT)?;
        self.pass_on_arrivals()
    }

    fn watch_forwarding(&mut self) -> Result<(), Error> {
        // Read before the time, so that a new epoch never goes with a clock that Redis has yet to correct.
        let epoch = lock(&self.treasury.progress).epoch.clone();
        let time_ms = self.treasury.now().unix_ms;
        self.treasury.ledger.watch_forwarding(&self.watch, time_ms)?;
        self.watch = Watch { time_ms, epoch };
        Ok(())
    }

    fn pass_on_arrivals(&self) -> Result<(), Error> {
        self.treasury.ledger.latecomers.pass_on(TELLING_TIMEOUT, |due_ms, epoch| {
            if block_on(self.treasury.scripts.arrival(due_ms, epoch))? {
                log::warn("rebuilding_spend", "notices came too late for Redis, so it is rebuilt from the ledger");
            }
            Ok(())
        })
    }

    /// Blocks for `pause`, or until there is a new gap. Says whether to go on.
    pub(in crate::bidder) fn rest(&self, pause: Duration) -> bool {
        let is_called = || {
            let progress = lock(&self.treasury.progress);
            progress.gaps != self.gaps_seen || progress.is_stopping
        };
        self.treasury.archive_notifier.park(Some(Instant::now() + pause), is_called);
        !lock(&self.treasury.progress).is_stopping
    }

    fn carry_on(&self, gap: Option<&Gap>) -> Result<(), Error> {
        let progress = lock(&self.treasury.progress);
        if progress.gap.as_ref() == gap && !progress.is_stopping { Ok(()) } else { Err("overtaken".into()) }
    }

    fn catch_up(&self, gap: &Gap) -> Result<(), Error> {
        let (treasury, mut page) = (&self.treasury, Entries::default());
        let ledger = &treasury.ledger;
        let send = |page: &mut Entries| {
            self.carry_on(Some(gap))?;
            block_on(treasury.scripts.replay(treasury.clock.source.redis_ms(), &gap.epoch, &take(page)))
        };
        let send_if_full = |page: &mut Entries| if page.len() < ENTRIES_PER_PAGE { Ok(()) } else { send(page) };
        if gap.lacks_bases {
            let days = ledger.totals_before(gap.horizon_ms, || self.carry_on(Some(gap)))?;
            for base in bases(&ledger.name(), &days) {
                page.bases.push(base);
                send_if_full(&mut page)?;
            }
        }
        ledger.holds_since(gap.since_ms, |hold| {
            page.holds.push(hold);
            send_if_full(&mut page)
        })?;
        ledger.pauses_since(gap.since_ms, |pause| {
            page.pauses.push(pause);
            send_if_full(&mut page)
        })?;
        ledger.limits_since(gap.since_ms, |limit| {
            page.limits.push(limit);
            send_if_full(&mut page)
        })?;
        let times = [gap.since_ms, gap.horizon_ms, treasury.now().unix_ms - CLOCK_SLACK_MS];
        ledger.notices_since(times, |notice| {
            page.notices.push(notice);
            send_if_full(&mut page)
        })?;
        send(&mut page)?;

        let mut progress = lock(&treasury.progress);
        if let Some(closed) = progress.gap.take_if(|current| current == gap) {
            progress.caught_up = closed.epoch;
        }
        drop(progress);
        treasury.inbox.post(true, |_| ());
        Ok(())
    }

    fn tidy(&mut self, lapsed_ms: i64, horizon_ms: i64) -> Result<(), Error> {
        let (treasury, now_ms) = (self.treasury.clone(), self.treasury.now().steady_ms);
        if now_ms >= self.next_tidy_ms {
            self.next_tidy_ms = now_ms + TIDY_INTERVAL_MS;
            let written_ms = lock(&treasury.inbox.mail).mark(&treasury.clock);
            let stored_ms = treasury.ledger.oldest_unforwarded()?.map_or(written_ms, |oldest| oldest.min(written_ms));
            lock(&treasury.progress).stored_ms = stored_ms;
            treasury.ledger.delete_holds_due_before(lapsed_ms - CLOCK_SLACK_MS)?;
        }
        if now_ms >= self.next_fold_ms {
            self.next_fold_ms = now_ms + FOLD_INTERVAL_MS;
            // The horizon may be past notices that this instance has only begun to forward.
            let until_ms = horizon_ms.min(due_at_earliest(lock(&treasury.progress).stored_ms)) - FOLD_LAG_MS;
            let outcome = treasury.ledger.fold(until_ms, || self.carry_on(None));
            lock(&treasury.progress).folded_ms = treasury.ledger.folded_ms()?;
            outcome?;
        }
        Ok(())
    }
}

/// Each campaign's sums over all days, and over its last.
fn bases<'a>(ledger: &'a str, days: &'a Days) -> impl Iterator<Item = Base> {
    let mut campaigns = BTreeMap::<&str, (Tally, i64, i128)>::new();
    for (day, tallies) in days {
        for (campaign, tally) in tallies {
            let (total, last_day, last_day_nanos) = campaigns.entry(campaign).or_default();
            total.add(*tally);
            (*last_day, *last_day_nanos) = (*day, tally.spent_nanos);
        }
    }
    campaigns.into_iter().map(|(campaign, (total, day, day_nanos))| Base {
        ledger: ledger.into(),
        campaign: campaign.into(),
        spent: total.spent_nanos.into(),
        wins: total.wins,
        bills: total.bills,
        day,
        day_spent: day_nanos.into(),
    })
}
