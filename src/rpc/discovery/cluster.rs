//! A client for every server on the roster. A thread of its own follows the roster; callers only read it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::roster::{Periodic, ROSTER_KEY};
use crate::engine::runtime::random;
use crate::engine::{Resolver, promise};
use crate::redis::{self, Script};
use crate::rpc::client::{Client, ClientConfig, Encoded, Error, Pending};
use crate::sys::lock;

const REFRESH: Duration = Duration::from_millis(500);

static READ_ROSTER: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("roster.lua")));

/// How a [`Cluster`] picks one server. Those that are failing come last either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// Any.
    Random,
    /// The one with the fewest of this client's calls unanswered.
    LeastBusy,
}

/// Calls whichever servers have announced a function's namespace. Clones share its connections.
///
/// While Redis is away, it goes on with the servers that it knows.
#[derive(Clone)]
pub struct Cluster {
    roster: Arc<Roster>,
    choice: Choice,
    _refreshing: Arc<Periodic>,
}

struct Roster {
    redis: redis::Client,
    config: ClientConfig,
    members: Mutex<BTreeMap<String, Member>>,
}

#[derive(Clone)]
struct Member {
    client: Client,
    namespaces: String,
    expiry: Instant,
}

impl Cluster {
    /// Reads the roster, which blocks, and starts connecting to its servers.
    pub fn connect(redis: &redis::Client, choice: Choice, config: ClientConfig) -> Result<Self, Error> {
        let roster = Arc::new(Roster { redis: redis.clone(), config, members: Mutex::default() });
        let followed = roster.clone();
        let refresh = move || followed.refresh().map_err(|error| format!("cannot read the roster of servers: {error}"));
        refresh().map_err(Error::NotSent)?;
        let refreshing =
            Periodic::start(REFRESH, move || drop(refresh())).map_err(|error| Error::NotSent(error.to_string()))?;
        Ok(Self { roster, choice, _refreshing: Arc::new(refreshing) })
    }

    /// Every server on the roster, by address.
    pub fn servers(&self) -> Vec<(String, Client)> {
        lock(&self.roster.members).iter().map(|(address, member)| (address.clone(), member.client.clone())).collect()
    }

    /// Calls one server. Another is tried only when it is certain that the function did not run.
    pub fn call<T: DeserializeOwned>(&self, name: &str, arguments: impl Serialize) -> Pending<T> {
        let members = lock(&self.roster.members);
        let mut clients = Vec::from_iter(members.values().filter(|one| one.serves(name)).map(|one| one.client.clone()));
        drop(members);
        // Keys are cached because they change under the sort. The best comes last.
        clients.sort_by_cached_key(|client| {
            let load = if self.choice == Choice::LeastBusy { client.unanswered() } else { 0 };
            std::cmp::Reverse((client.is_failing(), load, random()))
        });
        let (resolver, reply) = promise();
        match self.roster.config.encode_call(name, &arguments) {
            Ok(packet) => try_in_turn(clients, packet, resolver, Error::NotSent(format!("no server announces {name}"))),
            Err(error) => resolver.resolve(Err(error)),
        }
        reply.decoded(Encoded::decode)
    }

    /// Calls every server that has the namespace, and gives each one's address with its outcome. A server that
    /// has died but is still on the roster shows as an error, so that nobody takes some for all.
    pub fn call_all<T: DeserializeOwned>(&self, name: &str, arguments: impl Serialize) -> Vec<(String, Pending<T>)> {
        let packet = self.roster.config.encode_call(name, &arguments);
        let members = lock(&self.roster.members);
        let call = |member: &Member| member.client.send(packet.clone()).decoded(Encoded::decode);
        members.iter().filter(|(_, one)| one.serves(name)).map(|(address, one)| (address.clone(), call(one))).collect()
    }
}

fn try_in_turn(mut clients: Vec<Client>, packet: Vec<u8>, resolver: Resolver<Encoded, Error>, last_error: Error) {
    let Some(client) = clients.pop() else { return resolver.resolve(Err(last_error)) };
    client.send(Ok(packet.clone())).then(|outcome| match outcome {
        Err(error) if error.did_not_run() => try_in_turn(clients, packet, resolver, error),
        outcome => resolver.resolve(outcome),
    });
}

impl Roster {
    fn refresh(&self) -> Result<(), redis::Error> {
        let entries: Vec<(String, u32, String)> =
            self.redis.call(READ_ROSTER.call(1).arg(ROSTER_KEY).idempotent()).wait()?;
        let now = Instant::now();
        let mut members = lock(&self.members).clone();
        for (address, left_ms, namespaces) in entries {
            let known = members.remove(&address).map(|member| member.client);
            if !namespaces.is_empty()
                && let Some(client) = known.or_else(|| Client::connect_with(&address, self.config.clone()).ok())
            {
                let expiry = now + Duration::from_millis(left_ms.into());
                members.insert(address, Member { client, namespaces, expiry });
            }
        }
        // A server that is merely missing keeps its time: Redis may have restarted empty.
        members.retain(|_, member| member.expiry > now);
        *lock(&self.members) = members;
        Ok(())
    }
}

impl Member {
    fn serves(&self, name: &str) -> bool {
        let wanted = name.split('/').next();
        self.namespaces.split(' ').any(|namespace| Some(namespace) == wanted)
    }
}
