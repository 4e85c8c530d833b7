//! The campaigns and pauses in the ledger, on which all instances bid.
//!
//! The table `campaigns` has a row for each part of a campaign file: `settings`, `order`, `campaign/ID` and
//! `list/NAME`. A row carries the revision that last changed it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use siphasher::sip128::SipHasher24;

use super::head::Head;
use super::history::{self, Change, Source};
use super::schema::{from_json, to_json};
use crate::bidder::Error;
use crate::bidder::campaigns::{Book, CampaignText, Parts};
use crate::engine::runtime::random;
use crate::store::sql::{Column, Input, Transaction};
use crate::telemetry::log;

const ROW: &[Column] = &[Column::text("id"), Column::integer("revision"), Column::text("text")];
const ID: &[Column] = &[Column::text("id")];

/// Texts, or their digests, by the id of their row.
type Rows = BTreeMap<String, String>;

pub fn read(transaction: &mut Transaction) -> Result<Parts, Error> {
    to_parts(read_rows(transaction)?)
}

/// Changes the campaigns under the ledger's lock. `change` must leave parts that make a valid book.
pub fn edit<T>(
    transaction: &mut Transaction,
    head: &mut Head,
    source: Source,
    change: impl FnOnce(&mut Parts) -> Result<T, Error>,
) -> Result<T, Error> {
    let before = read_rows(transaction)?;
    let mut parts = to_parts(before.clone())?;
    let result = change(&mut parts)?;
    parts.drop_unused_lists();
    let after = to_rows(&parts);
    if after == before {
        return Ok(result);
    }
    head.revisions.campaigns += 1;
    let mut gone = Input::new(ID);
    for id in before.keys().filter(|id| !after.contains_key(*id)) {
        gone.push(&[id.as_str().into()])?;
    }
    transaction.execute_with(&gone, "DELETE FROM campaigns WHERE id IN (SELECT id FROM input)", &[])?;
    let mut changed = Input::new(ROW);
    for (id, text) in after.iter().filter(|(id, text)| before.get(*id) != Some(text)) {
        changed.push(&[id.as_str().into(), head.revisions.campaigns.into(), text.as_str().into()])?;
    }
    let sql = "INSERT INTO campaigns SELECT * FROM input WHERE true
               ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, text = excluded.text";
    transaction.execute_with(&changed, sql, &[])?;
    history::record(transaction, head.now, source, &changes(&before, &after))?;
    Ok(result)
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

/// A campaign file with its digests, which take long enough to be worked out before the ledger is locked.
pub struct File {
    pub book: Arc<Book>,
    digests: Rows,
    /// The digest of them all.
    name: String,
}

impl File {
    pub fn new(book: Arc<Book>) -> Self {
        let digests = Rows::from_iter(to_rows(book.parts()).into_iter().map(|(id, text)| (id, digest(&text))));
        Self { name: digest(&to_json(&digests)), digests, book }
    }
}

/// Applies what has changed in a file since the data folder `instance` last applied one, or with `whole`, all of it.
///
/// A new folder has applied none. If the ledger has seen its file before, that file is current or has been replaced,
/// so nothing changes. Otherwise it is compared with the last file that anyone applied.
pub fn apply_file(
    transaction: &mut Transaction,
    head: &mut Head,
    instance: &str,
    File { book: file, digests, name }: &File,
    whole: bool,
) -> Result<(), Error> {
    let sql = "SELECT file FROM instances WHERE id = $1 AND file IS NOT NULL";
    let applied = transaction.query_one(sql, &[instance.into()], |row| row.text(0).map(str::to_owned))?;
    let sql = "SELECT 1 FROM campaign_files WHERE id = $1";
    let is_seen = transaction.query_one(sql, &[name.as_str().into()], |row| row.integer(0))?.is_some();
    let previous = applied.clone().or(is_seen.then(|| name.clone())).or(head.file.clone());

    if whole || previous.as_ref() != Some(name) {
        head.check_currency(file.currency().as_str())?;
        let sql = "SELECT digests FROM campaign_files WHERE id = $1";
        let previous = transaction.query_one(sql, &[previous.into()], |row| from_json::<Rows>(row.text(0)?))?;
        edit(transaction, head, Source::File, |parts| match previous.filter(|_| !whole) {
            Some(previous) => apply_changes(parts, file.parts(), &previous, digests),
            None => {
                parts.clone_from(file.parts());
                Ok(())
            }
        })?;
        head.file = Some(name.clone());
    } else if head.file.as_ref() != Some(name) {
        let cure = "to go back to it, call campaigns/reload with {\"whole\": true}";
        let what = "the ledger has newer campaigns than this file, and they stay in force";
        log::warn("campaign_file_replaced", format_args!("{what}; {cure}"));
    }
    if applied.as_ref() == Some(name) {
        return Ok(());
    }
    remember_file(transaction, head, instance, name, digests)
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
    digests: &Rows,
) -> Result<(), Error> {
    let sql = "INSERT INTO campaign_files VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET digests = excluded.digests";
    transaction.execute(sql, &[name.into(), to_json(digests).into()])?;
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
        history::record(transaction, head.now, Source::Call, &[Change::pause(campaign, paused)])?;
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
