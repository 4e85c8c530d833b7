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
