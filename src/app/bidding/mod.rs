//! The bidder that `serve` runs.

mod functions;
mod keys;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::bidder::campaigns::Book;
use crate::bidder::exchanges::ChargeOn;
use crate::bidder::{Bidder, Config, Error, Running};
use crate::http::Router;
use crate::redis::Client;
use crate::rpc::Functions;
use crate::store::Store;
use crate::sys::lock;
use crate::telemetry::log;

use super::health::{Cause, Troubles};
use super::{Options, Result, campaign_file};

/// Most win notices come within this time of their bid.
const LAST_NOTICES: Duration = Duration::from_secs(1);

/// Dropped after the last request is answered, and before Redis and the store.
pub struct Bidding {
    bidder: Running,
    file: CampaignFile,
}

impl Bidding {
    /// `own_url` leads to `listen`, and is the base of notice URLs unless `--public-url` gives another.
    pub fn start(
        options: &Options,
        data: &Path,
        listen: SocketAddr,
        own_url: &str,
        redis: &Client,
        store: &Store,
        troubles: &Troubles,
    ) -> Result<Self> {
        let config = config(options, data, listen, own_url)?;
        let file =
            CampaignFile { path: options.get("campaigns")?, reloading: Arc::default(), troubles: troubles.clone() };
        let book = if file.path.exists() || options.is_given("campaigns") { file.read()? } else { Book::default() };
        keys::check_profiles(&book, &config, options);
        let bidder = Bidder::start(book, config, redis, store)?;
        Ok(Self { bidder, file })
    }

    /// Makes no more bids, and says how long to go on taking the notices of the last ones.
    pub fn stop_bidding(&self) -> Duration {
        if self.bidder.stop_bidding() { LAST_NOTICES } else { Duration::ZERO }
    }

    /// Registers `campaigns/`, `ledger/`, `users/`, `audience/` and `bidder/`.
    pub fn register(&self, functions: &Functions) {
        functions::register(functions, &self.bidder, &self.file);
    }

    /// The bidder's routes, for the exchanges' port.
    pub fn routes(&self) -> Router<Bidder> {
        self.bidder.routes()
    }

    pub fn bidder(&self) -> &Bidder {
        &self.bidder
    }

    /// Gives the metrics that have a series for each campaign, in Prometheus's text format. It blocks for a read of the ledger.
    pub fn metrics(&self) -> impl Fn() -> String + Send + Sync + use<> {
        let bidder = self.bidder.clone();
        move || bidder.campaign_metrics()
    }

    /// Logs the outcome.
    pub fn reload(&self) {
        drop(self.file.reload(&self.bidder, false));
    }
}

fn config(options: &Options, data: &Path, listen: SocketAddr, own_url: &str) -> Result<Config> {
    let url = options.text("public-url").unwrap_or(own_url);
    let config =
        Config::new(url, keys::secret(options, data)?.as_bytes()).map_err(|fault| format!("--public-url: {fault}"))?;
    let config = keys::admit_exchanges(config, options, listen, url)?;
    let config = keys::admit_conversions(config, options);
    let mut config = keys::add_price_keys(config, options)?;
    config.notices_follow_host = listen.ip().is_unspecified() && !options.is_given("public-url");
    let millis = |name, least| options.number(name, least..=10_000).map(Duration::from_millis);
    (config.tmax_margin, config.default_tmax) = (millis("tmax-margin", 0)?, millis("default-tmax", 1)?);
    config.notice_window = Duration::from_secs(options.number("notice-window", 1..=86_400)?);
    config.stores_losses = options.is_on("store-losses");
    config.charge_on = match options.text("charge-on") {
        Some("win") => ChargeOn::Win,
        Some("bill") => ChargeOn::Bill,
        _ => return Err("--charge-on is `win` or `bill`".into()),
    };
    Ok(config)
}

#[derive(Clone)]
struct CampaignFile {
    path: PathBuf,
    /// Held from reading the file to applying it, so that the last reload to finish has read the latest file.
    reloading: Arc<Mutex<()>>,
    troubles: Troubles,
}

impl CampaignFile {
    fn read(&self) -> Result<Book, Error> {
        campaign_file::read(&self.path).map_err(Error::Invalid)
    }

    /// Logs the outcome, and gives the count of campaigns.
    fn reload(&self, bidder: &Bidder, whole: bool) -> Result<usize, Error> {
        let _one_at_a_time = lock(&self.reloading);
        let applied = self.read().and_then(|book| if whole { bidder.replace(book) } else { bidder.reload(book) });
        let reloaded = applied.map(|()| bidder.campaign_count());
        self.troubles.note_attempt(Cause::CampaignsNotReloaded, &reloaded);
        if let Ok(count) = reloaded {
            log::info("campaigns_reloaded", format_args!("campaigns in force: {count}"));
        }
        reloaded
    }
}
