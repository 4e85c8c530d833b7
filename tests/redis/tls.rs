//! `rediss://`, against real servers with TLS.

use bidloop::redis::{Cause, Client, Command, Error};

use crate::support::cluster::Sentinel;
use crate::support::tls::{Authority, Certificate};
use crate::support::{Bidloop, Redis, free_port, refusal_to_serve, wait_until};
use crate::{assert_fails, cause, command, patient, run, statistic};

/// A server with a port for TLS. Its plain port is for the test's own redis-cli.
struct Secure {
    server: Redis,
    port: u16,
}

impl Secure {
    fn start(authority: &Authority, certificate: &Certificate, more: &[&str]) -> Self {
        let port = free_port();
        let mut settings = Vec::new();
        for (name, value) in tls_settings(authority, certificate, port) {
            settings.extend([format!("--{name}"), value]);
        }
        let settings = Vec::from_iter(settings.iter().map(String::as_str).chain(more.iter().copied()));
        let server = Redis::start_with(&settings);
        wait_until("Redis to answer", || !server.cli(&["ping"]).is_empty());
        Self { server, port }
    }

    fn url(&self) -> String {
        format!("rediss://localhost:{}", self.port)
    }
}

fn tls_settings(authority: &Authority, certificate: &Certificate, port: u16) -> [(&'static str, String); 5] {
    [
        ("tls-port", port.to_string()),
        ("tls-cert-file", certificate.file.display().to_string()),
        ("tls-key-file", certificate.key.display().to_string()),
        ("tls-ca-cert-file", authority.file.display().to_string()),
        ("tls-auth-clients", "no".to_owned()),
    ]
}

fn connect(url: &str, authority: &Authority) -> Result<Client, Error> {
    Client::connect_with(patient(url).tls_ca(&authority.file))
}

/// The port on the server's side of the connection that serves `key`.
fn port_serving(client: &Client, key: &str) -> u16 {
    let info: String = client.call(command("CLIENT INFO").on_node_of(key).idempotent()).wait().unwrap();
    let address = info.split(' ').find_map(|field| field.strip_prefix("laddr=")).unwrap();
    address.rsplit(':').next().unwrap().parse().unwrap()
}

#[test]
fn large_and_small_commands_cross_both_versions_of_tls_and_survive_a_restart() {
    let authority = Authority::create();
    for version in ["TLSv1.2", "TLSv1.3"] {
        let mut secure = Secure::start(&authority, &authority.good(), &["--tls-protocols", version]);
        let client = connect(&format!("rediss://127.0.0.1:{}/2", secure.port), &authority).unwrap();
        let values = Vec::from_iter((0..23).map(|power| vec![power; 1 << power]));
        let echoes = client.pipeline::<Vec<u8>>(values.iter().map(|value| Command::new("ECHO").arg(value)));
        let counts = client.pipeline::<usize>((0..10_000).map(|_| command("INCR n")));
        assert!(echoes.wait().unwrap().into_iter().map(Result::unwrap).eq(values));
        assert_eq!(counts.wait().unwrap(), Vec::from_iter((1..=10_000).map(Ok)));
        secure.server.restart();
        assert_eq!(port_serving(&client, ""), secure.port);
    }
}

#[test]
fn a_bad_certificate_stops_the_start_with_its_cause_before_the_password_is_sent() {
    let authority = Authority::create();
    let stranger = Authority::create();
    for (certificate, words) in [
        (authority.wrong_name(), "not for the name localhost"),
        (authority.expired(), "expired"),
        (stranger.good(), "unknown authority"),
    ] {
        let secure = Secure::start(&authority, &certificate, &[]);
        assert_fails!(connect(&secure.url().replace("://", "://:secret@"), &authority), Invalid, words);
        assert_eq!(statistic(&secure.server, "cmdstat_auth:calls="), 0);
    }
}

#[test]
fn a_certificate_that_goes_bad_later_is_the_named_cause_until_it_is_renewed() {
    let authority = Authority::create();
    let secure = Secure::start(&authority, &authority.good(), &[]);
    let client = connect(&secure.url(), &authority).unwrap();
    let install = |certificate: Certificate| {
        let [file, key] = [&certificate.file, &certificate.key].map(|path| path.to_str().unwrap());
        assert_eq!(secure.server.cli(&["config", "set", "tls-cert-file", file, "tls-key-file", key]), "OK");
    };
    install(authority.expired());
    secure.server.cli(&["client", "kill", "type", "normal"]);
    // A resumed session shows no certificate, so it may take a few connections.
    wait_until("the cause", || {
        secure.server.cli(&["client", "kill", "type", "normal"]);
        client.trouble().is_some_and(|trouble| trouble.cause == Cause::Tls && trouble.message.contains("expired"))
    });
    install(authority.good());
    assert_eq!(run(&client, "PING").unwrap(), "PONG");
}

#[test]
fn a_mismatch_of_scheme_and_port_is_explained_and_nothing_falls_back_to_the_clear() {
    let authority = Authority::create();
    let secure = Secure::start(&authority, &authority.good(), &[]);
    let why_not = |url: String| match connect(&url, &authority) {
        Ok(client) => {
            wait_until("a cause", || cause(&client).is_some());
            client.trouble().unwrap().message
        }
        Err(error) => error.to_string(),
    };
    assert!(why_not(format!("redis://127.0.0.1:{}", secure.port)).contains("write rediss://"));
    assert!(why_not(format!("rediss://:secret@127.0.0.1:{}", secure.server.port)).contains("not speak TLS"));
    assert_eq!(statistic(&secure.server, "cmdstat_auth:calls="), 0);
}

#[test]
fn a_server_that_demands_a_certificate_gets_the_one_in_the_url() {
    let authority = Authority::create();
    let secure = Secure::start(&authority, &authority.good(), &["--tls-auth-clients", "yes"]);
    assert!(!connect(&secure.url(), &authority).is_ok_and(|client| client.is_connected()));
    let own = authority.issue(&["bidder"]);
    let url = format!("{}?tls_cert={}&tls_key={}", secure.url(), own.file.display(), own.key.display());
    assert_eq!(run(&connect(&url, &authority).unwrap(), "PING").unwrap(), "PONG");
}

#[test]
fn every_node_of_a_cluster_is_reached_over_tls_under_the_name_in_the_url() {
    let authority = Authority::create();
    // The nodes announce 127.0.0.1, which the certificate does not name.
    let certificate = authority.issue(&["localhost"]);
    let buses = [free_port().to_string(), free_port().to_string()];
    let nodes = buses.each_ref().map(|bus| {
        Secure::start(
            &authority,
            &certificate,
            &["--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-port", bus],
        )
    });
    nodes[0].server.cli(&["cluster", "addslotsrange", "0", "8191"]);
    nodes[1].server.cli(&["cluster", "addslotsrange", "8192", "16383"]);
    nodes[0].server.cli(&["cluster", "meet", "127.0.0.1", &nodes[1].port.to_string(), &buses[1]]);
    for node in &nodes {
        wait_until("the cluster to form", || node.server.cli(&["cluster", "info"]).contains("cluster_state:ok"));
    }
    let client = connect(&nodes[0].url(), &authority).unwrap();
    for (key, node) in ["b", "a"].into_iter().zip(&nodes) {
        client.set(key, "v").wait().unwrap();
        assert_eq!(node.server.cli(&["get", key]), "v");
        assert_eq!(port_serving(&client, key), node.port);
    }
}

#[test]
fn a_sentinel_and_its_primary_are_both_reached_over_tls_and_both_checked() {
    let authority = Authority::create();
    for (certificate, fault) in [(authority.good(), None), (authority.wrong_name(), Some("not for the name"))] {
        let primary = Secure::start(&authority, &certificate, &[]);
        let port = free_port();
        let settings =
            tls_settings(&authority, &authority.good(), port).map(|(name, value)| format!("{name} {value}\n"));
        let _sentinel = Sentinel::start("group", primary.port, &(settings.concat() + "tls-replication yes"));
        let client = connect(&format!("rediss+sentinel://localhost:{port}/group"), &authority);
        match fault {
            None => assert_eq!(port_serving(&client.unwrap(), ""), primary.port),
            Some(words) => assert_fails!(client, Invalid, words),
        }
    }
}

#[test]
fn serve_trusts_the_authority_in_its_flag_and_no_other() {
    let authority = Authority::create();
    let secure = Secure::start(&authority, &authority.good(), &[]);
    assert!(refusal_to_serve(&[], &["--redis", &secure.url()]).contains("--tls-ca"));
    assert!(
        refusal_to_serve(&[], &["--redis", &secure.url(), "--tls-ca", "typo.pem"]).contains("cannot read typo.pem")
    );
    Bidloop::start(&[], &["--redis", &secure.url(), "--tls-ca", authority.file.to_str().unwrap()]).wait_until_ready();
}
