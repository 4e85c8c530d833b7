//! What a request costs, counted rather than timed. The allocator counts for the whole process, so these
//! tests run one at a time.

#[path = "../support/allocator.rs"]
mod allocator;
mod router;
#[path = "../support/mod.rs"]
mod support;

mod redis_client;

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::{Bidder, Config};
use bidloop::engine::Server;
use bidloop::http::{Request, Router};
use bidloop::redis;
use bidloop::store::{self, Store};
use bidloop::sys::lock;
use support::{Process, Redis, bidloop, free_port, http, wait_until};
use tempfile::TempDir;

const REQUESTS: usize = 2000;
const REQUEST: &str = include_str!("../../src/app/starter/request.json");
/// Its segment makes each bid read the user.
const CAMPAIGNS: &str = r#"{"campaigns": [{"id": "a", "adomain": ["a.example"], "cpm": 1, "budget": {"total": 1000000},
    "target": {"segment": ["runners"]}, "creatives": [{"id": "a", "banner": {"w": 300, "h": 250}, "adm": "<b>A</b>"}]}]}"#;

static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

fn redis_with_a_runner() -> Redis {
    let redis = Redis::start();
    redis.cli(&["HSET", "bidloop:user:{user-1}", "segments", "runners"]);
    redis
}

fn repeat(client: &mut http::Client, method: &str, target: &str, body: &str) {
    (0..REQUESTS).for_each(|_| assert_eq!(client.request(method, target, &[], body).unwrap().status, 200));
}

#[test]
fn a_request_allocates_a_few_times_on_all_threads_together() {
    let _alone = lock(&ONE_AT_A_TIME);
    let (redis, data) = (redis_with_a_runner(), TempDir::new().unwrap());
    redis.cli(&["SET", "key", "value"]);
    let (client, store) =
        (redis::Client::connect(&redis.url()).unwrap(), Store::open(data.path(), store::Config::default()).unwrap());
    let (book, config) = (
        Book::parse(CAMPAIGNS.as_bytes()).unwrap(),
        Config::new("http://localhost", b"a secret that is long enough").unwrap(),
    );
    let bidder = Bidder::start(book, config, &client, &store).unwrap();
    wait_until("budgets", || bidder.obstacle().is_none());
    let get = |redis: redis::Client, request: Request| async move { redis.get(request.param("key")).await };
    let mut server = Server::default();
    let address =
        server.listen("127.0.0.1:0", Router::new(client.clone()).get("/kv/{key}", get).merge(bidder.routes())).unwrap();
    let _running = server.start().unwrap();

    let mut connection = http::Client::connect(address).unwrap();
    let mut allocations_for = |method, target, body| {
        repeat(&mut connection, method, target, body);
        let before = allocator::TOTAL.load(Relaxed);
        let ((), clients_own) = allocator::measure(|| repeat(&mut connection, method, target, body));
        (allocator::TOTAL.load(Relaxed) - before - clients_own.allocations) / REQUESTS
    };
    let (get, bid) = (allocations_for("GET", "/kv/key", ""), allocations_for("POST", "/bid", REQUEST));
    assert!(get <= 6 && bid <= 11, "{get} for a GET from Redis, {bid} for a bid");
}

/// How often `serve` makes each of these system calls, per [`REQUESTS`], while `load` has its two HTTP addresses.
fn system_calls<const N: usize>(names: [&str; N], load: impl FnOnce(SocketAddr, SocketAddr)) -> [usize; N] {
    let _alone = lock(&ONE_AT_A_TIME);
    let (redis, folder) = (redis_with_a_runner(), TempDir::new().unwrap());
    std::fs::write(folder.path().join("campaigns.json"), CAMPAIGNS).unwrap();
    let [public, private] = [(); 2].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
    let mut traced = Command::new("strace");
    // With -D the server is the child, and takes the signal.
    traced.current_dir(folder.path()).args(["-D", "-f", "-c", "--seccomp-bpf", "-e", &names.join(",")]);
    traced.arg(bidloop(folder.path()).get_program()).args(["serve", "--rpc=127.0.0.1:0"]);
    traced.args([format!("--listen={public}"), format!("--private={private}"), format!("--redis={}", redis.url())]);
    let server = Process::start(traced);
    wait_until("it to serve", || server.log().contains("Try: curl") && http::get(public, "/readyz").status == 200);

    load(public, private);
    server.signal("TERM");
    wait_until("the count", || server.log().contains(" total"));
    names.map(|name| {
        let log = server.log();
        let line = log.lines().find(|line| line.ends_with(name)).unwrap();
        line.split_whitespace().nth(3).unwrap().parse::<usize>().unwrap() / REQUESTS
    })
}

#[test]
fn a_bid_reads_and_writes_each_socket_once() {
    let bid = |public, _| repeat(&mut http::Client::connect(public).unwrap(), "POST", "/bid", REQUEST);
    // The client's socket and Redis's. With one request at a time, nothing is shared.
    assert_eq!(system_calls(["recvfrom", "sendto", "epoll_ctl"], bid), [2, 2, 0]);
}

#[test]
fn a_lone_row_is_synced_once() {
    let row = r#"[{"unit": "u", "field": "f", "value": 1}]"#;
    let write = |_, private| repeat(&mut http::Client::connect(private).unwrap(), "POST", "/log/write.json", row);
    assert_eq!(system_calls(["fsync"], write), [1]);
}

#[test]
fn pipelined_requests_share_writes() {
    let pipeline = |public, _| {
        let mut client = http::Client::connect(public).unwrap();
        client.send("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n".repeat(REQUESTS)).unwrap();
        (0..REQUESTS).for_each(|_| assert_eq!(client.read_reply().unwrap().status, 200));
    };
    assert_eq!(system_calls(["sendto"], pipeline), [0], "there were fewer writes than requests");
}
