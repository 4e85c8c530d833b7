//! `/metrics` and the status page. The page is fixed files: it reads `/metrics` and calls functions, as any client may.

use std::io;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{SyncSender, sync_channel};

use crate::bidder::REJECTIONS;
use crate::bidder::auction::Reason;
use crate::engine::runtime::spawn_thread;
use crate::engine::{Priority, Refusal, Resolver, promise};
use crate::http::{Request, Response, Router};
use crate::telemetry::metrics;
use serde::Serialize;
use serde_json::Value;

use super::Options;

/// A queue of the scrapes that wait for the campaigns' metrics.
type Scrapes = SyncSender<Resolver<String, Refusal>>;
const QUEUED_SCRAPES: usize = 256;

/// Two segments deep, so that it hides no function.
const FILES: &str = "/status/files/";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! embed {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("page/", $name)))),*] };
}

const PAGE: &[(&str, &str)] = &embed!(
    "index.html",
    "icon.svg",
    "style.css",
    "main.js",
    "server.js",
    "metrics.js",
    "view.js",
    "traffic.js",
    "chart.js",
    "pager.js",
    "campaigns.js",
    "explain.js",
    "figures.css",
    "format.js",
    "health.js",
    "standing.js",
    "pause.js",
    "campaign.js",
    "days.js",
    "edit.js",
    "reports.js"
);

/// What the page tells a newcomer about this instance. Unlike the page's files, it needs the token.
#[derive(Serialize)]
pub struct About {
    version: &'static str,
    bid_url: String,
    /// The names of the bid keys.
    exchanges: Vec<String>,
    /// A command that plays an exchange against this instance, with words in capitals for its secrets.
    simulate: String,
}

impl About {
    pub fn new(options: &Options, listen: SocketAddr, private: SocketAddr) -> Self {
        let has_tls = options.is_given("tls-cert");
        let own_url = format!("{}://{listen}", if has_tls { "https" } else { "http" });
        let bid_url = format!("{}/bid", options.text("public-url").unwrap_or(&own_url).trim_end_matches('/'));
        let pairs = options.list("bid-key").into_iter().filter_map(|pair| pair.split_once('='));
        let exchanges = Vec::from_iter(pairs.map(|(name, _)| name.to_owned()));

        let address = if has_tls { own_url } else { listen.to_string() };
        let mut simulate = format!("bidloop simulate --listen {address} --private {private}");
        if !exchanges.is_empty() {
            simulate += " --bid-key NAME=KEY";
        }
        if options.is_given("private-token") {
            simulate += " --private-token TOKEN";
        }
        Self { version: env!("CARGO_PKG_VERSION"), bid_url, exchanges, simulate }
    }
}

/// `campaign_metrics` may block. It gets a thread of its own, since slow queries can hold all of the blocking pool.
pub fn routes(about: About, campaign_metrics: impl Fn() -> String + Send + 'static) -> io::Result<Router<Scrapes>> {
    let (scrapes, waiting): (Scrapes, _) = sync_channel(QUEUED_SCRAPES);
    spawn_thread("metrics", move || {
        while let Ok(first) = waiting.recv() {
            let together = Vec::from_iter([first].into_iter().chain(waiting.try_iter().take(QUEUED_SCRAPES)));
            let Ok(text) = catch_unwind(AssertUnwindSafe(&campaign_metrics)) else { continue };
            together.into_iter().for_each(|scrape| scrape.resolve(Ok(text.clone())));
        }
    })?;
    let about = serde_json::to_string(&about)?;
    let tell_about = move |_, _| std::future::ready(Response::new(200, "application/json", about.clone()));
    Ok(Router::new(scrapes)
        .get("/metrics", scrape)
        // An overloaded server is the one that most needs watching.
        .priority(Priority::Urgent)
        .get("/status/instance/about.json", tell_about)
        .get("/", |_, _| async { file("index.html") })
        .get(&format!("{FILES}{{name}}"), |_, request| async move { file(&request.param("name")) }))
}

/// Whether `path` can only be one of the page's files, which hold no data.
pub fn is_part_of_page(path: &str) -> bool {
    path == "/" || path.strip_prefix(FILES).is_some_and(|name| !name.contains('/'))
}

async fn scrape(scrapes: Scrapes, request: Request) -> Result<Response, Refusal> {
    let mut text = metrics::render();
    if request.query("campaigns").as_deref() != Some("no") {
        let (resolver, campaigns) = promise();
        scrapes.try_send(resolver).map_err(|_| Refusal::Overloaded)?;
        text += &campaigns.await?;
    }
    Ok(Response::new(200, "text/plain; version=0.0.4; charset=utf-8", text))
}

fn file(name: &str) -> Option<Response> {
    let contents = match name {
        "reasons.json" => Value::from_iter(Reason::ALL.iter().map(|why| (why.name(), why.meaning()))).to_string(),
        "rejections.json" => Value::from_iter(REJECTIONS).to_string(),
        "request.json" => include_str!("../starter/request.json").to_owned(),
        _ => PAGE.iter().find(|(embedded, _)| *embedded == name)?.1.to_owned(),
    };
    let content_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "application/json",
    };
    let response = Response::new(200, content_type, contents).header("content-security-policy", POLICY);
    Some(response.header("x-content-type-options", "nosniff").header("cache-control", "no-cache"))
}
