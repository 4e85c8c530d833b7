//! `/metrics`, after traffic of every kind.

use std::fs::{self, File};
use std::process::Command;

use serde_json::json;

use crate::support::{Bidloop, bidloop, http};
use crate::{CAMPAIGNS, PROJECT, output_of, simulate};

const MOVED_BY_TRAFFIC: [&str; 14] = [
    r#"bidloop_http_requests_total{route="/bid",status="2xx"}"#,
    r#"bidloop_http_request_seconds_count{route="/bid"}"#,
    r#"bidloop_http_request_seconds_count{route="/win"}"#,
    r#"bidloop_rpc_calls_total{result="success"}"#,
    r#"bidloop_stage_seconds_count{stage="queue"}"#,
    r#"bidloop_stage_seconds_count{stage="handler"}"#,
    r#"bidloop_stage_seconds_count{stage="redis"}"#,
    "bidloop_redis_pipeline_commands_sum",
    "bidloop_batch_rows_sum",
    r#"bidloop_rows_written_total{table="device_log"}"#,
    "bidloop_bids_total",
    r#"bidloop_no_bids_total{reason="size"}"#,
    r#"bidloop_campaign_spent{campaign="shoes"}"#,
    r#"bidloop_campaign_bids_total{campaign="shoes"}"#,
];
const PRESENT: [&str; 7] = [
    r#"bidloop_queue_depth{queue="business"}"#,
    r#"bidloop_queue_depth{queue="answers"}"#,
    r#"bidloop_queue_depth{queue="redis"}"#,
    r#"bidloop_queue_depth{queue="batch"}"#,
    "bidloop_journal_backlog_rows",
    r#"bidloop_shed_total{why="full"}"#,
    r#"bidloop_shed_total{why="late"}"#,
];

#[test]
fn metrics_are_complete_documented_and_clean_under_promtool() {
    let campaigns = CAMPAIGNS.replace(r#""id": "coffee","#, r#""id": "quote\"and\\slash","#);
    let server = Bidloop::start(&[("campaigns.json", &campaigns)], &[]);
    assert!(simulate(&server, &["--requests", "300"]).wait().success());
    server.call("log/write", json!([{"unit": "a", "field": "b", "value": 1}]));
    output_of(bidloop(server.folder.path()).args(["call", "system/timestamp", &format!("--rpc={}", server.rpc)]));

    // The campaigns' money is left out of a scrape for which Redis is slow.
    let scrape = || Some(http::get(server.private, "/metrics").text()).filter(|text| text.contains("campaign_spent"));
    let text = crate::support::wait_for("a scrape with spend", scrape);
    let value = |series: &str| -> f64 {
        let found = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        found.unwrap_or_else(|| panic!("{series} is missing")).parse().unwrap()
    };
    MOVED_BY_TRAFFIC.iter().for_each(|series| assert!(value(series) > 0.0, "{series}"));
    PRESENT.iter().for_each(|series| assert!(value(series) >= 0.0, "{series}"));

    let manual = fs::read_to_string(format!("{PROJECT}/docs/reference/operations.md")).unwrap();
    for family in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        let name = family.strip_prefix("bidloop_").unwrap_or_else(|| panic!("{family} lacks the prefix"));
        assert!(manual.contains(&format!("`{name}`")), "{family} is not in docs/reference/operations.md");
    }

    let file = server.folder.path().join("metrics");
    fs::write(&file, &text).unwrap();
    output_of(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(file).unwrap()));
    assert!(!http::get(server.private, "/metrics?campaigns=no").text().contains("bidloop_campaign_"));
}

#[test]
fn neither_a_scrape_nor_a_pause_waits_behind_blocking_functions() {
    let server = Bidloop::start(&[("campaigns.json", CAMPAIGNS)], &["--blocking-threads", "1"]);
    let (file, private) = (server.folder.path().join("campaigns.json"), server.private);
    fs::remove_file(&file).unwrap();
    output_of(Command::new("mkfifo").arg(&file));
    let reload = std::thread::spawn(move || http::post(private, "/campaigns/reload.json", "[]"));
    // Opening returns once the only blocking thread has the other end, which it reads until this one closes.
    let pipe = File::create(file).unwrap();
    assert!(http::get(private, "/metrics?campaigns=no").text().contains("bidloop_bids_total"));
    assert!(http::get(private, "/metrics").text().contains("bidloop_campaign_bids_total"));
    server.call("campaigns/pause", json!(["shoes"]));
    server.call("campaigns/resume", json!(["shoes"]));
    assert_eq!(server.call("server/health", json!([]))["ready"], true);
    drop(pipe);
    assert_eq!(reload.join().unwrap().status, 400);
}
