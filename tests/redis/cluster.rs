//! Redis Cluster.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use bidloop::redis::{Command, Script, slot_of};

use crate::support::cluster::Cluster;
use crate::support::wait_until;
use crate::{assert_fails, command, connect, run, statistic};

/// One key for each of three primaries, in their order.
const KEYS: [&str; 3] = ["b", "c", "a"];

fn errors(cluster: &Cluster, code: &str) -> u64 {
    cluster.nodes.iter().map(|node| statistic(node, &format!("errorstat_{code}:count="))).sum()
}

#[test]
fn commands_and_scripts_go_straight_to_their_keys_nodes() {
    let cluster = Cluster::start(3);
    let client = connect(&format!("redis://localhost:{}", cluster.nodes[1].port));
    let odd =
        ["", "{}", "{}{a}", "a{}b", "{a", "a}", "}{a}", "{{a}}", "{a}{b}", "x{é}y", "123456789"].map(String::from);
    let keys = Vec::from_iter(odd.into_iter().chain((0..300).map(|number| format!("key:{number}"))));
    let script = Script::new("return redis.call('INCR', KEYS[1])");
    for key in &keys {
        assert_eq!(client.call(command("CLUSTER KEYSLOT").arg(key)).wait(), Ok(slot_of(key.as_bytes())), "{key}");
        assert_eq!(client.call(script.call(1).arg(key)).wait(), Ok(1));
        assert_eq!(client.transaction([command("PING"), script.call(1).arg(key)]).wait(), Ok(((), 2)));
        client.call::<()>(command("OBJECT ENCODING").arg(key)).wait().unwrap();
        client.call::<()>(command("EVAL").arg("return 1").arg(1).arg(key)).wait().unwrap();
    }
    let counts = client.pipeline(keys.iter().map(|key| Command::new("INCR").arg(key))).wait().unwrap();
    assert_eq!(counts, vec![Ok(3); keys.len()]);
    assert_eq!([errors(&cluster, "MOVED"), errors(&cluster, "NOSCRIPT")], [0, 0]);
    for (key, node) in KEYS.iter().zip(&cluster.nodes) {
        let info: String = client.call(command("INFO server").on_node_of(key)).wait().unwrap();
        assert!(info.contains(&format!("tcp_port:{}", node.port)));
    }
    let liar = Script::new("redis.call('INCR', KEYS[1]) return {err = ARGV[1]}");
    let lie = format!("MOVED 1 127.0.0.1:{}", cluster.nodes[0].port);
    assert_fails!(client.call::<()>(liar.call(1).arg("b").arg(lie)).wait(), Server, "MOVED");
    assert_eq!(run(&client, "GET b").unwrap(), "1");
    assert_fails!(run(&client, "MSET a 1 b 2"), Server, "CROSSSLOT");
    assert_eq!(errors(&cluster, "CROSSSLOT"), 1, "it is not tried again");
}

#[test]
fn moved_is_remembered_and_ask_is_not_even_when_hosts_go_unnamed() {
    let cluster = Cluster::start(2);
    for node in &cluster.nodes {
        assert_eq!(node.cli(&["config", "set", "cluster-preferred-endpoint-type", "unknown-endpoint"]), "OK");
    }
    let client = connect(&cluster.url());
    run(&client, "MSET {b}gone 0 {b}stays 0").unwrap();
    let migration = cluster.begin_move(slot_of(b"b"), 1);
    migration.carry(&["{b}gone"]);
    let counts = client.pipeline(["INCR {b}gone", "INCR {b}gone", "INCR {b}stays"].map(command)).wait().unwrap();
    assert_eq!(counts, [Ok(1), Ok(2), Ok(1)]);
    assert_eq!(client.transaction(["INCR {b}gone", "INCR {b}gone"].map(command)).wait(), Ok((3, 4)));
    assert_eq!(run(&client, "INCR {b}stays").unwrap(), "2");
    assert_eq!((statistic(&cluster.nodes[1], "cmdstat_asking:calls="), errors(&cluster, "MOVED")), (3, 0));

    migration.finish();
    assert_eq!(client.transaction(["INCR {b}gone", "INCR {b}stays"].map(command)).wait(), Ok((5, 3)));
    let redirects = errors(&cluster, "MOVED");
    assert_eq!(run(&client, "INCR {b}stays").unwrap(), "4");
    assert_eq!(errors(&cluster, "MOVED"), redirects);
}

#[test]
fn nodes_that_point_at_each_other_cost_an_error_and_not_a_loop() {
    let cluster = Cluster::start(2);
    let (client, slot) = (connect(&cluster.url()), slot_of(b"b"));
    cluster.begin_move(slot, 1);
    cluster.nodes[1].cli(&["cluster", "setslot", &slot.to_string(), "stable"]);
    assert_fails!(run(&client, "INCR b"), NotRun, &slot.to_string());
    assert_eq!(errors(&cluster, "ASK") + errors(&cluster, "MOVED"), 17);
}

#[test]
fn only_the_refused_commands_of_a_batch_are_tried_again() {
    let cluster = Cluster::start(2);
    let (client, slot) = (connect(&cluster.url()), slot_of(b"b"));
    run(&client, "MSET {b}1 x {b}2 y").unwrap();
    let migration = cluster.begin_move(slot, 1);
    migration.carry(&["{b}1"]);
    let batch = client.pipeline(["INCR a", "EXISTS {b}1 {b}2", "INCR a"].map(command));
    let block = client.transaction(["APPEND {b}1 x", "APPEND {b}2 y"].map(command));
    wait_until("some retries", || errors(&cluster, "TRYAGAIN") > 3);
    migration.finish();
    assert_eq!((batch.wait().unwrap(), block.wait()), (vec![Ok(1), Ok(2), Ok(2)], Ok((2, 2))));

    cluster.nodes[1].cli(&["cluster", "delslots", &slot.to_string()]);
    let waiting = client.call(command("APPEND {b}1 x"));
    wait_until("some retries", || errors(&cluster, "CLUSTERDOWN") > 3);
    cluster.nodes[1].cli(&["cluster", "addslots", &slot.to_string()]);
    assert_eq!(waiting.wait(), Ok(3));
}

#[test]
fn no_write_is_lost_or_doubled_while_slots_move() {
    let cluster = Cluster::start(2);
    let (client, moving) = (connect(&cluster.url()), AtomicBool::new(true));
    let script = Script::new("return redis.call('INCR', KEYS[1])");
    thread::scope(|scope| {
        scope.spawn(|| {
            for count in (0..1_000_000).take_while(|_| moving.load(Relaxed)).map(|round| 3 * round) {
                assert_eq!(client.call(script.call(1).arg("b")).wait(), Ok(count + 1));
                assert_eq!(client.transaction(["INCR b", "INCR b"].map(command)).wait(), Ok((count + 2, count + 3)));
            }
        });
        for to in [1, 0, 1, 0] {
            cluster.move_slot(slot_of(b"b"), to);
            let count = || cluster.nodes[to].cli(&["get", "b"]);
            let before = count();
            wait_until("the client to follow", || count() != before);
        }
        moving.store(false, Relaxed);
    });
    assert!(errors(&cluster, "MOVED") + errors(&cluster, "ASK") > 0);
}

#[test]
fn a_frozen_or_dead_node_stalls_no_other() {
    let mut cluster = Cluster::start(3);
    let client = connect(&cluster.url());
    KEYS.iter().for_each(|key| client.set(key, 0).wait().unwrap());
    cluster.nodes[0].process.signal("STOP");
    let stuck = client.pipeline::<()>((0..5000).map(|_| command("GET b").timeout(Duration::from_secs(1))));
    assert_eq!([run(&client, "INCR a").unwrap(), run(&client, "INCR c").unwrap()], ["1", "1"]);
    assert!(stuck.wait().unwrap().iter().all(Result::is_err));
    cluster.kill(0);
    for client in [client, connect(&cluster.url_of_all())] {
        assert_eq!([run(&client, "GET a").unwrap(), run(&client, "PING").unwrap()], ["1", "PONG"]);
        assert!(client.is_connected());
    }
}

#[test]
fn a_dead_primarys_replica_is_found_though_nobody_says_moved() {
    let mut cluster = Cluster::with_replicas(3);
    let client = connect(&cluster.url());
    run(&client, "SET b before").unwrap();
    wait_until("the write to be copied", || cluster.nodes[3].cli(&["dbsize"]) == "1");
    let dead = cluster.kill_primary_of("b");
    assert_eq!(run(&client, "GET b").unwrap(), "before");
    let script = Script::new("return redis.call('APPEND', KEYS[1], '!')");
    assert_eq!(client.call(script.call(1).arg("b")).wait(), Ok(7));
    assert_ne!(cluster.owner_of("b"), dead);
    cluster.revive(dead);
    cluster.wait_until_healthy();
    assert_eq!(run(&client, "GET b").unwrap(), "before!");
}
