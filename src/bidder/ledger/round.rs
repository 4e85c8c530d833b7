//! A round's transaction: load what it touches, apply the rules, store what they changed.

use std::collections::BTreeSet;
use std::mem::take;

use super::entries::{self, Facts};
use super::head::Head;
use super::money::{self, MAX_DUE};
use super::notices::{self, Details};
use crate::bidder::Error;
use crate::bidder::budget::{Kind, Nanos, Outcome, Round, State};
use crate::store::sql::Transaction;

/// A round finds every row by a key. PostgreSQL would often scan whole tables instead, since by its statistics, which are
/// always a little old, nearly every lease is due.
const USE_INDEXES: &str =
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off";

/// Runs a round under the ledger's lock. `details` has an entry for each of its notices. Also says whether more leases
/// are due than one round takes.
pub fn run(
    transaction: &mut Transaction,
    head: &mut Head,
    round: &Round,
    details: &[Details],
) -> Result<(Outcome, bool), Error> {
    if transaction.is_postgres() {
        transaction.script(USE_INDEXES)?;
    }
    let mut leases = match round.tick {
        Some(tick) => money::read_due_leases(transaction, head, tick.max(head.clock))?,
        None => money::Leases::new(),
    };
    let has_more_due = leases.len() == MAX_DUE;
    leases.append(&mut money::read_leases(transaction, round.leases())?);
    let accounts = money::read_accounts(transaction, round.accounts(&leases))?;
    let bids = BTreeSet::from_iter(round.notices.iter().map(|notice| notice.bid));
    let charges = notices::read_charges(transaction, bids)?;
    let mut state = State {
        clock: head.clock,
        proven: take(&mut head.proven),
        evidence: take(&mut head.evidence),
        charges: charges.clone(),
        leases: leases.clone(),
        accounts: accounts.clone(),
    };

    let outcome = round.apply(&mut state);

    head.clock = state.clock;
    head.proven = state.proven;
    head.evidence = state.evidence;
    money::write_leases(transaction, &leases, &state.leases)?;
    money::write_accounts(transaction, &accounts, &state.accounts)?;
    let mut news = Vec::new();
    let mut changes = Vec::new();
    for ((notice, details), change) in round.notices.iter().zip(details).zip(&outcome.changes) {
        if let Some(change) = change {
            news.push((notice, details, change.spent));
            changes.push((Facts::of(notice, details), (*change).into()));
        } else if notice.kind == Kind::Loss {
            news.push((notice, details, Nanos::ZERO));
        }
    }
    notices::insert(transaction, &charges, news.into_iter())?;
    entries::append(transaction, head, changes)?;
    Ok((outcome, has_more_due))
}
