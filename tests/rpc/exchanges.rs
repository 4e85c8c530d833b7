//! Bytes captured from slacker's own clients and servers, played against ours.

use std::collections::BTreeSet;
use std::net::TcpListener;

use bidloop::rpc::wire::{self, Body, code};
use bidloop::rpc::{Client, ClientConfig, Error, Format};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::fixture::{Demo, Peer, packet, parts, patient};
use crate::support::{self, http};

struct Exchange {
    name: String,
    request: Vec<u8>,
    response: Vec<u8>,
}

/// Those that are not marked as defects. `None` without the samples.
fn sound_exchanges(transport: &str) -> Option<Vec<Exchange>> {
    let all: Value = serde_json::from_slice(&std::fs::read(support::shared("rpc/exchanges.json")?).unwrap()).unwrap();
    let bytes = |hex: &Value| {
        let hex = hex.as_str().unwrap();
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
    };
    let sound = all["exchanges"].as_array().unwrap().iter();
    let sound = sound.filter(|one| one["transport"] == transport && one["reference_defect"] == false);
    let exchanges = Vec::from_iter(sound.map(|one| Exchange {
        name: one["name"].as_str().unwrap().into(),
        request: bytes(&one["request_hex"]),
        response: bytes(&one["response_hex"]),
    }));
    assert!(exchanges.len() > 5);
    Some(exchanges)
}

fn packets(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let next = || wire::decode(bytes).unwrap().map(|(_, _, length)| bytes.split_off(..length).unwrap().to_vec());
    let packets = std::iter::from_fn(next).collect();
    assert!(bytes.is_empty());
    packets
}

#[test]
fn every_captured_packet_is_decoded_and_encoded_to_the_same_bytes() {
    for Exchange { name, request, response } in sound_exchanges("tcp").into_iter().flatten() {
        for captured in packets(&[request, response].concat()) {
            let ((header, body), mut again) = (parts(&captured), Vec::new());
            wire::encode(header, body, &mut again);
            assert_eq!(again, captured, "{name}");
        }
    }
}

/// A reply without what a server may word or order as it likes.
fn gist(reply: &[u8]) -> String {
    match parts(reply) {
        (header, Body::Response { content_type, code: code::EXCEPTION, result, extensions }) => {
            assert!(!Format::Edn.decode::<String>(result).unwrap().is_empty());
            format!("{header:?} exception {content_type} {extensions:?}")
        }
        (header, Body::Response { code: code::NOT_FOUND, .. }) => {
            format!("{:?}", (header, Body::Error(code::NOT_FOUND)))
        }
        (header, Body::InspectAck(names @ [b'(', ..])) => {
            format!("{header:?} {:?}", Format::Edn.decode::<BTreeSet<String>>(names).unwrap())
        }
        (header, Body::InspectAck(status)) if status.starts_with(b"{:connected") => {
            let keys = |map: &Value| Vec::from_iter(map.as_object().unwrap().keys().cloned());
            let status: Value = Format::Edn.decode(status).unwrap();
            format!("{header:?} {:?} {:?}", keys(&status), keys(&status["connected-clients"][0]))
        }
        exact => format!("{exact:?}"),
    }
}

#[test]
fn the_server_answers_each_captured_request_as_slacker_did() {
    /// Other content types, or a server that was set up specially. Other tests cover what we do instead.
    const ELSEWHERE: [&str; 5] = ["nippy", "deflate", "deadline", "pool_full", "v5_only"];
    let demo = Demo::start();
    // Long waits are endless, and short ones nothing, so that no outcome depends on the machine's speed.
    demo.functions.add("demo/sleep", "", async |ms: u64| if ms < 5000 { ms } else { std::future::pending().await });
    let mut greeted = Peer::connect(demo.parallel);
    greeted.send(&[packet(0, Body::ClientHello { library: b"", name: b"" })]);
    greeted.receive().unwrap();
    for Exchange { name, request, response } in sound_exchanges("tcp").into_iter().flatten() {
        if ELSEWHERE.iter().any(|word| name.contains(word)) {
            continue;
        }
        let (mut peer, expected) = (Peer::connect(demo.parallel), packets(&response));
        peer.send(&[request]);
        let found = BTreeSet::from_iter(expected.iter().map(|_| gist(&peer.receive().unwrap())));
        assert_eq!(found, expected.iter().map(|reply| gist(reply)).collect(), "{name}");
        peer.ping();
    }
}

#[test]
fn the_client_writes_each_captured_call_and_understands_its_reply() {
    /// Their arguments have a spelling that serde types cannot ask for.
    const SPELT_OTHERWISE: [&str; 9] =
        ["clj_map", "namespaced", "as_list", "args_nil", "empty_args", "extensions", "deadline", "rich", "malformed"];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for Exchange { name, request, response } in sound_exchanges("tcp").into_iter().flatten() {
        for request in packets(&request) {
            let (header, Body::Request { content_type: kind @ (1 | 2), name: function, arguments, .. }) =
                parts(&request)
            else {
                continue;
            };
            let Some(mut reply) = packets(&response).into_iter().find(|reply| parts(reply).0.id == header.id) else {
                continue;
            };
            let format = if kind == 1 { Format::Json } else { Format::Edn };
            let config = ClientConfig { format, version_5: header.version == 5, ..patient() };
            let client = Client::connect_with(listener.local_addr().unwrap(), config).unwrap();
            let is_comparable = !SPELT_OTHERWISE.iter().any(|word| name.contains(word));
            let arguments = is_comparable.then(|| format.decode::<Box<RawValue>>(arguments).unwrap());
            let pending = client.call::<Value>(str::from_utf8(function).unwrap(), arguments);

            let mut server = Peer::accept(&listener);
            let sent = server.receive_call();
            assert!(!is_comparable || (sent[0], &sent[5..]) == (request[0], &request[5..]), "{name}");
            reply[1..5].copy_from_slice(&sent[1..5]);
            server.send(&[reply.clone()]);
            let expected = match parts(&reply).1 {
                Body::Response { code: 0, result, .. } => format.decode(result).map_err(Error::Undecodable),
                Body::Response { code: 12, result, .. } => {
                    Err(Error::Exception(serde_json::from_slice(result).unwrap()))
                }
                Body::Response { code: 11, .. } | Body::Error(11) => Err(Error::NoSuchFunction),
                Body::Error(13) => Err(Error::Busy),
                _ => Err(Error::Code(14)),
            };
            assert!(name.contains("rich") || !matches!(expected, Err(Error::Undecodable(_))), "{name}");
            assert_eq!(pending.wait(), expected, "{name}");
        }
    }
}

#[test]
fn http_answers_each_captured_request_as_slacker_did() {
    let demo = Demo::start();
    for Exchange { name, request, response } in sound_exchanges("http").into_iter().flatten() {
        let mut client = http::Client::connect(demo.http).unwrap();
        client.send(request).unwrap();
        let (reply, captured) = (client.read_reply().unwrap(), String::from_utf8(response).unwrap());
        assert!(captured.starts_with(&format!("HTTP/1.1 {} ", reply.status)), "{name}");
        assert!(captured.contains(&format!("content-type: {}\r\n", reply.header("content-type").unwrap())), "{name}");
        let is_own_wording = name == "http_malformed_body" && reply.json().is_string();
        assert!(is_own_wording || captured.ends_with(&format!("\r\n\r\n{}", reply.text())), "{name}");
    }
}
