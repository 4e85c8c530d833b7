//! Connecting and logging in.

use std::time::Duration;

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::client::Client;
use super::failure::Failure;
use super::socket;
use crate::store::postgres::target::Target;

pub(super) fn connect(target: &Target) -> Result<Client, Failure> {
    let mut client = Client::new(socket::dial(&target.address, Duration::from_secs(5))?);
    let settings = [
        ("user", &*target.user),
        ("database", &target.database),
        ("application_name", &target.application_name),
        ("options", &target.options),
        ("client_encoding", "UTF8"),
    ];
    frontend::startup_message(settings.into_iter().filter(|(_, value)| !value.is_empty()), &mut client.output)?;
    authenticate(&mut client, target)?;
    loop {
        match client.receive()? {
            Message::ReadyForQuery(_) => return Ok(client),
            Message::ErrorResponse(error) => return Err(Failure::from_server(&error)),
            _ => {}
        }
    }
}

fn authenticate(client: &mut Client, target: &Target) -> Result<(), Failure> {
    let missing = || Failure::Unacceptable("it wants a password; add one to the URL".into());
    let password = || target.password.as_deref().map(str::as_bytes).ok_or_else(missing);
    let mut scram: Option<ScramSha256> = None;
    // No method takes more steps than SCRAM's four.
    for _ in 0..4 {
        match (client.receive()?, &mut scram) {
            // With SCRAM under way, the server has yet to prove that it knows the password too.
            (Message::AuthenticationOk, None) => return Ok(()),
            (Message::AuthenticationSasl(_), None) => {
                let scram = scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut client.output)?;
            }
            (Message::AuthenticationSaslContinue(challenge), Some(scram)) => {
                scram.update(challenge.data())?;
                frontend::sasl_response(scram.message(), &mut client.output)?;
            }
            (Message::AuthenticationSaslFinal(proof), Some(exchange)) => {
                exchange.finish(proof.data())?;
                scram = None;
            }
            (Message::AuthenticationMd5Password(challenge), None) => {
                let hash = md5_hash(target.user.as_bytes(), password()?, challenge.salt());
                frontend::password_message(hash.as_bytes(), &mut client.output)?;
            }
            (Message::ErrorResponse(error), _) => return Err(Failure::from_server(&error)),
            _ => break,
        }
    }
    Err(Failure::Unacceptable(
        "it asks for a login that bidloop does not offer; use scram-sha-256 in pg_hba.conf".into(),
    ))
}
