//! Redis Cluster: the map from hash slots to primaries. Only the IO thread touches it.
//!
//! A wrong map costs a redirect, never a wrong result. But a dead primary redirects nobody, so the map is
//! also read again from the other nodes in turn: often while something is amiss, and otherwise now and then.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::engine::net::link::Address;
use crate::redis::node::Fault;
use crate::redis::slot::SLOTS;
use crate::redis::topology::Nodes;
use crate::redis::{Command, Reply, Value};

const MAX_NODES: usize = 1000;
const SURVEY_IN_DOUBT: Duration = Duration::from_millis(200);
const SURVEY_AT_REST: Duration = Duration::from_secs(5);

pub(in crate::redis) struct Cluster {
    /// For each slot, its node's key.
    owners: Vec<Option<u16>>,
    /// The keys that stand in `owners`, or did at the last refresh.
    primaries: BTreeSet<usize>,
    /// Whom to ask when no primary answers.
    replicas: Vec<Address>,
    pub in_doubt: bool,
    surveyed: Instant,
    surveys: usize,
}

/// A row of CLUSTER SLOTS.
struct Range {
    first: u16,
    last: u16,
    primary: Address,
    replicas: Vec<Address>,
}

impl Cluster {
    pub fn new(now: Instant) -> Self {
        let (owners, surveyed) = (vec![None; SLOTS.into()], now - SURVEY_IN_DOUBT);
        Self { owners, primaries: BTreeSet::new(), replicas: Vec::new(), in_doubt: true, surveyed, surveys: 0 }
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

    pub fn readiness(&self, nodes: &Nodes) -> (bool, bool) {
        let ready = self.primaries.iter().filter(|key| nodes.is_ready(**key)).count();
        (ready > 0, ready > 0 && ready == self.primaries.len())
    }

    pub fn deadline(&self) -> Instant {
        self.surveyed + if self.in_doubt { SURVEY_IN_DOUBT } else { SURVEY_AT_REST }
    }

    pub fn refresh(&mut self, nodes: &mut Nodes, now: Instant) {
        let (any_ready, all_ready) = self.readiness(nodes);
        (self.surveyed, self.surveys, self.in_doubt) = (now, self.surveys + 1, !all_ready);
        if all_ready {
            nodes.slab.retain(|key, node| self.primaries.contains(&key) || !node.pipeline.is_empty());
        } else if !any_ready {
            for address in [nodes.settings.contacts.clone(), self.replicas.clone()].concat() {
                node_at(address, nodes);
            }
        }
        let ready = Vec::from_iter(nodes.slab.iter().filter(|(_, node)| node.is_ready()).map(|(key, _)| key));
        if let Some(turn) = self.surveys.checked_rem(ready.len()) {
            nodes.slab[ready[turn]].ask(now);
        }
    }

    /// Takes in a node's map. Slots that it does not mention keep their owners.
    pub fn learn(&mut self, key: usize, answer: &Reply, nodes: &mut Nodes) -> Result<(), Fault> {
        let origin = nodes.slab[key].link.address();
        let rows = answer.value().items().filter(|rows| rows.len() <= SLOTS.into());
        let ranges = rows.and_then(|rows| rows.map(|row| Range::read(row, origin)).collect::<Option<Vec<_>>>());
        let mut ranges = match (ranges, answer.value().error()) {
            (Some(ranges), _) if !ranges.is_empty() => ranges,
            (_, Some(error)) if self.primaries.is_empty() => {
                return Err(Fault::lasting(format_args!("it is not in a cluster ({error}); give one host alone")));
            }
            _ if self.primaries.is_empty() => return Err(Fault::passing("its cluster has no usable slots yet")),
            _ => return Ok(()),
        };
        for range in &ranges {
            let owner = node_at(range.primary.clone(), nodes).map(|key| key as u16);
            self.owners[range.first.into()..=range.last.into()].fill(owner);
        }
        self.primaries = self.owners.chunk_by(Option::eq).filter_map(|run| run[0]).map(usize::from).collect();
        self.replicas.clear();
        for replica in ranges.iter_mut().flat_map(|range| range.replicas.drain(..)) {
            if self.replicas.len() < MAX_NODES && !self.replicas.contains(&replica) {
                self.replicas.push(replica);
            }
        }
        Ok(())
    }

    /// Follows MOVED. Says whether that was events.
    pub fn reassign(&mut self, slot: u16, key: usize) -> bool {
        self.in_doubt = true;
        self.primaries.insert(key);
        self.owners[usize::from(slot)].replace(key as u16) != Some(key as u16)
    }
}

/// The node with this address, added if it is new and there is room.
pub(in crate::redis) fn node_at(address: Address, nodes: &mut Nodes) -> Option<usize> {
    let known = nodes.slab.iter().find(|(_, node)| *node.link.address() == address).map(|(key, _)| key);
    let has_room = nodes.slab.len() < MAX_NODES;
    known.or_else(|| has_room.then(|| nodes.add(address, nodes.settings.login.clone(), Cluster::question())))
}

/// An address as `origin` gave it. A node that does not know a host's name means its own.
pub(in crate::redis) fn address_from(origin: &Address, host: &str, port: u16) -> Address {
    match (host, origin) {
        ("" | "?", Address::Tcp(own_host, _)) => Address::Tcp(own_host.clone(), port),
        ("" | "?", Address::Unix(_)) => Address::Tcp("localhost".into(), port),
        _ => Address::Tcp(host.into(), port),
    }
}

impl Range {
    fn read(row: Value, origin: &Address) -> Option<Self> {
        let mut row = row.items()?;
        let (first, last) = (row.next()?.parse().ok()?, row.next()?.parse().ok()?);
        let mut addresses = row.map(|server| {
            let mut server = server.items()?;
            Some(address_from(origin, server.next()?.as_str().unwrap_or_default(), server.next()?.parse().ok()?))
        });
        let primary = addresses.next()??;
        (first <= last && last < SLOTS).then(|| Self { first, last, primary, replicas: addresses.flatten().collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_row_of_the_map_never_reaches_outside_the_slots() {
        let sample = b"*4\r\n:10000\r\n:16383\r\n*2\r\n$1\r\na\r\n:7000\r\n*2\r\n$-1\r\n:7001\r\n";
        let read =
            |bytes: &[u8]| Range::read(Reply::from_wire(bytes.into()).ok()?.value(), &Address::Tcp("b".into(), 1));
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
