//! Reports over a month of notices, and what they cost the notices that come meanwhile, on SQLite and on PostgreSQL.
//!
//! `cargo bench --all-features --bench reports -- 1000000 sqlite` sets the month's notices, which are otherwise ten
//! million, and picks one database. The month is loaded straight into `entries`, which is all that reports read, with
//! every notice an impression of its own. The server builds the summaries. It takes about 3 GB of temporary files.

#[path = "../support/mod.rs"]
mod support;

use std::io::{BufWriter, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;
use rusqlite::types::Value as Sql;
use serde_json::{Value, json};
use support::http::{self, Client};
use support::postgres::Postgres;
use support::{Bidloop, Redis};

const MAX_NOTICES: i64 = 100_000_000;
const CAMPAIGNS: usize = 30;
const SITES: usize = 10_000;
const COUNTRIES: &str = "USA GBR DEU CAN FRA AUS ESP ITA NLD BRA MEX JPN IND SWE POL BEL CHE AUT IRL NOR DNK FIN PRT NZL \
                         ZAF ARG CHL COL PER TUR GRC CZE HUN ROU UKR ISR ARE SAU EGY NGA KEN IDN MYS SGP THA VNM PHL KOR";
/// 2026-06-01.
const FIRST_DAY: i64 = 20_605;
const DAYS: i64 = 30;
const SUMMARIES: i64 = 5;
const CONNECTIONS: usize = 256;
const BIDS: usize = 200 * CONNECTIONS;
const PROBES: usize = 500;

fn main() {
    let words = Vec::from_iter(std::env::args());
    let notices = words.iter().find_map(|word| word.parse().ok()).unwrap_or(10_000_000).min(MAX_NOTICES);
    let is_named = |name: &str| words.iter().any(|word| word == name);
    if !is_named("postgres") {
        measure("SQLite", notices, None);
    }
    if !is_named("sqlite") {
        measure("PostgreSQL", notices, Some(Postgres::start_with(&[])));
    }
}

fn measure(name: &str, notices: i64, postgres: Option<Postgres>) {
    let redis = Redis::start();
    let mut flags = vec![format!("--redis={}", redis.url())];
    flags.extend(postgres.as_ref().map(|postgres| format!("--database={}", postgres.url())));
    let mut server = Bidloop::start(&[("campaigns.json", &campaigns())], &Vec::from_iter(flags.iter().map(|it| &**it)));
    server.wait_until_ready();
    server.process.kill();
    let file = server.folder.path().join("bidloop-data/events.db");
    let ledger = postgres.map_or_else(|| Ledger::Sqlite(rusqlite::Connection::open(file).unwrap()), Ledger::Postgres);
    ledger.load(notices);

    println!("\n{name}: {notices} notices over {DAYS} days, {CAMPAIGNS} campaigns and {SITES} sites");
    server.restart();
    let start = Instant::now();
    while ledger.number(&format!("SELECT COUNT(*) FROM summaries WHERE last_entry >= {notices}")) < SUMMARIES {
        assert!(start.elapsed() < Duration::from_secs(3600), "the summaries were not built in an hour");
        std::thread::sleep(Duration::from_secs(2));
    }
    show("building the summaries", start.elapsed().as_secs_f64(), "s");
    for selection in [
        json!({"by": ["site"]}),
        json!({"by": ["site"], "campaign": "c0"}),
        json!({"by": ["day", "campaign"]}),
        json!({"by": ["campaign", "country", "devicetype"]}),
        json!({"by": ["site", "country"], "from": "2026-06-30"}),
    ] {
        let cpu_before = cpu_seconds(&server);
        let start = Instant::now();
        let report = report(&server, selection.clone());
        show(&selection.to_string(), start.elapsed().as_secs_f64(), "s");
        show("  of bidloop's CPU", cpu_seconds(&server) - cpu_before, "s");
        let is_whole = selection.as_object().unwrap().len() == 1;
        assert!(!is_whole || report["total"]["wins"] == notices);
    }
    take_notices(&server);
}

fn show(what: &str, figure: f64, unit: &str) {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap();
    println!("{what:<52}{figure:>12.2} {unit:<4} (load {})", load.split(' ').next().unwrap());
}

fn report(server: &Bidloop, mut selection: Value) -> Value {
    selection["to"] = "2026-06-30".into();
    server.call("campaigns/report", json!([selection]))
}

fn campaigns() -> String {
    let campaign = |number| {
        let id = format!("c{number}");
        json!({
            "id": id, "adomain": ["a.example"], "cpm": 2.5, "budget": {"total": 1_000_000}, "target": {"placement": [id]},
            "creatives": [{"id": "ad", "banner": {"w": 300, "h": 250}, "adm": "<b>Ad</b>"}],
        })
    };
    json!({"campaigns": Vec::from_iter((0..CAMPAIGNS).map(campaign))}).to_string()
}

struct Impression {
    campaign: String,
    site: String,
    country: &'static str,
    devicetype: i64,
}

/// Campaigns, sites and countries each have a long tail: the nth is about n times rarer than the first.
fn impressions() -> impl Iterator<Item = Impression> {
    let countries = Vec::from_iter(COUNTRIES.split(' '));
    let mut random = Rng::with_seed(1);
    std::iter::repeat_with(move || {
        let mut rank = |count: usize| ((count + 1) as f64).powf(random.f64()) as usize - 1;
        Impression {
            campaign: format!("c{}", rank(CAMPAIGNS)),
            site: format!("publisher-{}.example", rank(SITES)),
            country: countries[rank(countries.len())],
            devicetype: [4, 2, 5, 3][rank(4)],
        }
    })
}

enum Ledger {
    Sqlite(rusqlite::Connection),
    Postgres(Postgres),
}

impl Ledger {
    fn load(&self, notices: i64) {
        let mut random = Rng::with_seed(2);
        let rows = (1..=notices).zip(impressions()).map(|(id, impression)| {
            let hours = (id - 1) * DAYS * 24 / notices;
            let nanos = random.i64(1_000_000..2_500_000);
            let mut row: Vec<Sql> = vec![id.into(), (FIRST_DAY + hours / 24).into(), impression.campaign.into()];
            row.push((hours % 24).into());
            row.extend([format!("ad-{}", random.u8(..4)), format!("exchange-{}", random.u8(..4))].map(Sql::from));
            row.extend([String::new(), impression.site, impression.country.into()].map(Sql::from));
            row.extend([impression.devicetype, 1, 1, 0, 0, 0, nanos, 0, nanos, 0, 0, 0].map(Sql::from));
            row
        });
        let number_on =
            format!(r#"UPDATE ledger SET state = replace(state, '"last_entry":0', '"last_entry":{notices}')"#);
        match self {
            Self::Sqlite(connection) => {
                connection.execute_batch("BEGIN").unwrap();
                let mut insert =
                    connection.prepare(&format!("INSERT INTO entries VALUES (?{})", ", ?".repeat(20))).unwrap();
                for row in rows {
                    insert.execute(rusqlite::params_from_iter(row)).unwrap();
                }
                connection.execute_batch(&format!("{number_on}; COMMIT; PRAGMA wal_checkpoint(TRUNCATE)")).unwrap();
            }
            Self::Postgres(postgres) => {
                let mut copy = postgres.psql();
                let mut copy = copy.args(["-c", "COPY entries FROM STDIN"]).stdin(Stdio::piped()).spawn().unwrap();
                let mut input = BufWriter::new(copy.stdin.take().unwrap());
                for row in rows {
                    for (position, value) in row.iter().enumerate() {
                        let end = if position + 1 == row.len() { '\n' } else { '\t' };
                        match value {
                            Sql::Text(text) => write!(input, "{text}{end}").unwrap(),
                            Sql::Integer(number) => write!(input, "{number}{end}").unwrap(),
                            _ => unreachable!(),
                        }
                    }
                }
                drop(input);
                assert!(copy.wait().unwrap().success());
                postgres.sql(&number_on);
            }
        }
    }

    fn number(&self, sql: &str) -> i64 {
        match self {
            Self::Sqlite(connection) => connection.query_row(sql, [], |row| row.get(0)).unwrap(),
            Self::Postgres(postgres) => postgres.sql(sql).trim().parse().unwrap(),
        }
    }
}

/// Posts each path and body, one at a time on each connection.
fn post_all(server: &Bidloop, requests: &[(String, String)]) -> Vec<http::Reply> {
    let mut clients = Vec::from_iter((0..CONNECTIONS).map(|_| Client::connect(server.public).unwrap()));
    let mut replies = Vec::new();
    for number in 0..requests.len() + CONNECTIONS {
        let client = &mut clients[number % CONNECTIONS];
        if number >= CONNECTIONS {
            replies.push(client.read_reply().unwrap());
        }
        if let Some((path, body)) = requests.get(number) {
            client
                .send(format!("POST {path} HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n{body}", body.len()))
                .unwrap();
        }
    }
    replies
}

fn metric(server: &Bidloop, name: &str) -> f64 {
    let text = http::get(server.private, "/metrics").text();
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).unwrap()
}

fn cpu_seconds(server: &Bidloop) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", server.process.id())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// A win and a bill for each of many bids.
fn make_notices(server: &Bidloop) -> Vec<(String, String)> {
    let requests = impressions().take(BIDS + PROBES).map(|Impression { campaign, site, country, devicetype }| {
        let imp = json!({"id": "1", "tagid": campaign, "banner": {"w": 300, "h": 250}});
        let device = json!({"devicetype": devicetype, "geo": {"country": country}});
        let request = json!({"id": "1", "tmax": 10_000, "imp": [imp], "site": {"domain": site}, "device": device});
        ("/bid".to_owned(), request.to_string())
    });
    let mut notices = Vec::new();
    for reply in post_all(server, &Vec::from_iter(requests)).iter().filter(|reply| reply.status == 200) {
        let response = reply.json();
        for key in ["nurl", "burl"] {
            let url = response["seatbid"][0]["bid"][0][key].as_str().unwrap().replace("${AUCTION_PRICE}", "2");
            notices.push((url[url.rfind('/').unwrap()..].to_owned(), String::new()));
        }
    }
    notices
}

fn take_notices(server: &Bidloop) {
    let notices = make_notices(server);
    let (probes, flood) = notices.split_at(2 * PROBES);
    let (alone, beside_reports) = probes.split_at(PROBES);
    probe(server, "alone", alone);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                report(server, json!({"by": ["site"]}));
            }
        });
        probe(server, "beside reports by site", beside_reports);
        is_done.store(true, Relaxed);
    });

    let rounds = || ["sum", "count"].map(|part| metric(server, &format!("bidloop_ledger_round_seconds_{part}")));
    let [round_seconds_before, rounds_before] = rounds();
    let cpu_before = cpu_seconds(server);
    let start = Instant::now();
    assert!(post_all(server, flood).iter().all(|reply| reply.status == 204));
    let count = flood.len() as f64;
    show(&format!("notices on {CONNECTIONS} connections"), count / start.elapsed().as_secs_f64(), "/s");
    show("  for each second of bidloop's CPU", count / (cpu_seconds(server) - cpu_before), "");
    let [round_seconds, round_count] = rounds();
    show("  the mean round", (round_seconds - round_seconds_before) / (round_count - rounds_before) * 1000.0, "ms");
}

/// Sends notices one after another, and shows how long they take.
fn probe(server: &Bidloop, name: &str, notices: &[(String, String)]) {
    let mut client = Client::connect(server.public).unwrap();
    let mut times = Vec::new();
    for (path, _) in notices {
        let start = Instant::now();
        assert_eq!(client.get(path).unwrap().status, 204);
        times.push(start.elapsed().as_secs_f64() * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    show(&format!("a notice {name}, median"), times[times.len() / 2], "ms");
    show("  99th percentile", times[times.len() * 99 / 100], "ms");
}
