//! What a server shows to clients that speak TLS.

use std::io;
use std::path::{Path, PathBuf};

use crate::engine::net::tls;

/// A certificate chain and its private key, read from PEM files, for [`Server::listen_tls`](super::Server::listen_tls).
///
/// Clones share it, so keep one to [`reload`](Certificate::reload) while the server runs.
#[derive(Clone)]
pub struct Certificate {
    chain_file: PathBuf,
    key_file: PathBuf,
    pub(super) tls: tls::Server,
}

impl Certificate {
    /// Reads both files. It fails if they do not belong together, or if the crate lacks the feature `tls`.
    pub fn load(chain_file: impl AsRef<Path>, key_file: impl AsRef<Path>) -> io::Result<Self> {
        let chain_file = chain_file.as_ref().to_owned();
        let key_file = key_file.as_ref().to_owned();
        let tls = tls::Server::new(tls::Identity::load(&chain_file, &key_file)?)?;
        Ok(Self { chain_file, key_file, tls })
    }

    /// Reads the files again, for every later handshake. If that fails, the earlier certificate stays in use.
    pub fn reload(&self) -> io::Result<()> {
        self.tls.replace_identity(tls::Identity::load(&self.chain_file, &self.key_file)?);
        Ok(())
    }

    /// Fails if the certificate in use has expired, or is not valid yet. It is shown all the same, since a load
    /// balancer may not mind.
    pub fn check_dates(&self) -> io::Result<()> {
        self.tls.check_dates().map_err(io::Error::other)
    }
}
