//! Which servers a client accepts.

use std::path::Path;

/// Which certificates a client accepts. Each path names a PEM file of certificates.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(all(feature = "postgres", feature = "tls")), allow(dead_code, reason = "most are libpq's modes"))]
pub enum Trust<'a> {
    /// A certificate for the host's name, from one of the system's authorities or from one in the file.
    System(Option<&'a Path>),
    /// A certificate for the host's name, from an authority in the file. This is libpq's `verify-full`.
    File(&'a Path),
    /// A certificate for any name, from an authority in the file. This is libpq's `verify-ca`.
    FileAnyName(&'a Path),
    /// Any certificate, which keeps out listeners but not impostors. This is libpq's `require`.
    Anyone,
}
