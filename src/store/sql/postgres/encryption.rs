//! Whether a connection uses TLS, and whom it trusts: libpq's `sslmode` and its companions.

use std::io;
use std::path::{Path, PathBuf};

use super::settings::Settings;
use crate::engine::net::tls::{self, Identity, Trust};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    /// In the clear, unless the server insists on TLS.
    Allow,
    /// TLS, if the server offers it.
    Prefer,
    Require,
    /// TLS, with a certificate from a trusted authority.
    VerifyCa,
    /// That certificate must also name the host.
    VerifyFull,
}

/// Whether the login must prove that no third party sits inside the TLS connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binding {
    Disable,
    Prefer,
    Require,
}

#[derive(Debug, PartialEq, Eq)]
enum Roots {
    Unchecked,
    /// With `--tls-ca`, if that is given.
    System(Option<PathBuf>),
    File(PathBuf),
}

pub(super) struct Encryption {
    pub mode: SslMode,
    pub binding: Binding,
    roots: Roots,
    certificate_and_key: Option<(PathBuf, PathBuf)>,
}

impl Encryption {
    /// libpq looks for the files that are not named in `home/.postgresql`.
    pub(super) fn read(settings: &Settings, home: Option<&Path>, tls_ca: Option<&Path>) -> Result<Self, String> {
        if settings.get("gssencmode").is_some_and(|mode| !matches!(mode, "disable" | "prefer")) {
            return Err("bidloop has no GSSAPI encryption; use `sslmode` in place of `gssencmode`".into());
        }
        if !matches!(settings.get("ssl_min_protocol_version"), None | Some("TLSv1" | "TLSv1.1" | "TLSv1.2")) {
            return Err("`ssl_min_protocol_version` can be TLSv1.2 at most; set it on the server".into());
        }
        let binding = match settings.get("channel_binding") {
            Some("disable") => Binding::Disable,
            Some("prefer") | None => Binding::Prefer,
            Some("require") => Binding::Require,
            Some(_) => return Err("`channel_binding` must be disable, prefer or require".into()),
        };
        let file = |name, default: &str| {
            let in_home = || Some(home?.join(".postgresql").join(default)).filter(|path| path.exists());
            settings.get(name).map(PathBuf::from).or_else(in_home)
        };
        let certificate_and_key = match (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (Some(_), None) => return Err("`sslcert` needs `sslkey`".into()),
            (None, _) => None,
        };
        let mode = read_mode(settings)?;
        let roots = choose_roots(mode, file("sslrootcert", "root.crt"), tls_ca)?;
        Ok(Self { mode, binding, roots, certificate_and_key })
    }

    pub(super) fn checks_certificate(&self) -> bool {
        self.roots != Roots::Unchecked
    }

    /// It reads the files anew, so a renewed certificate needs no restart.
    pub(super) fn client(&self) -> io::Result<tls::Client> {
        let trust = match &self.roots {
            Roots::Unchecked => Trust::Anyone,
            Roots::System(extra) => Trust::System(extra.as_deref()),
            Roots::File(path) if self.mode == SslMode::VerifyFull => Trust::File(path),
            Roots::File(path) => Trust::FileAnyName(path),
        };
        match &self.certificate_and_key {
            Some((certificate, key)) => tls::Client::new(trust, Some(&Identity::load(certificate, key)?)),
            None => tls::Client::new(trust, None),
        }
    }
}

fn read_mode(settings: &Settings) -> Result<SslMode, &'static str> {
    let mode = match settings.get("sslmode") {
        Some("disable") => SslMode::Disable,
        Some("allow") => SslMode::Allow,
        Some("prefer") => SslMode::Prefer,
        Some("require") => SslMode::Require,
        Some("verify-ca") => SslMode::VerifyCa,
        Some("verify-full") => SslMode::VerifyFull,
        Some(_) => return Err("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"),
        None if settings.get("sslrootcert") == Some("system") => SslMode::VerifyFull,
        // Whoever names a certificate expects TLS, though libpq would go on without it.
        None if settings.get("sslrootcert").is_some() || settings.get("sslcert").is_some() => SslMode::Require,
        None => SslMode::Prefer,
    };
    match settings.get("requiressl") {
        None | Some("0" | "false") => Ok(mode),
        Some(_) => Ok(mode.max(SslMode::Require)),
    }
}

fn choose_roots(mode: SslMode, root_file: Option<PathBuf>, tls_ca: Option<&Path>) -> Result<Roots, &'static str> {
    let tls_ca = tls_ca.map(PathBuf::from);
    match (mode, root_file) {
        (SslMode::VerifyFull, Some(file)) if file == Path::new("system") => Ok(Roots::System(tls_ca)),
        (SslMode::VerifyFull, None) => Ok(Roots::System(tls_ca)),
        // Anyone can get a certificate for some name from the system's authorities.
        (_, Some(file)) if file == Path::new("system") => Err("`sslrootcert=system` needs `sslmode=verify-full`"),
        (_, Some(file)) => Ok(Roots::File(file)),
        (SslMode::VerifyCa, None) => {
            tls_ca.map(Roots::File).ok_or("`sslmode=verify-ca` needs `sslrootcert` or --tls-ca")
        }
        (_, None) => Ok(Roots::Unchecked),
    }
}
