//! What a request costs, counted rather than timed. The allocator counts for the whole process, so these
//! tests run one at a time.

#[path = "../support/allocator.rs"]
mod allocator;
#[path = "../support/mod.rs"]
mod support;

mod allocations;
mod redis_client;
mod system_calls;

use std::sync::Mutex;

use support::{Redis, http};

/// Its `tmax` is long, so that a busy machine still bids.
const BID_REQUEST: &str = r#"{"id": "r", "tmax": 5000, "user": {"id": "user-1"}, "site": {"domain": "news.example"},
    "imp": [{"id": "1", "banner": {"w": 300, "h": 250}}]}"#;
/// Its segment makes each bid read the user.
const CAMPAIGNS: &str = r#"{"campaigns": [{"id": "a", "adomain": ["a.example"], "cpm": 1, "budget": {"total": 1000000},
    "target": {"segment": ["runners"]}, "creatives": [{"id": "a", "banner": {"w": 300, "h": 250}, "adm": "<b>A</b>"}]}]}"#;

static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

fn redis_with_a_runner() -> Redis {
    let redis = Redis::start();
    redis.cli(&["HSET", "bidloop:user:{user-1}", "segments", "runners"]);
    redis
}

fn repeat(client: &mut http::Client, times: usize, method: &str, target: &str, body: &str) {
    for _ in 0..times {
        assert_eq!(client.request(method, target, &[], body).unwrap().status, 200);
    }
}
