//! Adding a data folder's own ledger to the one in PostgreSQL.
//!
//! Its notices go through rounds, so one that two folders both took counts once, and repeating them does no harm. The
//! rest follows in one transaction, which also notes that this ledger has been added.

use super::adopt;
use crate::bidder::Error;
use crate::bidder::budget::{AccountId, Notice, Round};
use crate::bidder::ledger::head::Head;
use crate::bidder::ledger::history::{self, Source};
use crate::bidder::ledger::money::{self, Accounts};
use crate::bidder::ledger::schema::{LOCK, TABLES, VIEW};
use crate::bidder::ledger::{actions, campaigns, entries, notices, round};
use crate::store::sql::{Database, Transaction};
use crate::telemetry::log;

pub fn merge(local: &Database, shared: &Database, instance: &str) -> Result<(), Error> {
    log::info("ledger_merging", "adding this data folder's ledger to the one in PostgreSQL");
    let mut source_connection = local.connection();
    let mut source = source_connection.snapshot()?;
    let source_head = Head::read(&mut source)?;
    let mut connection = shared.connection();
    connection.set_timeout(adopt::TIMEOUT);
    if let Some(currency) = &source_head.currency {
        Head::read(&mut connection.snapshot()?)?.check_currency(currency)?;
    }

    // What remains of these after the notices is the counts of bids, and the notices that retention has deleted.
    let mut sums = Accounts::from_iter(money::read_days(&mut source, AccountId::TOTAL..=i64::MAX, None, i64::MAX)?);
    for account in sums.values_mut() {
        account.earlier = account.spent();
    }
    notices::scan_all(&mut source, |_, page| {
        for (records, charges) in notices::by_bid(page) {
            for id in AccountId::pair(&records[0].notice.campaign, records[0].notice.day) {
                sums.entry(id).or_default().tally.subtract(&charges.tally());
            }
        }
        let notices = page.iter().map(|record| Notice { is_imported: true, ..record.notice.clone() });
        let round = Round { notices: notices.collect(), ..Round::default() };
        let details = Vec::from_iter(page.iter().map(|record| record.details.clone()));
        Head::change(&mut connection, |transaction, head| round::run(transaction, head, &round, &details).map(drop))
    })?;
    actions::scan(&mut source, |page| {
        Head::change(&mut connection, |transaction, head| actions::insert(transaction, head, page))
    })?;

    Head::change(&mut connection, |transaction, head| {
        if !head.merged.insert(source_head.id.clone()) {
            return Ok(());
        }
        adopt::add_sums(transaction, &sums)?;
        entries::append_totals(transaction, head, &sums)?;
        let mut leases = money::read_all_leases(&mut source)?;
        for lease in leases.values_mut() {
            lease.ends = head.clock + lease.ends.since(source_head.clock);
        }
        adopt::add_leases(transaction, head, leases)?;
        copy_campaigns(&mut source, &source_head, transaction, head, instance)?;
        head.currency = head.currency.take().or(source_head.currency);
        head.proven.extend(source_head.proven);
        for (key, until) in source_head.keys {
            head.keep_key(&key, until.since(source_head.clock));
        }
        for (campaign, limit) in source_head.limits {
            adopt::keep_latest_limit(head, campaign, limit);
        }
        Ok(())
    })
}

/// Pauses are always copied. Campaigns are copied into a ledger that has none, with the file that they came from.
fn copy_campaigns(
    source: &mut Transaction,
    source_head: &Head,
    target: &mut Transaction,
    head: &mut Head,
    instance: &str,
) -> Result<(), Error> {
    source.query("SELECT campaign, paused, time FROM pauses", &[], |row| {
        campaigns::record_pause(target, head, row.text(0)?, row.integer(1)? == 1, row.integer(2)?)
    })?;
    if head.revisions.campaigns > 0 || source_head.revisions.campaigns == 0 {
        return Ok(());
    }
    history::copy(source, target)?;
    let (edit, ()) = campaigns::Edit::new(target, Source::Import, |parts| {
        *parts = campaigns::read(source)?;
        Ok(())
    })?;
    edit.store(target, head)?;
    source.query("SELECT id, digests FROM campaign_files", &[], |row| {
        target.execute("INSERT INTO campaign_files VALUES ($1, $2)", row.values()).map(drop)
    })?;
    head.file.clone_from(&source_head.file);
    let sql = "INSERT INTO instances VALUES ($1, 0, $2) ON CONFLICT (id) DO NOTHING";
    target.execute(sql, &[instance.into(), head.file.as_deref().into()])?;
    Ok(())
}

/// Deletes the folder's ledger, once it is merged. The versions of its tables stay, so that 0.1 refuses the folder.
pub fn drop_merged(local: &Database) -> Result<(), Error> {
    let mut connection = local.connection();
    let mut transaction = connection.write(LOCK)?;
    transaction.script(&format!("DROP VIEW IF EXISTS {VIEW}"))?;
    for table in TABLES.into_iter().chain(["bid_counts"]) {
        transaction.script(&format!("DROP TABLE IF EXISTS {table}"))?;
    }
    Ok(transaction.commit()?)
}
