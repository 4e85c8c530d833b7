//! The work on the ledger that no round waits for: summaries and retention. It runs on the upkeep thread.

use std::time::{Duration, Instant};

use super::handle::Ledger;
use super::sums;
use crate::bidder::Error;
use crate::bidder::budget::UnixMs;
use crate::store::sql::Connection;
use crate::text::time::DAY_MS;

/// How long one call may go on for, so that the thread's other work gets its turn.
const TURN: Duration = Duration::from_secs(1);

impl Ledger {
    /// Brings the summaries of reports nearer to the last entry, and says whether they are still far behind. It blocks.
    pub fn summarize(&self, connection: &mut Connection) -> Result<bool, Error> {
        let deadline = Instant::now() + TURN;
        let mut has_more = self.is_fresh(Instant::now());
        while has_more && Instant::now() < deadline {
            has_more = sums::extend_summaries(connection)?;
        }
        Ok(has_more)
    }
}

/// Deletes some entries of the days that had ended everywhere by `time`. Their sums stay. It blocks.
pub fn delete_entries_before(connection: &mut Connection, time: UnixMs) -> Result<(), Error> {
    let deadline = Instant::now() + TURN;
    loop {
        let mut transaction = connection.cleanup()?;
        let has_more = transaction.has_table("entries")? && sums::delete_before(&mut transaction, time.0 / DAY_MS - 1)?;
        transaction.commit()?;
        if !has_more || Instant::now() >= deadline {
            return Ok(());
        }
    }
}
