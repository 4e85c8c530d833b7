//! The bidder that `serve` runs.

use std::net::SocketAddr;
use std::path::Path;

use bidloop::http::Router;
use bidloop::redis::Client;
use bidloop::rpc::Functions;
use bidloop::store::Store;

use super::{Options, Result};

/// Dropped after the last request is answered, and before Redis and the store.
pub struct Bidding;

impl Bidding {
    pub fn start(
        _options: &Options,
        _data: &Path,
        _listen: SocketAddr,
        _redis: &Client,
        _store: &Store,
    ) -> Result<Self> {
        Ok(Self)
    }

    /// Registers `campaigns/`, `users/` and `bidder/`.
    pub fn register(&self, _functions: &Functions) {}

    /// `/bid` and the notices.
    pub fn routes(&self) -> Router<impl Clone + Send + Sync + use<>> {
        Router::new(())
    }

    /// Says why the instance cannot bid, if it cannot.
    pub fn readiness(&self) -> impl Fn() -> Option<&'static str> + Send + Sync + use<> {
        || None
    }

    /// Gives the metrics that have a series for each campaign, in Prometheus's text format.
    pub fn metrics(&self) -> impl Fn() -> String + Send + Sync + use<> {
        String::new
    }

    /// Logs the outcome.
    pub fn reload(&self) {}
}
