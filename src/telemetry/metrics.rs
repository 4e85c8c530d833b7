//! Counters, histograms and gauges for the whole process, in Prometheus's text format.
//!
//! Each thread counts in cells of its own, so counting is a load and a store that nobody contends.
//! Reading adds the threads up. Registering takes a lock: do it once and keep the handle. The same
//! name and labels always give the same series.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::log;
use crate::sys::lock;

/// A counter takes one, and an HTTP route thirty.
const CELLS: usize = 4096;
/// Bucket `k` ends at 2^k, and one more takes the rest.
const BUCKETS: usize = 24;

type Cells = &'static [AtomicU64];
type Sampler = Box<dyn Fn() -> Option<f64> + Send>;

enum Series {
    Counter(usize),
    Histogram { first_cell: usize, units_per_one: f64 },
    Gauge(Vec<Sampler>),
}

struct Family {
    help: &'static str,
    by_labels: BTreeMap<String, Series>,
}

static FAMILIES: Mutex<(BTreeMap<&'static str, Family>, usize)> = Mutex::new((BTreeMap::new(), 0));
/// Every set of cells, and those whose thread has ended, which the next thread carries on with.
static SHARDS: Mutex<(Vec<Cells>, Vec<Cells>)> = Mutex::new((Vec::new(), Vec::new()));

struct Shard(Cells);

thread_local! {
    static SHARD: Shard = {
        let (all, spare) = &mut *lock(&SHARDS);
        Shard(spare.pop().unwrap_or_else(|| {
            let cells: Cells = Vec::from_iter((0..CELLS).map(|_| AtomicU64::new(0))).leak();
            all.push(cells);
            cells
        }))
    };
}

impl Drop for Shard {
    fn drop(&mut self) {
        lock(&SHARDS).1.push(self.0);
    }
}

fn add(cell: usize, amount: u64) {
    if let Ok(Some(cell)) = SHARD.try_with(|shard| shard.0.get(cell)) {
        cell.store(cell.load(Relaxed).wrapping_add(amount), Relaxed);
    }
}

fn total(cell: usize) -> u64 {
    lock(&SHARDS).0.iter().filter_map(|cells| cells.get(cell)).fold(0, |sum, cell| sum.wrapping_add(cell.load(Relaxed)))
}

/// Names and values, such as `&[("route", "/bid")]`.
pub type Labels<'a> = &'a [(&'a str, &'a str)];

/// Writes labels as they stand between a sample's braces.
pub fn format_labels(labels: Labels) -> String {
    let escape = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value)))).join(",")
}

/// Finds the series, or makes it from the first of `cells` fresh cells, and shows it to `visit`.
fn register<T>(
    (name, help, labels): (&'static str, &'static str, Labels),
    cells: usize,
    make: impl FnOnce(usize) -> Series,
    visit: impl FnOnce(&mut Series) -> T,
) -> T {
    let (families, used) = &mut *lock(&FAMILIES);
    let family = families.entry(name).or_insert(Family { help, by_labels: BTreeMap::new() });
    visit(family.by_labels.entry(format_labels(labels)).or_insert_with(|| {
        *used += cells;
        if cells > 0 && *used > CELLS {
            log::error("metric_dropped", format_args!("there are too many series, so one of {name} is not shown"));
        }
        make(*used - cells)
    }))
}

fn first_cell(series: &mut Series) -> usize {
    match *series {
        Series::Counter(first_cell) | Series::Histogram { first_cell, .. } => first_cell,
        Series::Gauge(_) => CELLS,
    }
}

/// A count that only grows.
#[derive(Clone, Copy)]
pub struct Counter(usize);

impl Counter {
    /// The name should end in `_total`.
    pub fn new(name: &'static str, help: &'static str, labels: Labels) -> Self {
        Self(register((name, help, labels), 1, Series::Counter, first_cell))
    }

    /// Counts on this thread.
    pub fn add(self, amount: u64) {
        add(self.0, amount);
    }
}

/// A distribution, in buckets that double.
#[derive(Clone, Copy)]
pub struct Histogram(usize);

impl Histogram {
    /// For sizes, given to [`Histogram::record`].
    pub fn of_sizes(name: &'static str, help: &'static str, labels: Labels) -> Self {
        Self::new((name, help, labels), 1.0)
    }

    /// For durations, given to [`Histogram::record_time`]. The name should end in `_seconds`.
    pub fn of_times(name: &'static str, help: &'static str, labels: Labels) -> Self {
        Self::new((name, help, labels), 1e6)
    }

    fn new(identity: (&'static str, &'static str, Labels), units_per_one: f64) -> Self {
        Self(register(identity, BUCKETS + 2, |first_cell| Series::Histogram { first_cell, units_per_one }, first_cell))
    }

    /// Adds one size.
    pub fn record(self, value: u64) {
        let bucket = (u64::BITS - value.saturating_sub(1).leading_zeros()) as usize;
        add(self.0 + bucket.min(BUCKETS), 1);
        add(self.0 + BUCKETS + 1, value);
    }

    /// Adds one duration.
    pub fn record_time(self, duration: Duration) {
        self.record(duration.as_secs() * 1_000_000 + u64::from(duration.subsec_micros()));
    }
}

/// A value that is read from `source` on each scrape, for as long as it lives. Sources of one series add up.
pub fn gauge<T: Send + Sync + 'static>(
    name: &'static str,
    help: &'static str,
    labels: Labels,
    source: &Arc<T>,
    read: fn(&T) -> f64,
) {
    let source = Arc::downgrade(source);
    let attach = |series: &mut Series| {
        if let Series::Gauge(samplers) = series {
            samplers.retain(|sample| sample().is_some());
            samplers.push(Box::new(move || source.upgrade().map(|source| read(&source))));
        }
    };
    register((name, help, labels), 0, |_| Series::Gauge(Vec::new()), attach);
}

/// Everything registered, as the body of a scrape.
pub fn render() -> String {
    let mut text = String::new();
    for (name, family) in &lock(&FAMILIES).0 {
        let kind = match family.by_labels.values().next() {
            Some(Series::Counter(_)) => "counter",
            Some(Series::Histogram { .. }) => "histogram",
            _ => "gauge",
        };
        let _ = writeln!(text, "# HELP {name} {}\n# TYPE {name} {kind}", family.help);
        for (labels, series) in &family.by_labels {
            render_series(&mut text, name, labels, series);
        }
    }
    text
}

fn render_series(text: &mut String, name: &str, labels: &str, series: &Series) {
    let mut sample = |suffix: &str, labels: &str, value: f64| {
        let _ = match labels {
            "" => writeln!(text, "{name}{suffix} {value}"),
            _ => writeln!(text, "{name}{suffix}{{{labels}}} {value}"),
        };
    };
    match *series {
        Series::Counter(cell) if cell < CELLS => sample("", labels, total(cell) as f64),
        Series::Gauge(ref samplers) => {
            sample("", labels, samplers.iter().filter_map(|read| read()).fold(0.0, |a, b| a + b))
        }
        Series::Histogram { first_cell, units_per_one } if first_cell + BUCKETS + 1 < CELLS => {
            let (mut count, comma) = (0, if labels.is_empty() { "" } else { "," });
            for bucket in 0..=BUCKETS {
                count += total(first_cell + bucket);
                let bound =
                    if bucket < BUCKETS { (f64::from(1 << bucket) / units_per_one).to_string() } else { "+Inf".into() };
                sample("_bucket", &format!("{labels}{comma}le=\"{bound}\""), count as f64);
            }
            sample("_sum", labels, total(first_cell + BUCKETS + 1) as f64 / units_per_one);
            sample("_count", labels, count as f64);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_add_up_even_after_they_end() {
        let count = || Counter::new("test_total", "Help.", &[("quote", "\"")]).add(2);
        (0..3).for_each(|_| std::thread::spawn(count).join().unwrap());
        [1, 2, 3, 4, 5].into_iter().for_each(|size| Histogram::of_sizes("test_rows", "Help.", &[]).record(size));
        let text = render();
        for line in
            [r#"test_total{quote="\""} 6"#, r#"test_rows_bucket{le="4"} 4"#, "test_rows_sum 15", "test_rows_count 5"]
        {
            assert!(text.lines().any(|found| found == line), "{line} is missing from {text}");
        }
    }
}
