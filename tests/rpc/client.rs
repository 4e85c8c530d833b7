//! The client, against our server and against a peer that a test plays by hand.

use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc::channel;
use std::time::Duration;

use bidloop::engine::block_on;
use bidloop::rpc::wire::Body;
use bidloop::rpc::{Client, ClientConfig, Error};

use crate::fixture::{Demo, Peer, call, hasty, packet, parts, patient, success};
use crate::support::{TIMEOUT, free_port, wait_until};

bidloop::remote! {
    struct Remote(Client) {
        fn add(a: i64, b: i64) -> i64 = "demo/add";
        fn numbers(count: u32) -> Vec<u32> = "demo/numbers";
        fn nothing() -> () = "demo/nothing";
    }
}

fn mock(config: ClientConfig) -> (TcpListener, Client) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Client::connect_with(listener.local_addr().unwrap(), config).unwrap();
    (listener, client)
}

#[test]
fn many_threads_share_one_connection_and_each_gets_its_own_results() {
    let demo = Demo::start();
    let remote = &Remote(demo.client());
    std::thread::scope(|scope| {
        for thread in 0..16 {
            scope.spawn(move || {
                (0..200).for_each(|n| assert_eq!(remote.add(thread * 1000, n).wait(), Ok(thread * 1000 + n)))
            });
        }
    });
    assert_eq!(remote.0.unanswered(), 0);
}

#[test]
fn a_result_can_be_awaited_called_back_or_waited_for_with_a_timeout() {
    let demo = Demo::start();
    let (remote, (sender, results)) = (Remote(demo.client()), channel());
    assert_eq!(block_on(remote.numbers(3)), Ok(vec![0, 1, 2]));
    remote.nothing().then(move |result| sender.send(result).unwrap());
    assert_eq!(results.recv_timeout(TIMEOUT), Ok(Ok(())));
    assert_eq!(remote.0.call::<u32>("test/hold", (1,)).wait_timeout(Duration::from_millis(5)), None);
    assert!(matches!(remote.0.call::<String>("demo/add", ()).wait(), Err(Error::Undecodable(_))));
    let outlives_its_client = demo.client().call("system/sleep", (20,));
    assert_eq!(outlives_its_client.wait(), Ok(20));
}

#[test]
fn a_call_cut_off_by_a_lost_connection_is_reported_and_never_repeated() {
    let (listener, client) = mock(patient());
    let lost = client.call::<u8>("a/first", ());
    assert_eq!(Peer::accept(&listener).receive_call(), call(1, "a/first", "[]"));
    assert!(matches!(lost.wait(), Err(error @ Error::Lost(_)) if !error.did_not_run()));

    let (mut server, next) = (Peer::accept(&listener), client.call("a/second", ()));
    assert_eq!(server.receive_call(), call(2, "a/second", "[]"));
    server.send(&[success(2, "7")]);
    assert_eq!(next.wait(), Ok(7));
}

#[test]
fn a_late_or_unknown_reply_is_dropped() {
    let (listener, client) = mock(ClientConfig { timeout: Duration::from_secs(3), ..patient() });
    let (mut server, slow) = (Peer::accept(&listener), client.call::<u8>("a/slow", ()));
    server.receive_call();
    assert_eq!(slow.wait(), Err(Error::TimedOut));
    let next = client.call("a/next", ());
    server.receive_call();
    let strays = [1, 0, -2, 3, i32::MAX, i32::MIN].map(|id| success(id, "1")).concat();
    server.send(&[strays, packet(2, Body::Pong), success(2, "2")]);
    assert_eq!(next.wait(), Ok(2));
}

#[test]
fn a_silent_server_is_pinged_and_counts_as_failing_until_it_answers() {
    let (listener, client) = mock(patient());
    let mut server = Peer::accept(&listener);
    assert_eq!(parts(&server.receive().unwrap()).1, Body::Ping);
    wait_until("suspicion", || client.is_failing());
    server.send(&[packet(0, Body::Pong)]);
    wait_until("trust", || !client.is_failing());
}

#[test]
fn a_server_that_sends_nonsense_or_too_much_fails_the_call_at_once() {
    let too_long = b"\x06\0\0\0\x01\x01\x01\0\x04\0\0\x01";
    for (bytes, cause) in
        [(&b"HTTP/1.1 400"[..], "not version"), (too_long, "64 MiB"), (b"\x05\0\0\0\0\x04\x14", "version 5")]
    {
        let (listener, client) = mock(patient());
        let (mut server, pending) = (Peer::accept(&listener), client.call::<u8>("a/b", ()));
        server.receive_call();
        server.send(&[bytes.to_vec()]);
        assert!(pending.wait().unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn calls_fail_unsent_while_the_server_is_away_and_work_when_it_is_back() {
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let remote = Remote(Client::connect_with(address, patient()).unwrap());
    for _ in 0..2 {
        wait_until("the absence to be noticed", || remote.0.is_failing());
        assert!(matches!(remote.add(1, 2).wait(), Err(Error::NotSent(cause)) if cause.contains(&address.to_string())));
        let _demo = Demo::start_with(address, hasty());
        wait_until("a reconnection", || remote.add(1, 2).wait() == Ok(3));
    }
}

#[test]
fn the_backlog_is_bounded_in_calls_and_in_bytes() {
    let is_refused =
        |outcome| matches!(outcome, Some(Err::<(), _>(Error::NotSent(cause))) if cause.contains("backlog"));
    let (_never_reads, client) = mock(patient());
    let is_admitted = |arguments| !is_refused(client.call("a/b", arguments).wait_timeout(Duration::ZERO));
    assert_eq!((0..20_000).filter(|_| is_admitted(())).count(), 16_384);

    let (_never_reads, client) = mock(patient());
    let large = serde_json::value::RawValue::from_string(format!("[\"{}\"]", "x".repeat(8 << 20))).unwrap();
    assert!((0..20).any(|_| is_refused(client.call("a/b", &large).wait_timeout(Duration::ZERO))));
}

#[test]
fn a_call_that_cannot_be_written_is_refused_before_it_is_sent() {
    let (_listener, client) = mock(patient());
    let cause = |outcome: Result<(), Error>| outcome.unwrap_err().to_string();
    assert!(cause(client.call("a/b", 5).wait()).contains("`(x,)`"));
    assert!(cause(client.call(&"a".repeat(70_000), ()).wait()).contains("65,535"));
    assert!(cause(client.call("a/b", ["x".repeat(16 << 20)]).wait()).contains("16 MiB"));
    assert!(Client::connect("not an address").is_err());
}

#[test]
fn a_connection_that_stays_silent_is_replaced() {
    let (listener, _client) = mock(ClientConfig { timeout: Duration::ZERO, ..patient() });
    let mut silent = Peer::accept(&listener);
    while let Some(ping) = silent.receive() {
        assert_eq!(parts(&ping).1, Body::Ping);
    }
    assert_eq!(parts(&Peer::accept(&listener).receive().unwrap()).1, Body::Ping);
}

#[test]
fn no_wake_up_is_lost_among_hundreds_of_blocked_callers() {
    let demo = Demo::start();
    let client = &demo.client();
    std::thread::scope(|scope| {
        for caller in 0..600 {
            let add = move |call| assert_eq!(client.call("demo/add", (caller, call)).wait(), Ok(caller + call));
            scope.spawn(move || (0..10).for_each(add));
        }
    });
}
