//! Corrupted replies and URLs.

use bidloop::redis::{Error, Reply, Script, Settings, Value};

use crate::support::{mutations, wait_until};
use crate::{command, direct, proxied, run};

const REPLIES: [&str; 7] = [
    "+OK\r\n",
    "-MOVED 3999 127.0.0.1:6381\r\n",
    ":-9223372036854775808\r\n",
    "$12\r\nhello\r\nworld\r\n",
    "*4\r\n$-1\r\n*-1\r\n*0\r\n$0\r\n\r\n",
    "*2\r\n*2\r\n:1\r\n-ERR no\r\n*1\r\n*1\r\n+deep\r\n",
    "*1\r\n*1\r\n*1\r\n*1\r\n:7\r\n",
];

/// Visits every part, and returns how many there are.
fn walk(value: Value) -> usize {
    let Some(items) = value.items() else { return 1 };
    assert_eq!(items.count(), items.len());
    1 + items.map(walk).sum::<usize>()
}

#[test]
fn hostile_replies_are_refused_or_read_whole() {
    let mut accepted = 0;
    for bytes in mutations(&REPLIES) {
        let Ok(reply) = Reply::from_wire(bytes.clone()) else { continue };
        accepted += 1;
        assert!(walk(reply.value()) <= bytes.len() / 3);
        assert_eq!(reply.value().parse::<Reply>().unwrap().value(), reply.value());
        drop(reply.value().parse::<Vec<Result<Option<(i64, String)>, Error>>>());
        for length in (0..bytes.len()).take(64) {
            assert!(Reply::from_wire(bytes[..length].into()).is_err(), "a part of {bytes:?} passed for the whole");
        }
    }
    assert!(accepted > 0);
}

#[test]
fn hostile_lengths_and_nesting_are_refused_from_their_first_bytes() {
    for (bytes, why) in [
        ("$536870913\r\n".into(), "512 MiB"),
        ("*9223372036854775807\r\n".into(), "512 MiB"),
        ("*-2\r\n".into(), "negative"),
        (":9223372036854775808\r\n".into(), "malformed"),
        (format!("${}", "0".repeat(30)), "malformed"),
        ("*1\r\n".repeat(100_000) + ":1\r\n", "128 deep"),
    ] {
        assert!(Reply::from_wire(bytes.into()).unwrap_err().to_string().contains(why), "{why}");
    }
}

#[test]
fn hostile_bytes_on_a_live_connection_leave_the_client_working() {
    let (_server, proxy, client) = proxied();
    for (round, bytes) in mutations(&REPLIES).take(60).enumerate() {
        proxy.hold_replies(true);
        let (marker, connections) = (format!("round{round}!"), proxy.connections());
        let victims = client.transaction::<Reply>([command("INCR").arg(&marker)]);
        wait_until("it to be sent", || proxy.requests().contains(&marker));
        proxy.inject(&bytes.repeat(3));
        proxy.cut();
        proxy.hold_replies(false);
        wait_until("a new connection", || proxy.connections() > connections);
        drop(victims.wait());
        wait_until("the client to work", || run(&client, "ECHO mine").is_ok_and(|echo| echo == "mine"));
    }
}

#[test]
fn hostile_redirects_are_plain_errors_outside_a_cluster() {
    let ((_server, client), script) = (direct(), Script::new("return {err = ARGV[1]}"));
    for message in mutations(&["MOVED 15495 127.0.0.1:6381", "ASK 15495 :6381", "MOVED 16383 ::1:1"]) {
        let result = client.call::<()>(script.call(1).arg("a").arg(message)).wait();
        assert!(matches!(result, Err(Error::Server(_))), "{result:?}");
    }
}

#[test]
fn hostile_urls_are_refused_without_being_quoted() {
    let samples = [
        "redis://ann:hunter2%40@[::1]:6379/2",
        "redis://a:1,b:2,c",
        "unix://:hunter2@/run/redis.sock?db=3",
        "redis+sentinel://:hunter2@a:26379,b/name/1?sentinel_user=u&sentinel_password=hunter2",
    ];
    let errors = mutations(&samples).filter_map(|bytes| Settings::parse(&String::from_utf8_lossy(&bytes)).err());
    assert!(errors.inspect(|error| assert!(!error.to_string().contains("hunter"), "{error}")).count() > 0);
}
