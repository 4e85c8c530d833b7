//! What every thread with sockets needs: the poller, buffers, and an outbound connection.

mod buffer;
pub(crate) mod buffer_pool;
pub(crate) mod link;
mod poller;
pub(crate) mod readiness;
pub(crate) mod tls;

pub(crate) use buffer::Buffer;
pub(crate) use poller::Poller;
pub(crate) use readiness::Readiness;
