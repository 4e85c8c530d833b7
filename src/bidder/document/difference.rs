//! Says in a few short lines how two canonical texts differ.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::canonical::MAX_DEPTH;
use super::node::{Node, Notes, shorten};

const MAX_DIFFERENCES: usize = 20;
const MAX_CHARACTERS: usize = 100;
/// How much of a long value is shown before the place where it differs.
const LEAD_CHARACTERS: usize = 20;

/// One value that differs. Each side is its JSON, or an excerpt of that, or `None` where the key is absent.
#[derive(Serialize, Deserialize)]
pub struct Difference {
    /// A path such as `budget.daily` or `creatives[0].adm`.
    key: String,
    from: Option<String>,
    to: Option<String>,
}

/// The first differences between two objects.
pub fn differences(old: &str, new: &str) -> Vec<Difference> {
    let notes = Notes::default();
    let mut found = Vec::new();
    compare("", 0, Some(Node::root(old, &notes)), Some(Node::root(new, &notes)), &mut found);
    found
}

fn compare(path: &str, depth: usize, old: Option<Node>, new: Option<Node>, found: &mut Vec<Difference>) {
    let old_json = old.map(|node| node.json);
    let new_json = new.map(|node| node.json);
    if old_json == new_json || found.len() == MAX_DIFFERENCES {
        return;
    }
    if let (Some(old), Some(new)) = (old, new)
        && depth < MAX_DEPTH
    {
        if let (Some(old), Some(new)) = (old.members(), new.members()) {
            let mut pairs = BTreeMap::<_, [Option<Node>; 2]>::new();
            for (side, members) in [old, new].into_iter().enumerate() {
                for (key, value) in members {
                    pairs.entry(key.string().unwrap_or_default()).or_default()[side] = Some(value);
                }
            }
            let dot = if path.is_empty() { "" } else { "." };
            for (key, [old, new]) in pairs {
                compare(&format!("{path}{dot}{}", shorten(&key)), depth + 1, old, new, found);
            }
            return;
        }
        if old.json.starts_with("[{") && new.json.starts_with("[{") {
            let old = old.items();
            let new = new.items();
            for at in 0..old.len().max(new.len()) {
                compare(&format!("{path}[{at}]"), depth + 1, old.get(at).copied(), new.get(at).copied(), found);
            }
            return;
        }
    }
    let side_by_side = old_json.unwrap_or_default().chars().zip(new_json.unwrap_or_default().chars());
    let alike = side_by_side.take_while(|(old, new)| old == new).count();
    let start = if alike + LEAD_CHARACTERS > MAX_CHARACTERS { alike - LEAD_CHARACTERS } else { 0 };
    let show = |json| excerpt(json, start);
    found.push(Difference { key: path.into(), from: old_json.map(show), to: new_json.map(show) });
}

fn excerpt(text: &str, start: usize) -> String {
    let mut rest = text.chars().skip(start);
    let middle: String = rest.by_ref().take(MAX_CHARACTERS).collect();
    let before = if start > 0 { "…" } else { "" };
    let after = if rest.next().is_some() { "…" } else { "" };
    format!("{before}{middle}{after}")
}
