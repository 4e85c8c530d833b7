//! Sums over the ledger, by day and campaign.
//!
//! Notices that can no longer change are folded into a local table, a row for each day. So a report or a
//! rebuild reads only the last hour or so of notices, however long the ledger is.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::latecomers::{Arrivals, Latecomers};
use super::{Ledger, first_id, number, text, to_json};
use crate::bidder::Error;
use crate::store::{Column, Reader, Rows, Table, Value, Writer};

/// A day's row with the greatest `until` counts. The greatest of all rows is how far the ledger is folded, and
/// its `arrivals` is how many [`Arrivals`] before then the totals have.
pub(super) static TOTALS: Table = Table::new(
    "totals",
    1,
    &[
        Column::text("id"),
        Column::text("ledger"),
        Column::integer("day"),
        Column::integer("until"),
        Column::integer("arrivals"),
        Column::text("tallies"),
    ],
)
.local();

pub(super) const FORWARDING_TIMEOUT: Duration = Duration::from_secs(5);
const NOTICES_DUE_BETWEEN: &str = "SELECT bid, kind, day, campaign, cost_nanos, charged, estimated, late FROM notices
                                   WHERE id >= $1 AND id < $2 AND kind <> 'loss' ORDER BY id";

/// By day, then by campaign.
pub(in crate::bidder) type Days = BTreeMap<i64, BTreeMap<String, Tally>>;

/// What became of some bids. Each won bid counts once: by its bill if it has one.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::bidder) struct Tally {
    #[serde(skip)]
    pub bids: i64,
    pub wins: i64,
    pub bills: i64,
    pub estimated: i64,
    pub late: i64,
    pub billed_nanos: i128,
    pub unbilled_nanos: i128,
    /// The bills, and those wins that were charged.
    pub spent_nanos: i128,
}

/// Queries the one database that has the whole ledger.
pub(super) fn select(
    reader: &Reader,
    sql: &str,
    parameters: &[Value],
    each: impl FnMut(&[Value]) -> Result<(), Error>,
) -> Result<(), Error> {
    if reader.has_database() { reader.database(sql, parameters, each) } else { reader.journal(sql, parameters, each) }
}

/// Tells, for notices that come in order of id, whether one decides what its bid costs. A bill sorts before its win.
#[derive(Default)]
pub(super) struct Precedence {
    billed: String,
}

impl Precedence {
    pub(super) fn decides(&mut self, bid: &str, kind: &str) -> bool {
        if kind == "bill" {
            bid.clone_into(&mut self.billed);
        }
        kind == "bill" || (kind == "win" && self.billed != bid)
    }
}

/// What has been folded of some days.
#[derive(Default)]
struct Folded {
    days: Days,
    until_ms: i64,
    arrivals: i64,
}

impl Folded {
    /// One query, so that a fold cannot come between the days and the time that they reach to.
    fn read(reader: &Reader, ledger: &str, range: &RangeInclusive<i64>) -> Result<Self, Error> {
        let sql = "SELECT day, until, arrivals, CASE WHEN day >= $2 AND day <= $3 THEN tallies END
                   FROM totals WHERE ledger = $1 ORDER BY until";
        let mut folded = Self::default();
        reader.journal(sql, &[ledger.into(), (*range.start()).into(), (*range.end()).into()], |row| {
            (folded.until_ms, folded.arrivals) = (number(&row[1]), number(&row[2]));
            if let Some(tallies) = row[3].as_text() {
                folded.days.insert(number(&row[0]), serde_json::from_str(tallies)?);
            }
            Ok::<_, Error>(())
        })?;
        Ok(folded)
    }

    fn is_current(&self, arrivals: &Arrivals) -> bool {
        self.arrivals == arrivals.before(self.until_ms)
    }
}

impl Ledger {
    /// The due time before which notices are folded.
    pub(in crate::bidder::money) fn folded_ms(&self) -> Result<i64, Error> {
        Ok(self.folded(&(0..=0))?.until_ms)
    }

    /// The bids due before `until_ms`. `carry_on` can stop the reading with an error.
    pub(in crate::bidder::money) fn totals_before(
        &self,
        until_ms: i64,
        carry_on: impl Fn() -> Result<(), Error>,
    ) -> Result<Days, Error> {
        self.sum(&(i64::MIN..=i64::MAX), [0, until_ms], carry_on)
    }

    /// Everything about `range` of days, with the counts of bids.
    pub(in crate::bidder) fn report(&self, range: RangeInclusive<i64>) -> Result<Days, Error> {
        let mut days = self.sum(&range, super::export::due_times(&range), || Ok(()))?;
        days.retain(|day, _| range.contains(day));
        self.bid_counts.wait_until_forwarded(FORWARDING_TIMEOUT)?;
        let sql =
            "SELECT day, campaign, sum(bids) FROM bid_counts WHERE day >= $1 AND day <= $2 GROUP BY day, campaign";
        select(&self.reader, sql, &[(*range.start()).into(), (*range.end()).into()], |row| {
            tally_of(&mut days, number(&row[0]), text(&row[1])).bids = number(&row[2]);
            Ok(())
        })?;
        Ok(days)
    }

    /// What is folded or carried of `range` of days, and the other notices of bids due between the two times.
    fn sum(
        &self,
        range: &RangeInclusive<i64>,
        [first_ms, last_ms]: [i64; 2],
        carry_on: impl Fn() -> Result<(), Error>,
    ) -> Result<Days, Error> {
        self.notices.wait_until_forwarded(FORWARDING_TIMEOUT)?;
        let arrivals = self.latecomers.arrivals()?;
        let current = Some(self.folded(range)?).filter(|folded| folded.is_current(&arrivals));
        let Folded { mut days, until_ms, .. } = current.unwrap_or_default();
        self.latecomers.add_carried(&mut days, range)?;
        self.add_notices(&mut days, [until_ms.max(first_ms), last_ms], carry_on)?;
        Ok(days)
    }

    /// Folds the notices of bids due before `until_ms`. This instance's must all be in the ledger by now. From then
    /// on retention may delete them.
    pub(in crate::bidder::money) fn fold(
        &self,
        until_ms: i64,
        carry_on: impl Fn() -> Result<(), Error>,
    ) -> Result<(), Error> {
        // Read before the notices, so that the totals never claim an arrival that they lack.
        let arrivals = self.latecomers.arrivals()?;
        if !self.folded(&(0..=0))?.is_current(&arrivals) {
            self.totals.delete("ledger = $1", &[self.name().into()]).wait()?;
        }
        let (mut folded_ms, mut fresh) = (self.folded_ms()?, Days::new());
        self.add_notices(&mut fresh, [folded_ms, until_ms], carry_on)?;
        if let Some((first, last)) = fresh.keys().next().zip(fresh.keys().last()) {
            let (mut days, mut rows) = (self.folded(&(*first..=*last))?.days, Rows::new(&TOTALS));
            let arrivals = arrivals.before(until_ms);
            for (day, tallies) in fresh {
                merge(&mut days, day, tallies);
                let (id, tallies) = (format!("{}-{day}-{until_ms}", self.name), to_json(&days[&day]));
                rows.push(&[
                    id.into(),
                    self.name().into(),
                    day.into(),
                    until_ms.into(),
                    arrivals.into(),
                    tallies.into(),
                ])?;
            }
            self.totals.write(rows).wait()?;
            folded_ms = until_ms;
            let outdated = "id NOT IN (SELECT id FROM (SELECT id, max(until) FROM totals GROUP BY ledger, day))";
            self.totals.delete(outdated, &[]).wait()?;
        }
        self.notices.spare("id >= $1", &[first_id(folded_ms)]);
        Ok(())
    }

    fn folded(&self, range: &RangeInclusive<i64>) -> Result<Folded, Error> {
        Folded::read(&self.reader, &self.name, range)
    }

    fn add_notices(
        &self,
        days: &mut Days,
        due_ms: [i64; 2],
        carry_on: impl Fn() -> Result<(), Error>,
    ) -> Result<(), Error> {
        select(&self.reader, NOTICES_DUE_BETWEEN, &due_ms.map(first_id), adding_to(days, carry_on))
    }
}

/// Replaces the totals that an instance made without PostgreSQL by the part of them that no notice is left for.
/// The notices must not have begun to leave the journal.
pub(super) fn carry_over(reader: &Reader, instance: &str, totals: &Writer, to: &Latecomers) -> Result<(), Error> {
    let Folded { mut days, until_ms, .. } = Folded::read(reader, instance, &(i64::MIN..=i64::MAX))?;
    if days.is_empty() {
        return Ok(());
    }
    let mut kept = Days::new();
    reader.journal(NOTICES_DUE_BETWEEN, &[0, until_ms].map(first_id), adding_to(&mut kept, || Ok(())))?;
    days.retain(|day, tallies| {
        tallies.retain(|campaign, tally| {
            tally.add_times(*tally_of(&mut kept, *day, campaign), -1);
            *tally != Tally::default()
        });
        !tallies.is_empty()
    });
    to.carry(&format!("{instance}-{until_ms}"), &days)?;
    Ok(totals.delete("ledger = $1", &[instance.into()]).wait()?)
}

/// Takes the rows of [`NOTICES_DUE_BETWEEN`].
fn adding_to(days: &mut Days, carry_on: impl Fn() -> Result<(), Error>) -> impl FnMut(&[Value]) -> Result<(), Error> {
    let (mut precedence, mut rows) = (Precedence::default(), 0u64);
    move |row| {
        if precedence.decides(text(&row[0]), text(&row[1])) {
            let (is_bill, cost) = (text(&row[1]) == "bill", i128::from(number(&row[4])));
            tally_of(days, number(&row[2]), text(&row[3])).add(Tally {
                bids: 0,
                wins: 1,
                bills: is_bill.into(),
                estimated: number(&row[6]),
                late: number(&row[7]),
                billed_nanos: if is_bill { cost } else { 0 },
                unbilled_nanos: if is_bill { 0 } else { cost },
                spent_nanos: cost * i128::from(number(&row[5])),
            });
        }
        rows += 1;
        if rows.is_multiple_of(10_000) { carry_on() } else { Ok(()) }
    }
}

pub(super) fn merge(days: &mut Days, day: i64, tallies: BTreeMap<String, Tally>) {
    tallies.into_iter().for_each(|(campaign, tally)| tally_of(days, day, &campaign).add(tally));
}

fn tally_of<'d>(days: &'d mut Days, day: i64, campaign: &str) -> &'d mut Tally {
    let tallies = days.entry(day).or_default();
    if !tallies.contains_key(campaign) {
        tallies.insert(campaign.into(), Tally::default());
    }
    tallies.get_mut(campaign).expect("just inserted")
}

impl Tally {
    pub(in crate::bidder) fn add(&mut self, other: Self) {
        self.add_times(other, 1);
    }

    fn add_times(&mut self, other: Self, times: i64) {
        self.bids += times * other.bids;
        self.wins += times * other.wins;
        self.bills += times * other.bills;
        self.estimated += times * other.estimated;
        self.late += times * other.late;
        self.billed_nanos += i128::from(times) * other.billed_nanos;
        self.unbilled_nanos += i128::from(times) * other.unbilled_nanos;
        self.spent_nanos += i128::from(times) * other.spent_nanos;
    }
}
