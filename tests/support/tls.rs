//! A certificate authority, and the good and bad certificates that it issues.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use tempfile::TempDir;

const LOOPBACK: &[&str] = &["localhost", "127.0.0.1"];

/// Its files, and those of its certificates, last as long as it does.
pub struct Authority {
    /// Its own certificate in PEM: what a client trusts.
    pub file: PathBuf,
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

/// The paths of two PEM files. Only its owner can read the key.
#[derive(Clone)]
pub struct Certificate {
    pub file: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn create() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, format!("Test authority {}", fastrand::u64(..)));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("authority.pem");
        fs::write(&file, issuer.pem()).unwrap();
        Self { file, issuer, folder }
    }

    /// For `localhost` and `127.0.0.1`.
    pub fn good(&self) -> Certificate {
        self.issue(LOOPBACK)
    }

    /// For `elsewhere.example` alone.
    pub fn wrong_name(&self) -> Certificate {
        self.issue(&["elsewhere.example"])
    }

    /// Like [`Authority::good`], but it expired as 2020 began.
    pub fn expired(&self) -> Certificate {
        let mut params = params_for(LOOPBACK);
        params.not_after = date_time_ymd(2020, 1, 1);
        self.sign(&params)
    }

    /// The first name is also the common name.
    pub fn issue(&self, names: &[&str]) -> Certificate {
        self.sign(&params_for(names))
    }

    /// A certificate that is its own authority, as `openssl req -x509` makes them.
    pub fn self_signed(&self, last_year: i32) -> Certificate {
        let mut params = params_for(LOOPBACK);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 12, 31);
        let key = KeyPair::generate().unwrap();
        self.save(&params.self_signed(&key).unwrap(), &key)
    }

    fn sign(&self, params: &CertificateParams) -> Certificate {
        let key = KeyPair::generate().unwrap();
        self.save(&params.signed_by(&key, &self.issuer).unwrap(), &key)
    }

    fn save(&self, certificate: &rcgen::Certificate, key: &KeyPair) -> Certificate {
        let stem = self.folder.path().join(fastrand::u64(..).to_string());
        let saved = Certificate { file: stem.with_extension("pem"), key: stem.with_extension("key") };
        fs::write(&saved.file, certificate.pem()).unwrap();
        fs::write(&saved.key, key.serialize_pem()).unwrap();
        fs::set_permissions(&saved.key, fs::Permissions::from_mode(0o600)).unwrap();
        saved
    }
}

fn params_for(names: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(Vec::from_iter(names.iter().map(|name| name.to_string()))).unwrap();
    params.distinguished_name.push(DnType::CommonName, names[0]);
    params
}
