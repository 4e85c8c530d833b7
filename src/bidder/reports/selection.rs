//! What a report is asked for, and the checks of the names in that.

use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::bidder::Error;
use crate::bidder::budget::AccountId;
use crate::bidder::campaigns::Book;
use crate::bidder::ledger::{self, Fact, Scope};
use crate::store::sql::Transaction;
use crate::text::time::{DAY_MS, parse_date};

/// What to report on. Days are on each campaign's clock.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// The first day, such as `2027-01-31`. Without it, the ledger's first.
    pub from: Option<String>,
    /// The last day.
    pub to: Option<String>,
    /// Only this campaign.
    pub campaign: Option<String>,
    /// What to give a row for, such as `site`. Without it, each day and campaign.
    pub by: Option<Vec<String>>,
    /// Only this many rows, of the highest spend.
    pub top: Option<usize>,
}

/// What a report's rows can be told apart by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dimension {
    Fact(Fact),
    /// It is not stored, so that a campaign takes its history along to a new name.
    Advertiser,
}

impl Dimension {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fact(fact) => fact.name(),
            Self::Advertiser => "advertiser",
        }
    }

    /// What it is found from.
    pub fn fact(self) -> Fact {
        match self {
            Self::Fact(fact) => fact,
            Self::Advertiser => Fact::Campaign,
        }
    }

    fn named(typed: &str) -> Result<Self, Error> {
        let all = Vec::from_iter(Fact::ALL.map(Self::Fact).into_iter().chain([Self::Advertiser]));
        let names = Vec::from_iter(all.iter().map(|dimension| dimension.name()));
        all.into_iter().find(|dimension| dimension.name().eq_ignore_ascii_case(typed.trim())).ok_or_else(|| {
            Error::unknown("a report cannot be by", typed, &names, &format!("choose among {}", names.join(", ")))
        })
    }
}

impl Selection {
    /// The days, counted from 1970.
    pub(crate) fn days(&self) -> Result<RangeInclusive<i64>, Error> {
        let day = |date: &Option<String>, otherwise| match date {
            None => Ok(otherwise),
            Some(date) => parse_date(date)
                .map(|ms| ms / DAY_MS)
                .ok_or_else(|| Error::Invalid(format!("{date:?} is not a date; write it as 2027-01-31"))),
        };
        let days = day(&self.from, 0)?..=day(&self.to, i32::MAX.into())?;
        if days.is_empty() {
            return Err(Error::Invalid("the first day is after the last; swap them".into()));
        }
        Ok(days)
    }

    pub(super) fn dimensions(&self) -> Result<Vec<Dimension>, Error> {
        let Some(names) = &self.by else {
            return Ok(vec![Dimension::Fact(Fact::Day), Dimension::Fact(Fact::Campaign)]);
        };
        let mut dimensions = Vec::new();
        for name in names {
            let dimension = Dimension::named(name)?;
            if !dimensions.contains(&dimension) {
                dimensions.push(dimension);
            }
        }
        Ok(dimensions)
    }
}

/// Refuses an id that no campaign has now, and none that has bid has had.
pub fn check_campaign(transaction: &mut Transaction, book: &Book, id: &str) -> Result<(), Error> {
    if book.campaign(id).is_some() {
        return Ok(());
    }
    let accounts = ledger::read_days(transaction, AccountId::TOTAL..=AccountId::TOTAL, None, i64::MAX)?;
    let mut known = Vec::from_iter(book.campaigns().iter().map(|campaign| campaign.id()));
    known.extend(accounts.iter().map(|(account, _)| account.campaign.as_str()));
    if known.contains(&id) {
        return Ok(());
    }
    Err(Error::no_campaign(id, known))
}

/// Refuses a name that is on no win.
pub fn check_exchange(transaction: &mut Transaction, name: &str) -> Result<(), Error> {
    let scope = Scope { days: 0..=i64::MAX, campaign: None };
    let rows = ledger::read_sums(transaction, &scope, &[Fact::Exchange])?.into_rows();
    let mut known = Vec::from_iter(rows.iter().filter_map(|(key, _)| key[0].as_text()));
    if known.contains(&name) {
        return Ok(());
    }
    known.retain(|name| !name.is_empty());
    Err(Error::unknown(
        "no win has come from the exchange",
        name,
        &known,
        &format!("the ledger has wins from {known:?}"),
    ))
}
