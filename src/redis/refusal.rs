//! The errors by which Redis says that it did not run a command, and that another try may work.
//!
//! A script can write and then return any error it likes. So a code alone proves nothing, and these are
//! known by the server's own words as well.

#[derive(Debug, PartialEq)]
pub(super) enum Refusal {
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

impl Refusal {
    pub fn of(message: &str) -> Option<Self> {
        let (code, rest) = message.split_once(' ')?;
        let says = |words: &str| rest.contains(words);
        match code {
            "NOSCRIPT" if says("No matching script") => Some(Self::NoScript),
            "LOADING" if says("is loading the dataset") => Some(Self::Later),
            "BUSY" if says("is busy running") => Some(Self::Later),
            "TRYAGAIN" if says("during rehashing of slot") => Some(Self::Later),
            "MASTERDOWN" if says("Link with") => Some(Self::Later),
            "CLUSTERDOWN" if says("The cluster is down") || says("Hash slot not served") => Some(Self::ClusterDown),
            // Inside a script this stops the first write, so nothing has been written.
            "READONLY" if says("You can't write against a read only") => Some(Self::ReadOnly),
            "ERR" if says("-READONLY You can't write against a read only") => Some(Self::ReadOnly),
            "MOVED" | "ASK" => {
                let (slot, (host, port)) =
                    rest.split_once(' ').and_then(|(slot, at)| Some((slot, at.rsplit_once(':')?)))?;
                let slot = slot.parse().ok().filter(|slot| *slot < super::cluster::SLOTS)?;
                Some(Self::Redirect { for_good: code == "MOVED", slot, host: host.into(), port: port.parse().ok()? })
            }
            _ => None,
        }
    }
}
