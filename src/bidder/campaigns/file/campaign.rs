//! Reads one campaign.

use std::collections::HashSet;

use super::creative::{self, Advertiser, read_id};
use super::demands;
use super::lists::Lists;
use super::settings::{Settings, read_zone};
use super::targeting::{self, read_domain};
use crate::bidder::campaigns::index::Entry;
use crate::bidder::campaigns::rule::{Rule, Side, Trait};
use crate::bidder::campaigns::{Budget, Campaign, Cap, Dsa, Pacing, Zone};
use crate::bidder::document::{Node, Object};
use crate::bidder::openrtb::names;
use crate::text::time;

const KEYS: &[&str] = &[
    "id",
    "name",
    "advertiser",
    "note",
    "adomain",
    "cat",
    "cattax",
    "bundle",
    "cpm",
    "zone",
    "start",
    "end",
    "budget",
    "cap",
    "target",
    "exclude",
    "deals",
    "deals_only",
    "dsa",
    "billing_id",
    "creatives",
];
const MAX_CPM: i64 = 10_000_000;
const MAX_BUDGET: i64 = 1_000_000_000_000;
const MAX_CAP_IMPRESSIONS: u32 = 1_000;
const MAX_CAP_SECONDS: u32 = 366 * 86_400;
const MAX_NAME_CHARACTERS: usize = 255;
const MAX_NOTE_CHARACTERS: usize = 4_000;
/// As the IAB's DSA Transparency extension sets it.
const MAX_DSA_CHARACTERS: usize = 100;

/// Values with a fault read as their default, so that the rest is checked too. The book is then thrown away.
pub(super) fn read(node: Node, settings: &Settings, lists: &mut Lists, ids: &mut HashSet<Box<str>>) -> Option<Entry> {
    let object = node.object(KEYS)?;
    let advertiser = read_advertiser(&object, ids);
    let zone = object.get("zone").and_then(read_zone).unwrap_or_else(|| settings.zone.clone());
    let (start_ms, end_ms) = read_flight(&object, &zone);
    let budget = object.require("budget", "{\"daily\": 100}");
    let cap = object.get("cap").and_then(read_cap);
    let targeting = targeting::read(&object, lists);
    let mut rules = targeting.rules;
    let has_segments = rules.iter().any(|rule| rule.about == Trait::Segment && !rule.values.is_empty());
    rules.extend(own_names(&advertiser));

    let mut deals: Box<[_]> = object.list("deals", Node::name);
    deals.sort_unstable();
    let deals_only = object.get("deals_only").filter(|node| node.boolean() == Some(true));
    if let Some(node) = deals_only
        && deals.is_empty()
    {
        node.note("the campaign has no deals, so it could never bid; list them in \"deals\", or remove this key");
    }

    let campaign = Campaign {
        index: 0,
        name: object.get("name").and_then(|node| read_words(node, MAX_NAME_CHARACTERS)),
        advertiser: object.get("advertiser").and_then(|node| read_words(node, MAX_NAME_CHARACTERS)),
        note: object.get("note").and_then(|node| read_words(node, MAX_NOTE_CHARACTERS)),
        dsa: object.get("dsa").and_then(read_dsa).map(Box::new),
        cpm_micros: object.require("cpm", "2.5").and_then(read_cpm).unwrap_or(0),
        budget: budget.and_then(|node| read_budget(node, object.get("end").is_some())).unwrap_or_default(),
        start_ms,
        end_ms,
        zone,
        schedule: targeting.schedule,
        cap,
        needs_user: cap.is_some() || has_segments,
        has_segments,
        store_url: advertiser.bundle.as_deref().map(store_url),
        creatives: creative::read_all(&object, &advertiser),
        id: advertiser.campaign_id,
        adomain: advertiser.adomain,
        cat: advertiser.cat.iter().map(|category| category.to_ascii_uppercase().into()).collect(),
        cattax: advertiser.cattax,
        billing_id: object.get("billing_id").and_then(read_billing_id),
        deals,
    };
    // Two weeks hold every hour of the week, even if summer time skips one.
    let start = start_ms.or(end_ms.map(|end| end - 14 * time::DAY_MS)).unwrap_or(0);
    if campaign.biddable_ms(start, start + 14 * time::DAY_MS) == 0 {
        node.warn("its \"hour\" and \"weekday\" leave no time in its flight, so it never bids");
    }
    demands::warn_of_unmet(node, &campaign, &rules, &settings.exchanges);
    Some(Entry { campaign, rules, deals_only: deals_only.is_some() })
}

/// Reads text that is meant for people. Blank text is none.
fn read_words(node: Node, max_characters: usize) -> Option<Box<str>> {
    match node.string() {
        Some(text) if text.trim().is_empty() => None,
        Some(text) if text.chars().count() <= max_characters => Some(text.trim().into()),
        _ => node.expected(format_args!("text in double quotes, of at most {max_characters} characters")),
    }
}

/// Apple's store knows an app by a number, and Google's by a name such as `com.example.app`.
fn store_url(bundle: &str) -> Box<str> {
    let number = bundle.strip_prefix("id").unwrap_or(bundle);
    if number.bytes().all(|byte| byte.is_ascii_digit()) {
        format!("https://apps.apple.com/app/id{number}").into()
    } else {
        format!("https://play.google.com/store/apps/details?id={bundle}").into()
    }
}

fn read_billing_id(node: Node) -> Option<u64> {
    node.name()?.parse().ok().or_else(|| node.expected("the digits of a billing id"))
}

fn read_dsa(node: Node) -> Option<Dsa> {
    let dsa = node.object(&["behalf", "paid", "adrender"])?;
    let behalf = dsa.get("behalf").and_then(|node| read_words(node, MAX_DSA_CHARACTERS));
    let adrender = dsa.get("adrender").and_then(Node::boolean).unwrap_or(false);
    let paid = dsa.require("paid", "\"Acme Ltd\"").filter(|node| node.text().is_some())?;
    Some(Dsa { behalf, paid: read_words(paid, MAX_DSA_CHARACTERS)?, adrender })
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
fn own_names(advertiser: &Advertiser) -> [Rule; 3] {
    let domains = advertiser.adomain.iter().flat_map(|domain| names::host_and_parents(domain));
    let categories = advertiser.cat.iter().flat_map(|category| names::category_and_parents(category));
    let rule = |about, values| Rule { about, side: Side::Exclude, values };
    [
        rule(Trait::Advertiser, domains.map(Box::from).collect()),
        rule(Trait::AdvertisedCategory, categories.map(Box::from).collect()),
        rule(Trait::AdvertisedApp, advertiser.bundle.iter().cloned().collect()),
    ]
}

/// An amount of money, in millionths.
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
    let total = budget.get("total");
    let daily = budget.get("daily");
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
    let total_micros = total.and_then(|node| read_micros(node, 0, MAX_BUDGET));
    let daily_micros = daily.and_then(|node| read_micros(node, 0, MAX_BUDGET));
    if let (Some(daily), Some(total_micros @ 1..)) = (daily, total_micros)
        && daily_micros > Some(total_micros)
    {
        daily.warn("this is above \"total\", so it limits nothing; check that the two are not swapped");
    }
    Some(Budget { total_micros, daily_micros, pacing: if even { Pacing::Even } else { Pacing::Asap } })
}

fn read_cap(node: Node) -> Option<Cap> {
    let cap = node.object(&["impressions", "seconds", "without_id"])?;
    let impressions = cap.require("impressions", "3").and_then(|node| node.whole(1..=MAX_CAP_IMPRESSIONS));
    let seconds = cap.require("seconds", "86400").and_then(|node| node.whole(1..=MAX_CAP_SECONDS));
    let without_id = cap.get("without_id").and_then(Node::boolean).unwrap_or(false);
    Some(Cap { impressions: impressions?, seconds: seconds?, without_id })
}

fn read_flight(object: &Object, zone: &Zone) -> (Option<i64>, Option<i64>) {
    let start = object.get("start").and_then(|node| read_moment(node, zone));
    let end = object.get("end").and_then(|node| {
        if let Some(day) = node.string().filter(|text| time::parse_date(text.trim()).is_some()) {
            let day = day.trim();
            node.note(format!(
                "a date alone could mean either end of the day; write \"{day}T00:00:00\" or \"{day}T23:59:59\""
            ));
        }
        let end = read_moment(node, zone)?;
        if start.is_some_and(|start| end <= start) {
            node.note("the campaign ends before it starts; put \"end\" after \"start\"");
        }
        Some(end)
    });
    (start, end)
}

/// A timestamp or a date. Without an offset it is on the campaign's clock.
fn read_moment(node: Node, zone: &Zone) -> Option<i64> {
    let text = node.string().unwrap_or_default();
    let text = text.trim();
    let local = || ["Z", ":00Z", "T00:00:00Z"].iter().find_map(|rest| time::parse_rfc3339(&format!("{text}{rest}")));
    let moment = time::parse_rfc3339(text).or_else(|| Some(zone.moment_of(local()?)));
    moment.or_else(|| node.expected("a real moment, year first, such as \"2027-01-31T09:00:00Z\""))
}
