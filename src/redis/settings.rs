//! Where Redis is, how to log in, and how patient to be.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::command::MAX_TIMEOUT;
use super::error::Error;
use crate::engine::net::link::Address;
use crate::engine::net::tls::{self, Identity, Trust};
use crate::text::url::{Url, percent_decode, query_pairs, split_host_port};

const REDIS_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const MAX_HOSTS: usize = 64;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// A parsed URL, and the settings that a URL does not hold. It has no `Debug`, to keep passwords out of logs.
#[derive(Clone)]
pub struct Settings {
    /// One server, some of a cluster's nodes, or the sentinels.
    pub(super) contacts: Vec<Address>,
    /// The name under which the sentinels know the primary.
    pub(super) primary_name: Option<String>,
    pub(super) login: Login,
    pub(super) sentinel_login: Login,
    pub(super) timeout: Duration,
    pub(super) silence: Duration,
    uses_tls: bool,
    tls_ca: Option<PathBuf>,
    /// What to show to a server that asks its clients for a certificate.
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
}

/// What a new connection says to a server, and asks of it.
#[derive(Clone, Default)]
pub(super) struct Login {
    pub user: String,
    pub password: Option<String>,
    pub database: u32,
    /// The major and the minor number.
    pub min_version: Option<(u32, u32)>,
}

impl Settings {
    /// Reads one of these. An error never quotes the URL.
    ///
    /// - `redis://[USER:PASSWORD@]HOST[:PORT][/DB]`, with more hosts after commas for a cluster
    /// - `unix://[USER:PASSWORD@]/PATH[?db=DB]`
    /// - `redis+sentinel://[USER:PASSWORD@]HOST[:PORT],…/NAME[/DB][?sentinel_user=…&sentinel_password=…]`
    ///
    /// `rediss://` and `rediss+sentinel://` mean TLS to every server, and need the feature `tls`. Their options
    /// `tls_cert=FILE` and `tls_key=FILE` give the client a certificate of its own.
    pub fn parse(url: &str) -> Result<Self, Error> {
        Self::read(url).map_err(|why| Error::Invalid(format!("the Redis URL is not usable: {why}")))
    }

    /// Replaces the URL's password.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.login.password = Some(password.into());
        self
    }

    /// How long a command without a deadline of its own may take: 5 seconds unless set.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(MAX_TIMEOUT);
        self
    }

    /// How long Redis may owe a reply and send nothing, before its connection is given up: 5 seconds unless
    /// set. Raise it if a single command runs for longer. An idle connection is tested as often.
    pub fn silence(mut self, silence: Duration) -> Self {
        self.silence = silence.clamp(Duration::from_millis(1), MAX_TIMEOUT);
        self
    }

    /// Trusts the authorities in this PEM file beside the system's, if the URL asks for TLS.
    pub fn tls_ca(mut self, file: impl Into<PathBuf>) -> Self {
        self.tls_ca = Some(file.into());
        self
    }

    /// Refuses any server that is older than this version of Redis. Valkey counts by its own number, from 7.2.
    pub fn min_version(mut self, major: u32, minor: u32) -> Self {
        self.login.min_version = Some((major, minor));
        self
    }

    fn read(text: &str) -> Result<Self, &'static str> {
        let Url { scheme, user, password, hosts, path, query } = Url::parse(text)?;
        let scheme = scheme.to_ascii_lowercase();
        let password = password.filter(|password| !password.is_empty());
        let mut settings = Self {
            contacts: Vec::new(),
            primary_name: None,
            login: Login { user, password, ..Login::default() },
            sentinel_login: Login::default(),
            timeout: DEFAULT_TIMEOUT,
            silence: DEFAULT_TIMEOUT,
            uses_tls: scheme.starts_with("rediss"),
            tls_ca: None,
            tls_cert: None,
            tls_key: None,
        };
        let after_slash = path.get(1..).unwrap_or_default();
        match &*scheme {
            "redis" | "rediss" => {
                settings.contacts = read_hosts(hosts, REDIS_PORT)?;
                settings.login.database = read_database(after_slash)?;
            }
            "redis+sentinel" | "rediss+sentinel" => {
                let (name, database) = after_slash.split_once('/').unwrap_or((after_slash, ""));
                if name.is_empty() {
                    return Err("the primary's name must follow the sentinels, as in /mymaster");
                }
                settings.contacts = read_hosts(hosts, SENTINEL_PORT)?;
                settings.primary_name = Some(name.to_owned());
                settings.login.database = read_database(database)?;
            }
            "unix" if hosts.is_empty() && path.len() > 1 => settings.contacts.push(Address::Unix(path.clone().into())),
            "unix" => return Err("a socket needs its whole path, as in unix:///run/redis.sock"),
            _ => {
                return Err("it must start with redis://, rediss://, unix://, redis+sentinel:// or rediss+sentinel://");
            }
        }
        for (name, value) in query_pairs(query) {
            let value = percent_decode(value).ok_or("an option has a % that is not an escape; write %25")?;
            settings.read_option(name, value.into_owned())?;
        }
        if settings.tls_cert.is_some() != settings.tls_key.is_some() {
            return Err("tls_cert and tls_key go together");
        }
        Ok(settings)
    }

    fn read_option(&mut self, name: &str, value: String) -> Result<(), &'static str> {
        let has_sentinels = self.primary_name.is_some();
        match name {
            "db" => self.login.database = read_database(&value)?,
            "sentinel_user" if has_sentinels => self.sentinel_login.user = value,
            "sentinel_password" if has_sentinels => self.sentinel_login.password = Some(value),
            "tls_cert" if self.uses_tls => self.tls_cert = Some(value.into()),
            "tls_key" if self.uses_tls => self.tls_key = Some(value.into()),
            _ => {
                return Err("the only options are db; with sentinels, sentinel_user and sentinel_password; \
                            and with rediss://, which means TLS, tls_cert and tls_key");
            }
        }
        Ok(())
    }

    /// Reads the certificates, if the URL asks for TLS.
    pub(super) fn tls_client(&self) -> Result<Option<tls::Client>, Error> {
        if !self.uses_tls {
            return Ok(None);
        }
        match self.load_tls_client() {
            Ok(client) => Ok(Some(client)),
            Err(error) => Err(Error::Invalid(format!("cannot use TLS for Redis: {error}"))),
        }
    }

    fn load_tls_client(&self) -> io::Result<tls::Client> {
        let identity = match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => Some(Identity::load(certificate, key)?),
            _ => None,
        };
        // Whoever has a certificate for a host in the URL is trusted to name the other servers anyway.
        let mut hosts = Vec::new();
        for contact in &self.contacts {
            if let Address::Tcp(host, _) = contact {
                hosts.push(host.as_str());
            }
        }
        tls::Client::with_aliases(Trust::System(self.tls_ca.as_deref()), identity.as_ref(), &hosts)
    }

    /// Going on as the default user would be a silent change of identity.
    pub(super) fn check(&self) -> Result<(), Error> {
        if [&self.login, &self.sentinel_login].iter().any(|login| !login.user.is_empty() && login.password.is_none()) {
            let why = "the Redis URL has a user but no password; write USER:PASSWORD@, or :PASSWORD@ for no user";
            return Err(Error::Invalid(why.into()));
        }
        Ok(())
    }
}

fn read_hosts(hosts: &str, default_port: u16) -> Result<Vec<Address>, &'static str> {
    if hosts.split(',').nth(MAX_HOSTS).is_some() {
        return Err("it names more than 64 hosts; a few are enough to find the rest");
    }
    let address = |text| match split_host_port(text) {
        Some((host, port)) if !host.is_empty() && port != Some(0) => {
            Ok(Address::Tcp(host.into(), port.unwrap_or(default_port)))
        }
        _ => Err("a host is written NAME, NAME:PORT or [IPV6]:PORT, with a port from 1 to 65535"),
    };
    hosts.split(',').map(address).collect()
}

fn read_database(database: &str) -> Result<u32, &'static str> {
    if database.is_empty() { Ok(0) } else { database.parse().map_err(|_| "the database must be a number, as in /2") }
}
