//! Reads of the device log while its index in SQLite lags behind, and while rows are deleted under it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bidloop::store::{Config, DeviceLog};
use bidloop::text::time::now_ms;
use rusqlite::Connection;
use serde_json::json;

use crate::device_log::{open, pages, write};
use crate::fixture::{Fixture, sqlite};
use crate::support::wait_until;

fn index(fixture: &Fixture) -> Connection {
    Connection::open(fixture.folder.path().join("log-index.db")).unwrap()
}

fn number(fixture: &Fixture, sql: &str) -> i64 {
    index(fixture).query_row(sql, [], |row| row.get(0)).unwrap()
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

fn wait_for_index(fixture: &Fixture) {
    let last = sqlite(fixture.folder.path()).query_row("SELECT max(rowid) FROM device_log", [], |row| row.get(0));
    wait_until("the index to reach the last row", || Ok(number(fixture, "SELECT through FROM mark")) == last);
}

fn reopen(fixture: Fixture, config: Config) -> (DeviceLog, Fixture) {
    let fixture = fixture.reopen(config);
    (DeviceLog::attach(&fixture.store).unwrap(), fixture)
}

#[test]
fn pages_merge_indexed_rows_with_newer_ones_even_while_indexing_fails() {
    let (log, fixture) = open(Config::default());
    put(&log, (10..40).step_by(2), 0);
    wait_for_index(&fixture);
    let stall = "CREATE TRIGGER stall BEFORE UPDATE ON mark BEGIN SELECT raise(FAIL, 'not now'); END";
    index(&fixture).execute_batch(stall).unwrap();
    put(&log, (10..40).rev(), 0);
    write(&log, (0..40_000).map(|_| json!({"unit": "other", "field": "f", "value": 0, "time": 5})));
    assert_reads(&log, 10..40);
    assert_eq!(pages(&log, json!({"unit": "u", "from": 5, "to": 6})), [["15", "16", "17"]]);
    assert_eq!(number(&fixture, "SELECT count(*) FROM entries"), 15);

    index(&fixture).execute_batch("DROP TRIGGER stall").unwrap();
    wait_for_index(&fixture);
    assert_eq!(number(&fixture, "SELECT count(*) FROM entries"), 40_030);
    assert_reads(&log, 10..40);
}

#[test]
fn reads_go_through_the_index() {
    let (log, fixture) = open(Config::default());
    put(&log, 10..20, 0);
    wait_for_index(&fixture);
    index(&fixture).execute_batch("DELETE FROM entries WHERE id = '10'").unwrap();
    assert_reads(&log, 11..20);
}

fn keeping_a_day() -> Config {
    Config { retention: Some(Duration::from_secs(86_400)), ..Config::default() }
}

#[test]
fn rows_that_take_the_places_of_deleted_ones_are_read() {
    let (log, fixture) = open(Config::default());
    put(&log, 10..90, 0);
    wait_for_index(&fixture);
    sqlite(fixture.folder.path()).execute_batch("DELETE FROM device_log WHERE id >= '20'").unwrap();
    assert_reads(&log, 10..20);
    let (log, fixture) = reopen(fixture, Config::default());
    put(&log, (20..30).rev(), 0);
    assert_reads(&log, 10..30);
    wait_for_index(&fixture);
    assert_reads(&log, 10..30);
}

#[test]
fn expired_rows_leave_the_index_and_return_to_it_after_a_restore() {
    let (log, fixture) = open(Config::default());
    write(&log, (0..40_000).map(|_| json!({"unit": "other", "field": "f", "value": 0, "time": 5})));
    put(&log, 10..20, 0);
    put(&log, 20..30, now_ms());
    wait_for_index(&fixture);
    fixture.store.close();
    let file = fixture.folder.path().join("events.db");
    let backup = std::fs::read(&file).unwrap();

    let (log, fixture) = reopen(fixture, keeping_a_day());
    wait_until("old entries to go", || number(&fixture, "SELECT count(*) FROM entries") == 10);
    assert_reads(&log, 20..30);
    drop(log);
    fixture.store.close();
    let folder = { fixture }.folder;

    std::fs::write(&file, backup).unwrap();
    let fixture = Fixture::open_in(folder, Config::default());
    assert_reads(&DeviceLog::attach(&fixture.store).unwrap(), 10..30);
}

#[test]
fn the_log_of_the_database_stays_short_under_queries_that_overlap() {
    let (log, fixture) = open(Config::default());
    let (is_done, wal) = (AtomicBool::new(false), fixture.folder.path().join("events.db-wal"));
    let longest = std::thread::scope(|scope| {
        scope.spawn(|| {
            let readers = [(); 2].map(|()| sqlite(fixture.folder.path()));
            for reader in readers.iter().cycle().take_while(|_| !is_done.load(Relaxed)) {
                drop(reader.execute_batch("COMMIT"));
                reader.execute_batch("BEGIN; SELECT max(rowid) FROM device_log").unwrap();
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        let row = json!({"unit": "u", "field": "f", "value": "x".repeat(1 << 20)});
        let lengths = (0..12).map(|_| {
            write(&log, vec![row.clone(); 10]);
            std::fs::metadata(&wal).unwrap().len()
        });
        (lengths.max(), is_done.store(true, Relaxed)).0
    });
    assert!(longest < Some(100 << 20), "{longest:?}");
}

#[test]
fn the_index_is_made_again_when_it_does_not_fit_the_table() {
    let damages: [fn(&Fixture); 4] = [
        |fixture| sqlite(fixture.folder.path()).execute_batch("UPDATE device_log SET rowid = id - 9").unwrap(),
        |fixture| index(fixture).execute_batch("DELETE FROM entries WHERE id < '15'; PRAGMA user_version = 2").unwrap(),
        |fixture| std::fs::write(fixture.folder.path().join("log-index.db"), "junk ".repeat(100)).unwrap(),
        |fixture| std::fs::remove_file(fixture.folder.path().join("log-index.db")).unwrap(),
    ];
    for damage in damages {
        let (log, fixture) = open(Config::default());
        put(&log, [10, 10, 10].into_iter().chain(11..20), 0);
        wait_for_index(&fixture);
        fixture.store.close();
        damage(&fixture);
        let (log, fixture) = reopen(fixture, Config::default());
        assert_reads(&log, 10..20);
        wait_for_index(&fixture);
        assert_reads(&log, 10..20);
    }
}

#[test]
fn rows_are_read_when_there_can_be_no_index() {
    let fixture = Fixture::open(Config::default());
    std::fs::create_dir(fixture.folder.path().join("log-index.db")).unwrap();
    let log = DeviceLog::attach(&fixture.store).unwrap();
    put(&log, 10..20, 0);
    assert_reads(&log, 10..20);
}

#[test]
#[cfg(feature = "postgres")]
fn the_index_goes_once_rows_are_forwarded() {
    let postgres = crate::support::postgres::Postgres::start();
    let (log, fixture) = open(Config::default());
    put(&log, 10..30, 0);
    wait_for_index(&fixture);
    let (log, fixture) = reopen(fixture, Config { database: Some(postgres.url()), ..Config::default() });
    put(&log, 30..40, 0);
    assert_reads(&log, 10..40);
    wait_until("the journal to empty", || fixture.count("device_log") == 0);
    assert_reads(&log, 10..40);
    assert!(!fixture.folder.path().join("log-index.db").exists());
    assert_eq!(postgres.sql("SELECT count(*) FROM pg_indexes WHERE indexname = 'device_log_by_unit_time_id'"), "1");
}
