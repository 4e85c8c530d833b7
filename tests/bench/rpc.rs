//! RPC on one connection: many small calls beside tarpc with JSON, then small and large payloads in each format.
//!
//! Each server is a process of its own. tarpc runs with one thread and with its default, and the faster counts.

#[path = "../support/mod.rs"]
mod support;

use std::future::{Future, poll_fn};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::Command;
use std::task::Poll;
use std::time::{Duration, Instant};

use bidloop::engine::block_on;
use bidloop::rpc::{Client, ClientConfig, Format, Functions, Service};
use support::{Process, free_port, wait_for, wait_until};

const CALLERS: u64 = 40;
const CALLS: u64 = 400_000;
const PAYLOAD_ROUND: Duration = Duration::from_secs(1);

fn main() {
    if let Ok(address) = std::env::var("SERVE_ON") {
        let functions = Functions::default();
        functions.add("math/add", "", async |a: u64, b: u64| a + b);
        functions.add("text/echo", "", async |text: String| text);
        return bidloop::serve(address, Service::new(functions)).unwrap();
    }
    let tarpc = build_tarpc();
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("SERVE_ON", address.to_string());
    let _server = Process::start(command);
    wait_until("the server", || TcpStream::connect(address).is_ok());

    println!("{CALLS} calls from {CALLERS} callers on one connection, in calls a second (target: 2x)");
    println!("{:<10}{:>10}{:>10}{:>8}", "callers", "bidloop", "tarpc", "ratio");
    for (callers, run) in [("threads", on_threads as fn(&Client)), ("futures", as_futures)] {
        let (client, start) = (Client::connect(address).unwrap(), Instant::now());
        run(&client);
        let ours = CALLS as f64 / start.elapsed().as_secs_f64();
        let theirs = tarpc_rate(&tarpc, "1", callers).max(tarpc_rate(&tarpc, "0", callers));
        println!("{callers:<10}{ours:>10.0}{theirs:>10.0}{:>7.2}x", ours / theirs);
    }

    println!("\nA string echoed, in calls a second");
    println!("{:<10}{:>10}{:>10}{:>8}", "payload", "JSON", "EDN", "ratio");
    for (label, bytes, callers) in [("10 B", 10, CALLERS), ("1 MiB", 1 << 20, 4)] {
        let [json, edn] = [Format::Json, Format::Edn].map(|format| echo_rate(address, format, bytes, callers));
        println!("{label:<10}{json:>10.0}{edn:>10.0}{:>7.2}x", edn / json);
    }
}

async fn add_in_turn(client: &Client, caller: u64) {
    for call in 0..CALLS / CALLERS {
        assert_eq!(client.call("math/add", (caller, call)).await, Ok(caller + call));
    }
}

fn on_threads(client: &Client) {
    std::thread::scope(|scope| {
        for caller in 0..CALLERS {
            scope.spawn(move || block_on(add_in_turn(client, caller)));
        }
    });
}

fn as_futures(client: &Client) {
    join((0..CALLERS).map(|caller| add_in_turn(client, caller)));
}

/// Runs all the futures on this thread.
fn join<F: Future<Output = ()>>(futures: impl Iterator<Item = F>) {
    let mut futures: Vec<Pin<Box<F>>> = futures.map(Box::pin).collect();
    block_on(poll_fn(|context| {
        futures.retain_mut(|future| future.as_mut().poll(context).is_pending());
        if futures.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }));
}

fn echo_rate(address: SocketAddr, format: Format, bytes: usize, callers: u64) -> f64 {
    let client = Client::connect_with(address, ClientConfig { format, ..ClientConfig::default() }).unwrap();
    let text = String::from_iter(
        "All work and no play makes \"Jack\" a dull boy, and so on for one line.\n".chars().cycle().take(bytes),
    );
    let (start, calls) = (Instant::now(), std::cell::Cell::new(0));
    join((0..callers).map(|_| async {
        while start.elapsed() < PAYLOAD_ROUND {
            assert!(client.call::<String>("text/echo", (&text,)).await.unwrap() == text);
            calls.set(calls.get() + 1);
        }
    }));
    f64::from(calls.get()) / start.elapsed().as_secs_f64()
}

fn build_tarpc() -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut cargo = Command::new(env!("CARGO"));
    // Our flags are for a static binary, and would break the peer's macros.
    cargo.current_dir(root).env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    cargo.args(["build", "--quiet", "--locked", "--release", "--target-dir", "target/peers"]);
    assert!(cargo.args(["--manifest-path", "tests/bench/tarpc/Cargo.toml"]).status().unwrap().success());
    root.join("target/peers/release/tarpc-peer")
}

fn tarpc_rate(program: &Path, threads: &str, callers: &str) -> f64 {
    let mut serve = Command::new(program);
    serve.args(["serve", threads]);
    let server = Process::start(serve);
    let address = wait_for("tarpc", || server.log().strip_suffix('\n').map(String::from));
    let mut call = Command::new(program);
    let output =
        call.args(["call", threads, &address, callers, &CALLERS.to_string(), &CALLS.to_string()]).output().unwrap();
    CALLS as f64 / str::from_utf8(&output.stdout).unwrap().trim().parse::<f64>().expect("tarpc's seconds")
}
