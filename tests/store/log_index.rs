//! The device log's index by unit, and what version 0.1.0 left in its place.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bidloop::device_log::DeviceLog;
use bidloop::store::Config;
use serde_json::json;

use crate::device_log::{open, pages, write};
use crate::fixture::{Fixture, sqlite};

/// As version 0.1.0 made it: without an index by unit.
const FIRST_VERSION: &str = r#"
    PRAGMA journal_mode = WAL; PRAGMA user_version = 1;
    CREATE TABLE bidloop_schema (name TEXT PRIMARY KEY, version BIGINT NOT NULL);
    CREATE TABLE "device_log" ("id" TEXT NOT NULL, "unit" TEXT NOT NULL, "field" TEXT NOT NULL, "value" TEXT,
        "kind" TEXT NOT NULL, "time" INTEGER NOT NULL, UNIQUE (id)) STRICT;
    INSERT INTO bidloop_schema VALUES ('device_log', 1);
    INSERT INTO device_log VALUES ('b', 'u', 'f', '2', 'number', 20), ('a', 'u', 'f', NULL, 'null', 10)"#;

#[test]
fn a_folder_of_the_first_version_opens_whole_gains_the_index_and_loses_its_second_database() {
    let folder = tempfile::tempdir().unwrap();
    sqlite(folder.path()).execute_batch(FIRST_VERSION).unwrap();
    let leftovers = ["log-index.db", "log-index.db-wal", "log-index.db-shm"].map(|name| folder.path().join(name));
    for path in &leftovers {
        std::fs::write(path, "an index").unwrap();
    }
    let fixture = Fixture::open_in(folder, Config::default());
    let log = DeviceLog::attach(&fixture.store).unwrap();
    write(&log, [json!({"id": "c", "unit": "u", "field": "f", "value": 0, "time": 15})]);
    assert_eq!(pages(&log, json!({"unit": "u", "limit": 2})), [&["a", "c"][..], &["b"]]);
    assert!(leftovers.iter().all(|path| !path.exists()));

    let explain = "EXPLAIN QUERY PLAN SELECT * FROM device_log WHERE unit = 'u' ORDER BY time, id";
    let plan: String = sqlite(fixture.folder.path()).query_row(explain, [], |row| row.get("detail")).unwrap();
    assert!(plan.contains("device_log_by_unit_time_id"), "{plan}");
}

#[test]
fn the_log_of_the_database_stays_short_under_queries_that_overlap() {
    let (log, fixture) = open(Config::default());
    let is_done = AtomicBool::new(false);
    let wal = fixture.folder.path().join("events.db-wal");
    let mut longest = 0;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let readers = [(); 2].map(|()| sqlite(fixture.folder.path()));
            for reader in readers.iter().cycle().take_while(|_| !is_done.load(Relaxed)) {
                let _ = reader.execute_batch("COMMIT");
                reader.execute_batch("BEGIN; SELECT max(rowid) FROM device_log").unwrap();
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        let row = json!({"unit": "u", "field": "f", "value": "x".repeat(1 << 20)});
        for _ in 0..16 {
            write(&log, vec![row.clone(); 10]);
            longest = longest.max(std::fs::metadata(&wal).unwrap().len());
        }
        is_done.store(true, Relaxed);
    });
    assert!(longest < 150 << 20, "{longest}");
}
