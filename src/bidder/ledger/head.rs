//! The ledger's one row of its own: its id, its clock, and the few facts that every round needs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::schema::{LOCK, from_json, to_json};
use crate::bidder::Error;
use crate::bidder::budget::{Evidence, LedgerTime, Route, UnixMs};
use crate::store::sql::{Connection, Transaction};
use crate::text::time;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub id: String,
    /// How many rounds there have been.
    pub round: i64,
    pub clock: LedgerTime,
    /// The number of the last row of `entries`.
    pub last_entry: i64,
    pub revisions: Revisions,
    /// The digest of the campaign file that was applied last.
    pub file: Option<String>,
    /// What the accounts are counted in, from the first lease on.
    pub currency: Option<String>,
    /// Set when the database is found to have lost commits. Nothing is then granted or released.
    pub is_halted: bool,
    /// The signing keys in force, each with the time until which its notices may come.
    pub keys: BTreeMap<String, LedgerTime>,
    pub proven: BTreeSet<Route>,
    pub evidence: BTreeMap<String, Evidence>,
    /// The ledgers of data folders that have been added to this one.
    pub merged: BTreeSet<String>,
    /// Whether this is only the journal of a version 1 ledger in PostgreSQL, waiting to be added to it.
    pub is_partial: bool,
    /// The budgets that reloads had set in version 1, until they are applied to the campaigns.
    pub limits: BTreeMap<String, Limit>,
    /// The database's time when this was read. Instances agree on it, whatever their own clocks say.
    #[serde(skip)]
    pub now: UnixMs,
}

/// Each grows with every change, which tells the instances to read again.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revisions {
    pub campaigns: i64,
    pub pauses: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limit {
    pub time: UnixMs,
    pub total_micros: Option<i64>,
    pub daily_micros: Option<i64>,
}

impl Head {
    pub fn read(transaction: &mut Transaction) -> Result<Self, Error> {
        let sql = if transaction.is_postgres() {
            "SELECT state, CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT) FROM ledger"
        } else {
            "SELECT state, NULL FROM ledger"
        };
        let head = transaction.query_one(sql, &[], |row| {
            let now = UnixMs(row.optional_integer(1)?.unwrap_or_else(time::now_ms));
            Ok::<_, Error>(Self { now, ..from_json(row.text(0)?)? })
        })?;
        head.ok_or("the table `ledger` has been emptied; restore it".into())
    }

    pub fn write(&self, transaction: &mut Transaction) -> Result<(), Error> {
        let sql = "INSERT INTO ledger VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET state = excluded.state";
        transaction.execute(sql, &[to_json(self).into()])?;
        Ok(())
    }

    /// Runs `work` in one transaction under the ledger's lock, and stores the head as that leaves it.
    pub fn change<T>(
        connection: &mut Connection,
        work: impl FnOnce(&mut Transaction, &mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut transaction = connection.write(LOCK)?;
        let mut head = Self::read(&mut transaction)?;
        let result = work(&mut transaction, &mut head)?;
        head.write(&mut transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// Keys age on the ledger's clock, like leases, so a calendar that jumps voids no notice.
    pub fn keep_key(&mut self, key: &str, at_least: Duration) {
        let until = self.keys.entry(key.into()).or_default();
        *until = (self.clock + at_least).max(*until);
    }

    /// Refuses to mix two currencies in the accounts.
    pub fn check_currency(&self, currency: &str) -> Result<(), Error> {
        match &self.currency {
            Some(counted) if counted != currency => Err(Error::Invalid(format!(
                "spend is counted in {counted}, not {currency}; a new currency needs a data folder, Redis and database of \
                 its own"
            ))),
            _ => Ok(()),
        }
    }
}
