//! Redis Sentinel.

use std::time::Duration;

use bidloop::redis::Client;

use crate::support::cluster::{Sentinel, SentinelGroup};
use crate::support::proxy::Proxy;
use crate::support::{Redis, wait_until};
use crate::{assert_fails, command, connect, connection_id, run};

fn url(ports: &[u16]) -> String {
    let hosts = Vec::from_iter(ports.iter().map(|port| format!("127.0.0.1:{port}")));
    format!("redis+sentinel://{}/group", hosts.join(","))
}

#[test]
fn the_replica_is_followed_when_the_primary_dies() {
    let mut group = SentinelGroup::start(1);
    let client = connect(&group.url());
    run(&client, "INCR n").unwrap();
    wait_until("the write to be copied", || group.servers[1].cli(&["get", "n"]) == "1");
    group.kill_primary();
    assert_eq!([run(&client, "GET n").unwrap(), run(&client, "INCR n").unwrap()], ["1", "2"]);
    assert_eq!(group.servers[1].cli(&["get", "n"]), "2");
}

#[test]
fn a_deposed_primary_is_left_before_it_knows() {
    let group = SentinelGroup::start(1);
    let client = connect(&group.url());
    // So that the sentinel cannot tell it.
    group.servers[0].cli(&["acl", "setuser", "default", "-slaveof", "-replicaof", "-client"]);
    group.fail_over();
    let new_port = format!("tcp_port:{}", group.servers[1].port);
    wait_until("the client to follow", || run(&client, "INFO server").unwrap().contains(&new_port));
    assert!(group.servers[0].cli(&["role"]).starts_with("master"));
}

#[test]
fn sentinels_that_are_dead_silent_ignorant_or_wrong_are_passed_over_and_not_asked_first_again() {
    let primary = Redis::start();
    let replica = Redis::start_with(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    let watched = [("other", primary.port), ("group", replica.port), ("group", primary.port)];
    let [ignorant, wrong, right] = watched.map(|(name, port)| Sentinel::start(name, port, ""));
    let [dead, silent, ignorant] = [right.port, right.port, ignorant.port].map(Proxy::start);
    dead.refuse(true);
    silent.hold_replies(true);
    let client = connect(&url(&[dead.port, silent.port, ignorant.port, wrong.port, right.port]));
    assert_eq!(run(&client, "INCR n").unwrap(), "1");
    assert!(replica.cli(&["info", "commandstats"]).contains("cmdstat_hello"));
    assert!(!replica.cli(&["info", "errorstats"]).contains("READONLY"));
    // On a busy machine even the right one may be late, so some reconnection must do without the others.
    wait_until("a reconnection that asks the last good sentinel", || {
        let (id, asked) = (connection_id(&client), silent.connections());
        primary.cli(&["client", "kill", "type", "normal"]);
        wait_until("the client to be back", || connection_id(&client) > id);
        silent.connections() == asked
    });
    assert!(silent.connections() > 0 && ignorant.connections() > 0);
}

#[test]
fn the_primary_is_kept_while_no_sentinel_answers() {
    let primary = Redis::start();
    let mut sentinel = Sentinel::start("group", primary.port, "");
    let client = connect(&url(&[sentinel.port]));
    run(&client, "INCR n").unwrap();
    sentinel.process.kill();
    let late = connect(&url(&[sentinel.port]));
    let address = format!("127.0.0.1:{}", sentinel.port);
    assert_fails!(late.call::<()>(command("PING").timeout(Duration::from_millis(100))).wait(), NotRun, &address);
    assert_eq!(run(&client, "INCR n").unwrap(), "2");
}

#[test]
fn sentinel_and_primary_have_logins_of_their_own_and_a_wrong_one_fails_the_start() {
    let primary = Redis::start_with(&["--requirepass", "data"]);
    let sentinel = Sentinel::start("group", primary.port, "requirepass w@tch\nsentinel auth-pass group data");
    let url = |password: &str, rest: &str| format!("redis+sentinel://:{password}@127.0.0.1:{}/{rest}", sentinel.port);
    run(&connect(&url("data", "group/2?sentinel_password=w%40tch")), "SET k v").unwrap();
    assert_eq!(primary.cli(&["-a", "data", "-n", "2", "get", "k"]), "v");
    assert_fails!(Client::connect(&url("data", "group")), Invalid, "asks for a password");
    assert_fails!(Client::connect(&url("wrong", "group?sentinel_password=w%40tch")), Invalid, "refuses the login");
    assert_fails!(Client::connect(&url("data", "typo?sentinel_password=w%40tch")), Invalid, "no primary named typo");
}
