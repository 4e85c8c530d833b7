//! What must hold in every order.

use std::collections::VecDeque;
use std::convert::identity;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use loom::thread::spawn;

use crate::channel::{Receiver, channel, with_own_lane};
use crate::executor::Executor;
use crate::notifier::{self, Notifier};
use crate::promise::{Abandoned, block_on, promise};
use crate::sync::{AtomicBool, AtomicUsize};

/// Tries every order in which threads are preempted at most this often.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 10_000;
    builder.check(model);
}

fn run_together<const N: usize>(threads: [Box<dyn FnOnce()>; N]) {
    for thread in threads.map(spawn) {
        thread.join().unwrap();
    }
}

fn receive_all<T>(count: usize, receiver: &Receiver<T>, notifier: &Notifier) -> Vec<T> {
    let mut received = VecDeque::new();
    while received.len() < count {
        notifier.park(None, || !receiver.is_empty());
        receiver.receive(&mut received);
    }
    received.into()
}

#[test]
fn a_notification_and_a_sleep_never_miss_each_other() {
    check(4, || {
        let notifier = Notifier::for_thread();
        let has_work = Arc::new(AtomicBool::new(false));
        let sender = {
            let notifier = notifier.clone();
            let has_work = has_work.clone();
            move || {
                has_work.store(true, Relaxed);
                notifier.notify();
            }
        };
        let sleeper = move || {
            while !has_work.load(Relaxed) {
                notifier.park(None, || has_work.load(Relaxed));
            }
        };
        run_together([Box::new(sender), Box::new(sleeper)]);
    });
}

#[test]
fn every_message_arrives_and_in_the_order_sent() {
    check(3, || {
        let notifier = Notifier::for_thread();
        let (sender, receiver) = channel(2, notifier.clone());
        let send = move || {
            sender.send(1).unwrap();
            sender.send(2).unwrap();
        };
        let receive = move || assert_eq!(receive_all(2, &receiver, &notifier), [1, 2]);
        run_together([Box::new(send), Box::new(receive)]);
    });
}

#[test]
fn two_threads_can_share_the_common_lane() {
    check(2, || {
        let notifier = Notifier::for_thread();
        let (first, receiver) = channel(2, notifier.clone());
        let second = first.clone();
        // This makes the lane. Loom cannot see that a `OnceLock` publishes it.
        first.send(0).unwrap();
        receiver.receive(&mut VecDeque::new());
        run_together([
            Box::new(move || first.send(1).unwrap()),
            Box::new(move || second.send(2).unwrap()),
            Box::new(move || assert_eq!(receive_all(2, &receiver, &notifier).iter().sum::<i32>(), 3)),
        ]);
    });
}

#[test]
fn a_thread_that_works_in_turns_notifies_before_it_sleeps() {
    check(2, || {
        let [asker, answerer] = [(); 2].map(|()| Notifier::for_thread());
        let (ask, questions) = channel(1, answerer.clone());
        let (answer, answers) = channel(1, asker.clone());
        let asking = move || {
            notifier::work_in_turns();
            ask.send(1).unwrap();
            assert_eq!(receive_all(1, &answers, &asker), [2]);
        };
        let answering = move || answer.send(receive_all(1, &questions, &answerer)[0] + 1).unwrap();
        run_together([Box::new(asking), Box::new(answering)]);
    });
}

#[test]
fn a_message_that_races_with_the_close_is_dropped_and_not_stranded() {
    check(3, || {
        let (sender, receiver) = channel(1, Notifier::for_thread());
        let message = Arc::new(());
        let send = {
            let sender = sender.clone();
            let message = message.clone();
            move || {
                // A deferred notification has no fence that could stand in for the channel's own.
                notifier::work_in_turns();
                with_own_lane(|| drop(sender.send(message)));
            }
        };
        run_together([Box::new(send), Box::new(move || drop(receiver))]);
        assert_eq!(Arc::strong_count(&message), 1, "the channel still holds it");
    });
}

#[test]
fn a_promise_wakes_the_thread_that_blocks_on_it() {
    check(4, || {
        let (resolver, result) = promise::<u8, Abandoned>();
        run_together([Box::new(move || resolver.resolve(Ok(1))), Box::new(move || assert_eq!(result.wait(), Ok(1)))]);
    });
}

#[test]
fn a_callback_runs_once_whichever_side_comes_first() {
    check(4, || {
        let (resolver, result) = promise::<usize, Abandoned>();
        let total = Arc::new(AtomicUsize::new(0));
        let counter = total.clone();
        let callback = move |result: Result<usize, Abandoned>| _ = counter.fetch_add(result.unwrap(), Relaxed);
        run_together([Box::new(move || resolver.resolve(Ok(1))), Box::new(move || result.then(callback))]);
        assert_eq!(total.load(Relaxed), 1);
    });
}

/// A future that waits for `count` threads, each of which sets a flag that only its wake publishes.
async fn woken_by_threads(count: usize) {
    let flags = Arc::new(Vec::from_iter((0..count).map(|_| AtomicBool::new(false))));
    let mut has_started = false;
    poll_fn(|context| {
        if !has_started {
            has_started = true;
            for index in 0..count {
                let flags = flags.clone();
                let waker: Waker = context.waker().clone();
                spawn(move || {
                    flags[index].store(true, Relaxed);
                    waker.wake();
                });
            }
        }
        if flags.iter().all(|flag| flag.load(Relaxed)) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

#[test]
fn a_blocked_thread_sees_what_each_of_its_wakers_did() {
    check(2, || block_on(woken_by_threads(2)));
}

fn run_alone(future: impl Future<Output = ()> + Send + 'static) {
    let executor = Arc::new(Executor::new(1));
    let stopper = executor.clone();
    executor.spawner(0, identity).spawn(false, async move {
        future.await;
        stopper.stop();
    });
    executor.run(0);
}

#[test]
fn a_task_runs_again_whether_its_wake_comes_during_or_after_its_poll() {
    check(3, || run_alone(woken_by_threads(1)));
}

#[test]
fn a_task_sees_what_a_waker_did_while_it_was_already_queued() {
    check(2, || run_alone(woken_by_threads(2)));
}

#[test]
fn a_new_task_and_a_stop_both_wake_an_idle_thread() {
    check(2, || {
        let executor = Arc::new(Executor::new(1));
        let business = executor.clone();
        let spawn_and_stop = move || {
            let (resolver, has_run) = promise::<(), Abandoned>();
            executor.spawner(0, identity).spawn(false, async move { resolver.resolve(Ok(())) });
            has_run.wait().unwrap();
            executor.stop();
        };
        run_together([Box::new(spawn_and_stop), Box::new(move || business.run(0))]);
    });
}

#[test]
fn a_task_behind_a_stuck_one_is_taken_by_another_thread() {
    check(1, || {
        let executor = Arc::new(Executor::new(2));
        let (resolver, second_has_run) = promise::<(), Abandoned>();
        let stopper = executor.clone();
        executor.spawner(0, identity).spawn(false, async move {
            second_has_run.wait().unwrap();
            stopper.stop();
        });
        executor.spawner(0, identity).spawn(false, async move { resolver.resolve(Ok(())) });
        let [balanced, first, second] = [(); 3].map(|()| executor.clone());
        run_together([
            Box::new(move || crate::balancer::run(&balanced)),
            Box::new(move || second.run(1)),
            Box::new(move || first.run(0)),
        ]);
    });
}

#[test]
fn one_call_for_help_is_enough() {
    check(2, || {
        let executor = Arc::new(Executor::new(2));
        let [stopper, helper] = [(); 2].map(|()| executor.clone());
        // Its home thread never runs.
        executor.spawner(0, identity).spawn(false, async move { stopper.stop() });
        run_together([Box::new(move || executor.threads[1].call_to(0)), Box::new(move || helper.run(1))]);
    });
}
