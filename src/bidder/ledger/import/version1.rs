//! Upgrading version 1's tables where they lie, in `events.db` or in PostgreSQL.
//!
//! Version 1 kept sums of old notices in `totals` and `carried`, its leases (which it called holds) in `holds`, and
//! the budgets that reloads had set in `limits`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::adopt;
use crate::bidder::Error;
use crate::bidder::budget::{AccountId, Kind, Lease, LeaseId, Nanos, Route, Tally, Terms, UnixMs};
use crate::bidder::ledger::campaigns;
use crate::bidder::ledger::entries::{self, Facts};
use crate::bidder::ledger::head::{Head, Limit};
use crate::bidder::ledger::history::Source;
use crate::bidder::ledger::money::{Accounts, Leases};
use crate::bidder::ledger::notices;
use crate::bidder::ledger::schema::{from_json, to_json};
use crate::bidder::openrtb::write_micros;
use crate::store::sql::{Column, Input, Row, Transaction};
use crate::telemetry::log;

const OBSOLETE: [&str; 8] = ["totals", "carried", "arrivals", "overdue", "announced", "holds", "limits", "instance"];
const SPEND: &[Column] = &[Column::text("id"), Column::integer("spend")];

#[derive(Default, Deserialize)]
struct Memory {
    currency: Option<String>,
    is_shared: bool,
}

#[derive(Deserialize)]
struct OldTally {
    wins: i64,
    bills: i64,
    estimated: i64,
    late: i64,
    billed_nanos: Nanos,
    unbilled_nanos: Nanos,
    spent_nanos: Nanos,
}

/// Its number in hexadecimal, campaign, day, due time and micros.
#[derive(Deserialize)]
pub struct Hold(String, String, i64, UnixMs, i64);

/// Units and nanos.
#[derive(Clone, Copy, Deserialize)]
pub struct Sum(i64, i64);

#[derive(Deserialize)]
pub struct Budgets {
    total: Option<Sum>,
    daily: Option<Sum>,
}

impl Sum {
    pub fn nanos(self) -> Nanos {
        Nanos::from(self.0) * 1_000_000_000 + self.1.into()
    }
}

impl Budgets {
    pub fn at(self, time: UnixMs) -> Limit {
        let micros = |sum: Sum| sum.nanos().micros();
        Limit { time, total_micros: self.total.map(micros), daily_micros: self.daily.map(micros) }
    }
}

/// Whether these are only the journal of an instance that has made bids with its ledger in PostgreSQL.
pub fn is_partial(transaction: &mut Transaction) -> Result<bool, Error> {
    let memory = read_memory(transaction)?;
    Ok(memory.is_shared && memory.currency.is_some())
}

fn read_memory(transaction: &mut Transaction) -> Result<Memory, Error> {
    let memories = select(transaction, "instance", "memory", "ORDER BY id DESC", |row| from_json(row.text(0)?))?;
    Ok(memories.into_iter().next().unwrap_or_default())
}

/// Reads a table that this database may not have.
fn select<T>(
    transaction: &mut Transaction,
    table: &str,
    columns: &str,
    rest: &str,
    read: impl FnMut(&Row) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    if transaction.version(table)?.is_none() || !transaction.has_table(table)? {
        return Ok(Vec::new());
    }
    transaction.query(&format!("SELECT {columns} FROM {table} {rest}"), &[], read)
}

/// Fills the new tables, which must exist, from the old ones.
pub fn upgrade(transaction: &mut Transaction, head: &mut Head) -> Result<(), Error> {
    log::info("ledger_upgrading", "reading every notice once, to upgrade the ledger");
    head.is_partial = is_partial(transaction)?;
    head.currency = read_memory(transaction)?.currency;

    let mut sums = Accounts::new();
    let summed_until = count_totals(transaction, &mut sums)?;
    count_notices(transaction, head, &mut sums, summed_until)?;
    select(transaction, "bid_counts", "campaign, day, bids", "", |row| {
        adopt::count(&mut sums, row.text(0)?, row.integer(1)?, &Tally { bids: row.integer(2)?, ..Tally::default() });
        Ok(())
    })?;
    adopt::add_sums(transaction, &sums)?;

    let holds: Vec<Vec<Hold>> = select(transaction, "holds", "holds", "", |row| from_json(row.text(0)?))?;
    adopt::add_leases(transaction, head, to_leases(head, holds.into_iter().flatten()))?;
    select(transaction, "limits", "campaign, time, budgets", "", |row| {
        let limit = from_json::<Budgets>(row.text(2)?)?.at(UnixMs(row.integer(1)?));
        adopt::keep_latest_limit(head, row.text(0)?.into(), limit);
        Ok(())
    })?;
    for table in OBSOLETE {
        // A table of that name without a version is somebody else's.
        if transaction.version(table)?.is_some() {
            transaction.script(&format!("DROP TABLE IF EXISTS {table}"))?;
        }
    }
    Ok(())
}

/// Counts the sums of notices that retention may have deleted, and gives the due time that they reach to. The totals
/// of a ledger in PostgreSQL are left out, because that has all its notices.
fn count_totals(transaction: &mut Transaction, sums: &mut Accounts) -> Result<UnixMs, Error> {
    let day_of = |row: &Row| Ok((row.integer(0)?, from_json::<BTreeMap<String, OldTally>>(row.text(1)?)?));
    let mut until = UnixMs(0);
    let totals =
        select(transaction, "totals", "day, tallies, until", "WHERE ledger <> 'postgres' ORDER BY until", |row| {
            until = UnixMs(row.integer(2)?);
            day_of(row)
        })?;
    let latest_totals = BTreeMap::from_iter(totals);
    for (day, tallies) in latest_totals.into_iter().chain(select(transaction, "carried", "day, tallies", "", day_of)?) {
        for (campaign, old) in tallies {
            let tally = Tally {
                wins: old.wins,
                bills: old.bills,
                estimated: old.estimated,
                late: old.late,
                billed: old.billed_nanos,
                unbilled: old.unbilled_nanos,
                spent: old.spent_nanos,
                ..Tally::default()
            };
            adopt::count(sums, &campaign, day, &tally);
        }
    }
    Ok(until)
}

/// Counts the bids that are due from `first` on, and gives every bid its `spend_nanos` and its entry.
fn count_notices(
    transaction: &mut Transaction,
    head: &mut Head,
    sums: &mut Accounts,
    first: UnixMs,
) -> Result<(), Error> {
    // The totals, less the notices that are still there.
    let mut deleted = sums.clone();
    notices::scan_all(transaction, |transaction, page| {
        let mut spends = Input::new(SPEND);
        let mut bids = Vec::new();
        for (records, charges) in notices::by_bid(page) {
            let Some(record) = records.iter().find(|record| record.notice.kind != Kind::Loss) else { continue };
            let tally = charges.tally();
            spends.push(&[record.id().into(), (tally.spent.0 as i64).into()])?;
            if i64::from(record.notice.bid.due_s) >= first.0 / 1000 {
                adopt::count(sums, &record.notice.campaign, record.notice.day, &tally);
            } else {
                let id = AccountId { campaign: record.notice.campaign.clone(), day: record.notice.day };
                deleted.entry(id).or_default().tally.subtract(&tally);
            }
            bids.push((Facts::of(&record.notice, &record.details), tally.into()));
        }
        let sql = "UPDATE notices SET spend_nanos = input.spend FROM input WHERE notices.id = input.id";
        transaction.execute_with(&spends, sql, &[])?;
        entries::append(transaction, head, bids)
    })?;
    entries::append_totals(transaction, head, &deleted)
}

/// A hold was stated when it was granted, and again with what was drawn. It keeps its number and its due time.
pub fn to_leases(head: &Head, holds: impl Iterator<Item = Hold>) -> Leases {
    let terms = Terms { route: Route::TRUSTED, window_s: 0, win_within_s: None };
    let mut leases = Leases::new();
    for Hold(number, campaign, day, due, micros) in holds.filter(|hold| hold.3 > head.now) {
        let Ok(number) = u64::from_str_radix(&number, 16) else { continue };
        let amount = Nanos::from_micros(micros);
        let ends = head.clock + Duration::from_millis((due.0 - head.now.0) as u64);
        let lease = leases.entry(LeaseId(number)).or_insert(Lease::new(campaign, day, terms, amount, ends));
        lease.amount = lease.amount.min(amount);
    }
    leases
}

/// Lowers the ledger's campaigns to the budgets that a reload last gave them, in case this instance's file is older.
pub fn apply_limits(transaction: &mut Transaction, head: &mut Head) -> Result<(), Error> {
    type Object = BTreeMap<String, Box<RawValue>>;
    let limits = std::mem::take(&mut head.limits);
    if limits.is_empty() {
        return Ok(());
    }
    let (edit, ()) = campaigns::Edit::new(transaction, Source::Import, |parts| {
        for text in &mut parts.campaigns {
            let Some(limit) = limits.get(&text.id) else { continue };
            let mut campaign: Object = from_json(&text.json)?;
            let mut budget: Object = from_json(campaign["budget"].get())?;
            for (key, micros) in [("total", limit.total_micros), ("daily", limit.daily_micros)] {
                let in_file = budget.get(key).and_then(|amount| campaigns::budget_micros(amount));
                let Some(micros) = micros.filter(|micros| in_file.is_none_or(|in_file| *micros < in_file)) else {
                    continue;
                };
                let mut amount = Vec::new();
                write_micros(&mut amount, micros);
                budget.insert(key.into(), serde_json::from_slice(&amount)?);
                campaign.insert("budget".into(), from_json(&to_json(&budget))?);
                text.json = to_json(&campaign);
                let cure = "to use the file's, call campaigns/reload with {\"whole\": true}";
                log::warn(
                    "budget_kept",
                    format_args!("{} keeps the lower {key} budget of its last reload; {cure}", text.id),
                );
            }
        }
        Ok(())
    })?;
    edit.store(transaction, head)
}
