//! The metrics that have a series for each campaign. They are gathered when they are scraped.

use std::cmp::Reverse;
use std::fmt::Write;

use super::accounts::Standing;
use crate::bidder::Bidder;
use crate::bidder::budget::{Nanos, UnixMs};
use crate::bidder::campaigns::Campaign;
use crate::telemetry::metrics::format_labels;

/// More would swamp Prometheus. `campaigns/list` has them all.
const MAX_CAMPAIGNS: usize = 1000;

type Figure = fn(&Standing, &Campaign, UnixMs) -> Option<Nanos>;

/// In units of the campaign file's currency, and over all instances.
const GAUGES: [(&str, &str, Figure); 6] = [
    ("spent", "Spend in all.", |standing, _, _| Some(standing.total.spent())),
    ("spent_today", "Spend today.", |standing, _, _| Some(standing.today.spent())),
    ("held", "Money set aside for bids.", |standing, _, _| Some(standing.total.held)),
    ("pace_today", "What even pacing would have spent today.", Standing::pace_today),
    ("total_budget", "The total budget.", |standing, _, _| standing.plan.total.budget),
    ("daily_budget", "The daily budget.", |standing, _, _| standing.plan.daily.budget),
];

impl Bidder {
    /// The `bidloop_campaign_` series of the busiest campaigns, in Prometheus's text format. It blocks while the ledger
    /// is read, and leaves the money out while that is away.
    pub fn campaign_metrics(&self) -> String {
        let snapshot = self.0.ledger.snapshot();
        let now = self.0.ledger.now().unix;
        let mut campaigns = Vec::from_iter(snapshot.book.campaigns());
        campaigns.sort_by_cached_key(|campaign| Reverse(snapshot.allowance(campaign).bids()));
        campaigns.truncate(MAX_CAMPAIGNS);
        let standings = self.standings(&campaigns).map(|(standings, _)| standings).unwrap_or_default();

        let mut text = String::new();
        let bids = campaigns.iter().map(|campaign| (*campaign, snapshot.allowance(campaign).bids() as f64));
        write_family(&mut text, "bids_total", "counter", "Bids made by this instance.", bids);
        for (name, help, figure) in GAUGES {
            let samples = campaigns
                .iter()
                .zip(&standings)
                .filter_map(|(campaign, standing)| Some((*campaign, figure(standing, campaign, now)?.as_f64() / 1e9)));
            write_family(&mut text, name, "gauge", help, samples);
        }
        text
    }
}

fn write_family<'a>(
    text: &mut String,
    name: &str,
    kind: &str,
    help: &str,
    samples: impl Iterator<Item = (&'a Campaign, f64)>,
) {
    let name = format!("bidloop_campaign_{name}");
    for (position, (campaign, value)) in samples.enumerate() {
        if position == 0 {
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        }
        let _ = writeln!(text, "{name}{{{}}} {value}", format_labels(&[("campaign", campaign.id())]));
    }
}
