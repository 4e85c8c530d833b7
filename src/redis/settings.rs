//! Where Redis is, how to log in, and how patient to be.

use std::time::Duration;

use super::Error;
use super::command::LONGEST_TIMEOUT;
use crate::engine::net::link::Address;
use crate::text::url::{Url, percent_decode, query_pairs, split_host_port};

const REDIS_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const MAX_HOSTS: usize = 64;

/// A parsed URL, and the settings that a URL does not hold. It has no `Debug`, to keep passwords out of logs.
#[derive(Clone)]
pub struct Settings {
    /// One server, some of a cluster's nodes, or the sentinels.
    pub(super) contacts: Vec<Address>,
    /// The name under which the sentinels know the primary.
    pub(super) group: Option<String>,
    pub(super) login: Login,
    pub(super) sentinel_login: Login,
    pub(super) timeout: Duration,
    pub(super) silence: Duration,
}

#[derive(Clone, Default)]
pub(super) struct Login {
    pub user: String,
    pub password: Option<String>,
    pub database: u32,
}

impl Settings {
    /// Reads one of these. An error never quotes the URL.
    ///
    /// - `redis://[USER:PASSWORD@]HOST[:PORT][/DB]`, with more hosts after commas for a cluster
    /// - `unix://[USER:PASSWORD@]/PATH[?db=DB]`
    /// - `redis+sentinel://[USER:PASSWORD@]HOST[:PORT],…/NAME[/DB][?sentinel_user=…&sentinel_password=…]`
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
        self.timeout = timeout.min(LONGEST_TIMEOUT);
        self
    }

    /// How long Redis may owe a reply and send nothing, before its connection is given up: 5 seconds unless
    /// set. Raise it if a single command runs for longer. An idle connection is tested as often.
    pub fn silence(mut self, silence: Duration) -> Self {
        self.silence = silence.clamp(Duration::from_millis(1), LONGEST_TIMEOUT);
        self
    }

    fn read(text: &str) -> Result<Self, &'static str> {
        let Url { scheme, user, password, hosts, path, query } = Url::parse(text)?;
        let after_slash = path.get(1..).unwrap_or_default();
        let (contacts, group, database) = match &*scheme.to_ascii_lowercase() {
            "redis" => (addresses(hosts, REDIS_PORT)?, None, after_slash),
            "unix" if hosts.is_empty() && path.len() > 1 => (vec![Address::Unix(path.clone().into())], None, ""),
            "unix" => return Err("a socket needs its whole path, as in unix:///run/redis.sock"),
            "redis+sentinel" => match after_slash.split_once('/').unwrap_or((after_slash, "")) {
                ("", _) => return Err("the primary's name must follow the sentinels, as in /mymaster"),
                (name, database) => (addresses(hosts, SENTINEL_PORT)?, Some(name.to_owned()), database),
            },
            "rediss" | "rediss+sentinel" => {
                return Err(
                    "rediss:// means TLS, which this client lacks; use redis:// through a tunnel such as stunnel",
                );
            }
            _ => return Err("it must start with redis://, unix:// or redis+sentinel://"),
        };
        let mut login = Login { user, password: password.filter(|text| !text.is_empty()), database: number(database)? };
        let mut sentinel_login = Login::default();
        for (name, value) in query_pairs(query) {
            let value = percent_decode(value).ok_or("an option has a % that is not an escape; write %25")?;
            match name {
                "db" => login.database = number(&value)?,
                "sentinel_user" if group.is_some() => sentinel_login.user = value.into(),
                "sentinel_password" if group.is_some() => sentinel_login.password = Some(value.into()),
                _ => return Err("the only options are db and, with sentinels, sentinel_user and sentinel_password"),
            }
        }
        let (timeout, silence) = (Duration::from_secs(5), Duration::from_secs(5));
        Ok(Self { contacts, group, login, sentinel_login, timeout, silence })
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

fn addresses(hosts: &str, default_port: u16) -> Result<Vec<Address>, &'static str> {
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

fn number(database: &str) -> Result<u32, &'static str> {
    if database.is_empty() { Ok(0) } else { database.parse().map_err(|_| "the database must be a number, as in /2") }
}
