//! The side that accepts.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use rustls::crypto::ring;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ServerConfig, ServerConnection};

use super::errors::explain;
use super::identity::Identity;
use super::provider::provider;
use super::stream::Stream;
use crate::sys::lock;

/// What the connections of a port share. Clones share it too.
#[derive(Clone, Debug)]
pub struct Server {
    config: Arc<ServerConfig>,
    identity: Arc<CurrentIdentity>,
}

#[derive(Debug)]
struct CurrentIdentity(Mutex<Identity>);

impl ResolvesServerCert for CurrentIdentity {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(lock(&self.0).0.clone())
    }
}

impl Server {
    /// A server of TLS 1.2 and 1.3, whose clients can resume their sessions.
    pub fn new(identity: Identity) -> io::Result<Self> {
        let identity = Arc::new(CurrentIdentity(Mutex::new(identity)));
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(explain)?
            .with_no_client_auth()
            .with_cert_resolver(identity.clone());
        // With tickets, the clients keep the sessions, so any number of them can resume.
        config.ticketer = ring::Ticketer::new().map_err(explain)?;
        Ok(Self { config: Arc::new(config), identity })
    }

    /// Shows a renewed certificate from the next handshake on. Open connections and sessions are kept.
    pub fn replace_identity(&self, identity: Identity) {
        *lock(&self.identity.0) = identity;
    }

    /// Fails if the certificate that it shows has expired, or is not valid yet.
    pub fn check_dates(&self) -> Result<(), String> {
        let identity = lock(&self.identity.0).clone();
        identity.check_dates()
    }

    /// Wraps a non-blocking socket that was just accepted. The handshake happens as the stream is read.
    pub fn accept<S: Read + Write>(&self, socket: S) -> io::Result<Stream<S>> {
        let session = ServerConnection::new(self.config.clone()).map_err(explain)?;
        Ok(Stream::new(session.into(), socket))
    }
}
