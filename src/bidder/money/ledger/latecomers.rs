//! Money that reaches PostgreSQL long after it was spent: after an outage, or when `--database` is first given.
//!
//! Any instance may have folded its totals past such notices. So the one that forwards them records an *arrival*
//! afterwards, and totals that were folded before it are made again. What retention has deleted cannot be
//! forwarded, so its sums are *carried* instead. The archive thread writes, and the blocking pool also reads.

use std::ops::RangeInclusive;

use super::totals::{Days, FORWARDING_PATIENCE, merge, select};
use super::{journal_number, new_id, number, text, to_json};
use crate::bidder::Error;
use crate::bidder::money::due_at_earliest;
use crate::store::{Column, Reader, Store, Table, Writer};

/// Arrivals that are yet to be recorded. The id is the time of the oldest notice.
static OVERDUE: Table = Table::new("overdue", 1, &[Column::integer("id")]).local().essential();

/// Each row says that notices received from `since` on have come late.
static ARRIVALS: Table = Table::new("arrivals", 1, &[Column::text("id"), Column::integer("since")]).essential();

static CARRIED: Table =
    Table::new("carried", 1, &[Column::text("id"), Column::integer("day"), Column::text("tallies")]).essential();

pub(super) struct Latecomers {
    reader: Reader,
    overdue: Writer,
    arrivals: Writer,
    carried: Writer,
}

/// The arrivals so far, each as the earliest that one of its bids can be due.
pub(super) struct Arrivals(Vec<i64>);

impl Arrivals {
    /// How many bear on the bids due before `until_ms`.
    pub(super) fn before(&self, until_ms: i64) -> i64 {
        self.0.iter().filter(|due_ms| **due_ms < until_ms).count() as i64
    }
}

impl Latecomers {
    pub(super) fn open(store: &Store) -> Result<Self, Error> {
        Ok(Self {
            reader: store.reader().clone(),
            overdue: store.attach(&OVERDUE)?,
            arrivals: store.attach(&ARRIVALS)?,
            carried: store.attach(&CARRIED)?,
        })
    }

    /// Notes that the journal has notices from `since_ms` on which are overdue. A restart does not forget it.
    pub(super) fn expect(&self, since_ms: i64) -> Result<(), Error> {
        if self.expected()?.is_none_or(|noted_ms| since_ms < noted_ms) {
            self.overdue.write_row(&[since_ms.into()]).wait()?;
        }
        Ok(())
    }

    /// Records the arrival that was expected, if any was. No overdue notice may be left in the journal.
    pub(super) fn announce(&self, now_ms: i64) -> Result<(), Error> {
        if let Some(since_ms) = self.expected()? {
            self.arrivals.write_row(&[new_id(now_ms).into(), since_ms.into()]).wait()?;
            self.overdue.delete("TRUE", &[]).wait()?;
        }
        Ok(())
    }

    fn expected(&self) -> Result<Option<i64>, Error> {
        journal_number(&self.reader, "SELECT min(id) FROM overdue")
    }

    pub(super) fn arrivals(&self) -> Result<Arrivals, Error> {
        let mut due_times = Vec::new();
        self.reader.database("SELECT since FROM arrivals", &[], |row| {
            due_times.push(due_at_earliest(number(&row[0])));
            Ok::<_, Error>(())
        })?;
        Ok(Arrivals(due_times))
    }

    /// It counts once for each `origin`, however often it is repeated.
    pub(super) fn carry(&self, origin: &str, days: &Days) -> Result<(), Error> {
        for (day, tallies) in days {
            self.carried
                .write_row(&[format!("{origin}-{day}").into(), (*day).into(), to_json(tallies).into()])
                .wait()?;
        }
        Ok(())
    }

    pub(super) fn add_carried(&self, days: &mut Days, range: &RangeInclusive<i64>) -> Result<(), Error> {
        self.carried.wait_until_forwarded(FORWARDING_PATIENCE)?;
        let sql = "SELECT day, tallies FROM carried WHERE day >= $1 AND day <= $2";
        select(&self.reader, sql, &[(*range.start()).into(), (*range.end()).into()], |row| {
            merge(days, number(&row[0]), serde_json::from_str(text(&row[1]))?);
            Ok(())
        })
    }
}
