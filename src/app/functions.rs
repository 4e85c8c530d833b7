//! The functions that `serve` offers, and the RPC port.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use crate::engine::Server;
use crate::http::Router;
use crate::redis::Client;
use crate::rpc::{Functions, Network, ScriptError, Scripts, Service};
use crate::telemetry::log;

use super::access::is_loopback;
use super::health::{Cause, Troubles};
use super::{Options, Result};

pub struct Served {
    pub functions: Functions,
    redis: Client,
    folder: PathBuf,
    folder_may_be_absent: bool,
}

impl Served {
    /// Registers `system/`.
    pub fn load(options: &Options, redis: &Client) -> Result<Self> {
        let functions = Functions::default();
        functions.add_system();
        let folder = options.get("functions")?;
        let folder_may_be_absent = !options.is_given("functions");
        Ok(Self { functions, redis: redis.clone(), folder, folder_may_be_absent })
    }

    /// The routes for the private port.
    pub fn routes(&self) -> Router<Functions> {
        self.functions.routes()
    }

    /// Opens the RPC port. The Lua functions join here, after all the others, so that none takes a built-in name.
    pub fn listen(&self, options: &Options, server: &mut Server, listener: TcpListener) -> Result<SocketAddr> {
        let service = service(options, self.functions.clone(), listener.local_addr()?)?;
        let scripts = self.read_scripts()?;
        match scripts.compile(&self.redis) {
            // A restart must not depend on Redis being up. Each script is sent with its first call anyway.
            Err(unchecked @ ScriptError::Unchecked(_)) => log::warn("functions_unchecked", unchecked),
            checked => checked?,
        }
        scripts.install(&self.functions, &self.redis)?;
        Ok(server.listen_on(listener, service)?)
    }

    pub fn reload(&self, troubles: &Troubles) {
        let checked = self.read_scripts().and_then(|scripts| scripts.compile(&self.redis).map(|()| scripts));
        let installed = checked.and_then(|scripts| scripts.install(&self.functions, &self.redis));
        troubles.note_attempt(Cause::FunctionsNotReloaded, &installed);
        if let Ok(count) = installed {
            log::info("functions_reloaded", format_args!("Lua functions now served: {count}"));
        }
    }

    fn read_scripts(&self) -> Result<Scripts, ScriptError> {
        if self.folder_may_be_absent && !self.folder.exists() { Ok(Scripts::NONE) } else { Scripts::read(&self.folder) }
    }
}

fn service(options: &Options, functions: Functions, address: SocketAddr) -> Result<Service> {
    let service = match options.text("rpc-order") {
        Some("parallel") => Service::new(functions),
        Some("serial") => Service::new(functions).serial(),
        _ => return Err("--rpc-order is `parallel` or `serial`".into()),
    };
    let parse = |text: &str| text.parse().map_err(|cure| format!("--rpc-allow {text}: {cure}"));
    let allowed: Vec<Network> = options.list("rpc-allow").into_iter().map(parse).collect::<Result<_, _>>()?;
    if !allowed.is_empty() {
        return Ok(service.allow(allowed));
    }
    if !is_loopback(address.ip()) {
        let cure = "name the networks that may connect with --rpc-allow, or use 127.0.0.1";
        return Err(
            format!("--rpc {address} lets other machines call functions, with no authentication; {cure}").into()
        );
    }
    Ok(service)
}
