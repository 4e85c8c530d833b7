//! Reaching a real PostgreSQL: TLS, libpq's settings, PgBouncer, and servers that will not do.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bidloop::store::{Config, Error, Reader, Store, Value};

use crate::fixture::{EVENTS, Fixture, assert_refused, collect, forwarding_to, rows};
use crate::support::postgres::{PASSWORD, PgBouncer, Postgres};
use crate::support::{bidloop, free_port, wait_until};

fn ask_with(config: &Config, sql: &str) -> Result<Value<'static>, Error> {
    let mut found = Vec::new();
    Reader::open_with(Path::new("absent"), config, &[])?.database(sql, &[], collect(&mut found))?;
    Ok(found.concat().remove(0))
}

fn ask(url: String, sql: &str) -> Result<Value<'static>, Error> {
    ask_with(&forwarding_to(url), sql)
}

fn start(url: String) -> Result<Store, Error> {
    Store::open(tempfile::tempdir().unwrap().path(), forwarding_to(url))
}

/// What `bidloop export` says with these variables. A database that it reaches has no ledger.
fn export(url: &str, variables: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output = bidloop(folder.path()).args(["export", "--database", url]).envs(variables.iter().copied()).output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

#[track_caller]
fn assert_logged_in(export_says: &str) {
    assert!(export_says.contains("no ledger"), "{export_says}");
}

#[test]
fn a_server_without_tls_gets_nothing_from_a_client_that_asks_for_it() {
    let postgres = Postgres::start();
    for query in ["sslmode=require", "sslmode=verify-full", "ssl=true", "channel_binding=require"] {
        assert_refused(start(format!("{}?{query}", postgres.url())), "TLS");
    }
    for variable in [("PGSSLMODE", "verify-full"), ("PGREQUIRESSL", "1"), ("PGCHANNELBINDING", "require")] {
        let said = export(&postgres.url(), &[variable]);
        assert!(said.contains("TLS"), "{said}");
    }
}

#[test]
fn a_url_may_list_hosts_and_name_a_socket_and_a_timeout() {
    let postgres = Postgres::start();
    let port = postgres.port;
    let at = |hosts: &str| postgres.url().replace(&format!("127.0.0.1:{port}"), hosts);
    let hosts = at(&format!("127.0.0.1:{},127.0.0.1:{port}", free_port()));
    assert_eq!(ask(format!("{hosts}?connect_timeout=30"), "SELECT inet_server_port()"), Ok(i64::from(port).into()));
    let socket = at(&format!("{}:{port}", postgres.folder.path().display()).replace('/', "%2F"));
    assert_eq!(ask(socket, "SELECT inet_client_port()"), Ok(Value::Null));
    let words = format!("host=127.0.0.1 port={port} user=bidloop password='{PASSWORD}' dbname=postgres");
    assert_eq!(ask(words, "SELECT current_user"), Ok("bidloop".into()));
}

#[test]
fn a_host_in_the_wrong_role_is_passed_over() {
    let read_only = Postgres::start_with(&["default_transaction_read_only=on"]);
    let writable = Postgres::start();
    let both = writable.url().replace("127.0.0.1", &format!("127.0.0.1:{},127.0.0.1", read_only.port));
    let port = |role| ask(format!("{both}?target_session_attrs={role}"), "SELECT inet_server_port()");
    assert_eq!(port("read-write"), Ok(i64::from(writable.port).into()));
    assert_eq!(port("prefer-standby"), Ok(i64::from(read_only.port).into()));
    assert!(assert_refused(port("standby"), "not a standby").is_retryable());
}

#[test]
fn variables_and_the_password_file_fill_in_what_the_url_leaves_out() {
    let postgres = Postgres::start();
    let port = postgres.port.to_string();
    let login = [("PGHOST", "127.0.0.1"), ("PGPORT", &port), ("PGUSER", "bidloop"), ("PGDATABASE", "postgres")];
    assert!(export("postgres://", &login).contains("wants a password"));
    assert_logged_in(&export("postgres://", &[&login[..], &[("PGPASSWORD", PASSWORD)]].concat()));

    let home = tempfile::tempdir().unwrap();
    let passfile = home.path().join(".pgpass");
    std::fs::write(&passfile, format!("*:1:*:*:wrong\n127.0.0.1:{port}:*:bidloop:{PASSWORD}\n")).unwrap();
    std::fs::set_permissions(&passfile, PermissionsExt::from_mode(0o600)).unwrap();
    assert_logged_in(&export("postgres://", &[&login[..], &[("HOME", home.path().to_str().unwrap())]].concat()));
}

#[test]
fn a_database_that_cannot_hold_all_text_is_refused_at_start() {
    let postgres = Postgres::start();
    postgres.sql("CREATE DATABASE western ENCODING 'LATIN1' TEMPLATE template0");
    assert_refused(start(postgres.url() + "?dbname=western"), "encoding is LATIN1");
}

#[test]
fn behind_pgbouncer_every_commit_is_durable_and_no_setting_reaches_another_client() {
    let postgres = Postgres::start_with(&["fsync=off", "synchronous_commit=off"]);
    let pooler = PgBouncer::start(&postgres);
    let fixture = Fixture::open(forwarding_to(postgres.url_at(pooler.port)));
    postgres.sql("ALTER TABLE events ADD COLUMN durability text DEFAULT current_setting('synchronous_commit')");
    for batch in 0..5 {
        fixture.events.write(rows(&EVENTS, batch * 600..(batch + 1) * 600, "")).wait().unwrap();
        let mut connection = fixture.store.database().connection();
        let mut transaction = connection.write("test").unwrap();
        transaction.execute("INSERT INTO events VALUES ($1, '', 0)", &[(-1 - batch).into()]).unwrap();
        transaction.commit().unwrap();
    }
    wait_until("the journal to empty", || fixture.count("events") == 0);
    assert_eq!(postgres.sql("SELECT durability, count(*) FROM events GROUP BY 1"), "on|3005");

    // The pool has one connection to the server, so this client gets the one that we have used.
    let left = "SELECT (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name NOT IN
                        ('application_name', 'client_encoding')) + (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')";
    assert_eq!(pooler.sql(&postgres, left), "0");
}

#[test]
fn a_wrong_password_or_database_at_pgbouncer_stops_the_start() {
    let postgres = Postgres::start();
    let pooler = PgBouncer::start(&postgres);
    let url = postgres.url_at(pooler.port);
    assert!(!assert_refused(start(format!("{url}?password=wrong")), "authentication failed").is_retryable());
    assert!(!assert_refused(start(format!("{url}?dbname=absent")), "no such database").is_retryable());
}

#[cfg(feature = "tls")]
mod with_tls {
    use super::*;
    use crate::support::tls::Authority;

    const IS_ENCRYPTED: &str = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    const ANY_TRANSPORT: &str = "host all all all scram-sha-256";

    fn is_encrypted(postgres: &Postgres, query: &str) -> Result<bool, Error> {
        Ok(ask(format!("{}?{query}", postgres.url()), IS_ENCRYPTED)? == 1.into())
    }

    fn trusting(authority: &Authority, mode: &str) -> String {
        format!("sslmode={mode}&sslrootcert={}", authority.file.display())
    }

    #[test]
    fn each_sslmode_encrypts_as_it_does_in_libpq() {
        let authority = Authority::create();
        let postgres = Postgres::start_with_tls(&authority, &authority.good(), ANY_TRANSPORT);
        for query in ["sslmode=disable", "sslmode=allow"] {
            assert_eq!(is_encrypted(&postgres, query), Ok(false), "{query}");
        }
        let verifying = ["verify-ca", "verify-full"].map(|mode| trusting(&authority, mode));
        for query in ["", "sslmode=require", "sslmode=require&channel_binding=require", &verifying[0], &verifying[1]] {
            assert_eq!(is_encrypted(&postgres, query), Ok(true), "{query}");
        }
    }

    #[test]
    fn allow_and_prefer_follow_a_server_that_insists() {
        let authority = Authority::create();
        let only_tls = Postgres::start_with_tls(&authority, &authority.good(), "hostssl all all all scram-sha-256");
        assert_eq!(is_encrypted(&only_tls, "sslmode=allow"), Ok(true));
        let never_tls = Postgres::start_with_tls(&authority, &authority.good(), "hostnossl all all all scram-sha-256");
        assert_eq!(is_encrypted(&never_tls, "sslmode=prefer"), Ok(false));
        assert_refused(is_encrypted(&never_tls, "sslmode=require"), "pg_hba.conf");
    }

    #[test]
    fn a_wrong_name_an_expired_certificate_and_an_unknown_authority_each_say_so() {
        let authority = Authority::create();
        let misnamed = Postgres::start_with_tls(&authority, &authority.wrong_name(), ANY_TRANSPORT);
        assert_refused(start(format!("{}?{}", misnamed.url(), trusting(&authority, "verify-full"))), "name");
        assert_eq!(is_encrypted(&misnamed, &trusting(&authority, "verify-ca")), Ok(true));

        let stranger = Authority::create();
        for mode in ["prefer", "require", "verify-ca", "verify-full"] {
            assert_refused(start(format!("{}?{}", misnamed.url(), trusting(&stranger, mode))), "authority");
        }
        assert_refused(start(misnamed.url() + "?sslmode=verify-full"), "authority");
        assert_refused(start(misnamed.url() + "?sslrootcert=/absent.pem"), "/absent.pem");

        let expired = Postgres::start_with_tls(&authority, &authority.expired(), ANY_TRANSPORT);
        assert_refused(start(format!("{}?{}", expired.url(), trusting(&authority, "verify-full"))), "expired");
    }

    #[test]
    fn a_client_certificate_logs_in_and_only_a_verified_server_gets_the_password_itself() {
        let authority = Authority::create();
        let rules = "hostssl template1 all all password\nhostssl all all all cert";
        let postgres = Postgres::start_with_tls(&authority, &authority.good(), rules);
        let ours = authority.issue(&["bidloop"]);
        let query = format!("sslcert={}&sslkey={}", ours.file.display(), ours.key.display());
        assert_eq!(is_encrypted(&postgres, &query), Ok(true));
        assert_refused(is_encrypted(&postgres, "sslmode=require"), "certificate");

        assert_refused(is_encrypted(&postgres, "dbname=template1&sslmode=require"), "the password itself");
        let verified = format!("dbname=template1&{}", trusting(&authority, "verify-full"));
        assert_eq!(is_encrypted(&postgres, &verified), Ok(true));
    }

    #[test]
    fn the_server_forwards_large_batches_over_tls_with_the_authority_of_tls_ca() {
        let authority = Authority::create();
        let postgres = Postgres::start_with_tls(&authority, &authority.good(), "hostssl all all all scram-sha-256");
        let url = postgres.url() + "?sslmode=verify-full";
        let server =
            crate::support::Bidloop::start(&[], &["--database", &url, "--tls-ca", authority.file.to_str().unwrap()]);
        let row = serde_json::json!({"unit": "u", "field": "f", "value": "x".repeat(1000)});
        server.call("log/write", serde_json::json!([vec![row; 3000]]));
        wait_until("the rows", || postgres.sql("SELECT count(*) FROM device_log") == "3000");
        let page = server.call("log/read", serde_json::json!([{"unit": "u", "limit": 3000}]));
        assert_eq!(page["rows"].as_array().unwrap().len(), 3000);
    }
}
