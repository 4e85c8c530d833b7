//! Lost wake-ups. Each test aims work at the instant when its receiver goes to sleep, over and over.

use std::future::poll_fn;
use std::hint::spin_loop;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire, Ordering::Release};
use std::task::Poll;
use std::time::{Duration, Instant};

use bidloop::engine::net::Poller;
use bidloop::engine::runtime::{Mailbox, Notifier};
use bidloop::engine::{Refusal, Resolver, Server, promise};
use bidloop::http::Router;

use crate::fixture::config;
use crate::support::http;

/// A sleep this long means that the wake-up was lost.
const LOST: Duration = Duration::from_secs(20);
/// On a busy machine the threads rarely run together, and fewer rounds are played.
const PLAYING_TIME: Duration = Duration::from_secs(3);

fn spin_until(condition: impl Fn() -> bool) {
    for spins in (0_u64..).take_while(|_| !condition()) {
        if spins > 2000 { std::thread::yield_now() } else { spin_loop() }
    }
}

/// In each round the sender announces work just as the receiver, who calls `receive`, finds that there is none.
fn race(rounds: usize, send: impl Fn(usize) + Sync, mut receive: impl FnMut(usize, Instant)) {
    let (round_begun, start) = (AtomicUsize::new(0), Instant::now());
    let dawdle =
        |random: &mut fastrand::Rng, most| (0..random.u32(..most)).for_each(|step| _ = std::hint::black_box(step));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(1);
            for round in 1.. {
                spin_until(|| round_begun.load(Acquire) >= round);
                if round_begun.load(Acquire) == usize::MAX {
                    return;
                }
                dawdle(&mut random, 8);
                send(round);
            }
        });
        let mut random = fastrand::Rng::with_seed(2);
        let lost = (1..rounds).take_while(|_| start.elapsed() < PLAYING_TIME).find(|&round| {
            let deadline = Instant::now() + LOST;
            round_begun.store(round, Release);
            dawdle(&mut random, 64);
            receive(round, deadline);
            Instant::now() >= deadline
        });
        round_begun.store(usize::MAX, Release);
        assert_eq!(lost, None, "a wake-up was lost in this round");
    });
}

#[test]
fn a_notifier_never_misses_work_announced_with_a_plain_store() {
    let (notifier, work) = (Notifier::for_thread(), Box::new(AtomicUsize::new(0)));
    let send = |round| {
        work.store(round, Release);
        notifier.notify();
    };
    race(2_000_000, send, |round, deadline| {
        loop {
            notifier.park(Some(deadline), || work.load(Acquire) == round);
            if work.load(Acquire) == round {
                return;
            }
        }
    });
}

#[test]
fn a_mailbox_always_wakes_its_poller() {
    let mut poller = Poller::new().unwrap();
    let mailbox = Mailbox::new(1, poller.notifier().clone());
    let receive = |_, deadline| {
        while mailbox.take().is_none() {
            poller.wait(Some(deadline), || !mailbox.is_empty()).for_each(drop);
        }
    };
    race(200_000, |round| mailbox.post(round).unwrap(), receive);
}

#[test]
fn a_promise_always_wakes_its_waiter() {
    let resolvers = Mailbox::<Resolver<usize, Refusal>>::new(1, Notifier::for_thread());
    let send = |round| {
        spin_until(|| !resolvers.is_empty());
        resolvers.take().unwrap().resolve(Ok(round));
    };
    race(200_000, send, |round, _| {
        let (resolver, result) = promise();
        assert!(resolvers.post(resolver).is_ok());
        assert_eq!(result.wait_timeout(LOST), Some(Ok(round)));
    });
}

#[test]
fn a_task_that_is_woken_while_it_is_being_polled_runs_again() {
    let (wakers, start) = (Arc::new(Mailbox::new(4, Notifier::for_thread())), Instant::now());
    let relay = move |wakers: Arc<Mailbox<std::task::Waker>>, _| {
        let mut polls = 0;
        poll_fn(move |context| {
            polls += 1;
            if polls == 200_000 || start.elapsed() > PLAYING_TIME {
                return Poll::Ready("done");
            }
            wakers.post(context.waker().clone()).unwrap();
            Poll::Pending
        })
    };
    let mut server = Server::new(config());
    let address = server.listen("127.0.0.1:0", Router::new(wakers.clone()).get("/", relay)).unwrap();
    let _running = server.start().unwrap();
    let client = std::thread::spawn(move || http::get(address, "/").text());
    while !client.is_finished() {
        spin_until(|| !wakers.is_empty() || client.is_finished());
        wakers.take().into_iter().for_each(std::task::Waker::wake);
    }
    assert_eq!(client.join().unwrap(), "done");
}
