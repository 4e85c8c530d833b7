//! Counters, histograms and gauges for the whole process, in Prometheus's text format.
//!
//! Each thread counts in cells of its own, so counting writes to no cache line that another thread does.
//! Registering takes a lock: do it once and keep the handle. The same name and labels always give the same series.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::cells::{self, MAX_CELLS, Totals};
use super::log;
use crate::sys::lock;

/// A histogram's cells are these buckets, of which number `k` ends at 2^k; then one for the rest; then the sum.
const BUCKETS: usize = 24;
const SUM_CELL: usize = BUCKETS + 1;

/// Names and values, such as `&[("route", "/bid")]`.
pub type Labels<'a> = &'a [(&'a str, &'a str)];

/// Reads a gauge's source, or gives `None` once that is gone.
type Sampler = Box<dyn Fn() -> Option<f64> + Send>;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Counter,
    Histogram { units_per_one: f64 },
    Gauge,
}

/// The series that share a name.
struct Family {
    help: &'static str,
    kind: Kind,
    by_labels: BTreeMap<String, Series>,
}

struct Series {
    first_cell: usize,
    /// Only a gauge has any.
    samplers: Vec<Sampler>,
}

struct Registry {
    families: BTreeMap<&'static str, Family>,
    used_cells: usize,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { families: BTreeMap::new(), used_cells: 0 });

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Histogram { .. } => "histogram",
            Self::Gauge => "gauge",
        }
    }

    fn cell_count(self) -> usize {
        match self {
            Self::Counter => 1,
            Self::Histogram { .. } => SUM_CELL + 1,
            Self::Gauge => 0,
        }
    }
}

impl Registry {
    /// Finds the series, or makes it. If it cannot be had, the log says why.
    fn series(&mut self, name: &'static str, help: &'static str, labels: Labels, kind: Kind) -> Option<&mut Series> {
        let family = self.families.entry(name).or_insert(Family { help, kind, by_labels: BTreeMap::new() });
        if family.kind != kind {
            log::error("metric_dropped", format_args!("{name} is already another kind of metric; rename one"));
            return None;
        }
        let labels = format_labels(labels);
        if !family.by_labels.contains_key(&labels) {
            let first_cell = cells::place_series(self.used_cells, kind.cell_count());
            if first_cell + kind.cell_count() > MAX_CELLS {
                log::error("metric_dropped", format_args!("there are too many series, so one of {name} is not shown"));
                return None;
            }
            family.by_labels.insert(labels.clone(), Series { first_cell, samplers: Vec::new() });
            self.used_cells = first_cell + kind.cell_count();
        }
        family.by_labels.get_mut(&labels)
    }
}

/// The series's first cell. One that cannot be had gets a cell in which counting does nothing.
fn register(name: &'static str, help: &'static str, labels: Labels, kind: Kind) -> usize {
    lock(&REGISTRY).series(name, help, labels, kind).map_or(MAX_CELLS, |series| series.first_cell)
}

/// A count that only grows.
#[derive(Clone, Copy)]
pub struct Counter {
    cell: usize,
}

impl Counter {
    /// The name should end in `_total`.
    pub fn new(name: &'static str, help: &'static str, labels: Labels) -> Self {
        Self { cell: register(name, help, labels, Kind::Counter) }
    }

    /// Counts on this thread.
    pub fn add(self, amount: u64) {
        cells::add(self.cell, [(0, amount)]);
    }
}

/// A distribution, in buckets that double.
#[derive(Clone, Copy)]
pub struct Histogram {
    first_cell: usize,
}

impl Histogram {
    /// For sizes, given to [`Histogram::record`].
    pub fn of_sizes(name: &'static str, help: &'static str, labels: Labels) -> Self {
        Self { first_cell: register(name, help, labels, Kind::Histogram { units_per_one: 1.0 }) }
    }

    /// For durations, given to [`Histogram::record_time`]. The name should end in `_seconds`.
    pub fn of_times(name: &'static str, help: &'static str, labels: Labels) -> Self {
        Self { first_cell: register(name, help, labels, Kind::Histogram { units_per_one: 1e6 }) }
    }

    /// Adds one size.
    pub fn record(self, value: u64) {
        // The logarithm, rounded up.
        let bucket = (u64::BITS - value.saturating_sub(1).leading_zeros()) as usize;
        cells::add(self.first_cell, [(bucket.min(BUCKETS), 1), (SUM_CELL, value)]);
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
    if let Some(series) = lock(&REGISTRY).series(name, help, labels, Kind::Gauge) {
        series.samplers.retain(|sample| sample().is_some());
        series.samplers.push(Box::new(move || source.upgrade().map(|source| read(&source))));
    }
}

/// Writes labels as they stand between a sample's braces.
pub fn format_labels(labels: Labels) -> String {
    let mut pairs = Vec::new();
    for (name, value) in labels {
        let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        pairs.push(format!("{name}=\"{value}\""));
    }
    pairs.join(",")
}

/// Everything registered, as the body of a scrape.
pub fn render() -> String {
    let totals = Totals::new();
    let mut text = String::new();
    for (name, family) in &lock(&REGISTRY).families {
        let _ = writeln!(text, "# HELP {name} {}\n# TYPE {name} {}", family.help, family.kind.name());
        for (labels, series) in &family.by_labels {
            match family.kind {
                Kind::Counter => write_sample(&mut text, name, labels, totals.of(series.first_cell) as f64),
                Kind::Gauge => {
                    // `sum` would give -0 for no sources.
                    let value = series.samplers.iter().filter_map(|sample| sample()).fold(0.0, |sum, one| sum + one);
                    write_sample(&mut text, name, labels, value);
                }
                Kind::Histogram { units_per_one } => {
                    let cells = std::array::from_fn(|offset| totals.of(series.first_cell + offset));
                    write_histogram(&mut text, name, labels, &cells, units_per_one);
                }
            }
        }
    }
    text
}

fn write_histogram(text: &mut String, name: &str, labels: &str, cells: &[u64; SUM_CELL + 1], units_per_one: f64) {
    let comma = if labels.is_empty() { "" } else { "," };
    let mut count = 0;
    for (bucket, in_bucket) in cells[..SUM_CELL].iter().enumerate() {
        count += in_bucket;
        let bound = if bucket < BUCKETS { (f64::from(1 << bucket) / units_per_one).to_string() } else { "+Inf".into() };
        write_sample(text, &format!("{name}_bucket"), &format!("{labels}{comma}le=\"{bound}\""), count as f64);
    }
    write_sample(text, &format!("{name}_sum"), labels, cells[SUM_CELL] as f64 / units_per_one);
    write_sample(text, &format!("{name}_count"), labels, count as f64);
}

fn write_sample(text: &mut String, name: &str, labels: &str, value: f64) {
    if labels.is_empty() {
        let _ = writeln!(text, "{name} {value}");
    } else {
        let _ = writeln!(text, "{name}{{{labels}}} {value}");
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

    #[test]
    fn histograms_that_fill_several_pages_each_keep_their_own_sum() {
        for number in 0..100 {
            Histogram::of_sizes("test_paged", "Help.", &[("n", &number.to_string())]).record(number);
        }
        let text = render();
        assert!((0..100).all(|number| text.contains(&format!("test_paged_sum{{n=\"{number}\"}} {number}\n"))));
    }

    #[test]
    fn ten_thousand_series_are_all_counted() {
        for number in 0..10_000 {
            Counter::new("test_many_total", "Help.", &[("n", &number.to_string())]).add(number);
        }
        assert!(render().contains("test_many_total{n=\"9999\"} 9999\n"));
    }
}
