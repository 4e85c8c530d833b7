//! The one place that puts a failure of TLS into words.

use std::io::{self, ErrorKind};
use std::{error, fmt};

use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError, Error};

use crate::text::time::format_rfc3339;

#[derive(Debug)]
struct Failure(String);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TLS failed: {}", self.0)
    }
}

impl error::Error for Failure {}

/// Whether the error came from TLS itself, and not from the socket under it. Its kind is then
/// `InvalidData`, unless the handshake merely broke off.
pub fn is_tls_failure(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<Failure>())
}

pub(super) fn failure(cause: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, Failure(cause.into()))
}

/// The error for a caller to give when it stops waiting for a handshake.
pub fn handshake_timed_out() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, Failure("the peer did not finish the handshake; it may not speak TLS".into()))
}

pub(super) fn closed_in_handshake() -> io::Error {
    let cause = "the peer closed the connection during the handshake; it may not speak TLS";
    io::Error::new(ErrorKind::UnexpectedEof, Failure(cause.into()))
}

pub(super) fn explain(error: Error) -> io::Error {
    match error {
        Error::InvalidCertificate(fault) => failure(explain_certificate(&fault)),
        Error::InvalidMessage(_) => failure("the peer does not speak TLS on this port"),
        Error::AlertReceived(AlertDescription::CertificateRequired) => {
            failure("the server demands a certificate of its clients")
        }
        Error::AlertReceived(AlertDescription::UnknownCA) => {
            failure("the peer does not know the authority that issued our certificate")
        }
        Error::AlertReceived(AlertDescription::CertificateExpired) => {
            failure("the peer says that our certificate has expired")
        }
        other => failure(other.to_string()),
    }
}

pub(super) fn explain_certificate(fault: &CertificateError) -> String {
    match fault {
        CertificateError::NotValidForNameContext { expected, presented } => {
            let names = if presented.is_empty() { "none".to_owned() } else { presented.join(", ") };
            format!("the certificate is not for the name {}; its subject alternative names: {names}", expected.to_str())
        }
        CertificateError::ExpiredContext { not_after, .. } => {
            format!("the certificate expired at {}; renew it", format_time(*not_after))
        }
        CertificateError::NotValidYetContext { not_before, .. } => {
            format!("the certificate is not valid before {}; check this machine's clock", format_time(*not_before))
        }
        // A bad signature means an authority that has the name of a trusted one, and another key.
        fault
            if matches!(fault, CertificateError::UnknownIssuer | CertificateError::BadSignature)
                || is_authority(fault) =>
        {
            "the certificate comes from an unknown authority; to trust the authority, give its certificate with \
             --tls-ca (or sslrootcert, for PostgreSQL)"
                .to_owned()
        }
        fault if is_named(fault, "UnsupportedCertVersion") => {
            "the certificate is of X.509's version 1; issue it again with a subjectAltName, which makes it version 3"
                .to_owned()
        }
        other => format!("the certificate cannot be used: {other}"),
    }
}

/// Whether the fault is that the server showed an authority's own certificate.
pub(super) fn is_authority(fault: &CertificateError) -> bool {
    is_named(fault, "CaUsedAsEndEntity")
}

/// rustls tells some faults apart only in words.
fn is_named(fault: &CertificateError, name: &str) -> bool {
    matches!(fault, CertificateError::Other(cause) if cause.to_string().contains(name))
}

fn format_time(time: UnixTime) -> String {
    format_rfc3339(time.as_secs() as i64 * 1000)
}
