//! A server's entry in the roster, which a thread of its own keeps fresh.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::roster::{Periodic, ROSTER_KEY};
use crate::redis::{self, Script};
use crate::rpc::functions::Functions;
use crate::telemetry::log;
use crate::text::url;

const RENEWAL: Duration = Duration::from_millis(1500);
/// How long a server that dies without a word stays on the roster.
const LIFETIME: Duration = Duration::from_secs(5);
/// How long an absent Redis may hold up starting or stopping.
const TIMEOUT: Duration = Duration::from_secs(1);

static ANNOUNCE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("announce.lua")));

/// Keeps a server on the roster. Dropping it withdraws the server, so do that before draining.
pub struct Announcement {
    entry: Arc<Entry>,
    renewals: Option<Periodic>,
}

struct Entry {
    redis: redis::Client,
    address: String,
}

impl Announcement {
    /// Announces that `functions` are served at `address`, which is `host:port` as callers should use it.
    /// The namespaces follow the registry as it changes. If Redis is away, the entry appears when it is back.
    pub fn start(redis: &redis::Client, address: impl ToString, functions: &Functions) -> io::Result<Self> {
        let address = address.to_string();
        if !is_specific(&address) {
            let cure = "give a host and a port that callers can reach, such as 10.0.0.5:2104";
            return Err(io::Error::other(format!("cannot announce {address:?}; {cure}")));
        }
        let entry = Arc::new(Entry { redis: redis.clone(), address });
        let functions = functions.clone();
        let renewed = entry.clone();
        let renew = move || renewed.write(&namespaces(&functions));
        renew();
        Ok(Self { entry, renewals: Some(Periodic::start(RENEWAL, renew)?) })
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        if let Some(renewals) = self.renewals.take() {
            renewals.stop();
        }
        // An entry with no namespaces, because a missing one may only mean that Redis has restarted.
        self.entry.write("");
    }
}

impl Entry {
    fn write(&self, namespaces: &str) {
        let call = ANNOUNCE.call(1).arg(ROSTER_KEY).arg(&self.address).arg(LIFETIME.as_millis() as u64).arg(namespaces);
        if let Err(error) = self.redis.call::<()>(call.idempotent().timeout(TIMEOUT)).wait() {
            log::warn("announcement_failed", format_args!("callers may not discover this server: {error}"));
        }
    }
}

fn is_specific(address: &str) -> bool {
    url::split_host_port(address).is_some_and(|(host, port)| {
        let is_wildcard = host.is_empty() || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_unspecified());
        !is_wildcard && port.is_some_and(|port| port != 0)
    })
}

fn namespaces(functions: &Functions) -> String {
    let names = functions.names();
    let mut namespaces = Vec::from_iter(names.iter().filter_map(|name| name.split('/').next()));
    namespaces.dedup();
    namespaces.join(" ")
}
