//! Notices, a large ledger, a large reload and start-up, on the real binary with a real Redis.
//!
//! `cargo bench --all-features --bench money -- 10000000` sets the ledger's rows, which are otherwise a million.

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bidloop::bidder::money::ledger::NOTICES;
use bidloop::store::{self, Rows, Store};
use bidloop::text::time::{DAY_MS, now_ms};
use serde_json::{Value, json};
use support::http::{self, Client};
use support::{Bidloop, Redis, wait_until};

const CONNECTIONS: usize = 256;
const BIDS: usize = 200 * CONNECTIONS;
const REQUEST: &str = r#"{"id":"auction-1","tmax":1000,"imp":[{"id":"1","banner":{"w":300,"h":250}}]}"#;
const LEDGER_DAYS: i64 = 10;
const WIN_NANOS: i64 = 2_000_000;

fn main() {
    let rows = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(1_000_000);
    notices();
    ledger(rows);
    reload();
}

fn campaigns(count: usize, budget: u32) -> String {
    let campaign = |number| {
        let creative = json!({"id": "ad", "banner": {"w": 300, "h": 250}, "adm": "<b>Ad</b>"});
        json!({"id": format!("c{number}"), "adomain": ["a.example"], "cpm": 2.5, "budget": {"total": budget}, "creatives": [creative]})
    };
    json!({"campaigns": Vec::from_iter((0..count).map(campaign))}).to_string()
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

fn spent_micros(server: &Bidloop) -> Option<i64> {
    let reply = http::post(server.private, "/campaigns/spend.json", r#"["c0"]"#);
    (reply.status == 200).then(|| reply.json()["spent_micros"].as_i64().unwrap())
}

/// Sends a request on every connection, reads every answer, and so on. Gives the bodies and the rate.
fn exchange(server: &Bidloop, requests: &[String], status: u16) -> (Vec<Vec<u8>>, f64) {
    let mut clients = Vec::from_iter((0..CONNECTIONS).map(|_| Client::connect(server.public).unwrap()));
    let mut replies = Vec::new();
    let ((), seconds) = timed(|| {
        for (number, request) in requests.iter().map(Some).chain([None; CONNECTIONS]).enumerate() {
            let client = &mut clients[number % CONNECTIONS];
            replies.extend((number >= CONNECTIONS).then(|| client.read_reply().unwrap()));
            request.into_iter().for_each(|request| client.send(request).unwrap());
        }
    });
    assert!(replies.iter().all(|reply| reply.status == status));
    (replies.into_iter().map(|reply| reply.body).collect(), requests.len() as f64 / seconds)
}

fn notices() {
    let redis = Redis::start();
    let server = Bidloop::start(&[("campaigns.json", &campaigns(1, 1_000_000))], &["--redis", &redis.url()]);
    let post = |path: &str, body: &str| {
        format!("POST {path} HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    };
    let (responses, bid_rate) = exchange(&server, &vec![post("/bid", REQUEST); 2 * BIDS], 200);
    let bids = Vec::from_iter(responses.iter().map(|body| serde_json::from_slice::<Value>(body).unwrap()));
    println!("{:<34}{:>12}{:>12}", format!("{CONNECTIONS} connections"), "a second", "of bids");
    println!("{:<34}{bid_rate:>12.0}{:>11.2}x", "bids", 1.0);
    let (won, lost) = bids.split_at(BIDS);
    for (name, bids, url) in
        [("wins", won, "nurl"), ("bills", won, "burl"), ("repeated bills", won, "burl"), ("losses", lost, "lurl")]
    {
        let notice = |response: &Value| {
            let url = response["seatbid"][0]["bid"][0][url].as_str().unwrap();
            let url = url.replace("${AUCTION_PRICE}", "2").replace("${AUCTION_LOSS}", "102");
            post(&url[url.rfind('/').unwrap()..], "")
        };
        let (_, rate) = exchange(&server, &Vec::from_iter(bids.iter().map(notice)), 204);
        println!("{:<34}{rate:>12.0}{:>11.2}x", format!("{name}, durable and applied"), rate / bid_rate);
    }
    wait_until("every win to be charged once", || spent_micros(&server) == Some(BIDS as i64 * WIN_NANOS / 1000));
}

/// A win and a bill for each bid, spread evenly over some days up to now and over 100 campaigns.
fn fill(folder: &Path, rows: i64) {
    let store = Store::open(folder, store::Config::default()).unwrap();
    let (writer, start_ms) = (store.attach(&NOTICES).unwrap(), now_ms() - LEDGER_DAYS * DAY_MS);
    for first in (0..rows / 2).step_by(5000) {
        let mut batch = Rows::new(&NOTICES);
        for number in first..(first + 5000).min(rows / 2) {
            let time = start_ms + LEDGER_DAYS * DAY_MS * number / (rows / 2);
            let (bid, campaign) = (format!("{:08x}{number:016x}0000", time / 1000 + 311), format!("c{}", number % 100));
            for kind in ["win", "bill"] {
                let texts = ["adx", &bid, &bid, &campaign, "ad", "", "USD", "2", ""].map(store::Value::from);
                let head =
                    [format!("{bid}-{kind}").into(), kind.into(), time.into(), time.into(), (time / DAY_MS).into()];
                batch
                    .push(&[&head[..], &texts, &[2_500_000, WIN_NANOS, 1, 0, 0].map(store::Value::from)].concat())
                    .unwrap();
            }
        }
        writer.write(batch).wait().unwrap();
    }
}

fn ledger(rows: i64) {
    let (redis, data) = (Redis::start(), tempfile::tempdir().unwrap());
    fill(data.path(), rows);
    let (folder, expected) = (data.path().to_str().unwrap(), (rows / 2 + 99) / 100 * WIN_NANOS / 1000);
    let rebuilt = |server: &Bidloop| wait_until("the rebuild", || spent_micros(server) == Some(expected));
    let (mut server, first_start) = timed(|| {
        let server = Bidloop::start(
            &[("campaigns.json", &campaigns(100, 1_000_000))],
            &["--redis", &redis.url(), "--data", folder],
        );
        rebuilt(&server);
        server
    });
    let reader = store::Reader::open(data.path(), None, &[]).unwrap();
    wait_until("the fold", || reader.journal("SELECT 1 FROM totals", &[], |_| Err(store::Error::Closed)).is_err());

    let (report, report_time) = timed(|| server.call("campaigns/report", json!([])));
    assert_eq!(report["total"]["wins"], rows / 2);
    let ((), rebuild) = timed(|| {
        redis.cli(&["FLUSHALL"]);
        rebuilt(&server);
    });
    let ((), restart) = timed(|| {
        server.restart();
        rebuilt(&server);
    });
    let mut export = support::bidloop(data.path());
    let (status, export) =
        timed(|| export.args(["export", "--data", folder]).stdout(Stdio::null()).stderr(Stdio::null()).status());
    assert!(status.unwrap().success());

    println!("\n{:<34}{:>12}{:>12}", format!("{rows} notices over {LEDGER_DAYS} days"), "seconds", "of export");
    for (name, seconds) in [
        ("export", export),
        ("first start, nothing folded", first_start),
        ("report", report_time),
        ("rebuild of an emptied Redis", rebuild),
        ("start after kill -9", restart),
    ] {
        println!("{name:<34}{seconds:>12.3}{:>11.2}x", seconds / export);
    }
}

fn reload() {
    let start = |file: &str| timed(|| Bidloop::start(&[("campaigns.json", file)], &[]));
    let (small, large) = (start(&campaigns(10, 1000)).1, campaigns(100_000, 1_000_000));
    let (server, large_start) = start(&large);
    let under_load = |work: &dyn Fn()| {
        let is_done = AtomicBool::new(false);
        let bid_until_done = || {
            let (mut client, mut longest) = (Client::connect(server.public).unwrap(), 0.0f64);
            while !is_done.load(Relaxed) {
                let (reply, seconds) = timed(|| client.post("/bid", REQUEST).unwrap());
                assert_eq!(reply.status, 200);
                longest = longest.max(seconds);
            }
            longest
        };
        std::thread::scope(|scope| {
            let bidders = [(); 4].map(|()| scope.spawn(bid_until_done));
            let ((), seconds) = timed(work);
            std::thread::sleep(Duration::from_secs(1));
            is_done.store(true, Relaxed);
            (seconds, bidders.map(|bidder| bidder.join().unwrap()).into_iter().fold(0.0, f64::max))
        })
    };
    println!("\n{:<34}{:>12}{:>16}", "100,000 campaigns", "seconds", "slowest bid, ms");
    println!("{:<34}{small:>12.3}\n{:<34}{large_start:>12.3}", "start-up with only 10", "start-up");
    let row =
        |name: &str, (seconds, longest): (f64, f64)| println!("{name:<34}{seconds:>12.3}{:>16.1}", longest * 1000.0);
    let reload = || drop(server.call("campaigns/reload", json!([])));
    row("a page of the list", under_load(&|| drop(server.call("campaigns/list", json!([{"offset": 99_900}])))));
    row("a scrape of /metrics", under_load(&|| drop(http::get(server.private, "/metrics"))));
    row("reload", under_load(&reload));
    std::fs::write(server.folder.path().join("campaigns.json"), campaigns(100_000, 900_000)).unwrap();
    row("reload with every budget lowered", under_load(&reload));
}
