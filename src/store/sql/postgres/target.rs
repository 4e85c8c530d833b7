//! Which servers to try, and as whom: the settings, with libpq's defaults filled in.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::encryption::Encryption;
use super::passfile;
use super::settings::{Environment, Settings};
use crate::engine::net::link::Address;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Where distributions keep the server's socket. PostgreSQL's own default is /tmp.
const SOCKET_FOLDER: &str = "/var/run/postgresql";

/// It has no `Debug`, to keep the password out of logs.
pub(super) struct Target {
    /// In the order in which they are tried.
    pub hosts: Vec<Host>,
    pub user: String,
    password: Option<String>,
    passfile: Option<PathBuf>,
    pub database: String,
    pub application_name: String,
    /// Settings for the session, such as `-c search_path=ads`.
    pub options: String,
    pub connect_timeout: Duration,
    pub role: Role,
    pub encryption: Encryption,
}

pub(super) struct Host {
    pub address: Address,
    /// What its certificate and the password file call it.
    pub name: String,
    port: u16,
}

/// `target_session_attrs`: which kind of server will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Target {
    pub(super) fn read(text: &str, tls_ca: Option<&Path>, environment: Environment) -> Result<Self, String> {
        let settings = Settings::read(text, environment)?;
        let home = environment("HOME").map(PathBuf::from);
        let user = settings.get("user").map(String::from).or_else(system_user).or_else(|| environment("USER"));
        let user = user.ok_or("it must name a user, as in postgres://USER:PASSWORD@HOST/DATABASE")?;
        let application_name = settings.get("application_name").or(settings.get("fallback_application_name"));
        Ok(Self {
            hosts: read_hosts(&settings)?,
            password: settings.get("password").map(String::from),
            passfile: settings.get("passfile").map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(".pgpass"))),
            database: settings.get("dbname").unwrap_or(&user).into(),
            user,
            application_name: application_name.unwrap_or("bidloop").into(),
            options: settings.get("options").unwrap_or_default().into(),
            connect_timeout: read_connect_timeout(&settings)?,
            role: read_role(&settings)?,
            encryption: Encryption::read(&settings, home.as_deref(), tls_ca)?,
        })
    }

    /// The password file is read anew each time, so a rotated password needs no restart.
    pub(super) fn password_for(&self, host: &Host) -> Option<String> {
        let wanted = [&*host.name, &host.port.to_string(), &self.database, &self.user];
        self.password.clone().or_else(|| passfile::look_up(self.passfile.as_ref()?, wanted))
    }
}

fn read_hosts(settings: &Settings) -> Result<Vec<Host>, &'static str> {
    let list = |name| settings.get(name).map_or(Vec::new(), |text| text.split(',').map(str::trim).collect());
    let names = list("host");
    let numbers = list("hostaddr");
    let ports = list("port");
    let count = names.len().max(numbers.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&numbers.len()) {
        return Err("`host` and `hostaddr` must list as many servers");
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err("it must have one port, or one for each host");
    }
    let mut hosts = Vec::new();
    for index in 0..count {
        let port = match ports.get(index).or(ports.first()) {
            None | Some(&"") => DEFAULT_PORT,
            Some(digits) => digits.parse().map_err(|_| "its port is not a number up to 65535")?,
        };
        hosts.push(host(names.get(index).unwrap_or(&""), numbers.get(index).unwrap_or(&""), port)?);
    }
    Ok(hosts)
}

fn host(name: &str, ip_address: &str, port: u16) -> Result<Host, &'static str> {
    let socket_in = |folder: &str| Address::Unix(format!("{folder}/.s.PGSQL.{port}").into());
    let in_host_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:%".contains(&byte);
    let (address, name) = match (name, ip_address) {
        ("", "") if Path::new(SOCKET_FOLDER).is_dir() => (socket_in(SOCKET_FOLDER), "localhost"),
        ("", "") => (socket_in("/tmp"), "localhost"),
        (SOCKET_FOLDER, "") => (socket_in(name), "localhost"),
        (_, "") if name.starts_with('/') => (socket_in(name), name),
        (_, "") if name.bytes().all(in_host_name) => (Address::Tcp(name.into(), port), name),
        (_, "") => return Err("its host is neither a name, an address nor a folder"),
        ("", _) => (Address::Tcp(ip_address.into(), port), ip_address),
        (_, _) => (Address::Tcp(ip_address.into(), port), name),
    };
    Ok(Host { address, name: name.into(), port })
}

/// To libpq, 0 means no limit. Here it means the default, so that a silent server is noticed.
fn read_connect_timeout(settings: &Settings) -> Result<Duration, &'static str> {
    match settings.get("connect_timeout").map(|seconds| seconds.trim().parse::<i32>()) {
        None | Some(Ok(..=0)) => Ok(DEFAULT_CONNECT_TIMEOUT),
        Some(Ok(seconds)) => Ok(Duration::from_secs(seconds as u64)),
        Some(Err(_)) => Err("`connect_timeout` must be whole seconds"),
    }
}

fn read_role(settings: &Settings) -> Result<Role, &'static str> {
    match settings.get("target_session_attrs") {
        Some("any") | None => Ok(Role::Any),
        Some("read-write") => Ok(Role::ReadWrite),
        Some("read-only") => Ok(Role::ReadOnly),
        Some("primary") => Ok(Role::Primary),
        Some("standby") => Ok(Role::Standby),
        Some("prefer-standby") => Ok(Role::PreferStandby),
        Some(_) => Err("`target_session_attrs` must be any, read-write, read-only, primary, standby or prefer-standby"),
    }
}

/// From the file itself, because a static binary cannot load the system's modules for looking users up.
fn system_user() -> Option<String> {
    let id = fs::metadata("/proc/self").ok()?.uid().to_string();
    let users = fs::read_to_string("/etc/passwd").ok()?;
    let line = users.lines().find(|line| line.split(':').nth(2) == Some(&id))?;
    line.split(':').next().map(String::from)
}

#[cfg(test)]
mod tests {
    use super::super::encryption::SslMode;
    use super::*;

    fn read(text: &str, variables: &[(&str, &str)]) -> Result<Target, String> {
        let environment = |wanted: &str| Some(variables.iter().find(|(name, _)| *name == wanted)?.1.to_owned());
        Target::read(text, None, &environment)
    }

    fn addresses(text: &str, variables: &[(&str, &str)]) -> Vec<String> {
        read(text, variables).unwrap().hosts.iter().map(|host| host.address.to_string()).collect()
    }

    #[test]
    fn hosts_and_ports_pair_up_as_in_libpq() {
        assert_eq!(addresses("postgres://u@a:1,[::1],b:3/d", &[]), ["a:1", "[::1]:5432", "b:3"]);
        assert_eq!(addresses("postgres://u@/d?host=a,b&port=7", &[]), ["a:7", "b:7"]);
        assert_eq!(addresses("postgres://u@%2Frun%2Fpg:7/d", &[]), ["/run/pg/.s.PGSQL.7"]);
        assert_eq!(addresses("user=u host = a hostaddr=127.0.0.1", &[("PGPORT", "9")]), ["127.0.0.1:9"]);
        assert_eq!(addresses("postgres://u@", &[("PGHOST", "a")]), ["a:5432"]);
        assert!(read("postgres://u@/d?host=a,b,c&port=1,2", &[]).is_err());
    }

    #[test]
    fn the_text_comes_before_a_variable_and_a_variable_before_a_default() {
        let variables = [("PGUSER", "ann"), ("PGPASSWORD", "unused"), ("PGSSLMODE", "verify-full")];
        let target = read(r"host=a password='two \'words' connect_timeout=9", &variables).unwrap();
        assert_eq!((&*target.user, &*target.database), ("ann", "ann"));
        assert_eq!(target.password.as_deref(), Some("two 'words"));
        assert_eq!(target.connect_timeout, Duration::from_secs(9));
        assert_eq!(target.encryption.mode, SslMode::VerifyFull);
    }

    #[test]
    fn every_way_to_ask_for_tls_requires_it() {
        for query in ["sslmode=require", "ssl=true", "requiressl=1", "sslrootcert=a", "sslcert=a&sslkey=b"] {
            let target = read(&format!("postgres://u@a/d?{query}"), &[]).unwrap();
            assert_eq!(target.encryption.mode, SslMode::Require, "{query}");
        }
        assert_eq!(read("postgres://u@a", &[("PGREQUIRESSL", "1")]).unwrap().encryption.mode, SslMode::Require);
    }

    #[test]
    fn a_check_that_cannot_be_made_is_refused_by_name() {
        for name in ["sslcrl", "requirepeer", "require_auth", "service", "gssencmode", "ssl_min_protocol_version"] {
            let fault = read(&format!("postgres://u@a/d?{name}=require"), &[]).err().unwrap();
            assert!(fault.contains(name), "{fault}");
        }
        assert!(read("postgres://u@a", &[("PGSSLCRL", "revoked.pem")]).err().unwrap().contains("PGSSLCRL"));
    }
}
