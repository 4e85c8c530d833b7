//! Adding sums and leases from elsewhere to the ledger.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::bidder::Error;
use crate::bidder::budget::{Account, AccountId, LeaseId, Nanos, State, Tally};
use crate::bidder::ledger::head::{Head, Limit};
use crate::bidder::ledger::money::{self, Accounts, Leases};
use crate::bidder::ledger::notices::{bid_of, first_id};
use crate::store::sql::Transaction;

/// An upgrade reads every notice, while other instances wait to start.
pub const TIMEOUT: Duration = Duration::from_secs(3600);

/// Counts a tally in its day and in the total.
pub fn count(sums: &mut Accounts, campaign: &str, day: i64, tally: &Tally) {
    for id in AccountId::pair(campaign, day) {
        sums.entry(id).or_default().tally.add(tally);
    }
}

/// Adds the tallies, and raises what is known to have been spent `earlier`.
pub fn add_sums(transaction: &mut Transaction, sums: &Accounts) -> Result<(), Error> {
    let before = money::read_accounts(transaction, sums.keys().cloned().collect())?;
    let mut after = before.clone();
    for (id, Account { tally, earlier, .. }) in sums {
        let account = after.entry(id.clone()).or_default();
        account.tally.add(tally);
        account.imported += tally.spent;
        account.earlier = account.earlier.max(*earlier);
    }
    money::write_accounts(transaction, &before, &after)
}

/// Adds the leases that the ledger lacks, each charged with the notices that the ledger has for it.
pub fn add_leases(transaction: &mut Transaction, head: &Head, mut leases: Leases) -> Result<(), Error> {
    let known = money::read_leases(transaction, leases.keys().copied())?;
    leases.retain(|id, _| !known.contains_key(id));
    let mut charged = BTreeMap::<LeaseId, Nanos>::new();
    transaction.query("SELECT bid, spend_nanos FROM notices WHERE id >= $1", &[first_id(head.now).into()], |row| {
        *charged.entry(bid_of(row, 0)?.lease).or_default() += row.integer(1)?.into();
        Ok::<_, Error>(())
    })?;
    let ids = leases.values().flat_map(|lease| AccountId::pair(&lease.campaign, lease.day));
    let accounts = money::read_accounts(transaction, ids.collect())?;
    let mut state = State { accounts: accounts.clone(), ..State::default() };
    for (id, mut lease) in leases {
        lease.charged = charged.get(&id).copied().unwrap_or_default();
        state.put_lease(id, lease);
    }
    money::write_leases(transaction, &Leases::new(), &state.leases)?;
    money::write_accounts(transaction, &accounts, &state.accounts)
}

pub fn keep_latest_limit(head: &mut Head, campaign: String, limit: Limit) {
    if head.limits.get(&campaign).is_none_or(|known| known.time < limit.time) {
        head.limits.insert(campaign, limit);
    }
}
