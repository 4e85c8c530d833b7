//! The ledger: the one authority on money and campaigns. It is `events.db` for one instance, and PostgreSQL for several.
//!
//! ```text
//! business threads ── draw ──► allowances ◄── fill ──┐
//!        │                                           │
//!        └─ notices, asks ─► inbox ─► the keeper's thread ══ a round: one transaction ══► SQL
//!                                            └─► the journal, while the ledger is away
//! ```
//!
//! The rules are in [`budget`](super::budget); this module only loads what they need and stores what they change.
//! `round.rs` is that transaction, `keeper.rs` the thread that runs it, and `handle.rs` what other threads use.

mod actions;
pub mod campaigns;
mod entries;
mod export;
mod folder;
mod follower;
mod handle;
mod head;
pub mod history;
mod import;
mod inbox;
mod keeper;
mod money;
mod notices;
mod open;
mod redis;
mod round;
mod schema;
mod snapshot;
mod sums;
mod upkeep;

pub use actions::{Action, ActionId, read_facts};
pub use entries::{Fact, Facts, Figures};
pub use export::{Extract, export};
pub use handle::Ledger;
pub use head::Head;
pub use keeper::Keeper;
pub use money::{is_lease_open, read_accounts, read_days, release_unproven};
pub use notices::{Details, LATEST_NOTICE, Record, delete_notices_before, read_spend_since};
pub use redis::check_redis;
pub use schema::check_present;
pub use snapshot::Snapshot;
pub use sums::{Scope, Sums, read_bids, read_sums};
pub use upkeep::delete_entries_before;
