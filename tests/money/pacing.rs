//! Even pacing on a running server. Whole days are simulated beside the rules, in `src/bidder/budget`.

use std::time::{Instant, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::Bidloop;
use crate::{Trading, campaign, serve_file};

/// A file whose clock shows about this hour now.
fn file_at(hour: i64, campaigns: &[Value]) -> String {
    let minutes = hour * 60 - (UNIX_EPOCH.elapsed().unwrap().as_secs() / 60 % 1440) as i64;
    let offset = format!("{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60);
    json!({"utc_offset": offset, "campaigns": campaigns}).to_string()
}

/// Bids cost a thousandth each.
fn even(daily: f64, target: Value) -> Value {
    campaign("c", 1.0, json!({"budget": {"daily": daily, "pacing": "even"}, "target": target}))
}

/// Asserts that the campaign gets a few seconds of this rate at once, and then waits.
#[track_caller]
fn assert_paced_at(server: &Bidloop, bids_per_second: f64, since: Instant) {
    let bids = server.all_bids().len() as f64;
    let most = bids_per_second * (5.0 + since.elapsed().as_secs_f64());
    assert!(bids >= bids_per_second * 1.5 && bids <= most, "{bids} bids, of at most {most}");
}

#[test]
fn a_campaign_that_is_added_resumed_or_raised_in_the_evening_spreads_what_is_left_over_the_evening() {
    let server = serve_file(&file_at(18, &[]), &[]);
    let load = |daily| {
        std::fs::write(server.folder.path().join("campaigns.json"), file_at(18, &[even(daily, json!({}))])).unwrap();
        server.call("campaigns/reload", json!([]));
    };
    let added = Instant::now();
    // Six hours are 21,600 seconds.
    load(108.0);
    assert_paced_at(&server, 5.0, added);
    assert_eq!(server.no_bids("pacing"), 1.0);

    server.call("campaigns/pause", json!(["c"]));
    load(216.0);
    server.call("campaigns/resume", json!(["c"]));
    assert!(server.all_bids().len() as f64 <= 10.0 * (5.0 + added.elapsed().as_secs_f64()));
}

#[test]
fn a_campaign_for_three_hours_is_paced_over_those_hours() {
    let started = Instant::now();
    let server = serve_file(&file_at(6, &[even(108.0, json!({"hour": [6, 7, 8]}))]), &[]);
    assert_paced_at(&server, 10.0, started);
}
