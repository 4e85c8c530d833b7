//! Loading and storing accounts and leases.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::head::Head;
use super::schema::{from_json, to_json};
use crate::bidder::Error;
use crate::bidder::budget::{Account, AccountId, Lease, LeaseId, LedgerTime, Route};
use crate::store::sql::{Column, Input, Row, Transaction};

/// The most leases that one round looks at because they are due.
pub const MAX_DUE: usize = 250;

const LEASE: &[Column] =
    &[Column::integer("id"), Column::integer("route"), Column::integer("due"), Column::text("state")];
const LEASE_ID: &[Column] = &[Column::integer("id")];
const ACCOUNT: &[Column] = &[Column::integer("day"), Column::text("campaign"), Column::text("state")];
const ACCOUNT_ID: &[Column] = &[Column::integer("day"), Column::text("campaign")];

pub type Accounts = BTreeMap<AccountId, Account>;
pub type Leases = BTreeMap<LeaseId, Lease>;

/// An account that is not stored is empty.
pub fn read_accounts(transaction: &mut Transaction, ids: BTreeSet<AccountId>) -> Result<Accounts, Error> {
    let mut input = Input::new(ACCOUNT_ID);
    for id in &ids {
        input.push(&[id.day.into(), id.campaign.as_str().into()])?;
    }
    let mut accounts = Accounts::from_iter(ids.into_iter().map(|id| (id, Account::default())));
    let sql = "SELECT day, campaign, state FROM input JOIN accounts USING (day, campaign)";
    accounts.extend(transaction.query_with(&input, sql, &[], account_of)?);
    Ok(accounts)
}

/// Up to `limit` accounts of these days, of one campaign or of all, in order of day and campaign.
pub fn read_days(
    transaction: &mut Transaction,
    days: RangeInclusive<i64>,
    campaign: Option<&str>,
    limit: i64,
) -> Result<Vec<(AccountId, Account)>, Error> {
    let sql = "SELECT day, campaign, state FROM accounts WHERE day >= $1 AND day <= $2 AND $3 IN ('', campaign)
               ORDER BY day, campaign LIMIT $4";
    let campaign = campaign.unwrap_or_default();
    transaction.query(sql, &[(*days.start()).into(), (*days.end()).into(), campaign.into(), limit.into()], account_of)
}

fn account_of(row: &Row) -> Result<(AccountId, Account), Error> {
    Ok((AccountId { day: row.integer(0)?, campaign: row.text(1)?.into() }, from_json(row.text(2)?)?))
}

/// Stores those that have changed.
pub fn write_accounts(transaction: &mut Transaction, before: &Accounts, after: &Accounts) -> Result<(), Error> {
    let mut input = Input::new(ACCOUNT);
    for (id, account) in after.iter().filter(|(id, account)| before.get(id) != Some(account)) {
        input.push(&[id.day.into(), id.campaign.as_str().into(), to_json(account).into()])?;
    }
    let sql = "INSERT INTO accounts SELECT * FROM input WHERE true
               ON CONFLICT (day, campaign) DO UPDATE SET state = excluded.state";
    transaction.execute_with(&input, sql, &[])?;
    Ok(())
}

pub fn read_leases(transaction: &mut Transaction, ids: impl IntoIterator<Item = LeaseId>) -> Result<Leases, Error> {
    let sql = "SELECT id, state FROM input JOIN leases USING (id)";
    Ok(Leases::from_iter(transaction.query_with(&lease_ids(ids)?, sql, &[], lease_of)?))
}

pub fn is_lease_open(transaction: &mut Transaction, id: LeaseId) -> Result<bool, Error> {
    Ok(!read_leases(transaction, [id])?.is_empty())
}

pub fn read_all_leases(transaction: &mut Transaction) -> Result<Leases, Error> {
    Ok(Leases::from_iter(transaction.query("SELECT id, state FROM leases", &[], lease_of)?))
}

/// Those that are due on a route by which notices are known to come.
pub fn read_due_leases(transaction: &mut Transaction, head: &Head, now: LedgerTime) -> Result<Leases, Error> {
    let sql = format!("SELECT id, state FROM leases WHERE route IN ({}) AND due <= $1 LIMIT {MAX_DUE}", proven(head));
    Ok(Leases::from_iter(transaction.query(&sql, &[now.0.into()], lease_of)?))
}

fn proven(head: &Head) -> String {
    Vec::from_iter(head.proven.iter().chain([&Route::TRUSTED]).map(|route| route.0.to_string())).join(", ")
}

fn lease_of(row: &Row) -> Result<(LeaseId, Lease), Error> {
    Ok((LeaseId(row.integer(0)? as u64), from_json(row.text(1)?)?))
}

fn lease_ids(ids: impl IntoIterator<Item = LeaseId>) -> Result<Input, Error> {
    let mut input = Input::new(LEASE_ID);
    for id in ids {
        input.push(&[(id.0 as i64).into()])?;
    }
    Ok(input)
}

/// Stores those that have changed, and deletes those that are gone.
pub fn write_leases(transaction: &mut Transaction, before: &Leases, after: &Leases) -> Result<(), Error> {
    let gone = lease_ids(before.keys().copied().filter(|id| !after.contains_key(id)))?;
    transaction.execute_with(&gone, "DELETE FROM leases WHERE id IN (SELECT id FROM input)", &[])?;
    let mut input = Input::new(LEASE);
    for (id, lease) in after.iter().filter(|(id, lease)| before.get(id) != Some(lease)) {
        input.push(&[(id.0 as i64).into(), lease.terms.route.0.into(), lease.due().0.into(), to_json(lease).into()])?;
    }
    let sql = "INSERT INTO leases SELECT * FROM input WHERE true
               ON CONFLICT (id) DO UPDATE SET route = excluded.route, due = excluded.due, state = excluded.state";
    transaction.execute_with(&input, sql, &[])?;
    Ok(())
}

/// Lets the leases that are waiting for a first notice run out without one, and gives how many there are.
pub fn release_unproven(transaction: &mut Transaction, head: &Head) -> Result<usize, Error> {
    let sql = format!("SELECT id, state FROM leases WHERE route NOT IN ({})", proven(head));
    let mut leases = Leases::from_iter(transaction.query(&sql, &[], lease_of)?);
    for lease in leases.values_mut() {
        lease.terms.route = Route::TRUSTED;
    }
    write_leases(transaction, &Leases::new(), &leases)?;
    Ok(leases.len())
}
