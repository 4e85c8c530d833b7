//! Starting and stopping the bidder, and its two background threads: the ledger's, and one for upkeep.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::budget::{Route, UnixMs};
use super::campaigns::Book;
use super::explain::Sample;
use super::ledger::{self, Keeper, Ledger};
use super::meters::Meters;
use super::rejections::{Call, Rejection, Rejections};
use super::users::Users;
use super::{Config, Error, Obstacle, terms};
use crate::engine::runtime::{spawn_core, spawn_thread};
use crate::engine::{Priority, block_on};
use crate::http::{Request, Response, Router};
use crate::redis::Client;
use crate::store::Store;
use crate::store::sql::Connection;
use crate::telemetry::log;

/// How long a bid request may wait for a thread. By then most exchanges have given up on it.
const BID_TIMEOUT: Duration = Duration::from_millis(500);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A cheap handle to the bidder: the state of its handlers, and the way to manage it.
#[derive(Clone)]
pub struct Bidder(pub(super) Arc<Parts>);

pub(super) struct Parts {
    pub(super) config: Config,
    /// The name of each bid key, and the way that its notices come.
    pub(super) routes: Vec<(String, Route)>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) users: Users,
    pub(super) meters: Meters,
    pub(super) sample: Sample,
    pub(super) rejections: Rejections,
}

/// A bidder at work. Drop it after the last request, and before Redis and the store: it gives its leases back.
pub struct Running {
    bidder: Bidder,
    /// Dropping it ends the upkeep.
    upkeep: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Bidder {
    /// Opens the ledger, and applies what has changed in `book` since the store's folder last applied one. A default
    /// book changes nothing. It starts while PostgreSQL or Redis is away too, and bids once the ledger answers.
    pub fn start(book: Book, config: Config, redis: &Client, store: &Store) -> Result<Running, Error> {
        let ledger = Arc::new(Ledger::new(store.database(), book, config.signer.clone()));
        let longest_window = Duration::from_secs(config.window_s().max(terms::SLOW_S).into());
        let keeper = Keeper::start(ledger.clone(), store.local(), redis, longest_window)?;
        let route = |name: &String| (name.clone(), terms::route(name, config.notice_base.as_str()));
        let rejections = Rejections::new(&config.exchanges);
        let routes = config.exchanges.iter().map(route).collect();
        let bidder = Self(Arc::new(Parts {
            config,
            routes,
            ledger,
            users: Users::new(redis),
            meters: Meters::new(),
            sample: Sample::new(),
            rejections,
        }));

        let (upkeep, stopped) = mpsc::channel();
        let mut running = Running { bidder: bidder.clone(), upkeep: Some(upkeep), threads: Vec::new() };
        running.threads.push(spawn_core("ledger", || keeper.run())?);
        let redis = redis.clone();
        let connection = store.database().connection();
        // Only SQLite's rows expire.
        let retention = store.retention().filter(|_| !bidder.0.ledger.is_shared());
        running.threads.push(spawn_thread("upkeep", move || bidder.keep_up(&redis, connection, retention, &stopped))?);
        Ok(running)
    }

    /// What must not delay a round, because it waits for Redis or takes long.
    fn keep_up(&self, redis: &Client, mut connection: Connection, retention: Option<Duration>, stopped: &Receiver<()>) {
        let Parts { ledger, users, .. } = &*self.0;
        loop {
            self.0.sample.expire(ledger.now().steady);
            let now = ledger.now().unix;
            // The Redis client logs why it fails.
            drop(ledger::check_redis(ledger, redis));
            block_on(users.keep_up(now));
            let is_behind = ledger.summarize(&mut connection).unwrap_or_else(|error| {
                log::warn("summaries_behind", format_args!("reports stay exact, but get slower: {error}"));
                false
            });
            if let Some(retention) = retention {
                let cutoff = UnixMs(now.0 - retention.as_millis() as i64);
                let deleted = ledger::delete_notices_before(&mut connection, cutoff)
                    .and_then(|()| ledger::delete_entries_before(&mut connection, cutoff));
                if let Err(error) = deleted {
                    log::warn("notices_not_deleted", error);
                }
            }
            let pause = if is_behind { Duration::ZERO } else { UPKEEP_INTERVAL };
            if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }

    /// `POST /bid`; `/win`, `/bill`, `/loss` and `/convert` by GET or POST; and `GET /click`, `/sync`, `/vast` and `/ready`.
    pub fn routes(&self) -> Router<Self> {
        let bidder = self.clone();
        let count_malformed =
            move |status| bidder.0.rejections.count(Call::Request, Rejection::of_status(status), None);
        let mut router = Router::new(self.clone())
            .on_malformed(count_malformed)
            .route_borrowed("POST", "/bid", Self::bid)
            .priority(Priority::Perishable(BID_TIMEOUT));
        for method in ["GET", "POST"] {
            router = router.route_borrowed(method, "/win", Self::win).priority(Priority::Urgent);
            router = router.route_borrowed(method, "/bill", Self::bill).priority(Priority::Urgent);
            router = router.route_borrowed(method, "/loss", Self::loss).priority(Priority::Urgent);
            router = router.route(method, "/convert", Self::convert);
        }
        router = router.route("GET", "/click", Self::click);
        router = router.route_borrowed("GET", "/sync", Self::sync);
        router.route_borrowed("GET", "/vast", Self::vast).route_borrowed("GET", "/ready", Self::ready)
    }

    /// Xandr's ready URL, which must answer with a `1` for as long as requests are wanted.
    async fn ready(&self, _: Request) -> Response {
        if self.obstacle().is_none() { Response::text(200, "1") } else { Response::text(503, "0") }
    }

    /// Why it cannot bid, if it cannot.
    pub fn obstacle(&self) -> Option<String> {
        self.obstacles().into_iter().next().map(|(_, detail)| detail)
    }

    /// All that keeps it from bidding, each with its details.
    pub(crate) fn obstacles(&self) -> Vec<(Obstacle, String)> {
        let mut obstacles = self.0.ledger.obstacles();
        if self.campaign_count() == 0 {
            let detail = "there are no campaigns to bid for; `bidloop init` writes a file to start from";
            obstacles.push((Obstacle::NoCampaigns, detail.into()));
        }
        obstacles
    }

    /// Makes no more bids, and goes on taking notices. Says whether any are likely to be on their way.
    pub fn stop_bidding(&self) -> bool {
        self.0.ledger.drain()
    }

    /// Applies what has changed in `book` since the last one, on every instance. Spend, pauses and caps are kept. It
    /// blocks until this instance bids on the result.
    pub fn reload(&self, book: Book) -> Result<(), Error> {
        self.0.ledger.apply_file(book, false)
    }

    /// Like [`Bidder::reload`], but `book` replaces all campaigns, whoever has changed them.
    pub fn replace(&self, book: Book) -> Result<(), Error> {
        self.0.ledger.apply_file(book, true)
    }

    /// How many campaigns are in force.
    pub fn campaign_count(&self) -> usize {
        self.0.ledger.snapshot().book.campaigns().len()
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
        self.upkeep = None;
        self.0.ledger.stop();
        for thread in self.threads.drain(..) {
            drop(thread.join());
        }
    }
}
