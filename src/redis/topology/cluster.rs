//! Redis Cluster: the map from hash slots to primaries.
//!
//! A wrong map costs a redirect, never a wrong result. But a dead primary redirects nobody, so the map is
//! also read again from the other nodes in turn: often while it is stale, and otherwise now and then.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::fault::Fault;
use super::nodes::{Availability, Nodes};
use crate::engine::net::link::Address;
use crate::redis::command::Command;
use crate::redis::reply::Reply;
use crate::redis::resp::Value;
use crate::redis::slot::SLOTS;
use crate::redis::trouble::Cause;

const MAX_NODES: usize = 1000;
const REFRESH_WHILE_STALE: Duration = Duration::from_millis(200);
const REFRESH_AT_REST: Duration = Duration::from_secs(5);

pub(super) struct Cluster {
    /// For each slot, its node's key.
    owners: Vec<Option<u16>>,
    /// The keys that stand in `owners`, or did at the last refresh.
    primaries: BTreeSet<usize>,
    /// Whom to ask when no primary answers.
    replicas: Vec<Address>,
    is_stale: bool,
    refreshed_at: Instant,
    refreshes: usize,
}

/// A row of CLUSTER SLOTS.
struct SlotRange {
    first: u16,
    last: u16,
    primary: Address,
    replicas: Vec<Address>,
}

impl Cluster {
    pub fn new(now: Instant) -> Self {
        Self {
            owners: vec![None; SLOTS.into()],
            primaries: BTreeSet::new(),
            replicas: Vec::new(),
            is_stale: true,
            refreshed_at: now - REFRESH_WHILE_STALE,
            refreshes: 0,
        }
    }

    pub fn question() -> Command {
        Command::new("CLUSTER").arg("SLOTS")
    }

    /// Commands without a key all go to one node while it lives, so that SCAN's cursor means something.
    pub fn owner(&self, command: &Command, nodes: &Nodes) -> Option<usize> {
        match command.slot() {
            Some(slot) => self.owners[usize::from(slot)].map(usize::from),
            None => self.primaries.iter().copied().find(|key| nodes.is_ready(*key)),
        }
    }

    pub fn availability(&self, nodes: &Nodes) -> Availability {
        match self.primaries.iter().filter(|key| nodes.is_ready(**key)).count() {
            0 => Availability::None,
            ready if ready < self.primaries.len() => Availability::Partial,
            _ => Availability::Full,
        }
    }

    pub fn mark_stale(&mut self) {
        self.is_stale = true;
    }

    pub fn refresh_at(&self) -> Instant {
        self.refreshed_at + if self.is_stale { REFRESH_WHILE_STALE } else { REFRESH_AT_REST }
    }

    /// Asks the next node for the map.
    pub fn refresh(&mut self, nodes: &mut Nodes, now: Instant) {
        let availability = self.availability(nodes);
        self.is_stale = availability != Availability::Full;
        self.refreshed_at = now;
        self.refreshes += 1;
        match availability {
            Availability::Full => {
                nodes.slab.retain(|key, node| self.primaries.contains(&key) || !node.pipeline.is_empty());
            }
            Availability::Partial => {}
            Availability::None => {
                for address in [nodes.settings.contacts.clone(), self.replicas.clone()].concat() {
                    find_or_add(address, nodes);
                }
            }
        }
        let ready = Vec::from_iter(nodes.slab.iter().filter(|(_, node)| node.is_ready()).map(|(key, _)| key));
        if !ready.is_empty() {
            nodes.slab[ready[self.refreshes % ready.len()]].ask();
        }
    }

    /// Takes in a node's map. Slots that it does not mention keep their owners.
    pub fn learn(&mut self, key: usize, answer: &Reply, nodes: &mut Nodes) -> Result<(), Fault> {
        let ranges = read_map(answer, nodes.slab[key].address()).unwrap_or_default();
        if !ranges.is_empty() {
            self.apply(ranges, nodes);
            return Ok(());
        }
        if !self.primaries.is_empty() {
            return Ok(());
        }
        Err(match answer.value().error() {
            Some(error) => {
                Fault::permanent(Cause::Misconfigured, format!("it is not in a cluster ({error}); give one host alone"))
            }
            None => Fault::transient(Cause::NoPrimary, "its cluster has no usable slots yet"),
        })
    }

    fn apply(&mut self, ranges: Vec<SlotRange>, nodes: &mut Nodes) {
        self.replicas.clear();
        for range in ranges {
            let owner = find_or_add(range.primary, nodes).map(|key| key as u16);
            self.owners[range.first.into()..=range.last.into()].fill(owner);
            for replica in range.replicas {
                if self.replicas.len() < MAX_NODES && !self.replicas.contains(&replica) {
                    self.replicas.push(replica);
                }
            }
        }
        self.primaries = self.owners.chunk_by(Option::eq).filter_map(|run| run[0]).map(usize::from).collect();
    }

    /// Follows MOVED. Says whether the slot's owner has changed.
    pub fn reassign(&mut self, slot: u16, key: usize) -> bool {
        self.is_stale = true;
        self.primaries.insert(key);
        let old_owner = self.owners[usize::from(slot)].replace(key as u16);
        old_owner != Some(key as u16)
    }
}

/// The key of the node with this address, which is added if it is new and there is room.
pub(super) fn find_or_add(address: Address, nodes: &mut Nodes) -> Option<usize> {
    if let Some((key, _)) = nodes.slab.iter().find(|(_, node)| *node.address() == address) {
        return Some(key);
    }
    if nodes.slab.len() >= MAX_NODES {
        return None;
    }
    Some(nodes.add_server(address, Cluster::question()))
}

/// An address as `origin` gave it. A node that does not know a host's name means its own.
pub(super) fn address_from(origin: &Address, host: &str, port: u16) -> Address {
    match (host, origin) {
        ("" | "?", Address::Tcp(own_host, _)) => Address::Tcp(own_host.clone(), port),
        ("" | "?", Address::Unix(_)) => Address::Tcp("localhost".into(), port),
        _ => Address::Tcp(host.into(), port),
    }
}

/// The rows of CLUSTER SLOTS, if all of them make sense.
fn read_map(answer: &Reply, origin: &Address) -> Option<Vec<SlotRange>> {
    let rows = answer.value().items()?;
    if rows.len() > SLOTS.into() {
        return None;
    }
    rows.map(|row| SlotRange::read(row, origin)).collect()
}

impl SlotRange {
    fn read(row: Value, origin: &Address) -> Option<Self> {
        let mut row = row.items()?;
        let first = row.next()?.parse().ok()?;
        let last = row.next()?.parse().ok()?;
        if first > last || last >= SLOTS {
            return None;
        }
        let primary = read_address(row.next()?, origin)?;
        let replicas = row.filter_map(|server| read_address(server, origin)).collect();
        Some(Self { first, last, primary, replicas })
    }
}

fn read_address(server: Value, origin: &Address) -> Option<Address> {
    let mut fields = server.items()?;
    let host = fields.next()?.as_str().unwrap_or_default();
    let port = fields.next()?.parse().ok()?;
    Some(address_from(origin, host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_row_of_the_map_never_reaches_outside_the_slots() {
        let sample = b"*4\r\n:10000\r\n:16383\r\n*2\r\n$1\r\na\r\n:7000\r\n*2\r\n$-1\r\n:7001\r\n";
        let read =
            |bytes: &[u8]| SlotRange::read(Reply::from_wire(bytes.into()).ok()?.value(), &Address::Tcp("b".into(), 1));
        assert_eq!(read(sample).unwrap().replicas, [Address::Tcp("b".into(), 7001)]);
        let setting = |name, default| std::env::var(name).map_or(default, |number| number.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(setting("BIDLOOP_FUZZ_SEED", 1));
        let mut accepted = 0;
        for _ in 0..setting("BIDLOOP_FUZZ_ROUNDS", 3000) {
            let mut bytes = sample.to_vec();
            for _ in 0..random.usize(1..=3) {
                let at = random.usize(..bytes.len());
                let noise = (0..random.usize(..3)).map(|_| random.choice(*b"*$:+-0123456789x").unwrap());
                bytes.splice(at..=at, noise);
            }
            let Some(range) = read(&bytes) else { continue };
            accepted += 1;
            assert!(range.first <= range.last && range.last < SLOTS, "{}", bytes.escape_ascii());
        }
        assert!(accepted > 0);
    }
}
