//! Finding servers through a roster in Redis. The plain [`Client`](super::Client) knows nothing of this.

mod announcement;
mod cluster;
mod roster;

pub use announcement::Announcement;
pub use cluster::{Choice, Cluster};
