//! Order, interrupts, limits and refusals on the RPC port.

use bidloop::engine::{Config, Server};
use bidloop::rpc::wire::{Body, code};
use bidloop::rpc::{Client, Error, Format, Functions, Service};
use serde_json::Value;

use crate::fixture::{Demo, Peer, call, hasty, packet, parts, success};
use crate::support::{example, wait_until};

const HOLDERS: [&str; 2] = ["test/hold", "test/block"];

fn three(function: &str) -> [Vec<u8>; 3] {
    [1, 2, 3].map(|id| call(id, function, &format!("[{id}]")))
}

fn exception(reply: Option<Vec<u8>>) -> String {
    match parts(&reply.unwrap()).1 {
        Body::Response { code: code::EXCEPTION, result, .. } => serde_json::from_slice(result).unwrap(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn calls_on_one_connection_overlap_and_answer_as_they_finish() {
    for function in HOLDERS {
        let demo = Demo::start();
        let mut peer = Peer::connect(demo.parallel);
        peer.send(&three(function));
        demo.gate.wait_for(3);
        for id in [3, 1, 2] {
            demo.gate.release(id);
            assert_eq!(peer.receive(), Some(success(id as i32, &id.to_string())));
        }
    }
}

#[test]
fn serial_calls_take_turns_while_pings_and_other_connections_go_on() {
    for function in HOLDERS {
        let demo = Demo::start();
        let (mut peer, mut other) = (Peer::connect(demo.serial), Peer::connect(demo.serial));
        peer.send(&three(function));
        for id in 1..=3 {
            demo.gate.wait_for(id as usize);
            peer.ping();
            other.send(&[call(9, "demo/add", "[1,2]")]);
            assert_eq!(other.receive(), Some(success(9, "3")));
            assert_eq!(demo.gate.started(), Vec::from_iter(1..=id));
            demo.gate.release(id);
            assert_eq!(peer.receive(), Some(success(id as i32, &id.to_string())));
        }
    }
}

#[test]
fn an_interrupt_stops_a_call_without_a_reply_and_frees_its_turn() {
    let demo = Demo::start();
    let (mut peer, mut stranger) = (Peer::connect(demo.serial), Peer::connect(demo.serial));
    peer.send(&three("test/hold"));
    demo.gate.wait_for(1);
    stranger.send(&[packet(0, Body::Interrupt(2))]);
    stranger.ping();
    // Call 3 is not running yet, and so is not affected.
    peer.send(&[packet(0, Body::Interrupt(3)), packet(0, Body::Interrupt(99)), packet(0, Body::Interrupt(1))]);
    for id in [2, 3] {
        demo.gate.wait_for(id as usize);
        demo.gate.release(id);
        assert_eq!(peer.receive(), Some(success(id as i32, &id.to_string())));
    }
    peer.ping();
}

#[test]
fn an_interrupted_blocking_call_keeps_its_turn_to_the_end_and_gets_no_reply() {
    let demo = Demo::start();
    let mut peer = Peer::connect(demo.serial);
    peer.send(&three("test/block")[..2]);
    demo.gate.wait_for(1);
    peer.send(&[packet(0, Body::Interrupt(1))]);
    peer.ping();
    assert_eq!(demo.gate.started(), [1]);
    [1, 2].into_iter().for_each(|tag| demo.gate.release(tag));
    assert_eq!(peer.receive(), Some(success(2, "2")));
    peer.ping();
}

#[test]
fn a_full_queue_refuses_a_call_unrun_and_keeps_the_serial_order() {
    let demo = Demo::start_with("127.0.0.1:0".parse().unwrap(), Config { workers: 1, queue: 2, ..hasty() });
    let mut peer = Peer::connect(demo.serial);
    peer.send(&three("test/hold"));
    assert_eq!(peer.receive(), Some(packet(3, Body::Error(code::BUSY))));
    demo.gate.wait_for(1);
    peer.ping();
    assert_eq!(demo.gate.started(), [1]);
    demo.gate.release(1);
    assert_eq!(peer.receive(), Some(success(1, "1")));
    demo.gate.wait_for(2);
    assert_eq!(demo.gate.started(), [1, 2]);
}

#[test]
fn a_draining_server_still_takes_calls_and_a_stopping_one_says_that_they_did_not_run() {
    let mut demo = Demo::start_with("127.0.0.1:0".parse().unwrap(), Config::default());
    let client = demo.client();
    let held = client.call::<u32>("test/hold", (1,));
    demo.gate.wait_for(1);
    let running = demo.running.take().unwrap();
    running.drain();
    (0..100).for_each(|_| assert_eq!(client.call("demo/add", (1, 2)).wait(), Ok(3)));
    let stopping = std::thread::spawn(move || running.shutdown());
    wait_until("a refusal", || client.call::<i64>("demo/add", ()).wait() == Err(Error::Busy));
    assert_eq!(client.call::<u32>("test/hold", (2,)).wait(), Err(Error::Busy));
    demo.gate.release(1);
    assert_eq!((held.wait(), demo.gate.started()), (Ok(1), vec![1]));
    drop(client);
    stopping.join().unwrap();
}

#[test]
fn serial_replies_leave_in_the_order_of_their_calls() {
    let demo = Demo::start_with("127.0.0.1:0".parse().unwrap(), Config { threads: 8, ..hasty() });
    let mut peer = Peer::connect(demo.serial);
    for _ in 0..100 {
        peer.send(&Vec::from_iter((0..500).map(|id| call(id, "demo/add", "[]"))));
        (0..500).for_each(|id| assert_eq!(peer.receive(), Some(success(id, "0"))));
    }
}

#[test]
fn a_connection_runs_at_most_1024_calls_and_the_rest_wait() {
    let demo = Demo::start_with("127.0.0.1:0".parse().unwrap(), Config { workers: 1, ..hasty() });
    let client = demo.client();
    let calls = Vec::from_iter((0..1100).map(|_| client.call::<u32>("test/hold", (1,))));
    demo.gate.wait_for(1024);
    assert_eq!(demo.client().call("demo/add", (1, 2)).wait(), Ok(3));
    assert_eq!(demo.gate.started().len(), 1024);
    demo.gate.release(1);
    assert!(calls.into_iter().all(|call| call.wait() == Ok(1)));
}

#[test]
fn a_call_that_cannot_be_served_fails_alone() {
    let demo = Demo::start();
    let mut peer = Peer::connect(demo.parallel);
    for content_type in [3, 11, 99] {
        peer.send(&[packet(1, Body::Request { content_type, name: b"demo/add", arguments: b"x", extensions: &[0] })]);
        assert!(exception(peer.receive()).contains(&format!("content type {content_type} is not served")));
    }
    peer.send(&[call(2, "demo/opaque", "[]")]);
    assert!(exception(peer.receive()).contains("cannot be encoded"));
    peer.send(&[b"\x05\0\0\0\x01\0\x01\0\x03a/b\0\0\0\0".to_vec()]);
    assert_eq!(peer.receive().unwrap(), b"\x05\0\0\0\x01\x04\x0b");
    peer.send(&[packet(3, Body::Inspect { command: 9, argument: b"nil" })]);
    assert_eq!(peer.receive(), Some(packet(3, Body::Error(code::EXCEPTION))));
    peer.ping();
}

#[test]
fn bytes_that_cannot_be_framed_get_a_reason_and_a_close() {
    let demo = Demo::start();
    let last_words = |bytes: &[u8]| {
        let mut peer = Peer::connect(demo.parallel);
        peer.send(&[bytes.to_vec()]);
        let words = peer.receive();
        assert_eq!(peer.receive(), None);
        words
    };
    assert_eq!(last_words(b"GET / HTTP/1.1\r\n\r\n").unwrap(), b"\x05\0\0\0\0\x04\x14");
    assert_eq!(last_words(b"\x06\0\0\0\x01\x63"), Some(packet(1, Body::Error(code::BAD_TYPE))));
    assert!(exception(last_words(b"\x06\0\0\0\x01\0\x01\0\x03a/b\x01\0\0\x01")).contains("longer than 16 MiB"));
    assert!(exception(last_words(b"\x06\0\0\0\x01\0\x01\0\x03a/b\0\0\0\0\x80")).contains("127 extensions"));
}

#[test]
fn a_result_past_the_limit_is_an_exception() {
    let demo = Demo::start();
    let huge = || serde_json::value::RawValue::from_string(format!("\"{}\"", "x".repeat(64 << 20)));
    demo.functions.add_blocking("test/huge", "", huge);
    assert!(demo.client().call::<()>("test/huge", ()).wait().unwrap_err().to_string().contains("longer than 64 MiB"));
}

#[test]
fn a_client_is_listed_from_its_hello_until_it_leaves() {
    let demo = Demo::start();
    let mut asker = Peer::connect(demo.parallel);
    let mut clients = || {
        asker.send(&[packet(1, Body::Inspect { command: 2, argument: b"nil" })]);
        let reply = asker.receive().unwrap();
        let Body::InspectAck(status) = parts(&reply).1 else { panic!("{reply:?}") };
        Format::Edn.decode::<Value>(status).unwrap()["connected-clients"].take()
    };
    let name = "a \"quoted\" name";
    let config = bidloop::rpc::ClientConfig { name: Some(name.into()), ..Default::default() };
    let client = Client::connect_with(demo.parallel, config).unwrap();
    wait_until("the hello", || clients()[0]["name"] == name);
    drop(client);
    wait_until("the client to leave", || clients() == Value::Array(Vec::new()));
}

#[test]
fn only_allowed_networks_get_in() {
    let mut server = Server::default();
    let [open, shut] = ["127.0.0.0/8", "10.0.0.0/8"].map(|network| {
        server.listen("127.0.0.1:0", Service::new(Functions::default()).allow(vec![network.parse().unwrap()])).unwrap()
    });
    let _running = server.start().unwrap();
    Peer::connect(open).ping();
    assert_eq!(Peer::connect(shut).receive(), None);
}

#[test]
fn the_example_shows_that_serial_calls_add_up() {
    let output = String::from_utf8(example("rpc").output().unwrap().stdout).unwrap();
    let times = Vec::from_iter(output.lines().map(|line| line.split(' ').nth(2).unwrap().parse::<u64>().unwrap()));
    assert!(matches!(times[..], [(500..), (500..), (1500..), (1500..)]), "{output}");
}

#[test]
fn the_bytes_in_the_manual_are_a_true_exchange() {
    let manual = include_str!("../../docs/reference/functions.md");
    let listing = manual.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    let mut packets = Vec::new();
    for packet in listing.split("\n\n") {
        let digits = packet.lines().flat_map(|line| line.split("  ").next().unwrap().split(' '));
        packets.push(Vec::from_iter(digits.map(|byte| u8::from_str_radix(byte, 16).unwrap())));
    }
    let demo = Demo::start();
    let mut peer = Peer::connect(demo.parallel);
    peer.send(&packets[..1]);
    assert_eq!(peer.receive().as_ref(), Some(&packets[1]));
}
