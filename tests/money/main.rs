//! The bidder as a service, and its promises about money.

mod agency;
mod audiences;
mod bidding;
mod budgets;
mod caps;
mod clicks;
mod edits;
mod exchange;
mod faults;
mod fleet;
mod notices;
mod operating;
mod outages;
mod overload;
mod pacing;
mod profiles;
mod reports;
#[path = "../support/mod.rs"]
mod support;
mod sync;
mod upgrade;
mod users;
mod why;

use serde_json::{Value, json};
use support::postgres::Postgres;
use support::{Bidloop, Redis, http};

const SECRET: &str = "--secret=a secret for tests only";

/// A campaign for 300x250 banners, with a large budget. Its keys are replaced by those of `changes`.
fn campaign(id: &str, cpm: f64, changes: Value) -> Value {
    let creative = json!({"id": format!("{id}-ad"), "banner": {"w": 300, "h": 250}, "adm": "<b>Ad</b>"});
    let plain =
        json!({"id": id, "adomain": ["a.example"], "cpm": cpm, "budget": {"total": 1000}, "creatives": [creative]});
    merged(plain, changes)
}

/// A request for one such banner, which waits long enough for any machine.
fn request(changes: Value) -> Value {
    merged(json!({"id": "auction-1", "tmax": 10_000, "imp": [{"id": "1", "banner": {"w": 300, "h": 250}}]}), changes)
}

fn merged(mut object: Value, changes: Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

fn file(campaigns: &[Value]) -> String {
    file_with(json!({}), campaigns)
}

/// A file in which every exchange has this profile.
fn file_with(profile: Value, campaigns: &[Value]) -> String {
    json!({"rates": {"EUR": 1.25}, "exchanges": {"default": profile}, "campaigns": campaigns}).to_string()
}

/// The campaign `c`, whose budget buys this many bids.
fn budget_for(bids: u32) -> Value {
    campaign("c", 2.5, json!({"budget": {"total": f64::from(bids) * 25.0 / 10_000.0}}))
}

fn serve(campaigns: &[Value], flags: &[&str]) -> Bidloop {
    serve_file(&file(campaigns), flags)
}

fn serve_file(file: &str, flags: &[&str]) -> Bidloop {
    let server = Bidloop::start(&[("campaigns.json", file)], flags);
    server.wait_until_ready();
    server
}

/// What several instances share.
struct Shared {
    redis: Redis,
    postgres: Postgres,
}

impl Shared {
    fn start() -> Self {
        Self { redis: Redis::start(), postgres: Postgres::start() }
    }

    fn serve(&self, campaigns: &[Value], flags: &[&str]) -> Bidloop {
        serve(campaigns, &[&["--redis", &self.redis.url(), "--database", &self.postgres.url(), SECRET], flags].concat())
    }
}

/// The output of a `serve` that must not start on the data folder of `server`, which has stopped.
fn refusal_on(server: &Bidloop, flags: &[&str]) -> String {
    let data = format!("--data={}", server.folder.path().join("bidloop-data").display());
    support::refusal_to_serve(&[], &[&[&*data], flags].concat())
}

/// What the tests do to a server.
trait Trading {
    fn bids(&self, request: &Value) -> Vec<Value>;
    /// The first bid on a request with `changes`.
    fn bid(&self, changes: Value) -> Option<Value>;
    /// The campaign of that bid, or nothing.
    fn winner(&self, changes: Value) -> String;
    /// Calls `nurl`, `burl` or `lurl`, and gives the status.
    fn notify(&self, bid: &Value, url: &str, price: &str) -> u16;
    /// A figure from `campaigns/spend`.
    fn figure(&self, campaign: &str, name: &str) -> i64;
    fn metric(&self, series: &str) -> f64;
    fn rewrite(&self, campaigns: &[Value]);
    /// Bids until a request is refused.
    fn all_bids(&self) -> Vec<Value> {
        std::iter::from_fn(|| self.bid(json!({}))).collect()
    }
    fn no_bids(&self, reason: &str) -> f64 {
        self.metric(&format!(r#"bidloop_no_bids_total{{reason="{reason}"}}"#))
    }
    /// Waits until `/readyz` fails with this in its text.
    fn wait_until_unready(&self, cause: &str);
    fn stop(&mut self);
}

impl Trading for Bidloop {
    fn bids(&self, request: &Value) -> Vec<Value> {
        let reply = http::post(self.public, "/bid", request.to_string());
        if reply.status == 204 { Vec::new() } else { reply.json()["seatbid"][0]["bid"].as_array().unwrap().clone() }
    }

    fn bid(&self, changes: Value) -> Option<Value> {
        self.bids(&request(changes)).into_iter().next()
    }

    fn winner(&self, changes: Value) -> String {
        self.bid(changes).map_or(String::new(), |bid| bid["cid"].as_str().unwrap().into())
    }

    fn notify(&self, bid: &Value, url: &str, price: &str) -> u16 {
        http::get(self.public, &exchange::notice_path(&bid[url], price)).status
    }

    fn figure(&self, campaign: &str, name: &str) -> i64 {
        let read = || Some(http::post(self.private, "/campaigns/spend.json", json!([campaign]).to_string()));
        support::wait_for("spend to be known", || read().filter(|reply| reply.status != 503)).json()[name]
            .as_i64()
            .unwrap()
    }

    fn metric(&self, series: &str) -> f64 {
        let text = http::get(self.private, "/metrics").text();
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()).unwrap_or(f64::NAN)
    }

    fn wait_until_unready(&self, cause: &str) {
        support::wait_until(cause, || {
            let reply = http::get(self.public, "/readyz");
            reply.status == 503 && reply.text().contains(cause)
        });
    }

    fn stop(&mut self) {
        self.process.signal("TERM");
        assert!(self.process.wait().success());
    }

    fn rewrite(&self, campaigns: &[Value]) {
        std::fs::write(self.folder.path().join("campaigns.json"), file(campaigns)).unwrap();
    }
}
