//! Certificates and keys, read from PEM files.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, RootCertStore};

use super::errors::explain_certificate;
use super::provider::provider;

/// A certificate, those of the authorities above it, and its private key.
#[derive(Clone, Debug)]
pub struct Identity(pub(super) Arc<CertifiedKey>);

impl Identity {
    /// Reads two PEM files, which may be the same file, and checks that the key belongs to the first certificate.
    pub fn load(certificate: &Path, key: &Path) -> io::Result<Self> {
        let chain = read_certificates(certificate)?;
        match CertifiedKey::from_der(chain, read_key(key)?, &provider()) {
            Ok(pair) => Ok(Self(Arc::new(pair))),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(bad_file(key, &format!("is not the key of the first certificate in {}", certificate.display())))
            }
            Err(rustls::Error::InvalidCertificate(fault)) => {
                Err(bad_file(certificate, &format!("will not do: {}", explain_certificate(&fault))))
            }
            Err(_) => Err(bad_file(key, "must have an RSA key of 2048 to 4096 bits, or a P-256, P-384 or Ed25519 key")),
        }
    }

    pub(super) fn check_dates(&self) -> Result<(), String> {
        let certificate = self.0.end_entity_cert().and_then(ParsedCertificate::try_from).expect("`load` has parsed it");
        // rustls shows dates only in its verdicts. It checks them before it looks for an authority, so none is given.
        let authorities = RootCertStore::empty();
        match verify_server_cert_signed_by_trust_anchor(&certificate, &authorities, &[], UnixTime::now(), &[]) {
            Err(rustls::Error::InvalidCertificate(fault)) if is_about_dates(&fault) => Err(explain_certificate(&fault)),
            _ => Ok(()),
        }
    }
}

fn is_about_dates(fault: &CertificateError) -> bool {
    matches!(
        fault,
        CertificateError::Expired
            | CertificateError::ExpiredContext { .. }
            | CertificateError::NotValidYetContext { .. }
    )
}

/// Every certificate in a PEM file. There is at least one.
pub(super) fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let text = read_text(path)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if certificates.is_empty() => {
            Err(bad_file(path, "has no certificate; a PEM file has the line -----BEGIN CERTIFICATE-----"))
        }
        Ok(certificates) => Ok(certificates),
        Err(_) => Err(bad_file(path, "has a certificate that is damaged or cut short")),
    }
}

fn read_key(path: &Path) -> io::Result<PrivateKeyDer<'static>> {
    let text = read_text(path)?;
    if text.contains("BEGIN ENCRYPTED") || text.contains("4,ENCRYPTED") {
        return Err(bad_file(path, "has a key under a passphrase; remove the passphrase with `openssl pkey`"));
    }
    PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|_| bad_file(path, "has no whole private key; a PEM file has a line like -----BEGIN PRIVATE KEY-----"))
}

/// The file's text, without the byte order mark that some editors add.
fn read_text(path: &Path) -> io::Result<String> {
    match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()),
        Err(error) => Err(io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))),
    }
}

pub(super) fn bad_file(path: &Path, fault: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, format!("{} {fault}", path.display()))
}
