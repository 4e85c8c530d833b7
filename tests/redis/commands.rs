//! Commands, typed replies, pipelines and transactions on a healthy server.

use std::sync::mpsc;
use std::thread;

use bidloop::engine::{block_on, metrics};
use bidloop::redis::{Command, Error, Reply, Script, Value};

use crate::support::{Redis, TIMEOUT, wait_until};
use crate::{assert_fails, command, connect, direct, proxied, run, statistic};

#[test]
fn every_caller_gets_its_own_replies_in_its_own_order() {
    let (server, client) = direct();
    thread::scope(|scope| {
        for caller in 1..=8 {
            let client = &client;
            scope.spawn(move || {
                let add = |_| client.call::<i64>(Command::new("INCRBY").arg(("sum:", caller)).arg(caller));
                for (index, sum) in Vec::from_iter((0..2000).map(add)).into_iter().enumerate() {
                    assert_eq!(sum.wait(), Ok((index as i64 + 1) * caller));
                }
            });
        }
    });
    assert_eq!(statistic(&server, "cmdstat_multi:calls="), 0);
    assert_eq!(statistic(&server, "connected_clients:"), 2, "ours and redis-cli");
}

#[test]
fn commands_are_sent_without_waiting_for_replies_but_not_without_limit() {
    let (server, proxy, client) = proxied();
    proxy.hold_replies(true);
    let counts = client.pipeline::<usize>((0..10_000).map(|_| command("INCR n")));
    wait_until("a full pipeline to run", || server.cli(&["get", "n"]) == "4096");
    proxy.hold_replies(false);
    assert_eq!(counts.wait().unwrap(), Vec::from_iter((1..=10_000).map(Ok)));
}

#[test]
fn large_requests_and_replies_pass_each_other() {
    let (_server, client) = direct();
    let values = Vec::from_iter((0..24).map(|byte| vec![byte; 1 << 20]));
    let echoes = client.pipeline::<Vec<u8>>(values.iter().map(|value| Command::new("ECHO").arg(value)));
    assert!(echoes.wait().unwrap().into_iter().map(Result::unwrap).eq(values));
    client.call::<()>(command("RPUSH list").args(0..100_000)).wait().unwrap();
    assert!(client.call::<Vec<u32>>(command("LRANGE list 0 -1")).wait().unwrap().into_iter().eq(0..100_000));
}

#[test]
fn arguments_stay_single_strings_whatever_they_hold() {
    let (server, client) = direct();
    for length in [0, 1, 9, 10, 11, 99, 100, 255, 256, 999, 1000, 4096, 10_000] {
        let text = Vec::from_iter(b"\r\n*1\r\n$8\r\nFLUSHALL\r\n\0\xff".iter().copied().cycle().take(length));
        client.set(&text, &text).wait().unwrap();
        assert_eq!(client.get(&text).wait(), Ok(Some(text)));
    }
    client.set(("a", 1u64, b"b"), (i64::MIN, format_args!(" {:03} ", 7), 0.25, u64::MAX)).wait().unwrap();
    assert_eq!(server.cli(&["get", "a1b"]), "-9223372036854775808 007 0.2518446744073709551615");
    assert_eq!(server.cli(&["dbsize"]), "14");
}

#[test]
fn replies_become_the_types_asked_for() {
    let (_server, client) = direct();
    run(&client, "HSET h count 7 share 0.5 name ann").unwrap();
    let fields = client.call::<(u32, f64, String, Option<String>)>(command("HMGET h count share name age"));
    assert_eq!(fields.wait(), Ok((7, 0.5, "ann".into(), None)));
    assert_eq!(client.call(command("HMGET h count count")).wait(), Ok([7i64, 7]));
    assert_eq!([(); 2].map(|()| client.call(command("SET once 1 NX")).wait()), [Ok(true), Ok(false)]);
    assert_eq!(client.call(command("DECRBY low 9223372036854775807")).wait(), Ok(-i64::MAX));
    assert_eq!(client.call(command("DECR low")).wait(), Ok(i64::MIN));
    assert_fails!(client.call::<u64>(command("GET low")).wait(), Unexpected, "u64");
    assert_fails!(client.call::<(i64, i64)>(command("HMGET h count")).wait(), Unexpected, "an array of 1");
    assert_fails!(run(&client, "GET absent"), Unexpected, "Option");
    assert_fails!(run(&client, "GET h"), Server, "WRONGTYPE");
}

#[test]
fn replies_survive_any_split_and_keep_nil_apart_from_empty() {
    let (_server, proxy, client) = proxied();
    client.set("empty", "").wait().unwrap();
    let nested = Script::new("return {-12, {'a\\r\\nb', {}}, {ok='FINE'}, {err='BAD thing'}, false}");
    let commands = ["GET absent", "GET empty", "LPOP absent 2", "LRANGE absent 0 -1"].map(command);
    for piece_bytes in [1, 2, 3, 7] {
        proxy.split(piece_bytes);
        let replies = client.pipeline::<Reply>(commands.iter().cloned().chain([nested.call(0)])).wait().unwrap();
        let values = Vec::from_iter(replies.iter().map(|reply| reply.as_ref().unwrap().value()));
        assert_eq!(values[..3], [Value::Nil, Value::Bytes(b""), Value::NilArray]);
        assert_eq!(values[3].items().unwrap().len(), 0);
        assert_eq!(format!("{:?}", values[4]), r#"[-12, ["a\r\nb", []], +FINE, -BAD thing, nil]"#);
    }
}

#[test]
fn a_reply_can_be_awaited_waited_for_or_called_back() {
    let (_server, client) = direct();
    client.set("k", "v").wait().unwrap();
    let (sender, called) = mpsc::channel();
    client.get("k").then(move |value| sender.send(value).unwrap());
    let ways = [block_on(client.get("k")), client.get("k").wait_timeout(TIMEOUT).unwrap(), called.recv().unwrap()];
    assert_eq!(ways, [(); 3].map(|()| Ok(Some(b"v".to_vec()))));
    let page = metrics::render();
    for series in ["bidloop_redis_commands_total", "bidloop_stage_seconds_count{stage=\"redis\"}"] {
        assert!(page.lines().any(|line| line.starts_with(series) && !line.ends_with(" 0")), "{series}");
    }
}

#[test]
fn commands_that_cannot_share_a_connection_are_refused_unsent_with_an_alternative() {
    let (_server, proxy, client) = proxied();
    let before = proxy.requests();
    for (line, advice) in [
        ("BLPOP list 0", "without the B"),
        ("bzpopmin set 0", "without the B"),
        ("XREAD COUNT 1 block 0 STREAMS s $", "leave BLOCK out"),
        ("XREADGROUP GROUP streams c BLOCK 0 STREAMS s >", "leave BLOCK out"),
        ("WAIT 1 0", "min-replicas"),
        ("SUBSCRIBE news", "stream"),
        ("MONITOR", "redis-cli"),
        ("WATCH k", "Script"),
        ("SELECT 1", "URL"),
        ("AUTH secret", "URL"),
        ("HELLO 3", "URL"),
        ("RESET", "every caller"),
        ("QUIT", "every caller"),
        ("client reply off", "drop the promise"),
        ("MULTI", "transaction"),
        ("", "empty"),
    ] {
        assert_fails!(run(&client, line), Invalid, advice);
        assert_fails!(client.pipeline::<()>([command("INCR n"), command(line)]).wait(), Invalid, advice);
        assert_fails!(client.transaction::<()>([command("INCR n"), command(line)]).wait(), Invalid, advice);
    }
    assert_eq!(client.call(command("XREAD STREAMS block 0")).wait(), Ok(None::<Reply>));
    assert!(proxy.requests()[before.len()..].starts_with("*4\r\n$5\r\nXREAD"));
}

#[test]
fn a_pipelines_commands_fail_one_by_one() {
    let (_server, client) = direct();
    let results = client.pipeline::<i64>(["INCR n", "LPUSH n x", "INCR n"].map(command)).wait().unwrap();
    assert!(matches!(results[..], [Ok(1), Err(Error::Server(_)), Ok(2)]), "{results:?}");
    assert_eq!(client.pipeline::<i64>([]).wait(), Ok(vec![]));
}

#[test]
fn nothing_comes_between_a_transactions_commands() {
    let (_server, client) = direct();
    thread::scope(|scope| {
        scope.spawn(|| (0..2000).for_each(|_| client.call::<i64>(command("INCR n")).wait().map(drop).unwrap()));
        for _ in 0..500 {
            let [first, second]: [i64; 2] = client.transaction(["INCR n", "INCR n"].map(command)).wait().unwrap();
            assert_eq!(second, first + 1);
        }
    });
    assert_eq!(run(&client, "GET n").unwrap(), "3000");
    assert_eq!(client.transaction::<Vec<i64>>([]).wait(), Ok(vec![]));
}

#[test]
fn a_refused_command_aborts_its_transaction_and_is_named() {
    let (_server, client) = direct();
    assert_fails!(client.transaction::<()>(["INCR n", "GET", "NOSUCH"].map(command)).wait(), NotRun, "'get'");
    assert_eq!(client.get("n").wait(), Ok(None));
}

#[test]
fn an_error_while_a_transaction_runs_undoes_nothing_and_is_not_hidden() {
    let (_server, client) = direct();
    let block = || ["INCR n", "LPUSH n x", "INCR n"].map(command);
    let results: Vec<Result<i64, Error>> = client.transaction(block()).wait().unwrap();
    assert!(matches!(results[..], [Ok(1), Err(Error::Server(_)), Ok(2)]), "{results:?}");
    assert_fails!(client.transaction::<()>(block()).wait(), Server, "WRONGTYPE");
}

#[test]
fn a_refused_multi_is_not_reported_as_nothing_having_run() {
    let server = Redis::start();
    server.cli(&["acl", "setuser", "default", "-multi"]);
    let client = connect(&server.url());
    assert_fails!(client.transaction::<()>([command("INCR n")]).wait(), OutcomeUnknown, "MULTI was refused");
    assert_eq!(run(&client, "GET n").unwrap(), "1");
}
