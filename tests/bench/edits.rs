//! How long an edit takes to reach the bids of every instance, on the real binary with PostgreSQL.

#[path = "../support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use serde_json::json;
use support::postgres::Postgres;
use support::{Bidloop, Redis, http, wait_until};

const INSTANCES: usize = 2;
const EDITS: u32 = 20;
const LISTED_SITES: usize = 5000;
/// The pause before an edit is random and at most this long, so that edits meet every moment between two rounds.
const MAX_PAUSE_MS: u64 = 500;

fn main() {
    println!("From the start of campaigns/update until {INSTANCES} instances bid the new price, over {EDITS} edits");
    for campaigns in [10, 1000, 10_000] {
        let mut times = time_edits(campaigns);
        times.sort_unstable();
        println!(
            "{campaigns:>6} campaigns: median {:.0?}, longest {:.0?}",
            times[times.len() / 2],
            times[times.len() - 1]
        );
    }
}

fn time_edits(campaigns: usize) -> Vec<Duration> {
    let redis = Redis::start();
    let postgres = Postgres::start_with(&[]);
    let flags = ["--redis", &redis.url(), "--database", &postgres.url(), "--secret=one secret for all instances"];
    let file = campaign_file(campaigns);
    let sites = String::from_iter((0..LISTED_SITES).map(|number| format!("site{number}.example\n")));
    let servers = [(); INSTANCES].map(|()| Bidloop::start(&[("campaigns.json", &file), ("allow.csv", &sites)], &flags));
    let wait_for_price = |cpm: u32| {
        for server in &servers {
            wait_until("the price to be bid", || bids_price(server, cpm));
        }
    };
    wait_for_price(1);

    let mut random = fastrand::Rng::with_seed(1);
    let mut times = Vec::new();
    for cpm in 2..2 + EDITS {
        std::thread::sleep(Duration::from_millis(random.u64(..MAX_PAUSE_MS)));
        let start = Instant::now();
        servers[0].call("campaigns/update", json!(["c0", {"cpm": cpm}]));
        wait_for_price(cpm);
        times.push(start.elapsed());
    }
    times
}

/// Each campaign buys the placement that is named after it, on the sites of one shared list.
fn campaign_file(campaigns: usize) -> String {
    let campaign = |number| {
        let id = format!("c{number}");
        json!({
            "id": id, "adomain": ["a.example"], "cpm": 1, "budget": {"total": 1_000_000},
            "target": {"placement": [id], "site": {"file": "allow.csv"}},
            "creatives": [{"id": "ad", "banner": {"w": 300, "h": 250}, "adm": "<b>Ad</b>"}],
        })
    };
    json!({"campaigns": Vec::from_iter((0..campaigns).map(campaign))}).to_string()
}

fn bids_price(server: &Bidloop, cpm: u32) -> bool {
    let imp = json!({"id": "1", "tagid": "c0", "banner": {"w": 300, "h": 250}});
    let request = json!({"id": "1", "tmax": 120, "imp": [imp], "site": {"domain": "site0.example"}});
    let reply = http::post(server.public, "/bid", request.to_string());
    reply.status == 200 && reply.json()["seatbid"][0]["bid"][0]["price"] == cpm
}
