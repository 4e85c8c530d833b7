//! The store in front of a real PostgreSQL.

use std::collections::BTreeSet;
use std::time::Duration;

use bidloop::store::sql::Cause;
use bidloop::store::{Config, Error, Reader, Rows, Store, Value};

use crate::fixture::{EVENTS, Fixture, LEDGER, assert_refused, collect, forwarding_to, rows, select, sqlite};
use crate::support::postgres::Postgres;
use crate::support::proxy::Proxy;
use crate::support::wait_until;

fn drain(fixture: &Fixture) {
    wait_until("the journal to empty", || fixture.count("events") + fixture.count("ledger") == 0);
}

#[test]
fn awkward_values_arrive_unchanged_and_once() {
    let postgres = Postgres::start();
    let fixture = Fixture::open(forwarding_to(postgres.url()));
    let notes = [None, Some(""), Some("NULL"), Some("\\N"), Some("a\"b\\,{}'\t\r\n\\.\n"), Some(" é😀,"), Some("12")];
    let row = |id: i64| vec![id.into(), notes[id as usize % 7].into(), [i64::MIN, i64::MAX][id as usize % 2].into()];
    // Few rows, many new rows, and many of which some are stored already.
    for ids in [0..7, 7..1000, 900..2000] {
        let mut rows = Rows::new(&EVENTS);
        ids.for_each(|id| rows.push(&row(id)).unwrap());
        fixture.events.write(rows).wait().unwrap();
        drain(&fixture);
    }
    let (reader, mut found) = (fixture.store.reader(), Vec::new());
    reader.database("SELECT id, note, time FROM events ORDER BY id", &[], collect(&mut found)).unwrap();
    assert_eq!(found, Vec::from_iter((0..2000).map(row)));
    assert_eq!(postgres.sql("SELECT note FROM events WHERE id IN (5, 12)"), " é😀,\n é😀,");

    // Rows so large that they take several slices.
    let long = "x".repeat(1000);
    fixture.ledger.write(rows(&LEDGER, 0..9000, &long)).wait().unwrap();
    drain(&fixture);
    let sql = "SELECT count(*), sum(id) FROM ledger WHERE note = $2 AND id >= $1";
    found.clear();
    reader.database(sql, &[0.into(), long.into()], collect(&mut found)).unwrap();
    assert_eq!(found, [[9000.into(), (0..9000).sum::<i64>().into()]]);
}

#[test]
fn rows_whose_commit_was_never_heard_of_are_sent_again_and_stored_once() {
    let postgres = Postgres::start();
    let proxy = Proxy::start(postgres.port);
    let fixture = Fixture::open(forwarding_to(postgres.url_at(proxy.port)));
    // A deferred trigger runs in the commit, which then waits for as long as the table `gate` is empty.
    postgres.sql(
        "CREATE TABLE gate (); CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.1); END LOOP; RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON events INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()",
    );
    fixture.events.write(rows(&EVENTS, 0..10, "")).wait().unwrap();
    wait_until("the commit", || {
        postgres.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
    });
    proxy.refuse(true);
    proxy.cut();
    postgres.sql("INSERT INTO gate DEFAULT VALUES");
    wait_until("the unheard commit", || postgres.sql("SELECT count(*) FROM events") == "10");
    assert_eq!(fixture.count("events"), 10);
    proxy.refuse(false);
    drain(&fixture);
    assert_eq!(postgres.sql("SELECT count(*) FROM events"), "10");
}

#[test]
fn reading_everywhere_misses_no_row_while_rows_move() {
    let postgres = Postgres::start();
    let fixture = Fixture::open(forwarding_to(postgres.url()));
    let export = Reader::open(fixture.folder.path(), Some(&postgres.url()), &[&EVENTS]).unwrap();
    for (round, reader) in (0..60).zip([fixture.store.reader(), &export].into_iter().cycle()) {
        fixture.events.write(rows(&EVENTS, round * 10..round * 10 + 10, "")).wait().unwrap();
        let mut found = Vec::new();
        reader.everywhere("SELECT id FROM events", &[], collect(&mut found)).unwrap();
        assert_eq!(BTreeSet::from_iter(found).len() as i64, round * 10 + 10);
        // A query that is cut short must not leave its rows to the next one.
        assert_eq!(reader.database("SELECT generate_series(1, 9)", &[], |_| Err(Error::Full)), Err(Error::Full));
    }
}

#[test]
fn a_poison_row_is_set_aside_with_its_error_and_its_neighbours_arrive() {
    let postgres = Postgres::start();
    let fixture = Fixture::open(forwarding_to(postgres.url()));
    postgres.sql("ALTER TABLE events ADD CONSTRAINT unlucky CHECK (id NOT IN (13, 1313))");
    let mut random = fastrand::Rng::with_seed(1);
    let too_large_to_index = String::from_iter((0..20_000).map(|_| random.alphanumeric()));
    let mut batch = rows(&EVENTS, 0..2000, "fine");
    batch.push(&[2000.into(), too_large_to_index.into(), 0.into()]).unwrap();
    fixture.events.write(batch).wait().unwrap();
    drain(&fixture);
    assert_eq!(postgres.sql("SELECT count(*) FROM events"), "1998");
    let aside = select(fixture.store.reader(), "SELECT content, error FROM set_aside ORDER BY rowid", &[]);
    assert_eq!(aside[0][0], Value::from(r#"{"id":13,"note":"fine","time":0}"#));
    let errors = Vec::from_iter(aside.iter().map(|row| row[1].as_text().unwrap()));
    assert!(errors.len() == 3 && errors[1].contains("unlucky") && errors[2].contains("54000"), "{errors:?}");
}

#[test]
fn a_refused_essential_row_stays_readable_and_arrives_once_the_cause_is_mended() {
    let postgres = Postgres::start();
    let fixture = Fixture::open(forwarding_to(postgres.url()));
    postgres.sql("ALTER TABLE ledger ADD CONSTRAINT unlucky CHECK (id <> 13)");
    // More than one slice, so that rows far behind the refused one must pass it.
    fixture.ledger.write(rows(&LEDGER, 0..25_000, "")).wait().unwrap();
    wait_until("the neighbours", || postgres.sql("SELECT count(*) FROM ledger") == "24999");
    wait_until("the neighbours to leave the journal", || fixture.count("ledger") == 1);
    let mut found = Vec::new();
    fixture.store.reader().everywhere("SELECT id FROM ledger WHERE id = 13", &[], collect(&mut found)).unwrap();
    assert_eq!(found, [[13.into()]]);

    postgres.sql("ALTER TABLE ledger DROP CONSTRAINT unlucky");
    drain(&fixture);
    assert_eq!((postgres.sql("SELECT count(*) FROM ledger"), fixture.count("set_aside")), ("25000".into(), 0));
}

#[test]
fn a_missing_permission_blames_no_row_and_holds_up_no_other_table() {
    let postgres = Postgres::start();
    drop(Fixture::open(forwarding_to(postgres.url())));
    postgres.sql("CREATE USER clerk PASSWORD 'pw'; GRANT SELECT, INSERT ON bidloop_schema, ledger TO clerk");
    let fixture = Fixture::open(forwarding_to(format!("postgres://clerk:pw@localhost:{}/postgres", postgres.port)));
    fixture.events.write(rows(&EVENTS, 0..45_000, "")).wait().unwrap();
    wait_until("the refusal", || postgres.process.log().contains("permission denied"));
    fixture.ledger.write(rows(&LEDGER, 0..10, "")).wait().unwrap();
    wait_until("the other table", || postgres.sql("SELECT count(*) FROM ledger") == "10");
    assert_eq!(fixture.count("events"), 45_000);

    postgres.sql("GRANT SELECT, INSERT ON events TO clerk");
    drain(&fixture);
    assert_eq!((postgres.sql("SELECT count(*) FROM events"), fixture.count("set_aside")), ("45000".into(), 0));
}

#[test]
fn a_full_journal_refuses_other_rows_before_essential_ones_and_catches_up_by_itself() {
    let mut postgres = Postgres::start();
    postgres.stop();
    let retention = Some(Duration::from_secs(1));
    let config = Config { journal_bytes: 1 << 20, retention, ..forwarding_to(postgres.url()) };
    let (fixture, note) = (Fixture::open(config.clone()), "x".repeat(100));
    assert!(!assert_refused(fixture.events.write(rows(&EVENTS, 0..5000, &note)).wait(), "alone").is_retryable());
    let fill = |fixture: &Fixture, writer: &bidloop::store::Writer, table| {
        let write = |batch: i64| writer.write(rows(table, batch * 100..batch * 100 + 100, &note)).wait();
        let accepted = (0..1000).take_while(|batch| write(*batch).is_ok()).count() as i64;
        assert!(assert_refused(write(accepted), "--journal-limit").is_retryable());
        assert_eq!(fixture.store.trouble().unwrap().cause, Cause::JournalFull);
        assert_refused(fixture.store.reader().database("SELECT 1", &[], |_| Ok(())), "is away");
        accepted * 100
    };
    let (events, ledger) = (fill(&fixture, &fixture.events, &EVENTS), fill(&fixture, &fixture.ledger, &LEDGER));
    assert!(events >= 2000 && ledger >= 1000, "{events} and {ledger}");

    let fixture = fixture.reopen(config);
    assert_refused(fixture.events.write(rows(&EVENTS, 0..100, &note)).wait(), "journal is full");
    assert!(std::fs::metadata(fixture.folder.path().join("events.db")).unwrap().len() < 1100 << 10);
    postgres.restart();
    drain(&fixture);
    assert_eq!(
        postgres.sql("SELECT count(*), (SELECT count(*) FROM ledger) FROM events"),
        format!("{events}|{ledger}")
    );
    wait_until("intake to resume", || fixture.events.write(rows(&EVENTS, -100..0, &note)).wait().is_ok());
}

#[test]
fn a_dropped_table_is_made_again_and_a_newer_one_is_refused_by_name() {
    let postgres = Postgres::start();
    let fixture = Fixture::open(forwarding_to(postgres.url()));
    for ids in [0..5, 5..8] {
        postgres.sql("DROP TABLE events");
        fixture.events.write(rows(&EVENTS, ids, "")).wait().unwrap();
        drain(&fixture);
    }
    assert_eq!(postgres.sql("SELECT count(*) FROM events"), "3");
    fixture.store.close();

    postgres.sql("UPDATE bidloop_schema SET version = 2 WHERE name = 'events'");
    let (folder, words) = (fixture.folder.path(), "table `events` in PostgreSQL has a newer schema, version 2");
    assert_refused(Store::open(folder, forwarding_to(postgres.url())).unwrap().attach(&EVENTS), words);
    assert_refused(Reader::open(folder, Some(&postgres.url()), &[&EVENTS]), words);
}

#[test]
fn a_wrong_login_stops_the_start_without_showing_the_password() {
    let (postgres, folder) = (Postgres::start(), tempfile::tempdir().unwrap());
    let open = |url| Store::open(folder.path(), forwarding_to(url));
    let wrong = open(format!("postgres://bidloop:hunter2@127.0.0.1:{}/postgres", postgres.port));
    assert!(!assert_refused(wrong, "password authentication failed").to_string().contains("hunter2"));
    assert_refused(open(format!("postgres://bidloop@127.0.0.1:{}/postgres", postgres.port)), "wants a password");
    assert_refused(open(postgres.url() + "?dbname=absent"), "\"absent\" does not exist");
}

#[test]
fn row_level_security_lets_a_large_batch_through_and_only_the_row_that_it_forbids_is_set_aside() {
    let postgres = Postgres::start();
    drop(Fixture::open(forwarding_to(postgres.url())));
    postgres.sql(
        "CREATE USER clerk PASSWORD 'pw'; GRANT SELECT, INSERT ON bidloop_schema, events, ledger TO clerk;
         ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY lucky ON events USING (id <> 13)",
    );
    let fixture = Fixture::open(forwarding_to(postgres.url() + "?user=clerk&password=pw"));
    fixture.events.write(rows(&EVENTS, 0..2000, "")).wait().unwrap();
    drain(&fixture);
    assert_eq!((postgres.sql("SELECT count(*) FROM events"), fixture.count("set_aside")), ("1999".into(), 1));
}

#[test]
fn deleting_rows_that_were_set_aside_makes_room_without_a_restart() {
    let postgres = Postgres::start();
    let fixture = Fixture::open(Config { journal_bytes: 1 << 20, ..forwarding_to(postgres.url()) });
    let other = sqlite(fixture.folder.path());
    other.execute("INSERT INTO set_aside VALUES ('1', 'events', hex(zeroblob(500000)), '', 0)", []).unwrap();
    let write = || fixture.events.write(rows(&EVENTS, 0..1, "")).wait();
    wait_until("the journal to be full", || write().is_err());
    drain(&fixture);
    other.execute("DELETE FROM set_aside", []).unwrap();
    wait_until("intake to resume", || write().is_ok());
}

#[test]
fn essential_rows_have_their_reserve_on_top_of_a_file_that_starts_over_the_limit() {
    let (mut postgres, fixture, note) = (Postgres::start(), Fixture::open(Config::default()), "x".repeat(1000));
    postgres.stop();
    fixture.ledger.write(rows(&LEDGER, -3000..0, &note)).wait().unwrap();
    let fixture = fixture.reopen(Config { journal_bytes: 1 << 20, ..forwarding_to(postgres.url()) });
    assert_refused(fixture.events.write(rows(&EVENTS, 0..1, "")).wait(), "journal is full");
    let write = |batch: &i64| fixture.ledger.write(rows(&LEDGER, batch * 10..batch * 10 + 10, &note)).wait().is_ok();
    let accepted = (0..100).take_while(write).count();
    assert!((10..30).contains(&accepted), "{accepted}");
}
