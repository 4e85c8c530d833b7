//! Real Redis clusters and Sentinel groups, managed through redis-cli.

use std::process::Command;

use tempfile::TempDir;

use super::{Process, Redis, free_port, wait_for, wait_until};

const SLOTS: usize = 16_384;
const REPLICATION: [&str; 4] = ["--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"];

pub struct Cluster {
    /// The first primaries, and then their replicas in the same order.
    pub nodes: Vec<Redis>,
    ids: Vec<String>,
    dead: Vec<usize>,
}

impl Cluster {
    /// Primaries with equal shares of the slots, and no replicas.
    pub fn start(primaries: usize) -> Self {
        Self::build(primaries, 0, "60000")
    }

    /// With a replica for each primary, which takes over a few seconds after its death. That takes three primaries.
    pub fn with_replicas(primaries: usize) -> Self {
        Self::build(primaries, primaries, "2000")
    }

    fn build(primaries: usize, replicas: usize, node_timeout_ms: &str) -> Self {
        let buses = Vec::from_iter((0..primaries + replicas).map(|_| free_port().to_string()));
        let nodes = Vec::from_iter(buses.iter().map(|bus| {
            let own = ["--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", node_timeout_ms];
            let lenient = ["--cluster-require-full-coverage", "no", "--cluster-replica-validity-factor", "0"];
            Redis::start_with(
                &[&own[..], &lenient, &["--cluster-allow-replica-migration", "no"], &REPLICATION].concat(),
            )
        }));
        let ids = Vec::from_iter(nodes.iter().map(|node| node.cli(&["cluster", "myid"])));
        for (index, node) in nodes.iter().enumerate() {
            expect_ok(node, &["cluster", "set-config-epoch", &(index + 1).to_string()]);
            if index < primaries {
                let (first, last) = (index * SLOTS / primaries, (index + 1) * SLOTS / primaries - 1);
                expect_ok(node, &["cluster", "addslotsrange", &first.to_string(), &last.to_string()]);
            }
            for (other, bus) in nodes.iter().zip(&buses).take(index) {
                expect_ok(node, &["cluster", "meet", "127.0.0.1", &other.port.to_string(), bus]);
            }
        }
        for (replica, primary) in nodes[primaries..].iter().zip(&ids) {
            wait_until("a node to become a replica", || replica.cli(&["cluster", "replicate", primary]) == "OK");
        }
        let cluster = Self { nodes, ids, dead: Vec::new() };
        for node in &cluster.nodes {
            wait_until("every node to know the others", || {
                let view = node.cli(&["cluster", "nodes"]);
                cluster.ids.iter().all(|id| view.contains(id)) && view.matches("slave").count() == replicas
            });
        }
        cluster.wait_until_healthy();
        cluster
    }

    /// The first live node's URL, which is all that a client needs.
    pub fn url(&self) -> String {
        self.live().next().unwrap().1.url()
    }

    /// A URL that names every node, for clients that start while some are dead.
    pub fn url_of_all(&self) -> String {
        format!("redis://{}", hosts(self.nodes.iter().map(|node| node.port)))
    }

    /// Runs a command on whichever node it belongs to.
    pub fn cli(&self, words: &[&str]) -> String {
        self.live().next().unwrap().1.cli(&[&["-c"], words].concat())
    }

    pub fn slot_of(&self, key: &str) -> u16 {
        self.cli(&["cluster", "keyslot", key]).parse().unwrap()
    }

    /// The index of the live primary that owns `key`. During a failover it waits for one.
    pub fn owner_of(&self, key: &str) -> usize {
        self.owner_of_slot(self.slot_of(key))
    }

    pub fn owner_of_slot(&self, slot: u16) -> usize {
        let claims = |node: &Redis| {
            let view = node.cli(&["cluster", "nodes"]);
            let ranges =
                view.lines().filter(|line| line.contains("myself,master")).flat_map(|line| line.split(' ').skip(8));
            ranges.filter(|range| !range.starts_with('[')).any(|range| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                (first.parse().unwrap()..=last.parse().unwrap()).contains(&slot)
            })
        };
        wait_for("a primary to own the slot", || self.live().find(|(_, node)| claims(node)).map(|(index, _)| index))
    }

    /// The indexes of the live primaries.
    pub fn primaries(&self) -> Vec<usize> {
        self.live().filter(|(_, node)| is_primary(node)).map(|(index, _)| index).collect()
    }

    /// `kill -9` for the primary that owns `key`. Returns its index.
    pub fn kill_primary_of(&mut self, key: &str) -> usize {
        let index = self.owner_of(key);
        self.kill(index);
        index
    }

    pub fn kill(&mut self, index: usize) {
        self.nodes[index].process.kill();
        self.dead.push(index);
    }

    /// Starts a killed node again, empty. If it has been replaced, it becomes a replica.
    pub fn revive(&mut self, index: usize) {
        self.nodes[index].restart();
        self.dead.retain(|dead| *dead != index);
    }

    /// Until every live node finds all slots served and every replica is in step. After a kill, call
    /// [`Cluster::owner_of`] first: the others take a while to notice.
    pub fn wait_until_healthy(&self) {
        for (_, node) in self.live() {
            wait_until("the cluster to be healthy", || {
                let info = node.cli(&["cluster", "info"]);
                info.contains("cluster_state:ok")
                    && info.contains("slots_ok:16384")
                    && (is_primary(node) || is_in_step(node))
            });
        }
    }

    /// Moves a slot and its keys to the primary with index `to`.
    pub fn move_slot(&self, slot: u16, to: usize) {
        if self.owner_of_slot(slot) != to {
            self.begin_move(slot, to).finish();
        }
    }

    /// Leaves a slot migrating, so that its owner answers ASK for the keys that it lacks.
    pub fn begin_move(&self, slot: u16, to: usize) -> Move<'_> {
        let (from, slot) = (self.owner_of_slot(slot), slot.to_string());
        expect_ok(&self.nodes[to], &["cluster", "setslot", &slot, "importing", &self.ids[from]]);
        expect_ok(&self.nodes[from], &["cluster", "setslot", &slot, "migrating", &self.ids[to]]);
        Move { cluster: self, slot, from, to }
    }

    fn live(&self) -> impl Iterator<Item = (usize, &Redis)> {
        self.nodes.iter().enumerate().filter(|(index, _)| !self.dead.contains(index))
    }
}

/// A slot on its way between two primaries.
pub struct Move<'a> {
    cluster: &'a Cluster,
    slot: String,
    from: usize,
    to: usize,
}

impl Move<'_> {
    pub fn carry(&self, keys: &[&str]) {
        let (from, port) = (&self.cluster.nodes[self.from], self.cluster.nodes[self.to].port.to_string());
        let reply = from.cli(&[&["migrate", "127.0.0.1", &port, "", "0", "60000", "keys"], keys].concat());
        assert!(reply == "OK" || reply == "NOKEY", "{reply}");
    }

    /// Carries the remaining keys over, and tells the primaries.
    pub fn finish(self) {
        let Cluster { nodes, ids, .. } = self.cluster;
        let remaining = || nodes[self.from].cli(&["cluster", "getkeysinslot", &self.slot, "500"]);
        for keys in std::iter::repeat_with(remaining).take_while(|keys| !keys.is_empty()) {
            self.carry(&Vec::from_iter(keys.lines()));
        }
        for index in [self.to, self.from].into_iter().chain(self.cluster.primaries()) {
            expect_ok(&nodes[index], &["cluster", "setslot", &self.slot, "node", &ids[self.to]]);
        }
    }
}

/// A primary and its replica, watched under the name [`SentinelGroup::NAME`].
pub struct SentinelGroup {
    /// The first primary, and then its replica.
    pub servers: [Redis; 2],
    pub sentinels: Vec<Sentinel>,
}

impl SentinelGroup {
    pub const NAME: &str = "group";

    /// One sentinel is enough to fail over; of more, a majority must be alive.
    pub fn start(sentinels: usize) -> Self {
        let primary = Redis::start_with(&REPLICATION);
        let replica =
            Redis::start_with(&[&REPLICATION[..], &["--replicaof", "127.0.0.1", &primary.port.to_string()]].concat());
        wait_until("the replica to be in step", || is_in_step(&replica));
        let sentinels = Vec::from_iter((0..sentinels).map(|_| Sentinel::start(Self::NAME, primary.port, "")));
        for sentinel in &sentinels {
            wait_until("the sentinel to know the others", || {
                sentinel.cli(&["sentinel", "replicas", Self::NAME]).contains("master-link-status\nok")
                    && sentinel.cli(&["sentinel", "sentinels", Self::NAME]).matches("runid").count() + 1
                        == sentinels.len()
            });
        }
        Self { servers: [primary, replica], sentinels }
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/{}", hosts(self.sentinels.iter().map(|sentinel| sentinel.port)), Self::NAME)
    }

    /// The index of the server that the first sentinel takes for the primary.
    pub fn primary(&self) -> usize {
        let address = self.sentinels[0].cli(&["sentinel", "get-master-addr-by-name", Self::NAME]);
        self.servers.iter().position(|server| address.ends_with(&format!("\n{}", server.port))).unwrap()
    }

    /// `kill -9` for the primary, without waiting for the failover. Returns its index.
    pub fn kill_primary(&mut self) -> usize {
        let index = self.primary();
        self.servers[index].process.kill();
        index
    }

    /// Promotes the replica while the primary lives, and waits until that is done.
    pub fn fail_over(&self) {
        let old = self.primary();
        wait_until("a failover to start", || self.sentinels[0].cli(&["sentinel", "failover", Self::NAME]) == "OK");
        wait_until("the failover to end", || self.primary() != old);
    }
}

pub struct Sentinel {
    pub port: u16,
    pub process: Process,
    _folder: TempDir,
}

impl Sentinel {
    /// Watches the server on `primary`, with `settings` as further lines of its configuration.
    pub fn start(name: &str, primary: u16, settings: &str) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let configuration = format!(
            "bind 127.0.0.1\nport {port}\nsentinel monitor {name} 127.0.0.1 {primary} 1\n\
             sentinel down-after-milliseconds {name} 2000\nsentinel failover-timeout {name} 5000\n{settings}\n"
        );
        std::fs::write(folder.path().join("sentinel.conf"), configuration).unwrap();
        let mut command = Command::new("redis-server");
        command.args(["sentinel.conf", "--sentinel"]).current_dir(folder.path());
        let sentinel = Self { port, process: Process::start(command), _folder: folder };
        wait_until("the sentinel to listen", || !sentinel.cli(&["ping"]).is_empty());
        sentinel
    }

    pub fn cli(&self, words: &[&str]) -> String {
        let output = Command::new("redis-cli").args(["-p", &self.port.to_string()]).args(words).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

fn hosts(ports: impl Iterator<Item = u16>) -> String {
    Vec::from_iter(ports.map(|port| format!("127.0.0.1:{port}"))).join(",")
}

fn is_primary(server: &Redis) -> bool {
    server.cli(&["role"]).starts_with("master")
}

fn is_in_step(replica: &Redis) -> bool {
    replica.cli(&["info", "replication"]).contains("master_link_status:up")
}

#[track_caller]
fn expect_ok(server: &Redis, words: &[&str]) {
    assert_eq!(server.cli(words), "OK", "{words:?}");
}
