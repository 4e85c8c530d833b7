//! `bidloop check` and `bidloop simulate`, as the real binary.

use std::process::Output;

use tempfile::TempDir;

use crate::fixtures::*;
use crate::support::{bidloop, free_port};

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
