//! What an error from Redis means: whether the command ran, whether to try again, and what is wrong.
//!
//! A script can write and then return any error it likes. So a code alone proves nothing, and errors are
//! known by the server's own words as well, each in its place: elsewhere an error may quote a user's text.

use crate::redis::command::Form;
use crate::redis::error::Error;
use crate::redis::job::{EarlyError, Job};
use crate::redis::slot::SLOTS;
use crate::redis::trouble::Cause;

const READ_ONLY: &str = "You can't write against a read only";

/// Redis has not run a command, and another attempt may work.
#[derive(Debug, PartialEq)]
pub(super) enum Rejection {
    /// Send the source.
    NoScript,
    /// Wait a little.
    Later,
    /// Wait a little, and look at the cluster's map again.
    ClusterDown,
    /// This server is no longer the primary.
    ReadOnly,
    Redirect(Redirect),
}

#[derive(Debug, PartialEq)]
pub(super) struct Redirect {
    /// MOVED is permanent, and ASK is not.
    pub is_permanent: bool,
    pub slot: u16,
    /// Empty for the host that answered.
    pub host: String,
    pub port: u16,
}

impl Rejection {
    pub fn of(message: &str) -> Option<Self> {
        let (code, text) = message.split_once(' ')?;
        // What follows the server's name, which may be Redis or Valkey.
        let (_, predicate) = text.split_once(' ')?;
        match code {
            "NOSCRIPT" if text.starts_with("No matching script") => Some(Self::NoScript),
            "LOADING" if predicate.starts_with("is loading the dataset") => Some(Self::Later),
            "BUSY" if predicate.starts_with("is busy running") => Some(Self::Later),
            "TRYAGAIN" if text.starts_with("Multiple keys request during rehashing") => Some(Self::Later),
            "MASTERDOWN" if text.starts_with("Link with") => Some(Self::Later),
            "CLUSTERDOWN" if text.starts_with("The cluster is down") => Some(Self::ClusterDown),
            "CLUSTERDOWN" if text.starts_with("Hash slot not served") => Some(Self::ClusterDown),
            // Inside a script this stops the first write, so nothing has been written.
            "READONLY" if text.starts_with(READ_ONLY) => Some(Self::ReadOnly),
            "READONLY" if text.starts_with("Can not run script with write flag") => Some(Self::ReadOnly),
            "ERR" if is_read_only_in_redis_6(text) => Some(Self::ReadOnly),
            "MOVED" | "ASK" => read_redirect(code, text).map(Self::Redirect),
            _ => None,
        }
    }
}

/// Redis 6 wraps a script's errors in words of its own.
fn is_read_only_in_redis_6(text: &str) -> bool {
    let parts = Vec::from_iter(text.splitn(5, ": "));
    let [opening, _, "@user_script", _, cause] = parts[..] else { return false };
    opening.starts_with("Error running script")
        && cause.strip_prefix("-READONLY ").is_some_and(|words| words.starts_with(READ_ONLY))
}

fn read_redirect(code: &str, text: &str) -> Option<Redirect> {
    let (slot, address) = text.split_once(' ')?;
    let (host, port) = address.rsplit_once(':')?;
    let slot = slot.parse().ok().filter(|slot| *slot < SLOTS)?;
    Some(Redirect { is_permanent: code == "MOVED", slot, host: host.into(), port: port.parse().ok()? })
}

/// What to do with a job whose last reply is an error.
pub(super) enum Verdict {
    Fail(Error),
    Retry(Rejection),
}

/// The error that tells why a job failed. In a transaction that is the first one, not EXEC's.
pub(super) fn first_error(job: &mut Job, last_error: String) -> Result<String, Error> {
    match job.history().early_error.take() {
        Some(EarlyError::OfMulti(why)) => {
            Err(Error::OutcomeUnknown(format!("MULTI was refused ({why}), so the commands were run singly")))
        }
        Some(EarlyError::OfQueuedCommand(message)) => Ok(message),
        None => match last_error.strip_prefix("EXECABORT Transaction discarded because of: ") {
            Some(message) => Ok(message.to_owned()),
            None => Ok(last_error),
        },
    }
}

pub(super) fn judge(job: &mut Job, message: String) -> Verdict {
    let may_have_run = job.history().may_have_run;
    match (Rejection::of(&message), &job.command.form) {
        // A script that names another slot than its own has made the error up.
        (Some(Rejection::Redirect(to)), Form::Script(_)) if job.command.slot() != Some(to.slot) => {
            Verdict::Fail(Error::Server(message))
        }
        (Some(rejection), _) if job.is_awaited() => {
            job.history().rejection = Some(message);
            Verdict::Retry(rejection)
        }
        (_, Form::Transaction) if !may_have_run => Verdict::Fail(Error::NotRun(message)),
        _ => Verdict::Fail(Error::Server(message)),
    }
}

/// What an error says about the server, if it is about more than the one command.
pub(super) fn cause_of(message: &str) -> Option<Cause> {
    let (code, text) = message.split_once(' ')?;
    match (code, Rejection::of(message)) {
        ("LOADING", Some(_)) => Some(Cause::Loading),
        ("BUSY", Some(_)) => Some(Cause::Busy),
        ("MASTERDOWN" | "CLUSTERDOWN", Some(_)) | (_, Some(Rejection::ReadOnly)) => Some(Cause::NoPrimary),
        ("OOM", _) if text.contains("'maxmemory'") => Some(Cause::OutOfMemory),
        ("MISCONF" | "NOREPLICAS", _) => Some(Cause::CannotSave),
        ("NOPERM", _) => Some(Cause::Denied),
        // The same from inside a script, before and since Redis 7.2.
        ("ERR", _) if text.starts_with("The user executing the script can't") => Some(Cause::Denied),
        ("ERR", _) if text.starts_with("ACL failure in script") => Some(Cause::Denied),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redis_6s_wrapped_refusal_is_told_from_a_script_that_quotes_it() {
        let wrap =
            |cause| format!("ERR Error running script (call to f_1): @user_script:1: {cause}-READONLY {READ_ONLY}");
        assert_eq!(Rejection::of(&wrap("@user_script: 1: ")), Some(Rejection::ReadOnly));
        assert_eq!(Rejection::of(&wrap("user_script:1: bad value: ")), None);
    }
}
