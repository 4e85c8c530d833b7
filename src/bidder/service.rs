//! Starting and stopping the bidder, and its two background threads.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::campaigns::Book;
use super::meters::Meters;
use super::money::{Archivist, Kind, Obstacle, Syncer, Treasury};
use super::users::Users;
use super::{Config, Error};
use crate::engine::runtime::{Backoff, spawn_thread};
use crate::engine::{Priority, block_on};
use crate::http::Router;
use crate::redis::Client;
use crate::store::Store;
use crate::sys::lock;
use crate::telemetry::log;

/// No exchange waits longer for a bid.
const BID_TIMEOUT: Duration = Duration::from_millis(500);
/// How long starting waits for budgets, so that the first request need not be turned away.
const START_TIMEOUT: Duration = Duration::from_secs(3);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A cheap handle to the bidder: the state of its handlers, and the way to manage it.
#[derive(Clone)]
pub struct Bidder(pub(super) Arc<Parts>);

pub(super) struct Parts {
    pub(super) config: Config,
    pub(super) treasury: Arc<Treasury>,
    pub(super) users: Users,
    pub(super) meters: Meters,
    reloading: Mutex<()>,
}

/// A bidder at work. Drop it after the last request, and before Redis and the store: it gives its holds back.
pub struct Running {
    bidder: Bidder,
    /// It ends after the sync thread.
    archive: Option<JoinHandle<()>>,
}

impl Bidder {
    /// Blocks for up to a few seconds, until it can bid. It starts without Redis too, and bids once that answers.
    pub fn start(book: Book, config: Config, redis: &Client, store: &Store) -> Result<Running, Error> {
        let clock = Arc::new(Instant::now());
        let (treasury, syncer, archivist) = Treasury::open(book, config.money.clone(), redis, store, clock)?;
        let (users, meters) = (Users::new(redis), Meters::new());
        let bidder = Self(Arc::new(Parts { config, treasury, users, meters, reloading: Mutex::default() }));
        let mut running = Running { bidder: bidder.clone(), archive: None };
        let sync = spawn_thread("money-sync", || Syncer::run(syncer))?;
        running.archive = Some(spawn_thread("money-archive", move || bidder.keep_archive(archivist, sync))?);

        // An instance that disagrees may only just have ended, and Redis takes a moment to notice.
        let (treasury, deadline) = (&running.0.treasury, Instant::now() + START_TIMEOUT);
        while treasury.obstacle().is_some() && redis.is_connected() && Instant::now() < deadline {
            treasury.next_round().wait_timeout(START_TIMEOUT);
        }
        match treasury.obstacle() {
            Some(obstacle @ (Obstacle::OtherSecret | Obstacle::OtherUnits)) => {
                Err(Error::Invalid(obstacle.text().into()))
            }
            _ => Ok(running),
        }
    }

    fn keep_archive(self, mut archivist: Archivist, sync: JoinHandle<()>) {
        let mut backoff = Backoff::new(Duration::from_millis(100), UPKEEP_INTERVAL);
        loop {
            let pause = match archivist.work() {
                Ok(()) => {
                    backoff.reset();
                    UPKEEP_INTERVAL
                }
                Err(error) => {
                    log::warn(
                        "ledger_unread",
                        format_args!("cannot bring Redis or the totals up to date yet: {error}"),
                    );
                    backoff.delay()
                }
            };
            if self.0.treasury.obstacle().is_none() {
                block_on(self.0.users.tick(self.0.treasury.now().unix_ms));
            }
            if !archivist.rest(pause) {
                break;
            }
        }
        drop(sync.join());
        if let Err(error) = archivist.finish() {
            let cure = "keep this data folder, and start on it again";
            log::warn("late_notices_untold", format_args!("budgets may lack some notices ({error}); {cure}"));
        }
    }

    /// `POST /bid`, and `/win`, `/bill` and `/loss` by GET or POST.
    pub fn routes(&self) -> Router<Self> {
        let mut router = Router::new(self.clone()).post("/bid", Self::bid).priority(Priority::Perishable(BID_TIMEOUT));
        for (kind, method) in Kind::ALL.into_iter().flat_map(|kind| [(kind, "GET"), (kind, "POST")]) {
            let notice = move |bidder: Self, request| bidder.notice(kind, request);
            router = router.route(method, &format!("/{}", kind.name()), notice).priority(Priority::Urgent);
        }
        router
    }

    /// Why it cannot bid, if it cannot.
    pub fn obstacle(&self) -> Option<&'static str> {
        self.0.treasury.obstacle().map(Obstacle::text)
    }

    /// Puts another book in force, and keeps spend, pauses and caps. It blocks until Redis has been told, or has
    /// failed to answer.
    pub fn reload(&self, book: Book) -> Result<(), Error> {
        let (_one_at_a_time, treasury) = (lock(&self.0.reloading), &self.0.treasury);
        // Kept until the end, so that no bid has to free it.
        let _old = treasury.edition();
        treasury.replace_book(book)?;
        let _ = treasury.next_round().wait();
        Ok(())
    }
}

impl Deref for Running {
    type Target = Bidder;

    fn deref(&self) -> &Bidder {
        &self.bidder
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.treasury.stop();
        drop(self.archive.take().map(JoinHandle::join));
    }
}
