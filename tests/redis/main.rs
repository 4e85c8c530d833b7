//! The Redis client, against real servers.

#[path = "../support/mod.rs"]
mod support;

mod cluster;
mod commands;
mod connecting;
mod faults;
mod hostile;
#[cfg(feature = "bidder")]
mod private;
#[cfg(feature = "bidder")]
mod programs;
mod resolver;
mod scripts;
mod sentinel;
#[cfg(feature = "tls")]
mod tls;
mod trouble;

use bidloop::redis::{Cause, Client, Command, Error, Settings};
use support::proxy::Proxy;
use support::{Redis, TIMEOUT};

/// Settings under which a slow machine causes no timeout.
fn patient(url: &str) -> Settings {
    Settings::parse(url).unwrap().timeout(TIMEOUT).silence(TIMEOUT)
}

fn connect(url: &str) -> Client {
    Client::connect_with(patient(url)).unwrap()
}

fn direct() -> (Redis, Client) {
    let server = Redis::start();
    let client = connect(&server.url());
    (server, client)
}

fn proxied() -> (Redis, Proxy, Client) {
    let server = Redis::start();
    let proxy = Proxy::start(server.port);
    let client = connect(&proxy.redis_url());
    (server, proxy, client)
}

/// A command from words with spaces between.
fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    Command::new(words.next().unwrap()).args(words)
}

fn run(client: &Client, line: &str) -> Result<String, Error> {
    client.call(command(line)).wait()
}

fn cause(client: &Client) -> Option<Cause> {
    client.trouble().map(|trouble| trouble.cause)
}

/// Tells the client's connections to one server apart.
fn connection_id(client: &Client) -> u64 {
    client.call(command("CLIENT ID").idempotent()).wait().unwrap()
}

/// A number from INFO, such as the one after `cmdstat_eval:calls=`; zero if it is absent.
fn statistic(server: &Redis, label: &str) -> u64 {
    let info = server.cli(&["info", "everything"]);
    let digits = |rest: &str| rest.split(|character: char| !character.is_ascii_digit()).next().unwrap().parse();
    info.split_once(label).map_or(0, |(_, rest)| digits(rest).unwrap())
}

/// Asserts that a result is this kind of error, with these words in it.
macro_rules! assert_fails {
    ($result:expr, $kind:ident, $words:expr) => {
        match $result {
            Err(bidloop::redis::Error::$kind(why)) => assert!(why.contains($words), "{why}"),
            other => panic!("expected {}, not {:?}", stringify!($kind), other.map(drop)),
        }
    };
}
use assert_fails;
