//! Reads of the device log while its index in SQLite lags behind, and while rows are deleted under it.

use std::ops::Range;
use std::time::Duration;

use bidloop::engine::time::now_ms;
use bidloop::store::{Config, DeviceLog};
use rusqlite::Connection;
use serde_json::json;

use crate::device_log::{open, pages, write};
use crate::fixture::{Fixture, sqlite};
use crate::support::wait_until;

/// The index holds the rows up to its mark and nothing else, and no new row can land below the mark.
pub fn assert_index_matches(database: &Connection) {
    let faults = "WITH wanted AS (SELECT unit, time, id, rowid FROM device_log WHERE rowid <= (SELECT * FROM device_log_indexed)),
             found AS (SELECT unit, time, id, place FROM device_log_index)
        SELECT (SELECT count(*) FROM (SELECT * FROM wanted EXCEPT SELECT * FROM found)),
               (SELECT count(*) FROM (SELECT * FROM found EXCEPT SELECT * FROM wanted)),
               through > (SELECT coalesce(max(rowid), 0) FROM device_log) FROM device_log_indexed";
    assert_eq!(database.query_row(faults, [], |row| row.try_into()), Ok((0, 0, false)));
}

fn put(log: &DeviceLog, ids: impl IntoIterator<Item = i64>, start_ms: i64) {
    let row = |id| json!({"id": id, "unit": "u", "field": "f", "value": 0, "time": start_ms + id / 3});
    write(log, ids.into_iter().map(row));
}

#[track_caller]
fn assert_reads(log: &DeviceLog, ids: Range<i64>) {
    for limit in [1, 4, 1000] {
        let found = pages(log, json!({"unit": "u", "limit": limit})).concat();
        assert_eq!(found, Vec::from_iter(ids.clone().map(|id| id.to_string())));
    }
}

fn wait_for_index(fixture: &Fixture, rows: i64) {
    wait_until("the index to hold the rows", || fixture.count("device_log_index") == rows);
    assert_index_matches(&sqlite(fixture.folder.path()));
}

fn reopen(fixture: Fixture, config: Config) -> (DeviceLog, Fixture) {
    let fixture = fixture.reopen(config);
    (DeviceLog::attach(&fixture.store).unwrap(), fixture)
}

#[test]
fn pages_merge_indexed_rows_with_newer_ones_even_while_indexing_fails() {
    let (log, fixture) = open(Config::default());
    put(&log, (10..40).step_by(2), 0);
    wait_for_index(&fixture, 15);
    let other = sqlite(fixture.folder.path());
    let stall = "CREATE TRIGGER stall BEFORE UPDATE ON device_log_indexed BEGIN SELECT raise(FAIL, 'not now'); END";
    other.execute_batch(stall).unwrap();
    put(&log, (10..40).rev(), 0);
    write(&log, (0..9000).map(|_| json!({"unit": "other", "field": "f", "value": 0, "time": 5})));
    assert_reads(&log, 10..40);
    assert_eq!(pages(&log, json!({"unit": "u", "from": 5, "to": 6})), [["15", "16", "17"]]);
    assert_eq!(fixture.count("device_log_index"), 15);

    other.execute_batch("DROP TRIGGER stall").unwrap();
    wait_for_index(&fixture, 9030);
    assert_reads(&log, 10..40);
}

#[test]
fn rows_that_take_the_places_of_expired_ones_are_read() {
    let ((log, fixture), now) = (open(Config::default()), now_ms());
    put(&log, 10..20, now);
    put(&log, 50..90, 0);
    wait_for_index(&fixture, 50);
    let (log, fixture) = reopen(fixture, Config { retention: Some(Duration::from_secs(86_400)), ..Config::default() });
    wait_for_index(&fixture, 10);
    assert_reads(&log, 10..20);

    let (log, fixture) = reopen(fixture, Config::default());
    put(&log, 20..30, now);
    assert_reads(&log, 10..30);
    wait_for_index(&fixture, 20);
}

#[test]
fn the_index_is_made_again_when_a_restore_has_renumbered_the_rows() {
    let (log, fixture) = open(Config::default());
    put(&log, [10, 10, 10].into_iter().chain(11..20), 0);
    wait_for_index(&fixture, 10);
    fixture.store.close();
    sqlite(fixture.folder.path()).execute_batch("UPDATE device_log SET rowid = id - 9").unwrap();
    let (log, fixture) = reopen(fixture, Config::default());
    assert_reads(&log, 10..20);
    wait_for_index(&fixture, 10);
}

#[test]
fn a_large_table_is_indexed_in_short_steps_across_gaps_in_its_rowids() {
    let (_, fixture) = open(Config::default());
    fixture.store.close();
    let restore = "
        WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < 50000)
        INSERT INTO device_log (rowid, id, unit, field, kind, time)
        SELECT n + n / 45000 * 1000000000000, n, 'u', 'f', 'null', 0 FROM numbers;
        CREATE TRIGGER short BEFORE UPDATE ON device_log_indexed
        WHEN (SELECT count(*) FROM device_log_index WHERE place > old.through) > 20000
        BEGIN SELECT raise(FAIL, 'too many at once'); END";
    sqlite(fixture.folder.path()).execute_batch(restore).unwrap();
    let (_, fixture) = reopen(fixture, Config::default());
    wait_for_index(&fixture, 50_000);
}

#[test]
#[cfg(feature = "postgres")]
fn forwarded_rows_leave_the_index() {
    let postgres = crate::support::postgres::Postgres::start();
    let (log, fixture) = open(Config::default());
    put(&log, 10..30, 0);
    wait_for_index(&fixture, 20);
    let (log, fixture) = reopen(fixture, Config { database: Some(postgres.url()), ..Config::default() });
    put(&log, 30..40, 0);
    assert_reads(&log, 10..40);
    wait_until("the journal to empty", || fixture.count("device_log") == 0);
    wait_for_index(&fixture, 0);
    assert_reads(&log, 10..40);
    assert_eq!(postgres.sql("SELECT count(*) FROM pg_indexes WHERE indexname = 'device_log_by_unit_time_id'"), "1");
}
