//! Blocking transactions, which must behave alike on both databases.

use std::time::Duration;

use bidloop::store::sql::{Cause, Connection, Database, Error, Input};
use bidloop::store::{Column, Config, Value};

use crate::fixture::{EVENTS, Fixture, assert_refused, rows};

const ACCOUNTS: &str = "CREATE TABLE accounts (id {text} PRIMARY KEY, spent {integer} CHECK (spent >= 0)) {strict}";
const COLUMNS: &[Column] = &[Column::text("id"), Column::integer("spent").nullable()];

fn with_accounts(database: &Database) -> Connection {
    let mut connection = database.connection();
    connection.set_timeout(crate::support::TIMEOUT);
    let mut transaction = connection.write("test").unwrap();
    transaction.migrate("accounts", &[ACCOUNTS]).unwrap();
    transaction.commit().unwrap();
    connection
}

fn on_both_databases(check: fn(&Database, Connection)) {
    let fixture = Fixture::open(Config::default());
    check(&fixture.store.database(), with_accounts(&fixture.store.database()));
    #[cfg(feature = "postgres")]
    {
        let postgres = crate::support::postgres::Postgres::start();
        let fixture = Fixture::open(crate::fixture::forwarding_to(postgres.url()));
        assert!(fixture.store.database().is_postgres());
        check(&fixture.store.database(), with_accounts(&fixture.store.database()));
    }
}

fn commit(connection: &mut Connection, sql: &str) -> Result<(), Error> {
    let mut transaction = connection.write("test")?;
    transaction.execute(sql, &[])?;
    transaction.commit()
}

fn number(connection: &mut Connection, sql: &str) -> i64 {
    connection.snapshot().unwrap().query_one(sql, &[], |row| row.integer(0)).unwrap().unwrap()
}

fn input(ids: std::ops::Range<i64>) -> Input {
    let mut input = Input::new(COLUMNS);
    for id in ids {
        input.push(&[format!("é'\"{id}").into(), (id % 10 != 0).then_some(id).into()]).unwrap();
    }
    input
}

#[test]
fn thousands_of_rows_go_in_at_once_and_the_new_ones_are_named() {
    on_both_databases(|_, mut connection| {
        let mut transaction = connection.write("test").unwrap();
        let insert = "INSERT INTO accounts SELECT * FROM input WHERE true ON CONFLICT (id) DO NOTHING";
        assert_eq!(transaction.execute_with(&input(0..3001), insert, &[]), Ok(3001));
        let returning = format!("{insert} RETURNING id");
        let mut new = transaction.query_with(&input(2900..3003), &returning, &[], |row| row.text(0).map(String::from));
        new.as_mut().unwrap().sort();
        assert_eq!(new.unwrap(), ["é'\"3001", "é'\"3002"]);

        let add = "INSERT INTO accounts SELECT * FROM input WHERE spent > $2
                   ON CONFLICT (id) DO UPDATE SET spent = accounts.spent + excluded.spent * $1";
        assert_eq!(transaction.execute_with(&input(0..100), add, &[1000.into(), 97.into()]), Ok(2));
        let join = "SELECT accounts.spent FROM input JOIN accounts USING (id)";
        let mut found = transaction.query_with(&input(97..101), join, &[], |row| row.optional_integer(0)).unwrap();
        found.sort();
        assert_eq!(found, [None, Some(97), Some(98_098), Some(99_099)]);
        transaction.commit().unwrap();
        assert_eq!(number(&mut connection, "SELECT count(*) FROM accounts"), 3003);
    });
}

#[test]
fn writers_take_turns_so_no_update_is_lost() {
    on_both_databases(|database, mut connection| {
        commit(&mut connection, "INSERT INTO accounts VALUES ('a', 0)").unwrap();
        let add_twenty = || {
            let mut connection = with_accounts(database);
            for _ in 0..20 {
                let mut transaction = connection.write("test").unwrap();
                let spent = transaction.query_one("SELECT spent FROM accounts", &[], |row| row.integer(0)).unwrap();
                transaction.execute("UPDATE accounts SET spent = $1", &[(spent.unwrap() + 1).into()]).unwrap();
                transaction.commit().unwrap();
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(add_twenty);
            }
        });
        assert_eq!(number(&mut connection, "SELECT spent FROM accounts"), 80);
    });
}

#[test]
fn a_transaction_that_is_dropped_or_has_failed_changes_nothing() {
    on_both_databases(|_, mut connection| {
        connection.write("test").unwrap().execute("INSERT INTO accounts VALUES ('dropped', 1)", &[]).unwrap();

        let mut transaction = connection.write("test").unwrap();
        transaction.execute("INSERT INTO accounts VALUES ('half', 1)", &[]).unwrap();
        assert_eq!(transaction.execute("INSERT INTO accounts VALUES ('b', -1)", &[]).unwrap_err().cause, Cause::BadRow);
        assert!(!transaction.commit().unwrap_err().outcome_unknown);
        assert_eq!(number(&mut connection, "SELECT count(*) FROM accounts"), 0);
    });
}

#[test]
fn a_column_of_the_wrong_type_is_an_error_and_never_zero() {
    on_both_databases(|_, mut connection| {
        for sql in ["SELECT '7'", "SELECT NULL", "SELECT 1.5"] {
            let error = connection.snapshot().unwrap().query(sql, &[], |row| row.integer(0)).unwrap_err();
            assert!(error.message.contains("should be an integer"), "{error}");
        }
        let read =
            |row: &bidloop::store::sql::Row| Ok::<_, Error>(Vec::from_iter(row.values().iter().map(Value::to_static)));
        let found = connection.snapshot().unwrap().query_one("SELECT sum($1), 2 > 1", &[i64::MAX.into()], read);
        assert_eq!(found, Ok(Some(vec![i64::MAX.into(), 1.into()])));
    });
}

#[test]
fn a_snapshot_delays_no_writer_and_sees_none_of_its_changes() {
    on_both_databases(|database, mut writer| {
        let mut reader = database.connection();
        let mut snapshot = reader.snapshot().unwrap();
        let mut count = || snapshot.query_one("SELECT count(*) FROM accounts", &[], |row| row.integer(0));
        assert_eq!(count(), Ok(Some(0)));
        commit(&mut writer, "INSERT INTO accounts VALUES ('a', 1)").unwrap();
        assert_eq!(count(), Ok(Some(0)));
        assert!(snapshot.execute("DELETE FROM accounts", &[]).is_err());
    });
}

#[test]
fn a_wait_for_the_lock_ends_at_the_timeout_and_is_the_trouble_until_a_commit() {
    on_both_databases(|database, mut holder| {
        let held = holder.write("test").unwrap();
        let mut waiter = database.connection();
        waiter.set_timeout(Duration::from_millis(100));
        assert_eq!(waiter.write("test").err().unwrap().cause, Cause::Busy);
        assert_eq!(database.trouble().unwrap().cause, Cause::Busy);
        held.commit().unwrap();
        assert_eq!(database.trouble(), None);
    });
}

#[test]
fn migrations_run_from_the_version_found_and_a_newer_one_is_refused() {
    on_both_databases(|_, mut connection| {
        let steps = [ACCOUNTS, "ALTER TABLE accounts ADD COLUMN note {text}"];
        let mut transaction = connection.write("test").unwrap();
        assert_eq!(transaction.migrate("accounts", &steps), Ok(1));
        assert_eq!(transaction.migrate("accounts", &steps), Ok(2));
        assert_eq!(transaction.execute("INSERT INTO accounts VALUES ('a', 1, 'noted')", &[]), Ok(1));
        let error = transaction.migrate("accounts", &steps[..1]).unwrap_err();
        assert!(error.message.contains("a newer schema, version 2"), "{error}");
    });
}

#[test]
fn nothing_is_acknowledged_once_the_file_or_its_log_is_deleted_or_replaced() {
    for (name, is_replaced) in [("events.db", false), ("events.db", true), ("events.db-wal", false)] {
        let fixture = Fixture::open(Config::default());
        let mut connection = with_accounts(&fixture.store.database());
        let mut under_way = connection.write("test").unwrap();
        under_way.execute("INSERT INTO accounts VALUES ('a', 1)", &[]).unwrap();
        assert_eq!(fixture.store.trouble(), None);

        let path = fixture.folder.path().join(name);
        std::fs::remove_file(&path).unwrap();
        if is_replaced {
            std::fs::write(&path, "").unwrap();
        }
        assert_eq!(under_way.commit().unwrap_err().cause, Cause::FileDeleted);
        assert_eq!(fixture.store.trouble().unwrap().cause, Cause::FileDeleted);
        assert!(
            assert_refused(fixture.events.write(rows(&EVENTS, 0..1, "")).wait(), "deleted or replaced").is_retryable()
        );
    }
}

#[test]
fn a_queue_of_large_batches_lets_a_transaction_in_between() {
    let fixture = Fixture::open(Config::default());
    let mut connection = with_accounts(&fixture.store.database());
    let held = connection.write("test").unwrap();
    let batches = [0, 1, 2, 3].map(|batch| rows(&EVENTS, batch * 100_000..(batch + 1) * 100_000, ""));
    let _written = batches.map(|rows| fixture.events.write(rows));
    drop(held);
    let mut transaction = connection.write("test").unwrap();
    let ahead = transaction.query_one("SELECT count(*) FROM events", &[], |row| row.integer(0)).unwrap();
    assert!(ahead <= Some(200_000), "{ahead:?} rows went first");
}

#[cfg(feature = "postgres")]
mod with_postgres {
    use super::*;
    use crate::fixture::forwarding_to;
    use crate::support::postgres::Postgres;
    use crate::support::proxy::Proxy;
    use crate::support::wait_until;

    /// A store whose connections go through a proxy.
    fn behind_proxy(postgres: &Postgres) -> (Proxy, Fixture) {
        let proxy = Proxy::start(postgres.port);
        let fixture = Fixture::open(forwarding_to(postgres.url_at(proxy.port)));
        (proxy, fixture)
    }

    fn wait_for_lock(postgres: &Postgres) {
        let fixture = Fixture::open(forwarding_to(postgres.url()));
        let mut connection = fixture.store.database().connection();
        connection.set_timeout(Duration::from_millis(300));
        wait_until("the lock", || connection.write("test").is_ok());
    }

    #[test]
    fn a_client_that_freezes_between_statements_loses_the_lock_and_cannot_commit() {
        let postgres = Postgres::start();
        let fixture = Fixture::open(forwarding_to(postgres.url()));
        let mut frozen = with_accounts(&fixture.store.database());
        frozen.set_timeout(Duration::from_secs(2));
        let mut transaction = frozen.write("test").unwrap();
        transaction.execute("INSERT INTO accounts VALUES ('a', 1)", &[]).unwrap();
        wait_for_lock(&postgres);
        assert!(transaction.commit().is_err());
        assert_eq!(number(&mut frozen, "SELECT count(*) FROM accounts"), 0);
    }

    #[test]
    fn a_client_that_freezes_in_the_middle_of_an_answer_loses_the_lock() {
        let postgres = Postgres::start();
        let fixture = Fixture::open(forwarding_to(postgres.url()));
        let mut frozen = with_accounts(&fixture.store.database());
        frozen.set_timeout(Duration::from_secs(3600));
        let mut has_frozen = false;
        let more_than_sockets_hold = "SELECT repeat('x', 100000) FROM generate_series(1, 1000)";
        let outcome = frozen.write("test").unwrap().query(more_than_sockets_hold, &[], |_| {
            if !has_frozen {
                wait_for_lock(&postgres);
                has_frozen = true;
            }
            Ok::<_, Error>(())
        });
        assert_eq!(outcome.unwrap_err().cause, Cause::Away);
    }

    #[test]
    fn only_a_commit_whose_answer_is_lost_has_an_unknown_outcome() {
        let postgres = Postgres::start();
        let (proxy, fixture) = behind_proxy(&postgres);
        let mut connection = with_accounts(&fixture.store.database());
        let mut transaction = connection.write("test").unwrap();
        proxy.cut();
        let error = transaction.execute("INSERT INTO accounts VALUES ('a', 1)", &[]).unwrap_err();
        assert_eq!((error.cause, error.outcome_unknown), (Cause::Away, false));
        drop(transaction);

        let mut transaction = connection.write("test").unwrap();
        transaction.execute("INSERT INTO accounts VALUES ('b', 1)", &[]).unwrap();
        proxy.hold_replies(true);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                wait_until("the commit", || postgres.sql("SELECT id FROM accounts") == "b");
                proxy.cut();
            });
            assert!(transaction.commit().unwrap_err().outcome_unknown);
        });
    }

    #[test]
    fn an_outage_is_the_trouble_and_the_connection_comes_back_by_itself() {
        let mut postgres = Postgres::start();
        let fixture = Fixture::open(forwarding_to(postgres.url()));
        let mut connection = with_accounts(&fixture.store.database());
        postgres.restart();
        commit(&mut connection, "DELETE FROM accounts").unwrap();
        postgres.stop();
        assert!(commit(&mut connection, "DELETE FROM accounts").is_err());
        assert_eq!(fixture.store.trouble().unwrap().cause, Cause::Away);
        postgres.restart();
        commit(&mut connection, "DELETE FROM accounts").unwrap();
        assert_eq!(fixture.store.trouble(), None);

        postgres.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'bidloop';
                      ALTER USER bidloop PASSWORD 'another'",
        );
        wait_until("the refusal", || {
            commit(&mut connection, "SELECT 1").is_err_and(|error| error.cause == Cause::Refused)
        });
        assert!(fixture.store.trouble().unwrap().message.contains("password authentication failed"));
    }
}
