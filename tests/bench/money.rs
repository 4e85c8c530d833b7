//! Notices, rounds, several instances and edits among many campaigns, on the real binary with SQLite and with PostgreSQL.

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::http::{self, Client};
use support::postgres::Postgres;
use support::{Bidloop, Redis};

const CONNECTIONS: usize = 256;
/// An unoptimised build only checks that the benchmark runs.
const SCALE: usize = if cfg!(debug_assertions) { 1 } else { 20 };
const BIDS: usize = 10 * SCALE * CONNECTIONS;
const BUSY_CAMPAIGNS: usize = 500 * SCALE;
const LARGE_FILE: usize = 5000 * SCALE;
const SITES: usize = 1000;
const INSTANCES: usize = 8;
const STARTER_REQUEST: &str = include_str!("../../src/app/starter/request.json");
const WAITS: &str = "bidloop_lease_waits_total";
const ROUNDS: &str = "bidloop_ledger_round_seconds";

/// Arguments choose among the parts. `RELEASED_BIDLOOP` can name an earlier binary, whose notices are then timed too.
fn main() {
    let chosen = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    let is_chosen = |part: &str| chosen.is_empty() || chosen.iter().any(|it| it == part);
    let program = Path::new(env!("CARGO_BIN_EXE_bidloop"));
    let released = std::env::var_os("RELEASED_BIDLOOP").filter(|_| is_chosen("notices"));
    for (database, on_postgres) in [("SQLite", false), ("PostgreSQL", true)] {
        if let Some(released) = &released {
            println!("\nThe earlier release with {database}");
            notices(&Fleet::start(Path::new(released), on_postgres, 1, 1).servers[0]);
        }
        println!("\nThe ledger in {database}");
        if is_chosen("notices") {
            notices(&Fleet::start(program, on_postgres, 1, 1).servers[0]);
        }
        if is_chosen("rounds") {
            busy_campaigns(&Fleet::start(program, on_postgres, 1, BUSY_CAMPAIGNS).servers[0]);
        }
        if is_chosen("edits") {
            edits(&Fleet::start(program, on_postgres, 1, LARGE_FILE));
        }
    }
    if is_chosen("instances") {
        many_instances(&Fleet::start(program, true, INSTANCES, 1).servers);
    }
}

struct Fleet {
    servers: Vec<Bidloop>,
    start_seconds: f64,
    _redis: Redis,
    _postgres: Option<Postgres>,
}

impl Fleet {
    fn start(program: &Path, on_postgres: bool, instances: usize, count: usize) -> Self {
        let redis = Redis::start();
        let postgres = on_postgres.then(|| Postgres::start_with(&[]));
        let mut flags = vec![format!("--redis={}", redis.url()), "--secret=one secret for all instances".into()];
        flags.extend(postgres.as_ref().map(|postgres| format!("--database={}", postgres.url())));
        let flags = Vec::from_iter(flags.iter().map(String::as_str));
        let file = campaigns(count, 1_000_000);
        let start = |_| Bidloop::start_program(program, &[("campaigns.json", &file)], &flags);
        let (servers, start_seconds) = timed(|| Vec::from_iter((0..instances).map(start)));
        servers.iter().for_each(Bidloop::wait_until_ready);
        Self { servers, start_seconds, _redis: redis, _postgres: postgres }
    }
}

/// Each bids on a site of its own.
fn campaigns(count: usize, budget: u32) -> String {
    let campaign = |number| {
        let creative = json!({"id": "ad", "banner": {"w": 300, "h": 250}, "adm": "<b>Ad</b>"});
        json!({
            "id": format!("c{number}"), "adomain": ["a.example"], "cpm": 2.5, "budget": {"total": budget},
            "target": {"domain": [format!("s{number}.example")]}, "creatives": [creative],
        })
    };
    json!({"campaigns": Vec::from_iter((0..count).map(campaign))}).to_string()
}

fn request(site: usize) -> String {
    request_from(&format!("s{site}.example"))
}

fn request_from(domain: &str) -> String {
    let imp = json!({"id": "1", "banner": {"w": 300, "h": 250}});
    json!({"id": "auction-1", "tmax": 10_000, "imp": [imp], "site": {"domain": domain}}).to_string()
}

fn post(path: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn notice(response: &[u8], url: &str) -> String {
    let response: Value = serde_json::from_slice(response).unwrap();
    let url = response["seatbid"][0]["bid"][0][url].as_str().unwrap();
    let url = url.replace("${AUCTION_PRICE}", "2").replace("${AUCTION_LOSS}", "102");
    post(&url[url.rfind('/').unwrap()..], "")
}

fn metric(server: &Bidloop, series: &str) -> f64 {
    let text = http::get(server.private, "/metrics").text();
    text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()).unwrap()
}

/// Of all its threads.
fn cpu_seconds(server: &Bidloop) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.process.id())).unwrap().flatten();
    let times = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
    times.map(|times| times.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

/// Sends a request on every connection, reads every answer, and so on. Gives the bodies and the rate.
fn exchange(server: &Bidloop, requests: &[String], status: u16) -> (Vec<Vec<u8>>, f64) {
    let connections = CONNECTIONS.min(requests.len());
    let mut clients = Vec::from_iter((0..connections).map(|_| Client::connect(server.public).unwrap()));
    let mut replies = Vec::new();
    let ((), seconds) = timed(|| {
        for (number, request) in requests.iter().map(Some).chain(vec![None; connections]).enumerate() {
            let client = &mut clients[number % connections];
            replies.extend((number >= connections).then(|| client.read_reply().unwrap()));
            request.into_iter().for_each(|request| client.send(request).unwrap());
        }
    });
    assert!(replies.iter().all(|reply| reply.status == status));
    (replies.into_iter().map(|reply| reply.body).collect(), requests.len() as f64 / seconds)
}

fn notices(server: &Bidloop) {
    println!("{:<34}{:>12}{:>14}", format!("{CONNECTIONS} connections"), "a second", "CPU each, µs");
    let row = |name: &str, requests: &[String], status| {
        let cpu = cpu_seconds(server);
        let (bodies, rate) = exchange(server, requests, status);
        println!("{name:<34}{rate:>12.0}{:>14.1}", (cpu_seconds(server) - cpu) * 1e6 / requests.len() as f64);
        bodies
    };
    let responses = row("bids", &vec![post("/bid", &request(0)); 2 * BIDS], 200);
    row("no-bids, the smallest request", &vec![post("/bid", &request(1)); BIDS], 204);
    row("no-bids, the starter request", &vec![post("/bid", STARTER_REQUEST); BIDS], 204);
    let (won, lost) = responses.split_at(BIDS);
    for (name, bids, url) in
        [("losses", lost, "lurl"), ("wins", won, "nurl"), ("bills", won, "burl"), ("repeated bills", won, "burl")]
    {
        row(name, &Vec::from_iter(bids.iter().map(|response| notice(response, url))), 204);
    }
    // Reports tell sites apart, so these notices share no entry.
    let from_many_sites =
        (0..BIDS).map(|number| post("/bid", &request_from(&format!("n{}.s0.example", number % SITES))));
    let (responses, _) = exchange(server, &Vec::from_iter(from_many_sites), 200);
    for (name, url) in [("wins", "nurl"), ("bills", "burl")] {
        row(&format!("{name}, {SITES} sites"), &Vec::from_iter(responses.iter().map(|it| notice(it, url))), 204);
    }
    assert_eq!(server.call("campaigns/spend", json!(["c0"]))["spent_micros"], 2 * BIDS * 2000);
}

/// Every campaign bids twice a second or as fast as the machine allows, and one bid in fifty wins.
fn busy_campaigns(server: &Bidloop) {
    let (_, first) = timed(|| assert_eq!(http::post(server.public, "/bid", request(0)).status, 200));
    println!("{:<34}{:>9.1} ms, after {} round", "a campaign's first bid", first * 1e3, metric(server, WAITS));
    let requests = Vec::from_iter((0..BUSY_CAMPAIGNS).map(|site| post("/bid", &request(site))));
    let trade = |seconds| {
        let began = Instant::now();
        for turn in (1..).take_while(|_| began.elapsed() < Duration::from_secs(seconds)) {
            let (responses, _) = exchange(server, &requests, 200);
            let wins = responses.iter().skip(turn % 50).step_by(50).map(|response| notice(response, "nurl"));
            exchange(server, &Vec::from_iter(wins), 204);
            std::thread::sleep((Duration::from_millis(500) * turn as u32).saturating_sub(began.elapsed()));
        }
        (metric(server, &format!("{ROUNDS}_sum")), round_counts(server))
    };
    let (sum_before, counts_before) = trade(SCALE as u64 / 4 + 1);
    // Long enough for every lease to be renewed.
    let (sum, counts) = trade(SCALE as u64 * 3 / 2);
    let counts = Vec::from_iter(counts.iter().zip(counts_before).map(|(now, before)| (now.0, now.1 - before.1)));
    let (_, rounds) = counts[counts.len() - 1];
    let mean_ms = (sum - sum_before) / rounds * 1e3;
    println!("{:<34}{mean_ms:>9.1} ms on average", format!("a round, {BUSY_CAMPAIGNS} busy campaigns"));
    for (seconds, count) in counts.into_iter().filter(|(seconds, _)| (0.008..0.1).contains(seconds)) {
        println!("{:<34}{:>9.1} %", format!("rounds within {:.1} ms", seconds * 1e3), count / rounds * 100.0);
    }
}

/// Each bound of the histogram, in seconds, with how many rounds were within it.
fn round_counts(server: &Bidloop) -> Vec<(f64, f64)> {
    let text = http::get(server.private, "/metrics").text();
    let bucket = |line: &str| {
        let (bound, count) = line.strip_prefix(ROUNDS)?.strip_prefix("_bucket{le=\"")?.split_once("\"} ")?;
        Some((bound.parse().unwrap(), count.parse().unwrap()))
    };
    text.lines().filter_map(bucket).collect()
}

/// All bid for one campaign at a steady rate, and one bid in ten wins.
fn many_instances(servers: &[Bidloop]) {
    let trade = |server: &Bidloop, bids: usize| {
        let mut client = Client::connect(server.public).unwrap();
        for number in 0..bids {
            let reply = client.post("/bid", request(0)).unwrap();
            if number % 10 == 0 {
                client.send(notice(&reply.body, "nurl")).unwrap();
                assert_eq!(client.read_reply().unwrap().status, 204);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    };
    let waits_after = |bids| {
        std::thread::scope(|scope| servers.iter().for_each(|server| drop(scope.spawn(move || trade(server, bids)))));
        servers.iter().map(|server| metric(server, WAITS)).sum::<f64>()
    };
    let warm = waits_after(100);
    let bids = 300 * SCALE;
    println!(
        "\n{INSTANCES} instances on one PostgreSQL: {} of {} bids waited",
        waits_after(bids) - warm,
        bids * INSTANCES
    );
}

fn edits(fleet: &Fleet) {
    let server = &fleet.servers[0];
    let under_load = |work: &dyn Fn()| {
        let is_done = AtomicBool::new(false);
        let bid_until_done = || {
            let (mut client, mut longest) = (Client::connect(server.public).unwrap(), 0.0f64);
            while !is_done.load(Relaxed) {
                let (reply, seconds) = timed(|| client.post("/bid", request(0)).unwrap());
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
    println!("{:<34}{:>12}{:>16}", format!("{LARGE_FILE} campaigns"), "seconds", "slowest bid, ms");
    println!("{:<34}{:>12.3}", "start-up", fleet.start_seconds);
    let row =
        |name: &str, (seconds, longest): (f64, f64)| println!("{name:<34}{seconds:>12.3}{:>16.1}", longest * 1000.0);
    let reload = || drop(server.call("campaigns/reload", json!([])));
    row(
        "a page of the list",
        under_load(&|| drop(server.call("campaigns/list", json!([{"offset": LARGE_FILE - 100}])))),
    );
    row("a scrape of /metrics", under_load(&|| drop(http::get(server.private, "/metrics"))));
    row("an edit of one", under_load(&|| drop(server.call("campaigns/update", json!(["c1", {"cpm": 3}])))));
    row("reload", under_load(&reload));
    std::fs::write(server.folder.path().join("campaigns.json"), campaigns(LARGE_FILE, 900_000)).unwrap();
    row("reload with every budget lowered", under_load(&reload));
}
