//! Deadlines, broken connections, and a server that refuses.

use std::thread;
use std::time::{Duration, Instant};

use bidloop::redis::{Cause, Client, Command, Error};

use crate::support::proxy::Proxy;
use crate::support::{Redis, wait_for, wait_until};
use crate::{assert_fails, cause, command, connect, connection_id, direct, patient, proxied, run};

const BRIEFLY: Duration = Duration::from_millis(50);

fn break_off(proxy: &Proxy, client: &Client) {
    proxy.refuse(true);
    proxy.cut();
    wait_until("the client to notice", || !client.is_connected());
}

/// Repeats a command with a short deadline until its error holds `words`.
fn wait_for_error(client: &Client, line: &str, words: &str) -> Error {
    let attempt = || client.call::<()>(command(line).timeout(BRIEFLY)).wait().unwrap_err();
    wait_for(words, || Some(attempt()).filter(|error| error.to_string().contains(words)))
}

#[test]
fn a_late_reply_never_reaches_the_next_caller() {
    let (_server, proxy, client) = proxied();
    proxy.hold_replies(true);
    drop(client.call::<String>(command("ECHO abandoned")));
    assert!(matches!(wait_for_error(&client, "ECHO late", "no reply came"), Error::OutcomeUnknown(_)));
    let next = client.call::<String>(command("ECHO mine"));
    proxy.hold_replies(false);
    assert_eq!((next.wait().unwrap(), proxy.connections()), ("mine".into(), 1));
}

#[test]
fn after_a_cut_only_what_is_safe_to_repeat_is_repeated() {
    let (server, proxy, client) = proxied();
    proxy.hold_replies(true);
    let plain = client.call::<i64>(command("INCR plain"));
    let block = client.transaction::<()>(["GET block", "INCR block"].map(command));
    let read = client.call::<i64>(command("GET plain"));
    let declared = client.call::<i64>(command("INCR declared").idempotent());
    wait_until("all four to run", || server.cli(&["get", "declared"]) == "1");
    break_off(&proxy, &client);
    let unsent = client.call::<i64>(command("INCR unsent"));
    proxy.hold_replies(false);
    proxy.refuse(false);
    assert_fails!(plain.wait(), OutcomeUnknown, "lost the connection");
    assert_fails!(block.wait(), OutcomeUnknown, "lost the connection");
    assert_eq!([read.wait(), declared.wait(), unsent.wait()], [Ok(1), Ok(2), Ok(1)]);
    assert_eq!(server.cli(&["mget", "plain", "block"]), "1\n1");
}

#[test]
fn an_idempotent_command_that_was_sent_once_is_never_reported_as_not_run() {
    let (_server, proxy, client) = proxied();
    proxy.hold_replies(true);
    let write = client.call::<()>(command("SET once v").idempotent().timeout(Duration::from_secs(3)));
    wait_until("it to be sent", || proxy.requests().contains("once"));
    break_off(&proxy, &client);
    assert_fails!(write.wait(), OutcomeUnknown, "");
}

#[test]
fn half_a_command_never_reaches_the_next_connection() {
    let (server, proxy, client) = proxied();
    proxy.hold_requests(true);
    let (torn, behind) = (client.set("torn", vec![b'x'; 32 << 20]), client.call::<i64>(command("INCR behind")));
    wait_until("the first part to be sent", || proxy.requests().contains("torn"));
    proxy.cut();
    proxy.hold_requests(false);
    assert_fails!(torn.wait(), OutcomeUnknown, "lost the connection");
    assert_eq!((behind.wait(), server.cli(&["keys", "*"])), (Ok(1), "behind".into()));
}

#[test]
fn a_malformed_oversized_or_torn_reply_costs_the_connection_and_nothing_later() {
    let (_server, proxy, client) = proxied();
    let replies = ["?what\r\n", "$2\r\nlong\r\n", "$536870913\r\n", "*536870913\r\n", ":1x\r\n", "*3\r\n$5\r\nab"];
    for (round, reply) in replies.into_iter().enumerate() {
        proxy.hold_replies(true);
        let victim = client.call::<i64>(Command::new("INCR").arg(("victim", round)));
        wait_until("it to be sent", || proxy.requests().contains(&format!("victim{round}")));
        proxy.inject(reply.as_bytes());
        if !reply.ends_with('\n') {
            proxy.cut();
        }
        assert_fails!(victim.wait(), OutcomeUnknown, if reply.contains("536") { "512 MiB" } else { "lost" });
        proxy.hold_replies(false);
        assert_eq!((run(&client, "ECHO mine").unwrap(), proxy.connections()), ("mine".into(), round + 2));
    }
}

#[test]
fn a_reply_that_nobody_asked_for_costs_the_connection() {
    let (_server, proxy, client) = proxied();
    proxy.inject(b"$5\r\nstray\r\n");
    wait_until("a new connection", || proxy.connections() == 2);
    assert_eq!(run(&client, "ECHO mine").unwrap(), "mine");
}

#[test]
fn commands_that_expire_unsent_are_never_sent() {
    let (server, proxy, client) = proxied();
    assert_fails!(client.call::<()>(command("INCR n").deadline(Instant::now())).wait(), NotRun, "deadline");
    break_off(&proxy, &client);
    let address = format!("127.0.0.1:{}", proxy.port);
    assert_fails!(client.call::<()>(command("INCR n").timeout(BRIEFLY)).wait(), NotRun, &address);
    let hasty = Client::connect_with(patient(&proxy.redis_url()).timeout(BRIEFLY)).unwrap();
    assert_fails!(run(&hasty, "INCR n"), NotRun, &address);
    proxy.refuse(false);
    wait_until("both to be back", || client.is_connected() && run(&hasty, "PING").is_ok());
    assert_eq!((client.get("n").wait(), server.cli(&["dbsize"])), (Ok(None), "0".into()));
}

#[test]
fn waiting_work_is_bounded_by_count() {
    let (_server, proxy, client) = proxied();
    proxy.hold_replies(true);
    let mut admitted = Vec::from_iter((0..32_768).map(|_| client.call::<i64>(command("INCR n"))));
    assert_eq!(run(&client, "PING"), Err(Error::Overloaded));
    proxy.hold_replies(false);
    assert_eq!(admitted.pop().unwrap().wait(), Ok(32_768));
    wait_until("there to be room", || run(&client, "PING").is_ok());
}

#[test]
fn waiting_work_is_bounded_by_bytes_and_freed_during_an_outage() {
    let (_server, proxy, client) = proxied();
    break_off(&proxy, &client);
    let large = command("SET k").arg(vec![0; 130 << 20]);
    assert_fails!(client.pipeline::<()>([large.clone(), large.clone()]).wait(), Invalid, "256 MiB");
    let attempt = || client.call::<()>(large.clone().timeout(BRIEFLY)).wait().unwrap_err();
    for _ in 0..2 {
        wait_until("there to be room", || matches!(attempt(), Error::NotRun(_)));
    }
    let _waiting = wait_for("there to be room", || {
        let waiting = client.call::<()>(large.clone());
        (attempt() == Error::Overloaded).then_some(waiting)
    });
    proxy.refuse(false);
}

#[test]
fn a_peer_that_vanishes_is_given_up_whether_or_not_replies_are_owed() {
    let server = Redis::start();
    let proxy = Proxy::start(server.port);
    let client = Client::connect_with(patient(&proxy.redis_url()).silence(Duration::from_millis(500))).unwrap();
    run(&client, "PING").unwrap();
    proxy.blackhole();
    let read = client.call::<String>(command("ECHO again"));
    // New commands must not count as signs of life.
    let before = proxy.connections();
    wait_until("a new connection", || {
        drop(client.get("k"));
        proxy.connections() > before
    });
    assert_eq!((read.wait().unwrap(), run(&client, "PING").unwrap()), ("again".into(), "PONG".into()));
    proxy.blackhole();
    let before = proxy.connections();
    wait_until("the idle client to reconnect", || proxy.connections() > before);
}

#[test]
fn commands_wait_while_redis_loads() {
    let mut server =
        Redis::start_with(&["--key-load-delay", "5000", "--loading-process-events-interval-bytes", "1024"]);
    let client = connect(&server.url());
    let noise = || Vec::from_iter((0..1024).map(|_| fastrand::u8(..)));
    client.pipeline::<()>((0..4000).map(|key| Command::new("SET").arg(key).arg(noise()))).wait().unwrap();
    run(&client, "SAVE").unwrap();
    server.restart();
    assert!(!wait_for_error(&client, "INCR n", "LOADING").may_have_run());
    assert_eq!(cause(&client), Some(Cause::Loading));
    assert!(!client.is_connected());
    let waiting = client.call::<i64>(command("INCR n"));
    server.cli(&["config", "set", "key-load-delay", "0"]);
    assert_eq!((waiting.wait(), run(&client, "DBSIZE").unwrap()), (Ok(1), "4001".into()));
}

#[test]
fn commands_wait_out_a_busy_script_on_the_same_connection() {
    let server = Redis::start_with(&["--lua-time-limit", "1"]);
    let client = connect(&server.url());
    let id = connection_id(&client);
    thread::scope(|scope| {
        scope.spawn(|| server.cli(&["eval", "while true do end", "0"]));
        wait_until("the script to run", || server.cli(&["ping"]).starts_with("BUSY"));
        let (single, block) = (client.call(command("INCR a")), client.transaction(["INCR b", "INCR b"].map(command)));
        let error = wait_for_error(&client, "GET a", "BUSY");
        wait_until("the cause to be known", || cause(&client) == Some(Cause::Busy));
        server.cli(&["script", "kill"]);
        assert_eq!((error.may_have_run(), single.wait(), block.wait()), (false, Ok(1), Ok((1, 2))));
    });
    assert_eq!(connection_id(&client), id);
}

#[test]
fn a_full_memory_is_the_callers_to_hear() {
    let (server, client) = direct();
    let id = connection_id(&client);
    server.cli(&["config", "set", "maxmemory", "1"]);
    assert_fails!(run(&client, "SET k v"), Server, "OOM");
    assert_eq!((client.get("k").wait(), connection_id(&client)), (Ok(None), id));
}

#[test]
fn a_demoted_primary_is_left_for_the_one_that_its_address_now_leads_to() {
    let (old, new) = (Redis::start(), Redis::start());
    let proxy = Proxy::start(old.port);
    let client = connect(&format!("redis://localhost:{}", proxy.port));
    old.cli(&["replicaof", "127.0.0.1", &new.port.to_string()]);
    assert!(!wait_for_error(&client, "INCR n", "READONLY").may_have_run());
    let script = bidloop::redis::Script::new("return redis.call('INCR', KEYS[1])");
    let writes = client.pipeline::<()>((0..50).flat_map(|_| [command("INCR n"), script.call(1).arg("n")]));
    proxy.retarget(new.port);
    assert_eq!(writes.wait().unwrap(), vec![Ok(()); 100]);
    assert_eq!(new.cli(&["get", "n"]), "100");
}

#[test]
fn a_redis_that_cannot_save_is_still_read() {
    let server = Redis::start_with(&["--save", "3600 1"]);
    server.cli(&["set", "k", "v"]);
    std::fs::create_dir(server.folder.path().join("dump.rdb")).unwrap();
    server.cli(&["bgsave"]);
    wait_until("the save to fail", || server.cli(&["ping"]).starts_with("MISCONF"));
    let client = connect(&server.url());
    assert_eq!(run(&client, "GET k").unwrap(), "v");
    assert_fails!(run(&client, "SET k w"), Server, "MISCONF");
}

#[test]
fn a_redis_with_no_room_for_a_client_is_waited_for_however_soon_it_says_so() {
    let (server, holder) = direct();
    run(&holder, "CONFIG SET maxclients 1").unwrap();
    // Its error is sent unasked, and races with the client's first command.
    (0..200).for_each(|_| assert!(!connect(&server.url()).is_connected()));
    let waiting = connect(&server.url());
    run(&holder, "CONFIG SET maxclients 100").unwrap();
    assert_eq!(run(&waiting, "PING").unwrap(), "PONG");
}
