//! Announcing this server in Redis.

use std::net::SocketAddr;

use crate::redis::Client;
use crate::rpc::Functions;
use crate::rpc::discovery::Announcement;
use crate::telemetry::log;

use super::{Options, Result};

/// Dropping the result withdraws the announcement.
pub fn announce(
    options: &Options,
    redis: &Client,
    functions: &Functions,
    rpc: SocketAddr,
) -> Result<Option<Announcement>> {
    let address = match options.text("rpc-advertise") {
        Some(address) => address.to_owned(),
        None if rpc.ip().to_canonical().is_unspecified() => {
            let cure = "set --rpc-advertise to an address that they can reach";
            log::warn("not_announced", format_args!("callers cannot discover this server, as --rpc is {rpc}; {cure}"));
            return Ok(None);
        }
        None => rpc.to_string(),
    };
    Ok(Some(Announcement::start(redis, address, functions).map_err(|error| format!("--rpc-advertise: {error}"))?))
}
