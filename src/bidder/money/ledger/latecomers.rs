//! Money that reaches PostgreSQL long after it was spent: after an outage, or when `--database` is first given.
//!
//! Any instance may have folded its totals past such notices. So the one that forwards them records an *arrival*
//! afterwards, and totals that were folded before it are made again. So is Redis, if it may lack them. What
//! retention has deleted cannot be forwarded, so its sums are *carried* instead. The archive thread writes, and the
//! blocking pool also reads.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::totals::{Days, FORWARDING_TIMEOUT, merge, select};
use super::{new_id, number, text, to_json};
use crate::bidder::Error;
use crate::store::{Column, Reader, Store, Table, Writer};

/// The id is the earliest due time of the bids. While `epoch` lasts, Redis has their notices or will get them.
const PENDING: &[Column] = &[Column::integer("id"), Column::text("epoch")];

/// Arrivals that are yet to be recorded.
static OVERDUE: Table = Table::new("overdue", 1, PENDING).local().essential();

/// Arrivals that are recorded, and that Redis is yet to hear of.
static ANNOUNCED: Table = Table::new("announced", 1, PENDING).local().essential();

/// Each row says that notices of bids due from `due` on have come late.
static ARRIVALS: Table = Table::new("arrivals", 1, &[Column::text("id"), Column::integer("due")]).essential();

static CARRIED: Table =
    Table::new("carried", 1, &[Column::text("id"), Column::integer("day"), Column::text("tallies")]).essential();

pub(in crate::bidder::money) struct Latecomers {
    reader: Reader,
    overdue: Writer,
    announced: Writer,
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
            announced: store.attach(&ANNOUNCED)?,
            arrivals: store.attach(&ARRIVALS)?,
            carried: store.attach(&CARRIED)?,
        })
    }

    /// Notes that notices of bids due from `due_ms` on are overdue. A restart does not forget it.
    pub(super) fn expect(&self, due_ms: i64, epoch: &str) -> Result<(), Error> {
        if self.pending("overdue")?.is_none_or(|(noted_ms, _)| due_ms < noted_ms) {
            self.overdue.write_row(&[due_ms.into(), epoch.into()]).wait()?;
        }
        Ok(())
    }

    /// Expects all the notices in the journal.
    pub(super) fn expect_journal(&self, epoch: &str) -> Result<(), Error> {
        let mut due_s = None;
        self.reader.journal("SELECT substr(min(id), 1, 8) FROM notices", &[], |row| {
            due_s = i64::from_str_radix(text(&row[0]), 16).ok();
            Ok::<_, Error>(())
        })?;
        due_s.map_or(Ok(()), |due_s| self.expect(due_s * 1000, epoch))
    }

    pub(super) fn are_expected(&self) -> Result<bool, Error> {
        Ok(self.pending("overdue")?.is_some())
    }

    /// Records the arrival that was expected, if any was. PostgreSQL must have every overdue notice.
    pub(super) fn announce(&self, now_ms: i64) -> Result<(), Error> {
        if let Some((due_ms, epoch)) = self.pending("overdue")? {
            self.arrivals.write_row(&[new_id(now_ms).into(), due_ms.into()]).wait()?;
            self.announced.write_row(&[due_ms.into(), epoch.into()]).wait()?;
            self.overdue.delete("TRUE", &[]).wait()?;
        }
        Ok(())
    }

    /// Gives what was announced to `tell`, once PostgreSQL has the arrival, so that a rebuild is sure to find it.
    pub(in crate::bidder::money) fn pass_on(
        &self,
        patience: Duration,
        tell: impl FnOnce(i64, &str) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Some((due_ms, epoch)) = self.pending("announced")? {
            self.arrivals.wait_until_forwarded(patience)?;
            tell(due_ms, &epoch)?;
            self.announced.delete("TRUE", &[]).wait()?;
        }
        Ok(())
    }

    /// The earliest due time in `table`, and the epoch if its rows agree on one.
    fn pending(&self, table: &str) -> Result<Option<(i64, String)>, Error> {
        let sql = format!("SELECT min(id), CASE WHEN min(epoch) = max(epoch) THEN min(epoch) END FROM {table}");
        let mut found = None;
        self.reader.journal(&sql, &[], |row| {
            found = row[0].as_integer().map(|due_ms| (due_ms, text(&row[1]).into()));
            Ok::<_, Error>(())
        })?;
        Ok(found)
    }

    pub(super) fn arrivals(&self) -> Result<Arrivals, Error> {
        let mut due_times = Vec::new();
        self.reader.database("SELECT due FROM arrivals", &[], |row| {
            due_times.push(number(&row[0]));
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
        self.carried.wait_until_forwarded(FORWARDING_TIMEOUT)?;
        let sql = "SELECT day, tallies FROM carried WHERE day >= $1 AND day <= $2";
        select(&self.reader, sql, &[(*range.start()).into(), (*range.end()).into()], |row| {
            merge(days, number(&row[0]), serde_json::from_str(text(&row[1]))?);
            Ok(())
        })
    }
}
