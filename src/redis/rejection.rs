//! The errors by which Redis says that it did not run a command, and that another try may work.
//!
//! A script can write and then return any error it likes. So a code alone proves nothing, and these are
//! known by the server's own words as well, each in its place: elsewhere an error may quote a user's text.

const READ_ONLY: &str = "You can't write against a read only";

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
    /// MOVED if `for_good`, else ASK. An empty host means the one that answered.
    Redirect { for_good: bool, slot: u16, host: String, port: u16 },
}

impl Rejection {
    pub fn of(message: &str) -> Option<Self> {
        let (code, rest) = message.split_once(' ')?;
        let says = |words: &str| rest.starts_with(words);
        // After the server's name, which may be Redis or Valkey.
        let says_it = |words: &str| rest.split_once(' ').is_some_and(|(_, rest)| rest.starts_with(words));
        match code {
            "NOSCRIPT" if says("No matching script") => Some(Self::NoScript),
            "LOADING" if says_it("is loading the dataset") => Some(Self::Later),
            "BUSY" if says_it("is busy running") => Some(Self::Later),
            "TRYAGAIN" if says("Multiple keys request during rehashing") => Some(Self::Later),
            "MASTERDOWN" if says("Link with") => Some(Self::Later),
            "CLUSTERDOWN" if says("The cluster is down") || says("Hash slot not served") => Some(Self::ClusterDown),
            // Inside a script this stops the first write, so nothing has been written.
            "READONLY" if says(READ_ONLY) => Some(Self::ReadOnly),
            // The same from a script in Redis 6, which wraps it.
            "ERR" if says("Error running script") => match Vec::from_iter(rest.splitn(5, ": "))[..] {
                [_, _, "@user_script", _, cause] if cause.strip_prefix("-READONLY ")?.starts_with(READ_ONLY) => {
                    Some(Self::ReadOnly)
                }
                _ => None,
            },
            "MOVED" | "ASK" => {
                let (slot, (host, port)) =
                    rest.split_once(' ').and_then(|(slot, at)| Some((slot, at.rsplit_once(':')?)))?;
                let slot = slot.parse().ok().filter(|slot| *slot < super::slot::SLOTS)?;
                Some(Self::Redirect { for_good: code == "MOVED", slot, host: host.into(), port: port.parse().ok()? })
            }
            _ => None,
        }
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
