//! The store on SQLite alone.

use std::time::Duration;

use bidloop::store::{Column, Config, Error, Reader, Rows, Store, Table, Value};

use crate::fixture::{COLUMNS, EVENTS, Fixture, LEDGER, assert_refused, rows, select, sqlite};
use crate::support::wait_until;

const FAR_AHEAD_MS: i64 = i64::MAX;

#[test]
fn the_same_id_twice_is_stored_once_and_the_first_row_stays() {
    let fixture = Fixture::open(Config::default());
    fixture.events.write(rows(&EVENTS, 0..2, "first")).wait().unwrap();
    let fixture = fixture.reopen(Config::default());
    fixture.events.write(rows(&EVENTS, 1..3, "second")).wait().unwrap();
    let notes = select(fixture.store.reader(), "SELECT note FROM events ORDER BY id", &[]).concat();
    assert_eq!(notes, ["first", "first", "second"].map(Value::from));
}

#[test]
fn placeholders_go_by_their_number_and_not_by_their_place() {
    let fixture = Fixture::open(Config::default());
    let found = select(fixture.store.reader(), "SELECT $3, $1, $3", &[1.into(), 2.into(), "three".into()]);
    assert_eq!(found, [["three".into(), 1.into(), "three".into()]]);
    assert_refused(fixture.store.reader().journal("SELECT $2", &[1.into()], |_| Ok(())), "$2");
}

#[test]
fn the_bundled_sqlite_is_past_the_bug_that_could_corrupt_its_log_under_a_second_writer() {
    assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
}

#[test]
fn a_row_that_either_database_would_refuse_is_refused_at_once() {
    static NAMED: Table = Table::new("named", 1, &[Column::text("id")]);
    let mut rows = Rows::new(&EVENTS);
    assert_refused(rows.push(&[1.into(), "a\0b".into(), 0.into()]), "`note` holds a NUL");
    assert_refused(rows.push(&[1.into(), Value::Null, Value::Null]), "`time` may not be null");
    assert_refused(rows.push(&["1".into(), Value::Null, 0.into()]), "`id` must be an integer");
    assert_refused(rows.push(&[1.into()]), "3 columns");
    assert_refused(Rows::new(&NAMED).push(&["x".repeat(1025).into()]), "longer than 1024");
    assert!(rows.is_empty());
}

#[test]
fn a_call_that_sqlite_refuses_leaves_nothing_and_its_neighbours_commit() {
    let mut config = Config::default();
    (config.batch.delay, config.batch.batch_rows) = (Duration::from_secs(3600), 30);
    let folder = Fixture::open(Config::default()).folder;
    let trigger = "CREATE TRIGGER no BEFORE INSERT ON events WHEN new.id = 15 BEGIN SELECT raise(ABORT, 'not 15'); END";
    sqlite(folder.path()).execute_batch(trigger).unwrap();
    let fixture = Fixture::open_in(folder, config);
    let [first, second, third] = [0, 10, 20].map(|from| fixture.events.write(rows(&EVENTS, from..from + 10, "")));
    assert_eq!((first.wait(), third.wait()), (Ok(()), Ok(())));
    assert!(!assert_refused(second.wait(), "not 15").is_retryable());
    assert_eq!((fixture.count("events"), fixture.count("events WHERE id BETWEEN 10 AND 19")), (20, 0));
}

#[test]
fn a_write_waits_out_another_programs_transaction() {
    let fixture = Fixture::open(Config::default());
    let other = sqlite(fixture.folder.path());
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let patient = fixture.events.write(rows(&EVENTS, 0..1, ""));
    // Longer than SQLite's own busy timeout.
    assert_eq!(fixture.events.write(rows(&EVENTS, 1..2, "")).wait_timeout(Duration::from_millis(2500)), None);
    other.execute_batch("COMMIT").unwrap();
    assert_eq!(patient.wait(), Ok(()));
}

#[test]
fn a_second_writer_is_locked_out_and_a_reader_is_not() {
    let fixture = Fixture::open(Config::default());
    fixture.events.write(rows(&EVENTS, 0..3, "")).wait().unwrap();
    assert_refused(Store::open(fixture.folder.path(), Config::default()), "in use by another process");
    let reader = Reader::open(fixture.folder.path(), None, &[&EVENTS]).unwrap();
    assert_eq!(select(&reader, "SELECT id FROM events", &[]).len(), 3);
    assert_refused(reader.journal("DELETE FROM events", &[], |_| Ok(())), "readonly");
    assert_refused(
        Reader::open(&fixture.folder.path().join("absent"), None, &[])
            .and_then(|reader| reader.journal("SELECT 1", &[], |_| Ok(()))),
        "cannot open",
    );
}

#[test]
fn a_newer_table_or_file_is_refused_by_name() {
    let Fixture { store, folder, .. } = Fixture::open(Config::default());
    sqlite(folder.path()).execute_batch("UPDATE bidloop_schema SET version = 7 WHERE name = 'events'").unwrap();
    let words = "table `events` in events.db has a newer schema, version 7";
    assert_refused(store.attach(&EVENTS), words);
    assert_refused(Reader::open(folder.path(), None, &[&EVENTS]), words);
    store.close();
    sqlite(folder.path()).execute_batch("PRAGMA user_version = 9").unwrap();
    assert_refused(Store::open(folder.path(), Config::default()), "events.db has a newer schema, version 9");
}

#[test]
fn a_damaged_file_is_reported_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let (path, junk) = (folder.path().join("events.db"), "not a database ".repeat(100));
    std::fs::write(&path, &junk).unwrap();
    assert_refused(Store::open(folder.path(), Config::default()), ".recover");
    assert_eq!(std::fs::read_to_string(path).unwrap(), junk);
}

#[test]
fn a_description_that_is_not_plain_is_refused() {
    static QUOTED: Table = Table::new("a\"; DROP TABLE events; --", 1, COLUMNS);
    static UNKNOWN: Table = Table::new("unknown", 1, COLUMNS).indexes(&[&["absent"]]);
    let store = Fixture::open(Config::default());
    assert_refused(store.store.attach(&QUOTED), "a-z");
    assert_refused(store.store.attach(&UNKNOWN), "column that it lacks");
}

#[test]
fn closing_writes_what_is_queued_into_the_one_file() {
    let fixture = Fixture::open(Config::default());
    (0..500).for_each(|id| drop(fixture.events.write(rows(&EVENTS, id..id + 1, ""))));
    fixture.store.close();
    assert_eq!(fixture.events.write(rows(&EVENTS, 0..1, "")).wait(), Err(Error::Closed));
    let copy = tempfile::tempdir().unwrap();
    std::fs::copy(fixture.folder.path().join("events.db"), copy.path().join("events.db")).unwrap();
    assert_eq!(Fixture::open_in(copy, Config::default()).count("events"), 500);
}

#[test]
fn retention_deletes_old_rows_but_no_essential_one() {
    let fixture = Fixture::open(Config::default());
    fixture.ledger.write(rows(&LEDGER, 0..8, "old")).wait().unwrap();
    fixture.events.write(rows(&EVENTS, 0..45_000, "old")).wait().unwrap();
    fixture.events.write_row(&[(-1).into(), "new".into(), FAR_AHEAD_MS.into()]).wait().unwrap();
    let fixture = fixture.reopen(Config::default());
    assert_eq!(fixture.count("events"), 45_001, "without a retention period nothing is deleted");

    let fixture = fixture.reopen(keeping_a_day());
    wait_until("old events to go", || fixture.count("events") == 1);
    fixture.store.close();
    assert_eq!((fixture.count("ledger"), fixture.count("events WHERE note = 'new'")), (8, 1));
}

#[test]
fn retention_outruns_batches_that_follow_each_other_without_a_pause() {
    let fixture = Fixture::open(Config::default());
    fixture.events.write(rows(&EVENTS, 0..200_000, "old")).wait().unwrap();
    let batches = [0, 1, 2, 3, 4].map(|batch| rows(&LEDGER, batch * 30_000..(batch + 1) * 30_000, ""));
    let fixture = fixture.reopen(keeping_a_day());
    let [.., last] = batches.map(|rows| fixture.ledger.write(rows));
    last.wait().unwrap();
    assert_eq!(fixture.count("events"), 0);
}

fn keeping_a_day() -> Config {
    Config { retention: Some(Duration::from_secs(86_400)), ..Config::default() }
}
