//! Getting one batch into a sink: retrying, and isolating the items that are at fault.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Error, Failure, Sink};
use crate::telemetry::log;

/// Writes `items` in order. `settle` hears the outcome of each run of items, front to back, with its length.
/// After a [`Failure::Retry`], `pause` waits and says whether to try again.
pub(crate) fn deliver<T, S: Sink<T>>(
    sink: &mut S,
    items: &[T],
    pause: &mut impl FnMut(&str) -> bool,
    settle: &mut impl FnMut(usize, Result<(), Error>),
) {
    let outcome = match (persist(sink, pause, |sink| sink.write(items)), items) {
        (Err(Error::Rejected(_)), [_, _, ..]) => {
            let (front, back) = items.split_at(items.len() / 2);
            deliver(sink, front, pause, settle);
            return deliver(sink, back, pause, settle);
        }
        (Err(Error::Rejected(reason)), [culprit]) => persist(sink, pause, |sink| sink.set_aside(culprit, &reason))
            .inspect(|()| log::error("row_set_aside", &reason))
            .and(Err(Error::Rejected(reason))),
        (outcome, _) => outcome,
    };
    settle(items.len(), outcome);
}

fn persist<S>(
    sink: &mut S,
    pause: &mut impl FnMut(&str) -> bool,
    attempt: impl Fn(&mut S) -> Result<(), Failure>,
) -> Result<(), Error> {
    loop {
        // A panic costs the item that caused it, and not the only thread that writes.
        let outcome = catch_unwind(AssertUnwindSafe(|| attempt(sink)));
        match outcome.unwrap_or_else(|_| Err(Failure::BadItem("the sink panicked".into()))) {
            Ok(()) => return Ok(()),
            Err(Failure::Retry(reason)) if pause(&reason) => {}
            Err(Failure::Retry(reason) | Failure::Refuse(reason)) => return Err(Error::Unavailable(reason)),
            Err(Failure::BadItem(reason)) => return Err(Error::Rejected(reason)),
        }
    }
}
