//! Write-behind through the real binary, beside bare SQLite and `psql \copy`. Every write is synced.
//!
//! The bare loops have the server's table and its two indexes.

#[path = "../support/mod.rs"]
mod support;

use std::io::Read;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use bidloop::device_log::DeviceLog;
use bidloop::engine::block_on;
use bidloop::store::sql::Input;
use bidloop::store::{Column, Config, Store};
use rusqlite::{Connection, params};
use serde_json::{Value, json};
use support::postgres::Postgres;
use support::{Bidloop, http};
use tempfile::TempDir;

const UNITS: usize = 100;
const ROUNDS: usize = 3;
const LARGE_TABLE: usize = 1_000_000;
const START_MS: usize = 1_800_000_000_000;

fn main() {
    transactions();
    if std::env::args().any(|argument| argument == "transactions") {
        return;
    }
    let [small, large] = [(); 2].map(|()| TempDir::new().unwrap());
    println!("{:<38}{:>10}  {:<26}{:>10}{:>8}", "rows a second", "bidloop", "beside", "", "ratio");
    let compare = |name: &str, ours: f64, peer: &str, theirs: f64| {
        println!("{name:<38}{ours:>10.0}  {peer:<26}{theirs:>10.0}{:>8.2}", ours / theirs);
    };

    for units in [UNITS, 10_000] {
        let rounds = [(); ROUNDS].map(|()| {
            let data = TempDir::new().unwrap();
            let ours = write_singly(&serve(&data, &[]), data.path(), units);
            [ours, bare(data.path(), units, 1, 3000)]
        });
        let [ours, theirs] = [0, 1].map(|side| median(rounds.map(|round| round[side])));
        compare(&format!("one row a call, {units} units"), ours, "a commit for each row", theirs);
    }

    let ours = write(&serve(&small, &[]), 1, 1000, LARGE_TABLE / 10);
    let theirs = bare(small.path(), UNITS, 1000, LARGE_TABLE / 10);
    compare("1,000 rows a call, 1 connection", ours, "a commit for each 1,000", theirs);
    let server = serve(&large, &[]);
    let ours = write(&server, 16, 1000, LARGE_TABLE);
    compare(
        "1,000 rows a call, 16 connections",
        ours,
        "one bare transaction",
        bare(large.path(), UNITS, LARGE_TABLE, LARGE_TABLE),
    );
    let mut reads = vec![("SQLite", read(&server))];
    drop(server);

    let small_mib = peak_mib(&forward(&small, &Postgres::start_with(&[]), LARGE_TABLE / 10).1);
    let postgres = Postgres::start_with(&[]);
    let (ours, server) = forward(&large, &postgres, LARGE_TABLE);
    let large_mib = peak_mib(&server);
    reads.push(("PostgreSQL", read(&server)));
    drop(server);
    compare("forwarding", ours, "psql \\copy", psql_copy(&postgres, &large.path().join("rows.tsv")));

    println!(
        "\npeak memory: {small_mib:.0} MiB forwarding 100,000 rows, {large_mib:.0} MiB forwarding ten times as many"
    );
    for (place, page) in reads {
        println!("log/read: {page:.2?} for a page of 1,000 among 1,000,000 rows in {place}");
    }
}

fn serve(data: &TempDir, flags: &[&str]) -> Bidloop {
    Bidloop::start(&[], &[&["--data", data.path().to_str().unwrap()], flags].concat())
}

/// Rows a second, from the start of a server on `data` until its backlog is in PostgreSQL.
fn forward(data: &TempDir, postgres: &Postgres, rows: usize) -> (f64, Bidloop) {
    let started = Instant::now();
    let server = serve(data, &["--database", &postgres.url()]);
    let mut client = http::Client::connect(server.private).unwrap();
    while !client.get("/metrics?campaigns=no").unwrap().text().contains("bidloop_journal_backlog_rows 0\n") {
        std::thread::sleep(Duration::from_millis(20));
    }
    let rate = rows as f64 / started.elapsed().as_secs_f64();
    assert_eq!(postgres.sql("SELECT count(*) FROM device_log"), rows.to_string());
    (rate, server)
}

/// What the ledger's rounds stand on: bulk inserts, and the wait for a turn beside the largest `log/write`.
fn transactions() {
    let postgres = Postgres::start_with(&[]);
    for (place, database) in [("SQLite", None), ("PostgreSQL", Some(postgres.url()))] {
        let data = TempDir::new().unwrap();
        let store = Store::open(data.path(), Config { database, ..Config::default() }).unwrap();
        println!("{place}: {:.0} rows a second, in transactions of 3,000", bulk_insert(&store));
        println!("{place}: a transaction waits {:.2?} at most beside calls of 100,000 rows", longest_wait(&store));
    }
    println!();
}

fn bulk_insert(store: &Store) -> f64 {
    const COLUMNS: &[Column] = &[Column::text("id"), Column::text("note"), Column::integer("amount")];
    const TABLE: &str = "CREATE TABLE bulk (id {text} PRIMARY KEY, note {text}, amount {integer}) {strict}";
    const INSERT: &str = "INSERT INTO bulk SELECT * FROM input WHERE true ON CONFLICT (id) DO NOTHING RETURNING id";
    let mut connection = store.database().connection();
    let note = "x".repeat(150);
    let started = Instant::now();
    for round in 0..30 {
        let mut input = Input::new(COLUMNS);
        for number in 0..3000 {
            let id = format!("{round:08x}{:016x}", fastrand::u64(..));
            input.push(&[id.into(), note.as_str().into(), number.into()]).unwrap();
        }
        let mut transaction = connection.write("bench").unwrap();
        transaction.migrate("bulk", &[TABLE]).unwrap();
        let new = transaction.query_with(&input, INSERT, &[], |row| row.text(0).map(drop)).unwrap();
        assert_eq!(new.len(), 3000);
        transaction.commit().unwrap();
    }
    90_000.0 / started.elapsed().as_secs_f64()
}

fn longest_wait(store: &Store) -> Duration {
    let log = DeviceLog::attach(store).unwrap();
    let rows =
        (0..100_000).map(|number| json!({"unit": format!("unit-{}", number % 10_000), "field": "f", "value": 1}));
    let call = Value::from_iter(rows).to_string();
    let mut connection = store.database().connection();
    connection.set_timeout(support::TIMEOUT);
    let mut longest = Duration::ZERO;
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for _ in 0..5 {
                block_on(log.write(&call)).unwrap();
            }
        });
        while !writer.is_finished() {
            let started = Instant::now();
            connection.write("bench").unwrap().commit().unwrap();
            longest = longest.max(started.elapsed());
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    longest
}

fn median(mut rates: [f64; ROUNDS]) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[ROUNDS / 2]
}

fn reading(number: usize, units: usize) -> (String, &'static str, f64, usize) {
    (format!("unit-{}", number % units), "temperature", (number % 400) as f64 / 10.0, START_MS + number)
}

fn request(rows: &str) -> String {
    let body = format!("[{rows}]");
    format!("POST /log/write.json HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// One row a call from 256 connections of wrk, for three seconds. The server gives each row its time.
fn write_singly(server: &Bidloop, scratch: &Path, units: usize) -> f64 {
    let (file, script) =
        (scratch.join("requests"), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/yardstick/replay.lua"));
    let requests = (0..10_000).map(|number| {
        let (unit, field, value, _) = reading(number, units);
        let request = request(&format!(r#"{{"unit":"{unit}","field":"{field}","value":{value}}}"#));
        format!("{}\n{request}", request.len())
    });
    std::fs::write(&file, String::from_iter(requests)).unwrap();
    let mut wrk = Command::new("wrk");
    wrk.args(["-t1", "-c256", "-d3s", "-s", script, &format!("http://{}", server.private), "--"]).arg(file);
    let report = String::from_utf8(wrk.output().expect("wrk is installed").stdout).unwrap();
    let result = report.split_once("RESULT").expect("wrk reports").1;
    let numbers = Vec::from_iter(result.split_whitespace().map(|number| number.parse::<f64>().unwrap()));
    let [calls, microseconds, _median, _p99, 0.0] = numbers[..] else { panic!("calls failed: {report}") };
    calls / microseconds * 1e6
}

/// Keeps one call in flight on each connection until `total` rows are acknowledged.
fn write(server: &Bidloop, connections: usize, rows_per_call: usize, total: usize) -> f64 {
    let row = |number| {
        let (unit, field, value, time) = reading(number, UNITS);
        format!(r#"{{"unit":"{unit}","field":"{field}","value":{value},"time":{time}}}"#)
    };
    let requests = Vec::from_iter(
        (0..total)
            .step_by(rows_per_call)
            .map(|first| request(&format!("[{}]", Vec::from_iter((first..first + rows_per_call).map(row)).join(",")))),
    );
    let mut clients = Vec::from_iter((0..connections).map(|_| http::Client::connect(server.private).unwrap()));
    // Replies are compared and not parsed, since this thread shares the cores with the server.
    let (ending, mut reply) = (format!("\r\n\r\n{rows_per_call}"), [0; 512]);
    let started = Instant::now();
    for turn in 0..requests.len() + connections {
        let client = &mut clients[turn % connections];
        if turn >= connections {
            let length = client.socket().read(&mut reply).unwrap();
            assert!(reply[..length].ends_with(ending.as_bytes()), "{}", reply[..length].escape_ascii());
        }
        requests.get(turn).into_iter().for_each(|request| client.send(request).unwrap());
    }
    total as f64 / started.elapsed().as_secs_f64()
}

/// A prepared insert in a loop, with the table that the server made in `data` and a cache as large as its own.
fn bare(data: &Path, units: usize, rows_per_commit: usize, total: usize) -> f64 {
    let schema = "SELECT sql FROM sqlite_schema WHERE name = 'device_log'";
    let schema: String =
        Connection::open(data.join("events.db")).unwrap().query_row(schema, [], |row| row.get(0)).unwrap();
    let database = Connection::open(data.join("bare.db")).unwrap();
    let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768; PRAGMA wal_autocheckpoint = 4096";
    database
        .execute_batch(&format!("{settings}; {schema}; CREATE INDEX by_unit ON device_log (unit, time, id)"))
        .unwrap();
    let mut insert = database.prepare("INSERT INTO device_log VALUES (?, ?, ?, ?, 'number', ?)").unwrap();
    let rows = Vec::from_iter((0..total).map(|number| {
        let (unit, field, value, time) = reading(number, units);
        (format!("{number:032x}"), unit, field, value.to_string(), time)
    }));
    let started = Instant::now();
    for transaction in rows.chunks(rows_per_commit) {
        database.execute_batch("BEGIN").unwrap();
        for (id, unit, field, value, time) in transaction {
            insert.execute(params![id, unit, field, value, time]).unwrap();
        }
        database.execute_batch("COMMIT").unwrap();
    }
    total as f64 / started.elapsed().as_secs_f64()
}

/// Loads the forwarded rows again, into the same table emptied.
fn psql_copy(postgres: &Postgres, file: &Path) -> f64 {
    postgres.sql(&format!("\\copy (SELECT * FROM device_log ORDER BY id) TO '{}'", file.display()));
    postgres.sql("TRUNCATE device_log; CHECKPOINT");
    let started = Instant::now();
    postgres.sql(&format!("\\copy device_log FROM '{}'", file.display()));
    LARGE_TABLE as f64 / started.elapsed().as_secs_f64()
}

/// The mean time for a page, over all the pages of ten units.
fn read(server: &Bidloop) -> Duration {
    let (mut client, mut pages, mut spent) = (http::Client::connect(server.private).unwrap(), 0, Duration::ZERO);
    for unit in 0..10 {
        let mut cursor = None;
        while cursor != Some(Value::Null) {
            let (query, started) = (json!([{"unit": format!("unit-{unit}"), "cursor": cursor}]), Instant::now());
            let reply = client.post("/log/read.json", query.to_string()).unwrap();
            (pages, spent) = (pages + 1, spent + started.elapsed());
            cursor = Some(reply.json()["next"].take());
        }
    }
    assert_eq!(pages as usize, 10 * LARGE_TABLE / UNITS / 1000);
    spent / pages
}

fn peak_mib(server: &Bidloop) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}
