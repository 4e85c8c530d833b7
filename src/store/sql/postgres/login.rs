//! Logging in, and checking that the server is one that we can work with.

use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::client::Client;
use super::encryption::Binding;
use super::failure::Failure;
use super::socket::Socket;
use super::target::{Host, Target};

const OLDEST_VERSION: u32 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    Clear,
    /// Encrypted, to whoever answered.
    Tls,
    VerifiedTls,
}

pub(super) fn log_in(
    socket: Box<dyn Socket>,
    transport: Transport,
    target: &Target,
    host: &Host,
) -> Result<Client, Failure> {
    let digest = socket.certificate_digest();
    let mut client = Client::new(socket);
    let settings = [
        ("user", &*target.user),
        ("database", &target.database),
        ("application_name", &target.application_name),
        ("options", &target.options),
        ("client_encoding", "UTF8"),
    ];
    frontend::startup_message(settings.into_iter().filter(|(_, value)| !value.is_empty()), &mut client.output)?;
    authenticate(&mut client, transport, digest, target, host)?;
    loop {
        match receive(&mut client)? {
            Message::ParameterStatus(status) => check_setting(status.name()?, status.value()?)?,
            Message::ReadyForQuery(_) => return Ok(client),
            _ => {}
        }
    }
}

fn authenticate(
    client: &mut Client,
    transport: Transport,
    digest: Option<Vec<u8>>,
    target: &Target,
    host: &Host,
) -> Result<(), Failure> {
    let password = || target.password_for(host).ok_or_else(|| unacceptable("it wants a password; add one to the URL"));
    let request = receive(client)?;
    let offers_binding = match &request {
        Message::AuthenticationSasl(offer) => offer.mechanisms().any(|name| Ok(name == SCRAM_SHA_256_PLUS))?,
        _ => false,
    };
    let digest = digest.filter(|_| offers_binding && target.encryption.binding != Binding::Disable);
    if digest.is_none() && target.encryption.binding == Binding::Require {
        return Err(unacceptable(
            "`channel_binding=require` needs TLS, scram-sha-256 and a certificate signed with SHA-256 or SHA-384",
        ));
    }
    match request {
        Message::AuthenticationOk => return Ok(()),
        Message::AuthenticationSasl(_) => scram(client, &password()?, digest)?,
        Message::AuthenticationMd5Password(challenge) => {
            let hash = md5_hash(target.user.as_bytes(), password()?.as_bytes(), challenge.salt());
            frontend::password_message(hash.as_bytes(), &mut client.output)?;
        }
        // Tokens and directories need the password itself. Only a server that has proved its name gets it.
        Message::AuthenticationCleartextPassword if transport == Transport::VerifiedTls => {
            frontend::password_message(password()?.as_bytes(), &mut client.output)?;
        }
        Message::AuthenticationCleartextPassword => {
            return Err(unacceptable(
                "it asks for the password itself; use `sslmode=verify-full`, or scram-sha-256 in pg_hba.conf",
            ));
        }
        _ => return Err(unknown_method()),
    }
    match receive(client)? {
        Message::AuthenticationOk => Ok(()),
        _ => Err(unknown_method()),
    }
}

/// Each side proves that it knows the password, and neither sends it.
fn scram(client: &mut Client, password: &str, digest: Option<Vec<u8>>) -> Result<(), Failure> {
    let (mechanism, binding) = match digest {
        Some(digest) => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(digest)),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let mut exchange = ScramSha256::new(password.as_bytes(), binding);
    frontend::sasl_initial_response(mechanism, exchange.message(), &mut client.output)?;
    let Message::AuthenticationSaslContinue(challenge) = receive(client)? else { return Err(unknown_method()) };
    exchange.update(challenge.data())?;
    frontend::sasl_response(exchange.message(), &mut client.output)?;
    let Message::AuthenticationSaslFinal(proof) = receive(client)? else { return Err(unknown_method()) };
    Ok(exchange.finish(proof.data())?)
}

fn check_setting(name: &str, value: &str) -> Result<(), Failure> {
    let major = value.split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default();
    match name {
        "server_version" if major.parse().is_ok_and(|major: u32| major < OLDEST_VERSION) => Err(Failure::Unacceptable(
            format!("it is version {value}, and bidloop needs PostgreSQL {OLDEST_VERSION} or later"),
        )),
        // SQL_ASCII keeps whatever bytes it is given.
        "server_encoding" if !matches!(value, "UTF8" | "SQL_ASCII") => Err(Failure::Unacceptable(format!(
            "the database's encoding is {value}, which cannot hold all text; use one created with ENCODING 'UTF8'"
        ))),
        _ => Ok(()),
    }
}

fn receive(client: &mut Client) -> Result<Message, Failure> {
    loop {
        match client.receive()? {
            Message::ErrorResponse(error) => return Err(Failure::from_server(&error)),
            Message::NoticeResponse(_) => {}
            message => return Ok(message),
        }
    }
}

fn unacceptable(reason: &str) -> Failure {
    Failure::Unacceptable(reason.into())
}

fn unknown_method() -> Failure {
    unacceptable("it asks for a login that bidloop does not offer; use scram-sha-256 in pg_hba.conf")
}
