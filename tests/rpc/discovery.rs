//! Servers that announce themselves in a real Redis, and the client that follows them.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use bidloop::redis;
use bidloop::rpc::discovery::{Announcement, Choice, Cluster};
use bidloop::rpc::{Error, Fault, Functions};

use crate::command::run_call;
use crate::fixture::{Demo, patient};
use crate::support::{self, Bidloop, Redis, free_port, wait_until};

fn announced(redis: &redis::Client, number: u8) -> (Demo, Announcement) {
    let demo = Demo::start();
    demo.functions.add("test/who", "", move || async move { number });
    let announcement = Announcement::start(redis, demo.parallel, &demo.functions).unwrap();
    (demo, announcement)
}

fn who_answers(cluster: &Cluster) -> BTreeSet<u8> {
    (0..100).map(|_| cluster.call("test/who", ()).wait().unwrap()).collect()
}

fn start_redis() -> (Redis, redis::Client) {
    let server = Redis::start();
    let client = redis::Client::connect(&server.url()).unwrap();
    (server, client)
}

#[test]
fn calls_reach_the_servers_that_have_the_namespace_until_they_withdraw() {
    let (_server, redis) = start_redis();
    let ((one, _first), (_two, second)) = (announced(&redis, 1), announced(&redis, 2));
    let cluster = Cluster::connect(&redis, Choice::Random, patient()).unwrap();
    assert_eq!(who_answers(&cluster), [1, 2].into());
    let all = cluster.call_all::<u8>("test/who", ()).into_iter().map(|(_, who)| who.wait().unwrap());
    assert_eq!(BTreeSet::from_iter(all), [1, 2].into());

    assert!(matches!(cluster.call::<u8>("late/comer", ()).wait(), Err(Error::NotSent(_))));
    one.functions.add("late/comer", "", async || 7);
    wait_until("the new namespace", || cluster.call("late/comer", ()).wait() == Ok(7));
    assert_eq!(cluster.call_all::<u8>("late/comer", ()).len(), 1);

    drop(second);
    assert_eq!(Cluster::connect(&redis, Choice::Random, patient()).unwrap().servers().len(), 1);
    wait_until("the withdrawal", || cluster.servers().len() == 1);
    assert_eq!(who_answers(&cluster), [1].into());
}

#[test]
fn dead_and_busy_servers_cost_no_call() {
    let (_server, redis) = start_redis();
    let ((one, _first), two) = (announced(&redis, 1), Demo::start());
    two.functions.add("test/who", "", async || Err::<u8, _>(Fault::busy("no room")));
    let _second = Announcement::start(&redis, two.parallel, &two.functions).unwrap();
    let _dead = Announcement::start(&redis, SocketAddr::from(([127, 0, 0, 1], free_port())), &one.functions).unwrap();
    let cluster = Cluster::connect(&redis, Choice::Random, patient()).unwrap();
    assert_eq!((cluster.servers().len(), who_answers(&cluster)), (3, [1].into()));
}

#[test]
fn the_least_busy_server_gets_the_call_and_one_that_ran_is_not_repeated() {
    let (_server, redis) = start_redis();
    let ((one, _first), (two, _second)) = (announced(&redis, 1), announced(&redis, 2));
    let cluster = Cluster::connect(&redis, Choice::LeastBusy, patient()).unwrap();
    let held = cluster.call::<u32>("test/hold", (1,));
    wait_until("the call to start", || one.gate.started().len() + two.gate.started().len() == 1);
    let (busy, idle, number) = if two.gate.started().is_empty() { (one, two, 2) } else { (two, one, 1) };
    assert_eq!(who_answers(&cluster), [number].into());
    drop(busy);
    assert!(matches!(held.wait(), Err(Error::Lost(_))));
    assert!(idle.gate.started().is_empty());
}

#[test]
fn calls_go_on_while_redis_is_away_and_the_roster_returns_with_it() {
    let (mut server, redis) = start_redis();
    let _announced = announced(&redis, 1);
    let cluster = Cluster::connect(&redis, Choice::Random, patient()).unwrap();
    server.process.kill();
    assert_eq!(who_answers(&cluster), [1].into());
    server.restart();
    wait_until("the roster", || server.cli(&["KEYS", "*"]) == "bidloop:rpc:v1:servers");
    assert_eq!(who_answers(&cluster), [1].into());
}

#[test]
fn an_address_that_nobody_can_call_is_never_announced() {
    let (server, redis) = start_redis();
    for address in ["0.0.0.0:2104", "[::]:2104", "[::ffff:0.0.0.0]:1", ":2104", "host", "host:0", "a b:1"] {
        assert!(Announcement::start(&redis, address, &Functions::default()).is_err(), "{address}");
    }
    assert_eq!(server.cli(&["DBSIZE"]), "0");
}

#[cfg(feature = "postgres")]
#[test]
fn call_all_reaches_every_instance_until_it_stops_or_its_entry_expires() {
    let redis = Redis::start();
    // Instances that share a Redis must share a ledger.
    let postgres = support::postgres::Postgres::start();
    let secret = "the same on every instance of this test";
    let flags = ["--redis", &redis.url(), "--database", &postgres.url(), "--secret", secret];
    let [mut stopped, mut killed, last] = [(); 3].map(|()| Bidloop::start(&[], &flags));
    let echo = || run_call(last.folder.path(), &["--all", "--redis", &redis.url(), "system/echo", "[5]"]);
    let expected = BTreeSet::from([&stopped, &killed, &last].map(|server| format!("{}\t5", server.rpc)));
    assert_eq!(BTreeSet::from_iter(echo().unwrap().lines().map(String::from)), expected);
    stopped.process.signal("TERM");
    stopped.process.wait();
    assert_eq!(echo().unwrap().lines().count(), 2);
    killed.process.kill();
    wait_until("the entry to expire", || match echo() {
        Ok(results) => results == format!("{}\t5\n", last.rpc),
        Err(said) => {
            assert!(said.contains("failed on 1 of 2 servers"), "{said}");
            false
        }
    });
}

#[test]
fn call_all_finds_the_private_redis() {
    let server = Bidloop::start(&[], &[]);
    assert!(run_call(server.folder.path(), &["--all"]).unwrap().contains("system/sleep [ms]"));
    assert!(run_call(server.folder.path(), &["--all", "no/such"]).unwrap_err().contains("no server announces"));
}

#[test]
fn discovery_and_lua_functions_work_on_a_redis_cluster() {
    let redis = support::cluster::Cluster::start(3);
    let files = [("functions/a/count.lua", "-- keys: 1\nreturn redis.call('INCR', KEYS[1])")];
    let server = Bidloop::start(&files, &["--redis", &redis.url()]);
    let redis_client = redis::Client::connect(&redis.url()).unwrap();
    let cluster = Cluster::connect(&redis_client, Choice::Random, patient()).unwrap();
    wait_until("the announcement", || !cluster.servers().is_empty());
    assert_eq!(cluster.servers()[0].0, server.rpc.to_string());
    let keys = ["a", "b", "c"];
    assert_eq!(BTreeSet::from(keys.map(|key| redis.owner_of(key))).len(), 3, "the keys must be on different nodes");
    assert_eq!(keys.map(|key| cluster.call("a/count", (key,)).wait()), [Ok(1), Ok(1), Ok(1)]);
}
