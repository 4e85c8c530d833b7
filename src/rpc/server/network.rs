//! Ranges of addresses, for deciding who may connect.

use std::net::IpAddr;
use std::str::FromStr;

/// A CIDR block such as `10.0.0.0/8` or `fd00::/8`, or a single address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    base: IpAddr,
    host_bits: u32,
}

impl Network {
    /// Whether `ip` is in it. An IPv4 address is in no IPv6 network.
    pub fn contains(&self, ip: IpAddr) -> bool {
        let difference = match (self.base, ip.to_canonical()) {
            (IpAddr::V4(base), IpAddr::V4(ip)) => (base.to_bits() ^ ip.to_bits()).into(),
            (IpAddr::V6(base), IpAddr::V6(ip)) => base.to_bits() ^ ip.to_bits(),
            _ => return false,
        };
        difference.unbounded_shr(self.host_bits) == 0
    }
}

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const CURE: &str = "give an address or a network, such as 10.1.2.3, 10.0.0.0/8 or fd00::/8";
        let (base, prefix) = text.split_once('/').map_or((text, None), |(base, prefix)| (base, Some(prefix)));
        let base: IpAddr = base.parse().map_err(|_| CURE)?;
        let bits: u32 = if base.is_ipv4() { 32 } else { 128 };
        let host_bits = prefix.map_or(Some(0), |prefix| bits.checked_sub(prefix.parse().ok()?));
        Ok(Self { base, host_bits: host_bits.ok_or(CURE)? })
    }
}
