//! The table `notices`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::bidder::Error;
use crate::bidder::budget::{BidId, Charge, Charges, Kind, Nanos, Notice, UnixMs};
use crate::store::sql::{Column, Connection, Input, Row, Transaction, Value};

/// How long after its window a notice is still accepted. Rows are kept at least that long, to tell it from a repeat.
pub const LATEST_NOTICE: Duration = Duration::from_secs(3600);

const PREFIX: &[Column] = &[Column::text("prefix")];
const COLUMNS: &[Column] = &[
    Column::text("id"),
    Column::text("kind"),
    Column::integer("time"),
    Column::integer("bid_time"),
    Column::integer("day"),
    Column::text("exchange"),
    Column::text("auction"),
    Column::text("bid"),
    Column::text("campaign"),
    Column::text("creative"),
    Column::text("deal"),
    Column::text("currency"),
    Column::text("raw_price"),
    Column::text("loss_reason"),
    Column::integer("bid_nanos"),
    Column::integer("cost_nanos"),
    Column::integer("charged"),
    Column::integer("estimated"),
    Column::integer("late"),
    Column::integer("above_bid"),
    Column::text("price_fault"),
    Column::text("site"),
    Column::text("country"),
    Column::integer("devicetype"),
    Column::integer("spend_nanos"),
    Column::integer("hour").nullable(),
];

/// A notice as it is stored: what the rules need, and what only reports do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub notice: Notice,
    pub details: Details,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// When it came.
    pub time: UnixMs,
    pub auction: String,
    pub creative: String,
    pub deal: String,
    pub currency: String,
    pub raw_price: String,
    pub loss_reason: String,
    /// Why a price that was sent could not be believed.
    pub price_fault: String,
    pub site: String,
    pub country: String,
    pub devicetype: i64,
    /// Of the bid, on its campaign's clock.
    pub hour: Option<i64>,
}

impl Record {
    pub fn id(&self) -> String {
        id(self.notice.bid, self.notice.kind)
    }
}

fn id(bid: BidId, kind: Kind) -> String {
    format!("{bid}-{}", kind.name())
}

/// Sorts before the ids of all bids that are due at or after `time`, and after the others.
pub fn first_id(time: UnixMs) -> String {
    format!("{:08x}", (time.0 / 1000).clamp(0, u32::MAX.into()))
}

/// What a campaign's bids from `since` on have cost, and how many notices have added to that.
pub fn read_spend_since(transaction: &mut Transaction, campaign: &str, since: UnixMs) -> Result<(Nanos, i64), Error> {
    let sql = "SELECT CAST(sum(spend_nanos) AS BIGINT), count(CASE WHEN spend_nanos > 0 THEN 1 END) FROM notices
               WHERE id >= $1 AND campaign = $2 AND bid_time >= $3";
    let found = transaction.query_one(sql, &[first_id(since).into(), campaign.into(), since.0.into()], |row| {
        Ok::<_, Error>((row.optional_integer(0)?.unwrap_or(0).into(), row.integer(1)?))
    })?;
    Ok(found.unwrap_or_default())
}

/// What is already stored of these bids.
pub fn read_charges(transaction: &mut Transaction, bids: BTreeSet<BidId>) -> Result<BTreeMap<BidId, Charges>, Error> {
    let mut input = Input::new(PREFIX);
    for bid in bids {
        input.push(&[bid.to_string().into()])?;
    }
    // One look into the index finds all of a bid's ids. CROSS keeps SQLite from starting with the notices.
    let sql = "SELECT bid, kind, cost_nanos, charged, estimated, late, above_bid
               FROM input CROSS JOIN notices WHERE id > prefix AND id < prefix || '.'";
    let mut charges = BTreeMap::<BidId, Charges>::new();
    transaction.query_with(&input, sql, &[], |row| {
        charges.entry(bid_of(row, 0)?).or_default().add(kind_of(row, 1)?, charge_of(row, 2)?);
        Ok::<_, Error>(())
    })?;
    Ok(charges)
}

/// Stores notices, each with what it added to the spend. One that is news replaces the estimate before it.
/// `stored` is what [`read_charges`] found of their bids.
pub fn insert<'a>(
    transaction: &mut Transaction,
    stored: &BTreeMap<BidId, Charges>,
    news: impl Iterator<Item = (&'a Notice, &'a Details, Nanos)>,
) -> Result<(), Error> {
    let mut rows = BTreeMap::new();
    for (notice, details, spend) in news {
        let earlier = rows.get(&(notice.bid, notice.kind)).map_or(Nanos::ZERO, |(_, _, spend)| *spend);
        rows.insert((notice.bid, notice.kind), (notice, details, earlier + spend));
    }
    // Nearly all are known to be new, and an insert that expects no conflict is much cheaper.
    let mut new = Input::new(COLUMNS);
    let mut others = Input::new(COLUMNS);
    for (notice, details, spend) in rows.into_values() {
        let may_be_stored = notice.kind == Kind::Loss || stored.get(&notice.bid).is_some_and(|it| it.has(notice.kind));
        let input = if may_be_stored { &mut others } else { &mut new };
        input.push(&values(notice, details, spend))?;
    }
    transaction.execute_with(&new, "INSERT INTO notices SELECT * FROM input", &[])?;
    let sql = "INSERT INTO notices SELECT * FROM input WHERE true ON CONFLICT (id) DO UPDATE SET
                   time = excluded.time, raw_price = excluded.raw_price, cost_nanos = excluded.cost_nanos,
                   charged = excluded.charged, estimated = excluded.estimated, late = excluded.late,
                   above_bid = excluded.above_bid, price_fault = excluded.price_fault,
                   spend_nanos = notices.spend_nanos + excluded.spend_nanos
               WHERE notices.estimated = 1";
    transaction.execute_with(&others, sql, &[])?;
    Ok(())
}

fn values<'a>(notice: &'a Notice, details: &'a Details, spend: Nanos) -> [Value<'a>; COLUMNS.len()] {
    let flag = |is_set: bool| Value::Integer(is_set.into());
    let nanos = |amount: Nanos| Value::Integer(amount.0 as i64);
    [
        id(notice.bid, notice.kind).into(),
        notice.kind.name().into(),
        details.time.0.into(),
        (details.time.0 - notice.delay_ms).into(),
        notice.day.into(),
        storable(&notice.exchange),
        storable(&details.auction),
        notice.bid.to_string().into(),
        storable(&notice.campaign),
        storable(&details.creative),
        storable(&details.deal),
        storable(&details.currency),
        storable(&details.raw_price),
        storable(&details.loss_reason),
        nanos(notice.drawn),
        nanos(notice.charge.cost),
        flag(notice.charge.is_charged),
        flag(notice.charge.is_estimated),
        flag(notice.charge.is_late),
        flag(notice.charge.is_above_bid),
        storable(&details.price_fault),
        storable(&details.site),
        storable(&details.country),
        details.devicetype.into(),
        nanos(spend),
        details.hour.into(),
    ]
}

/// SQL text cannot hold NUL, and a notice must not be refused for one.
pub fn storable(text: &str) -> Value<'_> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// Shows `each` the notices from the id `first` to before `end`, a few thousand at a time, with each bid's together.
pub fn scan(
    transaction: &mut Transaction,
    first: &str,
    end: &str,
    mut each: impl FnMut(&mut Transaction, &[Record]) -> Result<(), Error>,
) -> Result<(), Error> {
    const PAGE: usize = 4096;
    let sql = format!("SELECT * FROM notices WHERE id >= $1 AND id < $2 ORDER BY id LIMIT {PAGE}");
    let mut first = first.to_owned();
    loop {
        let mut page = transaction.query(&sql, &[first.as_str().into(), end.into()], record_of)?;
        let Some(last) = page.get(PAGE - 1).map(|record| record.notice.bid) else { return each(transaction, &page) };
        page.retain(|record| record.notice.bid != last);
        each(transaction, &page)?;
        first = last.to_string();
    }
}

/// [`scan`] for the whole table.
pub fn scan_all(
    transaction: &mut Transaction,
    each: impl FnMut(&mut Transaction, &[Record]) -> Result<(), Error>,
) -> Result<(), Error> {
    scan(transaction, "", "g", each)
}

/// Splits a page of [`scan`] into bids, and gives each bid's notices with their sum.
pub fn by_bid(page: &[Record]) -> impl Iterator<Item = (&[Record], Charges)> {
    page.chunk_by(|one, next| one.notice.bid == next.notice.bid).map(|records| {
        let mut charges = Charges::default();
        for record in records {
            charges.add(record.notice.kind, record.notice.charge);
        }
        (records, charges)
    })
}

fn record_of(row: &Row) -> Result<Record, Error> {
    let notice = Notice {
        kind: kind_of(row, 1)?,
        delay_ms: row.integer(2)? - row.integer(3)?,
        day: row.integer(4)?,
        exchange: row.text(5)?.into(),
        bid: bid_of(row, 7)?,
        campaign: row.text(8)?.into(),
        drawn: row.integer(14)?.into(),
        charge: charge_of(row, 15)?,
        is_imported: false,
    };
    let details = Details {
        time: UnixMs(row.integer(2)?),
        auction: row.text(6)?.into(),
        creative: row.text(9)?.into(),
        deal: row.text(10)?.into(),
        currency: row.text(11)?.into(),
        raw_price: row.text(12)?.into(),
        loss_reason: row.text(13)?.into(),
        price_fault: row.text(20)?.into(),
        site: row.text(21)?.into(),
        country: row.text(22)?.into(),
        devicetype: row.integer(23)?,
        hour: row.optional_integer(25)?,
    };
    Ok(Record { notice, details })
}

pub fn bid_of(row: &Row, column: usize) -> Result<BidId, Error> {
    BidId::from_hex(row.text(column)?).ok_or("a notice in the ledger has a damaged `bid`".into())
}

fn kind_of(row: &Row, column: usize) -> Result<Kind, Error> {
    Kind::from_name(row.text(column)?).ok_or("a notice in the ledger has a damaged `kind`".into())
}

/// Reads the five columns from `cost_nanos` on.
fn charge_of(row: &Row, first: usize) -> Result<Charge, Error> {
    Ok(Charge {
        cost: row.integer(first)?.into(),
        is_charged: row.integer(first + 1)? == 1,
        is_estimated: row.integer(first + 2)? == 1,
        is_late: row.integer(first + 3)? == 1,
        is_above_bid: row.integer(first + 4)? == 1,
    })
}

/// Deletes the notices of bids that were due before `time`, for a second at most. The accounts keep their sums.
pub fn delete_notices_before(connection: &mut Connection, time: UnixMs) -> Result<(), Error> {
    let sql = "DELETE FROM notices WHERE id IN (SELECT id FROM notices WHERE id < $1 ORDER BY id LIMIT 2000)";
    let deadline = Instant::now() + Duration::from_secs(1);
    while Instant::now() < deadline {
        // This kind of write works on a full disk, where it is needed most.
        let mut transaction = connection.cleanup()?;
        // Until version 1's notices are upgraded, no account has their sums.
        if transaction.version("notices")? != Some(2) || transaction.execute(sql, &[first_id(time).into()])? == 0 {
            break;
        }
        transaction.commit()?;
    }
    Ok(())
}
