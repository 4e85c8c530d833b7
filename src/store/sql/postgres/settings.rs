//! libpq's settings by name: from a URL or a string of `name=value` words, and else from the `PG*` variables.
//!
//! No error quotes a value, which may be a password.

use std::collections::BTreeMap;

use crate::text::url::{Url, percent_decode, query_pairs};

/// Each setting that libpq knows, and the variable that is its default.
const KNOWN: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("requiressl", "PGREQUIRESSL"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// Going without these would reach another server, or check it less than was asked.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("service", "PGSERVICE"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslpassword", ""),
];

/// These tune what we do in another way: every round trip has a timeout, and text is always UTF-8.
const IGNORED: &[&str] = &[
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "krbsrvname",
    "load_balance_hosts",
    "ssl_max_protocol_version",
    "sslcompression",
    "sslnegotiation",
    "sslsni",
    "tcp_user_timeout",
];

/// Looks an environment variable up.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// It has no `Debug`, to keep the password out of logs.
#[derive(Default)]
pub(super) struct Settings(BTreeMap<&'static str, String>);

impl Settings {
    pub(super) fn read(text: &str, environment: Environment) -> Result<Self, String> {
        let mut settings = Self::default();
        let first_word = text.split('=').next().unwrap_or_default();
        if first_word.contains(':') || !text.contains('=') {
            settings.read_url(text)?;
        } else {
            settings.read_words(text)?;
        }
        for (name, variable) in KNOWN.iter().chain(UNSUPPORTED) {
            if !variable.is_empty()
                && settings.get(name).is_none()
                && let Some(value) = environment(variable)
            {
                settings.set(name, &value).map_err(|fault| format!("{fault} (from {variable})"))?;
            }
        }
        Ok(settings)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        if value.contains('\0') {
            return Err("it holds a NUL character".into());
        }
        if let Some((name, _)) = KNOWN.iter().find(|(known, _)| *known == name) {
            if !value.is_empty() {
                self.0.insert(name, value.into());
            }
            return Ok(());
        }
        match (name, value) {
            // As Java's driver spells it.
            ("ssl", "true" | "1") => self.set("requiressl", "1"),
            ("ssl", "false" | "0") => Ok(()),
            _ if IGNORED.contains(&name) => Ok(()),
            _ if UNSUPPORTED.iter().any(|(unsupported, _)| *unsupported == name) => match value {
                "" => Ok(()),
                _ => Err(format!("bidloop does not support libpq's `{name}`, and will not ignore it")),
            },
            _ if name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') => {
                Err(format!("`{name}` is not one of libpq's settings"))
            }
            _ => Err("it has a setting that is not one of libpq's".into()),
        }
    }

    fn read_url(&mut self, text: &str) -> Result<(), String> {
        let url = Url::parse(text)?;
        if !matches!(url.scheme, "postgres" | "postgresql") {
            return Err("it must start with postgres://".into());
        }
        let password = url.password.unwrap_or_default();
        // The URL is split at its last @. If that was in the query, settings have ended up in the login.
        if holds_setting(&url.user) || holds_setting(&password) {
            return Err("it has an @ after the ?; write %40".into());
        }
        let mut hosts = Vec::new();
        let mut ports = Vec::new();
        for address in url.hosts.split(',') {
            let (host, port) = split_port(address).ok_or("it has an IPv6 address without its closing bracket")?;
            hosts.push(decode(host)?);
            ports.push(port);
        }
        self.set("user", &url.user)?;
        self.set("password", &password)?;
        self.set("host", &hosts.join(","))?;
        if ports.iter().any(|port| !port.is_empty()) {
            self.set("port", &ports.join(","))?;
        }
        self.set("dbname", url.path.strip_prefix('/').unwrap_or_default())?;
        for (name, value) in query_pairs(url.query) {
            self.set(&decode(name)?, &decode(value)?)?;
        }
        Ok(())
    }

    /// Reads, for example, `host=db password='two words'`.
    fn read_words(&mut self, text: &str) -> Result<(), String> {
        let mut rest = text.trim();
        while !rest.is_empty() {
            let (name, after) = rest.split_once('=').ok_or("it has a word without =")?;
            let (value, after) = split_value(after.trim_start()).ok_or("it has a quote that is not closed")?;
            self.set(name.trim_end(), &value)?;
            rest = after.trim_start();
        }
        Ok(())
    }
}

fn decode(text: &str) -> Result<String, &'static str> {
    percent_decode(text).map(String::from).ok_or("it has a % that is not an escape; write %25")
}

fn holds_setting(login: &str) -> bool {
    let mut names = login.split(['?', '&']).skip(1).filter_map(|pair| Some(pair.split_once('=')?.0));
    names.any(|name| name.starts_with("ssl") || KNOWN.iter().any(|(known, _)| *known == name))
}

/// Splits `host`, `host:port` or `[v6]:port`. Either part may be empty.
fn split_port(address: &str) -> Option<(&str, &str)> {
    match address.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, ""))),
        None => Some(address.split_once(':').unwrap_or((address, ""))),
    }
}

/// The value at the front of `text`, without its quotes and backslashes, and what follows it.
fn split_value(text: &str) -> Option<(String, &str)> {
    let is_quoted = text.starts_with('\'');
    let mut characters = text[usize::from(is_quoted)..].chars();
    let mut value = String::new();
    loop {
        match characters.next() {
            None if is_quoted => return None,
            None => break,
            Some('\'') if is_quoted => break,
            Some(space) if space.is_whitespace() && !is_quoted => break,
            Some('\\') => value.extend(characters.next()),
            Some(character) => value.push(character),
        }
    }
    Some((value, characters.as_str()))
}
