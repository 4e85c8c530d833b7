//! The Redis client.

/// A handle to the Redis IO thread.
#[derive(Clone)]
pub struct Client;
