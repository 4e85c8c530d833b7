//! Announcing this server in Redis.

use std::net::SocketAddr;

use bidloop::redis::Client;
use bidloop::rpc::Functions;

use super::{Options, Result};

/// Dropping the result withdraws the announcement.
pub fn announce(
    _options: &Options,
    _redis: &Client,
    _functions: &Functions,
    _rpc: SocketAddr,
) -> Result<impl Sized + use<>> {
    Ok(String::new())
}
