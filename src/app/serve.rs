//! `bidloop serve`: starts the parts from the bottom up, waits for a signal, and stops them from the top down.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::telemetry::log;

use super::bidding::Bidding;
use super::functions::Served;
use super::health::{Health, Troubles};
use super::servers::Servers;
use super::signals::Signals;
use super::storage::Storage;
use super::tls::Tls;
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
    let signals = Signals::catch()?;
    let troubles = Troubles::new();
    let mut servers = Servers::new(options)?;
    let drain_delay = Duration::from_secs_f64(options.number("drain-delay", 0.0..=3600.0)?);
    let public = bind(options, "listen")?;
    let private = bind(options, "private")?;
    let rpc = bind(options, "rpc")?;
    let guard = access::private_guard(options, private.local_addr()?)?;
    let tls = Tls::load(options)?;
    let listen = public.local_addr()?;
    let own_url = tls.base_url(listen);

    // Each part is dropped before those that it was built on.
    let data = data_folder(options)?;
    let storage = Storage::open(options, &data)?;
    let redis = redis::connect(options, &data)?;
    let served = Served::load(options, &redis.client)?;
    storage.register(&served.functions);
    let bidding = Bidding::start(options, &data, listen, &own_url, &redis.client, &storage.store, &troubles)?;
    bidding.register(&served.functions);
    let health = Health::watch(&troubles, bidding.bidder(), &redis.client, &storage.store, tls.certificate())?;
    health.register(&served.functions);

    let public = tls.listen(&mut servers.exchanges, public, bidding.routes().merge(health.routes()))?;
    let about = status::About::new(options, public, private.local_addr()?);
    let operator_routes = status::routes(about, bidding.metrics())?.merge(served.routes());
    let private = servers.operators.listen_on(private, operator_routes.guard(guard).body_limit(PRIVATE_BODY_BYTES))?;
    let rpc = served.listen(options, &mut servers.operators, rpc)?;
    signals.end_start();
    let running = servers.start()?;
    let announcement = discovery::announce(options, &redis.client, &served.functions, rpc)?;
    // The warnings of the start come before the greeting.
    log::flush();
    // Nobody may be reading.
    drop(greet(options, &tls.base_url(public), private, rpc));

    while signals.wait_for_reload() {
        // The certificate comes first, because the others may wait for a database.
        tls.reload(&troubles);
        bidding.reload();
        served.reload(&troubles);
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

fn greet(options: &Options, public: &str, private: SocketAddr, rpc: SocketAddr) -> io::Result<()> {
    let key = if options.is_given("bid-key") { " --oauth2-bearer KEY" } else { "" };
    let version = env!("CARGO_PKG_VERSION");
    writeln!(
        io::stdout(),
        "bidloop {version} is serving\n  exchanges  {public}/bid\n  operators  http://{private}/\n  rpc        {rpc}\n\
         Try: curl{key} -d @request.json {public}/bid"
    )
}
