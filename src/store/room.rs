//! How much of `--journal-limit` is left. Any thread may reserve room, and whoever writes to SQLite measures it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::rows::Rows;
use super::sql::{self, Cause, RecentFailure, Transaction};

const USED_BYTES: &str = "SELECT (page_count - freelist_count) * page_size
                          FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
const FULL: &str = "the journal is full of rows that wait for PostgreSQL; try again later, or raise --journal-limit";

pub(super) struct Room {
    limit_bytes: u64,
    /// SQLite's pages in use, as last measured.
    used_bytes: AtomicU64,
    /// The lowest that `used_bytes` has been. A database that has just become a journal may start over the limit.
    least_used_bytes: AtomicU64,
    /// An estimate for the rows that are accepted and still queued.
    reserved_bytes: AtomicU64,
    /// Refused calls write nothing, so without this we would never see the room that another program has made.
    wants_measuring: AtomicBool,
    refusal: RecentFailure,
}

/// Room in the journal, held until the rows are measured there or have failed.
pub(super) struct Reservation {
    room: Arc<Room>,
    bytes: u64,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.room.reserved_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

impl Room {
    pub(super) fn new(limit_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            limit_bytes,
            used_bytes: AtomicU64::new(0),
            least_used_bytes: AtomicU64::new(u64::MAX),
            reserved_bytes: AtomicU64::new(0),
            wants_measuring: AtomicBool::new(false),
            refusal: RecentFailure::default(),
        })
    }

    /// After a refusal, wake the batcher, which measures again.
    pub(super) fn reserve(self: &Arc<Self>, rows: &Rows) -> Result<Reservation, sql::Error> {
        let quarter = self.limit_bytes / 4;
        let limit = if rows.table.essential {
            self.limit_bytes.max(self.least_used_bytes.load(Relaxed).saturating_add(quarter))
        } else {
            3 * quarter
        };
        // Indexes and half-empty pages take about as much again.
        let bytes = 2 * rows.input.bytes() as u64;
        if bytes > limit {
            let message = "these rows alone would fill the journal; send fewer, or raise --journal-limit";
            return Err(sql::Error::new(Cause::Invalid, message));
        }
        let reserved_before = self.reserved_bytes.fetch_add(bytes, Relaxed);
        let reservation = Reservation { room: self.clone(), bytes };
        if self.used_bytes.load(Relaxed) + reserved_before + bytes > limit {
            let error = sql::Error::new(Cause::JournalFull, FULL);
            self.refusal.record(&error);
            self.wants_measuring.store(true, Relaxed);
            return Err(error);
        }
        Ok(reservation)
    }

    /// Call it as the last step of a write, so that measurements are stored in the order of their commits.
    pub(super) fn measure(&self, transaction: &mut Transaction) -> Result<(), sql::Error> {
        self.wants_measuring.store(false, Relaxed);
        let bytes = transaction.query_one(USED_BYTES, &[], |row| row.integer(0))?.unwrap_or_default() as u64;
        let bytes_before = self.used_bytes.swap(bytes, Relaxed);
        self.least_used_bytes.fetch_min(bytes, Relaxed);
        if bytes < bytes_before {
            self.refusal.clear();
        }
        Ok(())
    }

    pub(super) fn wants_measuring(&self) -> bool {
        self.wants_measuring.load(Relaxed)
    }

    /// The latest refusal, unless the journal has shrunk since.
    pub(super) fn trouble(&self) -> Option<sql::Error> {
        self.refusal.get()
    }
}
