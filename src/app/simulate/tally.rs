//! What the exchange counts, apart from money.

use std::collections::BTreeMap;

use serde::Serialize;

use super::breakdown::Breakdown;

#[derive(Default, Serialize)]
pub struct Tally {
    pub requests: u64,
    pub no_bids: u64,
    /// Answered with a status other than 200 or 204, or not at all.
    pub errors: u64,
    pub bids: u64,
    /// For each rule that was broken, how many bids broke it.
    pub rejected: BTreeMap<&'static str, u64>,
    pub wins: u64,
    pub notices_sent: u64,
    pub notices_lost: u64,
    pub clicks: i64,
    pub conversions: i64,
    #[serde(skip_serializing_if = "Breakdown::is_empty")]
    pub breakdown: Breakdown,
    #[serde(skip)]
    pub latencies_us: Vec<u32>,
}

impl Tally {
    pub fn progress(&self, planned: u64) -> String {
        let Self { requests, bids, wins, notices_sent, .. } = self;
        format!("{requests} of {planned} requests, {bids} bids, {wins} wins, {notices_sent} notices")
    }
}
