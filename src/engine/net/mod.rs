//! What every thread with sockets needs: the poller, buffers, and an outbound connection.

mod buffer;
pub(crate) mod buffer_pool;
pub mod link;
mod poller;
pub(crate) mod readiness;
pub mod tls;

pub use buffer::Buffer;
pub use poller::Poller;
pub(crate) use readiness::Readiness;
