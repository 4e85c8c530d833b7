//! The real rules, run on simulated clocks against a ledger in memory.

mod faults;
mod pacing;

use super::{LeaseId, LedgerTime, Outcome, Round, State};

/// Runs a round as the ledger does: on the part of the state that the round names, which is then stored.
fn transact(ledger: &mut State, round: &Round) -> Outcome {
    let mut state = State { clock: ledger.clock, proven: ledger.proven.clone(), ..State::default() };
    for id in round.leases().into_iter().chain(due_leases(ledger, round.tick.unwrap_or_default().max(ledger.clock))) {
        state.leases.extend(ledger.leases.remove_entry(&id));
    }
    for id in round.accounts(&state.leases) {
        let account = ledger.accounts.remove(&id).unwrap_or_default();
        state.accounts.insert(id, account);
    }
    for notice in &round.notices {
        state.charges.extend(ledger.charges.remove_entry(&notice.bid));
    }
    let outcome = round.apply(&mut state);
    ledger.clock = state.clock;
    ledger.proven = state.proven;
    ledger.leases.extend(state.leases);
    ledger.accounts.extend(state.accounts);
    ledger.charges.extend(state.charges);
    outcome
}

fn due_leases(ledger: &State, now: LedgerTime) -> Vec<LeaseId> {
    ledger.leases.iter().filter(|(_, lease)| lease.due() <= now).map(|(id, _)| *id).collect()
}
