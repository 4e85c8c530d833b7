//! Tasks that belong to no request, and the life of a server.

use std::sync::mpsc;
use std::time::Duration;

use bidloop::engine::{Config, Refusal, Server, sleep, spawn, stopping, unblock};
use bidloop::http::Router;

use crate::fixture::config;
use crate::support::http;

#[test]
fn a_server_goes_on_serving_when_its_handle_is_dropped() {
    let mut server = Server::new(config());
    let address = server.listen("127.0.0.1:0", Router::new(()).get("/", |(), _| async { "up" })).unwrap();
    server.start().unwrap();
    assert_eq!(http::get(address, "/").text(), "up");
}

#[test]
fn shutdown_tells_every_task_and_waits_for_it_to_finish() {
    async fn tidy_up(report: mpsc::Sender<&'static str>, name: &'static str) {
        stopping().await;
        sleep(Duration::from_millis(20)).await;
        report.send(name).unwrap();
    }
    let (report, reports) = mpsc::channel();
    let mut server = Server::new(Config { stop_timeout: Duration::MAX, ..config() });
    server.spawn(tidy_up(report.clone(), "the server's"));
    let start_task = |report, _| async move {
        spawn(tidy_up(report, "a handler's"));
        "started"
    };
    let address = server.listen("127.0.0.1:0", Router::new(report).get("/", start_task)).unwrap();
    let running = server.start().unwrap();
    assert_eq!(http::get(address, "/").text(), "started");
    assert!(reports.try_recv().is_err(), "nothing is stopping yet");

    running.shutdown();
    let mut finished = Vec::from_iter(reports.try_iter());
    finished.sort_unstable();
    assert_eq!(finished, ["a handler's", "the server's"]);
}

#[test]
fn a_task_that_ignores_shutdown_cannot_prevent_it() {
    let mut server = Server::new(Config { stop_timeout: Duration::from_millis(50), ..config() });
    server.spawn(sleep(Duration::MAX));
    let address = server.listen("127.0.0.1:0", Router::new(())).unwrap();
    server.start().unwrap().shutdown();
    assert!(std::net::TcpStream::connect(address).is_err());
}

/// Runs `task` on a server of its own.
fn run<T: Send + 'static>(config: Config, task: impl Future<Output = T> + Send + 'static) -> T {
    let (report, reports) = mpsc::channel();
    let mut server = Server::new(config);
    server.spawn(async move { report.send(task.await).unwrap() });
    let running = server.start().unwrap();
    let output = reports.recv().unwrap();
    running.shutdown();
    output
}

#[test]
fn a_spawned_task_gives_its_output_its_panic_or_a_refusal_for_lack_of_room() {
    let roomy = run(config(), async { [spawn(async { 1 }).await, spawn(async { panic!("on purpose") }).await] });
    assert_eq!(roomy, [Ok(1), Err(Refusal::Panicked)]);
    let full = run(Config { queue: 1, ..config() }, async { spawn(async { 1 }).await });
    assert_eq!(full, Err(Refusal::Overloaded));
}

#[test]
fn a_blocking_job_that_ran_is_never_reported_as_unrun_and_costs_no_thread() {
    struct PanicsWhenDropped;
    impl Drop for PanicsWhenDropped {
        fn drop(&mut self) {
            panic!("on purpose");
        }
    }
    let outcomes = run(Config { blocking_threads: 1, ..config() }, async {
        [unblock(|| std::panic::panic_any(PanicsWhenDropped)).await, unblock(|| ()).await]
    });
    assert_eq!(outcomes, [Err(Refusal::Panicked), Ok(())]);
}

#[test]
fn a_process_that_a_handler_starts_has_the_same_scheduling_policy_as_any_other() {
    fn policy_of_a_child() -> String {
        let stat = std::process::Command::new("cat").arg("/proc/self/stat").output().unwrap().stdout;
        String::from_utf8(stat).unwrap().split(' ').nth(40).unwrap().to_owned()
    }
    let policies = run(config(), async { [policy_of_a_child(), unblock(policy_of_a_child).await.unwrap()] });
    assert_eq!(policies, [policy_of_a_child(), policy_of_a_child()]);
}
