//! What the page says while the server is not well, and that it stops saying so afterwards.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use bidloop::engine::{Config, Server};
use bidloop::http::{Request, Response, Router};
use serde_json::json;

use super::{campaign, file_of, start};
use crate::browser::Browser;
use crate::support::{Bidloop, Redis, http};
use crate::{CAMPAIGNS, assert_says};

#[test]
fn it_says_when_redis_or_the_server_is_gone_and_recovers() {
    let mut redis = Redis::start();
    let mut server = Bidloop::start(&[], &["--redis", &redis.url()]);
    let browser = Browser::open(server.private);
    browser.wait_for_text("#campaigns-empty", "bidloop init");
    redis.process.kill();
    browser.wait_for_text("#trouble", "Redis");
    server.process.kill();
    browser.wait_for_text("#trouble", "The server is not answering. These figures are old");
    redis.restart();
    server.restart();
    browser.wait_for("#trouble", |text| !text.contains("Redis") && !text.contains("old"));
}

#[test]
fn it_says_when_a_reload_has_failed_and_when_the_server_drains() {
    let server = start(CAMPAIGNS, &["--drain-delay", "60"]);
    let browser = Browser::open(server.private);
    browser.wait_for_text("#health", "Live");
    let file = server.folder.path().join("campaigns.json");
    std::fs::write(&file, "{").unwrap();
    server.process.signal("HUP");
    browser.wait_for_text("#trouble", "campaigns.json");
    assert_eq!(browser.text("#health"), "Impaired");
    std::fs::write(&file, CAMPAIGNS).unwrap();
    server.process.signal("HUP");
    browser.wait_for_text("#health", "Live");

    server.process.signal("TERM");
    browser.wait_for_text("#health", "Not bidding");
    assert_says(&browser.text("#trouble").to_lowercase(), &["draining"]);
}

#[test]
fn an_action_during_an_outage_has_its_true_outcome_beside_the_row() {
    const OUTCOME: &str = "#campaign-rows .outcome";
    let mut server = start(&file_of([campaign("shoes", json!({}))]), &[]);
    let browser = Browser::open(server.private);
    browser.become_a_phone();
    browser.wait_for_text("#campaign-rows", "shoes");
    server.process.signal("STOP");
    browser.wait_for_text("#trouble", "It may be frozen");
    browser.click("[aria-label='Pause shoes']");
    browser.wait_for_text(OUTCOME, "Pausing…");
    server.process.signal("CONT");
    browser.wait_for_text(OUTCOME, "Paused.");

    server.process.kill();
    browser.click("[aria-label='Resume shoes']");
    browser.wait_for_text(OUTCOME, "It may not be resumed. The server is not answering.");
    server.restart();
    browser.wait_for_text(OUTCOME, "It is still paused.");
    browser.wait_for_text("#health", "Live");
}

#[test]
fn a_proxys_own_page_becomes_a_sentence() {
    let server = start(CAMPAIGNS, &[]);
    // The proxy passes requests on while this is 0, and otherwise answers with a page of this status.
    let own_status = Arc::new(AtomicU16::new(0));
    let upstream = server.private;
    let relay = move |own_status: Arc<AtomicU16>, request: Request| async move {
        let status = own_status.load(Ordering::Relaxed);
        if status != 0 {
            return Response::new(status, "text/html", "<html><h1>Bad Gateway</h1></html>");
        }
        let mut client = http::Client::connect(upstream).unwrap();
        let answer = client.request(request.method(), request.path(), &[], request.body()).unwrap();
        let known = ["text/html", "text/css", "text/javascript"];
        let content_type = known.into_iter().find(|known| answer.header("content-type").unwrap().starts_with(known));
        Response::new(answer.status, content_type.unwrap_or("text/plain"), answer.body.clone())
    };
    let mut routes = Router::new(own_status.clone());
    for path in ["/", "/{a}", "/{a}/{b}", "/{a}/{b}/{c}"] {
        routes = routes.get(path, relay).post(path, relay);
    }
    let mut proxy = Server::new(Config::default());
    let address = proxy.listen("127.0.0.1:0", routes).unwrap();
    let proxy = proxy.start().unwrap();

    let browser = Browser::open(address);
    browser.wait_for_text("#campaign-rows", "shoes");
    for status in [502, 200] {
        own_status.store(status, Ordering::Relaxed);
        browser
            .wait_for_text("#trouble", &format!("A proxy answered in place of the server, with HTTP status {status}."));
    }
    browser.click("#campaign-rows button");
    browser.wait_for_text("#campaign-rows .outcome", "It may not be paused. A proxy answered");
    assert!(!browser.text("body").contains("Bad Gateway"));
    own_status.store(0, Ordering::Relaxed);
    browser.wait_for_text("#campaign-rows .outcome", "It was not paused.");
    browser.wait_for("#trouble", str::is_empty);
    proxy.shutdown();
}

#[test]
#[cfg(feature = "postgres")]
fn it_says_when_postgresql_is_away_and_when_rows_are_refused() {
    let mut postgres = crate::support::postgres::Postgres::start();
    let server = start(CAMPAIGNS, &["--database", &postgres.url(), "--journal-limit", "1"]);
    let browser = Browser::open_view(server.private, "#server");
    browser.wait_for_text("#health", "Live");
    assert_eq!(browser.text("#database"), "PostgreSQL");
    postgres.stop();
    browser.wait_for_text("#trouble", "PostgreSQL");
    assert_eq!(browser.text("#health"), "Not bidding");
    let call = json!([{"unit": "u", "field": "f", "value": "x".repeat(50_000)}]).to_string();
    assert!((0..100).any(|_| http::post(server.private, "/log/write.json", &*call).status == 503));
    browser.wait_for_text("#trouble", "journal");
}
