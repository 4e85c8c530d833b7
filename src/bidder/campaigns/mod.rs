//! The campaign file, read into a [`Book`].
//!
//! A book never changes once it is built, so every thread may read it without a lock; a reload builds another. What a
//! campaign has spent, and whether it is paused, are not kept here.
//!
//! Money is counted in nanos, billionths of the currency unit, and CPMs in micros. So the number that states a CPM also
//! states what one impression costs: CPM 2.5 is 2,500,000 micros, and its impression costs 2,500,000 nanos.

mod book;
mod calendar;
mod campaign;
pub(crate) mod creative;
pub(crate) mod file;
pub(crate) mod index;
mod key;
pub(crate) mod markup;
mod parts;
mod rate;
pub(crate) mod rule;
mod set;
mod unique_ids;

pub use super::document::{Fault, Faults, MAX_FILE_BYTES};
pub use book::Book;
pub use calendar::Zone;
pub use campaign::{Budget, Campaign, Cap, Dsa, Pacing};
pub use creative::{Creative, MediaType};
pub use file::ReadError;
pub use parts::{CampaignText, Parts};
pub use rate::Rate;
