//! Turns the address of a fault into a line, a column, a campaign and a key.

use super::fault::{Fault, Faults};
use super::node::{Node, Note, shorten};

/// Places what was noted while reading `root`, which is a slice of `text`.
pub(super) fn place(text: &str, root: Node, mut notes: Vec<Note>) -> Vec<Fault> {
    notes.sort_by_key(|(address, _)| *address);
    let mut locator =
        Locator { cursor: Cursor::new(text.as_bytes()), notes: notes.into_iter().peekable(), faults: vec![] };
    locator.descend(root, None, "");
    locator.faults
}

/// A fault that keeps the file from being read at all.
pub(super) fn fatal(file: &[u8], offset: usize, message: String) -> Faults {
    let (line, column) = Cursor::new(file).advance_to(offset);
    Faults(vec![Fault { line, column, campaign: None, key: String::new(), message }])
}

/// Explains a syntax error by what stands at its place.
pub(super) fn syntax_error(text: &str, error: &serde_json::Error) -> Faults {
    let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let offset = (line_start + error.column().saturating_sub(1)).min(text.len());
    let cause = crate::text::json::without_place(error);
    let (before, after) = text.as_bytes().split_at(offset);
    let cure = match after {
        _ if text.trim().is_empty() => "the file is empty; `bidloop init` writes one to start from",
        _ if error.is_eof() => "the file ends early; close every quote, bracket and brace",
        [b'/' | b'#', ..] => "JSON has no comments; remove this one",
        [b'\'', ..] | [0xe2, 0x80, ..] => "use straight double quotes",
        [0xc2, 0xa0, ..] => "replace the non-breaking space with a plain one",
        [b']' | b'}', ..] if before.trim_ascii_end().ends_with(b",") => "remove the comma before this bracket",
        _ if cause.starts_with("control character") => "write a line break in a string as \\n, and a tab as \\t",
        _ if cause.starts_with("trailing characters") || before.trim_ascii().is_empty() => {
            "the file must hold one object, from { to }, with nothing around it"
        }
        _ if cause == "expected value" => "write a plain number, text in double quotes, true, false or null",
        _ => "look for a missing comma or quote just before this; a quote inside a string is written \\\"",
    };
    fatal(text.as_bytes(), offset, format!("not JSON ({cause}): {cure}"))
}

struct Locator<'t> {
    cursor: Cursor<'t>,
    notes: std::iter::Peekable<std::vec::IntoIter<Note>>,
    faults: Vec<Fault>,
}

impl Locator<'_> {
    fn has_note_before_end_of(&mut self, node: Node) -> bool {
        self.notes.peek().is_some_and(|(address, _)| *address < node.address() + node.json.len())
    }

    /// Places the notes up to the end of `node`. It enters only values that hold one, so no deeper than the reader did.
    fn descend(&mut self, node: Node, campaign: Option<&str>, key: &str) {
        while let Some((address, message)) = self.notes.next_if(|(address, _)| *address <= node.address()) {
            let (line, column) = self.cursor.advance_to(address - self.cursor.text.as_ptr().addr());
            self.faults.push(Fault { line, column, campaign: campaign.map(Into::into), key: key.into(), message });
        }
        if !self.has_note_before_end_of(node) {
            return;
        }
        if let Some(members) = node.members() {
            for (name, value) in members {
                let name = shorten(&name.string().unwrap_or_default());
                self.descend(value, campaign, &if key.is_empty() { name } else { format!("{key}.{name}") });
            }
            return;
        }
        for (n, item) in node.items().into_iter().enumerate() {
            if self.has_note_before_end_of(item) {
                match (campaign.is_none() && key == "campaigns").then(|| id_of(item)).flatten() {
                    Some(id) => self.descend(item, Some(&id), ""),
                    None => self.descend(item, campaign, &format!("{key}[{n}]")),
                }
            }
        }
    }
}

fn id_of(campaign: Node) -> Option<String> {
    let (_, id) = campaign.members()?.into_iter().find(|(key, _)| key.json == "\"id\"")?;
    id.string().filter(|id| !id.is_empty()).map(|id| shorten(&id))
}

/// Counts lines and columns, forwards only.
struct Cursor<'t> {
    text: &'t [u8],
    offset: usize,
    line: usize,
    column: usize,
}

impl<'t> Cursor<'t> {
    fn new(text: &'t [u8]) -> Self {
        Self { text, offset: 0, line: 1, column: 1 }
    }

    fn advance_to(&mut self, offset: usize) -> (usize, usize) {
        for byte in &self.text[self.offset..offset] {
            match byte {
                b'\n' => {
                    self.line += 1;
                    self.column = 1;
                }
                0x80..0xc0 => {} // The rest of a character.
                _ => self.column += 1,
            }
        }
        self.offset = offset;
        (self.line, self.column)
    }
}
