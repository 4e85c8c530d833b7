use std::convert::identity;
use std::future::poll_fn;
use std::sync::{Arc, Barrier, mpsc};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use crate::engine::runtime::balancer::balance;
use crate::engine::runtime::{Background, Executor};

async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if has_yielded {
            return Poll::Ready(());
        }
        has_yielded = true;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

#[test]
fn a_task_that_is_woken_during_its_poll_keeps_its_priority() {
    let executor = Arc::new(Executor::new(1));
    let (finished, order) = mpsc::channel();
    let mut spawner = executor.spawner::<Background, _>(0, identity);
    for (name, is_urgent, yields) in [("yielding", false, true), ("plain", false, false), ("urgent", true, true)] {
        let finished = finished.clone();
        let executor = executor.clone();
        let task = async move {
            if yields {
                yield_once().await;
            }
            finished.send(name).unwrap();
            if name == "yielding" {
                executor.stop();
            }
        };
        spawner.spawn(is_urgent, Box::pin(task));
    }
    executor.run(0);
    assert_eq!(Vec::from_iter(order.try_iter()), ["urgent", "plain", "yielding"]);
}

#[test]
fn one_look_by_the_balancer_reaches_every_idle_thread_that_is_needed() {
    const THREADS: usize = 32;
    let executor = Arc::new(Executor::new(THREADS));
    let (started, starts) = mpsc::channel();
    let release = Arc::new(Barrier::new(THREADS));
    let mut spawner = executor.spawner(0, identity);
    for _ in 1..THREADS {
        let started = started.clone();
        let release = release.clone();
        spawner.spawn(false, async move {
            started.send(()).unwrap();
            release.wait();
        });
    }
    // Nothing has started between these two looks, as if the tasks' home thread were stuck.
    balance(&executor);
    balance(&executor);
    thread::scope(|scope| {
        for index in 0..THREADS {
            let executor = &executor;
            scope.spawn(move || executor.run(index));
        }
        for _ in 1..THREADS {
            starts.recv_timeout(Duration::from_secs(60)).expect("each task gets a thread");
        }
        release.wait();
        executor.stop();
    });
}
