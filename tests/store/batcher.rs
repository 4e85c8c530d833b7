//! The generic batcher, in front of a sink that each test steers.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use bidloop::batch::{Batcher, Config, Error, Failure, Item, Sink};
use bidloop::engine::Priority;

use crate::support::{TIMEOUT, example};

/// Negative numbers are urgent.
struct Number(i32);

impl Item for Number {
    fn bytes(&self) -> usize {
        10
    }

    fn priority(&self) -> Priority {
        if self.0 < 0 { Priority::Urgent } else { Priority::Normal }
    }
}

/// Reports each batch that it is given, and answers as `judge` says.
struct Steered<F> {
    attempts: Sender<Vec<i32>>,
    judge: F,
}

impl<F: FnMut(&[i32]) -> Result<(), Failure>> Sink<Number> for Steered<F> {
    fn write(&mut self, items: &[Number]) -> Result<(), Failure> {
        let numbers = Vec::from_iter(items.iter().map(|item| item.0));
        drop(self.attempts.send(numbers.clone()));
        (self.judge)(&numbers)
    }
}

fn start(
    config: Config,
    judge: impl FnMut(&[i32]) -> Result<(), Failure> + Send + 'static,
) -> (Batcher<Number>, Receiver<Vec<i32>>) {
    let (attempts, seen) = channel();
    (Batcher::start(config, Steered { attempts, judge }).unwrap(), seen)
}

/// A batcher that is in the middle of writing a 0, and stays there until the sender is dropped.
fn stalled(config: Config) -> (Batcher<Number>, Receiver<Vec<i32>>, Sender<()>) {
    let (hold, held) = channel();
    let (batcher, seen) = start(config, move |_| held.recv().or(Ok(())));
    drop(batcher.submit(Number(0)));
    assert_eq!(seen.recv_timeout(TIMEOUT), Ok(vec![0]), "a lone item leaves at once");
    (batcher, seen, hold)
}

fn only_when_full(batch_rows: usize) -> Config {
    Config { batch_rows, delay: Duration::from_secs(3600), ..Config::default() }
}

#[test]
fn a_backlog_leaves_in_full_batches_by_rows_or_by_bytes() {
    for config in [Config { batch_rows: 3, ..Config::default() }, Config { batch_bytes: 30, ..Config::default() }] {
        let (batcher, seen, hold) = stalled(config);
        (1..=7).for_each(|number| drop(batcher.submit(Number(number))));
        drop((hold, batcher));
        assert_eq!(Vec::from_iter(seen), [vec![1, 2, 3], vec![4, 5, 6], vec![7]]);
    }
}

#[test]
fn a_delay_gathers_company_and_then_ends() {
    let (batcher, seen) = start(only_when_full(2), |_| Ok(()));
    assert_eq!(batcher.submit(Number(1)).wait_timeout(Duration::from_millis(50)), None);
    assert_eq!((batcher.submit(Number(2)).wait(), seen.recv().unwrap()), (Ok(()), vec![1, 2]));

    let (batcher, _) = start(Config { delay: Duration::from_millis(20), ..Config::default() }, |_| Ok(()));
    assert_eq!(batcher.submit(Number(1)).wait_timeout(TIMEOUT), Some(Ok(())));
}

#[test]
fn a_full_queue_pushes_back_and_still_has_room_for_urgent_items() {
    for config in [Config { queue_items: 2, ..Config::default() }, Config { queue_bytes: 25, ..Config::default() }] {
        let (batcher, seen, hold) = stalled(config);
        let [first, second, third, urgent] = [1, 2, 3, -1].map(|number| batcher.submit(Number(number)));
        assert!(third.wait().is_err_and(|error| error == Error::Full && error.is_retryable()));
        drop(hold);
        assert_eq!([first.wait(), second.wait(), urgent.wait()], [Ok(()), Ok(()), Ok(())]);
        assert_eq!((seen.recv().unwrap(), batcher.submit(Number(3)).wait()), (vec![-1, 1, 2], Ok(())));
    }
}

#[test]
fn an_item_that_could_never_fit_is_not_told_to_retry() {
    let (batcher, _) = start(Config { queue_bytes: 5, ..Config::default() }, |_| Ok(()));
    assert!(matches!(batcher.submit(Number(1)).wait(), Err(Error::Rejected(_))));
}

#[test]
fn a_failed_batch_is_retried_until_it_is_written() {
    let mut failures = 0..4;
    let judge = move |_: &[i32]| failures.next().map_or(Ok(()), |_| Err(Failure::Retry("away".into())));
    let (batcher, seen) = start(Config::default(), judge);
    assert_eq!((batcher.submit(Number(1)).wait(), seen.try_iter().count()), (Ok(()), 5));
}

#[test]
fn bad_items_and_panics_are_isolated_and_their_neighbours_are_written_once_in_order() {
    let (written, kept) = channel();
    let (batcher, _) = start(only_when_full(20), move |numbers| {
        assert!(!numbers.contains(&17), "a bug in the sink");
        if numbers.contains(&5) {
            return Err(Failure::BadItem("not five".into()));
        }
        numbers.iter().for_each(|number| written.send(*number).unwrap());
        Ok(())
    });
    let promises = Vec::from_iter((0..20).map(|number| batcher.submit(Number(number))));
    let errors = Vec::from_iter((0..).zip(promises).filter_map(|(number, done)| Some((number, done.wait().err()?))));
    assert_eq!(errors, [(5, Error::Rejected("not five".into())), (17, Error::Rejected("the sink panicked".into()))]);
    assert!(kept.try_iter().eq((0..20).filter(|number| ![5, 17].contains(number))));
}

#[test]
fn closing_on_a_sink_that_stays_away_ends_and_acknowledges_nothing() {
    let config = Config { close_timeout: Duration::from_millis(50), batch_rows: 1, ..Config::default() };
    let (batcher, _) = start(config, |_| Err(Failure::Retry("away".into())));
    let promises = [1, 2].map(|number| batcher.submit(Number(number)));
    batcher.close();
    promises.into_iter().for_each(|promise| assert_eq!(promise.wait(), Err(Error::Unavailable("away".into()))));
}

#[test]
fn every_item_that_races_a_close_is_either_written_or_refused() {
    for _ in 0..50 {
        let (batcher, seen) = start(Config::default(), |_| Ok(()));
        let submit = || {
            let promises = Vec::from_iter((0..200).map(|number| batcher.submit(Number(number))));
            promises.into_iter().map(|promise| promise.wait_timeout(TIMEOUT).unwrap()).filter(Result::is_ok).count()
        };
        let acknowledged: usize = std::thread::scope(|scope| {
            let callers = [(); 3].map(|()| scope.spawn(submit));
            batcher.close();
            callers.into_iter().map(|caller| caller.join().unwrap()).sum()
        });
        assert_eq!(seen.iter().flatten().count(), acknowledged);
    }
}

#[test]
fn the_example_writes_every_good_line() {
    let folder = tempfile::tempdir().unwrap();
    let output = example("batch").arg("lines.txt").current_dir(folder.path()).output().unwrap();
    let expected = "refused: a line cannot hold a line break\nlines.txt has 1001 lines\n";
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}

#[test]
fn a_delay_that_never_ends_leaves_a_batch_to_its_size_or_the_close() {
    let (batcher, seen) = start(Config { delay: Duration::MAX, batch_rows: 2, ..Config::default() }, |_| Ok(()));
    let written = [1, 2, 3].map(|number| batcher.submit(Number(number)));
    batcher.close();
    assert_eq!(Vec::from_iter(seen), [vec![1, 2], vec![3]]);
    assert!(written.into_iter().all(|promise| promise.wait().is_ok()));
}
