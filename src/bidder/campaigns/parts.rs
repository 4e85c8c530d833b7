//! A campaign file taken apart, so that it can be stored and compared campaign by campaign.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::{fs, io};

use sha1::{Digest, Sha1};

use crate::bidder::document::laid_out;

const LIST_PREFIX: &str = "list-";
const LIST_SUFFIX: &str = ".csv";
const DIGEST_DIGITS: usize = 24;

/// The parts of a valid campaign file, as texts.
///
/// The texts are canonical: spaces, escapes and the order of keys do not show in them. A list is named after a digest
/// of its values, and campaigns refer to it by that name, so a campaign's text changes when its list does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    /// A JSON object with the file's keys other than `campaigns`. An empty text stands for `{}`.
    pub settings: String,
    /// In the file's order, which decides between equal prices.
    pub campaigns: Vec<CampaignText>,
    /// The contents of each list, by its name.
    pub lists: BTreeMap<String, String>,
}

/// One campaign, as it would stand in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CampaignText {
    /// The campaign's id.
    pub id: String,
    /// A JSON object.
    pub json: String,
}

impl Parts {
    /// Removes the lists that no campaign names.
    pub fn drop_unused_lists(&mut self) {
        let name_bytes = LIST_PREFIX.len() + DIGEST_DIGITS + LIST_SUFFIX.len();
        let mut used = HashSet::new();
        for campaign in &self.campaigns {
            for (at, _) in campaign.json.match_indices(LIST_PREFIX) {
                used.extend(campaign.json.get(at..at + name_bytes));
            }
        }
        self.lists.retain(|name, _| used.contains(name.as_str()));
    }

    /// The text of a campaign file, with one campaign on each line. It loads if the lists are in its folder.
    pub fn to_file(&self) -> String {
        let settings = self.settings.trim();
        let settings = settings.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(settings).trim();
        let separator = if settings.is_empty() { "" } else { "," };
        let campaigns: Vec<&str> = self.campaigns.iter().map(|campaign| campaign.json.as_str()).collect();
        format!("{{{settings}{separator}\"campaigns\":[\n{}\n]}}\n", campaigns.join(",\n"))
    }

    /// Writes a campaign file for a person to edit, and its lists beside it.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        for contents in self.lists.values() {
            fs::write(path.with_file_name(list_name(contents)), contents)?;
        }
        fs::write(path, laid_out(&self.to_file()))
    }
}

/// The name of the list with these contents.
pub(super) fn list_name(contents: &str) -> String {
    let digest = Sha1::digest(contents);
    let digits: String = digest[..DIGEST_DIGITS / 2].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{LIST_PREFIX}{digits}{LIST_SUFFIX}")
}
