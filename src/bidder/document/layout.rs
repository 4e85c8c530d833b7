//! Lays JSON out for a person to edit. Values are copied as they are written, so numbers keep their digits.

use super::canonical::MAX_DEPTH;
use super::node::{Node, Notes};

/// An object or a list stays on one line while its text has at most this many bytes.
const ONE_LINE_BYTES: usize = 72;
const INDENT: &str = "  ";

/// `json` must be JSON.
pub fn laid_out(json: &str) -> String {
    let notes = Notes::default();
    let mut text = String::new();
    write(&mut text, Node::root(json, &notes), 0);
    text.push('\n');
    text
}

fn write(text: &mut String, node: Node, depth: usize) {
    let (open, close, entries) = match node.members() {
        _ if depth == MAX_DEPTH => return text.push_str(node.json),
        Some(members) => ('{', '}', Vec::from_iter(members.into_iter().map(|(key, value)| (Some(key), value)))),
        None if node.json.starts_with('[') => ('[', ']', node.items().into_iter().map(|item| (None, item)).collect()),
        None => return text.push_str(node.json),
    };
    let is_long = node.json.len() > ONE_LINE_BYTES;
    text.push(open);
    for (position, (key, value)) in entries.into_iter().enumerate() {
        if position > 0 {
            text.push_str(if is_long { "," } else { ", " });
        }
        if is_long {
            start_line(text, depth + 1);
        }
        if let Some(key) = key {
            text.push_str(key.json);
            text.push_str(": ");
        }
        write(text, value, depth + 1);
    }
    if is_long {
        start_line(text, depth);
    }
    text.push(close);
}

fn start_line(text: &mut String, depth: usize) {
    text.push('\n');
    text.push_str(&INDENT.repeat(depth));
}

#[cfg(test)]
mod tests {
    use super::laid_out;

    #[test]
    fn long_values_get_a_line_for_each_entry_and_nothing_else_changes() {
        let json =
            r#"{"campaigns":[{"id":"a,{\"","cpm":2.50,"cat":[],"budget":{"daily":1,"total":1e2},"deals":["x","y"]}]}"#;
        let expected = r#"{
  "campaigns": [
    {
      "id": "a,{\"",
      "cpm": 2.50,
      "cat": [],
      "budget": {"daily": 1, "total": 1e2},
      "deals": ["x", "y"]
    }
  ]
}
"#;
        assert_eq!(laid_out(json), expected);
    }
}
