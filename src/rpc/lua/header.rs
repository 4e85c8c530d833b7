//! What a script declares about itself, in its comments and its line of flags.
//!
//! ```lua
//! #!lua flags=no-writes
//! -- Adds to a counter's value, and stores nothing.
//! -- args: counter amount
//! -- keys: 1
//! ```

use crate::rpc::functions::check_word;

pub(super) struct Header {
    pub(super) doc: String,
    pub(super) parameters: Vec<String>,
    pub(super) keys: Keys,
    pub(super) is_read_only: bool,
}

/// Which arguments are KEYS.
#[derive(Clone, Copy)]
pub(super) enum Keys {
    First(usize),
    All,
}

pub(super) struct BadLine {
    /// The first line has the number 1.
    pub(super) number: usize,
    pub(super) cause: &'static str,
}

impl Header {
    pub(super) fn parse(text: &str) -> Result<Self, BadLine> {
        let mut doc_words = Vec::new();
        let mut parameters = Vec::new();
        for comment in opening_lines(text).filter_map(comment) {
            if let Some(names) = parameter_names(comment) {
                parameters.extend(names);
            } else if !comment.starts_with("keys:") {
                // `--[[` opens a comment of several lines.
                doc_words.extend(comment.split_whitespace().filter(|word| *word != "[["));
            }
        }
        let flags = opening_lines(text).find(|line| is_flags(line)).unwrap_or_default();
        let is_read_only = flags.trim().split([' ', '=', ',']).any(|flag| flag == "no-writes");
        Ok(Self { doc: doc_words.join(" "), parameters, keys: declared_keys(text)?, is_read_only })
    }
}

/// The script as Redis wants it. Only comments move down for the flags, so errors keep their line numbers.
pub(super) fn with_flags_first(text: &str) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    if let Some(index) = opening_lines(text).position(is_flags) {
        let flags = lines.remove(index);
        lines.insert(0, flags.trim());
    }
    lines.join("\n")
}

/// The lines before the first line of code.
fn opening_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().take_while(|line| line.trim().is_empty() || comment(line).is_some() || is_flags(line))
}

/// The words of a line that is only a comment.
fn comment(line: &str) -> Option<&str> {
    let comment = line.trim().strip_prefix("--")?;
    Some(comment.trim_start_matches('-').trim())
}

fn is_flags(line: &str) -> bool {
    line.trim_start().starts_with("#!")
}

/// The names after `args:`. If anything else follows it, the comment is prose.
fn parameter_names(comment: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for name in comment.strip_prefix("args:")?.split_whitespace() {
        check_word(name).ok()?;
        names.push(name.to_owned());
    }
    Some(names)
}

/// The declaration may stand on any line.
fn declared_keys(text: &str) -> Result<Keys, BadLine> {
    let mut declared = None;
    for (index, line) in text.lines().enumerate() {
        let Some(words) = comment(line).and_then(|comment| comment.strip_prefix("keys:")) else { continue };
        let number = index + 1;
        if declared.is_some() {
            return Err(BadLine { number, cause: "the keys are declared twice; keep one `-- keys:` line" });
        }
        let keys = parse_keys(words).ok_or(BadLine { number, cause: "`-- keys:` takes a number, or `all`" })?;
        declared = Some(keys);
    }
    if let Some(keys) = declared {
        return Ok(keys);
    }
    match text.lines().position(reads_keys) {
        Some(index) => {
            Err(BadLine { number: index + 1, cause: "KEYS would be empty; add a line such as `-- keys: 1`" })
        }
        None => Ok(Keys::First(0)),
    }
}

/// Only the first word counts, so that a remark may follow it.
fn parse_keys(words: &str) -> Option<Keys> {
    match words.split_whitespace().next()? {
        "all" => Some(Keys::All),
        count => count.parse().ok().map(Keys::First),
    }
}

fn reads_keys(line: &str) -> bool {
    let code = line.split_once("--").map_or(line, |(code, _comment)| code);
    code.contains("KEYS[")
}
