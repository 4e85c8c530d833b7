//! Reports, the `report` command and the view `spending`.

use serde_json::{Value, json};

use crate::clicks::{KEY, click, clickable, convert, token};
use crate::support::{Bidloop, bidloop, http, wait_until};
use crate::{Shared, Trading, campaign, serve};

/// Each row as a list of these keys' values.
pub fn rows(server: &Bidloop, selection: Value, keys: &str) -> Value {
    let report = server.call("campaigns/report", json!([selection]));
    let pick = |row: &Value| Value::from_iter(keys.split(' ').map(|key| row[key].clone()));
    report["rows"].as_array().unwrap().iter().map(pick).collect()
}

/// Standard output, or standard error if it fails.
fn run(server: &Bidloop, words: &str) -> Result<String, String> {
    let output = bidloop(server.folder.path()).args(words.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn sqlite(server: &Bidloop) -> rusqlite::Connection {
    rusqlite::Connection::open(server.folder.path().join("bidloop-data/events.db")).unwrap()
}

fn number(server: &Bidloop, sql: &str) -> i64 {
    sqlite(server).query_row(sql, [], |row| row.get(0)).unwrap()
}

/// Four bids, of which three win: on `a.example` for 1 and 2, and in an app for 0.5. One is clicked, and converts.
fn trade(server: &Bidloop) {
    let site = json!({"site": {"domain": "A.example"}, "device": {"devicetype": 2, "geo": {"country": "us"}}});
    let app = json!({"app": {"bundle": "com.example.app"}});
    let [first, second, third, _] = [&site, &site, &app, &app].map(|place| server.bid(place.clone()).unwrap());
    // The price of the first is corrected twice.
    for (bid, url, price) in [
        (&first, "nurl", ""),
        (&first, "nurl", "1.5"),
        (&first, "burl", "1"),
        (&second, "burl", "2"),
        (&third, "nurl", "0.5"),
    ] {
        assert_eq!(server.notify(bid, url, price), 204);
    }
    click(server, &token(&first));
    assert_eq!(convert(server, &token(&first), "&value=12.5"), 200);
}

#[test]
fn a_report_has_a_row_for_each_mix_with_null_for_what_is_unknown() {
    let server = serve(&[clickable("c", json!({"advertiser": "Acme"}))], &[KEY]);
    trade(&server);
    let figures = "bids win_rate wins impressions spent_micros average_cpm_micros clicks conversion_value_micros";
    assert_eq!(
        rows(&server, json!({"by": ["site", "country", "devicetype"]}), &format!("site country devicetype {figures}")),
        json!([
            ["a.example", "USA", 2, null, null, 2, 2, 3000, 1_500_000, 1, 12_500_000],
            ["com.example.app", null, null, null, null, 1, 0, 500, 500_000, 0, 0],
        ])
    );
    assert_eq!(
        rows(&server, json!({"by": ["advertiser"]}), &format!("advertiser {figures}")),
        json!([["Acme", 4, 0.75, 3, 2, 3500, 1_166_666, 1, 12_500_000]])
    );
    let top = server.call("campaigns/report", json!([{"by": ["site"], "top": 1}]));
    assert_eq!(json!([top["rows"].as_array().unwrap().len(), top["rows"][0]["site"]]), json!([1, "a.example"]));
    assert_eq!(json!([top["total"]["bids"], top["total"]["spent_micros"]]), json!([4, 3500]));
    assert_eq!(rows(&server, json!({"by": ["site"], "to": "2020-01-01"}), "site"), json!([]));

    let table = run(&server, "report --by advertiser").unwrap();
    let words = |line: usize| Vec::from_iter(table.lines().nth(line).unwrap().split_whitespace()).join(" ");
    assert_eq!(
        words(0),
        "advertiser bids wins win_rate impressions spend average_cpm clicks conversions conversion_value"
    );
    assert_eq!(words(1), "Acme 4 3 75.0% 2 0.003500 1.166666 1 1 12.500000");
    assert!(run(&server, "report --by devicetype").unwrap().contains("\ndesktop "));
    assert!(run(&server, "report --by devicetype --csv").unwrap().contains("\n2,"));
    let csv = run(&server, "report --by site --campaign c --csv").unwrap();
    assert_eq!(csv.lines().nth(1), Some("a.example,,2,,2,0.003000,1.500000,1,1,12.500000,USD"));
    assert_eq!(server.call("campaigns/csv", json!([{"by": ["site"]}])), csv);
}

#[test]
fn a_plan_has_the_days_of_the_flight_that_are_nearest_to_today() {
    let flight = |id, start, end| campaign(id, 1.0, json!({"budget": {"total": 30}, "start": start, "end": end}));
    let open = campaign("open", 2.5, json!({"budget": {"daily": 5, "pacing": "asap"}}));
    let past = flight("past", "2020-01-01", "2020-01-04T00:00:00Z");
    let server = serve(&[open, past, flight("long", "2120-01-01", "2120-03-01T00:00:00Z")], &[]);
    let days = |id: &str| server.call("campaigns/plan", json!([id]))["days"].as_array().unwrap().clone();

    let day = |day| json!({"day": day, "planned_micros": 10_000_000, "spent_micros": 0, "wins": 0});
    assert_eq!(days("past"), ["2020-01-01", "2020-01-02", "2020-01-03"].map(day));
    let long = days("long");
    assert_eq!(long[0], json!({"day": "2120-01-01", "planned_micros": 500_000, "spent_micros": null, "wins": null}));
    assert_eq!(long.len(), 31);

    assert_eq!(server.notify(&server.bid(json!({})).unwrap(), "burl", "2"), 204);
    let open = days("open");
    assert_eq!(
        json!([open[0]["planned_micros"], open[0]["spent_micros"], open[0]["wins"]]),
        json!([5_000_000, 2000, 1])
    );
    assert_eq!(open.last().unwrap()["spent_micros"], Value::Null);
}

#[test]
fn a_name_from_a_request_stays_text_in_a_spreadsheet_and_a_terminal() {
    let server = serve(&[campaign("c", 2.5, json!({}))], &[]);
    for bundle in ["=1+1", "a,\"b\"", "x\u{1b}[2j\u{9b}\0y"] {
        assert_eq!(server.notify(&server.bid(json!({"app": {"bundle": bundle}})).unwrap(), "burl", "1"), 204);
    }
    let csv = run(&server, "report --by site --csv").unwrap();
    let sites = Vec::from_iter(csv.lines().skip(1).map(|line| line.split(",,").next().unwrap()));
    assert_eq!(sites, ["\"'=1+1\"", "\"a,\"\"b\"\"\"", "\"x\u{fffd}[2j\u{fffd}\u{fffd}y\""]);
    let table = run(&server, "report --by site").unwrap();
    assert!(table.contains(r"x\u{1b}[2j") && !table.contains(|c: char| c.is_control() && c != '\n'), "{table}");
}

#[test]
fn a_mistyped_name_in_a_report_or_an_export_is_refused_with_the_likely_one() {
    let server = serve(&[clickable("shoes", json!({})), campaign("idle", 1.0, json!({}))], &[KEY]);
    trade(&server);
    server.rewrite(&[campaign("idle", 1.0, json!({}))]);
    server.call("campaigns/reload", json!([]));
    for (selection, cure) in [(json!({"campaign": "sheos"}), "shoes"), (json!({"by": ["sites"]}), "did you mean")] {
        let reply = http::post(server.private, "/campaigns/report.json", json!([selection]).to_string());
        assert!(reply.status == 400 && reply.text().contains(cure), "{}", reply.text());
    }
    for command in ["report", "export"] {
        let complaint = run(&server, &format!("{command} --campaign sheos")).unwrap_err();
        assert!(complaint.contains(r#"no campaign "sheos"; did you mean "shoes"?"#), "{complaint}");
        assert!(run(&server, &format!("{command} --campaign shoes")).unwrap().contains("shoes"));
        assert!(!run(&server, &format!("{command} --campaign idle")).unwrap().contains("shoes"));
    }
    assert!(run(&server, "export --exchange adz").unwrap_err().contains(r#"the exchange "adz""#));
}

#[test]
fn summaries_change_no_figure_and_retention_keeps_the_totals_also_into_postgres() {
    let mut server = serve(&[clickable("c", json!({}))], &[KEY, "--retention=2"]);
    trade(&server);
    let by_site = json!([["a.example", 3000, 1], ["com.example.app", 500, 0]]);
    let figures = |server: &Bidloop, by: &[&str]| rows(server, json!({"by": by}), "site spent_micros clicks");
    assert_eq!(figures(&server, &["site"]), by_site);
    let summed = "SELECT COUNT(*) FROM summaries WHERE last_entry = (SELECT MAX(id) FROM entries)";
    wait_until("the summaries", || number(&server, summed) == 5);
    assert_eq!(figures(&server, &["site"]), by_site);
    assert_eq!(figures(&server, &["site", "creative"]), by_site);

    // As if ten days had passed.
    server.stop();
    let aging = "UPDATE entries SET day = day - 10; UPDATE entry_sums SET day = day - 10; DELETE FROM notices;
                 UPDATE actions SET day = day - 10; UPDATE accounts SET day = day - 10 WHERE day > 0";
    sqlite(&server).execute_batch(aging).unwrap();
    server.restart();
    wait_until("retention", || number(&server, "SELECT COUNT(*) FROM entries") == 0);
    assert_eq!(figures(&server, &["site"]), by_site);
    assert_eq!(figures(&server, &["site", "creative"]), json!([[null, 3500, 1]]));
    assert_eq!(number(&server, "SELECT CAST(round(SUM(spend) * 1e6) AS INTEGER) FROM spending"), 3500);

    assert_eq!(server.notify(&server.bid(json!({"site": {"domain": "b.example"}})).unwrap(), "burl", "1"), 204);
    server.stop();
    let shared = Shared::start();
    let data = format!("--data={}", server.folder.path().join("bidloop-data").display());
    let moved = shared.serve(&[clickable("c", json!({}))], &[&data]);
    assert_eq!(figures(&moved, &["site"]), json!([[null, 3500, 0], ["a.example", 0, 1], ["b.example", 1000, 0]]));
    let sums = shared.postgres.sql("SELECT SUM(spend), SUM(wins), SUM(conversion_value) FROM spending");
    assert_eq!(sums.trim(), "0.004500000|4|12.500000");
}

#[test]
fn a_report_with_too_many_rows_is_refused_and_a_narrower_one_is_exact_while_the_summaries_catch_up() {
    let mut server = serve(&[campaign("c", 2.5, json!({}))], &[]);
    server.stop();
    let filling = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n <= 200000)
                   INSERT INTO entries SELECT n, 20000, 'c', 0, '', '', '', 's' || n, '', n % 2 + 1,
                                              1, 1, 0, 0, 0, 1000, 0, 1000, 0, 0, 0 FROM numbers;
                   UPDATE ledger SET state = json_set(state, '$.last_entry', 200001)";
    sqlite(&server).execute_batch(filling).unwrap();
    server.restart();
    wait_until("a first batch", || number(&server, "SELECT COUNT(*) FROM summaries") == 5);
    assert_eq!(rows(&server, json!({"by": ["devicetype"]}), "devicetype wins"), json!([[1, 100_000], [2, 100_001]]));
    server.process.kill();
    let complaint = run(&server, "report --by site").unwrap_err();
    assert!(complaint.contains("over 200000 rows; narrow it"), "{complaint}");
}
