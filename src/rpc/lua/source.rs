//! Finding the scripts in a folder, and reading them. Each error names its file.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::header::{self, BadLine, Header};
use crate::redis::Script;
use crate::rpc::functions::check_word;

const MAX_SCRIPT_BYTES: usize = 1 << 20;

pub(super) struct Source {
    path: PathBuf,
    /// `namespace/function`.
    pub(super) name: String,
    pub(super) header: Header,
    pub(super) script: Script,
}

pub(super) fn read_folder(folder: &Path) -> Result<Vec<Source>, String> {
    let mut sources = Vec::new();
    for entry in visible_entries(folder)? {
        if entry.is_dir() {
            sources.extend(read_namespace(&entry)?);
        } else if is_lua(&entry) {
            return Err(fault(&entry, "it has no namespace; move it to <namespace>/<function>.lua"));
        }
    }
    Ok(sources)
}

fn read_namespace(folder: &Path) -> Result<Vec<Source>, String> {
    let mut sources = Vec::new();
    for entry in visible_entries(folder)? {
        if is_lua(&entry) {
            sources.push(Source::read(folder, &entry)?);
        }
    }
    Ok(sources)
}

/// Editors leave files such as `.#name.lua` and `#name.lua#` beside the real ones.
fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(|error| fault(folder, error))? {
        let entry = entry.map_err(|error| fault(folder, error))?;
        if !entry.file_name().to_string_lossy().starts_with(['.', '#']) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_lua(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lua")
}

impl Source {
    fn read(folder: &Path, path: &Path) -> Result<Self, String> {
        let namespace = word(folder.file_name()).map_err(|cause| fault(path, cause))?;
        let function = word(path.file_stem()).map_err(|cause| fault(path, cause))?;
        let text = read_text(path)?;
        let header = Header::parse(&text)
            .map_err(|BadLine { number, cause }| format!("{}:{number}: {cause}", path.display()))?;
        let script = Script::new(header::with_flags_first(&text));
        Ok(Self { path: path.into(), name: format!("{namespace}/{function}"), header, script })
    }

    /// Redis's complaint, with the file's name in place of the one that Redis gives every script.
    pub(super) fn explain(&self, message: &str) -> String {
        match message.split_once("user_script:") {
            Some((_, line_and_cause)) => format!("{}:{line_and_cause}", self.path.display()),
            None => fault(&self.path, message),
        }
    }
}

/// A part of a path, as a part of a function's name.
fn word(part: Option<&OsStr>) -> Result<String, String> {
    let word = part.unwrap_or_default().to_string_lossy().into_owned();
    check_word(&word)?;
    Ok(word)
}

/// The file's text, without the byte order mark that some editors add.
fn read_text(path: &Path) -> Result<String, String> {
    let file = File::open(path).map_err(|error| fault(path, error))?;
    let mut bytes = Vec::new();
    file.take(MAX_SCRIPT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| fault(path, error))?;
    if bytes.len() > MAX_SCRIPT_BYTES {
        return Err(fault(path, "it is longer than 1 MiB; keep data in Redis, not in the script"));
    }
    let text = str::from_utf8(&bytes).map_err(|_| fault(path, "it is not UTF-8; save it as that"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn fault(path: &Path, cause: impl Display) -> String {
    format!("{}: {cause}", path.display())
}
