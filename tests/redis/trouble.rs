//! The cause that the client gives when Redis cannot serve. Loading and busy servers are in `faults.rs`.

use bidloop::redis::{Cause, Client, Script};

use crate::support::cluster::{Cluster, Sentinel};
use crate::support::{Redis, wait_until};
use crate::{assert_fails, cause, connect, direct, patient, run, statistic};

#[test]
fn an_absent_server_is_away_until_it_returns() {
    let (mut server, client) = direct();
    assert_eq!(client.trouble(), None);
    server.process.kill();
    wait_until("the client to notice", || cause(&client) == Some(Cause::Away));
    assert!(client.trouble().unwrap().message.contains(&server.port.to_string()));
    server.restart();
    run(&client, "PING").unwrap();
    assert_eq!(client.trouble(), None);
}

#[test]
fn each_refusal_has_its_own_cause_from_a_command_and_from_a_script() {
    let settings: [(&[&str], Cause); 4] = [
        (&["config", "set", "maxmemory", "1"], Cause::OutOfMemory),
        (&["config", "set", "min-replicas-to-write", "1"], Cause::CannotSave),
        (&["acl", "setuser", "default", "-set"], Cause::Denied),
        (&["acl", "setuser", "default", "resetkeys"], Cause::Denied),
    ];
    let scripts = ["", "#!lua\n"].map(|head| Script::new(format!("{head}return redis.call('SET', KEYS[1], 1)")));
    for (setting, expected) in settings {
        let server = Redis::start();
        assert_eq!(server.cli(setting), "OK");
        for command in [crate::command("SET k v"), scripts[0].call(1).arg("k"), scripts[1].call(1).arg("k")] {
            let client = connect(&server.url());
            wait_until(&format!("{expected:?}"), || {
                client.call::<()>(command.clone()).wait().unwrap_err();
                cause(&client) == Some(expected)
            });
        }
    }
}

#[test]
fn a_refusal_is_forgotten_and_a_callers_own_error_is_no_trouble() {
    let (server, client) = direct();
    server.cli(&["config", "set", "maxmemory", "1"]);
    wait_until("the cause", || run(&client, "SET k v").is_err() && cause(&client) == Some(Cause::OutOfMemory));
    server.cli(&["config", "set", "maxmemory", "0"]);
    wait_until("it to be forgotten", || client.trouble().is_none());
    run(&client, "SET k v").unwrap();
    assert_fails!(run(&client, "INCR k"), Server, "not an integer");
    assert_eq!(client.trouble(), None);
}

#[test]
fn a_changed_password_is_named_at_the_next_connection() {
    let (server, client) = direct();
    server.cli(&["config", "set", "requirepass", "new"]);
    server.cli(&["-a", "new", "client", "kill", "type", "normal"]);
    wait_until("the cause", || cause(&client) == Some(Cause::Denied));
}

#[test]
fn a_server_that_is_too_old_is_refused_by_its_version() {
    let server = Redis::start();
    let major = statistic(&server, "redis_version:").max(statistic(&server, "valkey_version:"));
    let version = format!("its version is {major}.");
    assert_fails!(Client::connect_with(patient(&server.url()).min_version(99, 0)), Invalid, &version);
    let client = Client::connect_with(patient(&server.url()).min_version(6, 0)).unwrap();
    assert_eq!(run(&client, "PING").unwrap(), "PONG");
}

#[test]
fn a_cluster_and_a_sentinels_primary_need_no_dangerous_command() {
    let user = ["acl", "setuser", "app", "on", ">secret", "~*", "+@all", "-@dangerous"];
    let cluster = Cluster::start(2);
    let primary = Redis::start();
    let sentinel = Sentinel::start("group", primary.port, "");
    for server in cluster.nodes.iter().chain([&primary]) {
        assert_eq!(server.cli(&user), "OK");
    }
    for url in [cluster.url(), format!("redis+sentinel://127.0.0.1:{}/group", sentinel.port)] {
        let client = Client::connect_with(patient(&url.replace("://", "://app:secret@")).min_version(7, 0)).unwrap();
        assert_eq!([run(&client, "INCR a").unwrap(), run(&client, "INCR b").unwrap()], ["1", "1"]);
    }
    for server in cluster.nodes.iter().chain([&primary]) {
        assert_eq!(server.cli(&["acl", "log"]), "");
    }
}
