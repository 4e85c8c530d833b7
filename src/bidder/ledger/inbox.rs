//! What the other threads leave for the next round. A bid comes here only when it needs a new lease.

use std::mem::take;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::actions::Actions;
use super::notices::Record;
use crate::bidder::budget::{Loss, Wanted};
use crate::engine::{Abandoned, Resolver};
use crate::sys::lock;

/// The most notices, and the most losses, that wait in memory.
pub const MAX_WAITING: usize = 100_000;

/// Anyone can send clicks, so they have a smaller bound of their own.
pub const MAX_WAITING_ACTIONS: usize = 10_000;

/// So many callers that wait for a commit are worth a round at once.
const FULL_ROUND: usize = 64;

pub type Waiter = Resolver<(), Abandoned>;

#[derive(Default)]
pub struct Inbox {
    mail: Mutex<Mail>,
    hurried: Condvar,
}

#[derive(Default)]
pub struct Mail {
    pub wanted: Vec<Wanted>,
    pub records: Vec<Record>,
    pub losses: Vec<Loss>,
    pub actions: Actions,
    /// Resolved when the round that takes this mail has committed, and dropped if it fails.
    pub observers: Vec<Waiter>,
    /// Bids that wait for a lease, which the round that is already under way may bring.
    pub bidders: Vec<Waiter>,
    /// Whether to count the bids of open leases, for a report.
    pub wants_bid_counts: bool,
    pub is_urgent: bool,
    pub is_last: bool,
}

impl Inbox {
    /// With `is_urgent`, the next round begins at once.
    pub fn post<T>(&self, is_urgent: bool, leave: impl FnOnce(&mut Mail) -> T) -> T {
        let mut mail = lock(&self.mail);
        let result = leave(&mut mail);
        let is_news = is_urgent && !mail.is_urgent;
        mail.is_urgent |= is_urgent;
        drop(mail);
        if is_news {
            self.hurried.notify_one();
        }
        result
    }

    /// For a notice or a click, whose `leave` adds an observer. The next round begins once the keeper has rested.
    pub fn post_awaited(&self, leave: impl FnOnce(&mut Mail)) {
        let mut mail = lock(&self.mail);
        leave(&mut mail);
        let observers = mail.observers.len();
        mail.is_urgent |= observers >= FULL_ROUND;
        drop(mail);
        if observers == 1 || observers == FULL_ROUND {
            self.hurried.notify_one();
        }
    }

    /// Waits for `timeout`, or until `is_ready` says so.
    pub fn wait(&self, timeout: Duration, is_ready: impl Fn(&Mail) -> bool) {
        drop(self.hurried.wait_timeout_while(lock(&self.mail), timeout, |mail| !is_ready(mail)));
    }

    pub fn take(&self) -> Mail {
        take(&mut lock(&self.mail))
    }
}
