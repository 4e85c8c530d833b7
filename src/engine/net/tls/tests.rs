//! The TLS stream by itself: both of its sides, over a pair of non-blocking sockets.

#[allow(dead_code, reason = "these tests use a part")]
#[path = "../../../../tests/support/tls.rs"]
mod certificates;

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use super::{Client, Identity, Server, Stream, Trust, is_tls_failure};
use certificates::{Authority, Certificate};

struct Pair {
    client: Stream<UnixStream>,
    server: Stream<UnixStream>,
}

fn server_with(certificate: &Certificate) -> Server {
    Server::new(Identity::load(&certificate.file, &certificate.key).unwrap()).unwrap()
}

fn connect(trust: Trust, server: &Server) -> io::Result<Pair> {
    let (near, far) = UnixStream::pair()?;
    near.set_nonblocking(true)?;
    far.set_nonblocking(true)?;
    let mut pair = Pair { client: Client::new(trust, None)?.connect("localhost", near)?, server: server.accept(far)? };
    while pair.client.is_handshaking() || pair.server.is_handshaking() {
        unless_blocked(pair.client.handshake())?;
        unless_blocked(pair.server.read(&mut [0]))?;
    }
    Ok(pair)
}

fn unless_blocked<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(T::default()),
        other => other,
    }
}

fn refusal(trust: Trust, certificate: &Certificate) -> String {
    let error = connect(trust, &server_with(certificate)).err().expect("the certificate is refused");
    assert!(is_tls_failure(&error), "{error}");
    error.to_string()
}

#[test]
fn a_short_read_leaves_nothing_behind_and_a_full_socket_loses_nothing() {
    let authority = Authority::create();
    let mut pair = connect(Trust::File(&authority.file), &server_with(&authority.good())).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let message = Vec::from_iter((0..2 << 20).map(|_| random.u8(..)));
    let mut sent = 0;
    let mut received = Vec::new();
    let mut refused_writes = 0;
    while received.len() < message.len() {
        for _ in 0..random.usize(1..30) {
            let end = message.len().min(sent + random.usize(1..100_000));
            match pair.client.write(&message[sent..end]) {
                Ok(count) => sent += count,
                Err(_) => refused_writes += 1,
            }
        }
        loop {
            let mut buffer = vec![0; random.usize(1..40_000)];
            let count = unless_blocked(pair.server.read(&mut buffer)).unwrap();
            received.extend_from_slice(&buffer[..count]);
            if count < buffer.len() {
                break;
            }
        }
        assert_eq!(pair.server.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        unless_blocked(pair.client.flush()).unwrap();
    }
    assert!(refused_writes > 0, "the socket must fill for this to prove anything");
    assert!(received == message);
}

#[test]
fn the_last_bytes_come_before_the_end_with_or_without_a_farewell() {
    let authority = Authority::create();
    for says_farewell in [true, false] {
        let Pair { mut client, mut server } = connect(Trust::Anyone, &server_with(&authority.good())).unwrap();
        server.write_all(b"last").unwrap();
        if says_farewell {
            server.close().unwrap();
        }
        drop(server);
        let mut received = Vec::new();
        client.read_to_end(&mut received).unwrap();
        assert_eq!(received, b"last");
    }
}

#[test]
fn each_bad_certificate_is_refused_with_its_cause() {
    let authority = Authority::create();
    let trust = Trust::System(Some(&authority.file));
    let wrong_name = refusal(trust, &authority.wrong_name());
    assert!(wrong_name.contains("not for the name localhost") && wrong_name.contains("elsewhere.example"));
    assert!(refusal(trust, &authority.expired()).contains("expired at 2020-01-01"));
    assert!(refusal(Trust::System(None), &authority.good()).contains("unknown authority"));
    assert!(refusal(trust, &authority.self_signed(2200)).contains("unknown authority"));
}

#[test]
fn the_weaker_kinds_of_trust_skip_only_what_they_say() {
    let authority = Authority::create();
    let stranger = Authority::create();
    let any_name = Trust::FileAnyName(&authority.file);
    assert!(connect(any_name, &server_with(&authority.wrong_name())).is_ok());
    assert!(refusal(any_name, &authority.expired()).contains("expired"));
    assert!(refusal(any_name, &stranger.good()).contains("unknown authority"));
    assert!(connect(Trust::Anyone, &server_with(&stranger.expired())).is_ok());
}

#[test]
fn a_listed_certificate_that_is_its_own_authority_is_trusted_until_it_expires() {
    let authority = Authority::create();
    let current = authority.self_signed(2200);
    assert!(connect(Trust::File(&current.file), &server_with(&current)).is_ok());
    let expired = authority.self_signed(2020);
    assert!(refusal(Trust::File(&expired.file), &expired).contains("expired"));
}

#[test]
fn a_replaced_certificate_is_shown_to_the_next_client() {
    let authority = Authority::create();
    let server = server_with(&authority.expired());
    assert!(connect(Trust::File(&authority.file), &server).is_err());
    let renewed = authority.good();
    server.replace_identity(Identity::load(&renewed.file, &renewed.key).unwrap());
    assert!(connect(Trust::File(&authority.file), &server).is_ok());
}

#[test]
fn files_load_as_editors_save_them_and_wrong_ones_are_named() {
    let authority = Authority::create();
    let good = authority.good();
    let both = fs::read_to_string(&good.file).unwrap() + &fs::read_to_string(&good.key).unwrap();
    let edited = good.file.with_extension("edited");
    fs::write(&edited, format!("\u{feff}{}", both.replace('\n', "\r\n"))).unwrap();
    assert!(Identity::load(&edited, &edited).is_ok());

    let fault = |certificate, key| Identity::load(certificate, key).unwrap_err().to_string();
    let other = authority.good();
    let missing = good.file.with_extension("missing");
    assert!(fault(&good.key, &good.file).contains(".key has no certificate"));
    assert!(fault(&good.file, &good.file).contains(".pem has no whole private key"));
    assert!(fault(&good.file, &other.key).contains("is not the key of the first certificate"));
    assert!(fault(&missing, &good.key).contains(".missing: No such file"));
    fs::write(&edited, &both[..200]).unwrap();
    assert!(fault(&edited, &good.key).contains("cut short"));
}
