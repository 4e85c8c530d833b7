//! Allocations, on all of a server's threads together.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::{Bidder, Config};
use bidloop::engine::Server;
use bidloop::http::{BodyBuffer, Request, Response, Router};
use bidloop::redis;
use bidloop::store::{self, Store};
use tempfile::TempDir;

use crate::support::{http, wait_until};
use crate::{BID_REQUEST, CAMPAIGNS, ONE_AT_A_TIME, allocator, redis_with_a_runner, repeat};

const WARM_UP: usize = 500;
const ROUNDS: usize = 20;
const REQUESTS: usize = 50;

/// What the server allocates for [`REQUESTS`] requests. Work in the background can only add to a round's count,
/// so the least of several is the requests' own.
fn allocations(address: SocketAddr, method: &str, target: &str, body: &str) -> usize {
    let mut client = http::Client::connect(address).unwrap();
    repeat(&mut client, WARM_UP, method, target, body);
    let round = |_| {
        let before = allocator::TOTAL.load(Relaxed);
        let ((), clients_own) = allocator::measure(|| repeat(&mut client, REQUESTS, method, target, body));
        allocator::TOTAL.load(Relaxed) - before - clients_own.allocations
    };
    (0..ROUNDS).map(round).min().unwrap()
}

#[test]
fn a_warm_server_allocates_only_what_its_handler_does() {
    let _alone = ONE_AT_A_TIME.lock();
    let echo = |(), request: Request| async move {
        let mut body = BodyBuffer::new();
        body.as_vec().extend_from_slice(request.body());
        Response::from_buffer(200, "text/plain", body)
    };
    let routes = Router::new(()).post("/echo", echo).get("/string", |(), _| async { String::from("one") });
    let mut server = Server::default();
    let address = server.listen("127.0.0.1:0", routes).unwrap();
    let running = server.start().unwrap();
    let counts = [
        allocations(address, "POST", "/echo", "short"),
        allocations(address, "POST", "/echo", &"x".repeat(1500)),
        allocations(address, "GET", "/string", ""),
    ];
    running.shutdown();
    assert_eq!(counts, [0, 0, REQUESTS]);
}

#[test]
fn a_read_from_redis_and_a_bid_allocate_nothing() {
    let _alone = ONE_AT_A_TIME.lock();
    let redis = redis_with_a_runner();
    redis.cli(&["SET", "key", "value"]);
    let client = redis::Client::connect(&redis.url()).unwrap();
    let data = TempDir::new().unwrap();
    let store = Store::open(data.path(), store::Config::default()).unwrap();
    let book = Book::parse(CAMPAIGNS.as_bytes()).unwrap();
    let mut config = Config::new("http://localhost", b"a secret that is long enough").unwrap();
    config.notices_follow_host = true;
    let bidder = Bidder::start(book, config, &client, &store).unwrap();
    wait_until("budgets", || bidder.obstacle().is_none());
    let get = |redis: redis::Client, request: Request| async move { redis.get(request.param("key")).await };
    let mut server = Server::default();
    let routes = Router::new(client.clone()).get("/kv/{key}", get).merge(bidder.routes());
    let address = server.listen("127.0.0.1:0", routes).unwrap();
    let running = server.start().unwrap();

    let gets = allocations(address, "GET", "/kv/key", "");
    let bids = allocations(address, "POST", "/bid", BID_REQUEST);
    running.shutdown();
    assert_eq!([gets, bids], [0, 0]);
}
