//! What a `postgres://` URL says.

use crate::engine::net::link::Address;
use crate::text::url::{Url, percent_decode, query_pairs, split_host_port};

/// It has no `Debug`, to keep the password out of logs.
pub(in crate::store) struct Target {
    pub address: Address,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub application_name: String,
    /// Settings for the session, such as `-c search_path=ads`.
    pub options: String,
}

const NO_TLS: &str = "it asks for TLS, which bidloop does not speak and will not go without; \
                      connect through a local tunnel such as stunnel or PgBouncer";

impl Target {
    /// The error never quotes the text, which may hold a password.
    pub(in crate::store) fn parse(text: &str) -> Result<Self, &'static str> {
        let Url { scheme, mut user, mut password, hosts, path, query } = Url::parse(text)?;
        if !matches!(scheme, "postgres" | "postgresql") {
            return Err("it must start with postgres://");
        }
        // The URL is split at its last @. If that was in the query, settings have ended up in the login.
        if [Some(&user), password.as_ref()].into_iter().flatten().any(|login| looks_like_query(login)) {
            return Err("it has an @ after the ?; write %40");
        }
        let (host, mut port) = split_host_port(hosts).ok_or("it must name one host, and may add a port")?;
        let (mut host, mut database) = (host.to_owned(), path.trim_start_matches('/').to_owned());
        let (mut application_name, mut options) = ("bidloop".to_owned(), String::new());
        for (name, value) in query_pairs(query) {
            let value = percent_decode(value).ok_or("it has a % that is not an escape; write %25")?.into_owned();
            match (name, &*value) {
                ("sslmode" | "channel_binding" | "gssencmode", "disable" | "allow" | "prefer") => {}
                ("ssl" | "requiressl", "false" | "0") => {}
                ("requiressl" | "channel_binding" | "gssencmode", _) => return Err(NO_TLS),
                _ if name.starts_with("ssl") => return Err(NO_TLS),
                ("host", _) => host = value,
                ("port", _) => port = Some(value.parse().map_err(|_| "its port is not a number up to 65535")?),
                ("user", _) => user = value,
                ("password", _) => password = Some(value),
                ("dbname", _) => database = value,
                ("application_name", _) => application_name = value,
                ("options", _) => options = value,
                _ => {
                    return Err("after the ? it may have only host, port, user, password, dbname, application_name, \
                                options and sslmode");
                }
            }
        }
        if user.is_empty() || host.is_empty() {
            return Err("it must name a user and a host, as in postgres://USER:PASSWORD@HOST/DATABASE");
        }
        if [&user, &database, &application_name, &options].iter().any(|text| text.contains('\0')) {
            return Err("it holds a NUL character");
        }
        let port = port.unwrap_or(5432);
        let address = match host.starts_with('/') {
            true => Address::Unix(format!("{host}/.s.PGSQL.{port}").into()),
            false => Address::Tcp(host, port),
        };
        Ok(Self { address, user, password, database, application_name, options })
    }
}

fn looks_like_query(login: &str) -> bool {
    let known = ["ssl", "host=", "port=", "user=", "password=", "dbname=", "application_name=", "options="];
    login.split(['?', '&']).skip(1).any(|setting| known.iter().any(|name| setting.starts_with(name)))
}
