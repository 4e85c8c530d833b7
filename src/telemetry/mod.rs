//! What the server says about itself: the log and the metrics.

mod cells;
pub mod log;
pub mod metrics;
mod rate_limit;
mod record;

/// The help text of `bidloop_queue_depth`, which has a `queue` label.
pub(crate) const QUEUE_DEPTH_HELP: &str = "Items waiting between two threads.";
/// The help text of `bidloop_stage_seconds`, which has a `stage` label.
pub(crate) const STAGE_HELP: &str = "Time that requests spend in each stage.";
