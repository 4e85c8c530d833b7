//! The two decisions about money that the ledger leaves to a person. Both block.

use serde_json::{Value, json};

use crate::bidder::ledger;
use crate::bidder::{Bidder, Error};

impl Bidder {
    /// Lets all instances bid again after the ledger was found to have lost commits.
    pub fn resume_ledger(&self) -> Result<Value, Error> {
        let was_halted = self.0.ledger.change(|_, head| Ok(std::mem::take(&mut head.is_halted)))?;
        Ok(json!({"was_halted": was_halted}))
    }

    /// Takes the bids that are waiting for their exchange's first notice to have lost, once their windows are over.
    pub fn release_leases(&self) -> Result<Value, Error> {
        let leases = self.0.ledger.change(|transaction, head| ledger::release_unproven(transaction, head))?;
        Ok(json!({"leases": leases}))
    }

    /// For each exchange, how late its first notices have come, and how many wins have followed a loss.
    pub fn evidence(&self) -> Result<Value, Error> {
        Ok(json!(self.0.ledger.read(None, ledger::Head::read)?.evidence))
    }
}
