//! What the other threads leave for the sync thread. A bid comes here only when it needs a new hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::Window;
use super::clock::FleetClock;
use super::messages::{Applied, Limit, Pause};
use super::purse::Purse;
use crate::engine::runtime::Notifier;
use crate::engine::{Abandoned, Resolver};
use crate::sys::lock;

/// Past this many, entries that wait for Redis are let go, and later read back from the ledger.
const MAX_ENTRIES: usize = 100_000;

/// When something was received, and a number that tells equal times apart.
pub(super) type Stamp = (i64, u64);
/// Dropping it wakes whoever waits.
pub(super) type Observer = Resolver<(), Abandoned>;

/// A row of the ledger that Redis has yet to be told.
pub(super) enum Entry {
    Notice(Applied),
    Pause(Pause),
}

pub(super) struct Inbox {
    pub(super) mail: Mutex<Mail>,
    notifier: Arc<Notifier>,
}

#[derive(Default)]
pub(super) struct Mail {
    pub(super) asks: BTreeMap<(Arc<str>, Window), Arc<Purse>>,
    pub(super) entries: BTreeMap<Stamp, (Entry, Option<Observer>)>,
    pub(super) has_overflowed: bool,
    /// Set by a reload, to the budgets that it changed.
    pub(super) reloaded: Option<Vec<Limit>>,
    pub(super) observers: Vec<Observer>,
    pub(super) wants_bid_counts: bool,
    /// Whether a round should begin at once.
    pub(super) is_urgent: bool,
    being_written: BTreeSet<Stamp>,
    stamps: u64,
}

impl Inbox {
    pub(super) fn new() -> Self {
        Self { mail: Mutex::default(), notifier: Notifier::for_thread() }
    }

    pub(super) fn post<T>(&self, is_urgent: bool, leave: impl FnOnce(&mut Mail) -> T) {
        let mut mail = lock(&self.mail);
        leave(&mut mail);
        mail.is_urgent |= is_urgent;
        drop(mail);
        if is_urgent {
            self.notifier.notify();
        }
    }

    /// Notes that a row is about to be written. The clock is read under the lock, as it is for
    /// [`Mail::mark`], so no mark can pass a row that it has not seen.
    pub(super) fn stamp(&self, clock: &FleetClock) -> Stamp {
        let mut mail = lock(&self.mail);
        mail.stamps += 1;
        let stamp = (clock.now().unix_ms, mail.stamps);
        mail.being_written.insert(stamp);
        stamp
    }

    /// Ends the write of a row, which has no entry if it failed.
    pub(super) fn deliver(&self, stamp: Stamp, entry: Option<Entry>, observer: Option<Observer>) {
        self.post(observer.is_some(), |mail| {
            mail.being_written.remove(&stamp);
            if mail.entries.len() >= MAX_ENTRIES {
                mail.entries.clear();
                mail.has_overflowed = true;
            }
            mail.entries.extend(entry.map(|entry| (stamp, (entry, observer))));
        });
    }

    pub(super) fn wait(&self, deadline: Instant) {
        let is_urgent = || lock(&self.mail).is_urgent;
        while !is_urgent() && Instant::now() < deadline {
            self.notifier.park(Some(deadline), is_urgent);
        }
    }
}

impl Mail {
    /// The time before which nothing that was received is still being written or still here.
    pub(super) fn mark(&self, clock: &FleetClock) -> i64 {
        let stamps = self.being_written.first().into_iter().chain(self.entries.keys().next());
        stamps.map(|(time_ms, _)| *time_ms).fold(clock.now().unix_ms, i64::min)
    }
}
