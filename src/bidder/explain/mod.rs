//! Why a campaign does or does not bid: on one request that is given, or on a sample of live traffic.
//!
//! The threads that bid only fill the sample. The rest blocks, so it runs on the blocking pool. It moves no money.

mod delivery;
mod has;
mod judge;
mod request;
mod sample;
mod wants;
mod why;

pub(super) use sample::Sample;
