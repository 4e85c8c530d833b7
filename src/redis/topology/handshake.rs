//! What a new connection says before it takes callers' commands. This file sees no socket.
//!
//! It goes a step at a time, because a command in the pipeline behind a failed AUTH or SELECT would still run.

use super::fault::Fault;
use super::rejection::{self, Rejection};
use crate::redis::command::Command;
use crate::redis::reply::Reply;
use crate::redis::resp::Value;
use crate::redis::settings::Login;
use crate::redis::trouble::Cause;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Step {
    Auth,
    Select,
    /// The other steps succeed even while Redis is loading.
    Ping,
    Version,
    /// What the topology wants to know from this server.
    Question,
}

pub(super) enum Progress {
    /// Send the next command.
    Next,
    /// The server is loading or busy. Send the same command again later.
    Later(Fault),
    /// The reply was the answer to the question.
    Done,
}

pub(super) struct Handshake {
    login: Login,
    question: Command,
    steps: Vec<Step>,
    position: usize,
}

impl Handshake {
    pub fn new(login: Login, question: Command) -> Self {
        let mut steps = Vec::new();
        if login.password.is_some() {
            steps.push(Step::Auth);
        }
        if login.database != 0 {
            steps.push(Step::Select);
        }
        steps.push(Step::Ping);
        if login.min_version.is_some() {
            steps.push(Step::Version);
        }
        steps.push(Step::Question);
        Self { login, question, steps, position: 0 }
    }

    pub fn restart(&mut self) {
        self.position = 0;
    }

    pub fn is_at_start(&self) -> bool {
        self.position == 0
    }

    pub fn question(&self) -> Command {
        self.question.clone()
    }

    /// The command of the current step.
    pub fn command(&self) -> Command {
        let Login { user, password, database, .. } = &self.login;
        match self.steps[self.position] {
            Step::Auth if user.is_empty() => Command::new("AUTH").args(password),
            Step::Auth => Command::new("AUTH").arg(user).args(password),
            Step::Select => Command::new("SELECT").arg(database),
            Step::Ping => Command::new("PING"),
            Step::Version => hello(),
            Step::Question => self.question(),
        }
    }

    /// Takes the reply to the current step.
    pub fn advance(&mut self, reply: &Reply) -> Result<Progress, Fault> {
        let step = self.steps[self.position];
        if let Some(message) = reply.value().error() {
            if Rejection::of(&message) == Some(Rejection::Later) {
                let cause = rejection::cause_of(&message).unwrap_or(Cause::Busy);
                return Ok(Progress::Later(Fault::transient(cause, message)));
            }
            check_error(step, &message)?;
        }
        match step {
            Step::Question => return Ok(Progress::Done),
            Step::Version => self.check_version(reply)?,
            Step::Auth | Step::Select | Step::Ping => {}
        }
        self.position += 1;
        Ok(Progress::Next)
    }

    fn check_version(&self, hello: &Reply) -> Result<(), Fault> {
        let (major, minor) = self.login.min_version.expect("the step is taken only if there is a minimum");
        let found = match hello_field(hello, "version") {
            Some(version) if parse_version(version) >= Some((major, minor)) => return Ok(()),
            Some(version) => format!("its version is {version}"),
            None => "it lacks the command HELLO, as versions before 6.0 do".to_owned(),
        };
        let why = format!("{found}, and Redis {major}.{minor} or later is needed; upgrade it");
        Err(Fault::permanent(Cause::Misconfigured, why))
    }
}

/// Asks for the server's version and role. Unlike INFO and ROLE, no ACL can forbid it.
pub(super) fn hello() -> Command {
    Command::new("HELLO").arg(2)
}

/// A text field in the reply to [`hello`].
pub(super) fn hello_field<'a>(hello: &'a Reply, name: &str) -> Option<&'a str> {
    let mut items = hello.value().items()?;
    while let Some(key) = items.next() {
        let value = items.next()?;
        if key == Value::Bytes(name.as_bytes()) {
            return value.as_str();
        }
    }
    None
}

fn parse_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split('.');
    let major = numbers.next()?.parse().ok()?;
    let minor = numbers.next()?.parse().ok()?;
    Some((major, minor))
}

/// Whether the handshake can go on after this error.
fn check_error(step: Step, message: &str) -> Result<(), Fault> {
    if message.contains("max number of clients") {
        return Err(Fault::transient(Cause::Away, message));
    }
    let code = message.split(' ').next().unwrap_or_default();
    let fault = match (step, code) {
        // Whoever reads these answers also judges their errors.
        (Step::Version | Step::Question, _) => return Ok(()),
        // A server that cannot save refuses PING along with writes, and still serves reads.
        (Step::Ping, "NOPERM" | "MISCONF") => return Ok(()),
        (_, "NOAUTH") => Fault::permanent(Cause::Denied, "it asks for a password; give one"),
        // Only the code is quoted, because a server that lacks AUTH repeats the password in its error.
        (Step::Auth, _) => {
            Fault::permanent(Cause::Denied, format!("it refuses the login ({code}); check user and password"))
        }
        (Step::Select, _) => {
            Fault::permanent(Cause::Misconfigured, format!("it refuses the database ({message}); check the URL"))
        }
        (Step::Ping, _) => Fault::permanent(Cause::Misconfigured, message),
    };
    Err(fault)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(hello: &str) -> Result<(), String> {
        let handshake = Handshake::new(Login { min_version: Some((7, 0)), ..Login::default() }, super::hello());
        handshake.check_version(&Reply::from_wire(hello.into()).unwrap()).map_err(|fault| fault.why)
    }

    #[test]
    fn versions_are_compared_as_numbers_and_an_old_one_is_named() {
        let of = |version: &str| verdict(&format!("*2\r\n$7\r\nversion\r\n${}\r\n{version}\r\n", version.len()));
        assert_eq!([of("7.0.0"), of("10.1.2")], [Ok(()), Ok(())]);
        assert!(of("6.2.14").unwrap_err().starts_with("its version is 6.2.14, and Redis 7.0 or later"));
        assert!(verdict("-ERR unknown command\r\n").unwrap_err().contains("before 6.0"));
    }
}
