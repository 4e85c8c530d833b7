//! Reads one campaign.

use std::collections::HashSet;

use super::creative::{self, Advertiser};
use super::node::{Node, Object};
use super::targeting::{self, read_domain};
use crate::bidder::campaigns::index::{Term, Trait};
use crate::bidder::campaigns::{Budget, Campaign, Cap, Pacing};
use crate::bidder::openrtb::names;
use crate::text::time;

const KEYS: &[&str] = &[
    "id",
    "adomain",
    "cat",
    "cattax",
    "bundle",
    "cpm",
    "start",
    "end",
    "budget",
    "cap",
    "target",
    "exclude",
    "deals",
    "deals_only",
    "creatives",
];
const MAX_CPM: i64 = 10_000_000;
const MAX_BUDGET: i64 = 1_000_000_000_000;
const MAX_CAP_IMPRESSIONS: u32 = 1_000;
const MAX_CAP_SECONDS: u32 = 366 * 86_400;

/// A campaign, with what only the index needs to know of it.
pub(super) struct Entry {
    pub campaign: Campaign,
    pub terms: Vec<Term>,
    pub deals_only: bool,
}

/// Values with a fault read as their default, so that the rest is checked too. The book is then thrown away.
pub(super) fn read(node: Node, utc_offset_ms: i64, ids: &mut HashSet<Box<str>>) -> Option<Entry> {
    let object = node.object(KEYS)?;
    let advertiser = read_advertiser(&object, ids);
    let (start_ms, end_ms) = read_flight(&object, utc_offset_ms);
    let budget = object.require("budget", "{\"daily\": 100}");
    let cap = object.get("cap").and_then(read_cap);

    let mut terms = own_names(&advertiser);
    for (key, wanted) in [("target", true), ("exclude", false)] {
        object.get(key).and_then(|node| targeting::read(node, wanted, &mut terms));
    }
    let mut deals: Box<[_]> = object.list("deals", Node::name);
    deals.sort_unstable();
    let deals_only = object.get("deals_only").filter(|node| node.boolean() == Some(true));
    if let Some(node) = deals_only.filter(|_| deals.is_empty()) {
        node.note("the campaign has no deals, so it could never bid; list them in \"deals\", or remove this key");
    }

    let mut creative_ids = HashSet::new();
    let creatives = object.require("creatives", "[{\"id\": …, \"banner\": {\"w\": 300, \"h\": 250}, \"adm\": …}]");
    let creatives = creatives.map(|node| node.some_items("add a creative")).unwrap_or_default().into_iter();
    let campaign = Campaign {
        index: 0,
        cpm_micros: object.require("cpm", "2.5").and_then(read_cpm).unwrap_or(0),
        budget: budget.and_then(|node| read_budget(node, object.get("end").is_some())).unwrap_or_default(),
        start_ms,
        end_ms,
        cap,
        needs_user: cap.is_some() || terms.iter().any(|term| term.about == Trait::Segment),
        creatives: creatives.filter_map(|node| creative::read(node, &advertiser, &mut creative_ids)).collect(),
        id: advertiser.campaign_id,
        adomain: advertiser.adomain,
        cat: advertiser.cat.iter().map(|category| category.to_ascii_uppercase().into()).collect(),
        cattax: advertiser.cattax,
        deals,
    };
    Some(Entry { campaign, terms, deals_only: deals_only.is_some() })
}

/// Reads the `id` of a campaign or a creative, which must not be among `taken`.
pub(super) fn read_id(object: &Object, taken: &mut HashSet<Box<str>>) -> Box<str> {
    let Some(node) = object.require("id", "\"shoes\"") else { return Box::default() };
    let id = node.name().inspect(|id| {
        if !taken.insert(id.clone()) {
            node.note("this id is used earlier in the list; give each its own");
        }
    });
    id.unwrap_or_default()
}

fn read_advertiser(object: &Object, ids: &mut HashSet<Box<str>>) -> Advertiser {
    let adomain = object.require("adomain", "[\"shoes.example\"]");
    let adomain = adomain.map(|node| node.some_items("name the advertiser's domain")).unwrap_or_default();
    let cattax = object.get("cattax").and_then(|node| node.whole(1..=9_999)).unwrap_or(1);
    Advertiser {
        campaign_id: read_id(object, ids),
        adomain: adomain.into_iter().filter_map(read_domain).collect(),
        cat: object.list("cat", |node| if cattax == 1 { read_iab_category(node) } else { node.name() }),
        cattax,
        bundle: object.get("bundle").and_then(Node::name),
    }
}

/// A category that no block list could name would pass them all, so its form is checked.
fn read_iab_category(node: Node) -> Option<Box<str>> {
    let category = node.name()?.to_ascii_uppercase();
    let is_number = |part: &str| !part.starts_with('0') && part.parse::<u8>().is_ok();
    let prefix = category.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
    // Exchanges add lists of their own to IAB's, such as BSW4 and APN-58.
    let is_own = prefix != "IAB" && !prefix.is_empty() && prefix.len() < category.len() && !prefix.contains([' ', ',']);
    if is_own || category.strip_prefix("IAB").is_some_and(|numbers| numbers.splitn(2, '-').all(is_number)) {
        return Some(category.into());
    }
    node.expected("one IAB category such as \"IAB18-5\", or name another taxonomy in \"cattax\"")
}

/// Everything by which a request's `badv`, `bcat` and `bapp` can bar the campaign.
fn own_names(advertiser: &Advertiser) -> Vec<Term> {
    let domains = advertiser.adomain.iter().flat_map(|domain| names::host_and_parents(domain));
    let categories = advertiser.cat.iter().flat_map(|category| names::category_and_parents(category));
    let names = (domains.map(|name| (Trait::Advertiser, name)))
        .chain(categories.map(|name| (Trait::Category, name)))
        .chain(advertiser.bundle.as_deref().map(|name| (Trait::AdvertisedApp, name)));
    names.map(|(about, name)| Term { about, wanted: false, value: name.as_bytes().into() }).collect()
}

/// An amount of money, times ten to the power of `decimals`.
fn read_micros(node: Node, least: i64, max_units: i64) -> Option<i64> {
    let amount = node.scaled(6).filter(|amount| (least..=max_units * 1_000_000).contains(amount));
    let from = if least > 0 { "above 0 and up" } else { "from 0" };
    amount.or_else(|| node.expected(format_args!("a plain number such as 2.5, {from} to {max_units}")))
}

fn read_cpm(node: Node) -> Option<i64> {
    read_micros(node, 1, MAX_CPM)
}

fn read_budget(node: Node, has_end: bool) -> Option<Budget> {
    let budget = node.object(&["total", "daily", "pacing"])?;
    let (total, daily) = (budget.get("total"), budget.get("daily"));
    if total.is_none() && daily.is_none() && !budget.has_misspelling() {
        node.note("the budget has no limit; add \"total\", \"daily\" or both");
    }
    let has_span = daily.is_some() || has_end;
    let even = budget.get("pacing").map_or(has_span, |pacing| {
        let even = pacing.choice(&["even", "asap"]) == Some(0);
        if even && !has_span && !budget.has_misspelling() {
            pacing.note("there is no span to spread the budget over; add \"daily\" or an \"end\", or write \"asap\"");
        }
        even
    });
    let micros = |node| read_micros(node, 0, MAX_BUDGET);
    let pacing = if even { Pacing::Even } else { Pacing::Asap };
    Some(Budget { total_micros: total.and_then(micros), daily_micros: daily.and_then(micros), pacing })
}

fn read_cap(node: Node) -> Option<Cap> {
    let cap = node.object(&["impressions", "seconds"])?;
    let impressions = cap.require("impressions", "3").and_then(|node| node.whole(1..=MAX_CAP_IMPRESSIONS));
    let seconds = cap.require("seconds", "86400").and_then(|node| node.whole(1..=MAX_CAP_SECONDS));
    Some(Cap { impressions: impressions?, seconds: seconds? })
}

fn read_flight(object: &Object, utc_offset_ms: i64) -> (Option<i64>, Option<i64>) {
    let start = object.get("start").and_then(|node| read_moment(node, utc_offset_ms));
    let end = object.get("end").and_then(|node| {
        if let Some(day) = node.string().filter(|text| time::parse_date(text.trim()).is_some()) {
            let day = day.trim();
            node.note(format!(
                "a date alone could mean either end of the day; write \"{day}T00:00:00\" or \"{day}T23:59:59\""
            ));
        }
        let end = read_moment(node, utc_offset_ms)?;
        if start.is_some_and(|start| end <= start) {
            node.note("the campaign ends before it starts; put \"end\" after \"start\"");
        }
        Some(end)
    });
    (start, end)
}

/// A timestamp or a date. Without a zone it is on the file's own clock.
fn read_moment(node: Node, utc_offset_ms: i64) -> Option<i64> {
    let text = node.string().unwrap_or_default();
    let text = text.trim();
    let local = || ["Z", ":00Z", "T00:00:00Z"].iter().find_map(|rest| time::parse_rfc3339(&format!("{text}{rest}")));
    let moment = time::parse_rfc3339(text).or_else(|| Some(local()? - utc_offset_ms));
    moment.or_else(|| node.expected("a real moment, year first, such as \"2027-01-31T09:00:00Z\""))
}
