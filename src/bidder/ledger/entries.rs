//! The table `entries`, which reports are made from. An entry is what notices, clicks or conversions changed.
//!
//! Entries commit with the change that they describe and are never updated. So any of them simply add up, and those of
//! one campaign and day add up to its account. They are numbered under the ledger's lock, so they commit in order.

use std::collections::BTreeMap;

use super::head::Head;
use super::money::Accounts;
use super::notices::{Details, storable};
use crate::bidder::Error;
use crate::bidder::budget::{AccountId, Nanos, Notice, Tally};
use crate::store::sql::{Column, Input, Row, Transaction, Value};

pub(super) const FIGURE_COLUMNS: [&str; 11] = [
    "wins",
    "bills",
    "estimated",
    "late",
    "above_bid",
    "billed_nanos",
    "unbilled_nanos",
    "spent_nanos",
    "clicks",
    "conversions",
    "value_micros",
];

/// A number, the facts and the figures: a row of `entries`, or of `entry_sums`.
pub(super) const COLUMNS: &[Column] = &[
    Column::integer("id"),
    Column::integer("day"),
    Column::text("campaign"),
    Column::integer("hour"),
    Column::text("creative"),
    Column::text("exchange"),
    Column::text("deal"),
    Column::text("site"),
    Column::text("country"),
    Column::integer("devicetype"),
    Column::integer("wins"),
    Column::integer("bills"),
    Column::integer("estimated"),
    Column::integer("late"),
    Column::integer("above_bid"),
    Column::integer("billed_nanos"),
    Column::integer("unbilled_nanos"),
    Column::integer("spent_nanos"),
    Column::integer("clicks"),
    Column::integer("conversions"),
    Column::integer("value_micros"),
];

/// One thing that is known of a bid. None of them names a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    Day,
    Campaign,
    Hour,
    Creative,
    Exchange,
    Deal,
    Site,
    Country,
    DeviceType,
}

impl Fact {
    /// In the order of the columns, each at the position of its number.
    pub const ALL: [Self; 9] = [
        Self::Day,
        Self::Campaign,
        Self::Hour,
        Self::Creative,
        Self::Exchange,
        Self::Deal,
        Self::Site,
        Self::Country,
        Self::DeviceType,
    ];

    /// Its column.
    pub fn name(self) -> &'static str {
        ["day", "campaign", "hour", "creative", "exchange", "deal", "site", "country", "devicetype"][self as usize]
    }

    /// What is stored where it is not known. NULL would not do in a key.
    pub fn blank(self) -> Value<'static> {
        match self {
            Self::Day | Self::Hour => Value::Integer(-1),
            Self::DeviceType => Value::Integer(0),
            _ => "".into(),
        }
    }
}

/// A value for each [`Fact`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Facts<'a>(pub(super) [Value<'a>; Fact::ALL.len()]);

impl<'a> Facts<'a> {
    pub fn new(day: i64, campaign: &'a str, exchange: &'a str, details: &'a Details) -> Self {
        Self([
            day.into(),
            storable(campaign),
            details.hour.map_or(Fact::Hour.blank(), Value::Integer),
            storable(&details.creative),
            storable(exchange),
            storable(&details.deal),
            storable(&details.site),
            storable(&details.country),
            details.devicetype.into(),
        ])
    }

    pub(super) fn of(notice: &'a Notice, details: &'a Details) -> Self {
        Self::new(notice.day, &notice.campaign, &notice.exchange, details)
    }

    /// These facts have these values, and the others are blank.
    pub(super) fn only(facts: &[Fact], values: impl IntoIterator<Item = Value<'a>>) -> Self {
        let mut all = Fact::ALL.map(Fact::blank);
        for (fact, value) in facts.iter().zip(values) {
            all[*fact as usize] = value;
        }
        Self(all)
    }

    pub fn to_static(&self) -> Facts<'static> {
        Facts(self.0.each_ref().map(Value::to_static))
    }
}

/// What came of some bids. Entries do not count the bids themselves: only accounts do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub tally: Tally,
    pub clicks: i64,
    pub conversions: i64,
    /// Of the conversions.
    pub value_micros: i64,
}

impl Figures {
    pub fn add(&mut self, other: &Self) {
        self.tally.add(&other.tally);
        self.clicks += other.clicks;
        self.conversions += other.conversions;
        self.value_micros = self.value_micros.saturating_add(other.value_micros);
    }

    /// Reads [`FIGURE_COLUMNS`], which begin at column `first`.
    pub(super) fn read(row: &Row, first: usize) -> Result<Self, Error> {
        let column = |offset| row.integer(first + offset);
        let tally = Tally {
            bids: 0,
            wins: column(0)?,
            bills: column(1)?,
            estimated: column(2)?,
            late: column(3)?,
            above_bid: column(4)?,
            billed: column(5)?.into(),
            unbilled: column(6)?.into(),
            spent: column(7)?.into(),
        };
        Ok(Self { tally, clicks: column(8)?, conversions: column(9)?, value_micros: column(10)? })
    }

    fn to_columns(self) -> [i64; FIGURE_COLUMNS.len()] {
        let Tally { wins, bills, estimated, late, above_bid, billed, unbilled, spent, .. } = self.tally;
        let [billed, unbilled, spent] = [billed, unbilled, spent].map(|Nanos(nanos)| nanos.min(i64::MAX.into()) as i64);
        let Self { clicks, conversions, value_micros, .. } = self;
        [wins, bills, estimated, late, above_bid, billed, unbilled, spent, clicks, conversions, value_micros]
    }
}

impl From<Tally> for Figures {
    fn from(tally: Tally) -> Self {
        Self { tally: Tally { bids: 0, ..tally }, ..Self::default() }
    }
}

/// Adds a row of [`COLUMNS`].
pub(super) fn push(input: &mut Input, id: i64, facts: Facts, figures: Figures) -> Result<(), Error> {
    let mut row = Vec::with_capacity(COLUMNS.len());
    row.push(id.into());
    row.extend(facts.0);
    row.extend(figures.to_columns().map(Value::Integer));
    Ok(input.push(&row)?)
}

/// Stores those that change anything, as one entry where their facts are the same. The caller holds the ledger's lock,
/// and stores the head.
pub(super) fn append<'a>(
    transaction: &mut Transaction,
    head: &mut Head,
    entries: impl IntoIterator<Item = (Facts<'a>, Figures)>,
) -> Result<(), Error> {
    let mut sums = BTreeMap::<Facts, Figures>::new();
    for (facts, figures) in entries {
        sums.entry(facts).or_default().add(&figures);
    }
    let mut input = Input::new(COLUMNS);
    for (facts, figures) in sums {
        if figures != Figures::default() {
            head.last_entry += 1;
            push(&mut input, head.last_entry, facts, figures)?;
        }
    }
    transaction.execute_with(&input, "INSERT INTO entries SELECT * FROM input", &[])?;
    Ok(())
}

/// Stores the tallies of bids whose notices are gone, so that only their day and campaign are known.
pub(super) fn append_totals(transaction: &mut Transaction, head: &mut Head, totals: &Accounts) -> Result<(), Error> {
    let days = totals.iter().filter(|(id, _)| id.day != AccountId::TOTAL);
    let entries = days.map(|(id, account)| {
        let facts = Facts::only(&[Fact::Day, Fact::Campaign], [id.day.into(), id.campaign.as_str().into()]);
        (facts, account.tally.into())
    });
    append(transaction, head, entries)
}
