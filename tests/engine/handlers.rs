//! Where handlers run, and what they cannot do to each other.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use bidloop::engine::{Config, Refusal, Rules, before, block_on, promise, sleep};

use crate::fixture::{Fixture, config, get};

#[test]
fn handlers_that_wait_leave_their_thread_to_others() {
    let server = Fixture::with(Config { threads: 1, ..config() }, Rules::default());
    let mut waiting = Vec::from_iter((0..50).map(|_| server.send(get("/wait"))));
    server.gate.wait_for_entries(50);
    assert_eq!(server.connect().get("/thread").unwrap().text(), "business-0");
    server.gate.open();
    waiting.iter_mut().for_each(|client| assert_eq!(client.read_reply().unwrap().text(), "waited"));
}

#[test]
fn no_request_waits_behind_a_busy_thread_while_another_is_idle() {
    for _ in 0..10 {
        // With no deadline near, nothing wakes the worker but the answers.
        let (never, config) = (Duration::from_secs(3600), Config { threads: 4, ..config() });
        let server = Fixture::with(config, Rules { first_message: never, answer: never, ..Rules::default() });
        // Sent together, so that they often reach the business threads as one batch.
        let mut clients = Vec::from_iter((0..6).map(|_| server.connect()));
        for (client, target) in clients.iter_mut().zip(["/hello", "/hog"].iter().cycle()) {
            client.send(get(target)).unwrap();
        }
        server.gate.wait_for_entries(3);
        clients.iter_mut().step_by(2).for_each(|client| assert_eq!(client.read_reply().unwrap().text(), "hello"));
        assert_eq!(server.connect().get("/hello").unwrap().text(), "hello");
    }
}

#[test]
fn blocking_handlers_share_a_bounded_pool_of_their_own() {
    let server = Fixture::with(Config { threads: 1, blocking_threads: 3, ..config() }, Rules::default());
    let mut blocked = Vec::from_iter((0..5).map(|_| server.send(get("/block"))));
    server.gate.wait_for_entries(3);
    assert_eq!(server.connect().get("/count").unwrap().text(), "3");
    server.gate.open();
    blocked.iter_mut().for_each(|client| assert_eq!(client.read_reply().unwrap().text(), "blocking"));
}

#[test]
fn a_panic_costs_one_500() {
    let server = Fixture::with(Config { threads: 1, blocking_threads: 1, ..config() }, Rules::default());
    server.gate.open();
    let mut client = server.connect();
    let statuses = ["/panic", "/hello", "/blocking-panic", "/block"].map(|target| client.get(target).unwrap().status);
    assert_eq!(statuses, [500, 200, 500, 200]);
}

#[test]
fn a_promise_can_be_awaited_blocked_on_or_given_a_callback() {
    let (resolver, unkept) = promise::<u8, Refusal>();
    assert_eq!(unkept.wait_timeout(Duration::from_millis(1)), None);
    resolver.resolve(Ok(0));

    let (resolver, doubled) = promise::<u8, Refusal>();
    std::thread::spawn(|| resolver.resolve(Ok(2)));
    assert_eq!(block_on(doubled.decoded(|number| Ok(number * 2))), Ok(4));

    let ((resolver, abandoned), (sender, results)) = (promise::<u8, Refusal>(), mpsc::channel());
    abandoned.then(move |result| sender.send(result).unwrap());
    drop(resolver);
    assert_eq!(results.try_recv(), Ok(Err(Refusal::Panicked)));
}

#[test]
fn a_deadline_ends_a_wait_and_a_sleep_is_never_short() {
    let (start, moment) = (Instant::now(), Duration::from_millis(20));
    assert_eq!(block_on(before(start + moment, sleep(Duration::MAX))), None);
    assert_eq!(block_on(before(start + Duration::from_secs(600), sleep(moment))), Some(()));
    assert!(start.elapsed() >= 2 * moment);
}

#[test]
fn a_promise_applies_every_conversion_in_order() {
    let ready = bidloop::engine::Promise::<u8, Refusal>::ready(Ok(2));
    let converted = ready.decoded(|n| Ok(n + 1)).decoded(|n| Ok(n * 10)).decoded(|n| Ok(n.to_string()));
    assert_eq!(converted.wait().as_deref(), Ok("30"));
}
