//! What operators call stays away from the threads that bid.

use std::fs;
use std::path::{Path, PathBuf};

use bidloop::rpc;
use serde_json::{Value, json};

use crate::support::{Bidloop, http};
use crate::{CAMPAIGNS, REQUEST};

/// The folders in `/proc` of the threads with this name.
fn threads_named(server: &Bidloop, name: &str) -> Vec<PathBuf> {
    let threads = fs::read_dir(format!("/proc/{}/task", server.process.id())).unwrap();
    let has_name = |thread: &PathBuf| fs::read_to_string(thread.join("comm")).is_ok_and(|found| found.trim() == name);
    threads.map(|thread| thread.unwrap().path()).filter(has_name).collect()
}

/// The time that each thread spends on a core during `work`, in nanoseconds.
fn cpu_during(threads: &[PathBuf], work: impl FnOnce()) -> Vec<u64> {
    let cpu = |thread: &PathBuf| -> u64 {
        fs::read_to_string(thread.join("schedstat")).unwrap().split(' ').next().unwrap().parse().unwrap()
    };
    let before = Vec::from_iter(threads.iter().map(cpu));
    work();
    threads.iter().zip(before).map(|(thread, before)| cpu(thread) - before).collect()
}

fn niceness(thread: &Path) -> i32 {
    let stat = fs::read_to_string(thread.join("stat")).unwrap();
    stat.rsplit(") ").next().unwrap().split(' ').nth(16).unwrap().parse().unwrap()
}

#[test]
fn operators_calls_take_no_time_from_the_threads_that_bid() {
    let server = Bidloop::start(&[("campaigns.json", CAMPAIGNS)], &["--threads=1"]);
    server.wait_until_ready();
    let threads = threads_named(&server, "business-0");
    assert_eq!(threads.len(), 2);

    let bidding = cpu_during(&threads, || {
        for _ in 0..100 {
            http::post(server.public, "/bid", REQUEST);
        }
    });
    let bidder = if bidding[0] > bidding[1] { 0 } else { 1 };
    let operating = cpu_during(&threads, || {
        let large = json!([vec![0; 100_000]]);
        server.call("system/echo", large.clone());
        rpc::Client::connect(server.rpc).unwrap().call::<Value>("system/echo", large).wait().unwrap();
    });
    assert!(operating[bidder] * 100 < operating[1 - bidder], "{bidding:?} while bidding, then {operating:?}");

    server.call("bidder/explain", json!([REQUEST]));
    let blocking = &threads_named(&server, "blocking")[0];
    assert_eq!(niceness(blocking), 19.min(niceness(&threads[bidder]) + 10));
}

#[test]
fn no_function_takes_memory_out_of_proportion_to_its_arguments() {
    let server = Bidloop::start(&[("campaigns.json", CAMPAIGNS)], &["--threads=1"]);
    server.wait_until_ready();
    let peak_mib = || {
        let status = fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1024
    };
    // As trees, the first takes over 40 MiB, and the second does for a parser that copies at each level.
    let tiny_objects = format!("[{}0]", r#"{"":0},"#.repeat(70_000));
    let nested = format!("{}[{}0]{}", r#"{"segments":"#.repeat(90), r#""a","#.repeat(20_000), "}".repeat(90));
    let before = peak_mib();
    for name in rpc::Client::connect(server.rpc).unwrap().list("").unwrap().keys() {
        for value in [&tiny_objects, &nested] {
            for arguments in [format!("[{value}]"), format!(r#"["id", {value}]"#)] {
                http::post(server.private, &format!("/{name}.json"), arguments);
                assert!(peak_mib() < before + 30, "{name} took {} MiB", peak_mib() - before);
            }
        }
    }
    assert_eq!(http::post(server.private, "/users/put.json", format!(r#"["id", {nested}]"#)).status, 400);
}

#[test]
fn an_explanation_is_refused_for_a_request_or_an_answer_that_is_too_long() {
    let campaign = |number: usize| {
        json!({"id": format!("c{number}"), "adomain": ["a.example"], "cpm": 1, "budget": {"total": 10},
            "creatives": [{"id": "a", "banner": {"w": 300, "h": 250}, "adm": "<b>A</b>"}]})
    };
    let file = json!({"campaigns": Vec::from_iter((0..100).map(campaign))}).to_string();
    let server = Bidloop::start(&[("campaigns.json", &file)], &[]);
    let explain = |id_bytes: usize| {
        let request = json!({"id": "1", "imp": [{"id": "x".repeat(id_bytes), "banner": {"w": 300, "h": 250}}]});
        http::post(server.private, "/bidder/explain.json", json!([request]).to_string())
    };
    assert_eq!(explain(10).json()["campaigns"].as_array().unwrap().len(), 100);
    for (id_bytes, cause) in [(500_000, "too long to repeat"), (1 << 20, "as at /bid")] {
        let refusal = explain(id_bytes);
        assert!(refusal.status == 400 && refusal.text().contains(cause), "{}", refusal.text());
    }
}
