//! Changing campaigns by call, the history of changes, and writing the campaigns out.

use serde_json::{Value, json};

use crate::support::{Bidloop, bidloop, http, wait_until};
use crate::{Shared, Trading, budget_for, campaign, file, serve};

/// Calls a function with arguments that are written out, and gives the status and the text of its answer.
fn call_with_text(server: &Bidloop, function: &str, arguments: &str) -> (u16, String) {
    let reply = http::post(server.private, &format!("/campaigns/{function}.json"), arguments);
    (reply.status, reply.text())
}

/// The source, the campaign and the kind of each change, oldest first.
fn history(server: &Bidloop, page: Value) -> Vec<String> {
    let history = server.call("campaigns/history", json!([page]));
    let words =
        |change: &Value| ["source", "campaign", "change"].map(|key| change[key].as_str().unwrap_or("-")).join(" ");
    history["changes"].as_array().unwrap().iter().rev().map(words).collect()
}

/// Edits through `first`, and watches through `second`, which may be the same.
fn edits_take_effect(first: &Bidloop, second: &Bidloop) {
    let added = first.call("campaigns/put", json!([campaign("new", 3.0, json!({}))]));
    assert_eq!((&added["change"], &added["warnings"]), (&json!("added"), &json!([])));
    assert_eq!(first.winner(json!({})), "new", "the instance that was called follows before it answers");
    wait_until("the new campaign to bid", || second.winner(json!({})) == "new");
    assert_eq!(second.call("campaigns/get", json!(["new"])), campaign("new", 3.0, json!({})));
    assert_eq!(second.call("campaigns/put", json!([campaign("new", 3.0, json!({}))]))["change"], Value::Null);

    second.call("campaigns/update", json!(["new", {"cpm": 4, "budget": {"daily": 900, "pacing": "asap"}}]));
    wait_until("the new price to be bid", || first.bid(json!({})).is_some_and(|bid| bid["price"] == 4));
    let updated = first.call("campaigns/update", json!(["new", {"budget": {"total": null}}]));
    assert_eq!(updated["campaign"]["budget"], json!({"daily": 900, "pacing": "asap"}));

    for function in ["pause", "pause", "resume", "remove"] {
        first.call(&format!("campaigns/{function}"), json!(["new"]));
    }
    wait_until("the campaign to be gone", || second.winner(json!({})) == "old");
    let changes =
        ["added", "changed", "changed", "paused", "resumed", "removed"].map(|what| format!("call new {what}"));
    assert_eq!(history(second, json!({"campaign": "new"})), changes);
    assert_eq!(history(second, json!({}))[0], "file old added");
}

/// Each thread adds keys of its own to one campaign, so an edit that was lost leaves a key missing.
fn edits_at_once_lose_nothing(servers: [&Bidloop; 2]) {
    let keys = ["city", "zip", "publisher", "placement"];
    std::thread::scope(|scope| {
        for (number, key) in keys.into_iter().enumerate() {
            scope.spawn(move || {
                let server = servers[number % 2];
                for value in 10_000..10_005 {
                    let values = json!([value.to_string()]);
                    server.call("campaigns/update", json!(["old", {"exclude": {key: values}}]));
                    server.call("campaigns/put", json!([campaign(&format!("{key}-{value}"), 1.0, json!({}))]));
                    assert_eq!(server.call("campaigns/get", json!(["old"]))["exclude"][key], values);
                }
            });
        }
    });
    for server in servers {
        assert_eq!(server.call("campaigns/list", json!([]))["count"], 21);
        let excluded = &server.call("campaigns/get", json!(["old"]))["exclude"];
        assert!(keys.iter().all(|key| excluded[key] == json!(["10004"])), "{excluded}");
        assert_eq!(history(server, json!({"campaign": "old"})).len(), 21);
    }
}

fn edits_outlast_a_restart(server: &mut Bidloop) {
    server.call("campaigns/update", json!(["old", {"cpm": 7}]));
    server.restart();
    server.wait_until_ready();
    server.call("campaigns/reload", json!([]));
    assert_eq!(server.bid(json!({})).unwrap()["price"], 7);
    assert_eq!(server.call("campaigns/list", json!([]))["count"], 21);
}

#[test]
fn edits_take_effect_lose_nothing_and_outlast_a_restart_on_sqlite() {
    let mut server = serve(&[campaign("old", 2.0, json!({}))], &[]);
    edits_take_effect(&server, &server);
    edits_at_once_lose_nothing([&server, &server]);
    edits_outlast_a_restart(&mut server);
}

#[test]
fn edits_take_effect_lose_nothing_and_outlast_a_restart_on_two_instances() {
    let shared = Shared::start();
    let [first, mut second] = [(); 2].map(|()| shared.serve(&[campaign("old", 2.0, json!({}))], &[]));
    edits_take_effect(&first, &second);
    edits_at_once_lose_nothing([&first, &second]);
    edits_outlast_a_restart(&mut second);
    let (status, text) = call_with_text(&first, "history", r#"[{"campaign": "old\u0000"}]"#);
    assert!(status == 400 && text.contains("did you mean"), "{text}");
}

#[test]
fn numbers_keep_their_digits_through_a_patch() {
    let server = serve(&[campaign("c", 1.0, json!({}))], &[]);
    call_with_text(&server, "update", r#"["c", {"cpm": 2.50, "budget": {"total": 999999999999.999999}}]"#);
    server.call("campaigns/update", json!(["c", {"budget": {"daily": 5}}]));
    let (_, text) = call_with_text(&server, "get", r#"["c"]"#);
    assert!(text.contains(r#""budget":{"daily":5,"total":999999999999.999999},"cpm":2.50,"#), "{text}");
    assert_eq!(server.figure("c", "total_budget_micros"), 999_999_999_999_999_999);
}

#[test]
fn an_edit_gets_the_faults_and_warnings_of_the_file_and_a_bad_one_changes_nothing() {
    let server = serve(&[campaign("shoes", 1.0, json!({}))], &[]);
    let bad = campaign("shoes", -1.0, json!({"budget": {"dialy": 5}}));
    let faults = bidloop::bidder::campaigns::Book::parse(file(std::slice::from_ref(&bad)).as_bytes()).unwrap_err().0;
    assert_eq!(faults.len(), 2);
    for (function, arguments) in [("put", json!([bad])), ("update", json!(["shoes", bad]))] {
        let (status, text) = call_with_text(&server, function, &arguments.to_string());
        assert_eq!(status, 400);
        for fault in &faults {
            let line = json!(format!("{}: {}", fault.key, fault.message)).to_string();
            assert!(text.contains(line.trim_matches('"')), "{text} lacks {line}");
        }
    }
    for (patch, cause) in [
        (r#"{"id": "boots"}"#, "an id cannot change"),
        (r#"{"cpm": 1, "cpm": 2}"#, "given twice"),
        (r#"{"budget": null}"#, "is missing"),
        (r#"{"target": {"site": {"file": "campaigns.json"}}}"#, "only a campaign file on disk"),
        ("3", "in an object"),
    ] {
        let (status, text) = call_with_text(&server, "update", &format!(r#"["shoes", {patch}]"#));
        assert!(status == 400 && text.contains(cause), "{patch}: {text}");
    }
    assert_eq!(history(&server, json!({})), ["file shoes added"]);

    let edited = server.call("campaigns/update", json!(["shoes", {"budget": {"daily": 2000}, "exclde": null}]));
    assert!(edited["warnings"][0].as_str().unwrap().starts_with("budget.daily: this is above"), "{edited}");
    assert_eq!(edited["warnings"][1], "exclde: the campaign has no such key to remove");
}

#[test]
fn every_function_suggests_the_nearest_id() {
    let server = serve(&[campaign("shoes", 1.0, json!({})), campaign("boots", 1.0, json!({}))], &[]);
    let by_id = ["get", "remove", "spend", "pause", "resume", "why"].map(|function| (function, r#"["sheos"]"#));
    let by_selection = ["history", "report", "csv"].map(|function| (function, r#"[{"campaign": "sheos"}]"#));
    for (function, arguments) in by_id.into_iter().chain(by_selection).chain([("update", r#"["sheos", {}]"#)]) {
        let (status, text) = call_with_text(&server, function, arguments);
        assert!(
            status == 400 && text.contains(r#"no campaign \"sheos\"; did you mean \"shoes\"?"#),
            "{function}: {text}"
        );
    }
}

#[test]
fn a_campaign_that_is_removed_and_put_again_keeps_its_spend() {
    let server = serve(&[budget_for(3)], &[]);
    assert_eq!(server.notify(&server.bid(json!({})).unwrap(), "nurl", "2.5"), 204);
    let removed = server.call("campaigns/remove", json!(["c"]));
    assert_eq!(server.bid(json!({})), None);
    server.call("campaigns/put", json!([removed["campaign"]]));
    assert_eq!(server.figure("c", "spent_micros"), 2500);
    assert_eq!(server.all_bids().len(), 2);
}

#[test]
fn the_history_shows_what_a_file_changed_a_page_at_a_time() {
    let with_markup = |cpm, end: &str| {
        let mut campaign = campaign("c", cpm, json!({}));
        campaign["creatives"][0]["adm"] = format!("<b>{}{end}</b>", "x".repeat(500)).into();
        campaign
    };
    let server = serve(&[with_markup(1.0, "old"), campaign("gone", 1.0, json!({}))], &[]);
    server.rewrite(&[with_markup(1.5, "new")]);
    server.call("campaigns/reload", json!([]));
    assert_eq!(history(&server, json!({})), ["file c added", "file gone added", "file c changed", "file gone removed"]);

    let page = server.call("campaigns/history", json!([{"campaign": "c", "limit": 1}]));
    let markup = |end| format!("…{}{end}</b>\"", "x".repeat(20));
    let keys = json!([
        {"key": "cpm", "from": "1.0", "to": "1.5"},
        {"key": "creatives[0].adm", "from": markup("old"), "to": markup("new")},
    ]);
    assert_eq!(page["changes"][0]["keys"], keys);
    let time_ms = crate::support::time::parse_rfc3339(page["changes"][0]["time"].as_str().unwrap()).unwrap();
    assert!((crate::support::time::now_ms() - time_ms).abs() < 60_000);
    assert_eq!(history(&server, json!({"campaign": "c", "before": page["next"]})), ["file c added"]);
}

#[test]
fn the_history_keeps_only_the_latest_changes() {
    let server = serve(&[campaign("c", 1.0, json!({}))], &[]);
    let database = rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap();
    database.execute("INSERT INTO changes VALUES (100000, 0, 'call', 'c', 'changed', '[]')", []).unwrap();
    assert_eq!(history(&server, json!({})).len(), 2);
    server.call("campaigns/pause", json!(["c"]));
    assert_eq!(history(&server, json!({})), ["call c changed", "call c paused"]);
}

#[test]
fn the_campaigns_in_force_are_written_out_as_a_file_that_loads_with_its_lists() {
    let listed = file(&[campaign("listed", 2.0, json!({"target": {"site": {"file": "sites.csv"}}}))]);
    let server = Bidloop::start(&[("campaigns.json", &listed), ("sites.csv", "Site\nnews.example\n")], &[]);
    server.wait_until_ready();
    server.call("campaigns/update", json!(["listed", {"cpm": 5}]));
    server.call("campaigns/put", json!([campaign("added", 1.0, json!({}))]));
    let files = server.call("campaigns/file", json!([]));
    let files = Vec::from_iter(files.as_object().unwrap().iter().map(|(name, text)| (&**name, text.as_str().unwrap())));

    let folder = tempfile::TempDir::new().unwrap();
    let save = || bidloop(server.folder.path()).arg("save").arg(folder.path().join("campaigns.json")).output().unwrap();
    assert!(save().status.success());
    assert!(String::from_utf8(save().stderr).unwrap().contains("exists already"));
    for (name, text) in &files {
        assert_eq!(std::fs::read_to_string(folder.path().join(name)).unwrap(), *text);
    }

    let copy = Bidloop::start(&files, &[]);
    copy.wait_until_ready();
    assert_eq!(copy.bid(json!({"site": {"domain": "news.example"}})).unwrap()["price"], 5);
    assert_eq!(copy.winner(json!({"site": {"domain": "other.example"}})), "added");
}
