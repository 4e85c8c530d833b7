//! Finding the scripts in a folder, and reading what their comments declare.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::redis::Script;
use crate::rpc::functions::check_word;

const MAX_SCRIPT_BYTES: u64 = 1 << 20;

pub(super) struct Source {
    path: PathBuf,
    /// The name, and those of the parameters.
    pub(super) signature: String,
    pub(super) doc: String,
    pub(super) keys: Keys,
    pub(super) read_only: bool,
    pub(super) script: Script,
}

/// Which arguments are KEYS.
#[derive(Clone, Copy)]
pub(super) enum Keys {
    First(usize),
    All,
}

pub(super) fn read_folder(folder: &Path) -> Result<Vec<Source>, String> {
    let mut sources = Vec::new();
    for namespace in visible_entries(folder)? {
        if namespace.is_dir() {
            for file in visible_entries(&namespace)?.iter().filter(|path| is_lua(path)) {
                sources.push(Source::read(&namespace, file)?);
            }
        } else if is_lua(&namespace) {
            return Err(fault(&namespace, "it has no namespace; move it to <namespace>/<function>.lua"));
        }
    }
    Ok(sources)
}

/// Editors leave files such as `.#name.lua` and `#name.lua#` beside the real ones.
fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| fault(folder, error))?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '#']));
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}

fn is_lua(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lua")
}

fn fault(path: &Path, cause: impl Display) -> String {
    format!("{}: {cause}", path.display())
}

impl Source {
    fn read(namespace: &Path, path: &Path) -> Result<Self, String> {
        let words = [namespace.file_name(), path.file_stem()].map(|word| word.unwrap_or_default().to_string_lossy());
        words.iter().try_for_each(|word| check_word(word)).map_err(|cause| fault(path, cause))?;
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| fault(path, error))? as u64 > MAX_SCRIPT_BYTES {
            return Err(fault(path, "it is longer than 1 MiB; keep data in Redis, not in the script"));
        }
        let text = str::from_utf8(&bytes).map_err(|_| fault(path, "it is not UTF-8; save it as that"))?;
        Self::parse(path, words.join("/"), text.trim_start_matches('\u{feff}'))
            .map_err(|(index, cause)| format!("{}:{}: {cause}", path.display(), index + 1))
    }

    /// The error has the index of its line.
    fn parse(path: &Path, mut signature: String, text: &str) -> Result<Self, (usize, &'static str)> {
        let mut lines = Vec::from_iter(text.lines());
        let is_opening = |line: &&&str| line.trim().is_empty() || comment(line).is_some() || is_flags(line);
        let opening = lines.iter().take_while(is_opening).count();
        let keys = declared_keys(&lines)?;

        let mut doc = Vec::new();
        for comment in lines[..opening].iter().filter_map(|line| comment(line)) {
            match comment.split_once(':') {
                Some(("keys", _)) => {}
                Some(("args", names)) if names.split_whitespace().all(|name| check_word(name).is_ok()) => {
                    signature.extend([" ", names]);
                }
                _ => doc.extend(comment.split_whitespace().filter(|word| *word != "[[")),
            }
        }

        // Redis wants the flags first. Only comments move down for them, so errors keep their line numbers.
        let flags = lines[..opening].iter().position(|line| is_flags(line));
        if let Some(at) = flags {
            lines[at] = lines[at].trim();
            lines[..=at].rotate_right(1);
        }
        let read_only = flags.is_some() && lines[0].split([' ', '=', ',']).any(|flag| flag == "no-writes");
        let script = Script::new(lines.join("\n"));
        Ok(Self { path: path.into(), signature, doc: doc.join(" "), keys, read_only, script })
    }

    /// Redis's complaint, with the file's name in place of the one that Redis gives every script.
    pub(super) fn explain(&self, message: &str) -> String {
        match message.split_once("user_script:") {
            Some((_, line_and_cause)) => format!("{}:{line_and_cause}", self.path.display()),
            None => fault(&self.path, message),
        }
    }
}

fn comment(line: &str) -> Option<&str> {
    line.trim().strip_prefix("--").map(|comment| comment.trim_start_matches('-').trim())
}

fn is_flags(line: &str) -> bool {
    line.trim_start().starts_with("#!")
}

fn declared_keys(lines: &[&str]) -> Result<Keys, (usize, &'static str)> {
    let numbered = || lines.iter().enumerate();
    let mut declarations = numbered().filter_map(|(index, line)| Some((index, comment(line)?.strip_prefix("keys:")?)));
    let Some((index, count)) = declarations.next() else {
        let reads_keys = |line: &str| line.split("--").next().is_some_and(|code| code.contains("KEYS["));
        return match numbered().find(|(_, line)| reads_keys(line)) {
            Some((index, _)) => Err((index, "KEYS would be empty; add a line such as `-- keys: 1`")),
            None => Ok(Keys::First(0)),
        };
    };
    match (count.split_whitespace().next().unwrap_or_default(), declarations.next()) {
        (_, Some((index, _))) => Err((index, "the keys are declared twice; keep one `-- keys:` line")),
        ("all", _) => Ok(Keys::All),
        (count, _) => count.parse().map(Keys::First).map_err(|_| (index, "`-- keys:` takes a number, or `all`")),
    }
}
