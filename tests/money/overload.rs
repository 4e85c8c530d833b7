//! What exchanges are answered when Redis, the threads or the ledger cannot keep up.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bidloop::bidder::auction::Candidate;
use bidloop::bidder::campaigns::Book;
use bidloop::bidder::{Bidder, Config, Pricing, User};
use bidloop::engine::{self, Server};
use bidloop::redis;
use bidloop::store::Store;
use serde_json::json;

use crate::exchange::notice_path;
use crate::support::http::{self, Client};
use crate::support::{Redis, wait_for, wait_until};
use crate::{Trading, campaign, file, request, serve};

#[test]
fn with_redis_frozen_the_campaigns_that_do_not_need_the_user_go_on_bidding() {
    let redis = Redis::start();
    let campaigns =
        [campaign("runners", 2.0, json!({"target": {"segment": ["run"]}})), campaign("all", 1.0, json!({}))];
    let server = serve(&campaigns, &["--redis", &redis.url()]);
    server.call("users/put", json!(["ann", ["run"]]));
    assert_eq!([server.winner(json!({"user": {"id": "ann"}})), server.winner(json!({}))], ["runners", "all"]);

    redis.process.signal("STOP");
    for _ in 0..3 {
        let bid = wait_for("a bid", || server.bid(json!({"user": {"id": "ann"}, "tmax": 400})));
        assert_eq!((&bid["cid"], server.notify(&bid, "nurl", "1")), (&json!("all"), 204));
    }
    assert_eq!(server.figure("all", "spent_micros"), 3000);
    redis.process.signal("CONT");
    wait_until("the user to be known again", || server.winner(json!({"user": {"id": "ann"}})) == "runners");
}

/// Counts its calls, and keeps its thread while the gate is locked.
#[derive(Clone, Default)]
struct Gated {
    calls: Arc<AtomicUsize>,
    gate: Arc<Mutex<()>>,
}

impl Pricing for Gated {
    async fn price(&self, candidate: &Candidate<'_>, _: &User<'_>) -> Option<i64> {
        self.calls.fetch_add(1, SeqCst);
        drop(self.gate.lock());
        Some(candidate.price_micros())
    }
}

#[test]
fn a_request_that_went_stale_while_it_waited_for_a_thread_is_dropped_unrun() {
    let (redis, folder, pricing) = (Redis::start(), tempfile::tempdir().unwrap(), Gated::default());
    let client = redis::Client::connect(&redis.url()).unwrap();
    let store = Store::open(folder.path(), Default::default()).unwrap();
    let config = Config::new("http://bidder.example", b"secret").unwrap().pricing(pricing.clone());
    let book = Book::parse(file(&[campaign("c", 2.0, json!({}))]).as_bytes()).unwrap();
    let bidder = Bidder::start(book, config, &client, &store).unwrap();
    let mut server = Server::new(engine::Config { workers: 1, threads: 1, ..Default::default() });
    let address = server.listen("127.0.0.1:0", bidder.routes()).unwrap();
    let _running = server.start().unwrap();
    let send = |tmax: u32| {
        let (mut client, body) = (Client::connect(address).unwrap(), request(json!({"tmax": tmax})).to_string());
        client.send(format!("POST /bid HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n{body}", body.len())).unwrap();
        client
    };
    wait_until("a bid", || send(10_000).read_reply().unwrap().status == 200);

    // Past its own deadline, and past what any exchange waits. A busy machine may read or run it later, hence the retries.
    for (tmax, wait_ms, status) in [(30, 100, 204), (10_000, 700, 503)] {
        wait_until("a request to be dropped", || {
            let (gate, calls) = (pricing.gate.lock().unwrap(), pricing.calls.load(SeqCst));
            let mut first = send(10_000);
            wait_until("the thread to be taken", || pricing.calls.load(SeqCst) > calls);
            let mut stale = send(tmax);
            std::thread::sleep(Duration::from_millis(wait_ms));
            drop(gate);
            first.read_reply().unwrap();
            stale.read_reply().unwrap().status == status && pricing.calls.load(SeqCst) == calls + 1
        });
    }
}

#[test]
fn a_notice_that_cannot_be_stored_gets_503_and_is_charged_when_it_is_sent_again() {
    let server = serve(&[campaign("c", 2.5, json!({}))], &[]);
    let bid = server.bid(json!({})).unwrap();
    let journal = rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap();
    journal.busy_timeout(crate::support::TIMEOUT).unwrap();
    journal
        .execute_batch("CREATE TRIGGER broken BEFORE INSERT ON notices BEGIN SELECT RAISE(ABORT, 'no'); END")
        .unwrap();
    let reply = http::get(server.public, &notice_path(&bid["nurl"], "2"));
    assert_eq!((reply.status, reply.header("retry-after")), (503, Some("1")));
    server.wait_until_unready("SQLite");
    assert_eq!(server.metric(r#"bidloop_notices_total{kind="win",outcome="failed"}"#), 1.0);

    journal.execute_batch("DROP TRIGGER broken").unwrap();
    server.wait_until_ready();
    assert_eq!(server.notify(&bid, "nurl", "2"), 204);
    assert_eq!(server.figure("c", "spent_micros"), 2000);
}
