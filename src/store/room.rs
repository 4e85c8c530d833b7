//! How much of `--journal-limit` is left. Any thread may reserve room, and the batcher's thread measures it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rusqlite::Connection;

use super::{Error, Rows};
use crate::telemetry::log;

/// For a store without PostgreSQL, where nothing waits.
pub(super) const NO_LIMIT: u64 = u64::MAX;

pub(super) struct Room {
    limit_bytes: u64,
    /// SQLite's pages in use, as of the last commit.
    used_bytes: AtomicU64,
    /// The lowest that `used_bytes` has been. A database that has just become a journal may start over the limit.
    least_used_bytes: AtomicU64,
    /// An estimate for the rows that are accepted and still queued.
    reserved_bytes: AtomicU64,
    has_refused: AtomicBool,
}

/// Room in the journal, held until the rows are measured there or have failed.
pub(super) struct Reservation(Arc<Room>, u64);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.reserved_bytes.fetch_sub(self.1, Relaxed);
    }
}

impl Room {
    pub(super) fn new(limit_bytes: u64) -> Arc<Self> {
        let (used_bytes, reserved_bytes, has_refused) = Default::default();
        Arc::new(Self { limit_bytes, used_bytes, least_used_bytes: u64::MAX.into(), reserved_bytes, has_refused })
    }

    /// After a refusal, wake the batcher for [`Self::measure_if_refusing`].
    pub(super) fn reserve(self: &Arc<Self>, rows: &Rows) -> Result<Reservation, Error> {
        let quarter = self.limit_bytes / 4;
        let limit = match rows.table.essential {
            true => self.limit_bytes.max(self.least_used_bytes.load(Relaxed).saturating_add(quarter)),
            false => 3 * quarter,
        };
        // Indexes and half-empty pages take about as much again.
        let bytes = 2 * rows.packed.len() as u64;
        let (others, reservation) = (self.reserved_bytes.fetch_add(bytes, Relaxed), Reservation(self.clone(), bytes));
        if bytes > limit {
            Err(Error::Rejected("these rows alone would fill the journal; send fewer, or raise --journal-limit".into()))
        } else if self.used_bytes.load(Relaxed) + others + bytes > limit {
            self.has_refused.store(true, Relaxed);
            let reason =
                "the journal is full of rows that wait for PostgreSQL; try again later, or raise --journal-limit";
            log::error("journal_full", reason);
            Err(Error::Unavailable(reason.into()))
        } else {
            Ok(reservation)
        }
    }

    pub(super) fn measure(&self, connection: &Connection) {
        if self.limit_bytes == NO_LIMIT {
            return;
        }
        let ask = |pragma| connection.prepare_cached(pragma)?.query_row([], |row| row.get::<_, u64>(0));
        if let (Ok(pages), Ok(free), Ok(size)) =
            (ask("PRAGMA page_count"), ask("PRAGMA freelist_count"), ask("PRAGMA page_size"))
        {
            self.used_bytes.store(pages.saturating_sub(free) * size, Relaxed);
        }
    }

    /// For the start, and after rows are deleted.
    pub(super) fn measure_low_point(&self, connection: &Connection) {
        self.measure(connection);
        self.least_used_bytes.fetch_min(self.used_bytes.load(Relaxed), Relaxed);
    }

    /// Refused calls commit nothing, so without this we would never see the room that another program has made.
    pub(super) fn measure_if_refusing(&self, connection: &Connection) {
        if self.has_refused.load(Relaxed) {
            self.has_refused.store(false, Relaxed);
            self.measure_low_point(connection);
        }
    }
}
