//! URLs, the handshake, and the client's own lifetime.

use std::time::Duration;

use bidloop::redis::{Client, Settings};

use crate::support::proxy::Proxy;
use crate::support::{Redis, wait_until};
use crate::{assert_fails, command, connect, direct, patient, run, statistic};

#[test]
fn a_password_may_hold_any_character_in_the_url_or_beside_it() {
    const PASSWORD: &str = "p@#/%40+=:?";
    let server = Redis::start_with(&["--requirepass", PASSWORD]);
    let url = |login: &str| format!("redis://{login}localhost:{}", server.port);
    for settings in [
        patient(&url(":p%40%23%2F%2540+%3D%3A%3F@")),
        patient(&url("default:p@#/%2540+=:?@")),
        patient(&url("")).password(PASSWORD),
    ] {
        assert_eq!(run(&Client::connect_with(settings).unwrap(), "PING").unwrap(), "PONG");
    }
}

#[test]
fn a_refused_login_is_an_error_at_the_start_that_keeps_the_secret() {
    let guarded = Redis::start_with(&["--requirepass", "right"]);
    let without_auth = Redis::start_with(&["--rename-command", "AUTH", ""]);
    for (login, server, advice) in [
        (":hunter2@", &guarded, "check user and password"),
        (":hunter2@", &without_auth, "check user and password"),
        ("hunter2@", &guarded, "no password"),
        ("", &guarded, "asks for a password"),
    ] {
        let refused = Client::connect(&format!("redis://{login}127.0.0.1:{}", server.port)).map(drop);
        assert!(!format!("{refused:?}").contains("hunter2"));
        assert_fails!(refused, Invalid, advice);
    }
}

#[test]
fn an_acl_user_reaches_its_database_over_a_unix_socket() {
    let server = Redis::start_with(&["--unixsocket", "redis.sock"]);
    server.cli(&["acl", "setuser", "ann", "on", ">secret", "~*", "+select", "+set"]);
    let client = connect(&format!("unix://ann:secret@{}/redis.sock?db=3", server.folder.path().display()));
    client.set("k", "v").wait().unwrap();
    assert_eq!(server.cli(&["-n", "3", "get", "k"]), "v");
    assert_fails!(run(&client, "GET k"), Server, "NOPERM");
}

#[test]
fn auth_goes_first_and_alone() {
    let server = Redis::start_with(&["--requirepass", "secret"]);
    let proxy = Proxy::start(server.port);
    proxy.refuse(true);
    let client = connect(&format!("redis://:secret@127.0.0.1:{}/1", proxy.port));
    let stored = client.set("k", "v");
    proxy.hold_replies(true);
    proxy.refuse(false);
    wait_until("the first bytes", || !proxy.requests().is_empty());
    assert_fails!(client.call::<()>(command("PING").timeout(Duration::from_millis(50))).wait(), NotRun, "");
    assert_eq!(proxy.requests(), "*2\r\n$4\r\nAUTH\r\n$6\r\nsecret\r\n");
    proxy.hold_replies(false);
    stored.wait().unwrap();
}

#[test]
fn no_command_lands_in_database_0_after_a_failed_select() {
    let server = Redis::start();
    assert_fails!(Client::connect(&format!("{}/99", server.url())), Invalid, "refuses the database");
    let proxy = Proxy::start(server.port);
    proxy.refuse(true);
    let client = connect(&format!("{}/99", proxy.redis_url()));
    let _waiting = client.set("k", "v");
    proxy.refuse(false);
    wait_until("the cause to be known", || {
        let error = client.call::<()>(command("SET k v").timeout(Duration::from_millis(20))).wait().unwrap_err();
        error.to_string().contains("refuses the database")
    });
    assert_eq!((server.cli(&["dbsize"]), client.is_connected()), ("0".into(), false));
}

#[test]
fn a_client_starts_while_redis_is_away_and_follows_each_return() {
    let mut server = Redis::start();
    server.process.kill();
    let client = connect(&server.url());
    assert!(!client.is_connected());
    for _ in 0..2 {
        let waiting = client.call::<i64>(command("INCR n"));
        server.restart();
        assert_eq!((waiting.wait(), client.is_connected()), (Ok(1), true));
        server.process.kill();
        wait_until("the client to notice", || !client.is_connected());
    }
}

#[test]
fn the_last_handle_ends_the_thread_once_its_commands_are_answered() {
    let (server, client) = direct();
    let clone = client.clone();
    drop(client);
    let counts = clone.pipeline::<i64>((0..1000).map(|_| command("INCR n")));
    drop(clone);
    assert_eq!(counts.wait().unwrap().pop(), Some(Ok(1000)));
    wait_until("the connection to close", || statistic(&server, "connected_clients:") == 1);
}

#[test]
fn an_unusable_url_is_refused_with_its_cure_and_is_not_quoted() {
    for (url, advice) in [
        ("redis://:hunter2@host?tls_cert=a&tls_key=b", "rediss://"),
        ("rediss://:hunter2@host?tls_cert=a", "go together"),
        ("http://:hunter2@host", "redis://"),
        ("hunter2:6379", "scheme"),
        ("redis://:hunter2@", "NAME:PORT"),
        ("redis://:hunter2", "NAME:PORT"),
        ("redis://host:0", "65535"),
        ("redis://:hunter2%@host", "%25"),
        ("redis://host/hunter2", "number"),
        ("redis://host?ssl=hunter2", "options"),
        ("unix://redis.sock", "whole path"),
        ("redis+sentinel://:hunter2@a,b", "name"),
        (&format!("redis://{}a", "a,".repeat(64)), "64 hosts"),
    ] {
        let refused = Settings::parse(url).map(drop);
        assert!(!format!("{refused:?}").contains("hunter2"));
        assert_fails!(refused, Invalid, advice);
    }
}

#[test]
fn a_dead_host_beside_it_does_not_hide_a_refused_login() {
    let server = Redis::start_with(&["--requirepass", "right"]);
    let [dead, slow] = [server.port; 2].map(Proxy::start);
    dead.refuse(true);
    slow.delay(Duration::from_millis(100));
    let url = format!("redis://:wrong@127.0.0.1:{},127.0.0.1:{}", dead.port, slow.port);
    assert_fails!(Client::connect(&url), Invalid, "refuses the login");
}

#[cfg(not(feature = "tls"))]
#[test]
fn a_build_without_tls_refuses_rediss_by_the_features_name() {
    assert_fails!(Client::connect("rediss://127.0.0.1:1"), Invalid, "the feature `tls`");
}

#[test]
fn several_hosts_must_be_a_cluster() {
    let servers = [Redis::start(), Redis::start()];
    let url = format!("{},127.0.0.1:{}", servers[0].url(), servers[1].port);
    assert_fails!(Client::connect(&url), Invalid, "not in a cluster");
}

#[test]
fn an_at_sign_in_an_option_does_not_turn_the_rest_of_a_secret_into_a_host() {
    let url = "redis+sentinel://a:26379/group?sentinel_password=hun@ter/2";
    assert_fails!(bidloop::redis::Settings::parse(url), Invalid, "%40");
}
