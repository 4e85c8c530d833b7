//! What operators ask of the bidder. Results are JSON values, ready to be served as functions.

mod accounts;
mod campaigns;
mod edits;
mod held;
mod ledger;
mod listing;
mod metrics;
mod plan;
mod report;
mod users;

use std::time::Duration;

pub use campaigns::State;
pub use edits::HistoryPage;
pub use listing::{Order, Page};

pub(super) const REDIS_TIMEOUT: Duration = Duration::from_secs(2);
