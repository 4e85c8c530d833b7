//! The bidder's metrics. Any thread counts; the series for each campaign are gathered when they are scraped.

use std::cmp::Reverse;
use std::fmt::Write;
use std::time::{Duration, Instant};

use super::Bidder;
use super::auction::Reason;
use super::campaigns::Campaign;
use super::money::{Account, Kind};
use super::notices::Outcome;
use crate::engine::{before, block_on};
use crate::telemetry::metrics::{Counter, format_labels};

/// More would swamp Prometheus. `campaigns/list` has them all.
const MAX_CAMPAIGNS: usize = 1000;
const REDIS_TIMEOUT: Duration = Duration::from_millis(250);

type Figure = fn(&Campaign, &Account) -> Option<f64>;

/// In units of the campaign file's currency, and over all instances.
const GAUGES: [(&str, &str, Figure); 6] = [
    ("spent", "Spend in all.", |_, account| Some(account.spent_nanos() as f64 / 1e9)),
    ("spent_today", "Spend today.", |_, account| Some(account.spent_today_nanos() as f64 / 1e9)),
    ("held", "Money set aside for bids.", |_, account| Some(account.held_micros() as f64 / 1e6)),
    ("pace_today", "What even pacing would have spent today.", |_, account| Some(account.pace_micros()? as f64 / 1e6)),
    ("total_budget", "The total budget.", |campaign, _| Some(campaign.budget().total_micros? as f64 / 1e6)),
    ("daily_budget", "The daily budget.", |campaign, _| Some(campaign.budget().daily_micros? as f64 / 1e6)),
];

pub(super) struct Meters {
    pub(super) bids: Counter,
    no_bids: Vec<Counter>,
    notices: [[Counter; Outcome::NAMES.len()]; Kind::ALL.len()],
}

impl Meters {
    pub(super) fn new() -> Self {
        let no_bids = |reason: &Reason| {
            Counter::new("bidloop_no_bids_total", "Bid requests answered without a bid.", &[("reason", reason.name())])
        };
        let notices = |kind: Kind, outcome| {
            Counter::new("bidloop_notices_total", "Notices received.", &[("kind", kind.name()), ("outcome", outcome)])
        };
        Self {
            bids: Counter::new("bidloop_bids_total", "Bids made.", &[]),
            no_bids: Reason::ALL.iter().map(no_bids).collect(),
            notices: Kind::ALL.map(|kind| Outcome::NAMES.map(|outcome| notices(kind, outcome))),
        }
    }

    pub(super) fn no_bid(&self, reason: Reason) {
        self.no_bids[reason as usize].add(1);
    }

    pub(super) fn notice(&self, kind: Kind, outcome: Outcome) {
        self.notices[kind as usize][outcome as usize].add(1);
    }
}

impl Bidder {
    /// The `bidloop_campaign_` series of the busiest campaigns, in Prometheus's text format. It blocks while Redis
    /// is read, and leaves the money out if that takes long.
    pub fn campaign_metrics(&self) -> String {
        let (treasury, mut text) = (&self.0.treasury, String::new());
        let (edition, bids) = (treasury.edition(), treasury.bids());
        let book = &edition.book;
        let mut shown = Vec::from_iter(bids.iter().filter_map(|(id, bids)| Some((book.campaign(id)?, *bids))));
        shown.sort_unstable_by_key(|(campaign, bids)| (Reverse(*bids), campaign.index()));
        let idle = book.campaigns().iter().filter(|campaign| !bids.contains_key(campaign.id()));
        shown.extend(idle.take(MAX_CAMPAIGNS).map(|campaign| (campaign, 0)));
        let (campaigns, bids): (Vec<_>, Vec<_>) = shown.into_iter().take(MAX_CAMPAIGNS).unzip();

        let read = || block_on(before(Instant::now() + REDIS_TIMEOUT, treasury.accounts(book, &campaigns)))?.ok()?;
        let accounts = treasury.obstacle().is_none().then(read).flatten().unwrap_or_default();
        let labels = Vec::from_iter(campaigns.iter().map(|campaign| format_labels(&[("campaign", campaign.id())])));
        let mut family = |name: &str, kind: &str, help: &str, values: &mut dyn Iterator<Item = Option<f64>>| {
            let name = format!("bidloop_campaign_{name}");
            let samples = values.zip(&labels).filter_map(|(value, labels)| Some((value?, labels)));
            for (position, (value, labels)) in samples.enumerate() {
                if position == 0 {
                    let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
                }
                let _ = writeln!(text, "{name}{{{labels}}} {value}");
            }
        };
        family("bids_total", "counter", "Bids made by this instance.", &mut bids.iter().map(|bids| Some(*bids as f64)));
        for (name, help, figure) in GAUGES {
            family(
                name,
                "gauge",
                help,
                &mut campaigns.iter().zip(&accounts).map(|(campaign, account)| figure(campaign, account)),
            );
        }
        text
    }
}
