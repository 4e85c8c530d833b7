//! Reads a campaign's `target` and `exclude`.

use std::collections::HashSet;
use std::rc::Rc;

use super::lists::Lists;
use super::values::{self, WEEKDAYS};
use crate::bidder::campaigns::calendar::Schedule;
use crate::bidder::campaigns::rule::{Rule, Side, Trait};
use crate::bidder::document::{Node, Object};

const TRAITS: [(&str, Trait); 18] = [
    ("country", Trait::Country),
    ("region", Trait::Region),
    ("city", Trait::City),
    ("metro", Trait::Metro),
    ("zip", Trait::Zip),
    ("site", Trait::Site),
    ("domain", Trait::Domain),
    ("bundle", Trait::Bundle),
    ("publisher", Trait::Publisher),
    ("placement", Trait::Placement),
    ("category", Trait::Category),
    ("exchange", Trait::Exchange),
    ("devicetype", Trait::DeviceType),
    ("os", Trait::Os),
    ("language", Trait::Language),
    ("hour", Trait::Hour),
    ("weekday", Trait::Weekday),
    ("segment", Trait::Segment),
];

const KEYS: [&str; TRAITS.len()] = {
    let mut keys = [""; TRAITS.len()];
    let mut at = 0;
    while at < keys.len() {
        keys[at] = TRAITS[at].0;
        at += 1;
    }
    keys
};

pub(super) struct Targeting {
    pub rules: Vec<Rule>,
    pub schedule: Schedule,
}

pub(super) fn read(campaign: &Object, lists: &mut Lists) -> Targeting {
    let mut targeting = Targeting { rules: Vec::new(), schedule: Schedule::ALWAYS };
    let target = campaign.get("target").and_then(|node| node.object(&KEYS));
    let exclude = campaign.get("exclude").and_then(|node| node.object(&KEYS));
    if let Some(target) = &target
        && let Some(bundle) = target.get("domain").and(target.get("bundle"))
    {
        bundle.warn(
            "a request would have to match \"domain\" and \"bundle\" at once; to buy on either, list both in \"site\"",
        );
    }
    for (key, about) in TRAITS {
        // Leaving a few values out of a list file is ordinary, so only values typed on both sides are compared.
        let mut typed = HashSet::new();
        for (side, object) in [(Side::Target, &target), (Side::Exclude, &exclude)] {
            let Some(node) = object.as_ref().and_then(|object| object.get(key)) else { continue };
            let values = if node.json.starts_with('{') {
                lists.read(node, about, side).unwrap_or_default()
            } else {
                read_typed(node, about, side, &typed).into()
            };
            let is_excluded_too = exclude.as_ref().is_some_and(|exclude| exclude.get(key).is_some());
            if side == Side::Target && is_excluded_too && !node.json.starts_with('{') {
                typed.extend(values.iter().cloned());
            }
            targeting.add(Rule { about, side, values });
        }
    }
    targeting
}

/// Reads a list that stands in the campaign, and warns of each value that is among the `targeted`.
fn read_typed(list: Node, about: Trait, side: Side, targeted: &HashSet<Box<str>>) -> Vec<Box<str>> {
    let items = match side {
        Side::Target => list.some_items("add a value, or remove the key to allow any"),
        Side::Exclude => list.items(),
    };
    let mut values = Vec::new();
    for item in items {
        let is_number = matches!(about, Trait::Hour | Trait::DeviceType) && !item.json.starts_with('"');
        let Some(text) = (if is_number { Some(item.json.into()) } else { item.name() }) else { continue };
        let spelt = values::spell(&text, about, side).map_or_else(|wanted| item.expected(wanted), Some);
        let Some(spelt) = spelt else { continue };
        if let Some(doubt) = values::doubt(&text, about, side) {
            item.warn(doubt);
        }
        // An hour or a day is often cut out of a range on purpose.
        if !matches!(about, Trait::Hour | Trait::Weekday) && spelt.iter().any(|value| targeted.contains(value)) {
            item.warn("this value is in \"target\" too, and \"exclude\" wins; remove it from one of them");
        }
        values.extend(spelt);
    }
    if let Some(doubt) = values::doubt_about_list(&values, about) {
        list.warn(doubt);
    }
    values
}

impl Targeting {
    fn add(&mut self, rule: Rule) {
        let narrow = |open: &mut u32, named: &mut dyn Iterator<Item = usize>| {
            let bits = named.fold(0, |bits, position| bits | 1 << position);
            *open &= if rule.side == Side::Target { bits } else { !bits };
        };
        let values = rule.values.iter();
        match rule.about {
            Trait::Hour => narrow(&mut self.schedule.hours, &mut values.filter_map(|hour| hour.parse().ok())),
            Trait::Weekday => {
                let position = |name: &str| WEEKDAYS.iter().position(|day| *day == name);
                narrow(&mut self.schedule.weekdays, &mut values.filter_map(|name| position(name)));
            }
            Trait::DeviceType => self.rules.push(Rule { values: with_overlapping_types(&rule), ..rule }),
            _ => self.rules.push(rule),
        }
    }
}

/// Device type 1 is "a phone or a tablet", so it covers 4 and 5. A request that says 1 may be either.
fn with_overlapping_types(rule: &Rule) -> Rc<[Box<str>]> {
    let names = |kind: &str| rule.values.iter().any(|value| **value == *kind);
    let mut types = rule.values.to_vec();
    if names("01") {
        types.extend(["04".into(), "05".into()]);
    }
    let covers_mobile = match rule.side {
        Side::Target => names("04") && names("05"),
        Side::Exclude => names("04") || names("05"),
    };
    if covers_mobile {
        types.push("01".into());
    }
    types.into()
}

pub(super) fn read_domain(node: Node) -> Option<Box<str>> {
    values::domain(&node.name()?).map_or_else(|wanted| node.expected(wanted), |domain| Some(domain.into()))
}

pub(super) fn read_language(node: Node) -> Option<Box<str>> {
    values::language(&node.name()?).map_or_else(|wanted| node.expected(wanted), |code| Some(code.into()))
}
