//! The packet codec and EDN, without sockets.

use std::time::Instant;

use bidloop::engine::{Protocol, Step, Wire, block_on};
use bidloop::rpc::wire::{self, Body, Header};
use bidloop::rpc::{Format, Functions, Network, Service};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::fixture::{call, packet, parts, success};
use crate::support::mutations;

const EDN: [&str; 4] = [
    r#"[{:a 1, :b :kw, "s" [1.5 nil true], 7 "é\n\u0001\"\\"}]"#,
    r#"[[#{1} (1 2) sym \a \newline \u00e9 \é 1/3 1N 1.5M 1.0E21 -0.5 #inst "2012-04-01T00:00:00.000-00:00"]]"#,
    "(#:u{:a 1, :_/b 2, :v/c #_ #_ 8 9 3}) ; comment",
    "[(##Inf ##NaN {[1] #tag {}})]",
];

#[test]
fn any_packet_round_trips_and_is_unfinished_when_cut_at_any_byte() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2000 {
        let [a, b] = [(); 2].map(|()| Vec::from_iter((0..random.usize(..40)).map(|_| random.u8(..))));
        let (header, byte) = (Header { version: random.u8(5..=6), id: random.i32(..) }, random.u8(..));
        let count = random.u8(..3);
        let extensions = [vec![count], [&[byte, 7, 0, a.len() as u8], &a[..]].concat().repeat(count.into())].concat();
        let extensions = if header.version == 5 { &[][..] } else { &extensions };
        let bodies = [
            Body::Request { content_type: byte, name: &a, arguments: &b, extensions },
            Body::Response { content_type: 1, code: byte, result: &b, extensions },
            Body::Ping,
            Body::Pong,
            Body::Error(byte),
            Body::AuthRequest(&a),
            Body::AuthAck(byte),
            Body::Inspect { command: byte, argument: &a },
            Body::InspectAck(&a),
            Body::Interrupt(random.i32(..)),
            Body::ClientHello { library: &a, name: &b },
            Body::ServerHello(&a),
        ];
        let (body, mut bytes) = (random.choice(bodies).unwrap(), Vec::new());
        wire::encode(header, body, &mut bytes);
        assert!((0..bytes.len()).all(|cut| wire::decode(&bytes[..cut]) == Ok(None)));
        assert_eq!(wire::decode(&[&bytes[..], &b].concat()), Ok(Some((header, body, bytes.len()))));
    }
}

fn any_text(random: &mut Rng) -> String {
    let pieces = [
        "a",
        "nil",
        "x-y",
        "/",
        ":",
        "\"",
        "\\",
        "\n",
        "\u{1}",
        "é",
        "😀",
        " ",
        ",",
        "[",
        "7",
        "u0001",
        "plain_enough",
    ];
    (0..random.usize(..5)).map(|_| random.choice(pieces).unwrap()).collect()
}

fn any_value(random: &mut Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 6 } else { 9 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i64(..).into(),
        3 => random.u64(..).into(),
        4 => f64::from_bits(random.u64(..)).into(),
        5 => any_text(random).into(),
        6 => (0..random.usize(..4)).map(|_| any_value(random, depth - 1)).collect(),
        _ => (0..random.usize(..4)).map(|_| (any_text(random), any_value(random, depth - 1))).collect(),
    }
}

#[test]
fn any_value_round_trips_in_both_formats_and_is_refused_when_cut_at_any_byte() {
    let mut random = Rng::with_seed(2);
    for _ in 0..500 {
        let value = json!([any_value(&mut random, 3)]);
        for format in [Format::Json, Format::Edn] {
            let bytes = format.encode(&value).unwrap();
            assert_eq!(format.decode::<Value>(&bytes).as_ref(), Ok(&value));
            assert!((1..bytes.len()).all(|cut| format.decode::<Value>(&bytes[..cut]).is_err()), "{value}");
        }
    }
}

#[test]
fn edn_is_read_and_written_as_clojure_does() {
    let read = |text: &str| Format::Edn.decode::<Value>(text.as_bytes());
    assert_eq!(read(EDN[0]), Ok(json!([{"a": 1, "b": "kw", "s": [1.5, null, true], "7": "é\n\u{1}\"\\"}])));
    let instant = "2012-04-01T00:00:00.000-00:00";
    assert_eq!(
        read(EDN[1]),
        Ok(json!([[[1], [1, 2], "sym", "a", "\n", "é", "é", 1.0 / 3.0, 1, 1.5, 1e21, -0.5, instant]]))
    );
    assert_eq!(read(EDN[2]), Ok(json!([{"u/a": 1, "b": 2, "v/c": 3}])));
    for faulty in [
        "{:a}",
        "[1)",
        "1 2",
        "1/0",
        "007",
        "1x",
        r#""\q""#,
        r"\nope",
        "##NaN",
        "{[1] 2}",
        "#=(+ 1 2)",
        "#:1{a 1}",
        ":",
    ] {
        assert!(read(faulty).unwrap_err().contains("at byte"), "{faulty}");
    }
    let written = Format::Edn.encode(&json!({"a": [1, null, "b"], "two words": {}, "u/v": true})).unwrap();
    assert_eq!(str::from_utf8(&written), Ok(r#"{:a (1 nil "b"), "two words" {}, :u/v true}"#));
}

#[test]
fn nesting_and_expansion_past_the_limits_are_refused() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for format in [Format::Json, Format::Edn] {
        assert!(format.decode::<Value>(nested(100).as_bytes()).is_ok());
        assert!(format.decode::<Value>(nested(101).as_bytes()).unwrap_err().contains("more than 100 deep"));
        assert!(format.decode::<String>(format!("\"{}\"", "[".repeat(500)).as_bytes()).is_ok());
    }
    for chain in ["#_", "#a ", "{:a "] {
        assert!(Format::Edn.decode::<Value>(chain.repeat(100_000).as_bytes()).unwrap_err().contains("deep"));
    }
    let bomb = format!("#:{}{{{}}}", "n".repeat(100_000), ":a 1 ".repeat(100_000));
    assert!(Format::Edn.decode::<Value>(bomb.as_bytes()).unwrap_err().contains("expand"));
}

#[test]
fn hostile_edn_is_refused_or_becomes_json_that_round_trips() {
    for bytes in mutations(&EDN) {
        if let Ok(value) = Format::Edn.decode::<Value>(&bytes) {
            assert_eq!(Format::Edn.decode(&Format::Edn.encode(&value).unwrap()), Ok(value));
        }
    }
}

/// What a server writes when `bytes` arrive `piece` at a time, with each call answered as soon as it is whole.
fn replies(service: &Service, bytes: &[u8], piece: usize) -> Vec<u8> {
    let (mut session, mut output) = (service.open(([127, 0, 0, 1], 1).into()).unwrap(), Vec::new());
    let (mut taken, mut arrived) = (0, 0);
    loop {
        let mut wire = Wire {
            input: &bytes[taken..arrived],
            output: &mut output,
            now: Instant::now(),
            draining: false,
            stopping: false,
        };
        let step = service.decode(&mut session, &mut wire);
        taken = arrived - wire.input.len();
        match step {
            Step::Request(frame) => output.extend(block_on(service.respond(frame.request))),
            Step::Incomplete if arrived < bytes.len() => arrived = bytes.len().min(arrived + piece),
            Step::Incomplete | Step::Close => return output,
            Step::Advanced | Step::Handled => {}
        }
    }
}

fn echo_service() -> Service {
    let functions = Functions::default();
    functions.add_echo("a/echo");
    Service::new(functions)
}

#[test]
fn hostile_packets_get_the_same_well_formed_replies_however_they_are_cut() {
    let samples = [
        [call(1, "a/echo", "[[1,\"x\"]]"), packet(0, Body::Interrupt(1)), call(2, "a/none", "")].concat(),
        [packet(0, Body::ClientHello { library: b"1", name: b"n" }), success(3, "1"), packet(4, Body::Ping)].concat(),
        packet(5, Body::Inspect { command: 1, argument: b"\"a/echo\"" }),
        packet(
            6,
            Body::Request { content_type: 2, name: b"a/echo", arguments: b"[:a]", extensions: b"\x01\0\x07\0\x011" },
        ),
    ];
    let service = echo_service();
    for (round, bytes) in mutations(&samples).enumerate() {
        let whole = replies(&service, &bytes, bytes.len());
        let mut rest = &whole[..];
        while !rest.is_empty() {
            rest = &rest[wire::decode(rest).unwrap().unwrap().2..];
        }
        // The list of clients tells the time.
        let is_timeless = !String::from_utf8_lossy(&whole).contains("#inst");
        assert!(!is_timeless || whole == replies(&service, &bytes, 1 + round % 7), "round {round}");
    }
}

#[test]
fn hostile_edn_is_refused_or_echoed_in_a_form_that_echoes_unchanged() {
    let service = echo_service();
    let echo = |arguments: &[u8]| {
        let request = packet(1, Body::Request { content_type: 2, name: b"a/echo", arguments, extensions: &[0] });
        let reply = replies(&service, &request, request.len());
        let Body::Response { code, result, .. } = parts(&reply).1 else { panic!("{reply:?}") };
        assert!(!result.starts_with(b"\"the function panicked"), "{arguments:?}");
        (code == 0).then(|| result.to_vec())
    };
    assert!(EDN.iter().all(|sample| echo(sample.as_bytes()).is_some()));
    for once in mutations(&EDN).filter_map(|bytes| echo(&bytes)) {
        let twice = echo(&[b"[", &once[..], b"]"].concat());
        assert!(twice.as_ref() == Some(&once), "{}", String::from_utf8_lossy(&once));
    }
}

#[test]
fn a_network_holds_exactly_its_addresses_and_hostile_ones_are_refused() {
    let holds = |network: &str, ip: &str| network.parse::<Network>().unwrap().contains(ip.parse().unwrap());
    assert!(holds("10.0.0.0/8", "10.255.0.1") && !holds("10.0.0.0/8", "11.0.0.0"));
    assert!(holds("10.0.0.0/8", "::ffff:10.0.0.1") && holds("0.0.0.0/0", "1.2.3.4") && !holds("0.0.0.0/0", "::1"));
    assert!(holds("::/0", "fd00::1") && holds("fd00::1", "fd00::1") && !holds("fd00::1", "fd00::"));
    assert!(["10.0.0.0/33", "10.0.0/8", "10.0.0.0/", "::/129", ""].iter().all(|text| text.parse::<Network>().is_err()));
    for text in mutations(&["10.1.0.0/16", "fd00::1/64"]).filter_map(|bytes| String::from_utf8(bytes).ok()) {
        let base = || text.split('/').next().unwrap().parse().unwrap();
        assert!(text.parse().ok().is_none_or(|network: Network| network.contains(base())), "{text}");
    }
}
