//! `/healthz`, `/readyz` and `server/health`, and the thread that asks each part how it is doing.

mod cause;
mod troubles;

use std::fmt::Write;
use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::bidder::Bidder;
use crate::engine::runtime::spawn_thread;
use crate::engine::{Certificate, Priority};
use crate::http::{Response, Router};
use crate::redis::Client;
use crate::rpc::{Fault, Functions};
use crate::store::Store;

pub use cause::Cause;
use troubles::Report;
pub use troubles::Troubles;

/// How far the log and the metrics may lag.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

/// Dropping it ends the watch, so that the stopping of the parts is not reported as their failure.
pub struct Health {
    parts: Arc<Parts>,
    stop: Option<Sender<()>>,
    watcher: Option<JoinHandle<()>>,
}

struct Parts {
    troubles: Troubles,
    bidder: Bidder,
    redis: Client,
    store: Store,
    certificate: Option<Certificate>,
}

impl Health {
    pub fn watch(
        troubles: &Troubles,
        bidder: &Bidder,
        redis: &Client,
        store: &Store,
        certificate: Option<&Certificate>,
    ) -> io::Result<Self> {
        let parts = Arc::new(Parts {
            troubles: troubles.clone(),
            bidder: bidder.clone(),
            redis: redis.clone(),
            store: store.clone(),
            certificate: certificate.cloned(),
        });
        parts.look_at_all();
        let (stop, stopped) = mpsc::channel();
        let watched = parts.clone();
        let watcher = spawn_thread("health", move || {
            while stopped.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watched.look_at_all();
            }
        })?;
        Ok(Self { parts, stop: Some(stop), watcher: Some(watcher) })
    }

    /// For the exchanges' port.
    pub fn routes(&self) -> Router {
        let parts = self.parts.clone();
        Router::new(())
            .get("/healthz", |(), _| async { "ok\n" })
            .priority(Priority::Urgent)
            .get("/readyz", move |(), _| ready(readiness(&parts.report())))
            .priority(Priority::Urgent)
    }

    pub fn register(&self, functions: &Functions) {
        let parts = self.parts.clone();
        let doc = "Whether this instance can bid, and everything that is wrong with it.";
        functions.add("server/health", doc, move || ready(Ok::<_, Fault>(parts.report()))).read_only();
    }
}

impl Drop for Health {
    fn drop(&mut self) {
        self.stop = None;
        if let Some(watcher) = self.watcher.take() {
            drop(watcher.join());
        }
    }
}

impl Parts {
    /// Readiness never lags, since the bidder is asked afresh.
    fn report(&self) -> Report {
        self.look_at_bidder();
        self.troubles.report()
    }

    fn look_at_bidder(&self) {
        self.troubles.update(&Cause::OF_BIDDER, || {
            let obstacles = self.bidder.obstacles().into_iter();
            obstacles.map(|(obstacle, detail)| (Cause::of_bidder(obstacle), detail)).collect()
        });
    }

    /// It looks at the database's files, and so may wait for the disk.
    fn look_at_all(&self) {
        self.look_at_bidder();

        let of_redis = self.redis.trouble().map(|trouble| (Cause::of_redis(trouble.cause), trouble.message));
        self.troubles.update(&Cause::OF_REDIS, || Vec::from_iter(of_redis));

        let errors = self.store.troubles().into_iter();
        let of_store = errors.filter_map(|error| Some((Cause::of_store(error.cause)?, error.message)));
        self.troubles.update(&Cause::OF_STORE, || of_store.collect());

        if let Some(certificate) = &self.certificate {
            let cause = Cause::CertificateOutOfDate;
            let fault = certificate.check_dates().err().map(|fault| (cause, fault.to_string()));
            self.troubles.update(&[cause], || Vec::from_iter(fault));
        }
    }
}

/// A line for each cause. Anyone may read it, so a cause that stops no bid shows only its name: its message may quote
/// the operator's files.
fn readiness(report: &Report) -> Response {
    let mut lines = String::from(if report.ready { "ready" } else { "not ready" });
    for trouble in &report.troubles {
        let _ = write!(lines, "\n{}", trouble.cause);
        if trouble.stops_bids {
            let _ = write!(lines, ": {}", trouble.message);
        }
    }
    Response::text(if report.ready { 200 } else { 503 }, lines)
}
