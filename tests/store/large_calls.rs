//! A call of many rows commits in installments, and is still stored whole or not at all.

use std::path::Path;

use bidloop::store::Config;
use tempfile::TempDir;

use crate::fixture::{EVENTS, Fixture, assert_refused, rows, sqlite};

/// A store with the rows 0 to 9, which refuses the row 45,000 and then cannot delete the row 30,000.
fn store_that_cannot_undo(config: Config) -> Fixture {
    let fixture = Fixture::open(config);
    fixture.events.write(rows(&EVENTS, 0..10, "")).wait().unwrap();
    refuse(fixture.folder.path(), "INSERT", "new.id = 45000");
    refuse(fixture.folder.path(), "DELETE", "old.id = 30000");
    fixture
}

fn refuse(folder: &Path, action: &str, condition: &str) {
    let raise = format!("SELECT raise(ABORT, 'no {action}')");
    let trigger = format!("CREATE TRIGGER no_{action} BEFORE {action} ON events WHEN {condition} BEGIN {raise}; END");
    sqlite(folder).execute_batch(&trigger).unwrap();
}

fn allow(folder: &Path, action: &str) {
    sqlite(folder).execute_batch(&format!("DROP TRIGGER no_{action}")).unwrap();
}

#[test]
fn a_transaction_gets_its_turn_in_the_middle_of_a_large_call() {
    let fixture = Fixture::open(Config::default());
    let mut connection = fixture.store.database().connection();
    let written = fixture.events.write(rows(&EVENTS, 0..200_000, ""));
    // Turns go by order of asking, so this thread has one after each installment for which it waits.
    let seen = loop {
        let mut transaction = connection.write("test").unwrap();
        let count = transaction.query_one("SELECT count(*) FROM events", &[], |row| row.integer(0)).unwrap();
        if count != Some(0) {
            break count.unwrap();
        }
    };
    assert!(seen < 200_000, "the whole call went first");
    written.wait().unwrap();
    assert_eq!(fixture.count("events"), 200_000);
    assert_eq!(fixture.reopen(Config::default()).count("events"), 200_000);
}

#[test]
fn a_large_call_that_fails_late_leaves_nothing_and_takes_no_earlier_row_with_it() {
    let fixture = Fixture::open(Config::default());
    fixture.events.write(rows(&EVENTS, 0..10, "")).wait().unwrap();
    refuse(fixture.folder.path(), "INSERT", "new.id = 45000");
    assert_refused(fixture.events.write(rows(&EVENTS, 5..50_000, "")).wait(), "no INSERT");
    assert_eq!(fixture.count("events"), 10);
}

#[test]
fn what_is_left_of_a_large_call_goes_before_the_next_call_or_at_the_next_start() {
    let fixture = store_that_cannot_undo(Config::default());
    assert!(fixture.events.write(rows(&EVENTS, 10..50_000, "")).wait().is_err());
    assert!(fixture.count("events") > 10);
    assert!(fixture.events.write(rows(&EVENTS, -1..0, "")).wait().is_err(), "a later undoing would delete this row");
    allow(fixture.folder.path(), "DELETE");

    // A copy is in the state that a crash would leave.
    let copy = TempDir::new().unwrap();
    sqlite(fixture.folder.path()).execute("VACUUM INTO ?", [copy.path().join("events.db").to_str()]).unwrap();
    assert_eq!(Fixture::open_in(copy, Config::default()).count("events"), 10);

    fixture.events.write(rows(&EVENTS, -1..0, "")).wait().unwrap();
    assert_eq!(fixture.reopen(Config::default()).count("events"), 11);
}

#[cfg(feature = "postgres")]
#[test]
fn a_large_call_is_forwarded_only_once_it_is_whole() {
    use crate::fixture::forwarding_to;
    use crate::support::postgres::Postgres;
    use crate::support::wait_until;

    let postgres = Postgres::start();
    let fixture = store_that_cannot_undo(Config::default());
    assert!(fixture.events.write(rows(&EVENTS, 10..50_000, "")).wait().is_err());
    let fixture = fixture.reopen(forwarding_to(postgres.url()));
    let forwarded = || postgres.sql("SELECT count(*) FROM events");
    wait_until("the first rows", || forwarded() != "0");
    assert_eq!(forwarded(), "10");

    allow(fixture.folder.path(), "DELETE");
    allow(fixture.folder.path(), "INSERT");
    fixture.events.write(rows(&EVENTS, 100_000..150_000, "")).wait().unwrap();
    wait_until("the journal to drain", || fixture.count("events") == 0);
    assert_eq!(forwarded(), "50010");
}
