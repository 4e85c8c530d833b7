//! `/metrics` and the status page.

use std::sync::Arc;

use bidloop::engine::metrics;
use bidloop::http::{Response, Router};

pub fn routes(campaign_metrics: impl Fn() -> String + Send + Sync + 'static) -> Router<impl Clone + Send + Sync> {
    Router::new(Arc::new(campaign_metrics)).get("/metrics", |campaign_metrics, _| async move {
        Response::new(200, "text/plain; version=0.0.4; charset=utf-8", metrics::render() + &campaign_metrics())
    })
}
