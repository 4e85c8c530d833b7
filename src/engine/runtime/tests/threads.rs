use std::process::Command;
use std::sync::mpsc;

use crate::engine::runtime::{spawn_core, spawn_stage, spawn_thread};

/// This thread's scheduling policy, which is the 41st field of its `stat`.
fn policy() -> i32 {
    let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    after_name.split(' ').nth(38).unwrap().parse().unwrap()
}

#[test]
fn a_thread_that_a_socket_thread_starts_has_the_ordinary_policy() {
    let (report, reports) = mpsc::channel();
    spawn_stage("stage", move || {
        report.send(policy()).unwrap();
        spawn_thread("child", move || report.send(policy()).unwrap()).unwrap();
    })
    .unwrap();
    let expected = match policy() {
        libc::SCHED_OTHER => [libc::SCHED_BATCH, libc::SCHED_OTHER],
        chosen_by_operator => [chosen_by_operator; 2],
    };
    assert_eq!(Vec::from_iter(reports), expected);
}

#[test]
fn a_core_thread_that_dies_ends_the_process_with_a_message() {
    const IS_CHILD: &str = "BIDLOOP_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        spawn_core("worker-7", || panic!("on purpose")).unwrap().join().unwrap();
        return;
    }
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    let ended = this_test.arg("a_core_thread_that_dies").env(IS_CHILD, "1").output().unwrap();
    assert_eq!(ended.status.code(), Some(70));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("the thread `worker-7` has died"));
}
