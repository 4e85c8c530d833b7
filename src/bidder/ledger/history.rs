//! What changed in the campaigns, and when. A row is written in the transaction that makes the change.

use serde::Serialize;

use super::schema::{from_json, to_json};
use crate::bidder::Error;
use crate::bidder::budget::UnixMs;
use crate::bidder::document::{Difference, differences};
use crate::store::sql::{Column, Input, Transaction};
use crate::text::time::format_rfc3339;

/// Older changes are deleted.
const MAX_CHANGES: i64 = 100_000;

const ROW: &[Column] = &[
    Column::integer("number"),
    Column::integer("time"),
    Column::text("source"),
    Column::text("campaign"),
    Column::text("change"),
    Column::text("keys"),
];

/// Where a change came from.
#[derive(Clone, Copy)]
pub enum Source {
    Call,
    File,
    /// An older ledger, or that of a data folder.
    Import,
}

impl Source {
    fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::File => "file",
            Self::Import => "import",
        }
    }
}

/// A change to be recorded.
pub struct Change<'a> {
    /// Empty for the settings.
    campaign: &'a str,
    pub name: &'static str,
    keys: Vec<Difference>,
}

impl<'a> Change<'a> {
    /// What turns one text of a campaign into the other, if they differ.
    pub fn between(campaign: &'a str, old: Option<&str>, new: Option<&str>) -> Option<Self> {
        match (old, new) {
            _ if old == new => None,
            (Some(old), Some(new)) => Some(Self { campaign, name: "changed", keys: differences(old, new) }),
            (None, _) => Some(Self { campaign, name: "added", keys: Vec::new() }),
            (_, None) => Some(Self { campaign, name: "removed", keys: Vec::new() }),
        }
    }

    pub(super) fn pause(campaign: &'a str, paused: bool) -> Self {
        Self { campaign, name: if paused { "paused" } else { "resumed" }, keys: Vec::new() }
    }
}

/// A change as it is read back.
#[derive(Serialize)]
pub struct Entry {
    pub number: i64,
    time: String,
    source: String,
    campaign: Option<String>,
    change: String,
    keys: Vec<Difference>,
}

/// Changes as rows, numbered from 1. Making them needs no lock.
pub(super) fn to_rows(source: Source, changes: &[Change]) -> Result<Input, Error> {
    let mut rows = Input::new(ROW);
    for (number, Change { campaign, name, keys }) in (1..).zip(changes) {
        let keys = to_json(keys);
        rows.push(&[number.into(), 0.into(), source.name().into(), (*campaign).into(), (*name).into(), keys.into()])?;
    }
    Ok(rows)
}

/// Call it under the ledger's lock, which keeps the numbers apart.
pub(super) fn record(transaction: &mut Transaction, now: UnixMs, rows: &Input) -> Result<(), Error> {
    let last = transaction.query_one("SELECT max(number) FROM changes", &[], |row| row.optional_integer(0))?;
    let last = last.flatten().unwrap_or(0);
    let sql = "INSERT INTO changes SELECT number + $1, $2, source, campaign, change, keys FROM input";
    transaction.execute_with(rows, sql, &[last.into(), now.0.into()])?;
    transaction
        .execute("DELETE FROM changes WHERE number <= $1", &[(last + rows.len() as i64 - MAX_CHANGES).into()])?;
    Ok(())
}

/// The changes whose numbers are below `before`, newest first.
pub fn read(
    transaction: &mut Transaction,
    campaign: Option<&str>,
    before: i64,
    limit: i64,
) -> Result<Vec<Entry>, Error> {
    let mut parameters = vec![before.into(), limit.into()];
    parameters.extend(campaign.map(Into::into));
    let only = if campaign.is_some() { "AND campaign = $3" } else { "" };
    let sql = format!("SELECT * FROM changes WHERE number < $1 {only} ORDER BY number DESC LIMIT $2");
    transaction.query(&sql, &parameters, |row| {
        Ok(Entry {
            number: row.integer(0)?,
            time: format_rfc3339(row.integer(1)?),
            source: row.text(2)?.into(),
            campaign: Some(row.text(3)?.to_owned()).filter(|id| !id.is_empty()),
            change: row.text(4)?.into(),
            keys: from_json(row.text(5)?)?,
        })
    })
}

/// When a campaign was first added, and when it was last added or resumed. Zero is before the history begins.
#[derive(Default)]
pub struct Starts {
    pub first_ms: i64,
    pub latest_ms: i64,
}

pub fn read_starts(transaction: &mut Transaction, campaign: &str) -> Result<Starts, Error> {
    let sql = "SELECT min(CASE WHEN change = 'added' THEN time END), max(time) FROM changes
               WHERE campaign = $1 AND change IN ('added', 'resumed')";
    let starts = transaction.query_one(sql, &[campaign.into()], |row| {
        let time = |column| row.optional_integer(column).map(|time| time.unwrap_or(0));
        Ok::<_, Error>(Starts { first_ms: time(0)?, latest_ms: time(1)? })
    })?;
    Ok(starts.unwrap_or_default())
}

/// Gives a ledger that has never had campaigns the history of the one whose campaigns it takes.
pub(super) fn copy(source: &mut Transaction, target: &mut Transaction) -> Result<(), Error> {
    let mut rows = Input::new(ROW);
    source.query("SELECT * FROM changes", &[], |row| rows.push(row.values()))?;
    target.execute_with(&rows, "INSERT INTO changes SELECT * FROM input", &[])?;
    Ok(())
}
