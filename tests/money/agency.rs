//! An agency's day on two instances, with each report set beside the simulator's own count.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde_json::{Value, json};

use crate::clicks::{KEY, clickable};
use crate::support::{Bidloop, bidloop, wait_until};
use crate::{SECRET, Shared, merged};

const DIMENSIONS: [&str; 10] =
    ["day", "hour", "campaign", "advertiser", "creative", "exchange", "deal", "site", "country", "devicetype"];
const REQUESTS: usize = 400;
const LISTED_SITES: u32 = 5000;

/// Each campaign buys the placement that is named after it, so that all have traffic.
fn campaigns() -> Vec<Value> {
    let own = |id: &str, advertiser: &str, target: Value, changes: Value| {
        let target = merged(target, json!({"placement": [id]}));
        clickable(id, merged(json!({"advertiser": advertiser, "target": target}), changes))
    };
    let none = || json!({});
    let mut rotating = own("rotating", "Bolt", none(), none());
    let ad = rotating["creatives"][0].take();
    rotating["creatives"] =
        json!([merged(ad.clone(), json!({"weight": 2})), merged(ad, json!({"id": "b", "weight": 1}))]);
    let native = json!({"id": "n", "native": {"title": "Shop", "link": "{{click_url}}"}, "landing": "https://a.example/{{click_id}}"});
    vec![
        own("texas", "Acme", json!({"country": ["USA"], "region": ["TX"]}), json!({"zone": "America/Chicago"})),
        own("office", "Acme", json!({"weekday": ["mon-fri"], "hour": ["9-16"]}), json!({"zone": "America/New_York"})),
        own("listed", "Bolt", json!({"site": {"file": "allow.csv"}}), none()),
        rotating,
        own("deal", "Bolt", none(), json!({"deals": ["deal-1"]})),
        own("phones", "Cola", json!({"devicetype": [4]}), json!({"zone": "Asia/Kathmandu"})),
        merged(own("native", "Cola", none(), none()), json!({"creatives": [native]})),
        own("one-exchange", "Cola", json!({"exchange": ["west"]}), none()),
        // These two are never on the same date.
        own("early", "Dune", none(), json!({"zone": "Pacific/Kiritimati"})),
        own("late", "Dune", none(), json!({"zone": "Pacific/Pago_Pago"})),
    ]
}

/// Writes the requests. Half of the sites are on the list, and only `tx.example` is seen from Texas.
fn write_traffic(folder: &std::path::Path, campaigns: &[Value]) {
    let mut random = Rng::with_seed(1);
    std::fs::create_dir(folder).unwrap();
    for number in 0..REQUESTS {
        let placement = campaigns[number % campaigns.len()]["id"].as_str().unwrap();
        let mut imp = json!({"id": "1", "tagid": placement, "banner": {"w": 300, "h": 250}});
        if placement == "native" {
            imp["native"] = json!({"request": json!({"assets": [{"id": 1, "title": {"len": 90}}]}).to_string()});
        }
        if placement == "deal" && random.bool() {
            imp["pmp"] = json!({"private_auction": 1, "deals": [{"id": "deal-1"}]});
        }
        let (country, region) = random.choice([("USA", "TX"), ("USA", "NY"), ("DEU", "BE"), ("", "")]).unwrap();
        let device =
            json!({"devicetype": random.choice([0, 2, 4]).unwrap(), "geo": {"country": country, "region": region}});
        let mut request = json!({"id": number.to_string(), "tmax": 10_000, "imp": [imp], "device": device});
        if region == "TX" {
            request["site"] = json!({"domain": "tx.example"});
        } else if random.u8(..5) == 0 {
            request["app"] = json!({"bundle": format!("com.example.app{}", random.u8(..3))});
        } else {
            request["site"] = json!({"domain": format!("site{}.example", random.u32(..2 * LISTED_SITES))});
        }
        std::fs::write(folder.join(format!("{number}.json")), request.to_string()).unwrap();
    }
}

/// An offset at which it is midnight on the next quarter of an hour. A run that meets one thus passes a midnight.
fn offset_before_midnight() -> Offset {
    let next_quarter = (Timestamp::now().as_second() / 900 + 1) * 900;
    Offset::from_seconds((43_200 - (next_quarter + 43_200) % 86_400) as i32).unwrap()
}

fn simulate(server: &Bidloop, flags: &str) -> Vec<Value> {
    let output = bidloop(server.folder.path())
        .args(["simulate", "--breakdown", "--from=traffic", "--rate=100000", "--connections=40", KEY])
        .args([format!("--listen={}", server.public), format!("--private={}", server.private)])
        .args([format!("--requests={REQUESTS}"), "--win-rate=0.8".into(), "--click-rate=0.4".into()])
        .args(["--convert-rate=0.5", "--repeat-notices=0.2", "--lose-notices=0.1", "--delay-notices=100"])
        .args(flags.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result["errors"], 0);
    serde_json::from_value(result["breakdown"].take()).unwrap()
}

/// Gives a row of the simulator's what only the campaign file knows.
fn localize(row: &mut Value, campaigns: &[Value], file_zone: Offset) {
    let campaign = campaigns.iter().find(|campaign| campaign["id"] == row["campaign"]).unwrap();
    let zone = campaign["zone"].as_str().map_or(TimeZone::fixed(file_zone), |name| TimeZone::get(name).unwrap());
    let local = zone.to_datetime(row["time"].as_str().unwrap().parse().unwrap());
    row["day"] = local.date().to_string().into();
    row["hour"] = local.hour().into();
    row["advertiser"] = campaign["advertiser"].clone();
}

fn is_office_time(moment: Timestamp) -> bool {
    let local = TimeZone::get("America/New_York").unwrap().to_datetime(moment);
    local.weekday().to_monday_zero_offset() < 5 && (9..17).contains(&local.hour())
}

/// The figures by the values of `by`, without the rows that have none.
fn add_up<'a>(rows: impl IntoIterator<Item = &'a Value>, by: &[&str], spend: &str) -> BTreeMap<String, [i64; 7]> {
    let has_bids = by.iter().all(|name| ["day", "campaign", "advertiser"].contains(name));
    let mut sums = BTreeMap::<String, [i64; 7]>::new();
    for row in rows {
        let sum = sums.entry(Value::from_iter(by.iter().map(|name| row[name].clone())).to_string()).or_default();
        let figures = [spend, "wins", "impressions", "clicks", "conversions", "conversion_value_micros", "bids"];
        for (sum, name) in sum.iter_mut().zip(figures).filter(|(_, name)| has_bids || *name != "bids") {
            *sum += row[name].as_i64().unwrap();
        }
    }
    sums.retain(|_, sum| *sum != [0; 7]);
    sums
}

#[track_caller]
fn check(server: &Bidloop, counted: &[Value], selection: Value) {
    let by: Vec<&str> = selection["by"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
    let is_selected = |row: &&Value| {
        selection.get("campaign").is_none_or(|id| row["campaign"] == *id)
            && selection.get("from").is_none_or(|day| row["day"].as_str() >= day.as_str())
    };
    let mut expected = add_up(counted.iter().filter(is_selected), &by, "spent_nanos");
    for sum in expected.values_mut() {
        sum[0] /= 1000;
    }
    let report = server.call("campaigns/report", json!([selection]));
    assert_eq!(add_up(report["rows"].as_array().unwrap(), &by, "spent_micros"), expected, "{selection}");
}

#[test]
fn every_report_of_an_agencys_day_on_two_instances_equals_the_simulators_count() {
    let campaigns = campaigns();
    let offset = offset_before_midnight();
    let minutes = offset.seconds().abs() / 60;
    let utc_offset = format!("{}{:02}:{:02}", if offset.seconds() < 0 { '-' } else { '+' }, minutes / 60, minutes % 60);
    let file = json!({"utc_offset": utc_offset, "campaigns": campaigns}).to_string();
    let lines = String::from_iter((0..LISTED_SITES).map(|number| format!("site{number}.example,\"News, sport\"\r\n")));
    let sites = format!("\u{feff}Domain,Category\r\n{lines}");
    let shared = Shared::start();
    let (redis, database) = (shared.redis.url(), shared.postgres.url());
    let flags = ["--redis", &redis, "--database", &database, SECRET, KEY, "--bid-key=east=e,west=w"];
    let servers = [(); 2].map(|()| Bidloop::start(&[("campaigns.json", &file), ("allow.csv", &sites)], &flags));

    let began = Timestamp::now();
    let mut counted = Vec::new();
    for (server, flags) in servers.iter().zip(["--bid-key=east=e --seed=1", "--bid-key=west=w --seed=2"]) {
        write_traffic(&server.folder.path().join("traffic"), &campaigns);
        counted.extend(simulate(server, flags));
    }
    let is_office_open = is_office_time(began) && is_office_time(Timestamp::now());
    for row in &mut counted {
        localize(row, &campaigns, offset);
    }

    let values = |campaign: &str, name: &str| -> BTreeSet<&str> {
        counted.iter().filter(|row| row["campaign"] == campaign).map(|row| row[name].as_str().unwrap_or("")).collect()
    };
    let is_listed = |site: &&str| site[4..site.len() - 8].parse::<u32>().unwrap() < LISTED_SITES;
    assert_eq!(values("texas", "site"), ["tx.example"].into());
    assert!(values("listed", "site").iter().all(is_listed));
    assert!(values("office", "time").iter().all(|time| is_office_time(time.parse().unwrap())));
    assert_eq!(values("one-exchange", "exchange"), ["west"].into());
    assert_eq!([values("deal", "deal").len(), values("rotating", "creative").len()], [2, 2]);
    let earned = add_up(&counted, &["campaign"], "spent_nanos");
    for campaign in campaigns.iter().filter(|campaign| campaign["id"] != "office" || is_office_open) {
        assert!(earned[&json!([campaign["id"]]).to_string()][0] > 0);
    }
    assert!(add_up(&counted, &[], "spent_nanos")["[]"].iter().all(|figure| *figure > 20));

    // An instance hands in the count of its latest bids when it is asked for a report.
    for server in &servers {
        server.call("campaigns/report", json!([]));
    }
    let last_day = counted.iter().map(|row| row["day"].as_str().unwrap()).max();
    for (position, first) in DIMENSIONS.iter().enumerate() {
        let server = &servers[position % 2];
        check(server, &counted, json!({"by": [first]}));
        check(server, &counted, json!({"by": [first], "campaign": "listed"}));
        check(server, &counted, json!({"by": [first], "from": last_day}));
        for second in &DIMENSIONS[..position] {
            check(server, &counted, json!({"by": [first, second]}));
        }
    }
    check(&servers[0], &counted, json!({"by": DIMENSIONS}));

    let summed = "SELECT COUNT(*) FROM summaries WHERE last_entry = (SELECT MAX(id) FROM entries)";
    wait_until("the summaries", || shared.postgres.sql(summed).trim() == "5");
    for name in DIMENSIONS {
        check(&servers[1], &counted, json!({"by": [name, "day"]}));
    }
    let spent: i64 = earned.values().map(|figures| figures[0]).sum();
    for sql in ["SELECT CAST(SUM(spend) * 1e9 AS BIGINT) FROM spending", "SELECT SUM(spend_nanos) FROM notices"] {
        assert_eq!(shared.postgres.sql(sql).trim(), spent.to_string());
    }
}
