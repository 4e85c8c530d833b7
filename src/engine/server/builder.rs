//! Putting a server together.

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::certificate::Certificate;
use super::config::Config;
use super::protocol::Protocol;
use super::running::{Binding, Running};
use crate::engine::runtime::{Background, block_on};
use crate::sys::{self, Signal, Signals};

/// A server being put together: give it addresses and protocols, then run it.
#[derive(Default)]
pub struct Server {
    config: Config,
    bindings: Vec<Binding>,
    /// A mutex only so that a server can be shared between threads, which a bare future cannot.
    tasks: std::sync::Mutex<Vec<Background>>,
}

impl Server {
    /// A server with other than the default configuration.
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    /// Binds `address` for `protocol`, and returns it with the port filled in. All protocols share the threads.
    pub fn listen(&mut self, address: impl ToSocketAddrs, protocol: impl Protocol) -> io::Result<SocketAddr> {
        self.listen_on(TcpListener::bind(address)?, protocol)
    }

    /// Like [`Server::listen`], for a socket that is already bound.
    pub fn listen_on(&mut self, listener: TcpListener, protocol: impl Protocol) -> io::Result<SocketAddr> {
        self.add(listener, None, protocol)
    }

    /// Like [`Server::listen`], for clients that speak TLS 1.2 or 1.3. The protocol sees only the decrypted bytes.
    pub fn listen_tls(
        &mut self,
        address: impl ToSocketAddrs,
        certificate: &Certificate,
        protocol: impl Protocol,
    ) -> io::Result<SocketAddr> {
        self.listen_tls_on(TcpListener::bind(address)?, certificate, protocol)
    }

    /// Like [`Server::listen_tls`], for a socket that is already bound.
    pub fn listen_tls_on(
        &mut self,
        listener: TcpListener,
        certificate: &Certificate,
        protocol: impl Protocol,
    ) -> io::Result<SocketAddr> {
        self.add(listener, Some(certificate), protocol)
    }

    fn add(
        &mut self,
        listener: TcpListener,
        certificate: Option<&Certificate>,
        protocol: impl Protocol,
    ) -> io::Result<SocketAddr> {
        listener.set_nonblocking(true)?;
        sys::tune_listener(&listener, self.config.backlog)?;
        let address = listener.local_addr()?;
        self.bindings.push(Binding {
            socket: mio::net::TcpListener::from_std(listener),
            tls: certificate.map(|certificate| certificate.tls.clone()),
            rules: protocol.rules(),
            service: Arc::new(protocol),
        });
        Ok(address)
    }

    /// Runs `task` on the business threads once the server starts. Stopping waits for it, so a task that would run
    /// for long should watch [`stopping`](crate::engine::stopping).
    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        sys::lock(&self.tasks).push(Box::pin(task));
    }

    /// Serves until SIGTERM or SIGINT, then finishes what is in flight.
    pub fn run(self) -> io::Result<()> {
        let mut signals = Signals::catch()?;
        let running = self.start()?;
        while signals.wait()? == Signal::Hangup {}
        running.shutdown();
        Ok(())
    }

    /// Starts the threads and returns. The server runs until [`Running::shutdown`], or until the process ends.
    pub fn start(self) -> io::Result<Running> {
        self.config.check()?;
        let tasks = std::mem::take(&mut *sys::lock(&self.tasks));
        Running::start(&self.config, self.bindings, tasks)
    }
}

/// Serves one protocol on one address with the default configuration, until SIGTERM or SIGINT.
pub fn serve(address: impl ToSocketAddrs, protocol: impl Protocol) -> io::Result<()> {
    let mut server = Server::default();
    server.listen(address, protocol)?;
    server.run()
}

/// Runs `future` on this thread as if it were a handler of a server that has no address. It is made for tests.
///
/// Unlike under [`block_on`], the future may call [`spawn`](crate::engine::spawn) and use the blocking pool. The server
/// stops when the future ends, and waits for those tasks.
///
/// # Panics
/// If the future does, or if the server's threads cannot start.
pub fn run<F: Future>(future: F) -> F::Output {
    let config = Config { workers: 1, threads: 2, ..Config::default() };
    let running = Server::new(config).start().expect("a server with no address starts");
    let outcome = running.business.enter(0, || catch_unwind(AssertUnwindSafe(|| block_on(future))));
    running.shutdown();
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}
