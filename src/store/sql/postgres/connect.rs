//! From a target to a connection: choosing a host, and agreeing on TLS.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::ops::ControlFlow;
use std::os::unix::net::UnixStream;

use super::client::Client;
use super::encryption::SslMode;
use super::failure::Failure;
use super::login::{Transport, log_in};
use super::socket::{Socket, dial_tcp};
use super::target::{Host, Role, Target};
use crate::engine::net::link::Address;
use crate::store::sql::backend::Statement;
use crate::store::sql::error::{Cause, Error};

/// Its length, and a number that no version of the protocol has.
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// Returns the first host that is there and has the wanted role, with its place in the list.
pub(super) fn connect(target: &Target) -> Result<(usize, Client), Error> {
    if target.role == Role::PreferStandby {
        return connect_to_role(target, Role::Standby).or_else(|_| connect_to_role(target, Role::Any));
    }
    connect_to_role(target, target.role)
}

fn connect_to_role(target: &Target, role: Role) -> Result<(usize, Client), Error> {
    let mut reasons = Vec::new();
    for (index, host) in target.hosts.iter().enumerate() {
        let error = match connect_to_host(target, host).and_then(|client| check_role(client, role)) {
            Ok(client) => return Ok((index, client)),
            Err(failure) => failure.explain(&host.address),
        };
        // As in libpq, a server that turns us down ends the search. So does one that rejects our `options`.
        if !matches!(error.cause, Cause::Away | Cause::Busy | Cause::DiskFull) {
            return Err(Error::new(Cause::Refused, error.message));
        }
        reasons.push(error.message);
    }
    Err(Error::new(Cause::Away, reasons.join("; ")))
}

fn connect_to_host(target: &Target, host: &Host) -> Result<Client, Failure> {
    let (name, port) = match &host.address {
        Address::Tcp(name, port) => (name, *port),
        // As in libpq, `sslmode` does not apply to a socket that never leaves the machine.
        Address::Unix(path) => {
            let socket = UnixStream::connect(path)?;
            socket.set_timeout(target.connect_timeout)?;
            return log_in(Box::new(socket), Transport::Clear, target, host);
        }
    };
    let dial = || dial_tcp(name, port, target.connect_timeout);
    let in_the_clear = || log_in(Box::new(dial()?), Transport::Clear, target, host);
    let with_tls = || connect_with_tls(dial, target, host);
    match target.encryption.mode {
        SslMode::Disable => in_the_clear(),
        SslMode::Allow | SslMode::Prefer if !cfg!(feature = "tls") => in_the_clear(),
        SslMode::Allow => match in_the_clear() {
            Err(failure) if failure.is_login_refused() => with_tls()?.ok_or(failure),
            outcome => outcome,
        },
        SslMode::Prefer => match with_tls() {
            Ok(Some(client)) => Ok(client),
            Ok(None) => in_the_clear(),
            // The server may have a `hostnossl` line for us, or no cipher in common with us.
            Err(failure @ (Failure::Server { .. } | Failure::Unacceptable(_)))
                if !target.encryption.checks_certificate() =>
            {
                in_the_clear().map_err(|_| failure)
            }
            Err(failure) => Err(failure),
        },
        SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => with_tls()?.ok_or_else(|| {
            Failure::Unacceptable("it does not offer TLS, which was asked for; set `ssl = on` there".into())
        }),
    }
}

/// `None` if the server has no TLS.
fn connect_with_tls(
    dial: impl Fn() -> io::Result<TcpStream>,
    target: &Target,
    host: &Host,
) -> Result<Option<Client>, Failure> {
    let tls = target.encryption.client().map_err(|error| Failure::Unacceptable(error.to_string()))?;
    let mut socket = dial()?;
    socket.write_all(&TLS_REQUEST)?;
    // Exactly one byte, so that nothing which came in the clear can pass for a part of the encrypted stream.
    let mut answer = [0];
    socket.read_exact(&mut answer)?;
    match &answer {
        b"S" => {}
        b"N" => return Ok(None),
        _ => return Err(io::Error::other("it cannot take a connection now, or its answer is not PostgreSQL's").into()),
    }
    let stream = tls.connect_blocking(&host.name, socket)?;
    let transport = if target.encryption.checks_certificate() { Transport::VerifiedTls } else { Transport::Tls };
    log_in(Box::new(stream), transport, target, host).map(Some)
}

fn check_role(mut client: Client, role: Role) -> Result<Client, Failure> {
    let (sql, otherwise) = match role {
        Role::Any | Role::PreferStandby => return Ok(client),
        Role::ReadWrite => ("SELECT current_setting('transaction_read_only') = 'off'", "it is read-only"),
        Role::ReadOnly => ("SELECT current_setting('transaction_read_only') = 'on'", "it is not read-only"),
        Role::Primary => ("SELECT NOT pg_is_in_recovery()", "it is a standby"),
        Role::Standby => ("SELECT pg_is_in_recovery()", "it is not a standby"),
    };
    let mut fits = false;
    client.run(Statement { sql, parameters: &[], input: None }, &mut |row| {
        fits = row.integer(0) == Ok(1);
        ControlFlow::Continue(())
    })?;
    if fits { Ok(client) } else { Err(io::Error::other(otherwise).into()) }
}
