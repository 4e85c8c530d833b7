//! `/bid` over HTTP.

use std::collections::BTreeMap;
use std::path::Path;

use bidloop::bidder::campaigns::Book;
use bidloop::bidder::openrtb::gzip;
use bidloop::bidder::{Bidder, Config};
use bidloop::engine::Server;
use bidloop::redis;
use bidloop::store::Store;
use serde_json::{Value, json};

use crate::support::http::{self, Client};
use crate::support::{self, Bidloop, Process, Redis, free_port, wait_for, wait_until};
use crate::{SECRET, Trading, campaign, file, request, serve};

fn files_under(path: &Path) -> Vec<std::path::PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else { return vec![path.into()] };
    entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect()
}

#[test]
fn the_published_requests_get_200_or_204_except_the_two_that_are_broken() {
    let Some(samples) = support::shared("openrtb/requests") else { return };
    let server = Bidloop::start(&[("campaigns.json", include_str!("../../src/app/starter/campaigns.json"))], &[]);
    server.wait_until_ready();
    let (mut client, mut statuses) = (Client::connect(server.public).unwrap(), BTreeMap::<u16, usize>::new());
    for path in files_under(&samples) {
        let reply = client.post("/bid", std::fs::read(&path).unwrap()).unwrap();
        assert_eq!(reply.body.is_empty(), reply.status != 200, "{}", path.display());
        assert_eq!(reply.header("x-bidloop-error").is_some(), reply.status == 400);
        *statuses.entry(reply.status).or_default() += 1;
    }
    assert_eq!((statuses[&200] + statuses[&204], statuses[&400], statuses.len()), (55, 2, 3));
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
        let holds_before = calls("zadd");
        let changes = json!({"user": {"id": "ann"}, "device": {"geo": {"country": country}}});
        (0..200).for_each(|_| assert_eq!(server.winner(changes.clone()), winner));
        assert_eq!(calls("hmget"), reads);
        assert!((1..20).contains(&(calls("zadd") - holds_before)), "holds must follow demand");
    }
}

#[test]
fn with_redis_frozen_requests_are_answered_and_bidding_stops_until_it_thaws() {
    let redis = Redis::start();
    let server =
        serve(&[campaign("runners", 2.0, json!({"target": {"segment": ["run"]}}))], &["--redis", &redis.url()]);
    server.call("users/put", json!(["ann", ["run"]]));
    let ann = |tmax: u32| json!({"user": {"id": "ann"}, "tmax": tmax});
    let bid = server.bid(ann(10_000)).unwrap();

    redis.process.signal("STOP");
    // Nothing but the request's own deadline can end these waits.
    wait_until("a look-up to be given up", || {
        assert_eq!(server.winner(ann(100)), "");
        ["user_unavailable", "redis_unavailable"]
            .iter()
            .any(|reason| server.metric(&format!(r#"bidloop_no_bids_total{{reason="{reason}"}}"#)) > 0.0)
    });
    assert_eq!(server.notify(&bid, "nurl", "2"), 204);
    wait_until("/readyz to fail", || http::get(server.public, "/readyz").status == 503);
    assert_eq!(server.winner(ann(10_000)), "");
    assert_eq!(http::post(server.private, "/campaigns/spend.json", r#"["runners"]"#).status, 503);
    assert_eq!(server.call("campaigns/list", json!([]))["campaigns"][0]["state"], "unknown");

    redis.process.signal("CONT");
    wait_for("a bid", || server.bid(ann(10_000)));
    assert_eq!(server.figure("runners", "spent_micros"), 2000);
}

#[test]
fn a_bid_that_waits_for_a_hold_gives_up_at_its_deadline() {
    let redis = Redis::start();
    let server = serve(&[campaign("c", 2.0, json!({}))], &["--redis", &redis.url()]);
    // The script that grants holds is kept waiting, and nothing else.
    wait_until("a request to be late", || {
        redis.cli(&["CLIENT", "PAUSE", "1000", "WRITE"]);
        server.bid(json!({"tmax": 60}));
        server.metric(r#"bidloop_no_bids_total{reason="late"}"#) > 0.0
    });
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
fn ads_that_are_slow_to_show_get_an_hour() {
    let server = serve(&[campaign("c", 2.0, json!({}))], &["--notice-window=30"]);
    let window = |exp: u32, instl: u32| {
        let imp = json!([{"id": "1", "banner": {"w": 300, "h": 250}, "exp": exp, "instl": instl}]);
        server.bid(json!({"imp": imp})).unwrap()["exp"].clone()
    };
    assert_eq!([window(0, 0), window(30, 0), window(31, 0), window(0, 1)], [30, 30, 3600, 3600]);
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
fn an_instance_with_another_secret_does_not_start() {
    let redis = Redis::start();
    let _first = serve(&[], &["--redis", &redis.url(), SECRET]);
    let output = refusal(&file(&[]), &["--redis", &redis.url(), "--secret=hunter2-hunter2-hunter2"]);
    assert!(output.contains("the same --secret") && !output.contains("hunter2"), "{output}");
}

#[test]
fn an_instance_with_another_currency_or_midnight_does_not_start() {
    let (redis, campaigns) = (Redis::start(), [campaign("c", 2.0, json!({}))]);
    let flags = ["--redis", &redis.url(), SECRET];
    let _first = serve(&campaigns, &flags);
    for (key, value) in [("currency", "EUR"), ("utc_offset", "+01:00")] {
        let other = json!({key: value, "rates": {"USD": 1}, "campaigns": campaigns});
        let output = refusal(&other.to_string(), &flags);
        assert!(output.contains("a different `currency` or `utc_offset`"), "{output}");
    }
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
