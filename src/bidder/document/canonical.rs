//! One text for a value, whatever its spaces, its escapes and the order of its keys.
//!
//! Numbers keep their digits, since a floating-point number cannot hold every budget.

use std::collections::HashMap;

use super::node::Node;

/// Values nested deeper than this are copied as they are. Only free-form `ext` members can be.
pub(super) const MAX_DEPTH: usize = 16;

/// Strings to write in place of others, by the [address](Node::address) of the string replaced.
pub type Replacements = HashMap<usize, String>;

pub fn canonical(node: Node, replacements: &Replacements) -> String {
    let mut writer = Writer { out: String::new(), replacements };
    writer.value(node, 0);
    writer.out.shrink_to_fit();
    writer.out
}

/// The text of an object with these keys and values.
pub fn canonical_object(members: Vec<(Node, Node)>) -> String {
    let mut writer = Writer { out: String::new(), replacements: &Replacements::new() };
    writer.object(members, 0);
    writer.out
}

struct Writer<'r> {
    out: String,
    replacements: &'r Replacements,
}

impl Writer<'_> {
    fn value(&mut self, node: Node, depth: usize) {
        match node.json.as_bytes().first() {
            Some(b'{') if depth < MAX_DEPTH => self.object(node.members().unwrap_or_default(), depth),
            Some(b'[') if depth < MAX_DEPTH => self.list(node.items(), depth),
            Some(b'"') => self.string(node),
            _ => self.out.push_str(node.json),
        }
    }

    fn object(&mut self, mut members: Vec<(Node, Node)>, depth: usize) {
        // The id goes first, for whoever reads the text.
        members.sort_by_key(|(key, _)| (key.json != "\"id\"", key.string()));
        self.out.push('{');
        for (position, (key, value)) in members.into_iter().enumerate() {
            if position > 0 {
                self.out.push(',');
            }
            self.string(key);
            self.out.push(':');
            self.value(value, depth + 1);
        }
        self.out.push('}');
    }

    fn list(&mut self, items: Vec<Node>, depth: usize) {
        self.out.push('[');
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                self.out.push(',');
            }
            self.value(item, depth + 1);
        }
        self.out.push(']');
    }

    fn string(&mut self, node: Node) {
        let quote = |text: &str| serde_json::to_string(text).expect("text is always JSON");
        if let Some(replacement) = self.replacements.get(&node.address()) {
            self.out.push_str(&quote(replacement));
        } else if node.json.contains('\\')
            && let Some(text) = node.string()
        {
            self.out.push_str(&quote(&text));
        } else {
            self.out.push_str(node.json);
        }
    }
}
