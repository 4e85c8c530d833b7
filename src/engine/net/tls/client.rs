//! The side that connects, and how it judges a server's certificate.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::errors::{explain, failure, is_authority};
use super::identity::{Identity, bad_file, read_certificates};
use super::provider::provider;
use super::stream::Stream;
use super::trust::Trust;

/// What the connections to a service share. Clones share it too.
#[derive(Clone, Debug)]
pub struct Client(Arc<ClientConfig>);

impl Client {
    /// Reads the authorities that `trust` names. The client shows `identity` to a server that asks for one.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "PostgreSQL's client needs it"))]
    pub fn new(trust: Trust, identity: Option<&Identity>) -> io::Result<Self> {
        Self::with_aliases(trust, identity, &[])
    }

    /// Like [`Client::new`], but a certificate for one of `aliases` is good for every host. A hosted cluster often
    /// has one certificate, for the name that its users know, and announces its nodes by their IP addresses.
    pub fn with_aliases(trust: Trust, identity: Option<&Identity>, aliases: &[&str]) -> io::Result<Self> {
        let mut verifier = Verifier::new(trust)?;
        for alias in aliases {
            verifier.aliases.push(server_name(alias)?);
        }
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(explain)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.0.clone()))),
            None => builder.with_no_client_auth(),
        };
        Ok(Self(Arc::new(config)))
    }

    /// Wraps a non-blocking socket that is connected to `host`, a name or an IP address.
    /// Call [`Stream::handshake`] next.
    pub fn connect<S: Read + Write>(&self, host: &str, socket: S) -> io::Result<Stream<S>> {
        let session = ClientConnection::new(self.0.clone(), server_name(host)?).map_err(explain)?;
        Ok(Stream::new(session.into(), socket))
    }

    /// Wraps a blocking socket, and completes the handshake within the socket's own timeouts.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "PostgreSQL's client needs it"))]
    pub fn connect_blocking<S: Read + Write>(&self, host: &str, socket: S) -> io::Result<Stream<S>> {
        let mut stream = self.connect(host, socket)?;
        stream.socket_blocks = true;
        stream.handshake()?;
        Ok(stream)
    }
}

fn server_name(host: &str) -> io::Result<ServerName<'static>> {
    ServerName::try_from(host.to_owned()).map_err(|_| failure(format!("no certificate can have the name {host:?}")))
}

#[derive(Debug)]
struct Verifier {
    checks_authority: bool,
    checks_name: bool,
    aliases: Vec<ServerName<'static>>,
    authorities: RootCertStore,
    /// The certificates in the user's file.
    listed: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(trust: Trust) -> io::Result<Self> {
        let mut verifier = Self {
            checks_authority: !matches!(trust, Trust::Anyone),
            checks_name: matches!(trust, Trust::System(_) | Trust::File(_)),
            aliases: Vec::new(),
            authorities: RootCertStore::empty(),
            listed: Vec::new(),
            algorithms: provider().signature_verification_algorithms,
        };
        if let Trust::System(_) = trust {
            verifier.authorities.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        if let Trust::System(Some(path)) | Trust::File(path) | Trust::FileAnyName(path) = trust {
            verifier.add_file(path)?;
        }
        Ok(verifier)
    }

    fn add_file(&mut self, path: &Path) -> io::Result<()> {
        self.listed = read_certificates(path)?;
        for certificate in &self.listed {
            if self.authorities.add(certificate.clone()).is_err() {
                return Err(bad_file(path, "has a certificate that is damaged"));
            }
        }
        Ok(())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        if self.checks_authority {
            let algorithms = self.algorithms.all;
            match verify_server_cert_signed_by_trust_anchor(&parsed, &self.authorities, intermediates, now, algorithms)
            {
                // `openssl req -x509` makes a certificate that is its own authority, and OpenSSL's clients accept
                // one that the user has listed. Its dates have been checked before this fault is found.
                Err(Error::InvalidCertificate(fault)) if is_authority(&fault) && self.listed.contains(certificate) => {}
                verdict => verdict?,
            }
        }
        let is_for_alias = self.aliases.iter().any(|alias| verify_server_name(&parsed, alias).is_ok());
        if self.checks_name && !is_for_alias {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
