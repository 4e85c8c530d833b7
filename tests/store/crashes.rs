//! The real binary under load, while it, its disk or its PostgreSQL fails.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};

use crate::fixture::sqlite;
use crate::support::{Bidloop, Process, Redis, bidloop, free_port, http, wait_until};

const ROWS_PER_CALL: usize = 20;
const MAX_CALLS: usize = 50_000;

/// Numbered calls. Each row's unit is its call's number.
#[derive(Default)]
struct Load {
    sent: AtomicUsize,
    acknowledged: Mutex<BTreeSet<usize>>,
    ended: AtomicBool,
}

impl Load {
    fn call(&self, client: &mut http::Client) -> std::io::Result<http::Reply> {
        let call = self.sent.fetch_add(1, Relaxed);
        // The server makes up every other call's ids, which must not repeat after a restart.
        let id = |row| call.is_multiple_of(2).then(|| format!("{call}.{row}"));
        let row = |row| json!({"id": id(row), "unit": call.to_string(), "field": "f", "value": row});
        let reply =
            client.post("/log/write.json", json!([Value::from_iter((0..ROWS_PER_CALL).map(row))]).to_string())?;
        self.acknowledged.lock().unwrap().extend((reply.status == 200).then_some(call));
        Ok(reply)
    }

    /// Keeps calling from several connections for as long as `trouble` runs.
    fn during(address: SocketAddr, trouble: impl FnOnce(&Self)) -> Self {
        struct EndOnDrop<'a>(&'a AtomicBool);
        impl Drop for EndOnDrop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let load = Self::default();
        let keep_calling = || {
            let mut client = None;
            while !load.ended.load(Relaxed) && load.sent.load(Relaxed) < MAX_CALLS {
                client = client.or_else(|| http::Client::connect(address).ok());
                if client.as_mut().is_none_or(|client| load.call(client).is_err()) {
                    client = None;
                    std::thread::sleep(Duration::from_millis(5));
                }
            }
        };
        std::thread::scope(|scope| {
            let _end = EndOnDrop(&load.ended);
            (0..6).for_each(|_| drop(scope.spawn(keep_calling)));
            trouble(&load);
        });
        load
    }

    fn wait_for_more(&self, calls: usize) {
        let count = || self.acknowledged.lock().unwrap().len();
        let target = count() + calls;
        wait_until("calls to be acknowledged", || count() >= target);
    }

    /// `stored` has a line of [`TALLY`] for each call. Returns how many were stored without being acknowledged.
    fn assert_stored_once(&self, stored: &str) -> usize {
        let whole = format!(" {ROWS_PER_CALL} {ROWS_PER_CALL}");
        let call =
            |line: &str| line.strip_suffix(&whole).unwrap_or_else(|| panic!("a torn call: {line}")).parse().unwrap();
        let (stored, acknowledged) = (BTreeSet::from_iter(stored.lines().map(call)), self.acknowledged.lock().unwrap());
        assert_eq!(Vec::from_iter(acknowledged.difference(&stored)), [&0; 0], "acknowledged calls are lost");
        stored.len() - acknowledged.len()
    }
}

const TALLY: &str =
    "SELECT unit || ' ' || count(*) || ' ' || count(DISTINCT value) AS line FROM device_log GROUP BY unit";

fn in_sqlite(folder: &std::path::Path) -> String {
    let database = sqlite(&folder.join("bidloop-data"));
    assert_eq!(database.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
    let sql = format!("SELECT coalesce(group_concat(line, char(10)), '') FROM ({TALLY})");
    database.query_row(&sql, [], |row| row.get(0)).unwrap()
}

fn kill_at_random_moments(server: &mut Bidloop, load: &Load) {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..6 {
        load.wait_for_more(random.usize(1..60));
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        server.restart();
    }
    load.wait_for_more(10);
}

#[test]
fn kill_9_at_random_moments_loses_no_acknowledged_row() {
    let redis = Redis::start();
    let mut server = Bidloop::start(&[], &["--redis", &redis.url()]);
    let load = Load::during(server.private, |load| kill_at_random_moments(&mut server, load));
    server.restart();
    for call in load.acknowledged.lock().unwrap().iter() {
        let page = server.call("log/read", json!([{"unit": call.to_string()}]));
        assert_eq!(page["rows"].as_array().unwrap().len(), ROWS_PER_CALL, "call {call}");
    }
    server.process.kill();
    load.assert_stored_once(&in_sqlite(server.folder.path()));
}

#[test]
fn sigterm_under_load_answers_every_call_that_it_stores() {
    let mut server = Bidloop::start(&[], &["--batch-delay", "5"]);
    let load = Load::during(server.private, |load| {
        load.wait_for_more(100);
        server.process.signal("TERM");
        assert!(server.process.wait().success());
    });
    assert_eq!(load.assert_stored_once(&in_sqlite(server.folder.path())), 0);
}

/// Runs the commands under this heading of docs/reference/operations.md.
fn run_documented(heading: &str, server: &Bidloop, database: &str) {
    let section = include_str!("../../docs/reference/operations.md").split_once(&format!("### {heading}\n")).unwrap().1;
    let commands = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let path = format!("{}:{}", crate::support::postgres::programs().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-ec", commands]).env("PATH", path).env("DATABASE", database);
    shell.env("DATA", server.folder.path().join("bidloop-data")).env("BACKUP", server.folder.path().join("backup"));
    let mut shell = Process::start(shell);
    assert!(shell.wait().success());
}

/// The calls that had been acknowledged at one moment.
fn acknowledged_so_far(load: &Load) -> Load {
    Load { acknowledged: Mutex::new(load.acknowledged.lock().unwrap().clone()), ..Load::default() }
}

#[test]
fn the_documented_backup_of_sqlite_ends_under_load_and_restores_all_that_was_acknowledged_before_it() {
    let redis = Redis::start();
    let mut server = Bidloop::start(&[], &["--redis", &redis.url()]);
    let mut before_backup = Load::default();
    let load = Load::during(server.private, |load| {
        load.wait_for_more(500);
        before_backup = acknowledged_so_far(load);
        run_documented("Back up SQLite", &server, "");
        load.wait_for_more(100);
    });
    server.process.kill();
    run_documented("Restore SQLite", &server, "");
    server.restart();
    let restored = in_sqlite(server.folder.path());
    before_backup.assert_stored_once(&restored);
    assert!(restored.lines().count() < load.acknowledged.lock().unwrap().len(), "nothing was restored");
    assert_eq!(load.call(&mut http::Client::connect(server.private).unwrap()).unwrap().status, 200);
    server.wait_until_ready();
}

#[test]
fn a_second_server_on_the_same_folder_is_refused() {
    let server = Bidloop::start(&[], &[]);
    let ports = ["--listen=127.0.0.1:0", "--private=127.0.0.1:0", "--rpc=127.0.0.1:0"];
    let mut second = bidloop(server.folder.path());
    second.arg("serve").args(ports);
    let mut second = Process::start(second);
    assert!(!second.wait().success() && second.log().contains("in use by another process"));
}

/// A server whose files cannot grow past 2 MiB, which fails a write as a full disk does.
fn on_a_small_disk(folder: &std::path::Path, flags: &[&str]) -> (Process, http::Client) {
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; exec prlimit --fsize=2097152: \"$@\"", "sh"]);
    serve_under(command, folder, flags)
}

fn serve_under(mut command: Command, folder: &std::path::Path, flags: &[&str]) -> (Process, http::Client) {
    let private = SocketAddr::from(([127, 0, 0, 1], free_port()));
    command.current_dir(folder);
    command.args([env!("CARGO_BIN_EXE_bidloop"), "serve", "--listen=127.0.0.1:0", "--rpc=127.0.0.1:0"]);
    command.arg(format!("--private={private}")).args(flags);
    let process = Process::start(command);
    wait_until("bidloop to serve", || process.log().contains("Try: curl"));
    (process, http::Client::connect(private).unwrap())
}

fn enlarge_the_disk(process: &Process) {
    let room = Command::new("prlimit").args(["--fsize=unlimited", "--pid", &process.id().to_string()]).status();
    assert!(room.unwrap().success());
}

fn fill_the_disk(load: &Load, client: &mut http::Client) {
    let refusal = (0..MAX_CALLS).map(|_| load.call(client).unwrap()).find(|reply| reply.status != 200).unwrap();
    assert!(refusal.status == 503 && refusal.text().contains("free space"), "{}", refusal.text());
    assert!(!client.get("/metrics").unwrap().text().contains("bidloop_rows_refused_total 0\n"));
}

#[test]
fn a_full_disk_refuses_calls_whole_and_intake_resumes_when_there_is_room() {
    let (folder, redis, load) = (tempfile::tempdir().unwrap(), Redis::start(), Load::default());
    let (mut process, mut client) = on_a_small_disk(folder.path(), &["--redis", &redis.url()]);
    fill_the_disk(&load, &mut client);
    assert_eq!(client.post("/log/read.json", r#"[{"unit": "0"}]"#).unwrap().json()["rows"][19]["field"], "f");
    enlarge_the_disk(&process);
    assert_eq!(load.call(&mut client).unwrap().status, 200);
    process.kill();
    assert_eq!(load.assert_stored_once(&in_sqlite(folder.path())), 0);
}

#[test]
fn a_store_that_has_given_up_its_reserve_takes_it_back_and_grows_when_there_is_room() {
    let (folder, redis, load) = (tempfile::tempdir().unwrap(), Redis::start(), Load::default());
    let (process, mut client) = on_a_small_disk(folder.path(), &["--redis", &redis.url(), "--retention", "1"]);
    fill_the_disk(&load, &mut client);
    let spare = folder.path().join("bidloop-data/events.spare");
    assert!(!spare.exists());
    enlarge_the_disk(&process);
    wait_until("the reserve", || load.call(&mut client).unwrap().status == 200 && spare.exists());
    assert!((0..100).all(|_| load.call(&mut client).unwrap().status == 200));
}

#[test]
#[cfg(not(feature = "postgres"))]
fn a_build_without_postgres_refuses_a_database_by_name() {
    let config = bidloop::store::Config { database: Some("postgres://u@localhost".into()), ..Default::default() };
    crate::fixture::assert_refused(bidloop::store::Store::open("absent".as_ref(), config), "`postgres` feature");
}

#[cfg(feature = "postgres")]
mod with_postgres {
    use super::*;
    use crate::support::postgres::Postgres;

    fn once_forwarded(server: &Bidloop, postgres: &Postgres) -> String {
        wait_until("the journal to empty", || in_sqlite(server.folder.path()).is_empty());
        postgres.sql(TALLY)
    }

    #[test]
    fn kill_9_at_random_moments_leaves_each_row_in_postgres_once() {
        let (postgres, redis) = (Postgres::start(), Redis::start());
        let mut server = Bidloop::start(&[], &["--database", &postgres.url(), "--redis", &redis.url()]);
        let load = Load::during(server.private, |load| kill_at_random_moments(&mut server, load));
        load.assert_stored_once(&once_forwarded(&server, &postgres));
    }

    #[test]
    fn postgres_stopped_and_killed_mid_batch_gets_every_row_once_when_it_is_back() {
        let mut postgres = Postgres::start();
        let server = Bidloop::start(&[], &["--database", &postgres.url()]);
        let load = Load::during(server.private, |load| {
            load.wait_for_more(50);
            postgres.stop();
            load.wait_for_more(100);
            assert!(!http::get(server.private, "/metrics").text().contains("bidloop_journal_backlog_rows 0\n"));
            postgres.restart();
            // Holds a batch between its insert and its commit, until the restart.
            postgres.sql(
                "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                   IF pg_postmaster_start_time() < TG_ARGV[0]::timestamptz THEN PERFORM pg_sleep(600); END IF;
                   RETURN NULL; END $$;
                 DO $$ BEGIN EXECUTE format(
                   'CREATE TRIGGER stall AFTER INSERT ON device_log EXECUTE FUNCTION stall(%L)', now()); END $$",
            );
            let stalled = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
            wait_until("a batch to be under way", || postgres.sql(stalled) != "0");
            postgres.restart();
            load.wait_for_more(50);
        });
        assert_eq!(load.assert_stored_once(&once_forwarded(&server, &postgres)), 0);
        let metrics = || http::get(server.private, "/metrics").text();
        wait_until("the backlog to read 0", || metrics().contains("bidloop_journal_backlog_rows 0\n"));
    }

    #[test]
    fn sigterm_does_not_wait_for_a_postgres_that_hangs_and_the_next_start_forwards_each_row_once() {
        let postgres = Postgres::start();
        let mut server = Bidloop::start(&[], &["--database", &postgres.url()]);
        let mut locker = postgres.psql();
        locker.args(["-c", "BEGIN; LOCK device_log IN SHARE MODE; SELECT pg_sleep(600)"]);
        let _locker = Process::start(locker);
        let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        wait_until("the lock", || postgres.sql(sleepers) == "1");
        let load = Load::during(server.private, |load| {
            load.wait_for_more(50);
            server.process.signal("TERM");
            assert!(server.process.wait().success());
        });
        load.assert_stored_once(&in_sqlite(server.folder.path()));

        postgres.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
        server.restart();
        assert_eq!(load.assert_stored_once(&once_forwarded(&server, &postgres)), 0);
    }

    #[test]
    fn the_documented_backup_of_postgres_ends_under_load_and_restores_all_that_had_arrived_before_it() {
        let (postgres, redis) = (Postgres::start(), Redis::start());
        let mut server = Bidloop::start(&[], &["--database", &postgres.url(), "--redis", &redis.url()]);
        let mut before_backup = String::new();
        let load = Load::during(server.private, |load| {
            wait_until("rows to arrive", || postgres.sql("SELECT count(*) > 2000 FROM device_log") == "t");
            before_backup = postgres.sql(&format!("{TALLY} HAVING count(*) = {ROWS_PER_CALL}"));
            run_documented("Back up PostgreSQL", &server, &postgres.url());
            load.wait_for_more(100);
        });
        let in_the_end = once_forwarded(&server, &postgres);
        let round_after_backup: i64 = postgres.sql("SELECT round FROM instances").parse().unwrap();
        let folder = sqlite(&server.folder.path().join("bidloop-data"));
        let noted =
            || folder.query_row("SELECT state ->> 'round' FROM folder", [], |row| row.get::<_, i64>(0)).unwrap();
        wait_until("the data folder to note a later round", || noted() > round_after_backup);
        server.process.kill();
        run_documented("Restore PostgreSQL", &server, &postgres.url());
        server.restart();
        let restored = postgres.sql(TALLY);
        let restored = BTreeSet::from_iter(restored.lines());
        assert!(before_backup.lines().all(|call| restored.contains(call)));
        assert!(restored.len() < in_the_end.lines().count(), "nothing was restored");
        assert_eq!(load.call(&mut http::Client::connect(server.private).unwrap()).unwrap().status, 200);
        assert_eq!(once_forwarded(&server, &postgres).lines().count(), restored.len() + 1);

        wait_until("bidding to halt", || http::get(server.public, "/readyz").text().contains("lost commits"));
        server.call("ledger/resume", json!([]));
        server.wait_until_ready();
    }

    #[test]
    fn rows_still_reach_postgres_from_a_full_disk_even_after_a_restart() {
        let (folder, redis, load) = (tempfile::tempdir().unwrap(), Redis::start(), Load::default());
        let mut postgres = Postgres::start();
        postgres.stop();
        let flags = ["--redis", &redis.url(), "--database", &postgres.url()];
        let (mut process, mut client) = on_a_small_disk(folder.path(), &flags);
        fill_the_disk(&load, &mut client);
        process.kill();
        let (_restarted, mut client) = on_a_small_disk(folder.path(), &flags);
        fill_the_disk(&load, &mut client);
        postgres.restart();
        assert_catches_up_and_resumes(&load, &mut client, &postgres);
    }

    /// Here the files share their room, so that SQLite's log cannot be emptied into `events.db` either.
    #[test]
    fn intake_resumes_by_itself_on_a_file_system_with_no_byte_left() {
        let (folder, redis, load) = (tempfile::tempdir().unwrap(), Redis::start(), Load::default());
        let on_own_file_system = || {
            let (mut command, mount) =
                (Command::new("unshare"), "mount -t tmpfs -o size=36m none \"$0\" && exec \"$@\"");
            command.args(["--map-root-user", "--mount", "sh", "-c", mount]).arg(folder.path());
            command
        };
        if !on_own_file_system().arg("true").status().is_ok_and(|status| status.success()) {
            // Written directly, because the harness hides what a passing test prints.
            let notice = b"skipped: a file system with no byte left, because `unshare` may not mount one here\n";
            std::io::Write::write_all(&mut std::io::stderr(), notice).unwrap();
            return;
        }
        let mut postgres = Postgres::start();
        postgres.stop();
        let flags = ["--redis", &redis.url(), "--database", &postgres.url(), "--data", folder.path().to_str().unwrap()];
        let (_process, mut client) = serve_under(on_own_file_system(), folder.path(), &flags);
        fill_the_disk(&load, &mut client);
        // Callers that keep trying must not take the room that deleting needs.
        (0..100).for_each(|_| drop(load.call(&mut client)));
        postgres.restart();
        assert_catches_up_and_resumes(&load, &mut client, &postgres);
    }

    fn assert_catches_up_and_resumes(load: &Load, client: &mut http::Client, postgres: &Postgres) {
        let is_empty = |metrics: String| metrics.contains("bidloop_journal_backlog_rows 0\n");
        wait_until("the journal to empty", || is_empty(client.get("/metrics").unwrap().text()));
        (0..100).for_each(|_| wait_until("intake to resume", || load.call(client).unwrap().status == 200));
        let tally = || postgres.psql().args(["-c", TALLY]).output().unwrap().stdout;
        let calls = load.acknowledged.lock().unwrap().len();
        wait_until("every call to arrive", || tally().iter().filter(|byte| **byte == b'\n').count() == calls);
        load.assert_stored_once(&postgres.sql(TALLY));
    }
}
