//! `bidloop serve`: starts the parts from the bottom up, waits for a signal, and stops them from the top down.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::engine::Priority;
use crate::http::{Response, Router};
use crate::sys::{Signal, Signals};
use crate::telemetry::log;

use super::bidding::Bidding;
use super::functions::Served;
use super::servers::Servers;
use super::storage::Storage;
use super::{Command, Options, Result, access, discovery, flags, redis, status};

pub const COMMAND: Command =
    Command { name: "serve", arguments: &[], summary: "Run the server", flags: flags::SERVE, run };

/// Operators send batches of rows and large arguments.
const PRIVATE_BODY_BYTES: usize = 16 << 20;

fn run(options: &Options) -> Result {
    let is_json = start_logging(options)?;
    let variables = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let unknown = options.command.unknown_variables(variables);
    if !unknown.is_empty() {
        log::warn("unknown_variables", unknown.join("\n"));
    }
    let outcome = serve(options);
    if is_json && let Err(error) = &outcome {
        // Whatever collects the log expects nothing but JSON. `serve` has already stopped all that it started.
        log::error("start_failed", error);
        std::process::exit(1);
    }
    outcome
}

fn serve(options: &Options) -> Result {
    // Declared first and so dropped last: a second signal must not cut the stopping short.
    let mut signals;
    let mut servers = Servers::new(options)?;
    let drain_delay = Duration::from_secs_f64(options.number("drain-delay", 0.0..=3600.0)?);
    let (public, private, rpc) = (bind(options, "listen")?, bind(options, "private")?, bind(options, "rpc")?);
    let guard = access::private_guard(options, private.local_addr()?)?;

    // Each part is dropped before those that it was built on.
    let data = data_folder(options)?;
    let storage = Storage::open(options, &data)?;
    let redis = redis::connect(options, &data)?;
    let served = Served::load(options, &redis.client)?;
    storage.register(&served.functions);
    let bidding = Bidding::start(options, &data, public.local_addr()?, &redis.client, &storage.store)?;
    bidding.register(&served.functions);

    let public = servers.exchanges.listen_on(public, bidding.routes().merge(health_routes(&bidding)))?;
    let about = status::About::new(options, public, private.local_addr()?);
    let operator_routes = status::routes(about, bidding.metrics())?.merge(served.routes());
    let private = servers.operators.listen_on(private, operator_routes.guard(guard).body_limit(PRIVATE_BODY_BYTES))?;
    let rpc = served.listen(options, &mut servers.operators, rpc)?;
    signals = Signals::catch()?;
    let running = servers.start()?;
    let announcement = discovery::announce(options, &redis.client, &served.functions, rpc)?;
    // The warnings of the start come before the greeting.
    log::flush();
    // Nobody may be reading.
    drop(greet(options, public, private, rpc));

    while signals.wait()? == Signal::Hangup {
        bidding.reload();
        served.reload();
    }
    log::info("stopping", "finishing the requests in flight");
    let last_notices = bidding.stop_bidding();
    drop(announcement);
    running.drain();
    std::thread::sleep(drain_delay.max(last_notices));
    Ok(())
}

/// Says whether the log is JSON.
fn start_logging(options: &Options) -> Result<bool> {
    std::panic::set_hook(Box::new(|panic| log::error("panic", panic)));
    match options.text("log-format") {
        Some("json") => log::use_json(),
        Some("text") => return Ok(false),
        _ => return Err("--log-format is `text` or `json`".into()),
    }
    Ok(true)
}

fn bind(options: &Options, flag: &str) -> Result<TcpListener> {
    let address = options.text(flag).unwrap_or_default();
    TcpListener::bind(address).map_err(|error| {
        let cure = match error.kind() {
            io::ErrorKind::AddrInUse => "stop the program that has it, or choose another",
            io::ErrorKind::PermissionDenied => "choose a port above 1023",
            _ => "give an address of this machine and a port, such as 127.0.0.1:8080",
        };
        format!("cannot listen on --{flag} {address}: {error}; {cure}").into()
    })
}

fn data_folder(options: &Options) -> Result<PathBuf> {
    let folder: PathBuf = options.get("data")?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.map_err(|error| {
        format!("cannot make --data {}: {error}; choose a folder that you may write to", folder.display())
    })?;
    Ok(folder)
}

fn health_routes(bidding: &Bidding) -> Router {
    let why_not_ready = bidding.readiness();
    let readiness = move |(), _| {
        let obstacle = why_not_ready();
        async move { obstacle.map_or_else(|| Response::text(200, "ready"), |obstacle| Response::text(503, obstacle)) }
    };
    let router = Router::new(()).get("/healthz", |(), _| async { "ok\n" }).priority(Priority::Urgent);
    router.get("/readyz", readiness).priority(Priority::Urgent)
}

fn greet(options: &Options, public: SocketAddr, private: SocketAddr, rpc: SocketAddr) -> io::Result<()> {
    let key = if options.is_given("bid-key") { " --oauth2-bearer KEY" } else { "" };
    let version = env!("CARGO_PKG_VERSION");
    writeln!(
        io::stdout(),
        "bidloop {version} is serving\n  exchanges  http://{public}/bid\n  operators  http://{private}/\n  rpc        {rpc}\n\
         Try: curl{key} -d @request.json http://{public}/bid"
    )
}
