//! `bidloop check` and `bidloop simulate`, as the real binary.

use std::process::Output;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::*;
use crate::support::{Bidloop, bidloop, free_port};

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn check(file: Option<&str>) -> Output {
    let folder = TempDir::new().unwrap();
    file.inspect(|file| std::fs::write(folder.path().join("c.json"), file).unwrap());
    bidloop(folder.path()).args(["check", "c.json"]).output().unwrap()
}

#[test]
fn check_sums_up_a_valid_file() {
    let output = check(Some(STARTER_FILE));
    let summary = "c.json is valid: 3 campaigns (3 in flight now), 7 creatives, in USD\n";
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(0), summary));
}

#[test]
fn check_fails_with_every_fault_or_with_why_it_cannot_read() {
    let faulty = check(Some(&STARTER_FILE.replace("\"cap\"", "\"capp\"").replace("\"cpm\": 8", "\"cpm\": \"$8\"")));
    let told = text(&faulty.stderr);
    assert!(
        told.contains("2 faults") && told.contains("\"marathon\", capp") && told.contains("\"coffee\", cpm"),
        "{told}"
    );
    let absent = check(None);
    assert!(text(&absent.stderr).contains("cannot read c.json"));
    assert_eq!([faulty.status.code(), absent.status.code()], [Some(1); 2]);
}

#[test]
fn simulate_without_a_server_says_how_to_start_one() {
    let nowhere = format!("127.0.0.1:{}", free_port());
    let output =
        bidloop(".".as_ref()).args(["simulate", "--listen", &nowhere, "--private", &nowhere]).output().unwrap();
    assert!(!output.status.success() && text(&output.stderr).contains("start `bidloop serve`"));
}

fn simulate(server: &Bidloop, flags: &str) -> Output {
    let addresses = [format!("--listen={}", server.public), format!("--private={}", server.private)];
    bidloop(server.folder.path()).arg("simulate").args(addresses).args(flags.split(' ')).output().unwrap()
}

#[track_caller]
fn report(server: &Bidloop, flags: &str) -> Value {
    let output = simulate(server, &format!("--json {flags}"));
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn simulate_and_the_server_agree_to_the_micro_despite_late_repeated_and_lost_notices() {
    let server = Bidloop::start(&[("campaigns.json", STARTER_FILE)], &[]);
    let flags = "--requests 300 --win-rate 0.5 --delay-notices 200 --repeat-notices 0.3 --lose-notices 0.3";
    // The second run begins with money already spent.
    let reports = [report(&server, flags), report(&server, flags)];
    for report in &reports {
        assert!(report["wins"].as_u64() > report["server"]["wins"].as_u64(), "{report}");
        assert!(report["requests"] == 300 && report["server"]["spent_micros"].as_u64() > Some(0), "{report}");
        assert_eq!(report["exchange"], report["server"]);
    }
    let owed = reports.iter().map(|report| report["campaigns"]["shoes"]["exchange"]["spent_micros"].as_i64().unwrap());
    assert_eq!(server.call("campaigns/spend", json!(["shoes"]))["spent_micros"], owed.sum::<i64>());
}

#[test]
fn simulate_replays_a_folder_behind_keys_and_notifies_only_the_server_it_was_given() {
    let recorded = |changes| with(request(changes), json!({"tmax": 60_000})).to_string();
    let [plain, test, euros] = [json!({}), json!({"test": 1}), json!({"cur": "EUR"})].map(recorded);
    let files = [("campaigns.json", STARTER_FILE), ("in/a.json", &plain), ("in/b/c.json", &test), ("in/d.json", "{")];
    let (keys, unused) = ("--bid-key=north=0123456789abcdef --private-token=fedcba9876543210", free_port());
    let flags = format!("{keys} --public-url=http://127.0.0.1:{unused}/rtb");
    let server = Bidloop::start(&[&files[..], &[("eur/a.json", &euros)]].concat(), &Vec::from_iter(flags.split(' ')));

    let replayed = report(&server, &format!("{keys} --from in --requests 9 --win-rate 1"));
    assert_eq!([&replayed["wins"], &replayed["errors"], &replayed["server"]["impressions"]], [6, 3, 3]);
    let foreign = simulate(&server, &format!("{keys} --from eur --requests 2 --win-rate 1"));
    assert!(
        text(&foreign.stdout).contains("2 wins were not in USD") && text(&foreign.stdout).contains("accounts agree")
    );
    for (given, missing) in [(1, "--bid-key"), (0, "--private-token")] {
        let refused = simulate(&server, &format!("{} --from in", keys.split(' ').nth(given).unwrap()));
        assert!(!refused.status.success() && text(&refused.stderr).contains(missing), "{}", text(&refused.stderr));
    }
}
