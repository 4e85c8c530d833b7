//! Loading an audience while bids go on, and what many segments and many caps cost a bid, on the real binary.

#[path = "../support/mod.rs"]
mod support;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::http::Client;
use support::{Bidloop, bidloop};

/// An unoptimised build only checks that the benchmark runs.
const SCALE: usize = if cfg!(debug_assertions) { 1 } else { 100 };
const IDS: usize = 10_000 * SCALE;

fn main() {
    audience();
    many_segments();
    many_caps();
}

fn campaign(id: &str, cpm: f64, key: &str, value: Value) -> Value {
    let creative = json!({"id": "ad", "banner": {"w": 300, "h": 250}, "adm": "<b>Ad</b>"});
    json!({
        "id": id, "adomain": ["a.example"], "cpm": cpm, "budget": {"total": 1_000_000}, key: value,
        "creatives": [creative],
    })
}

/// With the private Redis, which writes an append-only file.
fn serve(campaigns: &[Value]) -> Bidloop {
    let server = Bidloop::start(&[("campaigns.json", &json!({"campaigns": campaigns}).to_string())], &[]);
    server.wait_until_ready();
    server
}

fn serve_runners() -> Bidloop {
    serve(&[campaign("runners", 2.0, "target", json!({"segment": ["run"]}))])
}

/// Sends one request with a `tmax` of 120 ms, and gives the time that it took and its number of bids.
fn bid(client: &mut Client, user: &str, slots: usize) -> (Duration, usize) {
    let imps = Vec::from_iter((0..slots).map(|slot| json!({"id": slot.to_string(), "banner": {"w": 300, "h": 250}})));
    let request = json!({"id": "r", "tmax": 120, "imp": imps, "user": {"id": user}}).to_string();
    let start = Instant::now();
    let reply = client.post("/bid", request).unwrap();
    (start.elapsed(), reply.text().matches("\"impid\"").count())
}

fn describe(mut answers: Vec<(Duration, usize)>) -> String {
    answers.sort_unstable();
    let at = |percent: usize| answers[(answers.len() - 1) * percent / 100].0;
    let bids: usize = answers.iter().map(|(_, bids)| bids).sum();
    format!(
        "{} requests, {bids} bids; median {:.2?}, 99% {:.2?}, longest {:.2?}",
        answers.len(),
        at(50),
        at(99),
        at(100)
    )
}

fn audience() {
    let server = serve_runners();
    let ids: String = (0..IDS).map(|number| format!("{number:08x}-1111-4222-8333-444455556666\n")).collect();
    std::fs::write(server.folder.path().join("ids.csv"), ids).unwrap();
    server.call("users/put", json!(["ann", ["run"]]));
    for words in [&["add", "run"][..], &["add", "swim", "--days=30"], &["remove", "run"]] {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let bidder = scope.spawn(|| bid_until(&server, &is_done));
            let mut command = bidloop(server.folder.path());
            command.arg("audience").args(words).arg("ids.csv").arg(format!("--rpc={}", server.rpc));
            let start = Instant::now();
            let output = command.output().unwrap();
            let took = start.elapsed();
            is_done.store(true, Relaxed);
            assert!(output.status.success(), "{output:?}");
            println!("audience {}, {IDS} ids: {took:.1?}", words.join(" "));
            println!("    meanwhile {}", describe(bidder.join().unwrap()));
        });
    }
}

fn bid_until(server: &Bidloop, is_done: &AtomicBool) -> Vec<(Duration, usize)> {
    let mut client = Client::connect(server.public).unwrap();
    let mut answers = vec![bid(&mut client, "ann", 1)];
    while !is_done.load(Relaxed) {
        std::thread::sleep(Duration::from_millis(2));
        answers.push(bid(&mut client, "ann", 1));
    }
    answers
}

fn many_segments() {
    let server = serve_runners();
    let mut client = Client::connect(server.public).unwrap();
    for count in [1, 1000, 5000] {
        let others = (1..count).map(|number| format!("segment-{number}"));
        server.call("users/put", json!(["ann", Vec::from_iter(others.chain(["run".into()]))]));
        let answers = (0..20 * SCALE).map(|_| bid(&mut client, "ann", 1));
        println!("a user in {count} segments: {}", describe(answers.collect()));
    }
}

/// Each user's first four requests take up all the caps, and the fifth finds them all reached.
fn many_caps() {
    let capped = |number| campaign(&format!("c{number}"), 2.0, "cap", json!({"impressions": 1, "seconds": 3600}));
    let server = serve(&Vec::from_iter((0..1000).map(capped)));
    let mut client = Client::connect(server.public).unwrap();
    let answers = (0..5 * SCALE).map(|number| bid(&mut client, &format!("user-{}", number / 5), 256));
    println!("1,000 capped campaigns and 256 impressions: {}", describe(answers.collect()));
}
