//! Reads a campaign file into a [`Book`]: from a path, from bytes, or from its stored [`Parts`].

mod campaign;
mod creative;
mod demands;
mod exchanges;
mod findings;
mod html;
mod lists;
mod native;
pub(crate) mod settings;
pub(crate) mod sheet;
mod stream;
mod targeting;
mod values;
mod vast;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{error, fmt};

use super::{Book, CampaignText, Parts};
use crate::bidder::document::{self, Fault, Faults, MAX_FILE_BYTES, Node};
use lists::{Lists, Source};

impl Book {
    /// Reads a campaign file. The lists that it names are looked for from its folder.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let mut bytes = Vec::new();
        // One byte too many is enough for the file to be refused.
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| ReadError::Unreadable(path.into(), error))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        read_file(&bytes, Source::Folder(folder)).map_err(|faults| ReadError::Invalid(path.into(), faults))
    }

    /// Reads the contents of a campaign file that names no list files, or lists everything that is wrong with it.
    pub fn parse(file: &[u8]) -> Result<Self, Faults> {
        read_file(file, Source::Stored(&Default::default()))
    }

    /// Builds the book of these parts. It has no [warnings](Self::warnings): those were given when they were read.
    pub fn from_parts(parts: Parts) -> Result<Self, Faults> {
        let mut lists = Lists::new(Source::Stored(&parts.lists));
        let (mut book, _) = document::read(parts.to_file().as_bytes(), |root| read_book(root, &mut lists, None))?;
        book.parts = parts;
        Ok(book)
    }
}

impl Parts {
    /// Reads one campaign as if it stood in a file with these settings and lists, and gives its text and its warnings.
    pub fn check_campaign(&self, json: &str) -> Result<(CampaignText, Vec<Fault>), Faults> {
        let settings = if self.settings.is_empty() { "{}" } else { &self.settings };
        let (settings, _) = document::read(settings.as_bytes(), |root| settings::read(&root.object(settings::KEYS)?))?;
        let mut lists = Lists::new(Source::Stored(&self.lists));
        document::read(json.as_bytes(), |root| {
            let entry = campaign::read(root, &settings, &mut lists, &mut HashSet::new())?;
            Some(CampaignText { id: entry.campaign.id().into(), json: document::canonical(root, lists.names()) })
        })
    }
}

fn read_file(bytes: &[u8], source: Source) -> Result<Book, Faults> {
    let mut lists = Lists::new(source);
    let mut parts = Parts::default();
    let (mut book, warnings) = document::read(bytes, |root| read_book(root, &mut lists, Some(&mut parts)))?;
    parts.lists = lists.into_contents();
    book.parts = parts;
    book.warnings = warnings;
    Ok(book)
}

/// Also puts the texts of the settings and the campaigns into `parts`, if that is given.
fn read_book(root: Node, lists: &mut Lists, mut parts: Option<&mut Parts>) -> Option<Book> {
    let file = root.object(settings::KEYS)?;
    let settings = settings::read(&file)?;
    let mut ids = HashSet::new();
    let mut entries = Vec::new();
    for node in file.require("campaigns", "[…]")?.items() {
        let Some(entry) = campaign::read(node, &settings, lists, &mut ids) else { continue };
        if node.document_has_faults() {
            continue;
        }
        if let Some(parts) = &mut parts {
            let json = document::canonical(node, lists.names());
            parts.campaigns.push(CampaignText { id: entry.campaign.id().into(), json });
        }
        entries.push(entry);
    }
    if let Some(parts) = parts {
        let mut members = root.members()?;
        members.retain(|(key, _)| key.string().as_deref() != Some("campaigns"));
        parts.settings = document::canonical_object(members);
    }
    lists.release();
    Some(Book::new(settings, entries))
}

/// Why the campaign file at a path was not loaded.
#[derive(Debug)]
pub enum ReadError {
    /// The file could not be opened or read.
    Unreadable(PathBuf, io::Error),
    /// The file has faults.
    Invalid(PathBuf, Faults),
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreadable(path, error) if error.kind() == io::ErrorKind::NotFound => {
                write!(f, "cannot read {}: {error}; `bidloop init` writes a file to start from", path.display())
            }
            Self::Unreadable(path, error) => write!(f, "cannot read {}: {error}", path.display()),
            Self::Invalid(path, faults) => match faults.0.len() {
                1 => write!(f, "{} has 1 fault:\n{faults}", path.display()),
                count @ ..=1000 => write!(f, "{} has {count} faults:\n{faults}", path.display()),
                _ => write!(f, "{} has more than 1,000 faults:\n{faults}", path.display()),
            },
        }
    }
}

impl error::Error for ReadError {}
