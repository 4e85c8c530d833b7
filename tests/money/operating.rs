//! Listing, reloading and explaining.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::{Bidloop, http, wait_until};
use crate::{Trading, campaign, request, serve};

#[track_caller]
fn assert_refused(server: &Bidloop, function: &str, arguments: Value, cure: &str) {
    let reply = http::post(server.private, &format!("/{function}.json"), arguments.to_string());
    assert!(reply.status == 400 && reply.text().contains(cure), "{}: {}", reply.status, reply.text());
}

fn column(rows: &Value, name: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn the_list_gives_each_campaign_its_state_a_page_at_a_time() {
    let mut campaigns = vec![
        campaign("active", 9.0, json!({"budget": {"daily": 86_400}})),
        campaign("paused", 8.0, json!({})),
        campaign("spent", 7.0, json!({"budget": {"total": 0.001}})),
        campaign("scheduled", 6.0, json!({"start": "2999-01-01T00:00:00Z"})),
        campaign("ended", 5.0, json!({"end": "2020-01-01T00:00:00Z"})),
    ];
    campaigns.extend((0..1100).map(|number| campaign(&format!("more-{number}"), 1.0, json!({}))));
    let server = serve(&campaigns, &[]);
    server.call("campaigns/pause", json!(["paused"]));
    let first = server.call("campaigns/list", json!([]));
    assert_eq!([&first["count"], &first["next"]], [1105, 100]);
    assert_eq!(column(&first["campaigns"], "state")[..5], column(&first["campaigns"], "id")[..5]);
    // It may spend about a unit a second.
    let seconds_today = crate::support::time::now_ms() / 1000 % 86_400;
    let off_s = (first["campaigns"][0]["pace_today_micros"].as_i64().unwrap() / 1_000_000 - seconds_today).abs();
    assert!(off_s.min(86_400 - off_s) < 1000, "{first}");

    let rest = server.call("campaigns/list", json!([{"offset": 100, "limit": 10_000}]));
    assert_eq!((column(&rest["campaigns"], "spent_micros"), &rest["next"]), (vec![json!(0); 1005], &Value::Null));
    assert_eq!(server.call("campaigns/list", json!([{"search": "more-109"}]))["count"], 11);
    assert_eq!(http::get(server.private, "/metrics").text().matches("bidloop_campaign_bids_total{").count(), 1000);
    assert_refused(&server, "campaigns/list", json!([{"limit": 10_001}]), "from 1 to 10000");
    assert_refused(&server, "campaigns/spend", json!(["nobody"]), "campaigns/list");
    assert_refused(&server, "campaigns/pause", json!(["nobody"]), "campaigns/list");
    assert_refused(&server, "campaigns/report", json!([{"from": "2027-02-01", "to": "2027-01-01"}]), "swap");
}

#[test]
fn reloads_drop_no_request_and_forget_no_spend() {
    let server = serve(&[campaign("kept", 2.0, json!({}))], &[]);
    server.notify(&server.bid(json!({})).unwrap(), "nurl", "2");
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in 0..10 {
                server.rewrite(&[campaign("kept", 2.0, json!({})), campaign(&format!("new-{round}"), 3.0, json!({}))]);
                server.call("campaigns/reload", json!([]));
            }
            is_done.store(true, Relaxed);
        });
        while !is_done.load(Relaxed) {
            assert_ne!(server.winner(json!({})), "");
        }
    });
    assert_eq!((server.winner(json!({})), server.figure("kept", "spent_micros")), ("new-9".into(), 2000));
}

#[test]
fn a_bad_file_leaves_the_old_campaigns_in_force_and_says_why() {
    let server = serve(&[campaign("kept", 2.0, json!({}))], &[]);
    assert_eq!(server.winner(json!({})), "kept");
    server.rewrite(&[campaign("new", 2.0, json!({"capp": {}}))]);
    assert_refused(&server, "campaigns/reload", json!([]), "capp");
    std::fs::write(server.folder.path().join("campaigns.json"), r#"{"currency": "EUR", "campaigns": []}"#).unwrap();
    assert_refused(&server, "campaigns/reload", json!([]), "spend is counted in USD");
    assert_eq!(server.winner(json!({})), "kept");
    wait_until("the log to say so", || server.process.log().contains("The old campaigns stay in force"));
}

#[test]
fn explain_names_the_rule_that_stops_each_campaign_and_moves_no_money() {
    let campaigns = [
        campaign("country", 9.0, json!({"target": {"country": ["JPN"]}})),
        campaign("segment", 8.0, json!({"target": {"segment": ["swim"]}})),
        campaign("paused", 7.0, json!({})),
        campaign("budget_spent", 6.0, json!({"budget": {"total": 0.001}})),
        campaign("cap_reached", 5.0, json!({"cap": {"impressions": 1, "seconds": 3600}})),
        campaign("winner", 4.0, json!({"target": {"segment": ["run"]}})),
        campaign("outbid", 3.0, json!({})),
    ];
    let (server, ann) = (serve(&campaigns, &[]), json!({"user": {"id": "ann"}}));
    server.call("users/put", json!(["ann", ["run"]]));
    server.call("campaigns/pause", json!(["paused"]));
    server.notify(&server.bid(ann.clone()).unwrap(), "nurl", "1");
    wait_until("the cap", || server.call("users/get", json!(["ann"]))["impressions"] != json!({}));

    let explained = server.call("bidder/explain", json!([request(ann.clone())]));
    let mut reasons = column(&explained["campaigns"], "id");
    reasons[5] = Value::Null;
    assert_eq!(column(&explained["campaigns"], "reason"), reasons);
    assert_eq!(column(&explained["bids"], "campaign"), ["winner"]);
    assert_eq!(server.call("bidder/explain", json!([request(ann.clone()).to_string()])), explained);
    assert_eq!(server.call("campaigns/report", json!([]))["total"]["bids"], 1);
    assert_eq!(server.winner(ann), "winner");

    assert_refused(&server, "bidder/explain", json!([{"id": "1"}]), "no impression");
}

#[test]
fn explain_refuses_more_verdicts_than_anyone_could_read() {
    let server = serve(&Vec::from_iter((0..500).map(|number| campaign(&number.to_string(), 1.0, json!({})))), &[]);
    let imps = Vec::from_iter((0..201).map(|number| json!({"id": number, "banner": {"w": 300, "h": 250}})));
    assert_refused(&server, "bidder/explain", json!([request(json!({"imp": imps})), {"limit": 500}]), "lower `limit`");
}

#[test]
fn a_report_of_too_many_rows_asks_to_be_narrowed() {
    let mut server = serve(&[], &[]);
    server.process.kill();
    let ledger = rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap();
    let fill = r#"WITH RECURSIVE days (day) AS (SELECT 0 UNION ALL SELECT day + 1 FROM days WHERE day < 200000)
                  INSERT INTO accounts SELECT day, 'c', '{"tally": {"bids": 1}}' FROM days"#;
    ledger.execute_batch(fill).unwrap();
    server.restart();
    assert_refused(&server, "campaigns/report", json!([]), "narrow it");
    assert_eq!(
        server.call("campaigns/report", json!([{"from": "2027-01-01", "to": "2027-01-31"}]))["total"]["bids"],
        31
    );
}

#[test]
fn a_clean_start_and_stop_log_no_warning_or_error() {
    for (campaigns, bids) in [(0, 0), (1, 0), (1, 1)] {
        let mut server = serve(&[campaign("c", 2.0, json!({}))][..campaigns], &[]);
        (0..bids).for_each(|_| assert_eq!(server.winner(json!({})), "c"));
        server.stop();
        let log = server.process.log().to_lowercase();
        let mut complaints = log.lines().filter(|line| line.contains("warn") || line.contains("error"));
        assert!(log.contains("stopping") && complaints.all(|line| line.contains("no_campaigns")), "{log}");
    }
}
