//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::telemetry::log;

/// The password of the first line that matches. A `*` matches anything.
pub(super) fn look_up(path: &Path, wanted: [&str; 4]) -> Option<String> {
    if fs::metadata(path).ok()?.permissions().mode() & 0o077 != 0 {
        log::warn("passfile_ignored", format_args!("others may read {}; run `chmod 600` on it", path.display()));
        return None;
    }
    for line in fs::read_to_string(path).ok()?.lines() {
        let mut fields = split(line);
        if fields.len() > wanted.len() && fields.iter().zip(wanted).all(|(field, value)| field == "*" || field == value)
        {
            return Some(fields.swap_remove(wanted.len()));
        }
    }
    None
}

/// A backslash takes the next character as it is.
fn split(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(characters.next()),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
