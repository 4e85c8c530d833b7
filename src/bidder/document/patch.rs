//! Applies a JSON merge patch (RFC 7396) to a text. Values are copied as they are written, so numbers keep their digits.

use std::collections::{HashMap, HashSet};

use super::canonical::MAX_DEPTH;
use super::node::{Node, Notes, shorten};

const MAX_ABSENT: usize = 20;

/// A text after a patch.
pub struct Patched {
    pub json: String,
    /// The paths that the patch removes, but that were not there. They may be misspelt.
    pub absent: Vec<String>,
}

/// Both texts must be JSON. A key that the patch gives twice stays twice, for the reader to refuse.
pub fn merge_patch(target: &str, patch: &str) -> Patched {
    let notes = Notes::default();
    let mut patched = Patched { json: String::new(), absent: Vec::new() };
    patched.write(Some(Node::root(target, &notes)), Node::root(patch, &notes), &mut Vec::new());
    patched
}

impl Patched {
    fn write(&mut self, target: Option<Node>, patch: Node, path: &mut Vec<String>) {
        let Some(changes) = patch.members().filter(|_| path.len() < MAX_DEPTH) else {
            self.json.push_str(patch.json);
            return;
        };
        let members = target.and_then(Node::members).unwrap_or_default();
        let changed: HashSet<_> = changes.iter().map(|(key, _)| key.string()).collect();
        let mut old_values: HashMap<_, _> = members.iter().map(|(key, value)| (key.string(), *value)).collect();

        self.json.push('{');
        for (key, value) in members {
            if !changed.contains(&key.string()) {
                self.start_member(key);
                self.json.push_str(value.json);
            }
        }
        for (key, value) in changes {
            let old_value = old_values.remove(&key.string());
            path.push(shorten(&key.string().unwrap_or_default()));
            if value.json != "null" {
                self.start_member(key);
                self.write(old_value, value, path);
            } else if old_value.is_none() && self.absent.len() < MAX_ABSENT {
                self.absent.push(path.join("."));
            }
            path.pop();
        }
        self.json.push('}');
    }

    fn start_member(&mut self, key: Node) {
        if !self.json.ends_with('{') {
            self.json.push(',');
        }
        self.json.push_str(key.json);
        self.json.push(':');
    }
}

#[cfg(test)]
mod tests {
    use super::merge_patch;

    #[test]
    fn a_patch_replaces_adds_and_removes_at_any_depth_and_replaces_lists_whole() {
        for (target, patch, expected) in [
            (r#"{"a":1.50,"b":2}"#, r#"{"b":2.00}"#, r#"{"a":1.50,"b":2.00}"#),
            (r#"{"a":{"b":1,"c":2}}"#, r#"{"a":{"b":null,"d":"{"}}"#, r#"{"a":{"c":2,"d":"{"}}"#),
            (r#"{"a":[{"b":1}]}"#, r#"{"a":[null]}"#, r#"{"a":[null]}"#),
            (r#"{"a":[1]}"#, r#"{"a":{"b":{"c":null}}}"#, r#"{"a":{"b":{}}}"#),
            (r#"{"a":1}"#, r#"{"\u0061":null}"#, "{}"),
        ] {
            assert_eq!(merge_patch(target, patch).json, expected);
        }
        assert_eq!(merge_patch(r#"{"a":{"b":1}}"#, r#"{"a":{"b":null,"c":null}}"#).absent, ["a.c"]);
    }
}
