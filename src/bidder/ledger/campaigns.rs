//! The campaigns and pauses in the ledger, on which all instances bid.
//!
//! The table `campaigns` has a row for each part of a campaign file: `settings`, `order`, `campaign/ID` and
//! `list/NAME`. Reading them all takes long, so an edit is worked out from a snapshot while rounds go on, and holds
//! the ledger's lock only to store the rows that differ.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::value::RawValue;
use siphasher::sip128::SipHasher24;

use super::head::Head;
use super::history::{self, Change, Source};
use super::schema::{from_json, to_json};
use crate::bidder::Error;
use crate::bidder::budget::Nanos;
use crate::bidder::campaigns::{Book, CampaignText, Parts};
use crate::bidder::openrtb::parse_micros;
use crate::engine::runtime::random;
use crate::store::sql::{Column, Connection, Input, Row, Transaction};
use crate::telemetry::log;

/// For work that reads all campaigns.
pub const EDIT_TIMEOUT: Duration = Duration::from_secs(60);

const ROW: &[Column] = &[Column::text("id"), Column::text("text")];
const ID: &[Column] = &[Column::text("id")];

/// Texts, or their digests, by the id of their row.
type Rows = BTreeMap<String, String>;

pub fn read(transaction: &mut Transaction) -> Result<Parts, Error> {
    to_parts(read_rows(transaction)?)
}

/// The budgets that these campaigns have now, as the total and the daily one. Those that are gone are left out.
pub fn read_budgets<'a>(
    transaction: &mut Transaction,
    ids: impl Iterator<Item = &'a str>,
) -> Result<HashMap<String, [Option<Nanos>; 2]>, Error> {
    #[derive(Deserialize)]
    struct Campaign {
        id: String,
        budget: HashMap<String, Box<RawValue>>,
    }
    let mut input = Input::new(ID);
    for id in ids {
        input.push(&[format!("campaign/{id}").into()])?;
    }
    let budgets = transaction.query_with(&input, "SELECT text FROM input JOIN campaigns USING (id)", &[], |row| {
        let Campaign { id, budget } = from_json(row.text(0)?)?;
        let amount = |key| budget_micros(budget.get(key)?).map(Nanos::from_micros);
        Ok::<_, Error>((id, ["total", "daily"].map(amount)))
    })?;
    Ok(HashMap::from_iter(budgets))
}

/// One amount of a stored budget, which may be in quotes. `null` is no limit.
pub fn budget_micros(amount: &RawValue) -> Option<i64> {
    let text = amount.get();
    (text != "null").then(|| parse_micros(text.trim_matches('"').trim()).unwrap_or(0))
}

/// The rows that an edit writes.
pub struct Edit {
    gone: Input,
    changed: Input,
    history: Input,
}

impl Edit {
    /// Works out what `change` does to the campaigns. It must leave parts that make a valid book.
    pub fn new<T>(
        transaction: &mut Transaction,
        source: Source,
        change: impl FnOnce(&mut Parts) -> Result<T, Error>,
    ) -> Result<(Self, T), Error> {
        let before = read_rows(transaction)?;
        let mut parts = to_parts(before.clone())?;
        let result = change(&mut parts)?;
        parts.drop_unused_lists();
        let after = to_rows(&parts);
        let mut gone = Input::new(ID);
        for id in before.keys().filter(|id| !after.contains_key(*id)) {
            gone.push(&[id.as_str().into()])?;
        }
        let mut changed = Input::new(ROW);
        for (id, text) in after.iter().filter(|(id, text)| before.get(*id) != Some(text)) {
            changed.push(&[id.as_str().into(), text.as_str().into()])?;
        }
        let history = history::to_rows(source, &changes(&before, &after))?;
        Ok((Self { gone, changed, history }, result))
    }

    /// Call it under the ledger's lock, with the campaigns as they were when it was worked out.
    pub fn store(&self, transaction: &mut Transaction, head: &mut Head) -> Result<(), Error> {
        if self.gone.is_empty() && self.changed.is_empty() {
            return Ok(());
        }
        head.revisions.campaigns += 1;
        transaction.execute_with(&self.gone, "DELETE FROM campaigns WHERE id IN (SELECT id FROM input)", &[])?;
        let sql =
            "INSERT INTO campaigns SELECT * FROM input WHERE true ON CONFLICT (id) DO UPDATE SET text = excluded.text";
        transaction.execute_with(&self.changed, sql, &[])?;
        history::record(transaction, head.now, &self.history)
    }
}

/// Changes the campaigns while rounds go on. `change` runs again if another edit comes first.
pub fn edit<T>(
    connection: &mut Connection,
    source: Source,
    mut change: impl FnMut(&mut Parts) -> Result<T, Error>,
) -> Result<T, Error> {
    let prepare = |snapshot: &mut Transaction, _: &Head| Edit::new(snapshot, source, &mut change);
    let (_, result) =
        prepare_and_store(connection, prepare, |transaction, head, (edit, _)| edit.store(transaction, head))?;
    Ok(result)
}

/// Runs `prepare` on a snapshot, and `store` under the ledger's lock. It starts over if an edit has come between them.
fn prepare_and_store<T>(
    connection: &mut Connection,
    mut prepare: impl FnMut(&mut Transaction, &Head) -> Result<T, Error>,
    store: impl Fn(&mut Transaction, &mut Head, &T) -> Result<(), Error>,
) -> Result<T, Error> {
    let basis = |head: &Head| (head.revisions.campaigns, head.file.clone(), head.currency.clone());
    let deadline = Instant::now() + EDIT_TIMEOUT;
    while Instant::now() < deadline {
        let mut snapshot = connection.snapshot()?;
        let seen = Head::read(&mut snapshot)?;
        let prepared = prepare(&mut snapshot, &seen)?;
        drop(snapshot);
        let is_stored = Head::change(connection, |transaction, head| {
            if basis(head) != basis(&seen) {
                return Ok(false);
            }
            store(transaction, head, &prepared)?;
            Ok(true)
        })?;
        if is_stored {
            return Ok(prepared);
        }
    }
    Err("other instances keep changing the campaigns; try again".into())
}

/// A list that changes shows in the campaigns that name it.
fn changes<'a>(before: &'a Rows, after: &'a Rows) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    let added = after.keys().filter(|id| !before.contains_key(*id));
    for id in before.keys().chain(added) {
        let old = before.get(id).map(String::as_str);
        let new = after.get(id).map(String::as_str);
        if let Some(campaign) = id.strip_prefix("campaign/") {
            changes.extend(Change::between(campaign, old, new));
        } else if id == "settings" && old.is_some() {
            changes.extend(Change::between("", old, new));
        }
    }
    changes
}

/// Applies what has changed in a file since the data folder `instance` last applied one, or with `whole`, all of it.
///
/// A new folder has applied none. If the ledger has seen its file before, that file is current or has been replaced,
/// so nothing changes. Otherwise it is compared with the last file that anyone applied, or else with an empty one.
pub fn apply_file(connection: &mut Connection, instance: &str, file: &Book, whole: bool) -> Result<(), Error> {
    let digests = Rows::from_iter(to_rows(file.parts()).into_iter().map(|(id, text)| (id, digest(&text))));
    let listing = to_json(&digests);
    let name = digest(&listing);
    let prepare = |snapshot: &mut Transaction, head: &Head| {
        let previous = previous_file(snapshot, head, instance, &name)?;
        if !whole && previous.as_ref() == Some(&name) {
            return Ok(None);
        }
        head.check_currency(file.currency().as_str())?;
        let previous = if whole { None } else { Some(read_digests(snapshot, previous)?) };
        let (edit, ()) = Edit::new(snapshot, Source::File, |parts| match previous {
            Some(previous) => apply_changes(parts, file.parts(), &previous, &digests),
            None => {
                parts.clone_from(file.parts());
                Ok(())
            }
        })?;
        Ok(Some(edit))
    };
    prepare_and_store(connection, prepare, |transaction, head, edit| {
        if let Some(edit) = edit {
            edit.store(transaction, head)?;
            head.file = Some(name.clone());
        } else if head.file.as_ref() != Some(&name) {
            let cure = "to go back to it, call campaigns/reload with {\"whole\": true}";
            let what = "the ledger has newer campaigns than this file, and they stay in force";
            log::warn("campaign_file_replaced", format_args!("{what}; {cure}"));
        }
        remember_file(transaction, head, instance, &name, &listing)
    })?;
    Ok(())
}

/// The name of the file that the one called `name` is to be compared with.
fn previous_file(
    transaction: &mut Transaction,
    head: &Head,
    instance: &str,
    name: &str,
) -> Result<Option<String>, Error> {
    let text = |row: &Row| row.text(0).map(str::to_owned);
    let sql = "SELECT file FROM instances WHERE id = $1 AND file IS NOT NULL";
    let applied = transaction.query_one(sql, &[instance.into()], text)?;
    let seen = transaction.query_one("SELECT id FROM campaign_files WHERE id = $1", &[name.into()], text)?;
    Ok(applied.or(seen).or(head.file.clone()))
}

fn read_digests(transaction: &mut Transaction, file: Option<String>) -> Result<Rows, Error> {
    let sql = "SELECT digests FROM campaign_files WHERE id = $1";
    Ok(transaction.query_one(sql, &[file.into()], |row| from_json(row.text(0)?))?.unwrap_or_default())
}

fn apply_changes(parts: &mut Parts, file: &Parts, previous: &Rows, digests: &Rows) -> Result<(), Error> {
    let mut rows = to_rows(parts);
    rows.retain(|id, _| id.starts_with("list/") || digests.contains_key(id) || !previous.contains_key(id));
    let is_new = |id: &String| id.starts_with("list/") || previous.get(id) != digests.get(id);
    rows.extend(to_rows(file).into_iter().filter(|(id, _)| is_new(id)));
    *parts = to_parts(rows)?;
    parts.drop_unused_lists();
    if parts != file {
        let what = "the file's changes do not fit the campaigns in the ledger";
        Book::from_parts(parts.clone()).map_err(|faults| Error::Invalid(format!("{what}:\n{faults}")))?;
    }
    Ok(())
}

/// A file's digests are kept only while a folder may compare its next file with them. Its name is kept for good.
fn remember_file(
    transaction: &mut Transaction,
    head: &Head,
    instance: &str,
    name: &str,
    digests: &str,
) -> Result<(), Error> {
    let sql = "INSERT INTO campaign_files VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET digests = excluded.digests
               WHERE campaign_files.digests IS NULL";
    transaction.execute(sql, &[name.into(), digests.into()])?;
    let sql = "INSERT INTO instances VALUES ($1, 0, $2) ON CONFLICT (id) DO UPDATE SET file = excluded.file";
    transaction.execute(sql, &[instance.into(), name.into()])?;
    let sql = "UPDATE campaign_files SET digests = NULL
               WHERE digests IS NOT NULL AND id <> $1 AND id NOT IN (SELECT file FROM instances WHERE file IS NOT NULL)";
    transaction.execute(sql, &[head.file.as_deref().into()])?;
    Ok(())
}

fn digest(text: &str) -> String {
    format!("{:032x}", SipHasher24::new().hash(text.as_bytes()).as_u128())
}

fn read_rows(transaction: &mut Transaction) -> Result<Rows, Error> {
    let rows = transaction.query("SELECT id, text FROM campaigns", &[], |row| {
        Ok::<_, Error>((row.text(0)?.to_owned(), row.text(1)?.to_owned()))
    })?;
    Ok(Rows::from_iter(rows))
}

fn to_rows(parts: &Parts) -> Rows {
    let order = Vec::from_iter(parts.campaigns.iter().map(|campaign| &campaign.id));
    let mut rows = Rows::from([("settings".into(), parts.settings.clone()), ("order".into(), to_json(&order))]);
    rows.extend(parts.campaigns.iter().map(|campaign| (format!("campaign/{}", campaign.id), campaign.json.clone())));
    rows.extend(parts.lists.iter().map(|(name, contents)| (format!("list/{name}"), contents.clone())));
    rows
}

fn to_parts(rows: Rows) -> Result<Parts, Error> {
    let mut parts = Parts::default();
    let mut places = HashMap::<String, usize>::new();
    for (id, text) in rows {
        match id.split_once('/') {
            Some(("campaign", id)) => parts.campaigns.push(CampaignText { id: id.into(), json: text }),
            Some((_, name)) => drop(parts.lists.insert(name.into(), text)),
            None if id == "order" => places.extend(from_json::<Vec<String>>(&text)?.into_iter().zip(0..)),
            None => parts.settings = text,
        }
    }
    parts.campaigns.sort_by_cached_key(|campaign| places.get(&campaign.id).copied().unwrap_or(usize::MAX));
    Ok(parts)
}

/// The ids of the campaigns that are paused.
pub fn read_paused(transaction: &mut Transaction) -> Result<HashSet<String>, Error> {
    let mut paused = HashSet::new();
    transaction.query("SELECT campaign, paused FROM pauses ORDER BY time, paused", &[], |row| {
        if row.integer(1)? == 1 {
            paused.insert(row.text(0)?.to_owned());
        } else {
            paused.remove(row.text(0)?);
        }
        Ok::<_, Error>(())
    })?;
    Ok(paused)
}

/// Pauses or resumes a campaign from now on, even if the clock has gone back.
pub fn pause(transaction: &mut Transaction, head: &mut Head, campaign: &str, paused: bool) -> Result<(), Error> {
    let sql = "SELECT time, paused FROM pauses WHERE campaign = $1 ORDER BY time DESC, paused DESC LIMIT 1";
    let latest = transaction
        .query_one(sql, &[campaign.into()], |row| Ok::<_, Error>((row.integer(0)?, row.integer(1)? == 1)))?;
    let (latest_ms, was_paused) = latest.unwrap_or_default();
    if paused != was_paused {
        history::record(transaction, head.now, &history::to_rows(Source::Call, &[Change::pause(campaign, paused)])?)?;
    }
    record_pause(transaction, head, campaign, paused, head.now.0.max(latest_ms + 1))
}

pub(super) fn record_pause(
    transaction: &mut Transaction,
    head: &mut Head,
    campaign: &str,
    paused: bool,
    time_ms: i64,
) -> Result<(), Error> {
    let id = format!("{time_ms:011x}-{:016x}", random());
    let row = [id.into(), time_ms.into(), campaign.into(), i64::from(paused).into()];
    transaction.execute("INSERT INTO pauses VALUES ($1, $2, $3, $4)", &row)?;
    head.revisions.pauses += 1;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_budget_is_read_in_every_form_that_the_file_allows() {
        let amounts: Vec<&RawValue> = serde_json::from_str(r#"[2.5, "2.5", " 50 ", null]"#).unwrap();
        let read = Vec::from_iter(amounts.into_iter().map(budget_micros));
        assert_eq!(read, [Some(2_500_000), Some(2_500_000), Some(50_000_000), None]);
    }
}
