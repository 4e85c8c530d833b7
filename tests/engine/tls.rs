//! Listening with TLS, against curl and rustls's own client.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use bidloop::engine::{Certificate, Rules, Server};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, HandshakeKind, RootCertStore, StreamOwned};

use crate::fixture::{config, get, router};
use crate::support::TIMEOUT;
use crate::support::tls::{self, Authority};

type Client = StreamOwned<ClientConnection, TcpStream>;

struct Secure {
    address: SocketAddr,
    authority: Authority,
    files: tls::Certificate,
    certificate: Certificate,
    clients: Arc<ClientConfig>,
}

impl Secure {
    fn start(rules: Rules) -> Self {
        let authority = Authority::create();
        let files = authority.good();
        let certificate = Certificate::load(&files.file, &files.key).unwrap();
        let mut server = Server::new(config());
        let routes = router(&Arc::default()).timeouts(rules);
        let address = server.listen_tls("127.0.0.1:0", &certificate, routes).unwrap();
        server.start().unwrap();
        let clients = trusting(&authority);
        Self { address, authority, files, certificate, clients }
    }

    fn connect(&self) -> Client {
        let socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        StreamOwned::new(ClientConnection::new(self.clients.clone(), "localhost".try_into().unwrap()).unwrap(), socket)
    }
}

/// Clients that share this configuration share their sessions.
#[allow(deprecated, reason = "ring is the provider that the crate builds with")]
fn trusting(authority: &Authority) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&authority.file).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Arc::new(builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth())
}

fn say_hello(client: &mut Client) {
    client.write_all(get("/hello").as_bytes()).unwrap();
    let mut reply = Vec::new();
    while !reply.ends_with(b"\r\n\r\nhello") {
        let mut byte = [0];
        client.read_exact(&mut byte).unwrap();
        reply.extend(byte);
    }
}

#[test]
fn curl_sends_and_gets_a_large_body_over_both_versions() {
    let server = Secure::start(Rules::default());
    let body = Vec::from_iter((0..1_000_000_u32).map(|index| (index % 251) as u8));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &body).unwrap();
    for version in [["--tlsv1.2", "--tls-max", "1.2"], ["--tlsv1.3", "--tls-max", "1.3"]] {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "--cacert"]).arg(&server.authority.file).args(version);
        curl.args(["--data-binary", &format!("@{}", file.path().display())]);
        let output = curl.arg(format!("https://{}/echo", server.address)).output().unwrap();
        assert!(output.stdout == body, "{version:?}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn replies_that_overfill_the_socket_arrive_whole_and_end_with_a_clean_close() {
    let mut client = Secure::start(Rules::default()).connect();
    client.write_all((get("/large").repeat(15) + "GET /large HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let mut replies = Vec::new();
    client.read_to_end(&mut replies).expect("the server says farewell");
    let text = String::from_utf8(replies).unwrap();
    let bodies = text.split("HTTP/1.1 200").skip(1).map(|reply| reply.split_once("\r\n\r\n").unwrap().1.len());
    assert_eq!(Vec::from_iter(bodies), [1 << 20; 16]);
}

#[test]
fn a_returning_client_resumes_its_session() {
    let server = Secure::start(Rules::default());
    for kind in [HandshakeKind::Full, HandshakeKind::Resumed] {
        let mut client = server.connect();
        say_hello(&mut client);
        assert_eq!(client.conn.handshake_kind(), Some(kind));
    }
}

#[test]
fn a_renewed_certificate_is_shown_to_new_clients_and_a_broken_one_changes_nothing() {
    let mut server = Secure::start(Rules::default());
    let mut early = server.connect();
    say_hello(&mut early);

    let original = early.conn.peer_certificates().unwrap()[0].clone().into_owned();
    let renewed = server.authority.good();
    std::fs::copy(&renewed.file, &server.files.file).unwrap();
    assert!(server.certificate.reload().is_err(), "the key is still the old one");
    server.clients = trusting(&server.authority);
    let mut between = server.connect();
    say_hello(&mut between);
    assert_eq!(between.conn.peer_certificates().unwrap()[0], original);

    std::fs::copy(&renewed.key, &server.files.key).unwrap();
    server.certificate.reload().unwrap();
    server.clients = trusting(&server.authority);
    let mut late = server.connect();
    say_hello(&mut late);
    assert_eq!(late.conn.peer_certificates().unwrap()[0], CertificateDer::from_pem_file(&renewed.file).unwrap());
    say_hello(&mut early);
}

#[test]
fn a_stalled_handshake_and_a_client_in_the_clear_are_closed_unanswered() {
    let server = Secure::start(Rules { first_message: Duration::from_millis(200), ..Rules::default() });
    for start in [&b""[..], b"\x16\x03\x01\x02\x00\x01", get("/hello").as_bytes()] {
        let mut socket = TcpStream::connect(server.address).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        socket.write_all(start).unwrap();
        let mut reply = Vec::new();
        socket.read_to_end(&mut reply).unwrap();
        assert!(!reply.starts_with(b"HTTP"));
    }
}

#[test]
fn an_open_connection_is_served_amid_a_burst_of_unfinished_handshakes() {
    let server = Secure::start(Rules::default());
    let mut open = server.connect();
    say_hello(&mut open);
    let mut burst = Vec::from_iter((0..100).map(|_| server.connect()));
    for client in &mut burst {
        client.conn.write_tls(&mut client.sock).unwrap();
    }
    say_hello(&mut open);
    burst.iter_mut().for_each(say_hello);
}
