use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::engine::net::Poller;
use crate::engine::runtime::{Abandoned, Notifier, PromisePool, channel, promise, spawn_core, spawn_stage};

/// A wait this long means that a wake-up was lost.
const LOST: Duration = Duration::from_secs(60);

#[test]
fn a_full_lane_hands_the_message_back_until_it_is_emptied() {
    let (sender, receiver) = channel(2, Notifier::for_thread());
    assert_eq!([1, 2, 3].map(|message| sender.send(message)), [Ok(()), Ok(()), Err(3)]);
    assert_eq!(sender.len(), 2);
    let mut received = VecDeque::new();
    receiver.receive(&mut received);
    assert_eq!(received, [1, 2]);
    assert_eq!(sender.send(3), Ok(()));
    drop(receiver);
    assert_eq!(sender.send(4), Err(4));
}

#[test]
fn messages_sent_in_order_keep_it_across_threads() {
    let (sender, receiver) = channel(9, Notifier::for_thread());
    sender.send_in_order(1).unwrap();
    let other = sender.clone();
    spawn_core("other", move || other.send_in_order(2).unwrap()).unwrap().join().unwrap();
    sender.send_in_order(3).unwrap();
    let mut received = VecDeque::new();
    receiver.receive(&mut received);
    assert_eq!(received, [1, 2, 3]);
}

#[test]
fn many_senders_wake_a_poller_however_it_sleeps_and_each_keeps_its_order() {
    const MESSAGES: usize = 20_000;
    let mut poller = Poller::new().unwrap();
    let (sender, receiver) = channel(3 * MESSAGES, poller.notifier().clone());
    for thread in 0..3 {
        let sender = sender.clone();
        spawn_core("sender", move || (0..MESSAGES).for_each(|number| sender.send((thread, number)).unwrap())).unwrap();
    }
    let deadline = Instant::now() + LOST;
    let mut counts = [0; 3];
    let mut received = VecDeque::new();
    let mut parks = false;
    while counts != [MESSAGES; 3] {
        parks = !parks;
        if parks {
            poller.notifier().park(Some(deadline), || !receiver.is_empty());
        } else {
            assert_eq!(poller.wait(Some(deadline), || !receiver.is_empty()).count(), 0);
        }
        assert!(Instant::now() < deadline, "a wake-up was lost");
        receiver.receive(&mut received);
        for (thread, number) in received.drain(..) {
            assert_eq!(number, counts[thread]);
            counts[thread] += 1;
        }
    }
}

#[test]
fn a_callback_on_a_thread_with_turns_can_wait_for_what_it_has_set_off() {
    let notifier = Notifier::for_thread();
    let (ask, questions) = channel(1, notifier.clone());
    let (is_sleeping, sleeping) = mpsc::channel();
    let (answer, answers) = mpsc::channel();
    let (resolver, result) = promise::<(), Abandoned>();
    result.then(move |_| {
        sleeping.recv().unwrap();
        ask.send(()).unwrap();
        answers.recv().unwrap();
    });
    let stage = spawn_stage("stage", move || resolver.resolve(Ok(()))).unwrap();

    let deadline = Instant::now() + LOST;
    let mut is_sleeping = Some(is_sleeping);
    while questions.is_empty() {
        notifier.park(Some(deadline), || {
            let has_work = !questions.is_empty();
            if let Some(signal) = is_sleeping.take() {
                signal.send(()).unwrap();
            }
            has_work
        });
    }
    answer.send(()).unwrap();
    assert!(Instant::now() < deadline, "the notification waited for a turn that could not end");
    stage.join().unwrap();
}

#[test]
fn a_pooled_promise_shows_nothing_of_an_earlier_one_and_keeps_no_unwanted_result() {
    let mut pool = PromisePool::new();
    let value = std::sync::Arc::new(1);
    let (late, unwanted) = pool.promise();
    drop(unwanted);
    let (timely, wanted) = pool.promise();
    late.resolve(Ok(value.clone()));
    assert_eq!(std::sync::Arc::strong_count(&value), 1);
    timely.resolve(Ok(2.into()));
    assert_eq!(wanted.wait(), Ok(2.into()));
    for _ in 0..3 {
        let (resolver, reused) = pool.promise();
        drop(resolver);
        assert_eq!(reused.wait(), Err(Abandoned));
    }
}
