//! Sums over the ledger, by day and campaign.
//!
//! Notices that can no longer change are folded into a local table, a row for each day. So a report or a
//! rebuild reads only the last hour or so of notices, however long the ledger is.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ledger, first_id, number, text, to_json};
use crate::bidder::Error;
use crate::store::{Column, Reader, Rows, Table, Value};

/// A day's row with the greatest `until` counts. The greatest of all rows is how far the ledger is folded.
pub(super) static TOTALS: Table = Table::new(
    "totals",
    1,
    &[
        Column::text("id"),
        Column::text("ledger"),
        Column::integer("day"),
        Column::integer("until"),
        Column::text("tallies"),
    ],
)
.local();

const FORWARDING_PATIENCE: Duration = Duration::from_secs(5);

/// By day, then by campaign.
pub(in crate::bidder) type Days = BTreeMap<i64, BTreeMap<String, Tally>>;

/// What became of some bids. Each won bid counts once: by its bill if it has one.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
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

impl Ledger {
    /// The due time before which notices are folded.
    pub(in crate::bidder::money) fn folded_ms(&self) -> Result<i64, Error> {
        Ok(self.folded(&(0..=0))?.1)
    }

    /// The bids due before `until_ms`. `carry_on` can stop the reading with an error.
    pub(in crate::bidder::money) fn totals_before(
        &self,
        until_ms: i64,
        carry_on: impl Fn() -> Result<(), Error>,
    ) -> Result<Days, Error> {
        self.notices.wait_until_forwarded(FORWARDING_PATIENCE)?;
        let (mut days, folded_ms) = self.folded(&(i64::MIN..=i64::MAX))?;
        self.add_notices(&mut days, [folded_ms, until_ms], carry_on)?;
        Ok(days)
    }

    /// Everything about `range` of days, with the counts of bids.
    pub(in crate::bidder) fn report(&self, range: RangeInclusive<i64>) -> Result<Days, Error> {
        self.notices.wait_until_forwarded(FORWARDING_PATIENCE)?;
        self.bid_counts.wait_until_forwarded(FORWARDING_PATIENCE)?;
        let (mut days, folded_ms) = self.folded(&range)?;
        let [first_ms, last_ms] = super::export::due_times(&range);
        self.add_notices(&mut days, [folded_ms.max(first_ms), last_ms], || Ok(()))?;
        days.retain(|day, _| range.contains(day));
        let sql =
            "SELECT day, campaign, sum(bids) FROM bid_counts WHERE day >= $1 AND day <= $2 GROUP BY day, campaign";
        select(&self.reader, sql, &[(*range.start()).into(), (*range.end()).into()], |row| {
            tally_of(&mut days, number(&row[0]), text(&row[1])).bids = number(&row[2]);
            Ok(())
        })?;
        Ok(days)
    }

    /// Folds the notices of bids due before `until_ms`, which must all be in the ledger by now. From then on
    /// retention may delete them. Returns how far the ledger is folded.
    pub(in crate::bidder::money) fn fold(
        &self,
        until_ms: i64,
        carry_on: impl Fn() -> Result<(), Error>,
    ) -> Result<i64, Error> {
        let (mut folded_ms, mut fresh) = (self.folded_ms()?, Days::new());
        self.add_notices(&mut fresh, [folded_ms, until_ms], carry_on)?;
        if let Some((first, last)) = fresh.keys().next().zip(fresh.keys().last()) {
            let (mut days, mut rows) = (self.folded(&(*first..=*last))?.0, Rows::new(&TOTALS));
            for (day, tallies) in fresh {
                for (campaign, tally) in tallies {
                    tally_of(&mut days, day, &campaign).add(tally);
                }
                let id = format!("{}-{day}-{until_ms}", self.name);
                rows.push(&[id.into(), self.name().into(), day.into(), until_ms.into(), to_json(&days[&day]).into()])?;
            }
            self.totals.write(rows).wait()?;
            folded_ms = until_ms;
            let outdated = "id NOT IN (SELECT id FROM (SELECT id, max(until) FROM totals GROUP BY ledger, day))";
            self.totals.delete(outdated, &[]).wait()?;
        }
        self.notices.spare("id >= $1", &[first_id(folded_ms)]);
        Ok(folded_ms)
    }

    /// One query, so that a fold cannot come between the days and the time that they reach to.
    fn folded(&self, range: &RangeInclusive<i64>) -> Result<(Days, i64), Error> {
        let sql = "SELECT day, until, CASE WHEN day >= $2 AND day <= $3 THEN tallies END
                   FROM totals WHERE ledger = $1 ORDER BY until";
        let (mut days, mut until_ms) = (Days::new(), 0);
        self.reader.journal(sql, &[self.name().into(), (*range.start()).into(), (*range.end()).into()], |row| {
            until_ms = number(&row[1]);
            days.extend(
                row[2].as_text().map(serde_json::from_str).transpose()?.map(|tallies| (number(&row[0]), tallies)),
            );
            Ok::<_, Error>(())
        })?;
        Ok((days, until_ms))
    }

    fn add_notices(
        &self,
        days: &mut Days,
        due_ms: [i64; 2],
        carry_on: impl Fn() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let sql = "SELECT bid, kind, day, campaign, cost_nanos, charged, estimated, late FROM notices
                   WHERE id >= $1 AND id < $2 AND kind <> 'loss' ORDER BY id";
        let (mut precedence, mut rows) = (Precedence::default(), 0u64);
        select(&self.reader, sql, &due_ms.map(first_id), |row| {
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
        })
    }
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
        self.bids += other.bids;
        self.wins += other.wins;
        self.bills += other.bills;
        self.estimated += other.estimated;
        self.late += other.late;
        self.billed_nanos += other.billed_nanos;
        self.unbilled_nanos += other.unbilled_nanos;
        self.spent_nanos += other.spent_nanos;
    }
}
