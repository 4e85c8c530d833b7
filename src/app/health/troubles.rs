//! The list of what is wrong now. Whoever changes it writes the log's line, and the metrics read it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::Serialize;

use super::cause::Cause;
use crate::sys::lock;
use crate::telemetry::log::{self, Level};
use crate::telemetry::metrics;

/// Clones share one list.
#[derive(Clone)]
pub struct Troubles {
    list: Arc<Mutex<List>>,
    /// A gauge lasts as long as its source.
    _gauges: Vec<Arc<Gauge>>,
}

type List = BTreeMap<Cause, Entry>;

struct Entry {
    message: String,
    since: Instant,
}

struct Gauge {
    list: Arc<Mutex<List>>,
    cause: Cause,
}

/// The result of `server/health`.
#[derive(Serialize)]
pub struct Report {
    pub ready: bool,
    /// Those that stop bids come first.
    pub troubles: Vec<Trouble>,
}

#[derive(Serialize)]
pub struct Trouble {
    pub cause: &'static str,
    pub message: String,
    pub stops_bids: bool,
}

impl Troubles {
    pub fn new() -> Self {
        let list = Arc::new(Mutex::new(List::new()));
        metrics::gauge("bidloop_ready", "1 while the instance can bid.", &[], &list, |list| {
            is_ready(&lock(list)).into()
        });
        let mut gauges = Vec::new();
        for cause in Cause::all() {
            let gauge = Arc::new(Gauge { list: list.clone(), cause });
            let read = |gauge: &Gauge| lock(&gauge.list).contains_key(&gauge.cause).into();
            metrics::gauge("bidloop_trouble", "1 while the cause lasts.", &[("cause", cause.name())], &gauge, read);
            gauges.push(gauge);
        }
        Self { list, _gauges: gauges }
    }

    /// Takes in how an attempt ended. A failure is a trouble until the next attempt, and each failure is logged.
    pub fn note_attempt<T>(&self, cause: Cause, outcome: &Result<T, impl Display>) {
        let mut list = lock(&self.list);
        match outcome {
            Ok(_) => end(&mut list, cause),
            Err(error) => {
                list.remove(&cause);
                begin(&mut list, cause, error);
            }
        }
    }

    /// Replaces what is known of `causes` with what `look` finds. It runs under the list's lock, so that an older
    /// look cannot undo a newer one, and it must not block.
    pub fn update(&self, causes: &[Cause], look: impl FnOnce() -> Vec<(Cause, String)>) {
        let mut list = lock(&self.list);
        let found = look();
        for &cause in causes {
            match found.iter().find(|(found, _)| *found == cause) {
                Some((_, detail)) => begin(&mut list, cause, detail),
                None => end(&mut list, cause),
            }
        }
    }

    pub fn report(&self) -> Report {
        let list = lock(&self.list);
        let mut troubles = Vec::new();
        for (cause, entry) in list.iter() {
            let message = entry.message.clone();
            troubles.push(Trouble { cause: cause.name(), message, stops_bids: cause.stops_bids() });
        }
        Report { ready: is_ready(&list), troubles }
    }
}

fn is_ready(list: &List) -> bool {
    !list.keys().any(|cause| cause.stops_bids())
}

/// A cause that is listed already gets the new message, and no second line.
fn begin(list: &mut List, cause: Cause, detail: impl Display) {
    let message = format!("{}: {detail}", cause.effect());
    if let Some(entry) = list.get_mut(&cause) {
        entry.message = message;
        return;
    }
    match cause.level() {
        Level::Info => log::info(cause.name(), &message),
        Level::Warn => log::warn(cause.name(), &message),
        Level::Error => log::error(cause.name(), &message),
    }
    list.insert(cause, Entry { message, since: Instant::now() });
}

fn end(list: &mut List, cause: Cause) {
    if let Some(entry) = list.remove(&cause) {
        let seconds = entry.since.elapsed().as_secs_f64();
        log::info("trouble_over", format_args!("{} has ended, after {seconds:.1} s", cause.name()));
    }
}
