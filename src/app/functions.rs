//! The functions that `serve` offers.

use std::net::{SocketAddr, TcpListener};

use bidloop::engine::Server;
use bidloop::http::Router;
use bidloop::redis::Client;
use bidloop::rpc::Functions;

use super::{Options, Result};

pub struct Served {
    pub functions: Functions,
}

impl Served {
    /// Registers `system/` and the Lua functions.
    pub fn load(_options: &Options, _redis: &Client) -> Result<Self> {
        let functions = Functions::default();
        functions.add_system();
        Ok(Self { functions })
    }

    /// The routes for the private port.
    pub fn routes(&self) -> Router<impl Clone + Send + Sync + use<>> {
        self.functions.routes()
    }

    pub fn listen(&self, _options: &Options, _server: &mut Server, listener: TcpListener) -> Result<SocketAddr> {
        Ok(listener.local_addr()?)
    }

    /// Logs the outcome.
    pub fn reload(&self) {}
}
