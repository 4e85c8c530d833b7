//! Adding entries up, and the summaries that spare a report from reading them all.
//!
//! A summary holds the sums of the entries up to some number, by a few of their facts. A report adds the later entries
//! to it in the same snapshot, so it is exact however far the summary lags. That lets the upkeep thread extend the
//! summaries in batches, and a round only append.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::entries::Fact::{Campaign, Country, Creative, Day, Deal, DeviceType, Exchange, Hour, Site};
use super::entries::{self, COLUMNS, FIGURE_COLUMNS, Fact, Facts, Figures};
use super::head::Head;
use super::money;
use crate::bidder::Error;
use crate::store::sql::{Connection, Input, Row, Transaction, Value};

/// The most sums in one answer.
const MAX_SUMS: usize = 200_000;
/// The most entries that one transaction sums or deletes, since in SQLite a round waits for it.
const BATCH: i64 = 8192;
/// Not the ledger's, so that in PostgreSQL no round waits.
const LOCK: &str = "bidloop summaries";

struct Summary {
    /// What it is stored under. A new summary takes a new number, and then fills itself from the entries.
    id: i64,
    facts: &'static [Fact],
}

/// Those with the fewest rows come first. Sites are the one fact with a long tail, so they are kept apart from the rest.
const SUMMARIES: [Summary; 5] = [
    Summary { id: 1, facts: &[Day, Campaign, Creative, Exchange, Deal] },
    Summary { id: 2, facts: &[Day, Campaign, Hour] },
    Summary { id: 3, facts: &[Day, Campaign, Country, DeviceType] },
    Summary { id: 4, facts: &[Day, Site] },
    Summary { id: 5, facts: &[Day, Campaign, Site] },
];
/// What is left of the entries that retention has deleted.
const DELETED: Summary = Summary { id: 0, facts: &[Day, Campaign] };

/// Which bids to add up.
pub struct Scope<'a> {
    /// Counted from 1970.
    pub days: RangeInclusive<i64>,
    pub campaign: Option<&'a str>,
}

/// Figures by the values of some facts.
#[derive(Default)]
pub struct Sums {
    positions: HashMap<Vec<Value<'static>>, usize>,
    figures: Vec<Figures>,
}

impl Sums {
    pub fn add(&mut self, key: &[Value], figures: &Figures) -> Result<(), Error> {
        // Seen as borrowing, the map can be asked about a key that has not been copied.
        let positions: &HashMap<Vec<Value>, usize> = &self.positions;
        if let Some(&position) = positions.get(key) {
            self.figures[position].add(figures);
            return Ok(());
        }
        if self.figures.len() == MAX_SUMS {
            let cure = "narrow it with `from`, `to` or `campaign`, or put less in `by`";
            return Err(Error::Invalid(format!("the report has over {MAX_SUMS} rows; {cure}")));
        }
        self.positions.insert(key.iter().map(Value::to_static).collect(), self.figures.len());
        self.figures.push(*figures);
        Ok(())
    }

    /// Adds a row that has the columns of [`columns`].
    fn add_row(&mut self, row: &Row, by: &[Fact]) -> Result<(), Error> {
        self.add(&row.values()[..by.len()], &Figures::read(row, by.len())?)
    }

    /// In order of their keys.
    pub fn into_rows(self) -> Vec<(Vec<Value<'static>>, Figures)> {
        let mut rows = Vec::from_iter(self.positions.into_iter().map(|(key, position)| (key, self.figures[position])));
        rows.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        rows
    }
}

fn columns(by: &[Fact]) -> String {
    Vec::from_iter(by.iter().map(|fact| fact.name()).chain(FIGURE_COLUMNS)).join(", ")
}

/// Adds up the entries of a scope, through a summary if one has the facts.
pub fn read_sums(transaction: &mut Transaction, scope: &Scope, by: &[Fact]) -> Result<Sums, Error> {
    let has_facts = |summary: &&Summary| {
        by.iter().chain(scope.campaign.map(|_| &Campaign)).all(|fact| summary.facts.contains(fact))
    };
    let summary = SUMMARIES.iter().find(has_facts);
    let mut sums = Sums::default();
    let stored = format!("summary = {}", summary.unwrap_or(&DELETED).id);
    add_days(transaction, "entry_sums", &stored, scope, by, &mut sums)?;
    let Some(summary) = summary else {
        add_days(transaction, "entries", "true", scope, by, &mut sums)?;
        return Ok(sums);
    };

    // The `+ 0` keeps the database from the index of days: the numbers narrow it down far more.
    let sql = format!(
        "SELECT {} FROM entries WHERE id > $1 AND id <= $2 AND day + 0 BETWEEN $3 AND $4 AND $5 IN ('', campaign)",
        columns(by)
    );
    let parameters = [
        last_summed(transaction, summary)?.into(),
        Head::read(transaction)?.last_entry.into(),
        (*scope.days.start()).into(),
        (*scope.days.end()).into(),
        scope.campaign.unwrap_or_default().into(),
    ];
    transaction.query(&sql, &parameters, |row| sums.add_row(row, by))?;
    Ok(sums)
}

/// Reads a day at a time, so that an index which has the campaign after the day finds one campaign's rows.
fn add_days(
    transaction: &mut Transaction,
    table: &str,
    condition: &str,
    scope: &Scope,
    by: &[Fact],
    sums: &mut Sums,
) -> Result<(), Error> {
    let mut sql = format!("SELECT {} FROM {table} WHERE {condition} AND day = $1", columns(by));
    if scope.campaign.is_some() {
        sql += " AND campaign = $2";
    }
    for day in days_in(transaction, table, condition, &scope.days)? {
        let mut parameters = vec![day.into()];
        parameters.extend(scope.campaign.map(Value::from));
        transaction.query(&sql, &parameters, |row| sums.add_row(row, by))?;
    }
    Ok(())
}

/// The days on which a table has rows.
fn days_in(
    transaction: &mut Transaction,
    table: &str,
    condition: &str,
    range: &RangeInclusive<i64>,
) -> Result<Vec<i64>, Error> {
    let sql = format!("SELECT day FROM {table} WHERE {condition} AND day >= $1 ORDER BY day LIMIT 1");
    let mut days = Vec::new();
    loop {
        let first = days.last().map_or(*range.start(), |last| last + 1);
        match transaction.query_one(&sql, &[first.into()], |row| row.integer(0))? {
            Some(day) if range.contains(&day) => days.push(day),
            _ => return Ok(days),
        }
    }
}

/// Shows `each` how many bids each campaign made on each day.
pub fn read_bids(
    transaction: &mut Transaction,
    scope: &Scope,
    mut each: impl FnMut(i64, &str, i64) -> Result<(), Error>,
) -> Result<(), Error> {
    let range = *scope.days.start().max(&0)..=*scope.days.end();
    for day in days_in(transaction, "accounts", "true", &range)? {
        for (id, account) in money::read_days(transaction, day..=day, scope.campaign, i64::MAX)? {
            if account.tally.bids > 0 {
                each(day, &id.campaign, account.tally.bids)?;
            }
        }
    }
    Ok(())
}

fn last_summed(transaction: &mut Transaction, summary: &Summary) -> Result<i64, Error> {
    let sql = "SELECT last_entry FROM summaries WHERE id = $1";
    Ok(transaction.query_one(sql, &[summary.id.into()], |row| row.integer(0))?.unwrap_or(0))
}

/// How far each of [`SUMMARIES`] has got.
fn progress(transaction: &mut Transaction) -> Result<Vec<i64>, Error> {
    SUMMARIES.iter().map(|summary| last_summed(transaction, summary)).collect()
}

/// Adds a batch of entries to the summaries that are furthest behind, and says whether more are waiting. The adding is
/// done before the lock is taken.
pub(super) fn extend_summaries(connection: &mut Connection) -> Result<bool, Error> {
    let mut snapshot = connection.snapshot()?;
    let last_entry = Head::read(&mut snapshot)?.last_entry;
    let before = progress(&mut snapshot)?;
    let start = before.iter().copied().fold(last_entry, i64::min);
    // It stops where it catches up with another summary, and from there they advance together.
    let end = before.iter().copied().filter(|last| *last > start).fold(last_entry.min(start + BATCH), i64::min);
    if end == start {
        return Ok(false);
    }
    let behind = SUMMARIES.iter().zip(&before).filter(|(_, last)| **last == start);
    let mut batches = Vec::from_iter(behind.map(|(summary, _)| (summary, Sums::default())));
    let sql = format!("SELECT {} FROM entries WHERE id > $1 AND id <= $2", columns(&Fact::ALL));
    snapshot.query(&sql, &[start.into(), end.into()], |row| {
        let figures = Figures::read(row, Fact::ALL.len())?;
        for (summary, sums) in &mut batches {
            let key = Vec::from_iter(summary.facts.iter().map(|fact| row.values()[*fact as usize].clone()));
            sums.add(&key, &figures)?;
        }
        Ok::<_, Error>(())
    })?;
    drop(snapshot);

    for (summary, sums) in batches {
        let rows = to_rows(summary, sums)?;
        let mut transaction = connection.write(LOCK)?;
        // Another instance may have been quicker.
        if last_summed(&mut transaction, summary)? == start {
            store(&mut transaction, &rows)?;
            let sql = "INSERT INTO summaries VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET last_entry = $2";
            transaction.execute(sql, &[summary.id.into(), end.into()])?;
            transaction.commit()?;
        }
    }
    Ok(end < last_entry)
}

fn to_rows(summary: &Summary, sums: Sums) -> Result<Input, Error> {
    let mut rows = Input::new(COLUMNS);
    for (key, figures) in sums.into_rows() {
        entries::push(&mut rows, summary.id, Facts::only(summary.facts, key), figures)?;
    }
    Ok(rows)
}

/// Adds sums to those that are stored.
fn store(transaction: &mut Transaction, rows: &Input) -> Result<(), Error> {
    let key = Fact::ALL.map(Fact::name).join(", ");
    let additions = FIGURE_COLUMNS.map(|name| format!("{name} = entry_sums.{name} + excluded.{name}")).join(", ");
    let sql = format!(
        "INSERT INTO entry_sums SELECT * FROM input WHERE true ON CONFLICT (summary, {key}) DO UPDATE SET {additions}"
    );
    transaction.execute_with(rows, &sql, &[])?;
    Ok(())
}

/// Deletes some of the entries before `day` that every summary has, and gives whether there were any.
pub(super) fn delete_before(transaction: &mut Transaction, day: i64) -> Result<bool, Error> {
    let last_id = progress(transaction)?.into_iter().min().unwrap_or(0);
    let sql = format!(
        "DELETE FROM entries WHERE id IN (SELECT id FROM entries WHERE day < $1 AND id + 0 <= $2 LIMIT {BATCH})
         RETURNING {}",
        columns(DELETED.facts)
    );
    let mut sums = Sums::default();
    transaction.query(&sql, &[day.into(), last_id.into()], |row| sums.add_row(row, DELETED.facts))?;
    let rows = to_rows(&DELETED, sums)?;
    store(transaction, &rows)?;
    Ok(!rows.is_empty())
}
