//! Reports from a running bidder.

use crate::bidder::{Bidder, Error, Report, Selection};

impl Bidder {
    /// Where the money went and what it earned. It blocks, so it is for the blocking pool.
    pub fn report(&self, selection: &Selection) -> Result<Report, Error> {
        let snapshot = self.0.ledger.current_snapshot(true);
        self.0.ledger.read(None, |transaction| Report::read(transaction, &snapshot.book, selection))
    }
}
