//! `/bid` over HTTP.

use std::collections::BTreeSet;
use std::path::Path;

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::gzip;
use bidloop::bidder::{Bidder, Config};
use bidloop::engine::Server;
use bidloop::redis;
use bidloop::store::Store;
use serde_json::{Value, json};

use crate::support::http::Client;
use crate::support::{self, Bidloop, Process, Redis, free_port, wait_for};
use crate::{Trading, campaign, file, request, serve};

fn files_under(path: &Path) -> Vec<std::path::PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else { return vec![path.into()] };
    entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect()
}

#[test]
fn whole_requests_get_200_or_204_and_broken_ones_400() {
    let own = include_str!("../auction/own_requests.jsonl").lines();
    let mut bodies = Vec::from_iter(own.map(|line| (Vec::from(line), false)));
    bodies.push((br#"{"id": "r", "imp": [{"id": "1"}],}"#.into(), true));
    for path in support::shared("openrtb/requests").iter().flat_map(|folder| files_under(folder)) {
        let is_broken = path.ends_with("c1xbad.json") || path.ends_with("openrtb1_req.json");
        bodies.push((std::fs::read(path).unwrap(), is_broken));
    }
    let server = Bidloop::start(&[("campaigns.json", include_str!("../../src/app/starter/campaigns.json"))], &[]);
    server.wait_until_ready();
    let mut client = Client::connect(server.public).unwrap();
    let mut statuses = BTreeSet::new();
    for (body, is_broken) in bodies {
        let reply = client.post("/bid", &body).unwrap();
        assert_eq!(reply.status == 400, is_broken, "{}", body.escape_ascii());
        assert_eq!(reply.body.is_empty(), reply.status != 200);
        assert_eq!(reply.header("x-bidloop-error").is_some(), is_broken);
        statuses.insert(reply.status);
    }
    assert_eq!(statuses, BTreeSet::from([200, 204, 400]));
}

#[test]
fn the_dearest_campaign_bids_from_the_first_request_on() {
    let server = serve(&[campaign("cheap", 1.0, json!({})), campaign("dear", 2.0, json!({}))], &[]);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..40).for_each(|_| assert_eq!(server.winner(json!({})), "dear")));
        }
    });
    assert_eq!(server.metric("bidloop_bids_total"), 320.0);
    assert_eq!(server.metric(r#"bidloop_campaign_bids_total{campaign="dear"}"#), 320.0);
    assert_eq!(server.winner(json!({"imp": [{"id": "1", "banner": {"w": 1, "h": 1}}]})), "");
    assert_eq!(server.metric(r#"bidloop_no_bids_total{reason="size"}"#), 1.0);
}

#[test]
fn a_bid_costs_one_redis_read_if_it_needs_the_user_and_otherwise_no_command() {
    let redis = Redis::start();
    let campaigns = [
        campaign("runners", 2.0, json!({"target": {"segment": ["run"], "country": ["USA"]}})),
        campaign("all", 1.0, json!({})),
    ];
    let server = serve(&campaigns, &["--redis", &redis.url()]);
    redis.cli(&["HSET", "bidloop:user:{ann}", "segments", "swim,run"]);
    let calls = |command: &str| {
        let stats = redis.cli(&["INFO", "commandstats"]);
        let count = stats.split(&format!("cmdstat_{command}:calls=")).nth(1).and_then(|rest| rest.split(',').next());
        count.map_or(0, |count| count.parse::<u64>().unwrap())
    };
    for (country, winner, reads) in [("CAN", "all", 0), ("USA", "runners", 200)] {
        let waits_before = server.metric("bidloop_lease_waits_total");
        let changes = json!({"user": {"id": "ann"}, "device": {"geo": {"country": country}}});
        (0..200).for_each(|_| assert_eq!(server.winner(changes.clone()), winner));
        assert_eq!(calls("hmget"), reads);
        assert!(server.metric("bidloop_lease_waits_total") - waits_before < 20.0, "leases must follow demand");
    }
}

#[test]
fn a_bid_that_waits_for_a_lease_gives_up_at_its_deadline() {
    let server = serve(&[campaign("c", 2.0, json!({}))], &[]);
    let ledger = rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap();
    ledger.busy_timeout(support::TIMEOUT).unwrap();
    ledger.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(server.bid(json!({"tmax": 60})), None);
    assert_eq!(server.no_bids("late") + server.no_bids("ledger_unavailable"), 1.0);
    ledger.execute_batch("ROLLBACK").unwrap();
    wait_for("a bid", || server.bid(json!({})));
}

#[test]
fn the_margin_leaves_a_small_tmax_some_time() {
    let server = serve(&[campaign("c", 2.0, json!({}))], &["--tmax-margin=5000"]);
    wait_for("a bid", || server.bid(json!({"tmax": 15})));
}

#[test]
fn gzip_is_read_and_written() {
    let server = serve(&[campaign("c", 2.0, json!({}))], &[]);
    let (mut client, body) =
        (Client::connect(server.public).unwrap(), gzip::compress(request(json!({})).to_string().as_bytes()));
    assert_eq!(client.post("/bid", &body).unwrap().json()["id"], "auction-1");
    let reply = client
        .request("POST", "/bid", &[("content-encoding", "gzip"), ("accept-encoding", "br, gzip")], &body)
        .unwrap();
    assert_eq!((reply.header("content-encoding"), &reply.body[..2]), (Some("gzip"), &[0x1f, 0x8b][..]));
    assert_eq!(serde_json::from_slice::<Value>(&gzip::inflate(&reply.body).unwrap()).unwrap()["id"], "auction-1");
    assert_eq!(client.post("/bid", gzip::compress(&vec![b' '; 2 << 20])).unwrap().status, 400);
}

#[test]
fn the_window_follows_the_request_or_the_no_bid_says_that_it_cannot() {
    let server = serve(&[campaign("c", 2.0, json!({}))], &[]);
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    for (changes, window) in [
        (json!({}), Some(300)),
        (json!({"exp": 30}), Some(300)),
        (json!({"exp": 301}), Some(420)),
        (json!({"instl": 1}), Some(3600)),
        (json!({"exp": 86_400}), Some(86_400)),
        (json!({"dt": now_ms + 6 * 3_600_000}), Some(8 * 3600)),
        (json!({"dt": now_ms - 1000}), Some(300)),
        (json!({"exp": 86_401}), None),
        (json!({"dt": 1e300}), None),
    ] {
        let imp = crate::merged(json!({"id": "1", "banner": {"w": 300, "h": 250}}), changes);
        assert_eq!(server.bid(json!({"imp": [imp]})).map(|bid| bid["exp"].as_i64().unwrap()), window, "{imp}");
    }
    assert_eq!(server.no_bids("window_too_long"), 2.0);
}

#[test]
fn with_bid_keys_only_their_holders_get_bids() {
    let server = serve(&[campaign("c", 2.0, json!({}))], &["--bid-key=adx=k+1==", "--bid-key=other=k2"]);
    let (mut client, body) = (Client::connect(server.public).unwrap(), request(json!({})).to_string());
    let mut status = |target, headers: &[_]| client.request("POST", target, headers, &body).unwrap().status;
    assert_eq!(["/bid", "/bid?key=", "/bid?key=adx", "/bid?key=k22"].map(|target| status(target, &[])), [401; 4]);
    assert_eq!(["/bid?key=k+1==", "/bid?a=b&key=k%2B1%3D%3D"].map(|target| status(target, &[])), [200; 2]);
    assert_eq!(["Bearer k2", "Bearer k3"].map(|value| status("/bid", &[("authorization", value)])), [200, 401]);
    assert!(!server.process.log().contains("k+1"));
}

/// The output of a `serve` that must not start.
fn refusal(campaigns: &str, flags: &[&str]) -> String {
    crate::support::refusal_to_serve(&[("campaigns.json", campaigns)], flags)
}

#[test]
fn flags_that_would_put_money_at_risk_stop_the_start() {
    for (flag, cure) in [
        ("--public-url=https://bidder.example", "--bid-key NAME=KEY"),
        ("--public-url=bidder.example", "http:// or https://"),
        ("--bid-key=hunter2", "NAME=KEY"),
        ("--bid-key=a=hunter2,b=hunter2", "the same key"),
        (&format!("--bid-key={}=hunter2", "n".repeat(65)), "up to 64 bytes"),
        ("--notice-window=0", "from 1 to 86400"),
        ("--charge-on=loss", "`win` or `bill`"),
        ("--campaigns=absent.json", "cannot read absent.json"),
    ] {
        let output = refusal(&file(&[]), &[flag]);
        assert!(output.contains(cure) && !output.contains("hunter2"), "{flag}: {output}");
    }
    assert!(refusal(&file(&[campaign("c", 2.0, json!({"capp": 1}))]), &[]).contains("capp"));
}

#[test]
fn once_a_bid_is_made_a_restart_cannot_change_the_currency_of_spend() {
    let mut server = serve(&[campaign("c", 2.0, json!({}))], &[]);
    let euros = json!({"currency": "EUR", "campaigns": [campaign("c", 2.0, json!({}))]});
    std::fs::write(server.folder.path().join("campaigns.json"), euros.to_string()).unwrap();
    server.restart();
    wait_for("a bid", || server.bid(json!({"cur": ["EUR"]})));
    server.process.signal("TERM");
    server.process.wait();
    let data = format!("--data={}", server.folder.path().join("bidloop-data").display());
    assert!(refusal(&file(&[campaign("c", 2.0, json!({}))]), &[&data]).contains("spend is counted in EUR"));
}

#[test]
fn the_pricing_example_shades_bids_by_a_value_in_redis() {
    let (redis, folder, port) = (Redis::start(), tempfile::tempdir().unwrap(), free_port());
    std::fs::write(folder.path().join("campaigns.json"), file(&[campaign("c", 2.0, json!({}))])).unwrap();
    let mut command = support::example("pricing");
    command.current_dir(folder.path()).args([port.to_string(), redis.url()]).env("BIDLOOP_SECRET", "secret");
    let _example = Process::start(command);
    let mut client = wait_for("the example to listen", || Client::connect(([127, 0, 0, 1], port).into()).ok());
    let mut price = |domain: &str| {
        let imp = json!([{"id": "1", "banner": {"w": 300, "h": 250}, "bidfloor": 0.5}]);
        let reply = client.post("/bid", request(json!({"site": {"domain": domain}, "imp": imp})).to_string()).unwrap();
        (reply.status == 200).then(|| reply.json()["seatbid"][0]["bid"][0]["price"].as_f64().unwrap())
    };
    assert_eq!(wait_for("a bid", || price("plain.example")), 2.0);
    redis.cli(&["MSET", "shade:cheap.example", "0.6", "shade:poor.example", "0.1", "shade:rich.example", "3"]);
    assert_eq!(["cheap.example", "poor.example", "rich.example"].map(price), [Some(1.2), None, Some(2.0)]);
}

#[test]
fn a_bidder_that_does_not_know_its_address_gives_the_one_that_it_was_reached_at() {
    let (redis, folder) = (Redis::start(), tempfile::tempdir().unwrap());
    let (client, store) =
        (redis::Client::connect(&redis.url()).unwrap(), Store::open(folder.path(), Default::default()).unwrap());
    let mut config = Config::new("http://unknown.example", b"secret").unwrap();
    config.notices_follow_host = true;
    let book = Book::parse(file(&[campaign("c", 2.0, json!({}))]).as_bytes()).unwrap();
    let (bidder, mut server) = (Bidder::start(book, config, &client, &store).unwrap(), Server::default());
    let address = server.listen("127.0.0.1:0", bidder.routes()).unwrap();
    let _running = server.start().unwrap();
    let (mut exchange, body) = (Client::connect(address).unwrap(), request(json!({})).to_string());
    let post = || {
        exchange
            .request("POST", "/bid", &[("host", "bidder.example:8080")], &body)
            .ok()
            .filter(|reply| reply.status == 200)
    };
    assert!(wait_for("a bid", post).text().contains(r#""nurl":"http://bidder.example:8080/win?t="#));
}
