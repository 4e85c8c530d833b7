//! Reading a report's rows from the ledger.

use std::cmp::Reverse;

use super::selection::{Dimension, Selection, check_campaign};
use crate::bidder::Error;
use crate::bidder::budget::Tally;
use crate::bidder::campaigns::Book;
use crate::bidder::ledger::{self, Fact, Figures, Scope, Sums};
use crate::bidder::openrtb::Currency;
use crate::store::sql::{Transaction, Value};

/// The figures of a [`Selection`]. It can be serialized, or shown as a table.
pub struct Report {
    pub(super) covers_all_instances: bool,
    pub(super) currency: Currency,
    pub(super) by: Vec<Dimension>,
    /// Bids are counted only by day and campaign.
    pub(super) rows_have_bids: bool,
    /// Each with a value for each of `by`.
    pub(super) rows: Vec<(Vec<Value<'static>>, Figures)>,
    /// Also of the rows that `top` leaves out.
    pub(super) total: Figures,
}

impl Report {
    pub(crate) fn read(transaction: &mut Transaction, book: &Book, selection: &Selection) -> Result<Self, Error> {
        let scope = Scope { days: selection.days()?, campaign: selection.campaign.as_deref() };
        let by = selection.dimensions()?;
        if let Some(id) = scope.campaign {
            check_campaign(transaction, book, id)?;
        }
        let facts = Vec::from_iter(by.iter().map(|dimension| dimension.fact()));
        let rows_have_bids = facts.iter().all(|fact| matches!(fact, Fact::Day | Fact::Campaign));

        let mut sums = ledger::read_sums(transaction, &scope, &facts)?;
        let mut all_bids = 0;
        ledger::read_bids(transaction, &scope, |day, campaign, bids| {
            all_bids += bids;
            if !rows_have_bids {
                return Ok(());
            }
            let value = |fact: &Fact| if *fact == Fact::Day { day.into() } else { campaign.into() };
            let figures = Figures { tally: Tally { bids, ..Tally::default() }, ..Figures::default() };
            sums.add(&Vec::from_iter(facts.iter().map(value)), &figures)
        })?;
        if let Some(position) = by.iter().position(|dimension| *dimension == Dimension::Advertiser) {
            sums = by_advertiser(sums, position, book)?;
        }

        let mut rows = sums.into_rows();
        let mut total = Figures::default();
        for (_, figures) in &rows {
            total.add(figures);
        }
        total.tally.bids = all_bids;
        if let Some(count) = selection.top {
            rows.sort_by_key(|(_, figures)| Reverse(figures.tally.spent));
            rows.truncate(count);
        }
        let covers_all_instances = transaction.is_postgres();
        Ok(Self { covers_all_instances, currency: book.currency(), by, rows_have_bids, rows, total })
    }
}

/// Replaces the campaign at `position` of each key by its advertiser.
fn by_advertiser(by_campaign: Sums, position: usize, book: &Book) -> Result<Sums, Error> {
    let mut sums = Sums::default();
    for (mut key, figures) in by_campaign.into_rows() {
        let campaign = key[position].as_text().and_then(|id| book.campaign(id));
        key[position] = campaign.and_then(|campaign| campaign.advertiser()).unwrap_or_default().to_owned().into();
        sums.add(&key, &figures)?;
    }
    Ok(sums)
}
