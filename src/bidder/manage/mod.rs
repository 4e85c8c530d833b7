//! What operators ask of the bidder. Results are JSON values, ready to be served as functions.

mod campaigns;
mod report;
mod users;

use std::time::Duration;

pub use campaigns::Page;
pub use report::Days;

pub(super) const REDIS_TIMEOUT: Duration = Duration::from_secs(2);

/// Rounded down.
fn micros(nanos: i128) -> i64 {
    (nanos / 1000) as i64
}
