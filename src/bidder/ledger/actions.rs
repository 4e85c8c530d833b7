//! The table `actions`: clicks and conversions. A row is what makes a repeat count for nothing, so rows are kept for good.

use std::collections::BTreeMap;

use super::entries::{self, Facts, Figures};
use super::head::Head;
use crate::bidder::Error;
use crate::bidder::budget::{BidId, UnixMs};
use crate::store::sql::{Column, Input, Row, Transaction, Value};

const CLICK: &str = "click";
const CONVERSION: &str = "conversion";
/// The facts begin at this column.
const FIRST_FACT: usize = 5;
const COLUMNS: &[Column] = &[
    Column::text("bid"),
    Column::text("kind"),
    Column::text("event"),
    Column::integer("time"),
    Column::integer("value_micros"),
    Column::integer("day"),
    Column::text("campaign"),
    Column::integer("hour"),
    Column::text("creative"),
    Column::text("exchange"),
    Column::text("deal"),
    Column::text("site"),
    Column::text("country"),
    Column::integer("devicetype"),
];

/// Two actions with the same id count once.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ActionId {
    pub bid: BidId,
    /// `None` for the click. Otherwise it is a conversion, and this is its event's id, which may be empty.
    pub event: Option<String>,
}

#[derive(Clone)]
pub struct Action {
    /// When it came.
    pub time: UnixMs,
    pub value_micros: i64,
    /// Those of its bid.
    pub facts: Facts<'static>,
}

pub type Actions = BTreeMap<ActionId, Action>;

/// Stores those that are new, each with its entry. The caller holds the ledger's lock, and stores the head.
pub(super) fn insert(transaction: &mut Transaction, head: &mut Head, actions: &Actions) -> Result<(), Error> {
    let mut input = Input::new(COLUMNS);
    for (ActionId { bid, event }, action) in actions {
        let mut row: Vec<Value> = vec![
            bid.to_string().into(),
            if event.is_some() { CONVERSION } else { CLICK }.into(),
            event.as_deref().unwrap_or_default().into(),
            action.time.0.into(),
            action.value_micros.into(),
        ];
        row.extend_from_slice(&action.facts.0);
        input.push(&row)?;
    }
    let sql = "INSERT INTO actions SELECT * FROM input WHERE true ON CONFLICT DO NOTHING RETURNING *";
    let news = transaction.query_with(&input, sql, &[], action_of)?;
    let entries = news.into_iter().map(|(id, Action { facts, value_micros, .. })| {
        let conversions = i64::from(id.event.is_some());
        (facts, Figures { clicks: 1 - conversions, conversions, value_micros, ..Figures::default() })
    });
    entries::append(transaction, head, entries)
}

/// The facts of a bid, if its click or a conversion is stored.
pub fn read_facts(transaction: &mut Transaction, bid: BidId) -> Result<Option<Facts<'static>>, Error> {
    let sql = "SELECT * FROM actions WHERE bid = $1 LIMIT 1";
    let found = transaction.query_one(sql, &[bid.to_string().into()], action_of)?;
    Ok(found.map(|(_, action)| action.facts))
}

/// Shows `each` all the actions, a few thousand at a time.
pub(super) fn scan(
    transaction: &mut Transaction,
    mut each: impl FnMut(&Actions) -> Result<(), Error>,
) -> Result<(), Error> {
    const PAGE: usize = 4096;
    let mut page = Actions::new();
    transaction.query("SELECT * FROM actions", &[], |row| {
        page.extend([action_of(row)?]);
        if page.len() == PAGE {
            each(&page)?;
            page.clear();
        }
        Ok::<_, Error>(())
    })?;
    each(&page)
}

fn action_of(row: &Row) -> Result<(ActionId, Action), Error> {
    let bid = BidId::from_hex(row.text(0)?).ok_or("a click in the ledger has a damaged `bid`")?;
    let event = if row.text(1)? == CONVERSION { Some(row.text(2)?.into()) } else { None };
    let facts = Facts::only(&entries::Fact::ALL, row.values()[FIRST_FACT..].iter().map(Value::to_static));
    Ok((ActionId { bid, event }, Action { time: UnixMs(row.integer(3)?), value_micros: row.integer(4)?, facts }))
}
