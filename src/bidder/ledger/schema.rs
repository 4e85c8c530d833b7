//! The ledger's tables, which are alike in both databases. Each list has one script for each version.
//!
//! A `state` column is the JSON of a Rust type: `Head`, `Account` or `Lease`. Each is always read and written whole,
//! so a new field needs no migration.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bidder::Error;
use crate::store::sql::{self, Cause, Transaction};

/// The name of the lock that every change to the ledger takes.
pub const LOCK: &str = "bidloop ledger";

/// One row for each bid and kind. The id is the bid's, a dash and the kind, so ids sort by time. `spend_nanos` is what
/// the notice added to the spend, so it simply adds up.
const NOTICES: &[&str] = &[
    "CREATE TABLE notices (
        id {text} NOT NULL, kind {text} NOT NULL, time {integer} NOT NULL, bid_time {integer} NOT NULL,
        day {integer} NOT NULL, exchange {text} NOT NULL, auction {text} NOT NULL, bid {text} NOT NULL,
        campaign {text} NOT NULL, creative {text} NOT NULL, deal {text} NOT NULL, currency {text} NOT NULL,
        raw_price {text} NOT NULL, loss_reason {text} NOT NULL, bid_nanos {integer} NOT NULL,
        cost_nanos {integer} NOT NULL, charged {integer} NOT NULL, estimated {integer} NOT NULL,
        late {integer} NOT NULL, UNIQUE (id)) {strict}",
    "ALTER TABLE notices ADD COLUMN above_bid {integer} NOT NULL DEFAULT 0;
     ALTER TABLE notices ADD COLUMN price_fault {text} NOT NULL DEFAULT '';
     ALTER TABLE notices ADD COLUMN site {text} NOT NULL DEFAULT '';
     ALTER TABLE notices ADD COLUMN country {text} NOT NULL DEFAULT '';
     ALTER TABLE notices ADD COLUMN devicetype {integer} NOT NULL DEFAULT 0;
     ALTER TABLE notices ADD COLUMN spend_nanos {integer} NOT NULL DEFAULT 0;
     ALTER TABLE notices ADD COLUMN hour {integer};
     DROP INDEX IF EXISTS notices_by_time",
];

/// A campaign's latest row stands.
const PAUSES: &[&str] = &["CREATE TABLE pauses (
    id {text} NOT NULL, time {integer} NOT NULL, campaign {text} NOT NULL, paused {integer} NOT NULL,
    UNIQUE (id)) {strict}"];

const LEDGER: &[&str] = &["
    CREATE TABLE ledger (id {integer} PRIMARY KEY, state {text} NOT NULL) {strict};
    CREATE TABLE accounts (
        day {integer} NOT NULL, campaign {text} NOT NULL, state {text} NOT NULL, PRIMARY KEY (day, campaign)) {strict};
    CREATE TABLE leases (
        id {integer} PRIMARY KEY, route {integer} NOT NULL, due {integer} NOT NULL, state {text} NOT NULL) {strict};
    CREATE INDEX leases_by_due ON leases (route, due);
    CREATE TABLE campaigns (id {text} PRIMARY KEY, text {text} NOT NULL) {strict};
    CREATE TABLE campaign_files (id {text} PRIMARY KEY, digests {text}) {strict};
    CREATE TABLE instances (id {text} PRIMARY KEY, round {integer} NOT NULL, file {text}) {strict};
    CREATE TABLE changes (
        number {integer} PRIMARY KEY, time {integer} NOT NULL, source {text} NOT NULL, campaign {text} NOT NULL,
        change {text} NOT NULL, keys {text} NOT NULL) {strict};
    CREATE INDEX changes_by_campaign ON changes (campaign, number)"];

/// The columns that `entries`, `entry_sums` and `actions` share.
const FACTS: &str = "
    day {integer} NOT NULL, campaign {text} NOT NULL, hour {integer} NOT NULL, creative {text} NOT NULL,
    exchange {text} NOT NULL, deal {text} NOT NULL, site {text} NOT NULL, country {text} NOT NULL,
    devicetype {integer} NOT NULL";
const FIGURES: &str = "
    wins {integer} NOT NULL, bills {integer} NOT NULL, estimated {integer} NOT NULL, late {integer} NOT NULL,
    above_bid {integer} NOT NULL, billed_nanos {integer} NOT NULL, unbilled_nanos {integer} NOT NULL,
    spent_nanos {integer} NOT NULL, clicks {integer} NOT NULL, conversions {integer} NOT NULL,
    value_micros {integer} NOT NULL";

/// What reports are made from, and the view that users query. Summary 0 is what is left of deleted entries.
fn reports(is_postgres: bool) -> String {
    let date = if is_postgres { "DATE '1970-01-01' + CAST(day AS INTEGER)" } else { "date(day * 86400, 'unixepoch')" };
    // SQLite then keeps the rows in the order of their key, and needs no index beside them.
    let clustered = if is_postgres { "" } else { "STRICT, WITHOUT ROWID" };
    format!(
        "CREATE TABLE entries (id {{integer}} PRIMARY KEY, {FACTS}, {FIGURES}) {{strict}};
         CREATE INDEX entries_by_day ON entries (day);
         CREATE TABLE entry_sums (summary {{integer}} NOT NULL, {FACTS}, {FIGURES},
             PRIMARY KEY (summary, day, campaign, hour, creative, exchange, deal, site, country, devicetype)) {clustered};
         CREATE TABLE summaries (id {{integer}} PRIMARY KEY, last_entry {{integer}} NOT NULL) {{strict}};
         CREATE TABLE actions (
             bid {{text}} NOT NULL, kind {{text}} NOT NULL, event {{text}} NOT NULL, time {{integer}} NOT NULL,
             value_micros {{integer}} NOT NULL, {FACTS}, PRIMARY KEY (bid, kind, event)) {{strict}};
         CREATE VIEW spending AS SELECT
             {date} AS day, NULLIF(hour, -1) AS hour, campaign, NULLIF(creative, '') AS creative,
             NULLIF(exchange, '') AS exchange, NULLIF(deal, '') AS deal, NULLIF(site, '') AS site,
             NULLIF(country, '') AS country, NULLIF(devicetype, 0) AS devicetype, wins, bills AS impressions,
             spent_nanos * 0.000000001 AS spend, spent_nanos AS spend_nanos, clicks, conversions,
             value_micros * 0.000001 AS conversion_value
         FROM (SELECT * FROM entries UNION ALL SELECT * FROM entry_sums WHERE summary = 0) AS all_entries"
    )
}

pub const VIEW: &str = "spending";
/// Every table above.
pub const TABLES: [&str; 13] = [
    "notices",
    "pauses",
    "ledger",
    "accounts",
    "leases",
    "campaigns",
    "campaign_files",
    "instances",
    "changes",
    "entries",
    "entry_sums",
    "summaries",
    "actions",
];

/// Creates the tables or brings them up to date, and gives the version of `notices` that it found.
pub fn migrate(transaction: &mut Transaction) -> Result<i64, Error> {
    let mut run = || {
        transaction.migrate("ledger", LEDGER)?;
        transaction.migrate("pauses", PAUSES)?;
        transaction.migrate("reports", &[&reports(transaction.is_postgres())])?;
        transaction.migrate("notices", NOTICES)
    };
    // Waiting will not cure a newer schema or a missing permission.
    run().map_err(|error: sql::Error| match error.cause {
        Cause::Refused | Cause::Invalid => Error::Invalid(error.message),
        _ => error.into(),
    })
}

/// For a command that only reads: says why there is no ledger of this version to read.
pub fn check_present(transaction: &mut Transaction) -> Result<(), Error> {
    match transaction.version("notices")? {
        Some(2) if transaction.has_table("notices")? => Ok(()),
        Some(found @ (1 | 3..)) => Err(transaction.wrong_version("notices", found, 2).into()),
        _ if transaction.is_postgres() => Err("--database holds no ledger; check it".into()),
        _ => Err("the data folder holds no ledger; if that is in PostgreSQL, give --database".into()),
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data")
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| Error::Unavailable(format!("a row of the ledger is damaged: {error}")))
}
