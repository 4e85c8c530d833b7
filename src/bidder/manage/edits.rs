//! Reading and changing single campaigns, and the history of all changes. These block.
//!
//! An edit starts over if another is stored first, so edits on any instances take turns.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bidder::campaigns::{CampaignText, Fault, Faults, MAX_FILE_BYTES, Parts};
use crate::bidder::document::{MAX_NAME_BYTES, laid_out, merge_patch};
use crate::bidder::ledger::history::{self, Change};
use crate::bidder::{Bidder, Error};

const USUAL_CHANGES: i64 = 100;
const MAX_CHANGES: i64 = 1_000;
/// More faults than this in one campaign are usually one mistake repeated.
const MAX_FAULTS: usize = 100;

/// What an edit did.
#[derive(Serialize)]
struct Edited {
    id: String,
    /// `None` if the campaign was already so.
    change: Option<&'static str>,
    /// As it now stands, or as it stood before it was removed.
    campaign: Box<RawValue>,
    warnings: Vec<String>,
}

/// Which changes to show, newest first.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HistoryPage {
    /// Only those of this campaign.
    pub campaign: Option<String>,
    /// Only those with a lower number.
    pub before: Option<i64>,
    /// How many to show: 100 unless set.
    pub limit: Option<i64>,
}

#[derive(Serialize)]
struct History {
    changes: Vec<history::Entry>,
    next: Option<i64>,
}

impl Bidder {
    /// A campaign as it would stand in the file.
    pub fn get_campaign(&self, id: &str) -> Result<Box<RawValue>, Error> {
        let snapshot = self.0.ledger.current_snapshot(false);
        let parts = snapshot.book.parts();
        Ok(RawValue::from_string(parts.campaigns[position(parts, id)?].json.clone())?)
    }

    /// Adds a campaign, or replaces the one with its id, on every instance.
    pub fn put_campaign(&self, campaign: &RawValue) -> Result<impl Serialize + use<>, Error> {
        self.edit(|parts| {
            let (text, warnings) = parts.check_campaign(campaign.get()).map_err(invalid)?;
            store(parts, text, &warnings)
        })
    }

    /// Changes a campaign by a JSON merge patch, on every instance.
    pub fn update_campaign(&self, id: &str, patch: &RawValue) -> Result<impl Serialize + use<>, Error> {
        if !patch.get().starts_with('{') {
            return Err(Error::Invalid(r#"give the keys to change in an object, such as {"cpm": 2.5}"#.into()));
        }
        self.edit(|parts| {
            let patched = merge_patch(&parts.campaigns[position(parts, id)?].json, patch.get());
            let (text, warnings) = parts.check_campaign(&patched.json).map_err(invalid)?;
            if text.id != id {
                return Err(Error::Invalid("an id cannot change, since spend is kept under it; set \"name\"".into()));
            }
            let mut edited = store(parts, text, &warnings)?;
            for path in patched.absent {
                edited.warnings.push(format!("{path}: the campaign has no such key to remove"));
            }
            Ok(edited)
        })
    }

    /// Removes a campaign from every instance. Its spend and its pause stay under its id.
    pub fn remove_campaign(&self, id: &str) -> Result<impl Serialize + use<>, Error> {
        self.edit(|parts| {
            let CampaignText { id, json } = parts.campaigns.remove(position(parts, id)?);
            Ok(Edited { id, change: Some("removed"), campaign: RawValue::from_string(json)?, warnings: Vec::new() })
        })
    }

    fn edit(&self, change: impl FnMut(&mut Parts) -> Result<Edited, Error>) -> Result<Edited, Error> {
        self.0.ledger.edit(change)
    }

    /// A page of the changes that calls, files and pauses have made.
    pub fn history(&self, page: &HistoryPage) -> Result<impl Serialize + use<>, Error> {
        let limit = page.limit.unwrap_or(USUAL_CHANGES);
        if !(1..=MAX_CHANGES).contains(&limit) {
            return Err(Error::Invalid(format!("`limit` is from 1 to {MAX_CHANGES}")));
        }
        let campaign = page.campaign.as_deref();
        let mut changes = self.0.ledger.read(None, |transaction| {
            // A campaign that has been removed is known by its history alone.
            if let Some(id) = campaign
                && (!could_be_id(id) || history::read(transaction, campaign, i64::MAX, 1)?.is_empty())
            {
                position(self.0.ledger.snapshot().book.parts(), id)?;
            }
            history::read(transaction, campaign, page.before.unwrap_or(i64::MAX), limit + 1)
        })?;
        let has_more = changes.len() > limit as usize;
        changes.truncate(limit as usize);
        let next = changes.last().filter(|_| has_more).map(|change| change.number);
        Ok(History { changes, next })
    }

    /// The campaigns in force as the texts of files, by name: `campaigns.json`, and the lists that it names.
    pub fn campaign_files(&self) -> BTreeMap<String, String> {
        let snapshot = self.0.ledger.current_snapshot(false);
        let mut files = snapshot.book.parts().lists.clone();
        files.insert("campaigns.json".into(), laid_out(&snapshot.book.parts().to_file()));
        files
    }
}

fn could_be_id(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

fn position(parts: &Parts, id: &str) -> Result<usize, Error> {
    let ids = || parts.campaigns.iter().map(|campaign| campaign.id.as_str());
    ids().position(|known| known == id).ok_or_else(|| Error::no_campaign(id, ids()))
}

/// A new campaign goes last, so it yields to the others of its price.
fn store(parts: &mut Parts, text: CampaignText, warnings: &[Fault]) -> Result<Edited, Error> {
    let old = parts.campaigns.iter_mut().find(|campaign| campaign.id == text.id);
    let change = Change::between(&text.id, old.as_ref().map(|old| old.json.as_str()), Some(&text.json));
    let edited = Edited {
        id: text.id.clone(),
        change: change.map(|change| change.name),
        campaign: RawValue::from_string(text.json.clone())?,
        warnings: lines(warnings),
    };
    match old {
        Some(old) => *old = text,
        None => parts.campaigns.push(text),
    }
    // Every instance reads the campaigns as one file.
    if parts.to_file().len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(Error::Invalid(format!("the campaigns would be over {limit} MiB; remove those that have ended")));
    }
    Ok(edited)
}

fn invalid(faults: Faults) -> Error {
    Error::Invalid(lines(&faults.0).join("\n"))
}

/// The file's messages without their lines and columns, which are of a text that the caller has not seen.
fn lines(faults: &[Fault]) -> Vec<String> {
    let line = |Fault { key, message, .. }: &Fault| {
        if key.is_empty() { message.clone() } else { format!("{key}: {message}") }
    };
    faults.iter().take(MAX_FAULTS).map(line).collect()
}
