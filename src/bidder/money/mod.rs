//! Budgets that cannot be overspent, shared by any number of instances.
//!
//! The ledger in SQL is the truth, and Redis keeps its running totals. An instance bids only with money that
//! Redis has *held* for it, a slice at a time, so a bid costs no write. A notice goes into the ledger, and then
//! turns its bid's part of the hold into spend or gives it back. What no notice claims lapses after the window.
//!
//! ```text
//! business threads ── draw ──► purses ◄── fill ── sync thread ◄══► Redis (lua/)
//!        │                                          ▲    │           ▲
//!        └─ notices ─► journal ─► inbox ────────────┘  holds         ║
//!                         ▲──────────────────────────────┘           ║
//!                         └─► archive thread: replays the ledger ════╝
//! ```
//!
//! A [`Treasury`] is what the threads share. [`Syncer`] and [`Archivist`] are the states of the two background
//! threads. They start no thread, never sleep, and read time only from a [`Clock`], so a test can take their
//! steps in any order. The [`Bidder`](super::Bidder) drives them.

mod archive;
mod claim;
mod clock;
mod holds;
mod inbox;
pub mod ledger;
mod messages;
mod notice;
mod purse;
mod script;
mod sync;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::time::Duration;

pub use archive::Archivist;
pub use claim::{BidId, Claim, Signer};
pub use clock::{Clock, Moment};
pub use messages::{Account, Response};
pub use notice::{Kind, Notice};
pub use purse::{Draw, Ticket, Window};
pub use sync::{Round, Syncer};

use super::Error;
use super::auction::Reason;
use super::campaigns::{Book, Campaign};
use super::openrtb::Currency;
use crate::engine::runtime::Notifier;
use crate::engine::{Abandoned, Promise, promise};
use crate::redis::Client;
use crate::store::Store;
use crate::sys::lock;
use archive::Progress;
use clock::FleetClock;
use inbox::{Entry, Inbox};
use ledger::Ledger;
use messages::{BookTerms, Limit, Pause};
use purse::{Purse, Urgency};
use script::Scripts;

/// How long after its window a notice is still accepted.
pub const LATEST_NOTICE_MS: i64 = 3_600_000;
/// How far back catching up reaches beyond what Redis asks for, in case a clock was stepped.
const CLOCK_SLACK_MS: i64 = 30_000;

/// How an instance treats money.
#[derive(Clone)]
pub struct Settings {
    /// How long a bid's money stays set aside, unless its ad takes long to show.
    pub window: Duration,
    /// Whether a win is charged, or only a bill.
    pub charges_wins: bool,
    /// Whether no other instance can reach this Redis, so that none is ever waited for.
    pub is_alone: bool,
    /// Must be the same on all instances.
    pub signer: Signer,
}

/// A book, and a purse for each of its campaigns that has been wanted.
pub struct Edition {
    /// The campaigns.
    pub book: Book,
    purses: Box<[OnceLock<Arc<Purse>>]>,
}

impl Edition {
    fn new(book: Book) -> Arc<Self> {
        Arc::new(Self { purses: book.campaigns().iter().map(|_| OnceLock::new()).collect(), book })
    }
}

/// Why an instance cannot get money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// No round has ended yet, or the last one failed.
    Unreachable,
    /// Redis may lack something, and not every instance has caught up.
    CatchingUp,
    /// A running instance has another secret.
    OtherSecret,
    /// A running instance counts in another currency, or starts its days at another time.
    OtherUnits,
    /// Another process has taken this instance's name.
    Twin,
}

impl Obstacle {
    /// For a person.
    pub fn text(self) -> &'static str {
        match self {
            Self::Unreachable => "Redis is not answering",
            Self::CatchingUp => "spend is being rebuilt from the ledger",
            Self::OtherSecret => {
                "another instance on this Redis signs notices with a different secret; give all the same --secret"
            }
            Self::OtherUnits => {
                "another instance on this Redis has a different `currency` or `utc_offset`; give all the same"
            }
            Self::Twin => "another process runs on a copy of this data folder; give each instance an empty one",
        }
    }
}

/// One instance's money.
pub struct Treasury {
    settings: Settings,
    clock: FleetClock,
    scripts: Scripts,
    ledger: Ledger,
    edition: RwLock<Arc<Edition>>,
    /// What the ledger is counted in, from its first hold on.
    currency: OnceLock<Currency>,
    /// Purses outlive editions, so that a reload forgets nothing.
    purses: Mutex<HashMap<Arc<str>, Arc<Purse>>>,
    pauses: Mutex<BTreeMap<Box<str>, Pause>>,
    inbox: Inbox,
    progress: Mutex<Progress>,
    archive_notifier: Arc<Notifier>,
    obstacle: Mutex<Option<Obstacle>>,
    /// Holds may be drawn on until this steady time, which each answered round renews.
    lease_ms: AtomicI64,
    /// When Redis first answered after the book was loaded.
    loaded_ms: Mutex<Option<i64>>,
}

impl Treasury {
    /// Creates the tables where they are missing. Nothing can be drawn before the first rounds.
    pub fn open(
        book: Book,
        settings: Settings,
        redis: &Client,
        store: &Store,
        clock: Arc<dyn Clock>,
    ) -> Result<(Arc<Self>, Syncer, Archivist), Error> {
        let (ledger, memory) = Ledger::open(store)?;
        let currency = memory.currency.as_deref().and_then(Currency::parse);
        check_currency(currency.filter(|_| !book.campaigns().is_empty()), &book)?;
        let treasury = Arc::new(Self {
            currency: currency.map_or_else(OnceLock::new, OnceLock::from),
            settings,
            clock: FleetClock::new(clock, memory.skew_ms),
            scripts: Scripts::new(redis),
            ledger,
            edition: RwLock::new(Edition::new(book)),
            purses: Mutex::default(),
            pauses: Mutex::default(),
            inbox: Inbox::new(),
            progress: Mutex::default(),
            archive_notifier: Notifier::for_thread(),
            obstacle: Mutex::new(Some(Obstacle::Unreachable)),
            lease_ms: AtomicI64::new(i64::MIN),
            loaded_ms: Mutex::default(),
        });
        let archivist = Archivist::new(treasury.clone(), memory.epoch.clone())?;
        Ok((treasury.clone(), Syncer::new(treasury, memory), archivist))
    }

    /// The time.
    pub fn now(&self) -> Moment {
        self.clock.now()
    }

    /// The campaigns in force.
    pub fn edition(&self) -> Arc<Edition> {
        self.edition.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// What keeps this instance from getting money, if anything does.
    pub fn obstacle(&self) -> Option<Obstacle> {
        *lock(&self.obstacle)
    }

    /// Whether Redis took the last round.
    fn is_heard(&self) -> bool {
        matches!(self.obstacle(), None | Some(Obstacle::CatchingUp))
    }

    /// The seconds that a window lasts.
    pub fn window_s(&self, window: Window) -> u32 {
        let usual = self.settings.window.as_secs() as u32;
        if window == Window::Long { usual.max(3600) } else { usual }
    }

    /// A lease that has merely run out is no obstacle: bids then wait for the round that is under way.
    pub(super) fn may_draw(&self, now: Moment) -> bool {
        now.steady_ms < self.lease_ms.load(Relaxed) || self.obstacle().is_none()
    }

    /// Sets `cost_nanos` aside for one bid of a campaign of `edition`.
    pub fn draw(&self, edition: &Edition, campaign: &Campaign, window: Window, cost_nanos: i64, now: Moment) -> Draw {
        if !self.may_draw(now) {
            return Draw::Refused(Reason::RedisUnavailable);
        }
        let has_lease = now.steady_ms < self.lease_ms.load(Relaxed);
        let purse = self.purse(edition, campaign);
        let mut contents = lock(&purse.contents);
        if contents.is_paused {
            return Draw::Refused(Reason::Paused);
        }
        let (draw, news) = contents.pockets[window as usize].draw(micros_held(cost_nanos), now.steady_ms, has_lease);
        contents.bids += u64::from(matches!(draw, Draw::Drawn(_)));
        drop(contents);
        if let Some(urgency) = news {
            self.inbox.post(urgency == Urgency::Now, |mail| {
                mail.asks.insert((purse.campaign.clone(), window), purse.clone())
            });
        }
        draw
    }

    /// Whether a hold of this instance has room for a bid.
    pub(super) fn has_in_hand(&self, campaign: &Campaign, window: Window, cost_nanos: i64) -> bool {
        let covers = |pocket: &mut purse::Pocket| pocket.covers(micros_held(cost_nanos), self.now().steady_ms);
        lock(&self.purses).get(campaign.id()).is_some_and(|purse| purse.with_pocket(window, covers))
    }

    /// What is known, without asking Redis, to keep a campaign from bidding.
    pub(super) fn refusal(
        &self,
        edition: &Edition,
        campaign: &Campaign,
        window: Window,
        now: Moment,
    ) -> Option<Reason> {
        let contents = lock(&self.purse(edition, campaign).contents);
        let refused = contents.pockets[window as usize].refused(now.steady_ms);
        contents.is_paused.then_some(Reason::Paused).or(refused)
    }

    fn purse<'e>(&self, edition: &'e Edition, campaign: &Campaign) -> &'e Arc<Purse> {
        edition.purses[campaign.index()].get_or_init(|| {
            let mut purses = lock(&self.purses);
            let purse = purses.entry(campaign.id().into()).or_insert_with_key(|campaign| {
                let contents = purse::Contents { is_paused: self.is_paused(campaign), ..Default::default() };
                Arc::new(Purse { campaign: campaign.clone(), contents: Mutex::new(contents) })
            });
            purse.clone()
        })
    }

    /// As of the last round.
    pub(super) fn is_paused(&self, campaign: &str) -> bool {
        lock(&self.pauses).get(campaign).is_some_and(|pause| pause.paused)
    }

    /// The bids that this instance has made since it started, for each campaign that has been wanted.
    pub(super) fn bids(&self) -> HashMap<Arc<str>, u64> {
        lock(&self.purses).values().map(|purse| (purse.campaign.clone(), lock(&purse.contents).bids)).collect()
    }

    /// Writes a notice into the ledger. The first promise is kept when it is durable, and gives another, which
    /// completes when Redis has it or has failed to take it.
    pub fn settle(self: &Arc<Self>, notice: &Notice) -> Promise<Promise<(), Abandoned>, Error> {
        self.record(|time_ms| {
            let (applied, written) = self.ledger.write_notice(notice, time_ms, self.settings.charges_wins);
            (Entry::Notice(applied), written)
        })
    }

    /// Pauses or resumes a campaign on all instances. The promises are as for [`Treasury::settle`].
    pub fn pause(self: &Arc<Self>, campaign: &str, paused: bool) -> Promise<Promise<(), Abandoned>, Error> {
        self.record(|now_ms| {
            let earlier = lock(&self.pauses).get(campaign).map_or(0, |pause| pause.time);
            let pause = Pause { campaign: campaign.into(), paused, time: now_ms.max(earlier + 1) };
            let written = self.ledger.write_pause(&pause);
            (Entry::Pause(pause), written)
        })
    }

    fn record(
        self: &Arc<Self>,
        write: impl FnOnce(i64) -> (Entry, ledger::Written),
    ) -> Promise<Promise<(), Abandoned>, Error> {
        let stamp = self.inbox.stamp(&self.clock);
        let ((entry, written), treasury) = (write(stamp.0), self.clone());
        let (on_durable, durable) = promise();
        written.then(move |written| {
            let (on_applied, applied) = promise();
            treasury.inbox.deliver(stamp, written.is_ok().then_some(entry), treasury.is_heard().then_some(on_applied));
            on_durable.resolve(written.map(|()| applied).map_err(Error::from));
        });
        durable
    }

    /// Puts another book in force. Budgets that it lowers reach the other instances with the next round.
    pub fn replace_book(&self, book: Book) -> Result<(), Error> {
        let (old, new) = (self.edition(), Edition::new(book));
        let in_force = (!old.book.campaigns().is_empty()).then(|| old.book.currency());
        check_currency(self.currency.get().copied().or(in_force), &new.book)?;
        let is_changed = |campaign: &&Campaign| {
            old.book.campaign(campaign.id()).is_some_and(|before| before.budget() != campaign.budget())
        };
        let limits = Vec::from_iter(new.book.campaigns().iter().filter(is_changed).map(Limit::of));
        *self.edition.write().unwrap_or_else(PoisonError::into_inner) = new;
        self.inbox.post(true, |mail| mail.reloaded.get_or_insert_default().extend(limits));
        Ok(())
    }

    /// Completes after the next round to begin, which is hurried unless Redis is turning rounds away.
    pub(super) fn next_round(&self) -> Promise<(), Abandoned> {
        let (on_end, end) = promise();
        self.inbox.post(self.obstacle().is_none(), |mail| mail.observers.push(on_end));
        end
    }

    /// Blocks until the ledger has the counts of all bids made so far.
    pub(super) fn write_bid_counts(&self) {
        self.inbox.post(false, |mail| mail.wants_bid_counts = true);
        self.next_round().wait().ok();
    }

    /// Ends [`Syncer::run`], and the archivist's work.
    pub(super) fn stop(&self) {
        lock(&self.progress).is_stopping = true;
        self.archive_notifier.notify();
        self.inbox.post(true, |_| ());
    }

    /// The accounts of some campaigns of `book`, over all instances. `None` while they may be incomplete.
    pub async fn accounts(&self, book: &Book, campaigns: &[&Campaign]) -> Result<Option<Vec<Account>>, Error> {
        let book = BookTerms::of(book, *lock(&self.loaded_ms));
        self.scripts.read(self.clock.source.redis_ms(), book, campaigns).await
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.ledger
    }
}

fn check_currency(counted: Option<Currency>, book: &Book) -> Result<(), Error> {
    let new = book.currency();
    let Some(old) = counted.filter(|old| *old != new) else { return Ok(()) };
    let cure = "a new currency needs a data folder, Redis and database of its own";
    Err(Error::Invalid(format!("spend is counted in {old}, and the file says {new}; {cure}")))
}

/// No notice received from `time_ms` on is for a bid due before this whole second.
fn due_at_earliest(time_ms: i64) -> i64 {
    (time_ms - LATEST_NOTICE_MS - CLOCK_SLACK_MS).div_euclid(1000) * 1000
}

fn micros_held(cost_nanos: i64) -> i64 {
    (cost_nanos + 999) / 1000
}
