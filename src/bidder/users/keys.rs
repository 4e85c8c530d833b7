//! The names of users' keys and fields in Redis. A number in a name is the version of its format.

use crate::redis::Argument;

/// In a user's hash: the segments that do not expire, separated by commas. Other programs may write it.
pub const SEGMENTS: &str = "segments";
/// In a user's hash: the segments that expire, separated by commas, each as `UNIX_SECOND:NAME`.
pub const TIMED_SEGMENTS: &str = "timed:1";
/// In a user's hash: the impressions that bidloop 0.1 counted, which only expire now. Each has four bytes for the Unix
/// second of its expiry, 28 for its bid, one for the length of its campaign's id, and that id.
pub const OLD_IMPRESSIONS: &str = "caps:1";

/// A sorted set of the users whose hash has something that expires, by the Unix second when the last of it does.
pub const EXPIRIES: &str = "bidloop:cap-expiries:1";

/// A user's hash. It cannot expire as a whole, since another program may add segments to it at any time.
pub fn user(id: impl Argument) -> impl Argument {
    ("bidloop:user:{", id, "}")
}

/// A sorted set of what counts against a user's caps, by the Unix millisecond when it stops counting. A member is
/// `rNUMBER CAMPAIGN` for a reservation, or `iBID CAMPAIGN` for an impression. The key expires with its last member.
pub fn caps(id: impl Argument) -> impl Argument {
    ("bidloop:caps:2:{", id, "}")
}
