//! `log/write` and `log/read`.

use crate::support::time::{now_ms, parse_rfc3339};
use bidloop::device_log::DeviceLog;
use bidloop::engine::block_on;
use bidloop::store::Config;
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_refused};
use crate::support::{Bidloop, http, mutations};

pub fn open(config: Config) -> (DeviceLog, Fixture) {
    let fixture = Fixture::open(config);
    (DeviceLog::attach(&fixture.store).unwrap(), fixture)
}

pub fn write(log: &DeviceLog, rows: impl IntoIterator<Item = Value>) {
    block_on(log.write(&Value::from_iter(rows).to_string())).unwrap();
}

/// The ids on each page.
pub fn pages(log: &DeviceLog, mut query: Value) -> Vec<Vec<String>> {
    let mut pages = Vec::new();
    while pages.is_empty() || !query["cursor"].is_null() {
        let page = json!(log.read(&query.to_string()).unwrap());
        pages.push(page["rows"].as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().into()).collect());
        query["cursor"] = page["next"].clone();
    }
    pages
}

fn assert_values_keep_their_type(log: &DeviceLog, before_reading: impl FnOnce()) {
    let values = r#"1 "1" 1.0 -2.50e-3 123456789012345678901234567890 true "true" false null "null" "" "é\n\"\\';--""#;
    let rows = Vec::from_iter(values.split(' ').map(|value| format!(r#"{{"unit":"u","field":"f","value":{value}}}"#)));
    assert_eq!(block_on(log.write(&format!("[{}]", rows.join(",")))), Ok(rows.len()));
    before_reading();
    let page = serde_json::to_string(&log.read(r#"{"unit":"u"}"#).unwrap()).unwrap();
    let found = page.split(r#""value":"#).skip(1).map(|rest| rest.split_once(r#","time""#).unwrap().0);
    assert_eq!(Vec::from_iter(found).join(" "), values);
}

#[test]
fn values_keep_their_type_and_digits_in_sqlite() {
    assert_values_keep_their_type(&open(Config::default()).0, || {});
}

#[test]
fn a_call_with_one_bad_row_is_refused_whole_with_the_row_and_the_cause() {
    let (log, fixture) = open(Config::default());
    let (good, long) = (r#"{"unit":"u","field":"f","value":1}"#, "x".repeat(513));
    for (bad, cause) in [
        (r#"{"unit":"u","field":"f"}"#.into(), "missing field `value`"),
        (good.replace("1}", r#"1,"tiem":5}"#), "unknown field `tiem`"),
        (good.replace('1', "[1]"), "`value` must be a string, a number"),
        (good.replace('1', r#""a\u0000""#), "`value` holds a NUL"),
        (good.replace('1', r#""\ud800""#), "`value` holds half a surrogate"),
        (good.replace('1', &format!("\"{}\"", "x".repeat((1 << 20) + 1))), "`value` is longer"),
        (good.replace(r#""u""#, "7"), "`unit` must be a string"),
        (good.replace(r#""f""#, r#""""#), "`field` must be a string of 1 to 512"),
        (good.replace("1}", &format!(r#"1,"id":"{long}"}}"#)), "`id` must be a string of 1 to 512"),
        (good.replace("1}", r#"1,"time":"2027-02-30T00:00:00Z"}"#), "`time` must be"),
        (good.replace("1}", r#"1,"time":1800000000000000}"#), "`time` must be"),
        (r#"["u","f",1]"#.into(), "invalid type: sequence"),
    ] {
        let error = assert_refused(block_on(log.write(&format!("[{good},{bad},{good}]"))), &format!("row 2: {cause}"));
        assert!(!error.is_retryable());
    }
    assert_refused(block_on(log.write(&format!("[{}]", vec![good; 100_001].join(",")))), "100000 rows at most");
    assert_eq!((block_on(log.write("[]")), fixture.count("device_log")), (Ok(0), 0));
}

#[test]
fn pages_cover_one_unit_and_time_range_in_order_without_gaps() {
    let (log, _fixture) = open(Config::default());
    let row = |id: i64, unit| json!({"id": id, "unit": unit, "field": "f", "value": 0, "time": id / 10 * 1000});
    write(&log, (10..60).rev().map(|id| row(id, if id % 2 == 0 { "even" } else { "odd" })));
    let found = pages(&log, json!({"unit": "even", "from": 2000, "to": "1970-01-01T01:00:04+01:00", "limit": 4}));
    assert_eq!(found, [&["20", "22", "24", "26"][..], &["28", "30", "32", "34"], &["36", "38"]]);
    assert_eq!(pages(&log, json!({"unit": "odd", "limit": 25})).len(), 1);
    assert_eq!(pages(&log, json!({"unit": "' OR 1=1 --"})).concat().len(), 0);

    write(&log, (0..6).map(|_| json!({"unit": "large", "field": "f", "value": "x".repeat(1 << 20)})));
    assert_eq!(Vec::from_iter(pages(&log, json!({"unit": "large"})).iter().map(Vec::len)), [3, 3]);
    assert_refused(log.read(r#"{"unit": "u", "limit": 10001}"#), "`limit` must be from 1 to 10000");
    assert_refused(log.read(r#"{"unit": "u", "cursor": "?"}"#), "`cursor` must be");
    assert_refused(log.read(r#"{"unit": "u", "form": 0}"#), "unknown field `form`");
}

#[test]
#[cfg(feature = "postgres")]
fn a_read_sees_each_row_once_wherever_it_is_now() {
    let postgres = crate::support::postgres::Postgres::start();
    let (log, fixture) = open(Config { database: Some(postgres.url()), ..Config::default() });
    let drain = || crate::support::wait_until("the journal to empty", || fixture.count("device_log") == 0);
    assert_values_keep_their_type(&log, drain);

    let row = |id, time| json!({"id": id, "unit": "mixed", "field": "f", "value": 0, "time": time});
    write(&log, [row("a", 1), row("B", 1), row("e", 5)]);
    drain();
    postgres.sql(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not now''; END';
         CREATE TRIGGER stall BEFORE INSERT ON device_log EXECUTE FUNCTION stall()",
    );
    write(&log, [row("C", 1), row("d", 4), row("a", 6), row("f", 7)]);
    for limit in 1..=7 {
        assert_eq!(pages(&log, json!({"unit": "mixed", "limit": limit})).concat(), ["B", "C", "a", "d", "e", "f"]);
    }
    assert_eq!(fixture.count("device_log"), 4, "these must be in the journal for this to prove anything");
}

#[test]
fn the_server_offers_both_functions_and_counts_their_rows() {
    let (server, before) = (Bidloop::start(&[], &[]), now_ms());
    let row = json!({"id": "one", "unit": "u", "field": "f", "value": 21.5});
    assert_eq!(
        (server.call("log/write", json!([row])), server.call("log/write", json!([[row, row]]))),
        (1.into(), 2.into())
    );
    let page = server.call("log/read", json!([{"unit": "u"}]));
    let time = page["rows"][0]["time"].as_str().unwrap();
    assert!((before..=now_ms()).contains(&parse_rfc3339(time).unwrap()));
    assert_eq!(
        page,
        json!({"rows": [{"id": "one", "unit": "u", "field": "f", "value": 21.5, "time": time}], "next": null})
    );
    assert_eq!(http::post(server.private, "/log/write.json", "[{}]").status, 400);
    let metrics = http::get(server.private, "/metrics").text();
    for line in [r#"bidloop_rows_written_total{table="device_log"} 1"#, "# TYPE bidloop_batch_rows histogram"] {
        assert!(metrics.lines().any(|found| found == line), "{line} is missing from {metrics}");
    }
}

#[test]
fn hostile_rows_and_queries_are_answered_or_refused() {
    let (log, fixture) = open(Config::default());
    let samples = [
        r#"[{"unit":"u","field":"f\u00e9","value":-1.5e3,"time":"2027-01-01T00:00:00.5+01:00","id":7},{"unit":"u","field":"f","value":"a\n"}]"#,
        r#"{"unit":"u","field":"f","value":null,"time":1800000000000}"#,
        r#"{"unit":"u","from":0,"to":"2030-01-01T00:00:00Z","limit":5,"cursor":"12:a"}"#,
    ];
    for json in mutations(&samples) {
        let json = String::from_utf8_lossy(&json);
        for error in [block_on(log.write(&json)).err(), log.read(&json).err()].into_iter().flatten() {
            assert!(!error.is_retryable() && error.to_string().len() < 1500, "{json}: {error}");
        }
    }
    assert!(fixture.count("device_log") > 0);
}
