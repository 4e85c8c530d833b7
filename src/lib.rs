//! A hand-rolled epoll server.

pub mod batch;
#[cfg(feature = "bidder")]
pub mod bidder;
pub mod engine;
pub mod http;
pub mod redis;
#[cfg(feature = "rpc")]
pub mod rpc;
#[cfg(feature = "store")]
pub mod store;

pub use engine::serve;
