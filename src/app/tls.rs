//! `--tls-cert` and `--tls-key`: TLS on the exchanges' port.

use std::io;
use std::net::{SocketAddr, TcpListener};

use crate::engine::{Certificate, Protocol, Server};
use crate::telemetry::log;

use super::health::{Cause, Troubles};
use super::{Options, Result};

/// The exchanges' port, with its certificate if it has one.
pub struct Tls(Option<Certificate>);

impl Tls {
    pub fn load(options: &Options) -> Result<Self> {
        match (options.text("tls-cert"), options.text("tls-key")) {
            (None, None) => Ok(Self(None)),
            (Some(chain), Some(key)) => {
                let loaded = Certificate::load(chain, key);
                Ok(Self(Some(loaded.map_err(|error| format!("cannot use --tls-cert and --tls-key: {error}"))?)))
            }
            _ => Err("--tls-cert and --tls-key go together; if one file holds both, give it twice".into()),
        }
    }

    pub fn certificate(&self) -> Option<&Certificate> {
        self.0.as_ref()
    }

    /// The start of the URLs that reach `address`.
    pub fn base_url(&self, address: SocketAddr) -> String {
        if self.0.is_some() { format!("https://{address}") } else { format!("http://{address}") }
    }

    pub fn listen(
        &self,
        server: &mut Server,
        listener: TcpListener,
        protocol: impl Protocol,
    ) -> io::Result<SocketAddr> {
        match &self.0 {
            Some(certificate) => server.listen_tls_on(listener, certificate, protocol),
            None => server.listen_on(listener, protocol),
        }
    }

    pub fn reload(&self, troubles: &Troubles) {
        let Some(certificate) = &self.0 else { return };
        let outcome = certificate.reload();
        troubles.note_attempt(Cause::CertificateNotReloaded, &outcome);
        if outcome.is_ok() {
            log::info("certificate_reloaded", "new connections get the certificate that is in the file now");
        }
    }
}
