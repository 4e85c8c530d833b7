//! The rules of money. Nothing here does IO or reads a clock, so a simulation can run the same code.
//!
//! A bid draws its full price from a *lease*: a part of a budget that the ledger has set aside for one instance. The
//! ledger changes only in *rounds*, and after each, for every campaign's total and for each of its days:
//!
//! ```text
//! spent + what its open leases hold <= budget
//! ```
//!
//! ```text
//! business threads ── draw ──► Allowance ◄── fill ── Leaseholder ── asks, usage ──► Round::apply
//! ```
//!
//! `round.rs` has the rules, and is the place to start. `allowance.rs` and `leaseholder.rs` are an instance's side.

mod account;
mod allowance;
mod lease;
mod leaseholder;
mod notice;
mod pace;
mod plan;
mod round;
#[cfg(test)]
mod tests;
mod units;

pub use account::{Account, AccountId, Tally};
pub use allowance::{Allowance, Draw, Ticket, Urgency};
pub use lease::{BidId, Lease, LeaseId, MAX_TMAX, Route, Terms};
pub use leaseholder::{Leaseholder, Wanted};
pub use notice::{Charge, Charges, Evidence, Kind, Loss, Notice};
pub use plan::Plan;
pub use round::{Outcome, Round, State};
pub use units::{LedgerTime, Moment, Nanos, Tick, UnixMs};
