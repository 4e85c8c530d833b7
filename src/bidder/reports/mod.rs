//! Reports: where the money went and what it earned. Making one blocks, and reads one snapshot of the ledger.

mod columns;
mod formats;
mod report;
mod selection;

pub use report::Report;
pub use selection::Selection;
pub(crate) use selection::{check_campaign, check_exchange};
